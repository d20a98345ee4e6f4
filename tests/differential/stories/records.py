"""Writing, finding, reading and trimming records."""

from tests.batches import CODECS, TIMESTAMP_MS, Record, build_batch, wrap_records
from tests.differential.conversation import ILLEGAL
from tests.transactions import ABORT, COMMIT, VERSION_2, TransactionalProducer, last_stable_offset
from tests.wire import READ_COMMITTED, wait_until

_FAR_FUTURE_MS = 4_000_000_000_000


def produce(ask):
    def send(label, records, topic=None, index=0, acks=-1, timeout=20_000, **fields):
        data = [(topic or orders).named | {"partition_data": [{"index": index, "records": records}]}]
        ask(label, acks=acks, timeout=timeout, topic_data=data, **fields)

    orders, batch = ask.topic("orders"), build_batch([b"a", b"b"])
    send("ordinary", batch)
    send("acks=1", batch, acks=1)
    for acks in 2, -2:
        send(f"acks={acks}", batch, acks=acks)
    send("acks=0, refused", batch, ask.absent, acks=0)
    send("a negative timeout", batch, timeout=-1)
    for codec in CODECS:
        send(
            f"compressed with {codec}", build_batch([b"c"], codec=codec), ask.topic(codec) if codec == "zstd" else None
        )
    send("an unknown topic", batch, ask.absent)
    send("an illegal name, or no id", batch, ILLEGAL)
    for index in 1, -1:
        send(f"partition {index}", batch, index=index)
    ask("no topic", acks=-1, topic_data=[])
    ask("no partition", acks=-1, topic_data=[orders.named])
    _malformed_batches(send, batch)
    _batches_against_settings(ask, send)
    _idempotent_batches(ask, send)
    ask.check("what was stored", "fetch", topics=[_wanted(orders, 0)])


def _malformed_batches(send, batch):
    """Null is not among them, since Kafka never answers that."""
    send("no bytes", b"")
    send("a few bytes", batch[:11])
    send("cut short", batch[:-1])
    send("two batches", batch * 2)
    send("a wrong checksum", batch[:-1] + b"?")
    for magic in 1, 3:
        send(f"magic {magic}", build_batch([b"a"], magic=magic))
    send("no records", wrap_records(b"", record_count=0))
    send("fewer records than it says", build_batch([b"a"], record_count=2))
    send("more records than it says", build_batch([b"a", b"b"], record_count=1))
    send("a wrong last offset", build_batch([b"a"], last_offset_delta=4))
    send("a base offset", build_batch([b"a"], base_offset=7))
    send("a control batch", build_batch([b"a"], control=True))
    send("an unknown codec", wrap_records(b"junk", codec_id=5))
    send("junk for gzip", wrap_records(b"junk", codec_id=1))
    send("the broker's own timestamp type", build_batch([b"a"], log_append_time=True))


def _batches_against_settings(ask, send):
    configs = {"cleanup.policy": "compact", "max.message.bytes": "200", "message.timestamp.type": "LogAppendTime"}
    strict = ask.topic("strict", configs=configs)
    send("stamped by the broker", build_batch([Record(b"v", b"k")]), strict)
    send("no key, on a compacted topic", build_batch([Record(b"v", b"k"), b"a", b"b"]), strict)
    send("too large", build_batch([Record(bytes(200), b"k")]), strict)
    send("far in the future", build_batch([b"a", b"b"], timestamps=[TIMESTAMP_MS, _FAR_FUTURE_MS]))
    send("no timestamp", build_batch([b"a"], timestamp_ms=-1), ask.topic("untimed"))
    send("a wrong maximum timestamp", build_batch([b"a"], max_timestamp=5))


