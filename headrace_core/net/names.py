"""Looks up host names, so that one which gets no answer delays neither another name nor the end of the process.

A container's name goes with it, and the question then travels to a name server that may stay silent for many seconds.
uvloop has two threads for all lookups, queues the rest, and waits for every one of them when it closes.
"""

import asyncio
import socket
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from ipaddress import ip_address

_SHARED_FOR_S = 1.0
"""Callers share a lookup that is under way, which bounds the threads. An older one may predate the name's return."""

_latest: dict[str, tuple[float, Future[list[str]]]] = {}


async def resolve(host: str) -> list[str]:
    """The IPv4 addresses that a name has now. An address stands for itself."""
    with suppress(ValueError):
        ip_address(host)
        return [host]
    begun_s, lookup = _latest.get(host, (0.0, None))
    if lookup is None or lookup.done() or time.monotonic() - begun_s > _SHARED_FOR_S:
        lookup = Future()
        lookup.set_running_or_notify_cancel()  # So that one caller's cancellation is not everybody's.
        _latest[host] = time.monotonic(), lookup
        threading.Thread(target=_look_up, args=(host, lookup), daemon=True).start()
    return await asyncio.wrap_future(lookup)


def _look_up(host: str, lookup: Future[list[str]]) -> None:
    try:
        lookup.set_result(socket.gethostbyname_ex(host)[2])
    except OSError as error:
        lookup.set_exception(error)
    except UnicodeError:
        lookup.set_exception(socket.gaierror(socket.EAI_NONAME, "The name is malformed"))
