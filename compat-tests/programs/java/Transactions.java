import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.InvalidProducerEpochException;
import org.apache.kafka.common.errors.ProducerFencedException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Commits, aborts and is fenced on one topic, then copies what was committed to another in upper case.
 * Arguments: bootstrap servers, source topic, sink topic, and the transactional ID, which is also the group.
 */
public final class Transactions {
    public static void main(String[] args) throws Exception {
        String bootstrap = args[0], source = args[1], sink = args[2], id = args[3];
        try (var zombie = producer(bootstrap, id)) {
            write(zombie, source, "first", "second");
            zombie.commitTransaction();
            write(zombie, source, "aborted");
            zombie.abortTransaction();
            write(zombie, source, "fenced");
            try (var producer = producer(bootstrap, id)) {
                try {
                    zombie.commitTransaction();
                } catch (ProducerFencedException | InvalidProducerEpochException expected) {
                    System.out.println("fenced");
                }
                write(producer, source, "last");
                producer.commitTransaction();
                transform(producer, bootstrap, source, sink, id);
            }
        }
    }

    private static KafkaProducer<String, String> producer(String bootstrap, String id) {
        var producer = new KafkaProducer<>(
            Map.of("bootstrap.servers", bootstrap, "transactional.id", id), new StringSerializer(), new StringSerializer());
        producer.initTransactions();
        return producer;
    }

    private static void write(KafkaProducer<String, String> producer, String topic, String... values) throws Exception {
        producer.beginTransaction();
        for (String value : values) {
            producer.send(new ProducerRecord<>(topic, value)).get();
        }
    }

    /** Copies one record in each transaction. The second transaction is aborted and done again. */
    private static void transform(KafkaProducer<String, String> producer, String bootstrap, String source, String sink, String group)
            throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", bootstrap, "group.id", group, "isolation.level", "read_committed",
            "auto.offset.reset", "earliest", "enable.auto.commit", false, "max.poll.records", 1);
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(source));
            var partition = new TopicPartition(source, 0);
            for (int transactions = 0; transactions < 4; ) {
                ConsumerRecords<String, String> records = consumer.poll(Duration.ofSeconds(1));
                for (var record : records) {
                    write(producer, sink, record.value().toUpperCase(Locale.ROOT));
                    producer.sendOffsetsToTransaction(Map.of(partition, new OffsetAndMetadata(record.offset() + 1)), consumer.groupMetadata());
                    if (++transactions == 2) {
                        producer.abortTransaction();
                        consumer.seek(partition, consumer.committed(Set.of(partition)).get(partition));
                    } else {
                        producer.commitTransaction();
                    }
                }
            }
        }
    }
}