def _idempotent_batches(ask, send):
    def batch(sequence, epoch=1, **header):
        return build_batch([b"i"], producer_id=producer_id, producer_epoch=epoch, base_sequence=sequence, **header)

    producer_id, topic = ask.wire.producer_id(), ask.topic("idempotent")
    for label, (sequence, epoch) in {
        "the first of a producer": (0, 1),
        "the next": (1, 1),
        "a repeat": (0, 1),
        "a gap": (5, 1),
        "a negative sequence": (-1, 1),
        "an older epoch": (2, 0),
        "a newer epoch that skips": (2, 2),
        "a newer epoch": (0, 2),
    }.items():
        send(label, batch(sequence, epoch), topic)
    send("an unknown producer that skips", batch(3), ask.topic("unvisited"))
    send("transactional, without an id", batch(1, 2, transactional=True), topic)


def _wanted(topic, offset, index=0, max_bytes=1 << 20, **fields):
    partition = {"partition": index, "fetch_offset": offset, "partition_max_bytes": max_bytes} | fields
    return topic.named | {"partitions": [partition]}


def _filled(ask):
    """Offsets 2 to 5 are left, of which 4 has the greatest timestamp."""
    orders = ask.topic("orders", partitions=2)
    partition = ask.partition(orders)
    for values, delays_ms in ([b"a", b"b"], [0, 10]), ([b"c", b"d"], [20, 30]), ([b"e", b"f"], [50, 40]):
        partition.write(*values, timestamps=[TIMESTAMP_MS + each for each in delays_ms])
    partition.trim(2)
    return orders


def _with_transactions(ask):
    """One aborted, one committed and one open."""
    topic = ask.topic("transacted")
    partition = ask.partition(topic)
    producer = ask.enter_context(TransactionalProducer(ask.bootstrap, ask.name("producer"), VERSION_2))
    producer.init()
    for value, outcome in (b"aborted", ABORT), (b"committed", COMMIT):
        producer.write(partition, value)
        producer.finish(outcome)
    producer.write(partition, b"open")
    wait_until(lambda: last_stable_offset(partition) == 4, "the markers")
    return topic


def fetch(ask):
    def read(label, *topics, **fields):
        return ask(label, **{"max_wait": 0, "topics": list(topics)} | fields)

    orders = _filled(ask)
    for offset in -1, 1, 2, 3, 6, 7:
        read(f"at offset {offset}", _wanted(orders, offset))
    read("an empty partition", _wanted(orders, 0, 1))
    read("after a wait", _wanted(orders, 4), max_wait=20, min_bytes=1 << 20)
    read("negative waits", _wanted(orders, 6), max_wait=-1, min_bytes=-1)
    for limit in -1, 0, 1, 100:
        read(f"{limit} bytes of the partition", _wanted(orders, 2, max_bytes=limit))
        read(f"{limit} bytes in all", _wanted(orders, 2), max_bytes=limit)
    read("an unknown topic", _wanted(ask.absent, 0))
    read("an illegal name, or no id", _wanted(ILLEGAL, 0))
    read("unknown partitions", _wanted(orders, 0, 2), _wanted(orders, 0, -1))
    read("a partition twice", _wanted(orders, 2), _wanted(orders, 4))
    read("no topic")
    read("no partition", orders.named)
    read("an unknown isolation level", _wanted(orders, 4), isolation_level=2)
    read("committed, with no transactions", _wanted(orders, 4), isolation_level=READ_COMMITTED)
    read("committed, of an unknown topic", _wanted(ask.absent, 0), isolation_level=READ_COMMITTED)
    transacted = _with_transactions(ask)
    for offset in 0, 2, 4, 5:
        read(f"committed, at offset {offset}", _wanted(transacted, offset), isolation_level=READ_COMMITTED)
    read("uncommitted", _wanted(transacted, 4))
    zstd = ask.topic("zstd", configs={"compression.type": "zstd"})
    ask.partition(zstd).write(b"z")
    read("a topic that asks for zstd", _wanted(zstd, 0))
    if ask.version >= 7:
        _fetch_sessions(ask, read, orders)
    if ask.version >= 9:
        for epoch in -2, 0, 1:
            read(f"leader epoch {epoch}", _wanted(orders, 4, current_leader_epoch=epoch))
    if ask.version >= 11:
        read("from a rack", _wanted(orders, 4), rack_id="elsewhere")
    if ask.version >= 12:
        for offset, epoch in (4, 0), (9, 0), (4, 3):
            read(f"at offset {offset} after epoch {epoch}", _wanted(orders, offset, last_fetched_epoch=epoch))


