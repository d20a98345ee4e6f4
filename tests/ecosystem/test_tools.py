"""Kafka's own command-line tools, each through its `main`."""

import contextlib
import json
import re
from functools import partial

import pytest

from benchmarks.testbed import TestbedError, Topics, wait_until
from tests.interop.group_members import Confluent
from tests.interop.samples import now_ms
from tests.interop.team import PARTITIONS, Team
from tests.members import GroupWire
from tests.transactions import ABORT, VERSION_2, TransactionalProducer, markers
from tests.wire import PartitionWire, Wire

pytestmark = pytest.mark.interop

GROUPS = "consumer.group.ConsumerGroupCommand"
REASSIGN = "reassign.ReassignPartitionsCommand"


@pytest.fixture
def tool(server, java):
    return lambda name, *arguments, **options: java.tool(
        name, "--bootstrap-server", server.bootstrap, *arguments, **options
    )


@pytest.fixture
def topics(server):
    return Topics(server.bootstrap)


@pytest.fixture
def wire(server):
    with Wire(server.bootstrap) as connection:
        yield connection


@pytest.fixture
def partition(server, topics, name):
    topics.create(name, replication_factor=3)
    with PartitionWire(server.bootstrap, name) as connection:
        yield connection


@pytest.fixture
def json_file(tmp_path):
    def write(content):
        (tmp_path / "input.json").write_text(json.dumps({"version": 1} | content))
        return tmp_path / "input.json"

    return write


def table(output):
    """The rows under the first line, by its headings."""
    headings, *rows = (line.split() for line in output.splitlines() if line.strip())
    return [dict(zip(headings, row, strict=False)) for row in rows]


def fields(line):
    return dict(re.findall(r"(\w+):[ \t]+(\S+)(?!\S)(?<!:)", line))


def test_topics(tool, topics, wire, name):
    command = partial(tool, "TopicCommand", "--topic", name)

    assert "Created" in command("--create", "--partitions", 2, "--config", "retention.ms=1000000")
    with pytest.raises(TestbedError, match="already exists"):
        command("--create")
    command("--create", "--if-not-exists")
    wait_until(lambda: name in command("--list"), "the topic")
    command("--alter", "--partitions", 4)
    wait_until(lambda: topics.is_served(name, 4), "four partitions")

    summary, *partitions = map(fields, command("--describe").splitlines())
    assert (summary["PartitionCount"], summary["ReplicationFactor"]) == ("4", "3")
    assert "retention.ms=1000000" in summary["Configs"].split(",")
    assert [int(each["Leader"]) for each in partitions] == topics.leaders(name)
    assert all(sorted(each["Isr"].split(",")) == ["1", "2", "3"] for each in partitions)
    for trouble in ("--under-replicated-partitions", "--unavailable-partitions", "--under-min-isr-partitions"):
        assert command("--describe", trouble) == ""

    command("--delete")
    wait_until(lambda: name not in tool("TopicCommand", "--list"), "the topic to go")


@pytest.mark.parametrize(
    ("entity", "key", "source"),
    [
        (["--topic", "{}"], "retention.bytes", "DYNAMIC_TOPIC_CONFIG"),
        (["--broker", "2"], "log.cleaner.backoff.ms", "DYNAMIC_BROKER_CONFIG"),
        (["--broker-defaults"], "log.retention.bytes", "DYNAMIC_DEFAULT_BROKER_CONFIG"),
    ],
    ids=["topic", "broker", "all brokers"],
)
def test_configs(tool, partition, name, entity, key, source):
    command = partial(tool, "ConfigCommand", *(word.format(name) for word in entity))

    command("--alter", "--add-config", f"{key}=123456789")
    wait_until(lambda: f"{source}:{key}=123456789" in command("--describe"), "the setting")
    assert f"{key}=123456789" in command("--describe", "--all")
    with pytest.raises(TestbedError, match=r"errors\.Invalid(Configuration|Request)Exception: .*many"):
        command("--alter", "--add-config", f"{key}=many")
    command("--alter", "--delete-config", key)
    wait_until(lambda: key not in command("--describe"), "the setting to go")


