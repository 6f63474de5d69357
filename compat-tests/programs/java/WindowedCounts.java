import java.time.Duration;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.TimeWindows;

/**
 * Counts each value per minute, exactly once, and writes every new count under the key "value@window start".
 * Arguments: bootstrap servers, source topic, sink topic, application ID, state folder.
 */
public final class WindowedCounts {
    public static void main(String[] args) {
        var builder = new StreamsBuilder();
        builder.<String, String>stream(args[1])
            .groupBy((key, value) -> value)
            .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofMinutes(1), Duration.ofHours(12)))
            .count()
            .toStream()
            .map((window, count) -> KeyValue.pair(window.key() + "@" + window.window().start(), count.toString()))
            .to(args[2]);

        var settings = new Properties();
        settings.putAll(Map.of(
            "bootstrap.servers", args[0],
            "application.id", args[3],
            "state.dir", args[4],
            "processing.guarantee", "exactly_once_v2",
            "default.key.serde", Serdes.StringSerde.class,
            "default.value.serde", Serdes.StringSerde.class,
            // With no cache, each input gives exactly one output.
            "statestore.cache.max.bytes", 0,
            // A restarted process takes its place back without waiting for a session to expire.
            "main.consumer.group.instance.id", "only"));
        var streams = new KafkaStreams(builder.build(), settings);
        streams.setStateListener((now, before) -> {
            if (now == KafkaStreams.State.ERROR) {
                Runtime.getRuntime().halt(1);
            }
        });
        streams.start();
    }
}
