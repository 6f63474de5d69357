# Three nodes with TLS, SCRAM and ACLs. docs/security.md explains the settings.
#   docker/make-secrets
#   docker compose -f docker-compose.secure.yml up
#   from the host:          127.0.0.1:9092, 127.0.0.1:9192, 127.0.0.1:9292
#   from other containers:  weir-1:19092, weir-2:19092, weir-3:19092
#   the console:            http://127.0.0.1:9480

name: weir-secure

x-node: &node
  image: ${WEIR_IMAGE:-weir}
  pull_policy: never
  restart: unless-stopped
  stop_grace_period: 30s
  env_file: ${WEIR_SECRETS:-secrets}/weir.env # cluster.secret, the first password, and the TLS key

x-settings: &settings
  KAFKA_CONTROLLER_QUORUM_VOTERS: 1@weir-1:9093,2@weir-2:9093,3@weir-3:9093
  KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092,CONTROLLER://:9093
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:SASL_SSL,HOST:SASL_SSL,CONTROLLER:SSL
  KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
  KAFKA_AUTHORIZER_CLASS_NAME: org.apache.kafka.metadata.authorizer.StandardAuthorizer
  KAFKA_SUPER_USERS: User:admin
  KAFKA_SASL_SCRAM_INITIAL_USER: admin

services:
  weir-1:
    <<: *node
    build: # once, for all three: Docker's classic builder can fail when the same build runs concurrently
      context: .
      args: [GO_IMAGE, BASE_IMAGE] # from the environment if set there, for a registry mirror
    environment:
      <<: *settings
      KAFKA_NODE_ID: 1
      KAFKA_CONSOLE_ADDRESS: ":9480" # it shows nothing until a user signs in
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://weir-1:19092,HOST://127.0.0.1:${WEIR_PORT_1:-9092}
    ports:
      - 127.0.0.1:${WEIR_PORT_1:-9092}:9092
      - 127.0.0.1:${WEIR_CONSOLE_PORT:-9480}:9480
    volumes:
      - weir-1:/var/lib/kafka/data

  weir-2:
    <<: *node
    environment:
      <<: *settings
      KAFKA_NODE_ID: 2
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://weir-2:19092,HOST://127.0.0.1:${WEIR_PORT_2:-9192}
    ports:
      - 127.0.0.1:${WEIR_PORT_2:-9192}:9092
    volumes:
      - weir-2:/var/lib/kafka/data

  weir-3:
    <<: *node
    environment:
      <<: *settings
      KAFKA_NODE_ID: 3
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://weir-3:19092,HOST://127.0.0.1:${WEIR_PORT_3:-9292}
    ports:
      - 127.0.0.1:${WEIR_PORT_3:-9292}:9092
    volumes:
      - weir-3:/var/lib/kafka/data

volumes:
  weir-1:
  weir-2:
  weir-3:
