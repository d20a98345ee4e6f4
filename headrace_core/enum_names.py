"""Puts a value of a protobuf enum into words. By buf's rule, the name of each starts with that of its enum."""

from typing import Protocol

from google.protobuf.descriptor import EnumDescriptor

UNKNOWN = "unknown"


class _Enum(Protocol):
    DESCRIPTOR: EnumDescriptor


def label_of(enum: _Enum, number: int) -> str:
    """`TREND_FALLING_BEHIND` is `falling_behind`. A later release may send a number that this one does not know."""
    if (known := enum.DESCRIPTOR.values_by_number.get(number)) is None:
        return f"{UNKNOWN}_{number}"
    return known.name.lower().removeprefix(f"{enum.DESCRIPTOR.name.lower()}_")


def in_words(enum: _Enum, number: int) -> str:
    return label_of(enum, number).replace("_", " ")
