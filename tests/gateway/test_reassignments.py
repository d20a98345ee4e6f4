from benchmarks.testbed import Headrace
from tests.gateway.apis.test_partitions import elect, move
from tests.wire import PartitionWire, Wire


def test_a_move_that_the_setting_throttles_is_listed_until_it_is_cancelled(tmp_path):
    settings = {"leader.replication.throttled.rate": 1}
    with Headrace(tmp_path / "data", brokers=2, settings=settings) as cluster, Wire(cluster.bootstrap) as wire:
        wire.create("orders")
        with PartitionWire(cluster.bootstrap, "orders") as partition:
            partition.write(bytes(1000))
            partition.write(bytes(1000))

        assert move(wire, "orders", [2]) == "NONE"

        (topic,) = wire.call("list_partition_reassignments", topics=None).topics
        assert [(each.replicas, each.adding_replicas, each.removing_replicas) for each in topic.partitions] == [
            ((2, 1), (2,), (1,))
        ]
        assert elect(wire, "orders") == "PREFERRED_LEADER_NOT_AVAILABLE"
        assert move(wire, "orders", None) == "NONE"
        assert wire.call("list_partition_reassignments", topics=None).topics == ()
        assert wire.describe("orders").partitions[0].replica_nodes == (1,)
