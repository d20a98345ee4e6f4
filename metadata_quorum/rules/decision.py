"""The outcome of a rule."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from headrace_core.generated.metadata_pb2 import MetadataRecord

Reply = TypeVar("Reply")

MAX_RECORD_BYTES = 512 * 1024


@dataclass(frozen=True)
class Decision(Generic[Reply]):
    """Records to commit, and the reply to give once they are. Every prefix of the records must leave a valid image."""

    records: list[MetadataRecord]
    reply: Reply
