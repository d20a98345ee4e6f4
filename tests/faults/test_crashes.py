import pytest

from benchmarks.testbed import Headrace, Topics, wait_until
from headrace_core.generated.metadata_pb2 import Cause
from tests.batches import build_batch
from tests.conftest import SHAPES
from tests.faults.traffic import Traffic
from tests.quorum import history
from tests.wire import PartitionWire, Wire, error_of


@pytest.mark.parametrize("shape", SHAPES)
def test_killing_every_process_loses_and_repeats_nothing(tmp_path, shape):
    with Headrace(tmp_path / "data", **SHAPES[shape]) as cluster:
        Topics(cluster.bootstrap).create("orders", 6, cluster.brokers, config={"segment.ms": "300"})
        with Traffic(cluster, "orders", 6) as traffic:
            for _ in range(2):
                cluster.kill_all()
                cluster.start()
                traffic.flows()
    assert "Traceback" not in cluster.log_text()


@pytest.mark.parametrize("stop", [Headrace.kill_all, Headrace.stop])
def test_a_batch_that_is_sent_again_after_a_restart_is_stored_once(tmp_path, stop):
    with Headrace(tmp_path / "data") as cluster:
        Topics(cluster.bootstrap).create("orders")
        with PartitionWire(cluster.bootstrap, "orders") as partition:
            producer_id = partition.producer_id()
            batch = build_batch([b"paid"], producer_id=producer_id, producer_epoch=0, base_sequence=0)
            partition.produce(batch)
        stop(cluster)
        (segment,) = cluster.directory.glob("**/orders-0/*.log")
        with segment.open("ab") as file:
            file.write(batch[:-3])  # A write that the stop tore.

        cluster.start()

        with PartitionWire(cluster.bootstrap, "orders") as partition:
            assert partition.produce(batch).base_offset == 0
            assert partition.write(b"next") == 1
            assert partition.values() == [b"paid", b"next"]
            assert partition.producer_id() > producer_id


def test_records_flow_while_controllers_die_and_topics_are_created_once_a_majority_lives(tmp_path):
    with Headrace(tmp_path / "data", **SHAPES["separate"]) as cluster, Wire(cluster.bootstrap) as wire:
        Topics(cluster.bootstrap).create("orders", 3, 3)
        with Traffic(cluster, "orders", 3) as traffic:
            first = cluster.leading_controller()
            cluster.kill(first.name)
            assert error_of(wire.create("after-one")) == "NONE"
            traffic.flows()

            cluster.kill(cluster.leading_controller().name)
            traffic.flows()
            assert error_of(wire.describe("never-created")) == "LEADER_NOT_AVAILABLE"

            cluster.restart(first.name)
            assert error_of(wire.create("after-two")) == "NONE"

        assert "Fenced" not in cluster.log_text()


def test_a_dead_broker_is_fenced_at_once_and_a_silent_one_after_its_session(tmp_path):
    with Headrace(tmp_path / "data", **SHAPES["separate"]) as cluster, Wire(cluster.bootstrap) as wire:
        cluster.kill("data-plane-2")
        wait_until(lambda: wire.addresses().keys() == {1, 3}, "the dead broker to be fenced")
        cluster.pause("data-plane-3")
        wait_until(lambda: wire.addresses().keys() == {1}, "the silent broker to be fenced")

        cluster.resume("data-plane-3")
        cluster.restart("data-plane-2")

        wait_until(lambda: wire.addresses().keys() == {1, 2, 3}, "both to return")
        fencings = [
            (record.node_fenced.node_id, entry.envelope.cause)
            for entry in history(cluster)
            for record in entry.records
            if record.HasField("node_fenced")
        ]
        assert fencings == [(2, Cause.CAUSE_PROCESS_GONE), (3, Cause.CAUSE_SESSION_EXPIRED)]
