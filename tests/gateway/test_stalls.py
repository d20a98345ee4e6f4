"""Clients that stop halfway hold only so much memory."""

import contextlib
import time

import pytest

from benchmarks.testbed import Headrace, wait_until
from tests.batches import build_batch
from tests.wire import PartitionWire, Wire, encode, request_of

MB = 1_000_000


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    settings = {"connections.max.stalled.bytes": 3 * MB, "message.max.bytes": 10 * MB}
    # A gateway of its own has the records in memory, where one beside the broker would send them from the file.
    with Headrace(tmp_path_factory.mktemp("stalls") / "data", separate=True, settings=settings) as cluster:
        yield cluster


def closings(cluster):
    return cluster.log_text().count("it has stalled with")


def test_the_largest_half_sent_requests_are_dropped_and_a_slow_one_is_served(cluster):
    with PartitionWire.created(cluster.bootstrap, "orders") as slow, contextlib.ExitStack() as clients:
        data = [{"name": "orders", "partition_data": [{"index": 0, "records": build_batch([bytes(9 * MB)])}]}]
        frame = encode(request_of("produce", acks=0, topic_data=data))
        small, *large = (clients.enter_context(Wire(cluster.bootstrap)) for _ in range(3))
        slow.socket.sendall(frame[: 5 * MB])
        for client, size in (small, 2 * MB), *((each, 4 * MB) for each in large):
            client.socket.sendall(frame[:size])
        sent = 5 * MB

        while closings(cluster) < 2:
            sent += slow.socket.send(frame[sent : sent + 10_000])
            time.sleep(0.05)
            assert sent < len(frame)
        slow.socket.sendall(frame[sent:])
        small.socket.sendall(frame[2 * MB :])

        wait_until(lambda: slow.list_offset(-1).offset == 2, "both of the others to be stored")
        assert closings(cluster) == 2


def test_a_consumer_that_does_not_read_is_dropped(cluster):
    with PartitionWire.created(cluster.bootstrap, "backlog") as partition:
        for _ in range(5):
            partition.write(bytes(9 * MB))
        before = closings(cluster)

        partition.send_fetch(0, partition_max_bytes=50 * MB, max_bytes=50 * MB)

        wait_until(lambda: closings(cluster) == before + 1, "the connection to be closed")
