"""What takes three brokers to show."""

from tests.batches import build_batch
from tests.wire import PartitionWire, wait_until

_FOLLOWER, _STRANGER = 2, 3
_ROLES = {1: "the leader", _FOLLOWER: "a follower", _STRANGER: "a stranger"}


def _replicated(ask):
    """Broker 1 leads it, and broker 2 follows and knows that its one record is committed."""
    orders = ask.topic("orders", replicas=(1, _FOLLOWER), configs={"min.insync.replicas": "1"})
    ask.partition(orders).write(b"a")
    ask.settle()
    with PartitionWire(ask.bootstrap, orders.name, broker_id=_FOLLOWER) as follower:
        wait_until(lambda: follower.fetch(0).high_watermark == 1, "the follower")
    return orders


def _of_each_broker(ask, label, **fields):
    for ask.broker_id, role in _ROLES.items():
        ask(f"{label} of {role}", **fields)
    ask.broker_id = 1


def _move(ask, topic, replicas):
    ask.wire.call("alter_partition_reassignments", topics=[topic.named | {"partitions": [{"replicas": replicas}]}])


def _with_second_leader(ask):
    """Broker 1 has taken over from broker 2, after one record."""
    orders = ask.topic("moved", replicas=(_FOLLOWER, 1))
    ask.partition(orders).write(b"a")
    _move(ask, orders, [1, _FOLLOWER])
    ask.wire.call("elect_leaders", topic_partitions=[orders.named | {"partitions": [0]}])
    ask.settle()
    ask.partition(orders).write(b"b")
    return orders


def produce(ask):
    data = [_replicated(ask).named | {"partition_data": [{"records": build_batch([b"b"])}]}]
    _of_each_broker(ask, "asked", acks=-1, topic_data=data)


def fetch(ask):
    def wanted(topic, offset=0, **fields):
        return [topic.named | {"partitions": [{"fetch_offset": offset, "partition_max_bytes": 1000} | fields]}]

    orders = _replicated(ask)
    _of_each_broker(ask, "asked", max_wait=0, topics=wanted(orders))
    _of_each_broker(ask, "past the end", max_wait=0, topics=wanted(orders, 5))
    if ask.version >= 9:
        _of_each_broker(ask, "a newer epoch", max_wait=0, topics=wanted(orders, current_leader_epoch=5))
        moved = _with_second_leader(ask)
        _of_each_broker(ask, "an older epoch", max_wait=0, topics=wanted(moved, current_leader_epoch=0))
        ask("two epochs", max_wait=0, topics=wanted(moved))
    if ask.version >= 12:
        for offset in 1, 2:
            ask(
                f"at offset {offset} after the first epoch",
                max_wait=0,
                topics=wanted(moved, offset, last_fetched_epoch=0),
            )


def list_offsets(ask):
    def wanted(topic, timestamp=-1, **fields):
        return [topic.named | {"partitions": [{"timestamp": timestamp} | fields]}]

    orders = _replicated(ask)
    _of_each_broker(ask, "asked", replica_id=-1, topics=wanted(orders))
    if ask.version >= 4:
        moved = _with_second_leader(ask)
        _of_each_broker(ask, "an older epoch", replica_id=-1, topics=wanted(moved, current_leader_epoch=0))
        for timestamp in -1, -2, 0:
            ask(f"timestamp {timestamp} after an election", replica_id=-1, topics=wanted(moved, timestamp))


def offset_for_leader_epoch(ask):
    moved = _with_second_leader(ask)
    for epoch in 0, 1:
        topics = [moved.named | {"partitions": [{"leader_epoch": epoch}]}]
        _of_each_broker(ask, f"epoch {epoch}", replica_id=-1, topics=topics)


def delete_records(ask):
    _of_each_broker(ask, "asked", topics=[_replicated(ask).named | {"partitions": [{"offset": 1}]}])


def describe_producers(ask):
    _of_each_broker(ask, "asked", topics=[_replicated(ask).named | {"partition_indexes": [0]}])


def elect_leaders(ask):
    orders = ask.topic("orders", replicas=(1, _FOLLOWER))
    _move(ask, orders, [_FOLLOWER, 1])
    for label in "preferred", "again":
        ask(label, topic_partitions=[orders.named | {"partitions": [0]}])
    ask.settle()
    ask.check("the outcome", "describe_topic_partitions", topics=[{"name": orders.name}])


def alter_partition_reassignments(ask):
    def move(label, replicas, **fields):
        ask(label, topics=[orders.named | {"partitions": [{"replicas": replicas}]}], **fields)

    orders = _replicated(ask)
    if ask.version >= 1:
        move("the factor must stay", [1], allow_replication_factor_change=False)
    move("to another broker", [1, _STRANGER])
    ask.check("once it is over", "list_partition_reassignments", until=lambda answer: not answer["topics"])
    ask.settle()
    ask.check("the outcome", "describe_topic_partitions", topics=[{"name": orders.name}])


def create_topics(ask):
    def create(label, word, *replicas):
        assignments = [{"partition_index": index, "broker_ids": each} for index, each in enumerate(replicas)]
        topic = {"name": ask.name(word), "num_partitions": -1, "replication_factor": -1, "assignments": assignments}
        ask(label, lambda answer: answer["topics"][0] | {"configs": []}, topics=[topic])

    create("assigned", "even", [3, 1], [2, 3])
    create("with factors that differ", "uneven", [1, 2], [3])


def create_partitions(ask):
    orders = ask.topic("orders", replicas=(1, _FOLLOWER))
    for label, replicas in ("with another factor", [3]), ("assigned", [3, 2]):
        ask(label, topics=[{"name": orders.name, "count": 2, "assignments": [{"broker_ids": replicas}]}])


def alter_replica_log_dirs(ask):
    orders = _replicated(ask)
    for ask.broker_id, role in _ROLES.items():
        with PartitionWire(ask.bootstrap, orders.name, broker_id=ask.broker_id) as broker:
            here = broker.call("describe_log_dirs", topics=None).results[0].log_dir
        ask(f"asked of {role}", dirs=[{"path": here, "topics": [orders.named | {"partitions": [0]}]}])


STORIES = [
    *(produce, fetch, list_offsets, offset_for_leader_epoch, delete_records, describe_producers),
    *(elect_leaders, alter_partition_reassignments, create_topics, create_partitions, alter_replica_log_dirs),
]
