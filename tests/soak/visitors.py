"""Clients that come, do one thing and go: over HTTP, as a group of one, or rudely."""

import contextlib
import http.client
import itertools
import socket
import struct
import time

from confluent_kafka import Consumer, KafkaException

from benchmarks.testbed import Topics
from tests.faults.traffic import QUICK_TO_RETURN
from tests.history import Anomaly
from tests.http.client import Http
from tests.soak.chore import Chore
from tests.soak.lasting import RETAINED

_API_VERSIONS = struct.pack(">ihhih", 10, 18, 0, 1, -1)
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)
_VISIT_S = 10


class HttpVisits(Chore):
    """What one gateway acknowledges, the next must have at those offsets."""

    period_s, unit = 0.25, "records over HTTP"

    def __init__(self, bootstrap, http_addresses, topic):
        super().__init__()
        Topics(bootstrap).create(topic, 1, 3, RETAINED)
        self._topic, self._numbers = topic, itertools.count()
        urls = [f"http://{each}" for each in http_addresses]
        self._routes = itertools.pairwise(itertools.cycle(urls))

    def step(self):
        values = list(itertools.islice(self._numbers, 20))
        first, second = next(self._routes)
        with contextlib.suppress(OSError, http.client.HTTPException), Http(first) as writer, Http(second) as reader:
            written = writer.post(self._topic, [{"value": each} for each in values])
            assert written.status in {200, 503}, written.body
            if written.status == 200 and not any(each.get("error") for each in written.body["offsets"]):
                offsets = [offset for _, offset in written.places]
                return self._read_back(reader, dict(zip(offsets, values, strict=True)))
        return 0

    def _read_back(self, reader, written):
        answer = reader.fetch(self._topic, f"offset={min(written)}&count={len(written)}&wait_ms=1000")
        assert answer.status in {200, 503}, answer.body
        records = answer.body.get("records", [])
        for each in records:
            if written.get(each["offset"]) != each["value"]:
                raise Anomaly("false offset", f"{self._topic} has {each}, and acknowledged {written}")
        return len(records)


class PassingGroups(Chore):
    """Each has a new name and commits once, so only expiry keeps them from piling up."""

    period_s, unit = 2, "passing groups"

    def __init__(self, bootstrap, topic):
        super().__init__()
        self._config = {"bootstrap.servers": bootstrap, "enable.auto.commit": False} | QUICK_TO_RETURN
        self._topic, self._turns = topic, enumerate(itertools.cycle(["classic", "consumer"]))

    def step(self):
        number, protocol = next(self._turns)
        group = {"group.id": f"passing-{number}", "group.protocol": protocol, "client.id": f"passing-{number}"}
        with contextlib.closing(Consumer(self._config | group)) as consumer, contextlib.suppress(KafkaException):
            consumer.subscribe([self._topic])
            if (message := consumer.poll(_VISIT_S)) is not None and not message.error():
                consumer.commit(message, asynchronous=False)
                return 1
        return 0


class RudeConnections(Chore):
    """Each sends a request, half of one or nothing, and is closed or reset without reading."""

    period_s, unit = 0.1, "rude connections"

    def __init__(self, bootstrap, http_addresses):
        super().__init__()
        targets = [(each, _API_VERSIONS) for each in bootstrap.split(",")]
        upload = (
            b"POST /topics/none HTTP/1.1\r\nHost: a\r\nContent-Type: application/jsonl\r\nContent-Length: 9\r\n\r\n1"
        )
        targets += [(each, upload) for each in http_addresses]
        self._turns = itertools.cycle(itertools.product([False, True], [0, 0.5, 1], targets))

    def step(self):
        resets, share, (address, request) = next(self._turns)
        host, _, port = address.rpartition(":")
        with contextlib.suppress(OSError), socket.create_connection((host, int(port)), _VISIT_S) as connection:
            if resets:
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
            connection.sendall(request[: int(len(request) * share)])
            time.sleep(self.period_s / 2)  # So that the gateway has begun with it.
            return 1
        return 0
