"""The bytes that cross zones, and what a terabyte costs."""

import re
from collections.abc import Iterator
from pathlib import Path

from benchmarks.diskless.clients import DISKLESS, VALUE_BYTES, cluster_on, consuming, produce
from benchmarks.testbed import Headrace, Topics
from benchmarks.testbed.debian import debian_command
from benchmarks.testbed.metrics import store_calls, total_of_one
from benchmarks.testbed.processes import run
from benchmarks.testbed.s3 import S3Server
from benchmarks.workloads import PARTITIONS

_RECORDS_PER_S = 10_000
_RECORDS = 20 * _RECORDS_PER_S
_RETENTION_MONTHS = 7 / 30

# In US dollars.
_PER_BYTE_BETWEEN_ZONES = 0.02 / 1e9
_PER_PUT = 0.005 / 1000
_PER_GET = 0.0004 / 1000
_PER_BYTE_MONTH_IN_THE_STORE = 0.023 / 1e9
_PER_BYTE_MONTH_ON_A_DISK = 0.08 / 1e9

_SOCKET = re.compile(r"(\S+) +(\S+) +users:\S*?pid=(\d+).*\n.*?bytes_received:(\d+)")


def measure(directory: Path, store: S3Server) -> Iterator[str]:
    """A process in each of three zones, a producer in the first, and a consumer in the second."""
    yield "| For each TB | Between zones | PUTs | GETs | Transfer | Calls | Storage | Total |"
    yield "|---|---:|---:|---:|---:|---:|---:|---:|"
    with cluster_on(store, directory, brokers=3) as cluster:
        for topic, config, per_byte_month in [
            ("factor-3", {}, 3 * _PER_BYTE_MONTH_ON_A_DISK),
            ("diskless", DISKLESS, _PER_BYTE_MONTH_IN_THE_STORE),
        ]:
            Topics(cluster.bootstrap).create(topic, PARTITIONS, 3, config)
            before = _counts(cluster)
            with consuming(cluster, topic, PARTITIONS, _RECORDS, "zone-b", 1):
                settings = {"client.id": "headrace_az=zone-a", "enable.idempotence": "true", "linger.ms": "100"}
                produce(cluster, topic, PARTITIONS, _RECORDS, _RECORDS_PER_S, settings)
            scale = 1e12 / (_RECORDS * VALUE_BYTES)
            crossed, puts, gets = ((now - then) * scale for now, then in zip(_counts(cluster), before, strict=True))
            costs = [crossed * _PER_BYTE_BETWEEN_ZONES, puts * _PER_PUT + gets * _PER_GET]
            costs.append(1e12 * per_byte_month * _RETENTION_MONTHS)
            dollars = " | ".join(f"${each:.2f}" for each in [*costs, sum(costs)])
            yield f"| {topic} | {crossed / 1e9:,.1f} GB | {puts:,.0f} | {gets:,.0f} | {dollars} |"


def _counts(cluster: Headrace) -> tuple[float, float, float]:
    return _bytes_between_zones(cluster), store_calls(cluster, "put"), store_calls(cluster, "get")


def _bytes_between_zones(cluster: Headrace) -> float:
    """All that the processes have received from each other by the kernel's count, and any records of a stray client."""
    sockets = _SOCKET.findall(run([*debian_command("ss", "iproute2"), "--tcp", "--info", "--numeric", "--processes"]))
    ours = [(_port(own), _port(peer), int(count)) for own, peer, pid, count in sockets if int(pid) in cluster.pids]
    ends = {(own, peer) for own, peer, _ in ours}
    first, second, third = cluster.processes
    return (
        sum(count for own, peer, count in ours if (peer, own) in ends)
        + sum(total_of_one(each, "headrace_topic_produced_bytes_total") for each in (second, third))
        + sum(total_of_one(each, "headrace_topic_fetched_bytes_total") for each in (first, third))
    )


def _port(address: str) -> str:
    return address.rpartition(":")[2]
