from uuid import uuid4

import pytest

from benchmarks.testbed import Headrace, Topics, wait_until
from headrace.clients.cluster import with_client
from headrace.local.cluster_file import find_quorum
from headrace.sources import validate
from headrace_core.generated.controller_pb2 import CreateTopicsRequest, NewTopic
from headrace_core.rpc.methods import CREATE_TOPICS
from tests.commands import headrace, misuse_of, output_of, refusal_of
from tests.faults.traffic import Traffic, assert_replicas_are_identical, stored_copies
from tests.wire import PartitionWire, Wire


@pytest.fixture
def four(tmp_path):
    with Headrace(tmp_path / "data", brokers=4, settings={"auto.leader.rebalance.enable": False}) as cluster:
        yield cluster
    assert "Traceback" not in cluster.log_text()


def command(cluster, *arguments, run=output_of):
    return run("cluster", *arguments, "--dir", cluster.directory)


def layout(cluster, topic="orders"):
    """Each partition's leader and replicas."""
    with Wire(cluster.bootstrap) as wire:
        return [(each.leader_id, list(each.replica_nodes)) for each in wire.describe(topic).partitions]


def test_a_broker_is_drained_under_load_and_forgotten(four):
    Topics(four.bootstrap).create("orders", 6, 3)
    assert refusal_of("cluster", "drain", 4, "--forget", "--dir", four.directory).endswith("so drain it first.")

    with Traffic(four, "orders", 6) as traffic:
        command(four, "drain", 4, "--throttle", 1, "--no-wait")  # It would never end, unless the next call lifts that.
        assert command(four, "drain", 4).splitlines()[-1].startswith("Broker 4 has no replicas.")
        traffic.flows()

    Topics(four.bootstrap).create("later", 4, 3)
    assert {tuple(sorted(replicas)) for _, replicas in layout(four) + layout(four, "later")} == {(1, 2, 3)}
    assert "No broker is left to take" in command(four, "drain", 3, run=refusal_of)
    assert "live,draining" in command(four, "status")
    assert command(four, "drain", 4, "--forget", run=refusal_of) == "Node 4 is running, so stop it first."

    four.terminate("node-4")
    wait_until(lambda: "Node 4 at" in command(four, "health", run=headrace)[1], "the broker to be missed")
    assert command(four, "drain", 4, "--forget") == "Node 4 is forgotten.\n"
    assert command(four, "health") == "The cluster is healthy.\n"
    assert_replicas_are_identical(four, "orders")


def test_moves_are_throttled_cancelled_and_finished_and_leaders_elected(four):
    Topics(four.bootstrap).create("orders")
    with PartitionWire(four.bootstrap, "orders") as partition:
        for _ in range(3):
            partition.write(bytes(100_000))

    assert command(four, "reassign", "orders", "--replicas", "4,3", "--throttle", 10, "--no-wait")
    assert command(four, "status").splitlines()[-1].split() == ["orders-0", "1", "4,3,1", "1", "-", "4,3"]
    assert command(four, "health") == "The cluster is healthy.\n"
    command(four, "reassign", "orders", "--cancel")
    assert layout(four) == [(1, [1])]
    wait_until(lambda: list(stored_copies(four, "orders")["orders-0"]) == ["node-1"], "the half-made copies to go")

    command(four, "reassign", "orders", "--replication-factor", 3)
    assert layout(four) == [(1, [1, 2, 3])]  # Broker 4 is in the zone of broker 1.
    assert_replicas_are_identical(four, "orders")
    command(four, "reassign", "orders", "--partition", 0, "--replicas", "3,1")
    assert command(four, "elect") == "Leaders elected: 1.\n"
    wait_until(lambda: layout(four) == [(3, [3, 1])], "the gateway to know")

    command(four, "drain", 2)
    assert "among the brokers [1, 3, 4]" in command(four, "reassign", "orders", "--replicas", "2", run=refusal_of)
    command(four, "drain", 2, "--undo")
    command(four, "reassign", "orders", "--replicas", "2")


def test_settings_can_take_the_place_of_a_directory(cluster):
    voters = cluster.processes[0].setting("controller.quorum.voters")
    variables = {"HEADRACE_CONTROLLER_QUORUM_VOTERS": voters}
    secret = f"cluster.secret.file={cluster.directory / 'secret'}"

    assert "leader" in output_of("cluster", "status", "--set", secret, variables=variables)
    assert refusal_of("cluster", "status", variables=variables).endswith("has another cluster secret.")


def test_each_failure_is_one_sentence(cluster, name, tmp_path):
    Topics(cluster.bootstrap).create(name)

    def failure(*arguments):
        return command(cluster, *arguments, run=refusal_of)

    assert failure("reassign", "absent", "--cancel") == "There is no topic 'absent'."
    assert misuse_of("cluster", "reassign", name).startswith("Give one of")
    assert misuse_of("cluster", "reassign", name, "--replicas", "1,x").startswith("--replicas takes broker ids")
    assert failure("reassign", name, "--replication-factor", 2).startswith(f"{name}-0: The replication factor cannot")
    assert failure("elect", name, "--partition", 5) == f"{name}-5: There is no such partition."
    assert failure("status", "--set", "no.such=1").startswith("Headrace has no setting 'no.such'")
    assert failure("scale", "--brokers", 2).startswith("It can have no other number of brokers")
    assert failure("drain", 9) == "There is no broker 9."
    assert "describes no cluster" in refusal_of("cluster", "health", "--dir", tmp_path)


def test_another_tenants_partition_is_named_as_the_commands_take_it(cluster, name):
    async def create_topic(client):
        wish = NewTopic(name="orders", topic_id=uuid4().bytes, partition_count=1, replication_factor=1)
        await client.call(CREATE_TOPICS, CreateTopicsRequest(caller=client.caller, topics=[wish]))

    output_of("tenant", "create", name, "--dir", cluster.directory)
    with_client(validate(find_quorum(cluster.directory, {})), create_topic, tenant=name)

    refusal = command(cluster, "elect", f"{name}/orders", "--partition", 5, run=refusal_of)

    assert refusal == f"{name}/orders-5: There is no such partition."


def test_health_fails_if_no_controller_answers(tmp_path):
    with Headrace(tmp_path / "data") as cluster:
        pass

    assert command(cluster, "health", run=refusal_of).startswith("No leading controller answers at 127.0.0.1:")
