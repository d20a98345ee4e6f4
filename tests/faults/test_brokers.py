"""Real replicated clusters that lose processes, zones and disks."""

import resource
import shutil

import psutil
import pytest

from benchmarks.testbed import Headrace, Topics, wait_until
from headrace_core.generated.metadata_pb2 import Cause
from tests.batches import build_batch
from tests.commands import headrace, output_of
from tests.faults.traffic import Traffic, assert_replicas_are_identical
from tests.quorum import history
from tests.wire import PartitionWire, Wire, error_of


@pytest.fixture
def start(tmp_path):
    started = []

    def start(brokers=3, separate=False, **settings):
        dotted = {key.replace("_", "."): value for key, value in settings.items()}
        started.append(Headrace(tmp_path / "data", brokers, separate, dotted))
        started[0].start()
        return started[0]

    yield start
    started[0].stop()
    assert "Traceback" not in started[0].log_text()


def create(cluster, replicas, configs=None):
    with Wire(cluster.bootstrap) as wire:
        assignments = [{"partition_index": 0, "broker_ids": replicas}]
        assert error_of(wire.create("orders", -1, -1, configs, assignments=assignments)) == "NONE"


def state(cluster, gateway=0):
    """The leader and the ISR."""
    with Wire(cluster.bootstrap.split(",")[gateway]) as wire:
        (partition,) = wire.describe("orders").partitions
    return partition.leader_id, set(partition.isr_nodes)


def write(cluster, *values):
    with PartitionWire(cluster.bootstrap, "orders") as partition:
        for value in values:
            partition.write(value)


def read(cluster):
    with PartitionWire(cluster.bootstrap, "orders") as partition:
        return partition.values()


def causes(cluster):
    """Of the entries that changed a partition."""
    changes = [entry for entry in history(cluster) if any(each.HasField("partition_changed") for each in entry.records)]
    return [Cause.Name(entry.envelope.cause).removeprefix("CAUSE_") for entry in changes]


def test_a_rolling_restart_hands_over_first_fails_no_send_and_returns_the_leaders(start):
    cluster = start(leader_imbalance_check_interval_seconds=1)
    topics = Topics(cluster.bootstrap)
    topics.create("orders", 6, 3)
    preferred = topics.leaders("orders")

    with Traffic(cluster, "orders", 6) as traffic:
        for process in cluster.processes:
            cluster.terminate(process.name)
            traffic.flows()
            cluster.restart(process.name)
            cluster.wait_until_healthy()
        wait_until(lambda: topics.leaders("orders") == preferred, "the leaders to return")

    assert set(causes(cluster)) == {"NODE_STOPPING", "REPLICA_CAUGHT_UP", "PREFERRED_ELECTION"}
    assert_replicas_are_identical(cluster, "orders")


def test_losing_a_zone_of_two_brokers_loses_nothing(start):
    cluster = start(brokers=6)
    Topics(cluster.bootstrap).create("orders", 12, 3)

    with Traffic(cluster, "orders", 12) as traffic:
        for process in cluster.processes:
            if process.setting("broker.rack") == "zone-b":
                cluster.kill(process.name)
                shutil.rmtree(cluster.directory / process.name)
        traffic.flows()

    assert causes(cluster) == ["PROCESS_GONE"] * 2  # One batched election for each.


def test_below_the_minimum_isr_nothing_new_is_visible_and_without_eligible_replicas_the_partition_waits(start):
    cluster = start(separate=True)
    create(cluster, [1, 2, 3])
    write(cluster, b"by all")
    cluster.kill("data-plane-3")
    write(cluster, b"by two")
    cluster.kill("data-plane-2")
    wait_until(lambda: state(cluster) == (1, {1}), "the ISR to shrink")

    with PartitionWire(cluster.bootstrap, "orders") as partition:
        assert error_of(partition.produce(build_batch([b"refused"]))) == "NOT_ENOUGH_REPLICAS"
        assert error_of(partition.produce(build_batch([b"by one"]), acks=1)) == "NONE"
        assert partition.values() == [b"by all", b"by two"]

    cluster.kill("data-plane-1")
    cluster.restart("data-plane-3")
    with Wire(cluster.bootstrap) as wire:
        wait_until(lambda: wire.addresses().keys() == {3}, "only the stale replica to be live")
    status, report, _ = headrace("cluster", "health", "--dir", cluster.directory)
    assert (status, report.splitlines()[-1]) == (1, "Without a leader: orders-0.")

    assert output_of("cluster", "elect", "orders", "--unclean", "--dir", cluster.directory) == "Leaders elected: 1.\n"
    cluster.restart("data-plane-1")
    cluster.restart("data-plane-2")
    assert_replicas_are_identical(cluster, "orders")
    assert read(cluster) == [b"by all"]
    assert "UNCLEAN_ELECTION" in causes(cluster)


