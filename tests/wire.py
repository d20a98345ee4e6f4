"""Speaks Kafka's protocol request by request, through kio, so that a test can send what no real client would."""

import dataclasses
import datetime
import enum
import functools
import io
import socket
import types
import typing
import uuid

import kio.index
from kio.serial import entity_reader, entity_writer
from kio.static.constants import EntityType

from benchmarks.testbed import wait_until
from tests.batches import build_batch, end_offset_of, read_records

load_entity_schema = functools.cache(kio.index.load_entity_schema)

VERSIONS = {
    "produce": 12,
    "fetch": 12,
    "list_offsets": 10,
    "metadata": 12,
    "find_coordinator": 6,
    "api_versions": 4,
    "create_topics": 7,
    "delete_topics": 6,
    "init_producer_id": 5,
    "offset_for_leader_epoch": 4,
    "describe_cluster": 2,
    "create_partitions": 3,
    "elect_leaders": 2,
    "alter_partition_reassignments": 1,
    "list_partition_reassignments": 0,
    "describe_quorum": 2,
    "describe_log_dirs": 4,
    "alter_replica_log_dirs": 2,
    "list_config_resources": 1,
    "describe_configs": 4,
    "alter_configs": 2,
    "incremental_alter_configs": 1,
    "delete_records": 2,
    "join_group": 9,
    "sync_group": 5,
    "heartbeat": 4,
    "leave_group": 5,
    "offset_commit": 9,
    "offset_fetch": 9,
    "offset_delete": 0,
    "list_groups": 5,
    "describe_groups": 6,
    "delete_groups": 2,
    "consumer_group_heartbeat": 1,
    "consumer_group_describe": 1,
    "describe_topic_partitions": 0,
    "add_partitions_to_txn": 3,
    "add_offsets_to_txn": 4,
    "end_txn": 5,
    "txn_offset_commit": 5,
    "write_txn_markers": 1,
    "describe_producers": 0,
    "describe_transactions": 0,
    "list_transactions": 2,
    "sasl_handshake": 1,
    "sasl_authenticate": 2,
    "create_acls": 3,
    "delete_acls": 3,
    "describe_acls": 3,
    "alter_user_scram_credentials": 0,
    "describe_user_scram_credentials": 0,
    "alter_client_quotas": 1,
    "describe_client_quotas": 1,
}
"""The version that a call uses unless it names one: the last that names topics, not their ids."""

LATEST, EARLIEST, MAX_TIMESTAMP = -1, -2, -3
READ_UNCOMMITTED, READ_COMMITTED = 0, 1
TOPIC, BROKER = 2, 4
SET, DELETE, APPEND, SUBTRACT = range(4)


def build(schema, given):
    """A kio message from plain values. Fields that the version lacks are dropped, and missing ones are empty."""
    values = {}
    for field in dataclasses.fields(schema):
        if field.name in given:
            values[field.name] = _convert(field, given[field.name])
        elif field.default is dataclasses.MISSING:
            values[field.name] = _empty(field)
    return schema(**values)


def _convert(field, value):
    if isinstance(value, list):
        kind = field.type if typing.get_origin(field.type) is tuple else typing.get_args(field.type)[0]
        return tuple(build(typing.get_args(kind)[0], each) if isinstance(each, dict) else each for each in value)
    if isinstance(value, dict):
        return build(typing.get_args(field.type)[0], value)
    return datetime.timedelta(milliseconds=value) if "timedelta" in field.metadata.get("kafka_type", "") else value


def _empty(field):
    if typing.get_origin(field.type) in (types.UnionType, typing.Union):
        return None
    if typing.get_origin(field.type) is tuple:
        return ()
    kind = field.metadata["kafka_type"]
    return (
        datetime.timedelta(seconds=20)
        if "timedelta" in kind
        else {"string": "", "bool": False, "bytes": b""}.get(kind, 0)
    )


def encode(request, correlation_id=0, client_id="wire"):
    header = request.__header_schema__(
        request_api_key=request.__api_key__,
        request_api_version=request.__version__,
        correlation_id=correlation_id,
        client_id=client_id,
    )
    frame = io.BytesIO()
    for entity in (header, request):
        entity_writer(type(entity))(frame, entity)
    return frame.tell().to_bytes(4) + frame.getvalue()


