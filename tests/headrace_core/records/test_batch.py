import struct

from hypothesis import given
from hypothesis import strategies as st

from headrace_core.buffers import Slice
from headrace_core.records.batch import Batch
from tests.batches import build_batch, read_records, wrap_records


def signed(bits):
    return st.integers(-(1 << bits - 1), (1 << bits - 1) - 1)


def inside_a_buffer(data):
    return Batch(Slice(bytearray(b"before" + data + b"after"), 6, 6 + len(data)))


@given(
    st.fixed_dictionaries(
        dict.fromkeys(["base_offset", "base_timestamp", "max_timestamp", "producer_id"], signed(64))
        | dict.fromkeys(["leader_epoch", "last_offset_delta", "base_sequence", "record_count"], signed(32))
        | {"producer_epoch": signed(16)}
    ),
    st.integers(0, 7),
    st.tuples(st.booleans(), st.booleans(), st.booleans()),
)
def test_every_header_field_is_read_over_its_whole_range(fields, codec_id, flags):
    named_flags = dict(zip(["log_append_time", "transactional", "control"], flags, strict=True))
    batch = inside_a_buffer(wrap_records(b"body", codec_id=codec_id, **named_flags, **fields))

    assert {name: getattr(batch, name) for name in fields} == fields
    assert (batch.size, batch.magic, batch.codec) == (65, 2, codec_id)
    assert (batch.has_log_append_time, batch.is_transactional, batch.is_control) == flags
    assert batch.has_valid_crc()


@given(signed(64), signed(32))
def test_offset_and_epoch_are_patched_without_touching_anything_else(base_offset, leader_epoch):
    data = build_batch([b"a"])
    batch = inside_a_buffer(data)
    batch.set_base_offset(base_offset)
    batch.set_leader_epoch(leader_epoch)

    patched = struct.pack(">q", base_offset) + data[8:12] + struct.pack(">i", leader_epoch) + data[16:]
    assert batch.data.buffer == b"before" + patched + b"after"


def test_a_new_timestamp_comes_with_a_new_crc():
    batch = inside_a_buffer(build_batch([b"a", b"b"], codec="gzip"))
    batch.set_max_timestamp(1234, log_append_time=True)

    assert [record.timestamp for record in read_records(batch.data.view)] == [1234, 1234]
