"""The producer that an application holds. It follows the pipeline's directory, and hands each event to a lane."""

import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from os import PathLike
from typing import Any, Self

import msgspec
from confluent_kafka import KafkaException
from opentelemetry.metrics import MeterProvider

from headrace.events.buffer import Buffer, Event
from headrace.events.lane import Destination, Lane, Tuning, log, new_producer
from headrace.events.ledger import Counts, Ledger
from headrace_core.pipeline.directory import POLL_S, Directory, DirectoryStore
from headrace_core.pipeline.errors import PipelineFailed

_PARTING_S = 2.0  # For a cluster that a topic has left to answer what it has been sent.
_CHECK_S = 0.01


class EventProducer:
    """Any thread may use it. Create it after a `fork`, not before."""

    def __init__(
        self,
        store: str | PathLike[str],
        *,
        store_options: str = "",
        buffer_bytes: int = 64 << 20,
        linger_ms: int = 100,
        stick_ms: int = 100,
        config: Mapping[str, Any] | None = None,
        meter_provider: MeterProvider | None = None,
    ) -> None:
        """`store` is the pipeline's. `buffer_bytes` holds for each cluster and `acks`, and `config` is for librdkafka.

        It connects to nothing itself. Raises `ValueError` for an argument that cannot work.
        """
        self._tuning = Tuning(buffer_bytes, linger_ms, stick_ms, config or {})
        try:
            self._store = DirectoryStore(str(store), store_options)
            for acks in "all", "1":
                new_producer(
                    Destination("", "", acks), Tuning(0, linger_ms, 0, {**self._tuning.config, "log_level": 0})
                )
        except (PipelineFailed, KafkaException) as error:
            raise ValueError(str(error)) from None
        self._ledger = Ledger(meter_provider)
        self._lock = threading.Lock()  # Nothing waits while it is held.
        self._lanes: dict[Destination, Lane] = {}
        self._buffers: dict[str, Buffer] = {}  # By topic.
        self._unrouted = Buffer(buffer_bytes)
        self._is_closed = threading.Event()
        self._follower = threading.Thread(target=self._follow, name="events-directory", daemon=True)
        self._follower.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def send(self, topic: str, event: Mapping[str, Any], key: str | bytes | None = None) -> bool:
        """Returns at once, with False if it has dropped the event. Raises `TypeError` if that cannot be JSON.

        The event gets an `event_id` and an `event_time`, unless it has its own.
        """
        if not isinstance(key, str | bytes | None):
            raise TypeError(f"a key is str or bytes, not {type(key).__name__}")
        stamped = {"event_id": uuid.uuid4().hex, "event_time": datetime.now(UTC), **event}
        ready = Event(topic, key.encode() if isinstance(key, str) else key, msgspec.json.encode(stamped))
        self._ledger.note("sent")
        with self._lock:
            is_closed = self._is_closed.is_set()
            if not is_closed and self._buffers.get(topic, self._unrouted).offer(ready):
                return True
        self._ledger.note_dropped(topic, "closed" if is_closed else "full")
        return False

    def counts(self) -> Counts:
        return self._ledger.counts()

    def cluster_of(self, topic: str) -> str | None:
        """The one that its events go to just now, if that is known."""
        return next(
            (to.cluster for to, lane in list(self._lanes.items()) if lane.buffer is self._buffers.get(topic)), None
        )

    def flush(self, timeout_s: float = 10) -> bool:
        """Waits, and returns whether every event has an outcome."""
        return _wait_until(lambda: self.counts().pending == 0, timeout_s)

    def close(self, timeout_s: float = 10) -> None:
        """What has no outcome after a `flush` is dropped, or unknown."""
        if self._is_closed.is_set():
            return
        self.flush(timeout_s)
        with self._lock:
            self._is_closed.set()
        self._follower.join()
        for event in [each for lane in self._lanes.values() for each in lane.end()]:
            self._ledger.note_unknown(event.topic)
        for buffer in self._unrouted, *(lane.buffer for lane in self._lanes.values()):
            for event in buffer.take_all():
                self._ledger.note_dropped(event.topic, "closed")

    def _follow(self) -> None:
        """While the store is away, the last directory holds."""
        directory, complaint = Directory(), ""
        while not self._is_closed.is_set():
            try:
                directory, complaint = self._store.read(), ""
            except PipelineFailed as failure:
                if complaint != (complaint := str(failure)):
                    log.warning("%s", complaint)
            self._route_by(directory)
            self._is_closed.wait(POLL_S)

    def _route_by(self, directory: Directory) -> None:
        """librdkafka can only give back all that it holds, so a lane that loses a topic is replaced."""
        wanted = defaultdict[Destination, set[str]](set)
        for name, each in directory.topics.items():
            wanted[Destination(each.cluster, directory.clusters[each.cluster], each.tier.preset.acks)].add(name)
        parting = [lane for to, lane in self._lanes.items() if lane.is_broken or lane.topics - wanted.get(to, set())]
        self._lanes = {to: lane for to, lane in self._lanes.items() if lane not in parting}
        buffers: dict[str, Buffer] = {}
        for destination, topics in wanted.items():
            if destination not in self._lanes:
                self._lanes[destination] = Lane(destination, topics, self._tuning, self._ledger)
            self._lanes[destination].topics = topics
            buffers |= dict.fromkeys(topics, self._lanes[destination].buffer)
        with self._lock:
            has_changed, self._buffers = buffers != self._buffers, buffers
        self._place_again(self._unrouted.take_all() if has_changed else [])
        _wait_until(lambda: not any(lane.buffer.held_bytes for lane in parting), _PARTING_S)
        for lane in parting:
            self._place_again(lane.end() + lane.buffer.take_all())

    def _place_again(self, events: list[Event]) -> None:
        """They were accepted, so they are not dropped now, even if the buffer then holds too much for a while."""
        for each in events:
            self._buffers.get(each.topic, self._unrouted).offer(each, is_forced=True)


def _wait_until(condition: Callable[[], bool], timeout_s: float) -> bool:
    deadline = time.monotonic() + timeout_s
    while not condition() and time.monotonic() < deadline:
        time.sleep(_CHECK_S)
    return condition()
