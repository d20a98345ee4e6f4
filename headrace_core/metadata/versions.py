"""The cluster versions, and what each one allows. See `docs/upgrades.md`.

Whatever an older process would misread waits until its version is finalized. A field that may be ignored needs none.
"""

from dataclasses import dataclass
from typing import Any

from headrace_core.errors import CannotStart, ErrorCode, Refusal
from headrace_core.generated.metadata_pb2 import VersionRange
from headrace_core.rpc.methods import (
    ALTER_ACCESS,
    LEASE_GATEWAY,
    NOTE_ACTION,
    REPORT_CLIENTS,
    REPORT_LOGS,
    RESUME_RESTORE,
    STEER,
    SWAP_USAGE,
)
from headrace_core.rpc.transport import Unary


@dataclass(frozen=True)
class Version:
    brings: str
    records: tuple[str, ...] = ()
    """By their names in `MetadataRecord`."""
    calls: tuple[Unary[Any, Any], ...] = ()
    """Of the controller."""


VERSIONS = {
    1: Version("Topics, replication, groups and transactions"),
    2: Version(
        "Restoring the quorum from a backup",
        records=("version_finalized", "restore_begun", "restore_finished"),
        calls=(REPORT_LOGS, RESUME_RESTORE),
    ),
    3: Version(
        "Tenants, users, ACLs and quotas",
        records=(
            "tenant_created",
            "tenant_deleted",
            "credential_set",
            "credential_removed",
            "acl_added",
            "acl_removed",
            "quota_set",
            "quota_removed",
            "tenant_confined",
        ),
        calls=(ALTER_ACCESS, SWAP_USAGE),
    ),
    4: Version("Diskless topics, and leases in the agent view", calls=(LEASE_GATEWAY, REPORT_CLIENTS)),
    5: Version("The monitor, the balancer and the console", records=("action_noted",), calls=(STEER, NOTE_ACTION)),
}
"""A record or a call that no row names is of the first version. A row never changes once it has been released."""

FIRST = 1
"""That of a log, a registration or a call that names none."""
DISKLESS_FROM = 4
OPERATIONS_FROM = 5
SUPPORTED = range(min(VERSIONS), max(VERSIONS) + 1)

_OF_RECORDS = {record: number for number, version in VERSIONS.items() for record in version.records}
_OF_CALLS = {call.path: number for number, version in VERSIONS.items() for call in version.calls}


def version_of_record(kind: str) -> int:
    return _OF_RECORDS.get(kind, FIRST)


def check_call(method: Unary[Any, Any], finalized: int) -> None:
    require_version(_OF_CALLS.get(method.path, FIRST), finalized)


def require_version(needed: int, finalized: int) -> None:
    if needed > finalized:
        raise Refusal(
            ErrorCode.UNSUPPORTED_VERSION, f"That needs cluster version {needed}, and this cluster is at {finalized}."
        )


def check_supported(finalized: int, supported: range) -> None:
    if finalized not in supported:
        raise CannotStart(explain_unsupported(finalized, supported))


def explain_unsupported(finalized: int, supported: range) -> str:
    return f"The cluster is at version {finalized}, and this process supports only {describe(supported)}."


def describe(supported: range) -> str:
    return f"version {supported[0]}" if len(supported) == 1 else f"versions {supported[0]} to {supported[-1]}"


def encode_range(supported: range) -> VersionRange:
    return VersionRange(oldest=supported[0], newest=supported[-1])


def decode_range(encoded: VersionRange) -> range:
    return range(encoded.oldest or FIRST, (encoded.newest or FIRST) + 1)
