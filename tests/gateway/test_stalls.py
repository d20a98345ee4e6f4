"""Clients that stop halfway hold only so much memory."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.testbed import Headrace, wait_until
from tests.batches import build_batch
from tests.wire import PartitionWire, Wire, encode, request_of, values_of

MB = 1_000_000


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    settings = {"queued.max.request.bytes": 20 * MB, "queued.max.response.bytes": 2 * MB, "message.max.bytes": 30 * MB}
    # A gateway of its own has the records in memory, where one beside the broker would send them from the file.
    with Headrace(tmp_path_factory.mktemp("stalls") / "data", separate=True, settings=settings) as cluster:
        yield cluster


def closings(cluster):
    return cluster.log_text().count("it has stalled with")


def frame_for(topic, size):
    data = [{"name": topic, "partition_data": [{"index": 0, "records": build_batch([bytes(size)])}]}]
    return encode(request_of("produce", acks=0, topic_data=data))


def test_a_half_sent_request_is_dropped_once_its_room_is_needed_and_a_slow_one_is_served(cluster):
    frame, before = frame_for("orders", 9 * MB), closings(cluster)
    with PartitionWire.created(cluster.bootstrap, "orders") as waiting, Wire(cluster.bootstrap) as slow:
        with Wire(cluster.bootstrap) as stalled, ThreadPoolExecutor() as pool:
            for client in slow, stalled:
                client.socket.sendall(frame[:1000])
            waiting.call("describe_cluster")  # The gateway has read both.
            written, sent = pool.submit(waiting.write, bytes(9 * MB)), 1000

            while not written.done() and sent < 8 * MB:
                sent += slow.socket.send(frame[sent : sent + 25_000])
                time.sleep(0.05)

            assert closings(cluster) == before + 1
            assert not stalled.read_frame()
        slow.socket.sendall(frame[sent:])
        wait_until(lambda: waiting.list_offset(-1).offset == 2, "both of the others to be stored")


def test_more_large_requests_than_fit_at_once_are_all_stored_though_their_clients_leave(cluster):
    frames = [frame_for("flood", size) for size in (70_000, MB, 25 * MB)]

    def send(frame):
        with Wire(cluster.bootstrap) as client:
            client.socket.sendall(frame)

    with PartitionWire.created(cluster.bootstrap, "flood") as partition, ThreadPoolExecutor(43) as pool:
        list(pool.map(send, [frames[0] * 10, frames[1] * 3] * 20 + [frames[2]] * 3))

        wait_until(lambda: partition.list_offset(-1).offset == 263, "every request to be stored")


def test_a_request_behind_a_long_poll_takes_no_room_until_it_can_start(cluster):
    before = closings(cluster)
    with PartitionWire.created(cluster.bootstrap, "polled") as polling, ThreadPoolExecutor() as pool:
        polling.send_fetch(0, max_wait=100_000, min_bytes=1)
        sending = pool.submit(polling.socket.sendall, frame_for("polled", 19 * MB))

        with PartitionWire(cluster.bootstrap, "polled") as other:
            assert other.write(bytes(19 * MB)) == 0
            assert len(values_of(polling.receive_fetched())) == 1
            sending.result()
            wait_until(lambda: other.list_offset(-1).offset == 2, "the request behind the poll to be stored")
    assert closings(cluster) == before


def test_a_consumer_that_does_not_read_is_dropped(cluster):
    with PartitionWire.created(cluster.bootstrap, "backlog") as partition:
        partition.write(bytes(25 * MB))
        before = closings(cluster)

        partition.send_fetch(0)

        wait_until(lambda: closings(cluster) == before + 1, "the connection to be closed")


def test_a_fetch_returns_no_more_than_the_gateway_has_room_for(cluster):
    with PartitionWire.created(cluster.bootstrap, "shares") as partition:
        for _ in range(10):
            partition.write(bytes(MB // 2))

        fetched = partition.fetch(0, partition_max_bytes=50 * MB, max_bytes=50 * MB)

        assert len(values_of(fetched)) == 2
