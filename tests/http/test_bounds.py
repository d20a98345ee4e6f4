"""What one request can cost a gateway, in memory and in time."""

import contextlib
import tracemalloc

import pytest
from aiohttp.test_utils import make_mocked_request

from gateway.http.bodies import BINARY, JSON, LINES, MAX_RECORDS, read_body
from gateway.http.problems import Problem
from gateway.http.server import _explain

SIZE = 4 << 20


@pytest.mark.parametrize(
    ("content_type", "form", "filling"),
    [
        (JSON, b'{"records": [%s{}]}', b"{},"),
        (BINARY, b'{"records": [%s{}]}', b"{},"),
        (JSON, b'{"records": [{"key": [%s0]}]}', b"[],"),
        (LINES, b"%s", b"\r"),
    ],
)
def test_a_body_of_tiny_parts_takes_little_more_memory_than_its_bytes(content_type, form, filling):
    content = form % (filling * (SIZE // len(filling)))

    tracemalloc.start()
    with contextlib.suppress(Problem):
        read_body(content_type, content)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert peak < 5 * SIZE


def test_only_records_count_towards_their_limit():
    def body_of(count):
        return b'{"records": [%s]}' % b",".join([b'{"value": {"a": "{"}}'] * count)

    assert len(read_body(JSON, body_of(MAX_RECORDS)).records) == MAX_RECORDS
    with pytest.raises(Problem, match="at most 50000 records"):
        read_body(JSON, body_of(MAX_RECORDS + 1))


async def test_a_request_that_runs_out_of_time_is_not_told_that_nothing_is_stored():
    async def write_for_too_long(request):
        raise TimeoutError

    response = await _explain(make_mocked_request("POST", "/topics/t"), write_for_too_long)

    assert (response.status, b"may be stored" in response.body) == (503, True)
