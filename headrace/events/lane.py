"""One librdkafka producer for one cluster, with a buffer and threads of its own, so that it can stall nobody else."""

import logging
import threading
import time
from collections.abc import Mapping, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from headrace.events.buffer import Buffer, Event
from headrace.events.ledger import Ledger
from headrace.events.steering import Steering

_TURN_S = 0.005
_EVENTS_PER_TURN = 1000
_LOOK_INTERVAL_S = 1.0
_ANY_PARTITION = -1
_GIVEN_BACK = KafkaError._PURGE_QUEUE, KafkaError._FATAL
_IN_DOUBT = KafkaError._PURGE_INFLIGHT, KafkaError._MSG_TIMED_OUT, KafkaError.REQUEST_TIMED_OUT
# The buffer is the only bound, and an event stays in it for as long as it takes.
_OWN_CONFIG = {
    "queue.buffering.max.messages": 0,
    "queue.buffering.max.kbytes": 2**31 - 1,
    "message.timeout.ms": 0,
    "partitioner": "murmur2_random",
    "reconnect.backoff.max.ms": 1000,
    "allow.auto.create.topics": False,
}

log = logging.getLogger("headrace.events")


@dataclass(frozen=True)
class Destination:
    cluster: str
    bootstrap: str
    acks: str


@dataclass(frozen=True)
class Tuning:
    buffer_bytes: int
    linger_ms: int
    stick_ms: int
    config: Mapping[str, Any]


def new_producer(destination: Destination, tuning: Tuning) -> Producer:
    """Raises `KafkaException`."""
    config = {"bootstrap.servers": destination.bootstrap, "linger.ms": tuning.linger_ms, "acks": destination.acks}
    config |= {"enable.idempotence": destination.acks == "all"}
    return Producer({**_OWN_CONFIG, **config, **tuning.config}, logger=log)


class Lane:
    def __init__(self, destination: Destination, topics: Set[str], tuning: Tuning, ledger: Ledger) -> None:
        self.buffer = Buffer(tuning.buffer_bytes)
        self.topics = topics
        self.is_broken = False
        self._ledger = ledger
        self._steering = Steering(tuning.stick_ms / 1000, Random())
        self._producer = new_producer(destination, tuning)
        self._given_back: list[Event] = []
        self._is_over = threading.Event()
        self._sender = threading.Thread(target=self._keep_sending, name=f"events-{destination.cluster}", daemon=True)
        self._sender.start()
        threading.Thread(target=self._keep_looking, name=f"leaders-{destination.cluster}", daemon=True).start()

    def end(self) -> list[Event]:
        """Returns the events that librdkafka gives back. Those that it never had are still in the buffer.

        It does not tell which of them it had sent over a connection that then broke, so any may be stored.
        """
        self._is_over.set()
        self._sender.join()
        while len(self._producer) > 0:
            self._producer.purge(blocking=False)  # It would keep the GIL while it waits, even for a name server.
            self._serve_outcomes(_TURN_S)
        return self._given_back

    def _keep_sending(self) -> None:
        waiting = self.buffer.waiting
        while not self._is_over.is_set() and not self.is_broken:
            now_s = time.monotonic()
            for _ in range(min(len(waiting), _EVENTS_PER_TURN)):
                self._hand_over(waiting.popleft(), now_s)
            self._serve_outcomes(0 if waiting else _TURN_S)

    def _serve_outcomes(self, timeout_s: float) -> None:
        try:
            self._producer.poll(timeout_s)
        except KafkaException as fatal:
            log.warning("A producer is being replaced: %s", fatal.args[0].str())
            self.is_broken = True

    def _hand_over(self, event: Event, now_s: float) -> None:
        chosen = self._steering.choose(event.topic, now_s) if event.key is None else None
        partition, leader = chosen or (_ANY_PARTITION, None)
        if leader is not None:
            self._steering.note_sent(leader, now_s)
        settle = partial(self._settle, event, leader, now_s)
        try:
            self._producer.produce(event.topic, event.value, event.key, partition, on_delivery=settle)
        except KafkaException as refusal:
            settle(refusal.args[0], None)
        except BufferError:  # The application has given librdkafka a bound of its own.
            settle(KafkaError(KafkaError._QUEUE_FULL), None)

    def _settle(
        self, event: Event, leader: int | None, sent_s: float, error: KafkaError | None, _: Message | None
    ) -> None:
        self.buffer.release(event)
        if leader is not None:
            self._steering.note_answer(leader, sent_s, time.monotonic())
        if error is None:
            self._ledger.note("acknowledged")
        elif error.code() in _GIVEN_BACK:
            self._given_back.append(event)
        elif error.code() in _IN_DOUBT:
            self._ledger.note_unknown(event.topic)
        else:
            self._ledger.note_dropped(event.topic, error.name())

    def _keep_looking(self) -> None:
        while not self._is_over.is_set():
            for topic in self.topics:
                with suppress(KafkaException):  # The last answer holds.
                    listed = self._producer.list_topics(topic, _LOOK_INTERVAL_S).topics[topic].partitions
                    leaders = [partition.leader for _, partition in sorted(listed.items())]
                    self._steering.leaders = {**self._steering.leaders, topic: leaders}
            self._is_over.wait(_LOOK_INTERVAL_S)
