"""The metadata log of real clusters."""

import time
from hashlib import sha256

from benchmarks.testbed import Headrace
from headrace_core.generated.metadata_pb2 import Cause
from headrace_core.metadata.entries import unseal
from tests.quorum import history, sealed_history
from tests.wire import Wire, error_of


def test_every_entry_is_chained_and_says_who_caused_it(any_cluster, name):
    before_ms = time.time_ns() // 1_000_000
    with Wire(any_cluster.bootstrap) as wire:
        wire.create(name)
        wire.describe(f"{name}-auto", auto_create=True)

    sealed = sealed_history(any_cluster)

    entries = [unseal(each) for each in sealed]
    assert [entry.offset for entry in entries] == list(range(len(entries)))
    assert [entry.previous_hash for entry in entries] == [b"", *(sha256(each.content).digest() for each in sealed[:-1])]
    assert all(entry.envelope.cause and entry.envelope.caller.principal for entry in entries)
    by_topic = {entry.records[0].topic_created.name: entry.envelope for entry in entries}
    asked, automatic = by_topic[name], by_topic[f"{name}-auto"]
    assert (asked.cause, automatic.cause) == (Cause.CAUSE_REQUEST, Cause.CAUSE_AUTO_CREATION)
    caller = asked.caller
    assert (caller.principal, caller.tenant, caller.client_id) == ("User:ANONYMOUS", "default", "wire")
    assert caller.source_address == wire.source
    assert before_ms <= asked.time_ms <= automatic.time_ms


def test_a_restart_from_the_checkpoint_keeps_the_image_and_the_whole_history(tmp_path):
    names = [f"topic-{number}".ljust(240, "x") for number in range(5000)]
    with Headrace(tmp_path / "data") as cluster:
        with Wire(cluster.bootstrap) as wire:
            topics = [{"name": name, "num_partitions": 1, "replication_factor": 1} for name in names]
            assert {error_of(each) for each in wire.call("create_topics", 4, topics=topics).topics} == {"NONE"}
        before = history(cluster)
        cluster.stop()
        assert (cluster.directory / "node-1" / "metadata" / "checkpoint").exists()

        cluster.start()

        assert history(cluster)[: len(before)] == before
        with Wire(cluster.bootstrap) as wire:
            assert {each.name for each in wire.call("metadata", topics=None).topics} == set(names)
