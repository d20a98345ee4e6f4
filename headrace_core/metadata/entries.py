"""The entries of the metadata log, each chained to the one before by its hash."""

from collections.abc import Sequence
from hashlib import sha256

from headrace_core.errors import CannotStart, invariant
from headrace_core.generated.metadata_pb2 import Envelope, MetadataEntry, MetadataRecord, SealedEntry
from headrace_core.metadata.changes import apply_records
from headrace_core.metadata.image import Delta, MetadataImage

FORMAT_VERSION = 1


def seal(image: MetadataImage, envelope: Envelope, records: Sequence[MetadataRecord]) -> SealedEntry:
    """The entry that comes next after `image`."""
    entry = MetadataEntry(offset=image.offset + 1, previous_hash=image.entry_hash, envelope=envelope, records=records)
    return SealedEntry(format_version=FORMAT_VERSION, content=entry.SerializeToString(deterministic=True))


def unseal(sealed: SealedEntry) -> MetadataEntry:
    if sealed.format_version != FORMAT_VERSION:
        raise CannotStart(
            f"The metadata log has format version {sealed.format_version}, and this Headrace reads {FORMAT_VERSION}."
        )
    return MetadataEntry.FromString(sealed.content)


def apply_entry(image: MetadataImage, sealed: SealedEntry) -> tuple[MetadataImage, Delta]:
    entry = unseal(sealed)
    invariant(entry.offset == image.offset + 1, "metadata offsets are contiguous")
    invariant(entry.previous_hash == image.entry_hash, "each metadata entry carries the hash of the one before")
    return apply_records(image, entry.records, entry.offset, sha256(sealed.content).digest())
