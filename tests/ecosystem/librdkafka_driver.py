"""The confluent-kafka end of `DrivenClient`. It is a process of its own so that it can load another librdkafka."""

import contextlib
import json
import sys
import traceback

import confluent_kafka
from confluent_kafka import TopicPartition, admin

from tests.interop import group_members, producers
from tests.interop.clients import TIMEOUT_S, ConfluentKafka, from_base64, from_entry, to_entry


class Driver:
    def __init__(self):
        self._members, self._admins, self._producers = {}, {}, {}

    def version(self):
        return {"version": confluent_kafka.libversion()[0]}

    def produce(self, bootstrap, topic, records, codec, partition, **_):
        ConfluentKafka().produce(bootstrap, topic, list(map(from_entry, records)), codec, partition)

    def transact(self, bootstrap, topic, transactions, **_):
        pairs = [(list(map(from_base64, each["values"])), each["commits"]) for each in transactions]
        ConfluentKafka().transact(bootstrap, topic, pairs)

    def consume(self, bootstrap, topic, count, partition, isolation_level, **_):
        records = ConfluentKafka().consume(bootstrap, topic, count, partition, isolation_level)
        return {"records": list(map(to_entry, records))}

    def relay(self, bootstrap, topic, target, count, commits, **_):
        producer = confluent_kafka.Producer({"bootstrap.servers": bootstrap, "transactional.id": topic})
        producer.list_topics(target, TIMEOUT_S)
        producer.init_transactions(TIMEOUT_S)
        config = group_members.shared_config(bootstrap, topic, {"fetch.wait.max.ms": 50})
        with contextlib.closing(confluent_kafka.Consumer(config)) as consumer:
            consumer.subscribe([topic])
            producer.begin_transaction()
            for message in consumer.consume(count, TIMEOUT_S):
                producer.produce(target, message.value())
            assert producer.flush(TIMEOUT_S) == 0
            positions = consumer.position(consumer.assignment())
            producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata(), TIMEOUT_S)
            (producer.commit_transaction if commits else producer.abort_transaction)(TIMEOUT_S)

    def open(self, name, bootstrap, topic, config):
        self._producers[name] = producers.Confluent(bootstrap, topic, **config)

    def send(self, name, values):
        self._producers[name].send(values)

    def finish(self, name):
        return {"errors": self._producers.pop(name).finish()}

    def join(self, name, topic, config):
        chosen = {key: config[key] for key in ("group.protocol", "partition.assignment.strategy") if key in config}
        self._members[name] = group_members.Confluent(config["bootstrap.servers"], topic, **chosen)

    def state(self, name):
        return dict(zip(("partitions", "values"), self._members[name].state(), strict=True))

    def stop(self, name):
        self._members[name].stop()
        return self.state(name)

    def create_topic(self, bootstrap, topic, count, config):
        _only(self._admin(bootstrap).create_topics([admin.NewTopic(topic, count, 3, config=config)]))

    def describe_topic(self, bootstrap, topic):
        listed = self._admin(bootstrap).list_topics(timeout=TIMEOUT_S).topics.get(topic)
        return {"replicas": [each.replicas for _, each in sorted(listed.partitions.items())] if listed else []}

    def add_partitions(self, bootstrap, topic, count):
        _only(self._admin(bootstrap).create_partitions([admin.NewPartitions(topic, count)]))

    def alter_config(self, bootstrap, topic, config):
        edits = [admin.ConfigEntry(*each, incremental_operation=admin.AlterConfigOpType.SET) for each in config.items()]
        resource = admin.ConfigResource("topic", topic, incremental_configs=edits)
        _only(self._admin(bootstrap).incremental_alter_configs([resource]))

    def describe_config(self, bootstrap, topic):
        entries = _only(self._admin(bootstrap).describe_configs([admin.ConfigResource("topic", topic)]))
        return {"config": {name: entry.value for name, entry in entries.items()}}

    def delete_records(self, bootstrap, topic, offset):
        _only(self._admin(bootstrap).delete_records([TopicPartition(topic, 0, offset)]))

    def list_offsets(self, bootstrap, topic):
        def offset(spec):
            return _only(self._admin(bootstrap).list_offsets({TopicPartition(topic, 0): spec})).offset

        return {"start": offset(admin.OffsetSpec.earliest()), "end": offset(admin.OffsetSpec.latest())}

    def delete_topic(self, bootstrap, topic):
        _only(self._admin(bootstrap).delete_topics([topic]))

    def list_groups(self, bootstrap, **_):
        listed = self._admin(bootstrap).list_consumer_groups().result()
        assert listed.errors == []
        return {"groups": [each.group_id for each in listed.valid]}

    def describe_group(self, bootstrap, topic):
        group = _only(self._admin(bootstrap).describe_consumer_groups([topic]))
        wanted = confluent_kafka.ConsumerGroupTopicPartitions(topic, [TopicPartition(topic, 0)])
        (position,) = _only(self._admin(bootstrap).list_consumer_group_offsets([wanted])).topic_partitions
        return {"state": group.state.name.title(), "members": len(group.members), "offset": position.offset}

    def delete_group(self, bootstrap, topic):
        _only(self._admin(bootstrap).delete_consumer_groups([topic]))

    def _admin(self, bootstrap):
        """Its futures never end once the client is collected."""
        if bootstrap not in self._admins:
            self._admins = {bootstrap: admin.AdminClient({"bootstrap.servers": bootstrap, "log_level": 0})}
        return self._admins[bootstrap]


def _only(futures):
    (future,) = futures.values()
    return future.result(TIMEOUT_S)


def main():
    driver = Driver()
    for request in map(json.loads, sys.stdin):
        try:
            reply = getattr(driver, request.pop("method"))(**request)
        except Exception:  # noqa: BLE001 - The caller raises it.
            reply = {"error": traceback.format_exc()}
        print(json.dumps(reply or {}), flush=True)


if __name__ == "__main__":
    main()