def decode(api, version, frame, correlation_id=0):
    schema = load_entity_schema(api, version, EntityType.response)
    header, header_size = entity_reader(schema.__header_schema__)(frame, 0)
    body, body_size = entity_reader(schema)(frame, header_size)
    assert (header.correlation_id, header_size + body_size) == (correlation_id, len(frame))
    return body


def request_of(api, version=None, **fields):
    return build(load_entity_schema(api, VERSIONS[api] if version is None else version, EntityType.request), fields)


def error_of(result):
    code = result.error_code
    return code.name.upper() if isinstance(code, enum.Enum) else code


def _connect(address, *others, source_host):
    host, port = address.rsplit(":", 1)
    try:
        return socket.create_connection((host, int(port)), timeout=30, source_address=source_host and (source_host, 0))
    except ConnectionRefusedError:
        if not others:
            raise
        return _connect(*others, source_host=source_host)


class Wire:
    """One connection."""

    client_id = "wire"

    def __init__(self, address, tls=None, source_host=None):
        self.socket = _connect(*address.split(","), source_host=source_host)
        if tls is not None:
            self.socket = tls.wrap_socket(self.socket, server_hostname=address.rpartition(",")[2].rpartition(":")[0])
        self.source = "{}:{}".format(*self.socket.getsockname())
        self._stream = self.socket.makefile("rb")
        self._awaited = []
        self._last_correlation_id = 0

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self._stream.close()
        self.socket.close()

    def send(self, api, version=None, **fields):
        self.send_request(api, request_of(api, version, **fields))

    def send_request(self, api, request):
        self._last_correlation_id += 1
        self.socket.sendall(encode(request, self._last_correlation_id, self.client_id))
        if getattr(request, "acks", None) != 0:
            self._awaited.append((self._last_correlation_id, api, request.__version__))

    def read_frame(self):
        """Empty once the server has closed the connection."""
        try:
            return self._stream.read(int.from_bytes(self._stream.read(4)))
        except ConnectionResetError:
            return b""

    def receive(self):
        """The next response, which must be that to the oldest unanswered request."""
        correlation_id, api, version = self._awaited.pop(0)
        frame = self.read_frame()
        if not frame:
            raise ConnectionError("the server closed the connection")
        return decode(api, version, frame, correlation_id)

    def call(self, api, version=None, **fields):
        self.send(api, version, **fields)
        return self.receive()

    def create(self, name, partitions=1, factor=1, configs=None, **more):
        topic = {"name": name, "num_partitions": partitions, "replication_factor": factor} | more
        topic["configs"] = [{"name": key, "value": value} for key, value in (configs or {}).items()]
        return self.call("create_topics", topics=[topic]).topics[0]

    def describe(self, name, auto_create=False):
        return self.call("metadata", topics=[{"name": name}], allow_auto_topic_creation=auto_create).topics[0]

    def configs(self, name, kind=TOPIC, keys=None):
        """By name."""
        resources = [{"resource_type": kind, "resource_name": name, "configuration_keys": keys}]
        (result,) = self.call("describe_configs", resources=resources, include_synonyms=True).results
        return {each.name: each for each in result.configs}

    def alter(self, name, changes, kind=TOPIC, operation=SET, validate_only=False):
        """A value of None deletes the setting."""
        configs = [
            {"name": key, "value": value, "config_operation": DELETE if value is None else operation}
            for key, value in changes.items()
        ]
        resources = [{"resource_type": kind, "resource_name": name, "configs": configs}]
        return self.call("incremental_alter_configs", resources=resources, validate_only=validate_only).responses[0]

    def addresses(self):
        """By broker id."""
        return {each.node_id: f"{each.host}:{each.port}" for each in self.call("metadata", topics=[]).brokers}

    def producer_id(self):
        answers = []

        def has_id():
            answers.append(self.call("init_producer_id"))
            return error_of(answers[-1]) == "NONE"

        wait_until(has_id, "a producer id")
        return answers[-1].producer_id