@pytest.mark.parametrize(("kind", "expected"), [("topics", "topic {}"), ("brokers", "broker 3")])
def test_configs_of_every_entity_of_a_kind(tool, partition, name, kind, expected):
    assert f"configs for {expected.format(name)} are" in tool("ConfigCommand", "--describe", "--entity-type", kind)


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_groups(tool, server, name, protocol):
    command = partial(tool, GROUPS, "--group", name)
    with contextlib.closing(Team(server, name)) as team:
        for _ in range(2):
            team.add(Confluent, **{"group.protocol": protocol})
        team.settle()
        team.flows()

        assert name in tool(GROUPS, "--list").split()
        listed = {"GROUP": name, "TYPE": protocol.title(), "STATE": "Stable"}
        assert listed in table(tool(GROUPS, "--list", "--state", "stable", "--type", protocol))
        assert {"GROUP": name, "TYPE": protocol.title(), "PROTOCOL": "consumer"} in table(
            tool("GroupsCommand", "--list")
        )
        assert command("--describe", "--state").split()[-2:] == ["Stable", "2"]
        assert [row["#PARTITIONS"] for row in table(command("--describe", "--members", "--verbose"))] == ["3", "3"]
        assert [row["LAG"] for row in table(command("--describe"))] == ["0"] * PARTITIONS
        assert "GroupNotEmptyException" in command("--delete")
        assert "subscribed" in command("--delete-offsets", "--topic", name)

    with GroupWire(server.bootstrap, name) as group:
        for target, offset in (["--to-earliest"], 0), (["--shift-by", 1], 1), (["--by-duration", "P9999D"], 0):
            command("--reset-offsets", "--all-topics", "--execute", *target)
            assert group.offsets() == {(name, index): offset for index in range(PARTITIONS)}
        command("--delete-offsets", "--topic", f"{name}:0,1")
        assert sorted(group.offsets()) == [(name, index) for index in range(2, PARTITIONS)]
    assert "successful" in command("--delete")
    assert name not in tool(GROUPS, "--list").split()


def test_offsets_and_deleting_records(tool, partition, json_file, name):
    start_ms = now_ms() - 60_000
    for delay_ms in (0, 10, 30, 20):
        partition.write(b"value", timestamp_ms=start_ms + delay_ms)

    plan = json_file({"partitions": [{"topic": name, "partition": 0, "offset": 1}]})
    assert "low_watermark: 1" in tool("DeleteRecordsCommand", "--offset-json-file", plan)

    expected = {"earliest": 1, "earliest-local": 1, "latest": 4, "max-timestamp": 2, start_ms + 11: 2}
    found = {time: tool("GetOffsetShell", "--topic", name, "--time", time) for time in expected}
    assert found == {time: f"{name}:0:{offset}\n" for time, offset in expected.items()}


def test_reassignment_with_a_throttle_and_then_an_election(tool, server, topics, wire, json_file, name):
    wire.create(name, -1, -1, assignments=[{"partition_index": 0, "broker_ids": [1, 2]}])
    with PartitionWire(server.bootstrap, name) as partition:
        partition.write(b"moved", timestamp_ms=now_ms())

    wanted = json_file({"topics": [{"topic": name}]})
    proposal = tool(REASSIGN, "--generate", "--topics-to-move-json-file", wanted, "--broker-list", "2,3")
    assert sorted(json.loads(proposal.splitlines()[-1])["partitions"][0]["replicas"]) == [2, 3]

    plan = json_file({"partitions": [{"topic": name, "partition": 0, "replicas": [3, 1], "log_dirs": ["any", "any"]}]})
    assert "Successfully started" in tool(REASSIGN, "--execute", "--reassignment-json-file", plan, "--throttle", 10**7)
    wait_until(
        lambda: "leader.replication.throttled.replicas" in tool("TopicCommand", "--describe", "--topic", name),
        "the throttle",
    )
    wait_until(lambda: "is completed" in tool(REASSIGN, "--verify", "--reassignment-json-file", plan), "the move")
    wait_until(lambda: "throttled" not in tool("ConfigCommand", "--describe", "--topic", name), "the throttle to go")
    assert tool(REASSIGN, "--list").strip() == "No partition reassignments found."
    assert topics.leaders(name) == [1]

    elect = partial(tool, "LeaderElectionCommand", "--election-type", "preferred", "--topic", name, "--partition", 0)
    assert "Successfully completed" in elect()
    wait_until(lambda: topics.leaders(name) == [3], "the preferred leader")
    assert "Valid replica already elected" in elect()
    assert [each.value() for each in topics.read_committed(name, 1)[0]] == [b"moved"]


