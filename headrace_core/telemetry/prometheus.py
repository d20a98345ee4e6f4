"""A process's metrics in Prometheus's text format."""

from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.metrics import AlwaysOffExemplarFilter, MeterProvider
from opentelemetry.sdk.resources import Resource
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from headrace_core.telemetry.metrics import ReadMetrics
from headrace_core.telemetry.producer import Producer


class Exposition(PrometheusMetricReader):
    def __init__(self, read: ReadMetrics) -> None:
        super().__init__(disable_target_info=True, scope_info_enabled=False, registry=CollectorRegistry())
        self._metric_producers = (Producer(read),)  # Unlike its base class, this reader does not take them.
        # Whatever is left out here is read from `OTEL_*`, where a bad value would stop the process at its first probe.
        self._provider = MeterProvider([self], Resource.get_empty(), AlwaysOffExemplarFilter(), shutdown_on_exit=False)
        ProcessCollector(registry=self._registry)

    def render(self) -> bytes:
        """It waits for the loop, so it belongs in a thread."""
        return generate_latest(self._registry)
