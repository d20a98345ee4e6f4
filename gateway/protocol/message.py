"""What the generated classes share, and the framing of a response."""

from abc import abstractmethod
from typing import Any, ClassVar, Final

from mypy_extensions import mypyc_attr

from gateway.protocol.writer import Writer

ZERO_UUID: Final = bytes(16)

EMPTY: Final[list[Any]] = []
"""The default of an array argument, since None means null. A constructor stores a new list in its place."""


@mypyc_attr(allow_interpreted_subclasses=True)
class Struct:
    """A message or a part of one, with the fields of all its versions."""

    FIELDS: ClassVar[tuple[str, ...]] = ()

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(getattr(self, name) == getattr(other, name) for name in self.FIELDS)

    def __repr__(self) -> str:
        fields = ", ".join([f"{name}={getattr(self, name)!r}" for name in self.FIELDS])
        return f"{type(self).__name__}({fields})"


@mypyc_attr(allow_interpreted_subclasses=True)
class Response(Struct):
    @abstractmethod
    def header_is_flexible(self, version: int) -> bool:
        """Whether tagged fields follow the correlation id."""

    @abstractmethod
    def write(self, writer: Writer, version: int) -> None:
        """Leaves out the fields that `version` lacks. None is written as empty where `version` has no null."""


def write_response(correlation_id: int, response: Response, version: int) -> Writer:
    """Its header and its body."""
    writer = Writer()
    writer.int32(correlation_id)
    if response.header_is_flexible(version):
        writer.unsigned_varint(0)
    response.write(writer, version)
    return writer
