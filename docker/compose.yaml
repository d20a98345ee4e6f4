# A cluster with a container for each role. docs/deployment.md explains it, and lists the variables.
name: headrace

x-container: &container
  image: ${SERVICE_IMAGE:-headrace}
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges]

x-settings: &settings
  HEADRACE_CONTROLLER_QUORUM_VOTERS: &voters 101@controller-1:19092,102@controller-2:19092,103@controller-3:19092
  HEADRACE_CLUSTER_SECRET_FILE: /run/headrace/secret
  HEADRACE_METADATA_READER_SECRET_FILE: /run/headrace-reader/secret
  HEADRACE_INTERNAL_LISTENER: 0.0.0.0:19092
  HEADRACE_RECORD_TRANSPORT: ${RECORD_TRANSPORT:-lane}
  # A name without a value is passed on only if it is set. telemetry.env sets these.
  OTEL_EXPORTER_OTLP_ENDPOINT:
  OTEL_EXPORTER_OTLP_PROTOCOL:
  OTEL_METRICS_EXPORTER:
  # For diskless topics.
  HEADRACE_DISKLESS_STORE_URL:
  HEADRACE_DISKLESS_STORE_OPTIONS:
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:

x-gateway-settings: &gateway-settings
  <<: *settings
  # Other containers use the first listener, and the published ports lead to the second.
  HEADRACE_LISTENERS: CONTAINERS://:9092-9099,HOST://:29092-29099
  HEADRACE_HTTP_LISTENER: 0.0.0.0:8082

x-process: &process
  <<: *container
  restart: unless-stopped
  stop_grace_period: 30s
  volumes:
    - &secret secret:/run/headrace:ro
  healthcheck:
    # The image has no curl, and a Python for each check would take more CPU than the idle process does.
    test:
      - CMD
      - bash
      - -c
      - exec 3<>/dev/tcp/127.0.0.1/19094 && printf 'GET /readyz HTTP/1.0\r\n\r\n' >&3 && grep -qx ready <&3
    interval: 5s
    timeout: 5s
    start_period: 2m
  # Any order of starts works. This one has the controllers stop last, so that the others can hand over.
  depends_on:
    controller-1: {condition: service_started}
    controller-2: {condition: service_started}
    controller-3: {condition: service_started}

x-controller: &controller
  <<: *process
  command: run controller
  depends_on:
    secret: {condition: service_completed_successfully}

