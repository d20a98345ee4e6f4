"""Exports spans and metrics, as the standard `OTEL_*` variables ask. Without an endpoint the SDK is never loaded."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any

from opentelemetry import trace

from headrace_core.errors import CannotStart
from headrace_core.telemetry import spans
from headrace_core.telemetry.metrics import ReadMetrics

if TYPE_CHECKING:
    from opentelemetry.sdk.resources import Resource

_PACKAGES = {"grpc": "grpc", "http/protobuf": "http"}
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


def _resource(identity: Mapping[str, str]) -> "Resource":
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource

    return Resource.create(identity).merge(OTELResourceDetector().detect())  # The variables have the last word.


def _export_spans(package: str, resource: "Resource") -> Callable[[], Any]:
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(import_module(f"{package}.trace_exporter").OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    return provider.shutdown


def _export_metrics(package: str, resource: "Resource", read: ReadMetrics) -> Callable[[], Any]:
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

    from headrace_core.telemetry.producer import Producer

    exporter = import_module(f"{package}.metric_exporter").OTLPMetricExporter()
    reader = PeriodicExportingMetricReader(exporter, metric_producers=[Producer(read)])
    return MeterProvider([reader], resource, shutdown_on_exit=False).shutdown
