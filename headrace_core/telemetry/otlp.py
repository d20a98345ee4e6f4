"""Exports spans and metrics, as the standard `OTEL_*` variables ask. Without an endpoint the SDK is never loaded."""

import asyncio
import os
import re
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from opentelemetry import trace

from headrace_core.errors import CannotStart
from headrace_core.telemetry import spans
from headrace_core.telemetry.metrics import ReadMetrics

if TYPE_CHECKING:
    from opentelemetry.sdk.resources import Resource

_PACKAGES = {"grpc": "grpc", "http/protobuf": "http"}
_COMPRESSIONS = {"none": "NoCompression", "gzip": "Gzip"}
_HEADER = re.compile(r'[\w.-]+ *=[^";\\]*', re.ASCII)
_FLUSH_WAIT_S = 1.0


@asynccontextmanager
async def exporting(identity: Mapping[str, str], traces_per_second: float, read: ReadMetrics) -> AsyncIterator[None]:
    """Exporters work in threads, from bounded queues. A dead collector delays only a stop, by a second."""
    flushes = []
    try:
        if package := _package_for("TRACES"):
            flushes.append(_export_spans(package, _resource(identity)))
            spans.allow(traces_per_second)
        if package := _package_for("METRICS"):
            flushes.append(_export_metrics(package, _resource(identity), read))
    except ValueError as error:
        raise CannotStart(f"An OTEL_* variable is not valid: {error}") from None
    try:
        yield
    finally:
        threads = [threading.Thread(target=flush, daemon=True) for flush in flushes]
        for thread in threads:
            thread.start()
        await asyncio.gather(*(asyncio.to_thread(thread.join, _FLUSH_WAIT_S) for thread in threads))


def _package_for(signal: str) -> str | None:
    """That of the signal's exporter, if it has one."""
    exporter = os.environ.get(f"OTEL_{signal}_EXPORTER") or ("otlp" if _otlp_option(signal, "ENDPOINT") else "none")
    if exporter == "none" or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    if exporter != "otlp":
        raise ValueError(f"OTEL_{signal}_EXPORTER is {exporter!r}, and must be otlp or none.")
    protocol = _otlp_option(signal, "PROTOCOL") or "grpc"
    if protocol not in _PACKAGES:
        raise ValueError(f"the protocol is {protocol!r}, and must be {' or '.join(_PACKAGES)}.")
    return f"opentelemetry.exporter.otlp.proto.{_PACKAGES[protocol]}"


def _otlp_option(signal: str, name: str) -> str | None:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}")


def _exporter(module_name: str, class_name: str, signal: str) -> Any:
    _check_headers(_otlp_option(signal, "HEADERS") or "")
    # The gRPC exporters raise their own exception for the standard value `none`, so they are not left to read it.
    compression = (_otlp_option(signal, "COMPRESSION") or "none").strip().lower()
    if compression not in _COMPRESSIONS:
        raise ValueError(f"the compression is {compression!r}, and must be {' or '.join(_COMPRESSIONS)}.")
    module = import_module(module_name)
    return getattr(module, class_name)(compression=module.Compression[_COMPRESSIONS[compression]])


def _check_headers(headers: str) -> None:
    """They hold the collector's credentials, and the SDK would log those that it cannot use."""
    for header in filter(None, map(str.strip, headers.split(","))):
        if not (_HEADER.fullmatch(header) and (text := unquote(header)).isascii() and text.isprintable()):
            raise ValueError("the headers must be NAME=VALUE, with commas between them and the values URL-encoded.")


def _resource(identity: Mapping[str, str]) -> "Resource":
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource

    return Resource.create(identity).merge(OTELResourceDetector().detect())  # The variables have the last word.


def _export_spans(package: str, resource: "Resource") -> Callable[[], Any]:
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(
        BatchSpanProcessor(_exporter(f"{package}.trace_exporter", "OTLPSpanExporter", "TRACES"))
    )
    trace.set_tracer_provider(provider)
    return provider.shutdown


def _export_metrics(package: str, resource: "Resource", read: ReadMetrics) -> Callable[[], Any]:
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

    from headrace_core.telemetry.producer import Producer

    exporter = _exporter(f"{package}.metric_exporter", "OTLPMetricExporter", "METRICS")
    reader = PeriodicExportingMetricReader(exporter, metric_producers=[Producer(read)])
    return MeterProvider([reader], resource, shutdown_on_exit=False).shutdown