def _fetch_sessions(ask, read, orders):
    session_id = read("a new session", _wanted(orders, 6), _wanted(orders, 0, 1), session_epoch=0)["session_id"]
    read("nothing new", session_id=session_id, session_epoch=1)
    ask.partition(orders, 1).write(b"new")
    read("something new", session_id=session_id, session_epoch=2)
    read("a stale epoch", session_id=session_id, session_epoch=1)
    forgotten = [orders.named | {"partitions": [1]}]
    read("forgotten", _wanted(ask.absent, 0), session_id=session_id, session_epoch=3, forgotten_topics_data=forgotten)
    read("closed", session_id=session_id, session_epoch=-1)
    read("an unknown session", session_id=session_id, session_epoch=4)
    read("an epoch without a session", session_epoch=1)
    read("a session of nothing", session_epoch=0)


def list_offsets(ask):
    def find(label, timestamp, topic=None, indexes=(0,), epoch=-1, **fields):
        wanted = [{"partition_index": each, "timestamp": timestamp, "current_leader_epoch": epoch} for each in indexes]
        ask(label, **{"replica_id": -1, "topics": [{"name": (topic or orders).name, "partitions": wanted}]} | fields)

    orders = _filled(ask)
    for special in range(-1, -8, -1):
        find(f"timestamp {special}", special, indexes=(0, 1))
    find("timestamp 0", 0, indexes=(0, 1))
    for delay_ms in 25, 30, 35, 45, 51:
        find(f"after {delay_ms} ms", TIMESTAMP_MS + delay_ms)
    find("an unknown topic", -1, ask.absent)
    find("an illegal name", -1, ILLEGAL)
    find("unknown partitions", -1, indexes=(2, -1))
    find("a partition twice", -1, indexes=(0, 0))
    find("no partition", -1, indexes=())
    ask("no topic", replica_id=-1)
    if ask.version >= 2:
        transacted = _with_transactions(ask)
        find("the stable end", -1, transacted, isolation_level=READ_COMMITTED)
        find("the end, with a transaction open", -1, transacted)
        find("an unknown isolation level", -1, isolation_level=2)
    if ask.version >= 4:
        for epoch in -2, 0, 1:
            find(f"leader epoch {epoch}", -1, epoch=epoch)


def offset_for_leader_epoch(ask):
    def find(label, epoch, topic=None, indexes=(0,), current=-1):
        wanted = [{"partition": each, "leader_epoch": epoch, "current_leader_epoch": current} for each in indexes]
        ask(label, replica_id=-1, topics=[(topic or orders).named | {"partitions": wanted}])

    orders = _filled(ask)
    for epoch in -2, -1, 0, 1:
        find(f"epoch {epoch}", epoch, indexes=(0, 1))
        find(f"under epoch {epoch}", 0, current=epoch)
    find("an unknown topic", 0, ask.absent)
    find("unknown and repeated partitions", 0, indexes=(0, 0, 2, -1))
    find("no partition", 0, indexes=())
    ask("no topic")


def delete_records(ask):
    def trim(label, offset, topic=None, indexes=(0,)):
        wanted = [{"partition_index": each, "offset": offset} for each in indexes]
        ask(label, topics=[{"name": (topic or orders).name, "partitions": wanted}])

    orders = _filled(ask)
    for offset in -2, 7, 1, 3, -1, 6:
        trim(f"to offset {offset}", offset)
    trim("an empty partition", 0, indexes=(1,))
    trim("a compacted topic", 0, ask.topic("compacted", configs={"cleanup.policy": "compact"}))
    trim("an unknown topic", 0, ask.absent)
    trim("unknown and repeated partitions", 0, indexes=(0, 0, 2, -1))
    trim("no partition", 0, indexes=())
    ask("no topic")


STORIES = [produce, fetch, list_offsets, offset_for_leader_epoch, delete_records]
