"""Hands a process's readings to the SDK's metric readers, which ask from threads of their own."""

import asyncio
import time
from collections import defaultdict

from opentelemetry.sdk.metrics import export as sdk
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from headrace_core.telemetry.distribution import BOUNDS_S, Distribution
from headrace_core.telemetry.metrics import Instrument, Reading, ReadMetrics

_CUMULATIVE = sdk.AggregationTemporality.CUMULATIVE


class Producer(sdk.MetricProducer):
    def __init__(self, read: ReadMetrics) -> None:
        self._read = read
        self._loop = asyncio.get_running_loop()
        self._started_ns = time.time_ns()

    def produce(self, timeout_millis: float = 10_000) -> list[sdk.ScopeMetrics]:
        return asyncio.run_coroutine_threadsafe(self._collect(), self._loop).result(timeout_millis / 1000)

    async def _collect(self) -> list[sdk.ScopeMetrics]:
        grouped: dict[Instrument, list[Reading]] = defaultdict(list)
        for reading in await self._read():
            grouped[reading.instrument].append(reading)
        metrics = [
            sdk.Metric(instrument.name, instrument.description, instrument.unit, self._data_of(instrument, readings))
            for instrument, readings in grouped.items()
        ]
        return [sdk.ScopeMetrics(InstrumentationScope("headrace"), metrics, "")]

    def _data_of(self, instrument: Instrument, readings: list[Reading]) -> sdk.Sum | sdk.Gauge | sdk.Histogram:
        times = self._started_ns, time.time_ns()
        numbers, histograms = [], []
        for reading in readings:
            if isinstance(value := reading.value, Distribution):
                totals = sum(value.counts), value.sum_s, tuple(value.counts), BOUNDS_S
                extremes = None, None  # OTLP allows for unknown ones, though the SDK's annotations do not.
                histograms.append(sdk.HistogramDataPoint(reading.labels, *times, *totals, *extremes))  # type: ignore[arg-type]
            else:
                numbers.append(sdk.NumberDataPoint(reading.labels, *times, value))
        if instrument.kind == "histogram":
            return sdk.Histogram(histograms, _CUMULATIVE)
        return sdk.Sum(numbers, _CUMULATIVE, is_monotonic=True) if instrument.kind == "counter" else sdk.Gauge(numbers)
