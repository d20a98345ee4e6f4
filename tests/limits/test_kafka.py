"""Requests past each limit, to a process under a memory cap."""

import contextlib
import struct

import pytest
import zstandard

from benchmarks.testbed import wait_until
from tests.batches import build_batch, wrap_records
from tests.conftest import DISKLESS
from tests.diskless.observations import send
from tests.limits.conftest import HEADROOM_BYTES
from tests.members import ClassicMember, ConsumerMember, GroupWire
from tests.transactions import VERSION_2, TransactionalProducer, retried
from tests.wire import TOPIC, PartitionWire, Wire, error_of

MIB = 1 << 20
METADATA, ZSTD = 3, 4
LONGEST_STRING = "x" * 32_767


@pytest.fixture
def wire(capped):
    with Wire(capped.bootstrap) as connection:
        yield connection


@pytest.fixture
def partition(capped, name):
    with PartitionWire.created(capped.bootstrap, name) as connection:
        yield connection


def framed(version, body):
    request = struct.pack(">hhih", METADATA, version, 1, -1) + body
    return len(request).to_bytes(4) + request


@pytest.mark.parametrize(
    ("frame", "reason"),
    [
        ((2**31 - 1).to_bytes(4), "104857600"),
        (framed(1, (8 * MIB).to_bytes(4) + bytes(16 * MIB)), "200000"),
        (framed(9, b"\0\x02\xc1\xb8\x02" + b"x" * 40_000 + bytes(5)), "32767"),
    ],
    ids=["frame", "elements", "string"],
)
def test_an_outsize_request_closes_its_connection_and_the_log_names_the_limit(capped, wire, frame, reason):
    wire.socket.sendall(frame)

    assert wire.read_frame() == b""
    wait_until(lambda: f"{wire.source}:" in capped.log_text(), "the line in the log")
    assert reason in capped.log_text().partition(f"{wire.source}:")[2].splitlines()[0]


