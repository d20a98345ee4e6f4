from dataclasses import replace

import pytest

from headrace_core.configs import Configs
from headrace_core.generated.controller_pb2 import FoundLog
from headrace_core.generated.metadata_pb2 import Snapshot
from headrace_core.metadata.changes import apply_records
from headrace_core.metadata.image import MetadataImage, Node, Partition, PendingRestore, Topic
from headrace_core.metadata.snapshots import restore, snapshot_parts, topic_created
from headrace_core.metadata.tenants import tenant_created
from headrace_core.settings import Settings
from metadata_quorum.raft import MAX_COMMAND_BYTES
from metadata_quorum.restore.decision import decide_finish
from metadata_quorum.restore.evidence import Report

CONFIGS = Configs(Settings.model_validate({}))


def image_of(offset, brokers, topics):
    nodes = {n: Node(n, n, b"", ("data-plane",), f"host-{n}:1", "", (), n, fenced=False) for n in brokers}
    image = MetadataImage(cluster_id="one", nodes=nodes, cluster_version=2)
    return apply_records(image, map(topic_created, topics), offset, b"")[0]


def topic(name, broker, count=1, topic_id=None):
    return Topic("default", topic_id or name.encode(), name, (), (Partition((broker,), (broker,), broker),) * count)


def log(name, partition=0, topic_id=None, **fields):
    place = {"tenant": "default", "topic_id": topic_id or name.encode(), "topic_name": name, "partition": partition}
    return FoundLog(**place, end_offset=1, **fields)


def finish(image, reports, count=None):
    records = decide_finish(image, CONFIGS, {each.broker_id: each for each in reports}).records
    return apply_records(image, records[:count], image.offset + 1, b"")[0]


def layout(image):
    return {
        (each.id, each.name, each.overrides): [(p.replicas, p.last_known) for p in each.partitions]
        for each in image.sorted_topics()
    }


BACKUP = replace(
    image_of(11, [1, 2], [topic("kept", 1), topic("deleted", 2), topic("empty", 1)]),
    pending_restore=PendingRestore(10, 0),
)
COPY = image_of(20, [1, 3], [topic("kept", 3, count=2), topic("created", 1), topic("empty", 1)])


@pytest.mark.parametrize("copy", [COPY, MetadataImage()], ids=["copies", "logs"])
def test_a_decision_that_was_cut_short_anywhere_comes_out_the_same_when_it_is_made_again(copy):
    logs = [log("kept"), log("kept", 2), log("unheard-of", 1), log("empty", topic_id=b"successor")]
    reports = [Report(1, "host-1:1", "", copy, 0, []), Report(4, "host-4:1", "", copy, 0, logs)]
    whole = finish(BACKUP, reports)
    assert whole.topics_by_name["default", "empty"].id == b"successor"

    for count in range(len(decide_finish(BACKUP, CONFIGS, {each.broker_id: each for each in reports}).records)):
        partial = finish(BACKUP, reports, count)
        for _, _, partition in partial.all_partitions():
            assert not any(partial.nodes[broker].fenced for broker in partition.isr)
        again = finish(partial, reports)
        assert (layout(again), again.nodes) == (layout(whole), whole.nodes)


def test_a_copy_from_another_cluster_is_ignored():
    stranger = replace(image_of(99, [1], []), cluster_id="two")

    assert len(finish(BACKUP, [Report(1, "host-1:1", "", stranger, 0, [])]).topics) == 3


def test_a_backup_from_before_the_version_with_tenants_is_brought_up_to_a_copy_that_has_some():
    copy = apply_records(replace(COPY, cluster_version=3), [tenant_created("acme", "id")], 21, b"")[0]

    finished = finish(BACKUP, [Report(1, "host-1:1", "", copy, 0, [])])

    assert (finished.cluster_version, finished.tenants) == (3, copy.tenants)


def test_an_id_that_a_client_made_up_does_not_use_up_the_producer_ids():
    logs = [log("kept", highest_producer_id=2**63 - 1), log("empty", highest_producer_id=2**40)]

    assert 2**40 < finish(BACKUP, [Report(1, "host-1:1", "", COPY, 0, logs)]).next_producer_id < 2**41


def test_a_topic_of_any_size_fits_in_entries():
    reports = {1: Report(1, "host-1:1", "", image_of(20, [1], [topic("wide", 1, count=40_000)]), 0, [])}

    records = decide_finish(BACKUP, CONFIGS, reports).records

    assert max(each.ByteSize() for each in records) < MAX_COMMAND_BYTES < sum(each.ByteSize() for each in records)


def test_a_snapshot_keeps_a_restore_whether_it_is_pending_or_finished():
    finished = finish(BACKUP, [Report(1, "host-1:1", "", COPY, 0, [])])

    for image in BACKUP, finished, replace(finished, pending_restore=PendingRestore(12, 5)):
        snapshot = Snapshot()
        for part in snapshot_parts(image, 100):
            snapshot.MergeFrom(part)
        assert restore(snapshot) == image
