"""Transactional producers, and their transactions as an administrator sees them."""

from tests.differential.conversation import ILLEGAL
from tests.differential.stories.groups import classic, consumer, memberless
from tests.differential.stories.offsets import positions
from tests.transactions import ABORT, COMMIT, OLD_FLOW, TRY_AGAIN, VERSION_2, TransactionalProducer


def _producer(ask, word, flow=OLD_FLOW, topic=None, outcome=None):
    """At epoch 1. With a `topic` it has written there, and with an `outcome` it has ended that transaction."""
    producer = ask.enter_context(TransactionalProducer(ask.bootstrap, ask.name(word), flow))
    assert [producer.init(), producer.init(epoch=0)] == ["NONE"] * 2
    ask.alias(("producer_id", producer.id), word)
    if topic is not None:
        producer.write(ask.partition(topic), word.encode())
    if outcome is not None:
        producer.finish(outcome)
    return producer


def _is_final(answer):
    return not any(code in str(answer) for code in TRY_AGAIN)


def _wrong_producers(ask, send, producer):
    send("an unknown transactional id", producer, transactional_id=ask.name("absent"))
    send("no transactional id", producer, transactional_id="")
    send("another producer id", producer, producer_id=producer.id + 500)
    for epoch in -1, 0, 7:
        send(f"epoch {epoch}", producer, producer_epoch=epoch)


def _state(ask, label, *producers):
    ids = [each.transactional_id for each in producers]
    ask.check(label, "describe_transactions", until=lambda answer: "Prepare" not in str(answer), transactional_ids=ids)


def init_producer_id(ask):
    def init(label, word, **fields):
        ordinary = {"transactional_id": word and ask.name(word), "transaction_timeout": 60_000}
        ask(label, until=_is_final, **ordinary | fields)

    orders = ask.topic("orders")
    known = _producer(ask, "known")
    init("idempotent", None)
    init("idempotent, whatever the timeout", None, transaction_timeout=-1)
    init("a new id", "new")
    init("an empty id", "")
    init("a known id", "known")
    for timeout_ms in -1, 0, 1, 900_000, 900_001:
        init(f"a timeout of {timeout_ms} ms", f"timeout{timeout_ms}", transaction_timeout=timeout_ms)
    _producer(ask, "open", topic=orders)
    init("while a transaction is open", "open")
    if ask.version >= 3:
        init("idempotent, with an id", None, producer_id=known.id, producer_epoch=0)
        init("an id without an epoch", "known", producer_id=known.id)
        init("an epoch without an id", "known", producer_epoch=2)
        for label, epoch in ("its own epoch", 2), ("that again", 2), ("an older epoch", 0), ("a newer epoch", 9):
            init(label, "known", producer_id=known.id, producer_epoch=epoch)
        init("another producer id", "known", producer_id=known.id + 500, producer_epoch=3)
        init("a producer id for a new id", "newer", producer_id=known.id, producer_epoch=3)


def add_partitions_to_txn(ask):
    def add(label, producer, *topics, **fields):
        named = [each.named | {"partitions": indexes} for each, *indexes in topics or [(orders, 0)]]
        ask(
            label,
            **{f"v3_and_below_{key}": each for key, each in (producer.identity() | {"topics": named} | fields).items()},
        )

    orders, producer = ask.topic("orders", partitions=2), _producer(ask, "producer")
    _wrong_producers(ask, add, producer)
    add("unknown partitions", producer, (orders, 0, 2, -1))
    add("unknown and illegal topics", producer, (orders, 0), (ask.absent, 0), (ILLEGAL, 0))
    add("no topic", producer, topics=[])
    _state(ask, "after those", producer)
    add("no partition", producer, (orders,))
    add("ordinary", producer)
    add("again, and one twice", producer, (orders, 0, 1, 1))
    _state(ask, "the outcome", producer)


def add_offsets_to_txn(ask):
    def add(label, producer, **fields):
        ask(label, **producer.identity() | {"group_id": ask.name("group")} | fields)

    producer = _producer(ask, "producer")
    _wrong_producers(ask, add, producer)
    add("ordinary", producer)
    add("again", producer)
    add("no group id", producer, group_id="")
    _state(ask, "the outcome", producer)


def end_txn(ask):
    def end(label, producer, outcome=COMMIT, **fields):
        ask(label, until=_is_final, **producer.identity() | {"committed": outcome} | fields)

    orders, flow = ask.topic("orders"), VERSION_2 if ask.version >= VERSION_2.end_txn else OLD_FLOW
    for word, outcome in ("commit", COMMIT), ("abort", ABORT):
        idle, busy = _producer(ask, f"idle-{word}", flow), _producer(ask, word, flow, orders)
        end(f"{word} with nothing written", idle, outcome)
        if outcome is COMMIT:
            _wrong_producers(ask, end, busy)
        end(word, busy, outcome)
        _state(ask, f"after {word}", idle, busy)
        end(f"{word} again", busy, outcome)
        end(f"the opposite after {word}", busy, not outcome)
        end(f"{word} under the next epoch", busy, outcome, producer_epoch=2)
    ask.check("the log", "fetch", topics=[orders.named | {"partitions": [{"partition_max_bytes": 1 << 20}]}])