def test_a_batch_is_refused_if_it_is_too_large_as_sent_or_once_expanded(partition):
    compressor = zstandard.ZstdCompressor(level=1).compressobj()
    bomb = b"".join(compressor.compress(bytes(MIB)) for _ in range(2 * HEADROOM_BYTES // MIB)) + compressor.flush()

    assert error_of(partition.produce(build_batch([bytes(2 * MIB)]))) == "MESSAGE_TOO_LARGE"
    assert error_of(partition.produce(wrap_records(bomb, codec_id=ZSTD))) == "MESSAGE_TOO_LARGE"
    assert partition.values() == []


def test_a_fetch_gets_no_more_than_its_limit_whatever_it_asks_for(partition):
    batch = build_batch([bytes(1_000_000)])
    for _ in range(60):
        assert error_of(partition.produce(batch)) == "NONE"

    fetched = partition.fetch(0, partition_max_bytes=2**31 - 1, max_bytes=2**31 - 1)

    assert 0 < len(fetched.records) <= 55 * MIB


def test_a_request_has_one_batch_for_a_diskless_partition(capped, name):
    with PartitionWire.created(capped.bootstrap, name, configs=DISKLESS) as partition:
        send(partition, [((name, 0), build_batch([b"x"]))] * 2)

        assert "at most one batch for each" in partition.receive_outcome().error_message


def test_a_topic_cannot_have_too_many_partitions_or_too_long_a_name(wire, partition, name):
    grown = wire.call("create_partitions", topics=[{"name": name, "count": 2**31 - 1, "assignments": None}]).results[0]

    for refused in grown, wire.create("wide", partitions=2**31 - 1):
        assert refused.error_message == "One request creates at most 10000 partitions."
    assert error_of(wire.create("x" * 250)) == "INVALID_TOPIC_EXCEPTION"


def test_one_request_creates_only_a_hundred_topics_on_demand(wire):
    wanted = [{"name": f"on-demand-{number}"} for number in range(1000)]

    described = wire.call("metadata", topics=wanted, allow_auto_topic_creation=True).topics

    assert sum(bool(each.partitions) for each in described) == 100


def test_appending_cannot_grow_a_setting_past_its_limit(wire, partition, name):
    def append(first):
        replicas = ",".join(f"{index}:1" for index in range(first, first + 3000))
        return wire.alter(name, {"leader.replication.throttled.replicas": replicas}, operation=2)

    assert error_of(append(0)) == "NONE"
    assert append(3000).error_message == "A setting's value has at most 32767 bytes."


def test_repeating_a_resource_does_not_repeat_its_settings(wire, partition, name):
    key = "leader.replication.throttled.replicas"
    assert error_of(wire.alter(name, {key: "0:1," * 8000 + "0:1"})) == "NONE"
    resources = [
        {"resource_type": TOPIC, "resource_name": name, "configuration_keys": [key, str(number)]}
        for number in range(2 * HEADROOM_BYTES // 64_000)
    ]

    results = wire.call("describe_configs", resources=resources, include_synonyms=True).results

    assert [[config.name for config in each.configs] for each in results] == [[key]]


def test_patterns_that_would_fill_the_memory_are_refused(wire):
    def error_for(pattern):
        return error_of(retried(lambda: wire.call("list_transactions", transactional_id_pattern=pattern)))

    assert {error_for(rf"\pL{{300}}{number}") for number in range(80)} == {"INVALID_REGULAR_EXPRESSION"}
    assert error_for(r"\pL{0}" * 5000) == "INVALID_REGULAR_EXPRESSION"
    assert error_for("|".join(f"orders-{7919 * number}" for number in range(2000))) == "NONE"


def test_a_classic_group_refuses_outsize_subscriptions_and_assignments(capped, name):
    outsize = [{"name": "range", "metadata": bytes(5 * MIB)}]
    with ClassicMember(capped.bootstrap, name, "large", protocols=outsize) as member:
        assert error_of(member.join()) == "GROUP_MAX_SIZE_REACHED"
    with ClassicMember(capped.bootstrap, name) as member:
        member.join()
        assert error_of(member.sync({member: bytes(5 * MIB)})) == "MESSAGE_TOO_LARGE"


def test_a_classic_group_hands_out_only_a_thousand_member_ids(capped, name):
    with ClassicMember(capped.bootstrap, name) as member:
        errors = [error_of(member.call("join_group", **member.identity() | member.fields)) for _ in range(1001)]

    assert errors == ["MEMBER_ID_REQUIRED"] * 1000 + ["COORDINATOR_LOAD_IN_PROGRESS"]


def test_a_consumer_group_refuses_an_outsize_heartbeat_and_a_member_too_many(capped, name):
    with contextlib.ExitStack() as stack:
        members = [stack.enter_context(ConsumerMember(capped.bootstrap, name)) for _ in range(3)]

        assert members[0].join(*(f"{number:0249}" for number in range(2200))) == "INVALID_REQUEST"
        assert [each.join("alive") for each in members] == ["NONE", "NONE", "GROUP_MAX_SIZE_REACHED"]


def test_a_commit_is_refused_for_outsize_metadata_or_as_a_whole(capped, name):
    offsets = [{"partition_index": 0, "committed_offset": 1, "committed_metadata": "x" * 4096}] * 1100
    with GroupWire(capped.bootstrap, name) as group:
        fields = {"generation_id_or_member_epoch": -1, "topics": [{"name": "alive", "partitions": offsets}]}
        whole = group.call("offset_commit", **group.identity(), **fields).topics[0].partitions[0]

        assert error_of(whole) == "INVALID_COMMIT_OFFSET_SIZE"
        assert group.commit("alive", 1, metadata="x" * 4097) == "OFFSET_METADATA_TOO_LARGE"
        assert group.offsets() == {}


def test_a_transaction_has_only_so_much_time_and_so_many_groups(capped, name):
    with TransactionalProducer(capped.bootstrap, name, VERSION_2) as producer:
        assert producer.init(timeout_ms=900_001) == "INVALID_TRANSACTION_TIMEOUT"
        assert producer.init() == "NONE"

        errors = [producer.add_group(f"{number}{LONGEST_STRING}"[:32_767]) for number in range(129)]

    assert errors == ["NONE"] * 128 + ["INVALID_REQUEST"]


def test_a_long_transactional_id_is_not_copied_into_many_batches(partition, name):
    batch = build_batch([b"x"], producer_id=1, producer_epoch=0, base_sequence=0, transactional=True)
    data = [{"name": name, "partition_data": [{"index": 0, "records": batch}] * 200}]

    answer = partition.call("produce", acks=-1, transactional_id=LONGEST_STRING, topic_data=data)

    assert "too long for so many batches" in answer.responses[0].partition_responses[-1].error_message


@pytest.mark.parametrize(
    ("user", "iterations", "salt", "message"),
    [
        ("x" * 1001, 4096, b"salt", "A user's name has 1 to 1000 characters."),
        ("alice", 2**31 - 1, b"salt", "A hash takes 4096 to 16384 iterations."),
        ("alice", 4096, bytes(1025), "A salt has at most 1024 bytes."),
    ],
    ids=["name", "iterations", "salt"],
)
def test_an_outsize_credential_is_refused(wire, user, iterations, salt, message):
    credential = {"name": user, "mechanism": 1, "iterations": iterations, "salt": salt, "salted_password": bytes(32)}

    assert wire.call("alter_user_scram_credentials", upsertions=[credential]).results[0].error_message == message


def test_a_quota_for_too_long_a_name_is_refused(wire):
    entity = [{"entity_type": "user", "entity_name": "x" * 1001}]
    entries = [{"entity": entity, "ops": [{"key": "producer_byte_rate", "value": 1.0}]}]

    (refused,) = wire.call("alter_client_quotas", entries=entries).entries

    assert refused.error_message == "A name in a quota has at most 1000 characters."
