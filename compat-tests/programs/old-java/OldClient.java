import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.AdminClient;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.errors.ProducerFencedException;
import org.apache.kafka.common.serialization.StringSerializer;

/** The replace and transact commands of clients/others_test.go, in calls that clients 0.11 to 3.9 all have. */
public final class OldClient {
  private OldClient() {}

  public static void main(String[] args) throws Exception {
    if (args[0].equals("replace")) {
      replace(args[1], args[2], args[3]);
    } else {
      transact(args[1], args[2], args[3]);
    }
  }

  private static void replace(String bootstrap, String oldTopic, String newTopic) throws Exception {
    try (var admin = AdminClient.create(Map.<String, Object>of("bootstrap.servers", bootstrap))) {
      int brokers = admin.describeCluster().nodes().get().size();
      var resource = new ConfigResource(ConfigResource.Type.TOPIC, oldTopic);
      String retention = admin.describeConfigs(List.of(resource)).all().get().get(resource).get("retention.ms").value();
      admin.createTopics(List.of(new NewTopic(newTopic, 2, (short) brokers).configs(Map.of("retention.ms", retention)))).all().get();
      admin.deleteTopics(List.of(oldTopic)).all().get();
    }
  }

  private static void transact(String bootstrap, String topic, String id) throws Exception {
    var partition = new TopicPartition(topic, 0);
    try (var zombie = start(bootstrap, id)) {
      write(zombie, topic, "first");
      zombie.sendOffsetsToTransaction(Map.of(partition, new OffsetAndMetadata(1)), id);
      zombie.commitTransaction();
      write(zombie, topic, "aborted");
      zombie.sendOffsetsToTransaction(Map.of(partition, new OffsetAndMetadata(2)), id);
      zombie.abortTransaction();
      write(zombie, topic, "fenced");
      try (var successor = start(bootstrap, id)) {
        try {
          zombie.commitTransaction();
        } catch (ProducerFencedException expected) {
          System.out.println("fenced");
        }
        write(successor, topic, "last");
        successor.commitTransaction();
      }
    }
  }

  private static KafkaProducer<String, String> start(String bootstrap, String id) {
    var producer = new KafkaProducer<>(
        Map.<String, Object>of("bootstrap.servers", bootstrap, "transactional.id", id), new StringSerializer(), new StringSerializer());
    producer.initTransactions();
    return producer;
  }

  private static void write(KafkaProducer<String, String> producer, String topic, String value) throws Exception {
    producer.beginTransaction();
    producer.send(new ProducerRecord<>(topic, value)).get();
  }
}