def test_a_topic_may_allow_unclean_elections(start):
    cluster = start(brokers=2, separate=True)
    create(cluster, [1, 2], {"unclean.leader.election.enable": "true"})
    write(cluster, b"kept")
    cluster.kill("data-plane-2")
    write(cluster, b"given up")
    cluster.kill("data-plane-1")

    cluster.restart("data-plane-2")

    wait_until(lambda: state(cluster) == (2, {2}), "the election")
    assert read(cluster) == [b"kept"]


def test_after_a_crash_of_all_the_best_log_leads_and_a_wiped_replica_is_rebuilt(start):
    cluster = start(separate=True)
    create(cluster, [1, 2, 3])
    write(cluster, b"a", b"b")
    for broker in (1, 2, 3):
        cluster.kill(f"data-plane-{broker}")
        wait_until(lambda broker=broker: broker not in state(cluster)[1], "the broker to be fenced")
    shutil.rmtree(cluster.directory / "data-plane-3")

    for broker in (1, 2, 3):
        cluster.restart(f"data-plane-{broker}")

    assert_replicas_are_identical(cluster, "orders")
    assert read(cluster) == [b"a", b"b"]
    assert "BEST_LOG_ELECTION" in causes(cluster)


def test_a_broker_with_a_full_disk_gives_up_its_leaderships_until_there_is_room(start):
    cluster = start(leader_imbalance_check_interval_seconds=1)
    create(cluster, [1, 2, 3])
    write(cluster, bytes(600_000))
    leader = psutil.Process(cluster.processes[0].pid)
    unlimited = leader.rlimit(resource.RLIMIT_FSIZE)
    leader.rlimit(resource.RLIMIT_FSIZE, (700_000, unlimited[1]))

    with PartitionWire(cluster.bootstrap, "orders") as partition:
        assert error_of(partition.produce(build_batch([bytes(200_000)]))) == "KAFKA_STORAGE_ERROR"
    wait_until(lambda: state(cluster) == (2, {2, 3}), "another to lead")
    write(cluster, b"meanwhile")
    assert "Broker 1 cannot write to its disk." in headrace("cluster", "health", "--dir", cluster.directory)[1]

    leader.rlimit(resource.RLIMIT_FSIZE, unlimited)

    wait_until(lambda: state(cluster) == (1, {1, 2, 3}), "the broker to lead again")
    assert read(cluster) == [bytes(600_000), b"meanwhile"]
    assert_replicas_are_identical(cluster, "orders")


@pytest.mark.parametrize("harm", ["a flipped bit", "a lost segment"])
def test_a_damaged_replica_is_reported_and_rebuilt_and_never_copied(start, harm):
    cluster = start(leader_imbalance_check_interval_seconds=1)
    create(cluster, [1, 2], {"segment.bytes": "1048576", "min.insync.replicas": "1"})
    values = [bytes([number]) * 600_000 for number in range(3)]
    write(cluster, *values)
    cluster.terminate("node-1")
    segment = next(cluster.directory.glob("node-1/logs/**/*1.log"))
    if harm == "a lost segment":
        segment.unlink()
    else:
        segment.write_bytes(segment.read_bytes()[:-9] + b"!" + segment.read_bytes()[-8:])
    cluster.restart("node-1")
    wait_until(lambda: state(cluster, gateway=1) == (1, {1, 2}), "the damaged replica to lead")

    output_of("cluster", "reassign", "orders", "--replicas", "1,2,3", "--dir", cluster.directory)

    assert_replicas_are_identical(cluster, "orders")
    assert read(cluster) == values
    assert "ERROR node 1" in cluster.log_text()
    assert list(cluster.directory.glob("node-1/logs/**/*.damaged"))


def test_the_brokers_of_a_dead_gateway_are_advertised_at_the_other(start):
    cluster = start(separate=True)
    Topics(cluster.bootstrap).create("orders", 3, 3)
    survivor = cluster.bootstrap.split(",")[1]
    first_port = int(survivor.rpartition(":")[2])

    with Traffic(cluster, "orders", 3) as traffic:
        cluster.kill("gateway-1")
        traffic.flows()

    with Wire(survivor) as wire:
        assert sorted(wire.addresses().values()) == [f"127.0.0.1:{first_port + slot}" for slot in (1, 2, 3)]


def test_a_consumer_is_prompted_once_to_ask_for_addresses_after_another_gateway_has_died(start):
    cluster = start(separate=True)
    create(cluster, [2])
    with PartitionWire(cluster.bootstrap, "orders") as partition, Wire(cluster.bootstrap.split(",")[1]) as survivor:
        addresses = survivor.addresses()
        assert error_of(partition.fetch(0)) == "NONE"

        cluster.kill("gateway-1")
        wait_until(lambda: survivor.addresses() != addresses, "its brokers to move")

        prompt = partition.fetch(0)
        assert (error_of(prompt), prompt.current_leader.leader_id) == ("NOT_LEADER_OR_FOLLOWER", -1)
        assert error_of(partition.fetch(0)) == "NONE"
