"""All that clients and commands can see of a fixture, as plain values."""

import contextlib
import json
from functools import partial

from confluent_kafka import OFFSET_BEGINNING, Consumer, ConsumerGroupTopicPartitions, KafkaError, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, ConfigSource, OffsetSpec

from benchmarks.testbed import wait_until
from tests.commands import json_lines_of, json_of
from tests.transactions import retried
from tests.upgrades.sites import MADE_AT_MS
from tests.wire import Wire, error_of

TENANT_USER = "acme/alice"
_PATIENCE_S = 30
_QUICK = {"retry.backoff.ms": 10, "log_level": 0}
_SET_AT_RUN_TIME = {
    ConfigSource.DYNAMIC_TOPIC_CONFIG.value,
    ConfigSource.DYNAMIC_BROKER_CONFIG.value,
    ConfigSource.DYNAMIC_DEFAULT_BROKER_CONFIG.value,
}


def login(user):
    """A user's password is its name."""
    mechanism = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "SCRAM-SHA-512"}
    return mechanism | {"sasl.username": user, "sasl.password": user}


def survey(cluster):
    """Of a cluster that does not authenticate."""
    client, operate = Client(cluster.bootstrap), partial(_operate, cluster)
    topics, tenants = client.topics(), ("default", "acme")
    with Wire(cluster.bootstrap) as wire:
        producers = {name: _producers(wire, name) for name in topics}
        transactions = _transactions(wire)
    groups = client.groups()
    return _plain(
        {
            "cluster_id": client.cluster_id(),
            "broker_settings": client.settings("broker", "1"),
            "topics": topics,
            "producers": producers,
            "transactions": transactions,
            "groups": groups,
            "rebalances": {name: operate("group", "history", name) for name in ("classic", "consumer")},
            "tenants": operate("tenant", "list"),
            "access": {
                tenant: {noun: operate(noun, "list", "--tenant", tenant) for noun in ("user", "acl", "quota")}
                for tenant in tenants
            },
        }
    )


def survey_as_users(cluster):
    """Of one that does."""
    alice, bob = Client(cluster.bootstrap, login(TENANT_USER)), Client(cluster.bootstrap, login("bob"))
    return _plain({"cluster_id": alice.cluster_id(), "topics": alice.topics(), "visible_to_bob": bob.topic_names()})


def history(site):
    """Of a stopped cluster."""
    return json_lines_of("metadata", "history", "--from", site.node)


def differences(expected, found, where=""):
    """A later release may say more about something, so keys that only `found` has do not count."""
    if isinstance(expected, dict) and isinstance(found, dict):
        for key, value in expected.items():
            yield from differences(value, found.get(key, "nothing"), f"{where}/{key}")
    elif isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        for index, pair in enumerate(zip(expected, found, strict=True)):
            yield from differences(*pair, f"{where}/{index}")
    elif expected != found:
        yield f"{where} is {found!r}, not {expected!r}"


class Client:
    def __init__(self, bootstrap, config=None):
        self._config = {"bootstrap.servers": bootstrap} | _QUICK | (config or {})
        self._admin = AdminClient(self._config)

    def cluster_id(self):
        return self._admin.list_topics(timeout=_PATIENCE_S).cluster_id

    def topic_names(self):
        return sorted(self._partition_counts())

    def topics(self):
        counts = self._partition_counts()
        committed, written = (self.records(counts, level) for level in ("read_committed", "read_uncommitted"))
        return {
            name: {
                "settings": self.settings("topic", name),
                "partitions": [
                    {"committed": committed[name, index], "written": written[name, index]} | self._offsets(name, index)
                    for index in range(count)
                ],
            }
            for name, count in sorted(counts.items())
        }

    def settings(self, kind, name):
        (answer,) = self._admin.describe_configs([ConfigResource(kind, name)]).values()
        return {key: each.value for key, each in sorted(answer.result().items()) if each.source in _SET_AT_RUN_TIME}

    def records(self, counts, isolation):
        """By topic and partition, each as a line of text."""
        records = {(name, index): [] for name, count in counts.items() for index in range(count)}
        config = {"group.id": "unused", "enable.auto.commit": False, "enable.partition.eof": True, "check.crcs": True}
        config |= {"isolation.level": isolation, "fetch.wait.max.ms": 10, "fetch.error.backoff.ms": 10}
        with contextlib.closing(Consumer(self._config | config)) as consumer:
            consumer.assign([TopicPartition(*each, OFFSET_BEGINNING) for each in records])
            unfinished = set(records)
            while unfinished:
                message = consumer.poll(_PATIENCE_S)
                assert message is not None, f"{unfinished} cannot be read to the end"
                if message.error():
                    assert message.error().code() == KafkaError._PARTITION_EOF, message.error()
                    unfinished.discard((message.topic(), message.partition()))
                else:
                    records[message.topic(), message.partition()].append(_described(message))
        return records

    def groups(self):
        names = []

        def are_listed():
            listing = self._admin.list_consumer_groups().result()
            names[:] = sorted(each.group_id for each in listing.valid)
            return not listing.errors

        wait_until(are_listed, "every shard of the groups to be loaded")
        described = self._admin.describe_consumer_groups(names)
        return [_group(described[name].result()) | {"offsets": self.offsets_of(name)} for name in names]

    def offsets_of(self, group):
        (answer,) = self._admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)]).values()
        found = answer.result().topic_partitions
        return sorted([it.topic, it.partition, it.offset, it.leader_epoch, it.metadata] for it in found)

    def _partition_counts(self):
        listed = self._admin.list_topics(timeout=_PATIENCE_S).topics
        return {name: len(each.partitions) for name, each in listed.items() if not name.startswith("__")}

    def _offsets(self, name, index):
        specs = {"start": OffsetSpec.earliest(), "end": OffsetSpec.latest()}
        specs["by_time"] = OffsetSpec.for_timestamp(MADE_AT_MS + 7)
        place = TopicPartition(name, index)
        return {key: self._admin.list_offsets({place: spec})[place].result().offset for key, spec in specs.items()}


def _operate(cluster, *words):
    return json_of(*words, "--dir", cluster.directory)


def _plain(found):
    return json.loads(json.dumps(found, default=bytes.decode))


def _described(message):
    place = {"offset": message.offset(), "leader_epoch": message.leader_epoch(), "timestamp": message.timestamp()}
    return place | {"key": message.key(), "value": message.value(), "headers": message.headers()}


def _group(described):
    members = [
        [
            each.member_id,
            each.group_instance_id,
            sorted((it.topic, it.partition) for it in each.assignment.topic_partitions),
        ]
        for each in described.members
    ]
    return {
        "id": described.group_id,
        "protocol": described.type.name,
        "members": members,
    }


def _producers(wire, topic):
    (answer,) = wire.call("describe_producers", topics=[{"name": topic, "partition_indexes": [0]}]).topics[0].partitions
    assert error_of(answer) == "NONE"
    return sorted(
        [each.producer_id, each.producer_epoch, each.last_sequence, each.current_txn_start_offset]
        for each in answer.active_producers
    )


def _transactions(wire):
    listed = retried(lambda: wire.call("list_transactions")).transaction_states
    return sorted([each.transactional_id, each.producer_id, each.transaction_state] for each in listed)
