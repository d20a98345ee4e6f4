"""kio as a second implementation of the wire format, and conversions between its messages and ours."""

import dataclasses
import datetime
import functools
import importlib
import io
import uuid
from typing import get_args, get_origin

from hypothesis import strategies as st
from kio.index import load_entity_schema
from kio.schema.errors import ErrorCode
from kio.serial import entity_reader, entity_writer
from kio.static.constants import EntityType

from gateway.protocol.header import read_request_header
from gateway.protocol.message import Struct, write_response
from gateway.protocol.reader import Reader
from headrace_core.buffers import Slice, join_chunks
from scripts.generate_codec import APIS

EPOCH = datetime.datetime.fromtimestamp(0, datetime.UTC)
MILLISECOND = datetime.timedelta(milliseconds=1)
TIME_TYPES = ("timedelta_i32", "timedelta_i64", "datetime_i64")


def signed(bits):
    return st.integers(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


# The long values need a second byte in a varint length.
BYTES = st.binary(max_size=8) | st.just(bytes(range(200)))
PRIMITIVES = {
    "bool": st.booleans(),
    "int8": signed(8),
    "int16": signed(16),
    "uint16": st.integers(0, 0xFFFF),
    "int32": signed(32),
    "int64": signed(64),
    "float64": st.floats(allow_nan=False, allow_infinity=False),
    "string": st.text("az-\0é€𝄞", max_size=6) | st.just("long" * 40),
    "bytes": BYTES,
    "records": BYTES,
    "uuid": st.integers(1, 2**128 - 1).map(lambda number: uuid.UUID(int=number)),
    "error_code": st.sampled_from(ErrorCode),
    "timedelta_i32": signed(32).map(lambda count: count * MILLISECOND),
    "timedelta_i64": signed(40).map(lambda count: count * MILLISECOND),
    "datetime_i64": st.integers(0, 2**33).map(lambda seconds: EPOCH + datetime.timedelta(seconds=seconds)),
}


def codec(api):
    return importlib.import_module(f"gateway.protocol.generated.{api}")


API_VERSIONS = [(api, version) for api in APIS for version in codec(api).VERSIONS]


def request_schema(api, version):
    return load_entity_schema(api, version, EntityType.request)


def response_schema(api, version):
    return load_entity_schema(api, version, EntityType.response)


def build(schema, choices):
    """Walks a kio class, leaving to `choices` what a primitive, an array, a nullable value and a struct become."""

    def value(annotation, kafka_type):
        if type(None) in get_args(annotation):
            return choices.nullable(value(get_args(annotation)[0], kafka_type))
        if get_origin(annotation) is tuple:
            return choices.array(value(get_args(annotation)[0], kafka_type))
        return choices.primitive(kafka_type) if kafka_type else build(annotation, choices)

    fields = {field.name: value(field.type, field.metadata.get("kafka_type")) for field in dataclasses.fields(schema)}
    return choices.struct(schema, fields)


class Strategies:
    def primitive(self, kafka_type):
        return PRIMITIVES[kafka_type]

    def nullable(self, value):
        return st.none() | value

    def array(self, element):
        return st.lists(element, max_size=2).map(tuple)

    def struct(self, schema, fields):
        return st.builds(schema, **fields)


class Distinct:
    """Fills every field, and gives neighbours different values, so that a swap or an omission shows."""

    def __init__(self):
        self.count = 1

    def primitive(self, kafka_type):
        self.count = number = self.count % 100 + 2
        return {
            "bool": number % 4 == 1,
            "float64": number / 8,
            "string": f"é{number}",
            "bytes": b"b%d" % number,
            "records": b"r%d" % number,
            "uuid": uuid.UUID(int=number),
            "error_code": ErrorCode(number),
            "timedelta_i32": number * MILLISECOND,
            "timedelta_i64": number * MILLISECOND,
            "datetime_i64": EPOCH + datetime.timedelta(seconds=number),
        }.get(kafka_type, number)

    def nullable(self, value):
        return value

    def array(self, element):
        return (element, element)

    def struct(self, schema, fields):
        return schema(**fields)


@functools.cache
def messages(schema):
    return build(schema, Strategies())


def full_message(schema):
    return build(schema, Distinct())


def our_class(api, schema):
    side = schema.__module__.rpartition(".")[2].title()
    return getattr(codec(api), schema.__name__, None) or getattr(codec(api), side + schema.__name__)


def to_ours(api, message):
    def convert(value, kafka_type):
        if isinstance(value, tuple):
            return [convert(element, kafka_type) for element in value]
        if dataclasses.is_dataclass(value):
            return to_ours(api, value)
        if kafka_type == "uuid":
            return bytes(16) if value is None else value.bytes
        if kafka_type == "datetime_i64":
            return -1 if value is None else (value - EPOCH) // MILLISECOND
        if kafka_type in TIME_TYPES:
            return value // MILLISECOND
        if kafka_type == "records" and value is not None and type(message).__module__.endswith("request"):
            return Slice.copy_of(value)
        return value

    arguments = {}
    for field in dataclasses.fields(message):
        kafka_type = field.metadata.get("kafka_type")
        name = field.name + ("_ms" if kafka_type in TIME_TYPES else "")
        value = getattr(message, field.name)
        is_null_array = value is None and get_origin(get_args(field.type)[0]) is tuple
        arguments[name] = None if is_null_array else convert(value, kafka_type)
    return our_class(api, type(message))(**arguments)


def plain(value):
    """One of our messages as dicts and lists, in which records compare by content."""
    if isinstance(value, Struct):
        return {name: plain(getattr(value, name)) for name in value.FIELDS}
    if isinstance(value, list):
        return [plain(element) for element in value]
    return bytes(value.view) if isinstance(value, Slice) else value


def kio_bytes(*entities):
    buffer = io.BytesIO()
    for entity in entities:
        entity_writer(type(entity))(buffer, entity)
    return buffer.getvalue()


def kio_request(request):
    """Header and body, without the size prefix."""
    header = request.__header_schema__(
        request_api_key=request.__api_key__, request_api_version=request.__version__, correlation_id=7, client_id="kio"
    )
    return kio_bytes(header, request)


def kio_response(schema, chunks):
    """The correlation id and the body of a frame, which they must fill exactly."""
    frame = join_chunks(chunks)
    assert int.from_bytes(frame[:4]) == len(frame) - 4
    header, header_size = entity_reader(schema.__header_schema__)(frame, 4)
    body, body_size = entity_reader(schema)(frame, 4 + header_size)
    assert 4 + header_size + body_size == len(frame)
    return header.correlation_id, body


def read_request(api, version, frame):
    """Reads a header and a body as the gateway does."""
    reader = Reader(frame if isinstance(frame, Slice) else Slice.copy_of(frame))
    header = read_request_header(reader)
    if version >= codec(api).FLEXIBLE_FROM:
        reader.skip_tagged_fields()
    return header, our_class(api, request_schema(api, version)).read(reader, version)


def check_request(api, version, request):
    header, read = read_request(api, version, kio_request(request))

    assert (header.api_key, header.api_version) == (codec(api).API_KEY, version)
    assert (header.correlation_id, header.client_id) == (7, "kio")
    assert plain(read) == plain(to_ours(api, request))


def check_response(api, version, response):
    chunks = write_response(-5, to_ours(api, response), version).frame()

    assert kio_response(type(response), chunks) == (-5, response)
