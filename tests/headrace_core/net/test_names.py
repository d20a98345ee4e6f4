import asyncio
import socket
import subprocess
import sys
import threading

import pytest

from headrace_core.net.names import resolve
from headrace_core.net.sockets import connect, listen


async def test_a_name_that_gets_no_answer_is_asked_for_once_and_delays_no_other(monkeypatch):
    asked, may_answer = [], threading.Event()

    def name_server(host):
        asked.append(host)
        if host == "gone":
            may_answer.wait()
        return host, [], ["127.0.0.1"]

    monkeypatch.setattr(socket, "gethostbyname_ex", name_server)
    impatient, *patient = [asyncio.create_task(resolve("gone")) for _ in range(50)]
    with listen("127.0.0.1", 0) as listener:
        await asyncio.sleep(0)
        (await connect("present", listener.getsockname()[1])).close()
    impatient.cancel()
    await asyncio.wait([impatient])
    may_answer.set()

    assert await asyncio.gather(*patient) == [["127.0.0.1"]] * len(patient)
    assert asked.count("gone") == 1


async def test_no_answer_is_remembered(monkeypatch):
    answers = iter(["127.0.0.2", "127.0.0.3"])
    monkeypatch.setattr(socket, "gethostbyname_ex", lambda host: (host, [], [next(answers)]))

    assert [await resolve("moving"), await resolve("moving")] == [["127.0.0.2"], ["127.0.0.3"]]


async def test_whoever_has_taken_over_the_address_of_a_name_is_not_talked_to(monkeypatch):
    answers = iter(["127.0.0.1", "127.0.0.3"])
    monkeypatch.setattr(socket, "gethostbyname_ex", lambda host: (host, [], [next(answers)]))

    with listen("127.0.0.1", 0) as usurper, pytest.raises(OSError, match="has moved"):
        await connect("moving", usurper.getsockname()[1])


async def test_a_name_whose_addresses_rotate_has_not_moved(monkeypatch):
    answers = iter([["127.0.0.1", "127.0.0.3"], ["127.0.0.3", "127.0.0.1"]])
    monkeypatch.setattr(socket, "gethostbyname_ex", lambda host: (host, [], next(answers)))

    with listen("127.0.0.1", 0) as listener, await connect("twice", listener.getsockname()[1]) as peer:
        assert peer.getpeername() == listener.getsockname()


async def test_a_malformed_name_fails_as_an_unknown_one_does():
    with pytest.raises(socket.gaierror):
        await resolve("two..dots")


def test_a_process_ends_while_a_lookup_hangs():
    program = """
import asyncio, socket, threading, uvloop
from headrace_core.net.sockets import connect

socket.gethostbyname_ex = lambda host: threading.Event().wait()
uvloop.run(asyncio.wait_for(connect("localhost", 1), 0.01))
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)

    assert ended.stderr.endswith("TimeoutError\n")
