import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.errors.WakeupException;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Produces and consumes records as lines, in the format that clients/record_test.go describes. */
public final class PlainClient {
  private static final List<String> CODECS = List.of("none", "gzip", "snappy", "lz4", "zstd");

  private PlainClient() {}

  /** Arguments: produce BOOTSTRAP TOPIC, or consume BOOTSTRAP TOPIC GROUP eager|cooperative. */
  public static void main(String[] args) throws Throwable {
    if (args[0].equals("produce")) {
      produce(args[1], args[2]);
    } else {
      consume(args[1], args[2], args[3], args[4].equals("cooperative"));
    }
  }

  private static void produce(String bootstrap, String topic) throws Exception {
    List<ProducerRecord<byte[], byte[]>> records =
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))
            .lines()
            .map(line -> parse(topic, line))
            .toList();
    for (int partition : records.stream().map(ProducerRecord::partition).distinct().toList()) {
      Map<String, Object> settings = new HashMap<>();
      settings.put("bootstrap.servers", bootstrap);
      settings.put("compression.type", CODECS.get(partition));
      List<Future<RecordMetadata>> results = new ArrayList<>();
      try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
        for (ProducerRecord<byte[], byte[]> record : records) {
          if (record.partition() == partition) {
            results.add(producer.send(record));
          }
        }
      }
      for (Future<RecordMetadata> result : results) {
        result.get();
      }
    }
  }

  private static void consume(String bootstrap, String topic, String group, boolean cooperative) throws Throwable {
    Map<String, Object> settings = new HashMap<>();
    settings.put("bootstrap.servers", bootstrap);
    settings.put("group.id", group);
    settings.put("isolation.level", System.getProperty("isolation.level", "read_uncommitted"));
    settings.put("auto.offset.reset", "earliest");
    settings.put("auto.commit.interval.ms", 200);
    settings.put("heartbeat.interval.ms", 200);
    settings.put(
        "partition.assignment.strategy",
        "org.apache.kafka.clients.consumer." + (cooperative ? "CooperativeStickyAssignor" : "RangeAssignor"));
    try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
      wakeOnShutdown(consumer, Thread.currentThread());
      consumer.subscribe(List.of(topic));
      while (true) {
        for (ConsumerRecord<byte[], byte[]> record : poll(consumer)) {
          System.out.println(format(record));
        }
      }
    } catch (WakeupException stopped) {
      System.out.flush();
    }
  }

  @SuppressWarnings("unchecked")
  private static ConsumerRecords<byte[], byte[]> poll(KafkaConsumer<byte[], byte[]> consumer) throws Throwable {
    try {
      return consumer.poll(Duration.ofSeconds(1));
    } catch (NoSuchMethodError before2) {
      var poll = MethodHandles.lookup().findVirtual(KafkaConsumer.class, "poll", MethodType.methodType(ConsumerRecords.class, long.class));
      return (ConsumerRecords<byte[], byte[]>) poll.invoke(consumer, 1000L);
    }
  }

  /** On SIGTERM, ends the poll loop and waits for the consumer to leave its group. */
  private static void wakeOnShutdown(KafkaConsumer<?, ?> consumer, Thread poller) {
    Runtime.getRuntime().addShutdownHook(new Thread(() -> {
      consumer.wakeup();
      try {
        poller.join();
      } catch (InterruptedException e) {
        Thread.currentThread().interrupt();
      }
    }));
  }

  private static ProducerRecord<byte[], byte[]> parse(String topic, String line) {
    String[] fields = line.split(" ");
    var record = new ProducerRecord<>(
        topic, Integer.valueOf(fields[0]), Long.valueOf(fields[2]), decode(fields[3]), decode(fields[4]));
    for (int i = 5; i < fields.length; i += 2) {
      record.headers().add(fields[i], decode(fields[i + 1]));
    }
    return record;
  }

  private static String format(ConsumerRecord<byte[], byte[]> record) {
    var line = new StringBuilder("%d %d %d %s %s".formatted(
        record.partition(), record.offset(), record.timestamp(), encode(record.key()), encode(record.value())));
    for (Header header : record.headers()) {
      line.append(' ').append(header.key()).append(' ').append(encode(header.value()));
    }
    return line.toString();
  }

  private static byte[] decode(String field) {
    return field.equals("null") ? null : HexFormat.of().parseHex(field.substring(1));
  }

  private static String encode(byte[] bytes) {
    return bytes == null ? "null" : "x" + HexFormat.of().formatHex(bytes);
  }
}
