"""Reads a response into plain values, by kio's schemas. Unlike kio's own reader, it takes any value in any field."""

import dataclasses
import io
import struct
import typing
import uuid

from kio.schema.errors import ErrorCode
from kio.static.constants import EntityType

from tests.wire import load_entity_schema

_NUMBERS = {"bool": "?", "int8": "b", "int16": "h", "uint16": "H", "int32": "i", "int64": "q", "float64": "d"}
_NUMBERS |= {"error_code": "h", "timedelta_i32": "i", "timedelta_i64": "q", "datetime_i64": "q"}


def read_response(api, version, frame):
    """A tagged field that was not sent is left out, and an error code is its name."""
    schema, stream = load_entity_schema(api, version, EntityType.response), io.BytesIO(frame)
    _struct(schema.__header_schema__, stream)
    body = _struct(schema, stream)
    assert not stream.read(), "bytes follow the response"
    return body


def element_of(annotation):
    """The struct that a field holds, alone or in an array, if it does."""
    if dataclasses.is_dataclass(annotation):
        return annotation
    return next(filter(None, map(element_of, typing.get_args(annotation))), None)


def _struct(schema, stream):
    fields = dataclasses.fields(schema)
    values = {each.name: _field(each, schema, stream) for each in fields if "tag" not in each.metadata}
    tagged = {each.metadata["tag"]: each for each in fields if "tag" in each.metadata}
    for _ in range(_varint(stream) if schema.__flexible__ else 0):
        tag, content = _varint(stream), stream.read(_varint(stream))
        if tag in tagged:
            values[tagged[tag].name] = _field(tagged[tag], schema, io.BytesIO(content))
        else:
            values[f"tag_{tag}"] = content
    return values


def _field(field, owner, stream):
    kind, element, is_flexible = field.metadata.get("kafka_type"), element_of(field.type), owner.__flexible__

    def one():
        return _primitive(kind, is_flexible, stream) if element is None else _struct(element, stream)

    if any(typing.get_origin(each) is tuple for each in (field.type, *typing.get_args(field.type))):
        count = _length(is_flexible, "i", stream)
        return None if count < 0 else [one() for _ in range(count)]
    is_null = element is not None and element is not field.type and _number("b", stream) < 0
    return None if is_null else one()


def _primitive(kind, is_flexible, stream):
    if kind == "uuid":
        return uuid.UUID(bytes=stream.read(16))
    if kind in _NUMBERS:
        number = _number(_NUMBERS[kind], stream)
        return ErrorCode(number).name.upper() if kind == "error_code" else number
    if (length := _length(is_flexible, "h" if kind == "string" else "i", stream)) < 0:
        return None
    return stream.read(length).decode() if kind == "string" else stream.read(length)


def _length(is_flexible, layout, stream):
    return _varint(stream) - 1 if is_flexible else _number(layout, stream)


def _number(layout, stream):
    return struct.unpack(f">{layout}", stream.read(struct.calcsize(f">{layout}")))[0]


def _varint(stream):
    (byte,) = stream.read(1)
    return byte if byte < 0x80 else byte & 0x7F | _varint(stream) << 7
