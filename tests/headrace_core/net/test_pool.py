import tracemalloc

import pytest

from headrace_core.net.pool import BufferPool

MIB = 1 << 20


@pytest.fixture
def held_mib():
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[0] // MIB
    tracemalloc.stop()


def test_the_buffers_of_a_burst_are_let_go_once_it_is_over(held_mib):
    pool = BufferPool()
    burst = [pool.take(MIB) for _ in range(8)]
    first = burst[0].buffer
    burst.clear()
    pool.shrink()
    assert held_mib() == 8

    pool.take(MIB)
    pool.shrink()

    assert held_mib() == 1
    assert pool.take(MIB).buffer is first


def test_a_buffer_that_is_let_go_in_use_keeps_its_content_and_frees_its_place():
    pool = BufferPool(max_bytes=MIB)
    in_use = pool.take(MIB)
    in_use.view[:4] = b"kept"
    pool.shrink()
    pool.shrink()

    successor = pool.take(MIB).buffer
    successor[:4] = b"next"

    assert in_use.view[:4] == b"kept"
    assert pool.take(MIB).buffer is successor
