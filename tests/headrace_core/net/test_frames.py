import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from headrace_core.buffers import FileRange
from headrace_core.disk import LocalDisk
from headrace_core.net.inbox import BadFrame, Buffers, Inbox
from headrace_core.net.outbox import Outbox
from headrace_core.net.pool import BufferPool


def feed(inbox, data, step=1 << 30):
    while data:
        space = inbox.space()
        count = min(len(space), len(data), step)
        space[:count], data = data[:count], data[count:]
        inbox.received(count)


@given(st.lists(st.sampled_from([0, 1, 3, 65_531, 65_532, 65_533, 700_000]), max_size=5), st.integers(999, 100_000))
def test_frames_come_out_whole_however_the_bytes_arrive(sizes, step):
    frames = [bytes([number + 1]) * size for number, size in enumerate(sizes)]
    inbox = Inbox(Buffers(), 1 << 20)

    feed(inbox, memoryview(b"".join(len(frame).to_bytes(4) + frame for frame in frames)), step)

    assert [bytes(frame.view) for frame in iter(inbox.take, None)] == frames
    assert not inbox.within_frame()


def test_a_size_prefix_alone_gets_little_memory():
    inbox = Inbox(Buffers(), 100 << 20)

    feed(inbox, (100 << 20).to_bytes(4))

    assert len(inbox.space()) <= 128 << 10


def test_a_frame_over_the_limit_is_refused_at_its_prefix():
    with pytest.raises(BadFrame):
        feed(Inbox(Buffers(), 10), (11).to_bytes(4))


def test_a_buffer_is_reused_only_when_no_view_of_it_is_left():
    pool = BufferPool()
    first = pool.take(100_000)
    buffer, view = first.buffer, first.part(5, 10).view
    del first

    assert pool.take(100_000).buffer is not buffer
    del view
    assert pool.take(100_000).buffer is buffer


def test_memory_and_file_ranges_leave_in_order_through_a_small_socket(tmp_path):
    content = bytes(range(256)) * 4000
    file = LocalDisk().open(tmp_path / "file", create=True)
    file.write(0, [content])
    outbox, received = Outbox(), bytearray()
    outbox.add([b"head", FileRange(file, 7, 900_000), b"", FileRange(file, 1, 20), memoryview(content)])
    (tmp_path / "file").unlink()
    del file
    sender, receiver = socket.socketpair()
    with sender, receiver:
        sender.setblocking(False)
        while outbox.waiting_bytes:
            outbox.write_to(sender)
            received += receiver.recv(50_000)
        sender.close()
        received += receiver.makefile("rb").read()

    assert received == b"head" + content[7:900_007] + content[1:21] + content
