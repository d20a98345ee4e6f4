"""Copies one topic to another exactly once, however often it is killed.

    python examples/copier.py --from orders --to orders-copy --group copiers --id copier-1

Each batch of copies is committed in one transaction with the offsets of its originals. Copiers of one group share the
work. Each needs an id of its own, which it keeps across restarts: starting fences whoever had that id before, and
settles the transaction that it left open.
"""

import argparse
import contextlib
import logging
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

BATCH_RECORDS = 500
TIMEOUT_S = 5
# If the broker that librdkafka last took for the group's coordinator has died, `send_offsets_to_transaction` waits for
# some connection to open or close, whatever its timeout. Closing idle ones ends that wait.
NEVER_STUCK = {"connections.max.idle.ms": 2000}
TRANSIENT = KafkaError._TIMED_OUT, KafkaError.NOT_COORDINATOR, KafkaError.COORDINATOR_NOT_AVAILABLE
T = TypeVar("T")

stopping = threading.Event()


def retry(call: Callable[[], T]) -> T:
    """Repeats a call whose outcome is still open. Giving up is safe too: the next start settles it."""
    while True:
        try:
            return call()
        except KafkaException as failure:
            error = failure.args[0]
            is_transient = error.retriable() or error.code() in TRANSIENT
            if stopping.is_set() or error.txn_requires_abort() or error.fatal() or not is_transient:
                raise
            logging.warning("Trying again: %s", error.str())


class Source:
    """A member of the group that commits nothing by itself."""

    def __init__(self, topic: str, config: dict[str, Any]) -> None:
        exact = {"isolation.level": "read_committed", "enable.auto.commit": False, "auto.offset.reset": "earliest"}
        self._consumer = Consumer(config | exact)
        self._consumer.subscribe([topic], on_assign=self._start_over)
        self._topic = topic
        self._batch: list[Message] = []
        self._sought: set[int] = set()

    def _start_over(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        # After a rebalance every partition is read from its committed offset again.
        self._batch.clear()
        self._sought.clear()
        # The group refuses offsets under an old generation, so a copier that has lost its partitions cannot commit.
        self.membership = consumer.consumer_group_metadata()

    def next_batch(self) -> list[Message]:
        self._batch = []
        while len(self._batch) < BATCH_RECORDS:
            message = self._consumer.poll(0 if self._batch else 0.2)
            if message is None:
                break
            if (error := message.error()) is None:
                self._take(message)
            elif error.code() == KafkaError._FATAL:
                raise KafkaException(error)
            else:
                logging.warning("While reading: %s", error.str())
        return self._batch

    def _take(self, message: Message) -> None:
        # If librdkafka loses a partition while it looks up where that begins, it reads on unseen, and may deliver those
        # records when the partition comes back. So a partition's first record only shows that it can be sought.
        if (index := cast(int, message.partition())) in self._sought:
            self._batch.append(message)
        else:
            self._seek_committed([TopicPartition(self._topic, index)])

    def _seek_committed(self, partitions: list[TopicPartition]) -> None:
        for committed in retry(lambda: self._consumer.committed(partitions, TIMEOUT_S)):
            if committed.error:
                raise KafkaException(committed.error)
            offset = committed.offset if committed.offset >= 0 else OFFSET_BEGINNING
            self._consumer.seek(TopicPartition(self._topic, committed.partition, offset))
            self._sought.add(committed.partition)

    def offsets(self) -> list[TopicPartition]:
        """Where the batch ends in each of its partitions."""
        ends = {each.partition(): each.offset() for each in self._batch}
        return [TopicPartition(self._topic, cast(int, index), cast(int, last) + 1) for index, last in ends.items()]

    def rewind(self) -> None:
        if self._batch:
            self._seek_committed(self.offsets())

    def close(self) -> None:
        self._consumer.close()


def requires_abort(error: KafkaError) -> bool:
    # `produce` reports a transaction that has already failed as a wrong state.
    return error.txn_requires_abort() or error.code() == KafkaError._STATE


def copy_batch(source: Source, producer: Producer, topic: str) -> None:
    if not (batch := source.next_batch()):
        return
    producer.begin_transaction()
    try:
        for message in batch:
            producer.produce(topic, message.value(), message.key(), headers=message.headers())
        retry(lambda: producer.send_offsets_to_transaction(source.offsets(), source.membership, TIMEOUT_S))
        retry(lambda: producer.commit_transaction(TIMEOUT_S))
    except KafkaException as failure:
        if not requires_abort(failure.args[0]):
            raise
        logging.warning("Aborting: %s", failure.args[0].str())
        retry(lambda: producer.abort_transaction(TIMEOUT_S))
        source.rewind()
    producer.poll(0)  # Frees the reports of delivery.


def main() -> None:
    parser = argparse.ArgumentParser(description="Copies one topic to another exactly once.")
    parser.add_argument("--bootstrap", default="127.0.0.1:9092", help="default: %(default)s")
    parser.add_argument("--from", dest="source", required=True, metavar="TOPIC")
    parser.add_argument("--to", dest="target", required=True, metavar="TOPIC")
    parser.add_argument("--group", default="copiers", help="default: %(default)s")
    parser.add_argument("--id", default="copier-1", help="unique to this copier (default: %(default)s)")
    options = parser.parse_args()
    for stop in signal.SIGINT, signal.SIGTERM:
        signal.signal(stop, lambda *_: stopping.set())

    cluster = {"bootstrap.servers": options.bootstrap}
    # With an instance id, a restarted copier has its partitions back without waiting for its old session to end.
    member = {"group.id": options.group, "group.instance.id": options.id}
    producer = Producer(cluster | NEVER_STUCK | {"transactional.id": options.id})
    try:
        retry(lambda: producer.init_transactions(TIMEOUT_S))
        with contextlib.closing(Source(options.source, cluster | member)) as source:
            while not stopping.is_set():
                copy_batch(source, producer, options.target)
    except KafkaException as failure:  # Above all, being fenced. Carrying on would fence the successor in turn.
        sys.exit(f"{options.id} cannot go on: {failure.args[0].str()}")


if __name__ == "__main__":
    main()
