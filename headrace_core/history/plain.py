"""Records as people may see them: plain values, with secrets redacted."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from headrace_core.enum_names import UNKNOWN, label_of
from headrace_core.generated.metadata_pb2 import Cause, MetadataRecord

REDACTED = "[redacted]"
_SECRET_NAME = re.compile(r"password|secret|token|credential|jaas|\bkey$", re.IGNORECASE)


def plain_record(record: MetadataRecord) -> tuple[str, dict[str, Any]]:
    """Its kind and its fields. One of a later release might hold anything, so only its field number is told."""
    if (kind := record.WhichOneof("change")) is None:
        unknown = UnknownFieldSet(record)
        return UNKNOWN, {"field_numbers": [unknown[each].field_number for each in range(len(unknown))]}
    return kind, _plain(getattr(record, kind))


@cache
def cause_name(cause: int) -> str:
    return label_of(Cause, cause)


def _plain(value: Any) -> Any:
    if isinstance(value, int | float | str):
        return value
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, Message):
        fields = (each for each in value.DESCRIPTOR.fields if not each.has_presence or value.HasField(each.name))
        return _plain({each.name: getattr(value, each.name) for each in fields})
    if isinstance(value, Mapping):
        return {name: REDACTED if _is_secret(name) else _plain(each) for name, each in sorted(value.items())}
    return [_plain(each) for each in value]


@cache
def _is_secret(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None
