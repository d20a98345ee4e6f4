"""Clients in Go and JavaScript, and librdkafka in two releases, write, read, share, transact and administer."""

import contextlib
import json
import subprocess
from functools import cache, partial

import pytest

from benchmarks.testbed import TestbedError, Topics, kcat_path, wait_until
from tests.ecosystem.drivers import COMMANDS, OLD_LIBRDKAFKA, OutsideClient, codecs_of
from tests.interop.group_members import Driven
from tests.interop.samples import assert_same_records, now_ms, records_for, stored_codecs
from tests.interop.team import Team
from tests.members import GroupWire
from tests.transactions import ABORT, COMMIT, markers
from tests.wire import PartitionWire, Wire

pytestmark = pytest.mark.interop

# tests/interop has the current librdkafka's records and groups.
NEW_KINDS = [kind for kind in COMMANDS if kind != "librdkafka"]
EAGER = {"partition.assignment.strategy": "roundrobin"}
COOPERATIVE = {"partition.assignment.strategy": "cooperative-sticky"}


@pytest.fixture(scope="module")
def clients():
    with contextlib.ExitStack() as stack:
        yield cache(lambda kind: stack.enter_context(contextlib.closing(OutsideClient(kind))))


@pytest.fixture(scope="module")
def topics(server):
    return Topics(server.bootstrap)


@pytest.fixture
def partition(server, topics, name):
    topics.create(name, replication_factor=3)
    with PartitionWire(server.bootstrap, name) as connection:
        yield connection


def test_the_old_librdkafka_is_the_one_that_is_loaded(clients):
    assert clients("old-librdkafka").driver.call("version") == {"version": OLD_LIBRDKAFKA}


@pytest.mark.parametrize(("kind", "codec"), [(kind, codec) for kind in NEW_KINDS for codec in codecs_of(kind)])
def test_records_are_stored_in_the_clients_codec_and_read_back_unchanged(server, partition, clients, name, kind, codec):
    since_ms, sent = now_ms(), records_for(clients(kind))

    clients(kind).produce(server.bootstrap, name, sent, codec)

    assert stored_codecs(server, name) == {codec}
    asked = [{"name": name, "partition_indexes": [0]}]
    (producer,) = partition.call("describe_producers", topics=asked).topics[0].partitions[0].active_producers
    assert producer.last_sequence == len(sent) - 1
    assert_same_records(clients(kind).consume(server.bootstrap, name, len(sent)), sent, since_ms)


@pytest.mark.parametrize("kind", NEW_KINDS)
def test_a_client_commits_aborts_and_reads_only_what_is_committed(server, partition, clients, name, kind):
    clients(kind).transact(server.bootstrap, name, [([b"a", b"b"], COMMIT), ([b"c", b"d"], ABORT), ([b"e"], COMMIT)])

    received = clients(kind).consume(server.bootstrap, name, 3, isolation_level="read_committed")

    assert [each.value for each in received] == [b"a", b"b", b"e"]
    assert [(each.offset, each.outcome) for each in markers(partition)] == [(2, COMMIT), (5, ABORT), (7, COMMIT)]


@pytest.mark.parametrize("kind", COMMANDS)
def test_a_groups_offset_moves_only_with_a_committed_transaction(server, topics, partition, clients, name, kind):
    target = f"{name}-copy"
    topics.create(target, replication_factor=3)
    relay = partial(clients(kind).relay, server.bootstrap, name, target)

    partition.write(b"a", b"b")
    relay(2, ABORT)
    relay(2, COMMIT)
    partition.write(b"c")
    relay(1, COMMIT)

    wait_until(lambda: topics.is_stable(target, 1), "the last marker")
    assert [each.value() for each in topics.read_committed(target, 1)[0]] == [b"a", b"b", b"c"]
    with GroupWire(server.bootstrap, name) as group:
        wait_until(lambda: group.offsets() == {(name, 0): 3}, "the group's offset")


