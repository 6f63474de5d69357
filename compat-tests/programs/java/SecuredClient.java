import java.io.Reader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.errors.AuthenticationException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** With each file of settings, commits a record to three partitions and reads them in a group. */
public final class SecuredClient {
  private static final String VALUE = "0123456789".repeat(30_000);

  private SecuredClient() {}

  /** Arguments: PREFIX FILE...; the topic is the prefix followed by the file's client.id. */
  public static void main(String[] args) throws Exception {
    for (String file : Arrays.copyOfRange(args, 1, args.length)) {
      Properties settings = new Properties();
      try (Reader reader = Files.newBufferedReader(Path.of(file))) {
        settings.load(reader);
      }
      String login = settings.getProperty("client.id");
      try {
        System.out.println(login + " read " + roundTrip(settings, args[0] + login));
      } catch (AuthenticationException e) {
        System.out.println(login + " refused");
      }
    }
  }

  private static int roundTrip(Properties settings, String name) {
    settings.put("group.id", name);
    settings.put("transactional.id", name);
    settings.put("isolation.level", "read_committed");
    settings.put("auto.offset.reset", "earliest");
    try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
      consumer.partitionsFor(name);
      try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
        producer.initTransactions();
        producer.beginTransaction();
        for (int partition = 0; partition < 3; partition++) {
          producer.send(new ProducerRecord<>(name, partition, null, VALUE));
        }
        producer.commitTransaction();
      }
      consumer.subscribe(List.of(name));
      int read = 0;
      // Sessions of this mechanism are short, so the consumer stays until it has renewed one.
      while (read < 3 || name.endsWith("SCRAM-SHA-512") && !hasRenewed(consumer)) {
        for (ConsumerRecord<String, String> record : consumer.poll(Duration.ofMillis(200))) {
          read += VALUE.equals(record.value()) ? 1 : 1000;
        }
      }
      return read;
    }
  }

  private static boolean hasRenewed(KafkaConsumer<?, ?> consumer) {
    return consumer.metrics().values().stream()
        .anyMatch(m -> m.metricName().name().equals("successful-reauthentication-total") && (double) m.metricValue() > 0);
  }
}
