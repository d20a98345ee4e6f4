"""Kafka's numbers for the parts of an ACL, and its filters over ACLs."""

from collections.abc import Callable, Mapping
from typing import Protocol, TypeVar

from headrace_core.errors import ErrorCode, Refusal
from headrace_core.security.acls import Acl, Operation, Pattern, Permission, Resource

# Each enum is in Kafka's order. 0 is unknown and 1 is any.
RESOURCES = dict(enumerate(Resource, start=2))
PATTERNS = dict(enumerate(Pattern, start=3))
OPERATIONS = dict(enumerate(Operation, start=2))
PERMISSIONS = {2: Permission.DENY, 3: Permission.ALLOW}
CODES = {word: code for words in (RESOURCES, PATTERNS, OPERATIONS, PERMISSIONS) for code, word in words.items()}
_ANY = 1
_MATCH = 2

_Word = TypeVar("_Word")


class Filter(Protocol):
    resource_type_filter: int
    resource_name_filter: str | None
    pattern_type_filter: int
    principal_filter: str | None
    host_filter: str | None
    operation: int
    permission_type: int


def decode(words: Mapping[int, _Word], code: int) -> _Word:
    if code not in words:
        raise Refusal(ErrorCode.INVALID_REQUEST, f"The code {code} is none of {', '.join(map(str, words.values()))}.")
    return words[code]


def matcher_of(given: Filter) -> Callable[[Acl], bool]:
    """Raises a `Refusal`."""
    is_match, name = given.pattern_type_filter == _MATCH, given.resource_name_filter
    wanted = {
        "resource": _unless_any(RESOURCES, given.resource_type_filter),
        "name": None if is_match else name,
        "pattern": None if is_match else _unless_any(PATTERNS, given.pattern_type_filter),
        "principal": given.principal_filter,
        "host": given.host_filter,
        "operation": _unless_any(OPERATIONS, given.operation),
        "permission": _unless_any(PERMISSIONS, given.permission_type),
    }
    parts = [(part, value) for part, value in wanted.items() if value is not None]
    return lambda acl: (
        all(getattr(acl, part) == value for part, value in parts) and (not is_match or name is None or acl.covers(name))
    )


def _unless_any(words: Mapping[int, _Word], code: int) -> _Word | None:
    return None if code == _ANY else decode(words, code)
