# Three controllers and three brokers, configured as for the apache/kafka image.
x-settings: &settings
  CLUSTER_ID: d2Vpci1jb21wb3NlLXRlcw
  KAFKA_CONTROLLER_QUORUM_VOTERS: 1@controller-1:9093,2@controller-2:9093,3@controller-3:9093
  KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
  KAFKA_INTER_BROKER_LISTENER_NAME: PLAINTEXT
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT
  KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
  KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
  KAFKA_HEAP_OPTS: -Xmx1G
  KAFKA_LOG_DIRS: /tmp/kraft-combined-logs

x-controllers: &controllers
  controller-1: {condition: service_healthy}
  controller-2: {condition: service_healthy}
  controller-3: {condition: service_healthy}

services:
  controller-1:
    image: ${IMAGE}
    volumes: ["controller-1:/tmp/kraft-combined-logs"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: controller
      KAFKA_LISTENERS: CONTROLLER://:9093
  controller-2:
    image: ${IMAGE}
    volumes: ["controller-2:/tmp/kraft-combined-logs"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: 2
      KAFKA_PROCESS_ROLES: controller
      KAFKA_LISTENERS: CONTROLLER://:9093
  controller-3:
    image: ${IMAGE}
    volumes: ["controller-3:/tmp/kraft-combined-logs"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: 3
      KAFKA_PROCESS_ROLES: controller
      KAFKA_LISTENERS: CONTROLLER://:9093
  kafka-1:
    image: ${IMAGE}
    volumes: ["kafka-1:/tmp/kraft-combined-logs"]
    ports: ["127.0.0.1:${WEIR_PORT_1}:9092"]
    depends_on: *controllers
    environment:
      <<: *settings
      KAFKA_NODE_ID: 4
      KAFKA_PROCESS_ROLES: broker
      KAFKA_LISTENERS: PLAINTEXT://:19092,PLAINTEXT_HOST://:9092
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka-1:19092,PLAINTEXT_HOST://localhost:${WEIR_PORT_1}
  kafka-2:
    image: ${IMAGE}
    volumes: ["kafka-2:/tmp/kraft-combined-logs"]
    ports: ["127.0.0.1:${WEIR_PORT_2}:9092"]
    depends_on: *controllers
    environment:
      <<: *settings
      KAFKA_NODE_ID: 5
      KAFKA_PROCESS_ROLES: broker
      KAFKA_LISTENERS: PLAINTEXT://:19092,PLAINTEXT_HOST://:9092
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka-2:19092,PLAINTEXT_HOST://localhost:${WEIR_PORT_2}
  kafka-3:
    image: ${IMAGE}
    volumes: ["kafka-3:/tmp/kraft-combined-logs"]
    ports: ["127.0.0.1:${WEIR_PORT_3}:9092"]
    depends_on: *controllers
    environment:
      <<: *settings
      KAFKA_NODE_ID: 6
      KAFKA_PROCESS_ROLES: broker
      KAFKA_LISTENERS: PLAINTEXT://:19092,PLAINTEXT_HOST://:9092
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka-3:19092,PLAINTEXT_HOST://localhost:${WEIR_PORT_3}

volumes:
  controller-1:
  controller-2:
  controller-3:
  kafka-1:
  kafka-2:
  kafka-3:
