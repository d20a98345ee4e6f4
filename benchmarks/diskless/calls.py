"""How many calls the store gets."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.diskless.clients import DISKLESS, cluster_on, consuming, produce
from benchmarks.testbed import Topics
from benchmarks.testbed.metrics import store_calls, total_of_one
from benchmarks.testbed.s3 import S3Server
from benchmarks.workloads import PARTITIONS

_RECORDS_PER_S = 400
_DURATION_S = 15
_RECORDS = _RECORDS_PER_S * _DURATION_S
_CONSUMERS = 10


def count_puts(directory: Path, store: S3Server) -> Iterator[str]:
    with cluster_on(store, directory) as cluster:
        for partitions in 1, 100, 1000:
            Topics(cluster.bootstrap).create(topic := f"of-{partitions}", partitions, config=DISKLESS)
            before = store_calls(cluster, "put")
            produce(cluster, topic, partitions, _RECORDS, _RECORDS_PER_S, {})
            yield f"{partitions} partitions: {(store_calls(cluster, 'put') - before) / _DURATION_S:.1f} PUTs a second."
        before = store_calls(cluster, "put")
        time.sleep(_DURATION_S)
        yield f"Idle: {(store_calls(cluster, 'put') - before) / _DURATION_S:.1f} PUTs a second."


def count_gets(directory: Path, store: S3Server) -> Iterator[str]:
    """The producer is in another zone, since a gateway need not download what it has uploaded."""
    with cluster_on(store, directory, brokers=4) as cluster:
        readers = cluster.processes[1:]
        for each in readers:
            cluster.kill(each.name)
            cluster.restart(each.name, {"broker.rack": "zone-b"})
        admin = Topics(cluster.bootstrap)
        cluster.wait_until_healthy()
        admin.create("shared", PARTITIONS, config=DISKLESS)
        with consuming(cluster, "shared", PARTITIONS, _RECORDS, "zone-b", _CONSUMERS):
            produce(cluster, "shared", PARTITIONS, _RECORDS, _RECORDS_PER_S, {"client.id": "headrace_az=zone-a"})
        gets, puts = store_calls(cluster, "get"), store_calls(cluster, "put")
        busy = sum(total_of_one(each, "headrace_topic_fetched_bytes_total") > 0 for each in readers)
        yield f"{_CONSUMERS} consumers at {busy} gateways of one zone: {gets:.0f} GETs for {puts:.0f} objects."
