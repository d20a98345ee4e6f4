# Jaeger 2 in one process: OTLP over gRPC in, the latest traces in memory, and its page and API on port 16686.
service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
  telemetry:
    metrics: {level: none}
    logs: {encoding: json}

receivers:
  otlp:
    protocols:
      grpc: {endpoint: 0.0.0.0:4317}

exporters:
  jaeger_storage_exporter: {trace_storage: recent}

extensions:
  jaeger_storage:
    backends:
      recent:
        memory: {max_traces: 50000}
  jaeger_query:
    storage: {traces: recent}
    http: {endpoint: 0.0.0.0:16686}