def txn_offset_commit(ask):
    def commit(label, producer, member=None, *topics, **fields):
        member = member or plain
        ordinary = {"generation_id": member.generation, "topics": list(topics) or [positions(orders, 0, offset=9)]}
        ask(label, **producer.identity() | member.identity() | ordinary | fields)

    orders = ask.topic("orders", partitions=2)
    plain, stable = memberless(ask, "memberless", orders), classic(ask, "stable", "host-1")
    modern = consumer(ask, "modern", orders)
    producer = _producer(ask, "producer", VERSION_2 if ask.version >= VERSION_2.txn_offset_commit else OLD_FLOW)
    unverified = _producer(ask, "unverified", VERSION_2)
    commit("before the group was added", producer)
    for group in plain.group, stable.group, modern.group, ask.name("new"), "":
        assert producer.add_group(group) == "NONE"
    _wrong_producers(ask, commit, producer if ask.version < VERSION_2.txn_offset_commit else unverified)
    commit("ordinary", producer)
    commit("once verified, under an unknown transactional id", producer, transactional_id=ask.name("absent"))
    commit("a new group", producer, group_id=ask.name("new"))
    commit("no group id", producer, group_id="")
    commit("unknown partitions and topics", producer, plain, positions(orders, 0, 2, -1), positions(ask.absent, 0))
    commit("too much metadata", producer, plain, positions(orders, 1, metadata="x" * 4097))
    commit("no topic", producer, topics=[])
    for word, member in ("classic", stable), ("modern", modern):
        commit(f"a {word} member", producer, member)
        if ask.version >= 3:
            commit(f"a {word} outsider", producer, member, member_id="", generation_id=-1, group_instance_id=None)
            commit(f"a {word} stranger", producer, member, member_id="stranger", group_instance_id=None)
            commit(f"a {word} member of another generation", producer, member, generation_id=9)
    if ask.version >= 3:
        commit("a replaced static member", producer, stable, member_id="earlier")
        commit("a member of an unknown group", producer, stable, group_id=ask.name("new"))
    producer.finish(COMMIT)
    ask.check("what was stored", "offset_fetch", groups=[{"group_id": plain.group}])


def write_txn_markers(ask):
    def mark(label, topic=None, indexes=(0,), **fields):
        topics = [{"name": (topic or orders).name, "partition_indexes": list(indexes)}]
        ask(label, markers=[{"producer_id": producer.id, "producer_epoch": 1, "topics": topics} | fields])

    orders = ask.topic("orders")
    producer = _producer(ask, "producer", topic=orders)
    mark("an older epoch", producer_epoch=0)
    mark("an unknown topic", ask.absent)
    mark("an unknown partition", indexes=(1,))
    ask("no marker")
    mark("an abort", producer_epoch=2, transaction_version=2)
    mark("an older coordinator", producer_epoch=3, coordinator_epoch=-1)
    ask.check("the producers", "describe_producers", topics=[orders.named | {"partition_indexes": [0]}])
    mark("a commit", transaction_result=True, producer_epoch=3)
    mark("a newer coordinator", producer_epoch=3, coordinator_epoch=5)


def describe_producers(ask):
    def describe(label, topic, *indexes):
        ask(label, topics=[topic.named | {"partition_indexes": list(indexes)}])

    orders = ask.topic("orders", partitions=2)
    _producer(ask, "committed", VERSION_2, orders, COMMIT)
    _producer(ask, "open", topic=orders)
    ask.partition(orders).write(b"a", b"b", producer_id=ask.wire.producer_id(), producer_epoch=0, base_sequence=0)
    describe("ordinary, and empty", orders, 0, 1)
    describe("unknown and repeated partitions", orders, 1, 1, 2, -1)
    describe("an unknown topic", ask.absent, 0)
    describe("an illegal name", ILLEGAL, 0)
    describe("no partition", orders)
    ask("no topic")


def _of_each_state(ask):
    orders = ask.topic("orders")
    return [
        *(_producer(ask, "idle"), _producer(ask, "open", topic=orders)),
        *(_producer(ask, "committed", VERSION_2, orders, COMMIT), _producer(ask, "aborted", OLD_FLOW, orders, ABORT)),
    ]


def describe_transactions(ask):
    names = [each.transactional_id for each in _of_each_state(ask)]
    ask("of each state", transactional_ids=names)
    ask("unknown, and no id", transactional_ids=[ask.name("absent"), ""])
    ask("one twice", transactional_ids=names[:1] * 2)
    ask("none")


def list_transactions(ask):
    producers, own = _of_each_state(ask), ask.own("transaction_states", "transactional_id")
    ask("all", own)
    for states in ["Ongoing", "Empty"], ["ongoing"], ["Dead", "Nonsense", "CompleteAbort"]:
        ask(f"in the states {states}", own, state_filters=states)
    ask("by producer id", own, producer_id_filters=[producers[1].id, -1])
    if ask.version >= 1:
        for duration_ms in -2, 0, 3_600_000:
            ask(f"older than {duration_ms} ms", own, duration_filter=duration_ms)
    if ask.version >= 2:
        for pattern in ".*-(open|idle)", "open", "", "(":
            ask(f"matching {pattern}", own, transactional_id_pattern=pattern)


STORIES = [
    *(init_producer_id, add_partitions_to_txn, add_offsets_to_txn, end_txn, txn_offset_commit, write_txn_markers),
    *(describe_producers, describe_transactions, list_transactions),
]