class PartitionWire(Wire):
    """A connection that is about one partition: by default, to its leader."""

    def __init__(self, bootstrap, topic, index=0, broker_id=None):
        self.topic, self.index = topic, index
        with Wire(bootstrap) as wire:
            wait_until(lambda: wire.describe(topic).partitions, f"the topic {topic}")
            described = wire.describe(topic)
            self.topic_id = described.topic_id
            self.state = next(each for each in described.partitions if each.partition_index == index)
            super().__init__(wire.addresses()[self.state.leader_id if broker_id is None else broker_id])
        if broker_id is None:
            wait_until(lambda: error_of(self.list_offset(LATEST)) == "NONE", f"the leader of {topic}-{index}")

    @classmethod
    def created(cls, bootstrap, topic, **options):
        with Wire(bootstrap) as wire:
            assert error_of(wire.create(topic, **options)) == "NONE"
        return cls(bootstrap, topic)

    def send_batch(self, batch, acks=-1, version=None, timeout=20_000, **fields):
        parts = [{"index": self.index, "records": batch}]
        data = [{"name": self.topic, "topic_id": self.topic_id, "partition_data": parts}]
        self.send("produce", version, acks=acks, timeout=timeout, topic_data=data, **fields)

    def receive_outcome(self):
        return self.receive().responses[0].partition_responses[0]

    def produce(self, batch, **options):
        self.send_batch(batch, **options)
        return self.receive_outcome()

    def write(self, *values, **header):
        """Stores one batch, and returns its offset."""
        outcome = self.produce(build_batch(values, **header))
        assert error_of(outcome) == "NONE"
        return outcome.base_offset

    def send_fetch(self, offset, version=None, partition_max_bytes=1 << 20, leader_epoch=-1, **fields):
        wanted = {"partition": self.index, "fetch_offset": offset, "partition_max_bytes": partition_max_bytes}
        topics = [
            {
                "topic": self.topic,
                "topic_id": self.topic_id,
                "partitions": [wanted | {"current_leader_epoch": leader_epoch}],
            }
        ]
        self.send("fetch", version, **{"replica_id": -1, "max_wait": 0, "topics": topics} | fields)

    def receive_fetched(self):
        return self.receive().responses[0].partitions[0]

    def fetch(self, offset, **options):
        self.send_fetch(offset, **options)
        return self.receive_fetched()

    def values(self):
        """All that is committed."""
        values = []
        while (fetched := self.fetch(len(values))).high_watermark != len(values):
            assert error_of(fetched) == "NONE"
            values += values_of(fetched)
        return values

    def records(self):
        """All that is committed, from wherever the log starts, and through any gaps."""
        records, offset = [], 0
        while (fetched := self.fetch(offset)).high_watermark != offset:
            if error_of(fetched) == "OFFSET_OUT_OF_RANGE":
                records, offset = [], self.list_offset(EARLIEST).offset
                continue
            assert error_of(fetched) == "NONE"
            records += [record for record in read_records(fetched.records) if record.offset >= offset]
            offset = end_offset_of(fetched.records)
        return records

    def trim(self, offset, timeout=20_000):
        topics = [{"name": self.topic, "partitions": [{"partition_index": self.index, "offset": offset}]}]
        return self.call("delete_records", topics=topics, timeout=timeout).topics[0].partitions[0]

    def list_offset(self, timestamp, version=None, leader_epoch=-1, **fields):
        wanted = {"partition_index": self.index, "timestamp": timestamp, "current_leader_epoch": leader_epoch}
        topics = [{"name": self.topic, "partitions": [wanted]}]
        return self.call("list_offsets", version, replica_id=-1, topics=topics, **fields).topics[0].partitions[0]


def values_of(fetched):
    """Apache Kafka may end a fetch with part of a batch, which is dropped."""
    data, whole = fetched.records, 0
    while whole + 12 <= len(data) and (stop := whole + 12 + int.from_bytes(data[whole + 8 : whole + 12])) <= len(data):
        whole = stop
    return [record.value for record in read_records(data[:whole])]


def random_id():
    return uuid.uuid4()
