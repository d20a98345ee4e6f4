"""Merges kio's classes, one for each version of a struct, into one description of all its versions."""

import dataclasses
from dataclasses import dataclass
from datetime import timedelta
from graphlib import TopologicalSorter
from itertools import pairwise
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from kio.index import load_entity_schema
from kio.schema.index import api_key_map, schema_name_map
from kio.static.constants import EntityType

NEVER = 0x8000
"""Above every version, which is an int16."""

# Kafka 4 retired these APIs and kio dropped them, but their keys stay taken.
_RETIRED_KEYS = {4: "leader_and_isr", 5: "stop_replica", 6: "update_metadata", 7: "controlled_shutdown"}

_TIME_KINDS = {"timedelta_i32": "int32", "timedelta_i64": "int64", "datetime_i64": "int64"}
_KINDS = {**_TIME_KINDS, "error_code": "int16", "bool": "boolean", "bytes": "blob"}

# The source of Kafka's default for a field whose schema states none.
_IMPLICIT_DEFAULTS = {
    **dict.fromkeys(["int8", "int16", "uint16", "int32", "int64"], "0"),
    "boolean": "False",
    "float64": "0.0",
    "uuid": "ZERO_UUID",
    "string": '""',
    "blob": 'b""',
    "records": "None",
}

# kio drops the default of an array of structs, so it is taken to be empty. These are null by default in Kafka. Only
# responses are listed, because reading a request sets the field whatever its default.
_NULL_BY_DEFAULT = {
    "StreamsGroupHeartbeatResponse": [
        "status",
        "active_tasks",
        "standby_tasks",
        "warmup_tasks",
        "partitions_by_user_endpoint",
    ],
}


@dataclass(frozen=True)
class Layout:
    """How one version encodes a field."""

    kind: str
    """The name of the `Reader` and `Writer` method for a primitive, or "struct". Of the elements, in an array."""
    nullable: bool
    tag: int | None


@dataclass
class Field:
    name: str
    is_array: bool
    struct: "Struct | None"
    default: str
    """As Python source. Empty for a struct that defaults to an instance with its own defaults."""
    layouts: dict[int, Layout] = dataclasses.field(default_factory=dict)
    """For the versions that have the field."""

    @property
    def nullable(self) -> bool:
        """Whether the attribute may hold None, as records always may."""
        return self.default == "None" or any(layout.nullable for layout in self.layouts.values())


@dataclass
class Struct:
    name: str
    versions: set[int] = dataclasses.field(default_factory=set)
    fields: dict[str, Field] = dataclasses.field(default_factory=dict)
    """In an order that agrees with every version's."""


@dataclass(frozen=True)
class Api:
    name: str
    versions: range
    flexible_from: int
    request: list[Struct]
    """A struct comes after those that it holds, so the message is last."""
    response: list[Struct]


def load_api_keys() -> dict[int, str]:
    return dict(sorted({**_RETIRED_KEYS, **api_key_map}.items()))


def load_api(name: str) -> Api:
    versions = range(min(schema_name_map[name]), max(schema_name_map[name]) + 1)
    requests = {version: load_entity_schema(name, version, EntityType.request) for version in versions}
    responses = {version: load_entity_schema(name, version, EntityType.response) for version in versions}
    request, response = _merge(requests), _merge(responses)
    shared = {struct.name for struct in request} & {struct.name for struct in response}
    for prefix, structs in (("Request", request), ("Response", response)):
        for struct in structs:
            if struct.name in shared:
                struct.name = prefix + struct.name
    flexible_from = min((version for version in versions if requests[version].__flexible__), default=NEVER)
    return Api(name, versions, flexible_from, request, response)


def _merge(messages: dict[int, Any]) -> list[Struct]:
    structs: dict[str, Struct] = {}
    field_orders: dict[str, TopologicalSorter[str]] = {}

    def visit(entity: Any, version: int) -> Struct:
        struct = structs.setdefault(entity.__name__, Struct(entity.__name__))
        struct.versions.add(version)
        order = field_orders.setdefault(struct.name, TopologicalSorter())
        names = []
        for source in dataclasses.fields(entity):
            element, is_array, nullable = _unwrap(source.type)
            nested = visit(element, version) if dataclasses.is_dataclass(element) else None
            layout = _layout(source, is_array, nullable)
            name = source.name + ("_ms" if source.metadata.get("kafka_type") in _TIME_KINDS else "")
            default = "None" if name in _NULL_BY_DEFAULT.get(struct.name, []) else _default(source, layout, is_array)
            field = struct.fields.setdefault(name, Field(name, is_array, nested, default))
            if (field.is_array, field.default) != (is_array, default) or field.struct is not nested:
                raise ValueError(f"no one attribute can hold {struct.name}.{name} in version {version} and before")
            field.layouts[version] = layout
            order.add(name)
            names.append(name)
        for earlier, later in pairwise(names):
            order.add(later, earlier)
        return struct

    for version, message in messages.items():
        visit(message, version)
    for name, struct in structs.items():
        struct.fields = {field: struct.fields[field] for field in field_orders[name].static_order()}
    return list(_innermost_first(next(iter(structs.values()))).values())


def _innermost_first(struct: Struct) -> dict[str, Struct]:
    found: dict[str, Struct] = {}
    for field in struct.fields.values():
        if field.struct is not None:
            found |= _innermost_first(field.struct)
    return found | {struct.name: struct}


def _unwrap(annotation: Any) -> tuple[Any, bool, bool]:
    """The type of the value or of its elements, whether it is an array, and whether it may be None."""
    optional = get_origin(annotation) in (Union, UnionType)
    if optional:
        (annotation,) = (option for option in get_args(annotation) if option is not NoneType)
    is_array = get_origin(annotation) is tuple
    return get_args(annotation)[0] if is_array else annotation, is_array, optional


def _layout(source: dataclasses.Field[Any], is_array: bool, optional: bool) -> Layout:
    kafka_type = source.metadata.get("kafka_type", "struct")
    kind = _KINDS.get(kafka_type, kafka_type)
    # kio also uses None for the zero UUID and the timestamp -1, which are ordinary values on the wire.
    nullable = optional and (is_array or kind in ("string", "blob", "records", "struct"))
    return Layout(kind, nullable, source.metadata.get("tag"))


def _default(source: dataclasses.Field[Any], layout: Layout, is_array: bool) -> str:
    value = source.default
    if value is None and layout.nullable:
        return "None"
    if is_array:
        return "EMPTY"
    if layout.kind == "struct":
        return ""
    if value is dataclasses.MISSING or layout.kind == "uuid":
        return _IMPLICIT_DEFAULTS[layout.kind]
    if value is None:
        return "-1"  # A timestamp.
    if isinstance(value, timedelta):
        return str(value // timedelta(milliseconds=1))
    return repr(int(value) if "int" in layout.kind else value)
