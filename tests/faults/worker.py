"""A worker of the pipeline on confluent-kafka, which speaks the old flow of transactions. `workers.py` runs it."""

import argparse
import contextlib
import os
import random
import sys
import threading
import time
import uuid

from confluent_kafka import KafkaException, Producer

from examples.copier import NEVER_STUCK, TIMEOUT_S, Source, requires_abort, retry

_QUICK_TO_RETURN = {"reconnect.backoff.max.ms": 200, "retry.backoff.max.ms": 200, "log_level": 0}
_QUICK_TO_RETURN["topic.metadata.refresh.interval.ms"] = 10_000


class _Pretender(Producer):
    """Uses no transaction: it commits offsets once its writes are in, and an abort takes nothing back."""

    def __init__(self, config, source):
        super().__init__(config)
        self._source = source

    def _do_nothing(self, *arguments):
        pass

    init_transactions = begin_transaction = send_offsets_to_transaction = abort_transaction = _do_nothing

    def commit_transaction(self, timeout):
        self._source._consumer.commit(offsets=self._source.offsets(), asynchronous=False)


def _note(*words):
    os.write(sys.stdout.fileno(), " ".join(words).encode() + b"\n")


def _work(options):
    cluster = {"bootstrap.servers": options.bootstrap} | _QUICK_TO_RETURN
    member = {"group.id": options.group, "session.timeout.ms": options.session_ms, "heartbeat.interval.ms": 300}
    member |= {"max.poll.interval.ms": 5 * options.session_ms, "fetch.error.backoff.ms": 50}
    with contextlib.closing(Source(options.source, cluster | member)) as source:
        transactional = {"transactional.id": options.name, "transaction.timeout.ms": options.transaction_ms}
        producer = _Pretender(cluster, source) if options.pretend else Producer(cluster | NEVER_STUCK | transactional)
        retry(lambda: producer.init_transactions(TIMEOUT_S))
        while True:
            if batch := source.next_batch():
                _transact(source, batch, producer, options)


def _transact(source, batch, producer, options):
    transaction, is_doomed = uuid.uuid4().hex[:12], random.random() < options.abort_share
    producer.begin_transaction()
    _note("doomed" if is_doomed else "began", transaction)
    try:
        for each in batch:
            value = f"{each.value().decode()} {transaction} {len(batch)}"
            producer.produce(options.target, value, partition=each.partition())
        producer.flush()
        time.sleep(random.uniform(0, options.dwell_ms / 1000))
        retry(lambda: producer.send_offsets_to_transaction(source.offsets(), source.membership, TIMEOUT_S))
        time.sleep(random.uniform(0, options.dwell_ms / 1000))
        if not is_doomed:
            retry(lambda: producer.commit_transaction(TIMEOUT_S))
            _note("committed", transaction)
            return
    except KafkaException as failure:
        if not requires_abort(failure.args[0]):
            raise
        _note("error", failure.args[0].name())
    retry(lambda: producer.abort_transaction(TIMEOUT_S))
    _note("aborted", transaction)
    source.rewind()


def _exit_with_parent():
    sys.stdin.read()
    os._exit(0)


def main():
    parser = argparse.ArgumentParser()
    for text in "bootstrap", "source", "target", "group", "name":
        parser.add_argument(text)
    for number in "session_ms", "transaction_ms", "dwell_ms":
        parser.add_argument(number, type=int)
    parser.add_argument("abort_share", type=float)
    parser.add_argument("--pretend", action="store_true")
    options = parser.parse_args()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    while True:
        try:
            _work(options)
        except KafkaException as failure:  # A timeout fences the producer. New clients are as good as a new process.
            _note("error", failure.args[0].name())
            print(failure, file=sys.stderr)
            time.sleep(0.1)


if __name__ == "__main__":
    main()