@pytest.mark.parametrize(
    ("kinds", "config"),
    [
        (["franz-go", "sarama", "sarama-newest", "old-librdkafka"], EAGER),
        (["franz-go", "sarama-newest"], COOPERATIVE),
        (["old-librdkafka", "old-librdkafka"], COOPERATIVE),
        (["franz-go", "librdkafka"], {"group.protocol": "consumer"}),
        (["kafkajs", "kafkajs"], {}),  # No other client knows its assignor's name.
    ],
    ids=["eager", "cooperative in Go", "cooperative in C", "consumer protocol", "kafkajs"],
)
def test_clients_share_a_topic_commit_leave_and_resume(server, clients, name, kinds, config):
    with contextlib.closing(Team(server, name)) as team:
        team.take_turns([partial(Driven, clients(kind).driver, **config) for kind in kinds])


@pytest.mark.parametrize("kind", COMMANDS)
def test_a_client_administers_a_topic(server, topics, clients, name, kind):
    call = partial(clients(kind).driver.call, bootstrap=server.bootstrap, topic=name)

    call("create_topic", count=2, config={"retention.ms": "3600000"})
    with pytest.raises(TestbedError, match="already exists"):
        call("create_topic", count=2, config={})
    wait_until(lambda: topics.is_served(name, 2), "the topic")
    assert call("describe_config")["config"]["retention.ms"] == "3600000"

    call("alter_config", config={"retention.ms": "7200000"})
    wait_until(lambda: call("describe_config")["config"]["retention.ms"] == "7200000", "the new setting")
    with pytest.raises(TestbedError, match=r"(?i)invalid"):
        call("alter_config", config={"retention.ms": "soon"})

    call("add_partitions", count=3)
    wait_until(lambda: len(call("describe_topic")["replicas"]) == 3, "the third partition")
    wait_until(lambda: topics.is_served(name, 3), "its leader")
    with Wire(server.bootstrap) as wire:
        partitions = sorted(wire.describe(name).partitions, key=lambda each: each.partition_index)
    assert call("describe_topic")["replicas"] == [list(each.replica_nodes) for each in partitions]

    with PartitionWire(server.bootstrap, name) as first:
        first.write(b"a", b"b", b"c", timestamp_ms=now_ms())
    call("delete_records", offset=2)
    assert call("list_offsets") == {"start": 2, "end": 3}

    call("delete_topic")
    wait_until(lambda: call("describe_topic")["replicas"] == [], "the topic to go")


@pytest.mark.parametrize("kind", COMMANDS)
def test_a_client_administers_a_group(server, clients, name, kind):
    call = partial(clients(kind).driver.call, bootstrap=server.bootstrap, topic=name)
    with contextlib.closing(Team(server, name)) as team:
        team.add(partial(Driven, clients(kind).driver))
        team.flows()

        assert call("list_groups")["groups"].count(name) == 1
        assert call("describe_group") == {"state": "Stable", "members": 1, "offset": 1}
        with pytest.raises(TestbedError, match=r"(?i)not empty"):
            call("delete_group")

    wait_until(lambda: call("describe_group") == {"state": "Empty", "members": 0, "offset": 1}, "the member to leave")
    call("delete_group")
    assert name not in call("list_groups")["groups"]


def test_kcat_writes_a_transaction_reads_it_in_a_group_and_resumes(server, partition, name):
    def kcat(*arguments, stdin=""):
        command = [kcat_path(), "-b", server.bootstrap, *arguments]
        return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, timeout=60, check=True).stdout

    def write_and_read(lines):
        kcat("-P", "-t", name, "-m", "30", "-X", f"transactional.id={name}", stdin=lines)
        quick = ("-X", "auto.offset.reset=earliest", "-X", "fetch.wait.max.ms=20")
        return kcat(*quick, "-c", str(lines.count("\n")), "-G", name, name)

    assert write_and_read("a\nb\n") == "a\nb\n"
    assert write_and_read("c\n") == "c\n"

    assert [each.outcome for each in markers(partition)] == [COMMIT, COMMIT]
    assert kcat("-Q", "-t", f"{name}:0:-1") == f"{name} [0] offset 5\n"
    (listed,) = json.loads(kcat("-L", "-J", "-t", name))["topics"][0]["partitions"]
    assert (listed["leader"], len(listed["isrs"])) == (partition.state.leader_id, 3)
