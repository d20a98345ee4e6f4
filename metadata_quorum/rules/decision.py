"""The outcome of a rule."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.controller_pb2 import Outcome
from headrace_core.generated.metadata_pb2 import MetadataRecord

Reply = TypeVar("Reply")
_Item = TypeVar("_Item")

_MAX_RECORD_BYTES = 512 * 1024


@dataclass(frozen=True)
class Decision(Generic[Reply]):
    """Records to commit, and the reply to give once they are. Every prefix of the records must leave a valid image."""

    records: list[MetadataRecord]
    reply: Reply


def checked_size(record: MetadataRecord) -> MetadataRecord:
    if record.ByteSize() > _MAX_RECORD_BYTES:
        raise Refusal(ErrorCode.POLICY_VIOLATION, f"One change of metadata takes at most {_MAX_RECORD_BYTES} bytes.")
    return record


def attempt_each(items: Iterable[_Item], attempt: Callable[[_Item], None]) -> list[Outcome]:
    """One item's `Refusal` does not hold up the others."""
    outcomes = []
    for item in items:
        try:
            attempt(item)
            outcomes.append(Outcome())
        except Refusal as refusal:
            outcomes.append(Outcome(error_code=refusal.code, error_message=refusal.message))
    return outcomes
