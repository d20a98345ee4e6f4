"""Whatever one client sends, the others are served and the process lives."""

import contextlib
import socket
import struct

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from benchmarks.testbed import Headrace, wait_until
from gateway.dispatch import APIS
from tests.batches import build_batch
from tests.gateway.protocol.oracle import API_VERSIONS, codec, messages, request_schema
from tests.wire import PartitionWire, Wire, encode, error_of, request_of


def framed(content):
    return len(content).to_bytes(4) + content


def header(key, version):
    return struct.pack(">hhih", key, version, 1, -1)


BAD_FRAMES = {
    "oversized": ((101 << 20).to_bytes(4), "announces a frame of 105906176 bytes"),
    "negative size": (b"\xff\xff\xff\xff", "announces a frame of 4294967295 bytes"),
    "HTTP": (b"GET / HTTP/1.1\r\n\r\n", "b'GET '"),
    "empty": (framed(b""), ""),
    "unknown API": (framed(header(999, 0)), "API key 999 is not served"),
    "unknown version": (framed(header(3, 99)), "METADATA is served in versions 0 to 13, not 99"),
    "count beyond the frame": (
        framed(header(3, 1) + b"\x7f\xff\xff\xff"),
        "METADATA request of version 1 is malformed",
    ),
    "cut short": (framed(header(3, 1) + bytes(4))[:-2], "ended in the middle of a frame"),
}
SERVED = [(api, version) for api, version in API_VERSIONS if version <= APIS[codec(api).API_KEY].max_version]


@pytest.fixture(scope="module")
def victim(tmp_path_factory):
    with Headrace(tmp_path_factory.mktemp("victim") / "data") as cluster:
        with Wire(cluster.bootstrap) as wire:
            wire.create("existing")
        yield cluster
    assert "Traceback" not in cluster.log_text()


@pytest.mark.parametrize("fault", BAD_FRAMES)
def test_a_bad_frame_closes_only_its_connection_with_one_log_line(cluster, fault):
    frame, cause = BAD_FRAMES[fault]
    with Wire(cluster.bootstrap) as bystander, Wire(cluster.bootstrap) as culprit:
        culprit.socket.sendall(frame)
        if fault == "cut short":
            culprit.socket.shutdown(socket.SHUT_WR)

        assert culprit.read_frame() == b""
        assert bystander.addresses()
    (line,) = [line for line in cluster.log_text().splitlines() if f"{culprit.source}:" in line]
    assert cause in line


def test_a_request_may_arrive_a_byte_at_a_time(cluster):
    with Wire(cluster.bootstrap) as wire:
        wire.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in encode(request_of("metadata", topics=[]), correlation_id=5):
            wire.socket.send(bytes([byte]))

        assert wire.read_frame().startswith((5).to_bytes(4))


@pytest.mark.parametrize(("api", "version"), SERVED)
@settings(max_examples=10, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_any_well_formed_request_leaves_the_server_serving(victim, api, version, data):
    with Wire(victim.bootstrap) as wire, Wire(victim.bootstrap) as bystander:
        wire.socket.sendall(encode(data.draw(messages(request_schema(api, version)))))
        if api not in ("fetch", "produce"):  # These may rightly stay silent.
            assert wire.read_frame()

        assert error_of(bystander.describe("existing")) == "NONE"


@settings(max_examples=300, deadline=None, derandomize=True)
@given(data=st.data())
def test_a_damaged_request_leaves_the_server_serving(victim, data):
    parts = [{"index": 0, "records": build_batch([b"a", b"b"], codec=data.draw(st.sampled_from(["none", "lz4"])))}]
    wanted = [{"partition": 0, "partition_index": 0, "partition_max_bytes": 1000}]
    topics = [{"name": "existing", "topic": "existing", "partition_data": parts, "partitions": wanted}]
    api = data.draw(st.sampled_from(["produce", "fetch", "list_offsets", "offset_for_leader_epoch"]))
    frame = bytearray(encode(request_of(api, acks=1, max_wait=0, topic_data=topics, topics=topics)))
    for _ in range(data.draw(st.integers(1, 4))):
        frame[data.draw(st.integers(4, len(frame) - 1))] = data.draw(st.sampled_from([0, 1, 0x7F, 0x80, 0xFF]))

    with Wire(victim.bootstrap) as wire, PartitionWire(victim.bootstrap, "existing") as bystander:
        wire.socket.sendall(frame)

        assert bystander.write(b"good") >= 0


def test_an_idle_connection_is_closed(tmp_path):
    with (
        Headrace(tmp_path / "data", settings={"connections.max.idle.ms": 200}) as cluster,
        Wire(cluster.bootstrap) as wire,
    ):
        assert wire.read_frame() == b""


def test_a_client_that_never_reads_is_held_back(cluster):
    flood = encode(request_of("api_versions", 2)) * 10_000
    with Wire(cluster.bootstrap) as flooder, Wire(cluster.bootstrap) as bystander:
        flooder.socket.settimeout(1)

        def is_held_back():
            with contextlib.suppress(TimeoutError):
                flooder.socket.sendall(flood)
                return False
            return True

        wait_until(is_held_back, "the server to stop reading")
        assert bystander.addresses()


def test_records_sent_behind_another_request_are_stored_though_the_client_leaves(cluster, name):
    with Wire(cluster.bootstrap) as wire:
        wire.create(name)
        parts = [{"index": 0, "records": build_batch([b"farewell"])}]
        produce = request_of("produce", acks=0, topic_data=[{"name": name, "partition_data": parts}])

        wire.socket.sendall(encode(request_of("metadata", topics=[])) + encode(produce))
        wire.socket.shutdown(socket.SHUT_WR)

        with PartitionWire(cluster.bootstrap, name) as partition:
            wait_until(lambda: partition.values() == [b"farewell"], "the record")


def test_connections_leave_descriptors_for_the_logs(tmp_path):
    with Headrace(tmp_path / "data", open_files=128) as cluster, contextlib.ExitStack() as held:
        wire = held.enter_context(Wire(cluster.bootstrap))
        wire.create("orders")
        partition = held.enter_context(PartitionWire(cluster.bootstrap, "orders"))

        crowd = [held.enter_context(Wire(cluster.bootstrap)) for _ in range(150)]

        assert crowd[-1].read_frame() == b""
        assert partition.write(b"first") == 0
        assert error_of(wire.create("more")) == "NONE"
    assert "leaves room for 64 connections" in cluster.log_text()


def test_fetched_records_never_pass_through_the_process(tmp_path):
    with Headrace(tmp_path / "data") as cluster, Wire(cluster.bootstrap) as wire:
        wire.create("orders")
        with PartitionWire(cluster.bootstrap, "orders") as partition:
            for _ in range(15):
                partition.write(bytes(1_000_000))
            (segment,) = cluster.directory.rglob("*.log")
            partition.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)

            partition.send_fetch(0, partition_max_bytes=20 << 20, max_bytes=20 << 20)
            assert partition.socket.recv(1, socket.MSG_PEEK)
            with segment.open("r+b") as file:  # A copy made when the response began would not show this.
                file.seek(-2, 2)
                file.write(b"!")

            assert partition.receive_fetched().records[-2:] == b"!\0"
