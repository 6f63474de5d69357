import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.kafka.annotation.EnableKafka;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.ConcurrentKafkaListenerContainerFactory;
import org.springframework.kafka.config.TopicBuilder;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaAdmin;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.core.ProducerFactory;
import org.springframework.kafka.listener.DeadLetterPublishingRecoverer;
import org.springframework.kafka.listener.DefaultAfterRollbackProcessor;
import org.springframework.kafka.transaction.KafkaTransactionManager;
import org.springframework.util.backoff.FixedBackOff;

/**
 * Declares its topics, sends three orders and handles each in a transaction. One fails and goes to the dead-letter topic.
 * Arguments: bootstrap servers, and the topic, which is also the group.
 */
@Configuration
@EnableKafka
public class Orders {
  private final String bootstrap = System.getProperty("bootstrap");
  private final String topic = System.getProperty("topic");
  private final BlockingQueue<String> handled = new LinkedBlockingQueue<>();
  private final BlockingQueue<String> dead = new LinkedBlockingQueue<>();

  public static void main(String[] args) throws InterruptedException {
    System.setProperty("bootstrap", args[0]);
    System.setProperty("topic", args[1]);
    try (var context = new AnnotationConfigApplicationContext(Orders.class)) {
      System.out.println("cluster " + context.getBean(KafkaAdmin.class).clusterId());
      context.getBean(Orders.class).run();
    }
  }

  void run() throws InterruptedException {
    template().executeInTransaction(sender -> {
      List.of("first", "poison", "last").forEach(order -> sender.send(topic, 0, order, order));
      return null;
    });
    System.out.println("handled " + handled.take());
    System.out.println("handled " + handled.take());
    System.out.println("dead " + dead.take());
  }

  @KafkaListener(topics = "${topic}", groupId = "${topic}")
  void handle(String order) {
    if (order.equals("poison")) {
      throw new IllegalArgumentException("this order cannot be handled");
    }
    handled.add(order);
  }

  @KafkaListener(topics = "${topic}-dlt", groupId = "${topic}-dlt")
  void bury(String order) {
    dead.add(order);
  }

  @Bean
  KafkaAdmin admin() {
    var admin = new KafkaAdmin(Map.of("bootstrap.servers", bootstrap));
    admin.setFatalIfBrokerNotAvailable(true);
    admin.setModifyTopicConfigs(true);
    return admin;
  }

  @Bean
  KafkaAdmin.NewTopics topics() {
    return new KafkaAdmin.NewTopics(
        TopicBuilder.name(topic).partitions(3).config("retention.ms", "200000000").config("segment.bytes", "104857600").build(),
        TopicBuilder.name(topic + "-dlt").config("cleanup.policy", "compact,delete").build());
  }

  @Bean
  ProducerFactory<String, String> producers() {
    return new DefaultKafkaProducerFactory<>(
        Map.of("bootstrap.servers", bootstrap, "transactional.id", topic + "-"), new StringSerializer(), new StringSerializer());
  }

  @Bean
  KafkaTemplate<String, String> template() {
    return new KafkaTemplate<>(producers());
  }

  @Bean
  ConcurrentKafkaListenerContainerFactory<String, String> kafkaListenerContainerFactory() {
    var factory = new ConcurrentKafkaListenerContainerFactory<String, String>();
    factory.setConsumerFactory(new DefaultKafkaConsumerFactory<>(
        Map.of("bootstrap.servers", bootstrap, "auto.offset.reset", "earliest", "isolation.level", "read_committed"),
        StringDeserializer::new, StringDeserializer::new));
    factory.getContainerProperties().setKafkaAwareTransactionManager(new KafkaTransactionManager<>(producers()));
    factory.setAfterRollbackProcessor(
        new DefaultAfterRollbackProcessor<>(new DeadLetterPublishingRecoverer(template()), new FixedBackOff(0, 1), template(), true));
    return factory;
  }
}
