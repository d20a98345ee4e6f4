"""What `why` and `history` say of histories that are made for them."""

import pytest

from benchmarks.chronicle import Chronicle
from headrace.commands.history.why import explain
from headrace_core.generated.metadata_pb2 import Cause, MetadataRecord
from headrace_core.history.directory import DirectoryHistory
from headrace_core.history.events import Narrator, replay
from headrace_core.metadata import snapshots


@pytest.fixture
def chronicle(tmp_path):
    return Chronicle(tmp_path, "127.0.0.1:1", "abc")


def why(directory, topic, index):
    return explain(DirectoryHistory(directory), topic, index)


def events(directory, kind):
    return [each for each in replay(DirectoryHistory(directory)) if each.kind == kind]


def test_a_partition_ended_with_the_topic_that_had_it_and_not_with_a_later_one_of_that_name(chronicle, tmp_path):
    chronicle.create("orders", 3)
    chronicle.delete("orders")
    deleted_at = chronicle.image.offset
    chronicle.create("orders", 1)
    chronicle.delete("orders")

    assert why(tmp_path, "orders", 2)[1].endswith(f"(offset {deleted_at})")
    assert why(tmp_path, "orders", 0)[1].endswith(f"(offset {chronicle.image.offset})")


def test_a_long_chain_keeps_its_first_cause_and_says_what_it_leaves_out(chronicle, tmp_path):
    chronicle.create("orders", 1, [1, 2, 3])
    chronicle.kill(1)
    for _ in range(15):
        chronicle.lag("orders", 0)

    _, *latest, gap, first = why(tmp_path, "orders", 0)

    assert "leader moved 1 → 2; ISR 1,2,3 → 2,3 because broker 1's process was gone" in first
    assert (len(latest), gap) == (18, "  ... 12 more steps, which `headrace history --topic orders` lists")
    assert latest[0].endswith(f"(offset {chronicle.image.offset})")


def test_brokers_that_are_fenced_in_the_same_millisecond_are_told_apart(chronicle, tmp_path):
    chronicle.create("orders", 1, [2, 3])
    chronicle.kill(1)
    chronicle.time_ms -= 1000
    chronicle.kill(2)

    assert "because broker 2's process was gone" in why(tmp_path, "orders", 0)[1]


def test_a_decision_that_was_cut_short_names_no_broker(chronicle, tmp_path):
    chronicle.create("orders", 1, [1, 2])
    state = {"replicas": [1, 2], "isr": [2], "leader": 2, "leader_epoch": 1, "partition_epoch": 1}
    change = {"topic_id": chronicle.topic("orders").id, "state": state}
    chronicle.commit(Cause.CAUSE_SESSION_EXPIRED, [MetadataRecord(partition_changed=change)])

    assert "because a broker's session expired" in why(tmp_path, "orders", 0)[1]


def test_a_deletion_concerns_the_brokers_that_held_the_topic(chronicle, tmp_path):
    chronicle.create("orders", 1, [1, 3])
    chronicle.delete("orders")

    assert [each.nodes for each in events(tmp_path, "topic_deleted")] == [{1, 3}]


def test_a_restore_is_not_said_to_start_a_node(chronicle, tmp_path):
    chronicle.kill(1)
    chronicle.commit(Cause.CAUSE_RESTORE, [snapshots.node_registered(chronicle.image.nodes[1])])

    assert events(tmp_path, "node_registered")[-1].text == "node 1 fenced until it starts again"


def test_a_broker_that_was_removed_returns_without_its_settings(chronicle, tmp_path):
    def configure(value):
        configured = {"broker_id": 3, "configs": {"log.retention.ms": value}}
        chronicle.commit(Cause.CAUSE_REQUEST, [MetadataRecord(broker_configured=configured)])

    configure("1")
    chronicle.kill(3)
    chronicle.commit(Cause.CAUSE_DRAIN, [MetadataRecord(node_forgotten={"node_id": 3})])
    chronicle.start(3)
    configure("2")

    assert events(tmp_path, "broker_configured")[-1].text == "broker 3: log.retention.ms unset → 2"


def test_the_narrator_names_a_topic_as_it_is_deleted_and_then_keeps_nothing_of_it(chronicle, tmp_path):
    def after_narrating():
        history, narrator = DirectoryHistory(tmp_path), Narrator()
        *_, last = narrator.narrate(found.entry for found in history.read(0, history.end_offset()))
        return last, [len(kept) for kept in vars(narrator).values() if isinstance(kept, dict)]

    _, sizes_before = after_narrating()
    chronicle.create("orders", 3, [1, 2, 3])
    chronicle.delete("orders")
    last, sizes = after_narrating()

    assert (last.kind, last.topic, last.tenant, last.nodes) == ("topic_deleted", "orders", "default", {1, 2, 3})
    assert sizes == sizes_before
