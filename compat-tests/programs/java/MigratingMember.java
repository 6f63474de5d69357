import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Consumes in a group until SIGTERM, printing "owns PARTITIONS" and "record VALUE".
 * Arguments: bootstrap servers, topic, group, group.protocol.
 */
public final class MigratingMember {
    private static volatile boolean stopping;

    private MigratingMember() {}

    public static void main(String[] args) {
        Map<String, Object> settings = new HashMap<>(Map.of(
                "bootstrap.servers", args[0], "group.id", args[2], "group.protocol", args[3],
                "auto.offset.reset", "earliest", "auto.commit.interval.ms", "100", "fetch.max.wait.ms", "100"));
        if (args[3].equals("classic")) {
            settings.put("heartbeat.interval.ms", "200");
        }
        Thread main = Thread.currentThread();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            stopping = true;
            try {
                main.join();
            } catch (InterruptedException e) {
                throw new IllegalStateException(e);
            }
        }));
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(args[1]));
            String reported = "";
            while (!stopping) {
                ConsumerRecords<String, String> records = consumer.poll(Duration.ofMillis(100));
                records.forEach(record -> System.out.println("record " + record.value()));
                var owned = new TreeSet<String>();
                consumer.assignment().forEach(partition -> owned.add(Integer.toString(partition.partition())));
                if (!reported.equals(String.join(" ", owned))) {
                    reported = String.join(" ", owned);
                    System.out.println("owns " + reported);
                }
            }
        }
    }
}
