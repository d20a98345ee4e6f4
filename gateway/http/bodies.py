"""Reads the records in the body of a POST. No I/O."""

import itertools
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

import cramjam
import msgspec

from gateway.http.problems import MALFORMED, TOO_LARGE, UNKNOWN_TYPE, Problem

MAX_RECORDS = 50_000
JSON = "application/vnd.kafka.json.v2+json"
BINARY = "application/vnd.kafka.binary.v2+json"
LINES = "application/jsonl"

_MAX_RESPELLED_KEY_BYTES = 16_384  # As Python's objects, JSON can take thirty times its size.
_NULL = msgspec.Raw(b"null")
_IN_A_RECORD = re.compile(r"(.*) - at `\$\.records\[(\d+)\]\.?(\w*)`", re.DOTALL)
_AT_A_BYTE = re.compile(r"(.*) \(byte (\d+)\)", re.DOTALL)
_UNREADABLE = msgspec.MsgspecError, RecursionError

_Record = TypeVar("_Record")


class Record(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    key: bytes | None = None
    value: bytes | None = None
    partition: int | None = None


class _JsonRecord(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    key: msgspec.Raw = _NULL
    value: msgspec.Raw = _NULL
    partition: int | None = None


class _Envelope(msgspec.Struct, Generic[_Record], forbid_unknown_fields=True):
    records: list[_Record]
    # A client that serializes a whole request of the REST Proxy sends these as null.
    key_schema: None = None
    key_schema_id: None = None
    value_schema: None = None
    value_schema_id: None = None


@dataclass(frozen=True)
class Body:
    records: list[Record]
    name_of: Callable[[int], str] = "records[{}]".format
    """As its sender would look for the record with that index."""


def expand(content_encoding: str, content: bytes, max_bytes: int) -> bytes:
    """aiohttp would take a gzip stream that is cut short for a whole one. Raises a `Problem`."""
    if content_encoding != "gzip":
        raise Problem(UNKNOWN_TYPE, "The Content-Encoding must be gzip, or absent.")
    try:
        return bytes(cramjam.gzip.decompress(content, max_output_size=max_bytes))
    except cramjam.OutputLimitExceededError:
        raise Problem(TOO_LARGE, f"A body has at most {max_bytes} bytes.") from None
    except cramjam.DecompressionError as error:
        raise Problem(MALFORMED, f"The body is not a whole gzip stream: {error}.") from None


def read_body(content_type: str, content: bytes) -> Body:
    """Raises a `Problem`."""
    if (read := _READERS.get(content_type)) is None:
        raise Problem(UNKNOWN_TYPE, f"The Content-Type must be {JSON}, {BINARY} or {LINES}.")
    try:
        body = read(content.decode("utf-8-sig").encode())
    except UnicodeDecodeError as error:
        raise Problem(MALFORMED, f"{_place(error.object, error.start)}: the body is not UTF-8.") from None
    if not body.records:
        raise Problem(MALFORMED, "The body has no records.")
    return body


def _read_json(content: bytes) -> Body:
    """A value loses only its white space. A key is spelled as Jackson would, since its bytes choose the partition."""
    records = []
    for index, each in enumerate(_open(_JSON_DECODER, content)):
        try:
            key = None if each.key == _NULL else _respelled(each.key)
            records.append(Record(key, None if each.value == _NULL else _compact(each.value), each.partition))
        except _UNREADABLE as error:
            raise Problem(MALFORMED, f"records[{index}]: {error}.") from None
    return Body(records)


def _read_binary(content: bytes) -> Body:
    return Body(_open(_BINARY_DECODER, content))


def _read_lines(content: bytes) -> Body:
    _check_count(max(content.count(b"\n"), content.count(b"\r")) // 2)  # Even if every other line is blank.
    lines = [(number, line) for number, line in enumerate(content.splitlines(), start=1) if line.strip()]
    _check_count(len(lines))
    records = []
    for number, line in lines:
        try:
            records.append(Record(value=_compact(line)))
        except _UNREADABLE as error:
            raise Problem(MALFORMED, f"Line {number}: {error}.") from None
    return Body(records, lambda index: f"Line {lines[index][0]}")


def _open(decoder: "msgspec.json.Decoder[_Envelope[_Record]]", content: bytes) -> list[_Record]:
    if content.count(b"{") > MAX_RECORDS:
        _count_records(content)
    try:
        return decoder.decode(content).records
    except _UNREADABLE as error:
        if found := _IN_A_RECORD.fullmatch(str(error)):
            message = f"records[{found[2]}]{found[3] and '.'}{found[3]}: {found[1][:200]}."
        elif found := _AT_A_BYTE.fullmatch(str(error)):
            message = f"{_place(content, int(found[2]))}: {found[1]}."
        else:
            message = f'The body is not of the form {{"records": [...]}}: {error!s:.200}.'
        raise Problem(MALFORMED, message) from None


def _count_records(content: bytes) -> None:
    """It stops at the first that is too many. A body has room for millions of `{}`."""
    counter = itertools.count(1)

    class Counted(msgspec.Struct, gc=False):
        def __post_init__(self) -> None:
            _check_count(next(counter))

    with suppress(*_UNREADABLE):  # Reading it in earnest gets no further.
        msgspec.json.decode(content, type=msgspec.defstruct("Envelope", [("records", list[Counted])]))


def _respelled(key: msgspec.Raw) -> bytes:
    return _compact(key) if len(key) > _MAX_RESPELLED_KEY_BYTES else msgspec.json.encode(msgspec.json.decode(key))


def _compact(text: bytes | msgspec.Raw) -> bytes:
    return msgspec.json.format(text, indent=-1)


def _check_count(count: int) -> None:
    if count > MAX_RECORDS:
        raise Problem(TOO_LARGE, f"A request has at most {MAX_RECORDS} records.")


def _place(content: bytes, position: int) -> str:
    line, line_start = content.count(b"\n", 0, position) + 1, content.rfind(b"\n", 0, position) + 1
    return f"Line {line}, byte {position - line_start + 1}"


_JSON_DECODER = msgspec.json.Decoder(_Envelope[_JsonRecord])
_BINARY_DECODER = msgspec.json.Decoder(_Envelope[Record])
_READERS = {
    JSON: _read_json,
    "application/json": _read_json,
    BINARY: _read_binary,
    "application/vnd.kafka.v2+json": _read_binary,
    LINES: _read_lines,
    "application/x-ndjson": _read_lines,
}
