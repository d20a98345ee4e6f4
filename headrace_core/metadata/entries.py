"""The entries of the metadata log, each chained to the one before by its hash."""

from collections.abc import Sequence
from hashlib import sha256

from headrace_core.errors import invariant
from headrace_core.generated.metadata_pb2 import CredentialSet, Envelope, MetadataEntry, MetadataRecord, SealedEntry
from headrace_core.metadata.changes import apply_records
from headrace_core.metadata.image import Delta, MetadataImage
from headrace_core.metadata.versions import SUPPORTED, check_supported, version_of_record


def seal(image: MetadataImage, envelope: Envelope, records: Sequence[MetadataRecord]) -> SealedEntry:
    """The entry that comes next after `image`."""
    version = max([image.cluster_version, *(record.version_finalized.version for record in records)])
    needed = (version_of_record(record.WhichOneof("change") or "") for record in records)
    invariant(all(each <= version for each in needed), "no record is committed before its cluster version")
    entry = MetadataEntry(offset=image.offset + 1, previous_hash=image.entry_hash, envelope=envelope, records=records)
    secrets = []
    for credential in _credentials_in(entry):
        secrets.append(credential.secret)
        credential.ClearField("secret")
    return SealedEntry(format_version=version, content=entry.SerializeToString(deterministic=True), secrets=secrets)


def unseal(sealed: SealedEntry, supported: range = SUPPORTED) -> MetadataEntry:
    """Raises `CannotStart` if it is of another cluster version."""
    check_supported(sealed.format_version, supported)
    entry = MetadataEntry.FromString(sealed.content)
    for credential, secret in zip(_credentials_in(entry), sealed.secrets, strict=False) if sealed.secrets else ():
        invariant(sha256(secret).digest() == credential.digest, "a secret matches the digest that the chain covers")
        credential.secret = secret
    return entry


def apply_entry(image: MetadataImage, sealed: SealedEntry, supported: range = SUPPORTED) -> tuple[MetadataImage, Delta]:
    entry = unseal(sealed, supported)
    invariant(entry.offset == image.offset + 1, "metadata offsets are contiguous")
    invariant(entry.previous_hash == image.entry_hash, "each metadata entry carries the hash of the one before")
    return apply_records(image, entry.records, entry.offset, sha256(sealed.content).digest())


def _credentials_in(entry: MetadataEntry) -> list[CredentialSet]:
    return [record.credential_set for record in entry.records if record.HasField("credential_set")]
