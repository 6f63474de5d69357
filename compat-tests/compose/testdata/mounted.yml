# One node with a mounted properties file, which a variable overrides, as for the apache/kafka image.
services:
  kafka-1:
    image: ${IMAGE}
    volumes: ["./config:/mnt/shared/config:ro", "kafka-1:/var/lib/kafka/data"]
    ports: ["127.0.0.1:${WEIR_PORT_1}:9092"]
    environment:
      CLUSTER_ID: d2Vpci1jb21wb3NlLXRlcw
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka-1:19092,PLAINTEXT_HOST://localhost:${WEIR_PORT_1},CONTROLLER://localhost:9093

volumes:
  kafka-1:
