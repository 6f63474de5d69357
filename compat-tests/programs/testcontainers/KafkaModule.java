import java.io.IOException;
import org.testcontainers.kafka.KafkaContainer;
import org.testcontainers.utility.DockerImageName;

/** Starts the image that its argument names, prints the bootstrap servers, and stops it when standard input ends. */
public final class KafkaModule {
  private KafkaModule() {}

  public static void main(String[] args) throws IOException {
    try (var broker = new KafkaContainer(DockerImageName.parse(args[0]).asCompatibleSubstituteFor("apache/kafka"))) {
      broker.start();
      System.out.println(broker.getBootstrapServers());
      System.in.readAllBytes();
    }
  }
}
