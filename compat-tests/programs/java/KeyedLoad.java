import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Produces and consumes keyed records at the default settings, as bench/clients.go describes. */
public final class KeyedLoad {
  private static final Duration POLL = Duration.ofMillis(10);

  private final byte[][] events;
  private final byte[][] keys;
  private final long[] received;

  private KeyedLoad(String input) {
    events = input.lines().map(KeyedLoad::bytes).toArray(byte[][]::new);
    keys = IntStream.range(0, events.length).mapToObj(key -> bytes(Integer.toString(key))).toArray(byte[][]::new);
    received = new long[events.length];
  }

  /** Arguments: BOOTSTRAP TOPIC NANOSECONDS. */
  public static void main(String[] args) throws IOException {
    new KeyedLoad(new String(System.in.readAllBytes(), StandardCharsets.UTF_8)).run(args[0], args[1], Long.parseLong(args[2]));
  }

  private void run(String bootstrap, String topic, long nanos) {
    Map<String, Object> writing = Map.of("bootstrap.servers", bootstrap);
    Map<String, Object> reading = Map.of("bootstrap.servers", bootstrap, "group.id", topic, "auto.offset.reset", "earliest");
    try (var producer = new KafkaProducer<>(writing, new ByteArraySerializer(), new ByteArraySerializer());
        var consumer = new KafkaConsumer<>(reading, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
      producer.partitionsFor(topic);
      consumer.subscribe(List.of(topic));
      while (consumer.assignment().isEmpty()) {
        consumer.poll(POLL);
      }
      long start = System.nanoTime();
      var sent = CompletableFuture.supplyAsync(() -> produce(producer, topic, start + nanos));
      long consumed = 0;
      while (consumed < sent.getNow(Long.MAX_VALUE)) {
        for (ConsumerRecord<byte[], byte[]> record : consumer.poll(POLL)) {
          check(record);
          consumed++;
        }
      }
      System.out.println(consumed + " " + (System.nanoTime() - start));
    }
  }

  private long produce(KafkaProducer<byte[], byte[]> producer, String topic, long until) {
    var delivery = new CompletableFuture<Long>();
    long sent = 0;
    for (; System.nanoTime() < until; sent++) {
      int key = (int) (sent % keys.length);
      byte[] value = ByteBuffer.allocate(Long.BYTES + events[key].length).putLong(sent).put(events[key]).array();
      producer.send(new ProducerRecord<>(topic, keys[key], value), (metadata, failure) -> {
        if (failure != null) {
          delivery.completeExceptionally(failure);
        }
      });
    }
    producer.flush();
    return delivery.getNow(sent);
  }

  private void check(ConsumerRecord<byte[], byte[]> record) {
    byte[] value = record.value();
    long n = ByteBuffer.wrap(value).getLong();
    int key = (int) (n % keys.length);
    if (n / keys.length != received[key]++
        || !Arrays.equals(record.key(), keys[key])
        || !Arrays.equals(value, Long.BYTES, value.length, events[key], 0, events[key].length)) {
      throw new IllegalStateException(record + " is not the next record of its key");
    }
  }

  private static byte[] bytes(String text) {
    return text.getBytes(StandardCharsets.UTF_8);
  }
}