def test_reassignment_that_names_the_brokers_directory(tool, partition, json_file, name):
    brokers = json.loads(tool("LogDirsCommand", "--describe").splitlines()[-1])["brokers"]
    directories = {each["broker"]: each["logDirs"][0]["logDir"] for each in brokers}
    target = {"replicas": [3, 2], "log_dirs": [directories[3], directories[2]]}
    plan = json_file({"partitions": [{"topic": name, "partition": 0} | target]})

    assert "Successfully started moving log directory" in tool(REASSIGN, "--execute", "--reassignment-json-file", plan)

    verify = partial(tool, REASSIGN, "--verify", "--reassignment-json-file", plan)
    wait_until(lambda: "is completed" in (said := verify()) and said.count("completed successfully") == 2, "the move")


def test_log_dirs(tool, partition, name):
    partition.write(b"x" * 1000, timestamp_ms=now_ms())
    size = len(partition.fetch(0).records)

    brokers = json.loads(tool("LogDirsCommand", "--describe", "--topic-list", name).splitlines()[-1])["brokers"]

    replica = {"partition": f"{name}-0", "size": size, "offsetLag": 0, "isFuture": False}
    assert {each["broker"]: each["logDirs"][0]["partitions"] for each in brokers} == {n: [replica] for n in (1, 2, 3)}


def test_transactions(tool, server, partition, name):
    """tests/interop lists, describes and aborts one."""
    with TransactionalProducer(server.bootstrap, name, VERSION_2) as producer:
        assert producer.init(timeout_ms=600_000) == "NONE"
        producer.write(partition, b"open")

        listed = table(tool("TransactionsCommand", "list", "--transactional-id-pattern", f"{name}.*"))
        assert [(row["TransactionalId"], row["TransactionState"]) for row in listed] == [(name, "Ongoing")]
        search = ("find-hanging", "--broker-id", partition.state.leader_id, "--max-transaction-timeout", 0)
        assert table(tool("TransactionsCommand", *search)) == []  # Its coordinator knows of it.

        tool("TransactionsCommand", "forceTerminateTransaction", "--transactionalId", name)

        wait_until(lambda: [each.outcome for each in markers(partition)] == [ABORT], "the abort")
        assert producer.end(True) in ("PRODUCER_FENCED", "INVALID_TXN_STATE")


def test_quorum_and_cluster(tool, java, server, wire):
    cluster_id = wire.call("metadata", topics=[]).cluster_id

    status = dict(re.findall(r"(\w+): +(.*)", tool("MetadataQuorumCommand", "describe", "--status")))
    replicas = table(tool("MetadataQuorumCommand", "describe", "--replication"))

    assert status["ClusterId"] == cluster_id
    assert sorted(voter["id"] for voter in json.loads(status["CurrentVoters"])) == [1, 2, 3]
    assert sorted(row["Status"] for row in replicas) == ["Follower", "Follower", "Leader"]
    assert [row["NodeId"] for row in replicas if row["Status"] == "Leader"] == [status["LeaderId"]]
    assert "ms ago" in tool("MetadataQuorumCommand", "describe", "--replication", "--human-readable")
    assert java.tool("ClusterTool", "cluster-id", "-b", server.bootstrap).strip() == f"Cluster ID: {cluster_id}"
    endpoints = table(java.tool("ClusterTool", "list-endpoints", "-b", server.bootstrap, "--include-fenced-brokers"))
    assert {int(row["ID"]): f"{row['HOST']}:{row['PORT']}" for row in endpoints} == wire.addresses()


def test_features_and_api_versions(tool):
    features = {each["Feature"]: each for each in map(fields, tool("FeatureCommand", "describe").splitlines())}

    assert features["transaction.version"]["FinalizedVersionLevel"] == "2"
    assert len(re.findall(r"Produce\(0\): 0 to \d+ \[usable: \d+\]", tool("BrokerApiVersionsCommand"))) == 3


def test_console_producer_and_consumer(tool, partition, name):
    tool("ConsoleProducer", "--topic", name, "--reader-property", "parse.key=true", stdin="a\tone\nb\ttwo\n")

    options = ("--from-beginning", "--max-messages", 2, "--formatter-property", "print.key=true")
    assert tool("consumer.ConsoleConsumer", "--topic", name, *options) == "a\tone\nb\ttwo\n"
