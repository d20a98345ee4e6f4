"""An entry of the journal."""

from typing import NamedTuple

_COMMAND = b"\x00"
_NO_OP = b"\x01"


class Entry(NamedTuple):
    """Laid out as the tuple that pysyncobj expects."""

    payload: bytes
    """A byte for the kind, then the command if there is one."""
    raft_index: int
    term: int

    @property
    def command(self) -> bytes | None:
        return None if self.payload == _NO_OP else self.payload[1:]


def payload_of(command: bytes | None) -> bytes:
    return _NO_OP if command is None else _COMMAND + command


ORIGIN = Entry(_NO_OP, raft_index=1, term=0)
"""Every journal starts with this entry, which is committed by definition and never stored."""
