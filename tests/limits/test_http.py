"""HTTP input past each limit, to a process under a memory cap."""

import contextlib
import gzip
import socket
from collections import Counter
from urllib.parse import urlsplit

import psutil
import pytest

from benchmarks.testbed import Headrace, Topics, wait_until
from tests.conftest import SETTINGS
from tests.http.client import JSON, LINES, Http
from tests.limits.conftest import HEADROOM_BYTES

MAX_BODY_BYTES = 8 << 20
LINE = b'"' + b"x" * 1021 + b'"\n'
LARGEST_BODY = LINE * (MAX_BODY_BYTES // len(LINE))
TOO_LARGE = 41301, f"A body has at most {MAX_BODY_BYTES} bytes."
NO_ROOM = 42901, "Other uploads have used up 'http.uploads.max.bytes'."


@pytest.fixture
def http(capped):
    with Http(capped.http) as connection:
        yield connection


@pytest.fixture
def topic(capped, name):
    Topics(capped.bootstrap).create(name)
    return name


def announce(http, topic, size):
    http.connection.putrequest("POST", f"/topics/{topic}")
    http.connection.putheader("Content-Type", LINES)
    http.connection.putheader("Content-Length", str(size))
    http.connection.endheaders()


def test_a_body_that_announces_too_much_is_refused_before_it_is_sent(http, topic):
    announce(http, topic, 1 << 40)

    assert http.receive().problem == TOO_LARGE


def test_a_body_in_chunks_is_refused_once_it_is_too_large(http, topic):
    http.send("POST", f"/topics/{topic}", iter([LARGEST_BODY, LINE]), {"Content-Type": LINES})

    assert http.receive().problem == TOO_LARGE


def test_a_body_that_expands_past_the_cap_is_refused(http, topic):
    bomb = gzip.compress(LARGEST_BODY) * (2 * HEADROOM_BYTES // MAX_BODY_BYTES)

    assert http.post(topic, bomb, LINES, **{"Content-Encoding": "gzip"}).problem == TOO_LARGE


def test_too_many_records_and_too_large_a_one_are_refused(http, topic):
    many = b'{"records": [%s{}]}' % (b"{}," * 2_000_000)

    assert "at most 50000 records" in http.post(topic, many, JSON).problem[1]
    assert "the topic allows 1048588" in http.post(topic, [{"value": "x" * (1 << 20)}]).problem[1]
    assert http.values(topic) == []


@pytest.mark.parametrize("query", ["count=10001", "wait_ms=30001"])
def test_a_read_cannot_ask_for_more(http, topic, query):
    assert "is a number from" in http.fetch(topic, query).problem[1]


@pytest.mark.parametrize("headers", [b"A: " + b"x" * 8200 + b"\r\n", b"A: b\r\n" * 200], ids=["long", "many"])
def test_headers_past_their_limits_are_refused(capped, headers):
    address = urlsplit(capped.http)
    with socket.create_connection((address.hostname, address.port), 30) as connection:
        connection.sendall(b"GET /topics HTTP/1.1\r\nHost: a\r\n" + headers + b"\r\n")

        assert connection.recv(100).split()[1] == b"400"


def test_a_form_of_the_console_is_refused_past_its_limit(capped):
    with Http(capped.console) as console:
        console.send("POST", "/confirm", bytes(2 << 20), {"Content-Type": "application/x-www-form-urlencoded"})

        assert console.connection.getresponse().status == 413


def test_unfinished_uploads_beyond_the_cap_are_refused_and_only_the_others_are_stored(capped, http, topic):
    with contextlib.ExitStack() as stack:
        callers = [stack.enter_context(Http(capped.http)) for _ in range(HEADROOM_BYTES // MAX_BODY_BYTES + 16)]
        for each in callers:
            announce(each, topic, MAX_BODY_BYTES)
            each.connection.send(memoryview(LARGEST_BODY)[:-1])
        for each in callers:
            each.connection.send(LARGEST_BODY[-1:])
        answers = [each.receive() for each in callers]

    statuses = Counter(each.status for each in answers)
    assert statuses.keys() == {200, 429}
    assert {(each.problem, each.headers["Retry-After"]) for each in answers if each.status == 429} == {(NO_ROOM, "1")}
    assert http.post(topic, LARGEST_BODY, LINES).places[0] == (0, statuses[200] * LARGEST_BODY.count(b"\n"))


def test_stalled_uploads_give_way_to_one_that_moves(capped, http, topic):
    with contextlib.ExitStack() as stack:
        stalled = [stack.enter_context(Http(capped.http)) for _ in range(7)]
        for each in stalled:
            announce(each, topic, MAX_BODY_BYTES)
            each.connection.send(memoryview(LARGEST_BODY)[:-1])

        wait_until(lambda: http.post(topic, LARGEST_BODY, LINES).status == 200, "room for an upload")

        assert stalled[0].receive().problem == NO_ROOM


@pytest.fixture
def paged(tmp_path):
    """A new process, with a topic whose first page takes all the room for answers."""
    with Headrace(tmp_path / "data", settings=SETTINGS | {"queued.max.response.bytes": 1 << 20}) as cluster:
        Topics(cluster.bootstrap).create("pages")
        with Http(cluster.http) as http:
            assert http.post("pages", LINE * 1000, LINES).status == 200
        yield cluster
    assert "Traceback" not in cluster.log_text()


def test_the_head_of_a_large_answer_has_no_body(capped, http, topic):
    assert http.post(topic, LINE * 1000, LINES).status == 200
    address = urlsplit(capped.http)
    request = f"HEAD /topics/{topic}/partitions/0/records HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"
    with socket.create_connection((address.hostname, address.port), 30) as caller, caller.makefile("rb") as answer:
        caller.sendall(request.encode())

        head, _, body = answer.read().partition(b"\r\n\r\n")

    assert (head.split()[1], body) == (b"200", b"")


def test_callers_that_stay_after_a_large_answer_do_not_hold_it(paged):
    process = psutil.Process(paged.processes[0].pid)
    with contextlib.ExitStack() as stack:
        before_bytes = process.memory_info().rss
        for _ in range(100):
            assert len(stack.enter_context(Http(paged.http)).values("pages", "count=1000")) == 1000

        assert process.memory_info().rss - before_bytes < 50 << 20


def read_beside_a_stalled_caller(url, http, refusals):
    """Returns once the gateway has closed that caller's connection."""
    address = urlsplit(url)

    def has_given_way():
        if (answer := http.fetch("pages", "count=1000")).status != 200:
            refusals.add((answer.problem, answer.headers["Retry-After"]))
        try:
            stalled.sendall(b"GET /topics/pages/partitions/0/records?count=1000 HTTP/1.1\r\nHost: a\r\n\r\n" * 5)
        except ConnectionError:
            return True
        return False

    with socket.create_connection((address.hostname, address.port), 30) as stalled:
        wait_until(has_given_way, "the stalled caller to give way")
    return refusals


def test_unread_answers_hold_up_other_reads_only_until_they_give_way(paged):
    refusals = set()
    with Http(paged.http) as http:
        wait_until(lambda: read_beside_a_stalled_caller(paged.http, http, refusals), "a refusal")

        assert refusals == {((42901, "Unread answers have used up 'queued.max.response.bytes'."), "1")}
        assert len(http.values("pages", "count=1000")) == 1000
