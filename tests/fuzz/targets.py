"""Each parser of ours, with sound inputs to start from. A target raises if it gets an answer that is not allowed."""

import asyncio
import socket
import struct
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from crc32c import crc32c
from kafka.errors import CorruptRecordError

from gateway.dispatch import open_request
from gateway.protocol.header import read_request_header
from gateway.protocol.reader import MalformedRequest, Reader
from headrace_core.buffers import Slice
from headrace_core.disk import read_file
from headrace_core.errors import CannotStart, Refusal, Unavailable
from headrace_core.generated.data_plane_pb2 import AppendRequest
from headrace_core.generated.lane_pb2 import LaneRefusal
from headrace_core.journal.entry import Entry
from headrace_core.net.inbox import Buffers
from headrace_core.records.validation import check_framing, check_records, recompress
from headrace_core.rpc.lane_link import LaneLink
from metadata_quorum.raft.journal import Journal
from tests.batches import CODECS, TIMESTAMP_MS, Record, build_batch, end_offset_of, read_records
from tests.data_plane.log import fixtures as logs
from tests.gateway.protocol import oracle
from tests.simulation import loop
from tests.simulation.disk import SimulatedDisk

MAX_INPUT_BYTES = 4096
_EXPANDED_BYTES = 1 << 20
_AS_SENT, _AS_LZ4 = logs.config(), logs.config(compression_type="lz4")
_RECORDS = [Record(b"value", b"key", (("traceparent", b"00-1"), ("other", None))), Record(None), Record(b"x" * 200)]
_BUFFERS = Buffers()
_EDIT = struct.Struct(">BBHB")  # A file, what is done to it, where, and with what.
_QUORUM = Path("/quorum")


class Target(NamedTuple):
    run: Callable[[bytes], None]
    seeds: Callable[[], Iterable[bytes]]


def parse_request(data):
    reader = Reader(Slice.copy_of(data))
    with suppress(MalformedRequest):
        open_request(read_request_header(reader), reader)


def _requests():
    for api, version in oracle.API_VERSIONS:
        yield oracle.kio_request(oracle.full_message(oracle.request_schema(api, version)))


def check_batch(data):
    """The length and the CRC are made right, or no change would get past them. kafka-python must read what passes."""
    if len(data) > 21:
        data = data[:8] + (len(data) - 12).to_bytes(4) + data[12:17] + crc32c(data[21:]).to_bytes(4) + data[21:]
    try:
        batch = check_framing(Slice.copy_of(data), MAX_INPUT_BYTES)
        check_records(batch, _AS_SENT, TIMESTAMP_MS, _EXPANDED_BYTES)
        copy = recompress(batch, _AS_LZ4, _EXPANDED_BYTES)
    except Refusal:
        return
    try:
        for each in batch, copy:
            assert [record.offset for record in read_records(each.data.view)] == list(range(batch.record_count))
    except CorruptRecordError as error:
        if "UnicodeDecodeError" not in str(error):  # A header's name is not checked to be UTF-8.
            raise


def read_lane(data):
    async def receive_all(peer):
        with closing(LaneLink(peer, _BUFFERS, AppendRequest)) as link, suppress(Unavailable, Refusal):
            while True:
                await link.receive()

    ours, theirs = socket.socketpair()
    with theirs:
        theirs.sendall(data)
    _real_loop().run_until_complete(receive_all(ours))


def _lane_streams():
    message = AppendRequest(metadata_offset=7).SerializeToString()
    refusal = LaneRefusal(error_code=6).SerializeToString()
    frame = struct.pack(">ii", 4 + len(message) + 7, len(message)) + message + b"records"
    return frame * 2, frame + struct.pack(">ii", 4 + len(refusal), -1) + refusal


def recover_log(data):
    """The input says how to damage a log's files. What recovery keeps is right or refused, and it takes writes."""

    async def recover(disk):
        try:
            log = await logs.open_log(disk)
        except CannotStart:
            return
        end_offset = log.end_offset
        for offset in range(log.start_offset, end_offset, 3):
            with suppress(Refusal):
                if batches := await log.reader.read_cold(offset, end_offset, 1, True):
                    assert offset < end_offset_of(batches) <= end_offset
                    assert all(each.value == b"%d" % each.offset for each in read_records(batches))
        with suppress(Refusal):
            await log.reader.find_timestamp(7, end_offset)
        assert logs.append(log, [b"more"], leader_epoch=2**31 - 1).base_offset == end_offset

    loop.run(recover(_damaged(_log_files(), data)))


@cache
def _log_files():
    """Three segments with a checkpoint, and a tail after it."""

    async def write():
        for numbers in range(12), range(12, 16):
            store = await logs.open_store(disk)
            log = logs.orders(store, segment_bytes=350, index_interval_bytes=100)
            for n in numbers:
                logs.append(log, [b"%d" % n], leader_epoch=n // 5, timestamp_ms=n, **logs.sequenced(n))
            if numbers.start == 0:
                await store.close()

    disk = SimulatedDisk()
    loop.run(write())
    return _files_in(disk, logs.DIRECTORY)


def recover_journal(data):
    """Likewise. The journal is refused, or is as it was after some sync."""
    files, states = _journal_files()
    with suppress(CannotStart):
        assert _state_of(Journal(_damaged(files, data), _QUORUM, 1, [1, 2, 3])) in states


@cache
def _journal_files():
    disk = SimulatedDisk()
    journal = Journal(disk, _QUORUM, 1, [1, 2, 3])
    states = [_state_of(journal)]
    for journal.term in range(1, 6):
        if journal.term == 4:
            journal.truncate(journal.last_index - 1)
        for _ in range(journal.term % 3 + 1):
            journal.append(Entry(b"command", journal.last_index + 1, journal.term))
        journal.write()
        states.append(_state_of(journal))
    return _files_in(disk, _QUORUM), states


def _state_of(journal):
    return journal.term, list(journal.entries(1, journal.last_index))


def _files_in(disk, directory):
    return {directory / name: read_file(disk, directory / name) for name in sorted(disk.names(directory))}


def _damaged(files, edits):
    contents = [bytearray(each) for each in files.values()]
    for number, kind, position, value in _EDIT.iter_unpack(edits[: min(len(edits), 40) // _EDIT.size * _EDIT.size]):
        if (content := contents[number % len(contents)]) is not None:
            at = position % (len(content) + 1)
            match kind % 6:
                case 0:
                    content[at : at + 1] = [value]
                case 1:
                    content[at : at + value] = bytes(value)
                case 2:
                    del content[at:]
                case 3:
                    content += content[at : at + value]
                case 4:
                    content[at : at + 4] = [value] * 4
                case 5:
                    contents[number % len(contents)] = None
    disk = SimulatedDisk()
    disk.make_directory(next(iter(files)).parent)
    for path, content in zip(files, contents, strict=True):
        if content is not None:
            disk.open(path, create=True).write(0, [content])
    return disk


def _edits():
    return [b"", *(_EDIT.pack(number, kind, 90, 255) for number in range(12) for kind in range(6))]


@cache
def _real_loop():
    return asyncio.new_event_loop()


TARGETS = {
    "requests": Target(parse_request, _requests),
    "batches": Target(check_batch, lambda: [build_batch(_RECORDS, codec=each) for each in CODECS]),
    "lane": Target(read_lane, _lane_streams),
    "segments": Target(recover_log, _edits),
    "journal": Target(recover_journal, _edits),
}
