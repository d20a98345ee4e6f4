"""A receiver of OTLP over gRPC and HTTP, which keeps what it is sent."""

import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

import grpc
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.metrics.v1.metrics_pb2 import Metric
from opentelemetry.proto.trace.v1.trace_pb2 import Span

_HOST = "127.0.0.1"


@dataclass(frozen=True)
class CollectedSpan:
    process: dict[str, Any]
    """Its resource's attributes."""
    span: Span

    @property
    def attributes(self) -> dict[str, Any]:
        return as_dict(self.span.attributes)


def as_dict(attributes: Iterable[KeyValue]) -> dict[str, Any]:
    return {each.key: getattr(each.value, each.value.WhichOneof("value") or "string_value") for each in attributes}


class Collector:
    def __init__(self) -> None:
        self.spans: list[CollectedSpan] = []
        self.metrics: dict[tuple[str, str], Metric] = {}
        """The latest, by the process's instance id and the metric's name."""
        receivers = {"trace": self._receive_spans, "metrics": self._receive_metrics}

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                receive = receivers["trace" if self.path == "/v1/traces" else "metrics"]
                receive(self.rfile.read(int(self.headers["Content-Length"])))
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_: object) -> None:
                pass

        self._http = ThreadingHTTPServer((_HOST, 0), Handler)
        self._grpc = grpc.server(ThreadPoolExecutor(1))
        for signal, receive in receivers.items():
            service = f"opentelemetry.proto.collector.{signal}.v1.{signal.title()}Service"
            methods: Any = {"Export": grpc.unary_unary_rpc_method_handler(receive)}
            self._grpc.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, methods)])
        self._ports = {"grpc": self._grpc.add_insecure_port(f"{_HOST}:0"), "http/protobuf": self._http.server_port}

    def __enter__(self) -> Self:
        self._grpc.start()
        threading.Thread(target=self._http.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._grpc.stop(None).wait()
        self._http.shutdown()
        self._http.server_close()

    def variables(self, protocol: str = "grpc") -> dict[str, str]:
        """Those that make a process export to it."""
        endpoint = f"http://{_HOST}:{self._ports[protocol]}"
        return {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL": protocol}

    def _receive_spans(self, body: bytes, _: object = None) -> bytes:
        for each in ExportTraceServiceRequest.FromString(body).resource_spans:
            process = as_dict(each.resource.attributes)
            self.spans += [CollectedSpan(process, span) for scope in each.scope_spans for span in scope.spans]
        return b""

    def _receive_metrics(self, body: bytes, _: object = None) -> bytes:
        for each in ExportMetricsServiceRequest.FromString(body).resource_metrics:
            instance = as_dict(each.resource.attributes)["service.instance.id"]
            self.metrics |= {
                (instance, metric.name): metric for scope in each.scope_metrics for metric in scope.metrics
            }
        return b""
