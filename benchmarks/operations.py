"""How soon the monitor notices trouble, with its default settings: `python -m benchmarks.operations`."""

import contextlib
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from confluent_kafka import Consumer

from benchmarks.load import Load, Server
from benchmarks.quotas.traffic import VALUE_BYTES, Kind, Offer, Traffic
from benchmarks.testbed import Headrace, TestbedError
from benchmarks.testbed.operator import image_of, report_of, slowed
from benchmarks.variants import Replication
from benchmarks.workloads import PARTITIONS
from headrace_core.generated.operations_pb2 import Trend

_SATURATION_S = 120
_LOOK_S = 0.5
_PATIENCE_S = 300
_FLOOD = Offer(Kind.WRITES, 4, 1e9, {"batch.size": "1000000", "linger.ms": "10", "buffer.memory": "32000000"})
_STEADY = Offer(Kind.WRITES, 1, 1e6)
_SHORT_LIVED = {"retention.bytes": "50000000", "segment.bytes": "20000000", "file.delete.delay.ms": "0"}


def main() -> None:
    with (
        tempfile.TemporaryDirectory(prefix="headrace-operations-") as root,
        Headrace(Path(root, "data"), 3, settings={"log.retention.check.interval.ms": 1000}) as cluster,
        Traffic() as traffic,
    ):
        for part in _saturate, _stall_and_stop, _slow_down:
            for line in part(
                cluster, traffic, Server("Headrace", cluster.bootstrap, cluster.pids, replication=Replication(3))
            ):
                print(line, flush=True)


def _saturate(cluster: Headrace, traffic: Traffic, server: Server) -> Iterator[str]:
    server.topics.create("flood", PARTITIONS, 3, _SHORT_LIVED)
    delays_s = []
    with traffic.offering(_FLOOD, [server], "flood"), traffic.counting() as rates:
        for _ in range(_SATURATION_S // 5):
            time.sleep(5)
            delays_s += [each.delay_s for each in report_of(cluster).brokers]
    demotions = cluster.log_text().count("Demoted")
    rate = rates[server.user] * VALUE_BYTES / 1e6
    yield f"Saturated at {rate:.0f} MB/s: {demotions} demotions, and a delay of at most {max(delays_s) * 1000:.0f} ms."
    server.topics.delete("flood")


def _stall_and_stop(cluster: Headrace, traffic: Traffic, server: Server) -> Iterator[str]:
    server.topics.create("orders", PARTITIONS, 3)
    expected = {"stalled": Trend.TREND_STALLED, "stopped": Trend.TREND_STOPPED}
    with contextlib.ExitStack() as running:
        running.enter_context(traffic.offering(_STEADY, [server], "orders"))
        consumers = {name: Consumer({"bootstrap.servers": cluster.bootstrap, "group.id": name}) for name in expected}
        for each in consumers.values():
            running.enter_context(contextlib.closing(each)).subscribe(["orders"])
        healthy_until_s = time.monotonic() + 40
        while time.monotonic() < healthy_until_s:
            for each in consumers.values():
                each.consume(10_000, 0.1)
        if {each.trend for each in report_of(cluster).groups} != {Trend.TREND_OK}:
            raise TestbedError("A group that keeps up is not reported as ok.")
        consumers["stopped"].close()
        began_s = time.monotonic()
        for name, trend in reversed(expected.items()):
            _wait(lambda: trend in [each.trend for each in report_of(cluster).groups])  # noqa: B023
            yield f"A {name} consumer is reported within {time.monotonic() - began_s:.0f} s."


def _slow_down(cluster: Headrace, traffic: Traffic, server: Server) -> Iterator[str]:
    """Meanwhile a producer writes to every partition, and no send may fail."""
    acting, waits_s = report_of(cluster).node_id, list[float]()

    def hinder(victim: int) -> None:
        with slowed(cluster, f"node-{victim}"):
            waits_s.append(_wait(lambda: image_of(cluster).nodes[victim].demoted))
        waits_s.append(_wait(lambda: not image_of(cluster).nodes[victim].demoted))

    with Load() as load:
        for label, victim in ("Another broker", acting % 3 + 1), ("The monitor's own broker", acting):
            load.longest_wait_s(server, partial(hinder, victim))
            yield f"{label}: demoted after {waits_s[-2]:.0f} s, and restored {waits_s[-1]:.0f} s after it is well."


def _wait(condition: Callable[[], bool]) -> float:
    """Returns the seconds that it took."""
    began_s = time.monotonic()
    while not condition():
        if time.monotonic() - began_s > _PATIENCE_S:
            raise TestbedError(f"The monitor has not noticed within {_PATIENCE_S} s.")
        time.sleep(_LOOK_S)
    return time.monotonic() - began_s


if __name__ == "__main__":
    main()
