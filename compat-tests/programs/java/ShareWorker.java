import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Works a queue with two consumers in turn, one for each acquire mode, and prints "VALUE DELIVERY-COUNT VERDICT".
 * A value that starts with "reject" is rejected, with "release" released once, with "renew" renewed once, and with
 * "poison" always released. Any other is accepted.
 * Arguments: bootstrap servers, topic, group, how many lines to print.
 */
public final class ShareWorker {
    private static final Set<String> RENEWED = new HashSet<>();
    private static int printed;

    private ShareWorker() {}

    public static void main(String[] args) {
        try (var exact = consumer(args, "record_limit"); var batched = consumer(args, "batch_optimized")) {
            while (printed < Integer.parseInt(args[3])) {
                work(exact);
                work(batched);
            }
        }
    }

    private static KafkaShareConsumer<String, String> consumer(String[] args, String mode) {
        var consumer = new KafkaShareConsumer<>(Map.<String, Object>of(
                "bootstrap.servers", args[0], "group.id", args[2], "share.acknowledgement.mode", "explicit",
                "share.acquire.mode", mode, "max.poll.records", "3", "fetch.max.wait.ms", "100"),
                new StringDeserializer(), new StringDeserializer());
        consumer.setAcknowledgementCommitCallback((offsets, failure) -> {
            if (failure != null) {
                System.out.println("failed " + offsets + ": " + failure);
            }
        });
        consumer.subscribe(List.of(args[1]));
        return consumer;
    }

    private static void work(KafkaShareConsumer<String, String> consumer) {
        for (var record : consumer.poll(Duration.ofMillis(100))) {
            AcknowledgeType verdict = verdictOn(record);
            consumer.acknowledge(record, verdict);
            System.out.println(record.value() + " " + record.deliveryCount().orElseThrow() + " " + verdict);
            printed++;
        }
        // In 4.4.0, commitSync forgets a renewal if a broker that was sent none answers last.
        consumer.commitAsync();
    }

    private static AcknowledgeType verdictOn(ConsumerRecord<String, String> record) {
        String value = record.value();
        if (value.startsWith("poison") || value.startsWith("release") && record.deliveryCount().orElseThrow() == 1) {
            return AcknowledgeType.RELEASE;
        }
        if (value.startsWith("renew") && RENEWED.add(value)) {
            return AcknowledgeType.RENEW;
        }
        return value.startsWith("reject") ? AcknowledgeType.REJECT : AcknowledgeType.ACCEPT;
    }
}
