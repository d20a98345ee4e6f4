"""For a protobuf message that is kept for long and changed in place."""

from typing import TypeVar

from google.protobuf.message import Message

_Message = TypeVar("_Message", bound=Message)


def renewed(message: _Message) -> _Message:
    """A copy to keep in its place. A message holds on to every string, list and part that it has ever had."""
    return type(message).FromString(message.SerializeToString())