services:
  # Writes the cluster secret and the audit's at the first start, and exits.
  secret:
    <<: *container
    build:
      context: ..
      dockerfile: docker/Dockerfile
    entrypoint: [sh, -c]
    command:
      - >-
        umask 077; for file in /run/headrace/secret /run/headrace-reader/secret; do
        test -s $$file || python -c "import secrets; print(secrets.token_hex())" > $$file; sync $$file; done
    network_mode: none
    volumes: [secret:/run/headrace, reader-secret:/run/headrace-reader]

  controller-1:
    <<: *controller
    volumes: [*secret, &reader-secret 'reader-secret:/run/headrace-reader:ro', controller-1:/var/lib/headrace]
    environment:
      <<: *settings
      HEADRACE_NODE_ID: 101
      HEADRACE_BROKER_RACK: zone-a
      HEADRACE_ADVERTISED_INTERNAL_LISTENER: controller-1:19092

  controller-2:
    <<: *controller
    volumes: [*secret, *reader-secret, controller-2:/var/lib/headrace]
    environment:
      <<: *settings
      HEADRACE_NODE_ID: 102
      HEADRACE_BROKER_RACK: zone-b
      HEADRACE_ADVERTISED_INTERNAL_LISTENER: controller-2:19092

  controller-3:
    <<: *controller
    volumes: [*secret, *reader-secret, controller-3:/var/lib/headrace]
    environment:
      <<: *settings
      HEADRACE_NODE_ID: 103
      HEADRACE_BROKER_RACK: zone-c
      HEADRACE_ADVERTISED_INTERNAL_LISTENER: controller-3:19092

  data-plane-1:
    <<: *process
    command: run data-plane
    volumes: [*secret, data-plane-1:/var/lib/headrace]
    environment:
      <<: *settings
      HEADRACE_NODE_ID: 1
      HEADRACE_BROKER_RACK: zone-a
      HEADRACE_ADVERTISED_INTERNAL_LISTENER: data-plane-1:19092

  data-plane-2:
    <<: *process
    command: run data-plane
    volumes: [*secret, data-plane-2:/var/lib/headrace]
    environment:
      <<: *settings
      HEADRACE_NODE_ID: 2
      HEADRACE_BROKER_RACK: zone-b
      HEADRACE_ADVERTISED_INTERNAL_LISTENER: data-plane-2:19092

  data-plane-3:
    <<: *process
    command: run data-plane
    volumes: [*secret, data-plane-3:/var/lib/headrace]
    environment:
      <<: *settings
      HEADRACE_NODE_ID: 3
      HEADRACE_BROKER_RACK: zone-c
      HEADRACE_ADVERTISED_INTERNAL_LISTENER: data-plane-3:19092

  group-coordinator-1:
    <<: *process
    command: run group-coordinator
    environment:
      <<: *settings
      HEADRACE_NODE_ID: 301
      HEADRACE_BROKER_RACK: zone-a
      HEADRACE_ADVERTISED_INTERNAL_LISTENER: group-coordinator-1:19092

  group-coordinator-2:
    <<: *process
    command: run group-coordinator
    environment:
      <<: *settings
      HEADRACE_NODE_ID: 302
      HEADRACE_BROKER_RACK: zone-b
      HEADRACE_ADVERTISED_INTERNAL_LISTENER: group-coordinator-2:19092

  txn-coordinator-1:
    <<: *process
    command: run txn-coordinator
    environment:
      <<: *settings
      HEADRACE_NODE_ID: 401
      HEADRACE_BROKER_RACK: zone-a
      HEADRACE_ADVERTISED_INTERNAL_LISTENER: txn-coordinator-1:19092

  txn-coordinator-2:
    <<: *process
    command: run txn-coordinator
    environment:
      <<: *settings
      HEADRACE_NODE_ID: 402
      HEADRACE_BROKER_RACK: zone-b
      HEADRACE_ADVERTISED_INTERNAL_LISTENER: txn-coordinator-2:19092

  gateway-1:
    <<: *process
    command: run gateway
    ports: ["${KAFKA_BIND:-127.0.0.1}:${GATEWAY_1_PORTS:-9092-9099}:29092-29099"]
    environment:
      <<: *gateway-settings
      HEADRACE_NODE_ID: 201
      HEADRACE_BROKER_RACK: zone-a
      HEADRACE_ADVERTISED_INTERNAL_LISTENER: gateway-1:19092
      HEADRACE_ADVERTISED_LISTENERS: >-
        CONTAINERS://gateway-1:9092,
        HOST://${KAFKA_HOST:-127.0.0.1}:${GATEWAY_1_PORTS:-9092-9099}

  gateway-2:
    <<: *process
    command: run gateway
    ports: ["${KAFKA_BIND:-127.0.0.1}:${GATEWAY_2_PORTS:-9192-9199}:29092-29099"]
    environment:
      <<: *gateway-settings
      HEADRACE_NODE_ID: 202
      HEADRACE_BROKER_RACK: zone-b
      HEADRACE_ADVERTISED_INTERNAL_LISTENER: gateway-2:19092
      HEADRACE_ADVERTISED_LISTENERS: >-
        CONTAINERS://gateway-2:9092,
        HOST://${KAFKA_HOST:-127.0.0.1}:${GATEWAY_2_PORTS:-9192-9199}

  operations-1:
    <<: *process
    command: run operations
    ports: ["127.0.0.1:${CONSOLE_PORT:-8080}:8080"]
    environment:
      <<: *settings
      HEADRACE_NODE_ID: 501
      HEADRACE_BROKER_RACK: zone-c
      HEADRACE_ADVERTISED_INTERNAL_LISTENER: operations-1:19092
      HEADRACE_CONSOLE_LISTENER: 0.0.0.0:8080

  # It has only the secret that reads the metadata log.
  audit:
    <<: *container
    profiles: [audit]
    image: ${SPARK_IMAGE:-headrace-spark}
    command: audit --follow --interval ${AUDIT_INTERVAL:-60} --out audit
    restart: unless-stopped
    depends_on:
      controller-1: {condition: service_healthy}
    volumes: [*reader-secret, audit:/var/lib/headrace]
    tmpfs: ["/tmp:exec"] # Spark unpacks its native libraries there.
    environment:
      HEADRACE_CONTROLLER_QUORUM_VOTERS: *voters
      HEADRACE_CLUSTER_SECRET_FILE: /run/headrace-reader/secret

  jaeger:
    profiles: [telemetry]
    image: ${JAEGER_IMAGE:-jaegertracing/jaeger:2.12.0}
    command: --config /etc/jaeger.yaml
    restart: unless-stopped
    volumes: [./jaeger.yaml:/etc/jaeger.yaml:ro]
    ports:
      - 127.0.0.1:${JAEGER_PORT:-16686}:16686
      - 127.0.0.1:${OTLP_PORT:-4317}:4317

  prometheus:
    profiles: [telemetry]
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    command: --config.file=/etc/prometheus/prometheus.yaml --storage.tsdb.path=/prometheus
    restart: unless-stopped
    volumes: [./prometheus:/etc/prometheus:ro, prometheus:/prometheus]
    ports:
      - 127.0.0.1:${PROMETHEUS_PORT:-9090}:9090

volumes:
  secret:
  reader-secret:
  audit:
  controller-1:
  controller-2:
  controller-3:
  data-plane-1:
  data-plane-2:
  data-plane-3:
  prometheus:
