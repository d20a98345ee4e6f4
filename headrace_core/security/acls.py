"""Access control lists, with the meaning that they have in Kafka."""

import struct
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from ipaddress import IPv6Address

from headrace_core.errors import ErrorCode, Refusal

ANY = "*"
EVERYONE = "User:*"
CLUSTER_NAME = "kafka-cluster"
_MAX_TEXT = 1000
_UNLISTED = "\0"  # No real name has it, so only a prefix of what precedes it covers it.


class Resource(StrEnum):
    TOPIC = auto()
    GROUP = auto()
    CLUSTER = auto()
    TRANSACTIONAL_ID = auto()
    DELEGATION_TOKEN = auto()
    USER = auto()


class Pattern(StrEnum):
    LITERAL = auto()
    PREFIXED = auto()


class Operation(StrEnum):
    ALL = auto()
    READ = auto()
    WRITE = auto()
    CREATE = auto()
    DELETE = auto()
    ALTER = auto()
    DESCRIBE = auto()
    CLUSTER_ACTION = auto()
    DESCRIBE_CONFIGS = auto()
    ALTER_CONFIGS = auto()
    IDEMPOTENT_WRITE = auto()
    CREATE_TOKENS = auto()
    DESCRIBE_TOKENS = auto()
    TWO_PHASE_COMMIT = auto()


class Permission(StrEnum):
    ALLOW = auto()
    DENY = auto()


_IMPLIED_BY = {
    Operation.DESCRIBE: (Operation.READ, Operation.WRITE, Operation.DELETE, Operation.ALTER),
    Operation.DESCRIBE_CONFIGS: (Operation.ALTER_CONFIGS,),
}


@dataclass(frozen=True, order=True, slots=True)
class Acl:
    resource: Resource
    name: str
    pattern: Pattern
    principal: str
    host: str
    operation: Operation
    permission: Permission

    def check(self) -> None:
        """Raises a `Refusal` unless it may be stored."""
        if not self.name:
            raise Refusal(ErrorCode.INVALID_REQUEST, "An ACL needs the name of a resource.")
        if self.resource == Resource.CLUSTER and self.name != CLUSTER_NAME:
            raise Refusal(ErrorCode.INVALID_REQUEST, f"In an ACL, the cluster's name is {CLUSTER_NAME!r}.")
        if ":" not in self.principal:
            raise Refusal(ErrorCode.INVALID_REQUEST, "A principal is of the form User:NAME.")
        if max(map(len, (self.name, self.principal, self.host))) > _MAX_TEXT:
            raise Refusal(ErrorCode.INVALID_REQUEST, f"Each part of an ACL has at most {_MAX_TEXT} characters.")

    def covers(self, name: str) -> bool:
        return name.startswith(self.name) if self.pattern == Pattern.PREFIXED else self.name in (name, ANY)

    def concerns(self, operation: Operation) -> bool:
        """Whoever is allowed to read is allowed to describe, but a denial implies nothing."""
        is_implied = self.permission == Permission.ALLOW and self.operation in _IMPLIED_BY.get(operation, ())
        return is_implied or self.operation in (operation, Operation.ALL)


class _Names:
    """Those that some ACLs cover. A request can ask about 200,000, so none is compared with every ACL."""

    def __init__(self, acls: Iterable[Acl]) -> None:
        self._literals: set[str] = set()
        prefixes: set[str] = set()
        for acl in acls:
            (prefixes if acl.pattern == Pattern.PREFIXED else self._literals).add(acl.name)
        # Sorted, and none starts with another. So only the last that is not after a name can be its prefix.
        self._prefixes = [""] if ANY in self._literals else []
        for prefix in sorted(prefixes):
            if not self._prefixes or not prefix.startswith(self._prefixes[-1]):
                self._prefixes.append(prefix)

    def __contains__(self, name: str) -> bool:
        after = bisect_right(self._prefixes, name)
        return name in self._literals or (after > 0 and name.startswith(self._prefixes[after - 1]))

    def examples(self) -> list[str]:
        return [*self._literals, *(prefix + _UNLISTED for prefix in self._prefixes)]


class _Rule:
    """For one operation on one kind of resource."""

    def __init__(self, own: Sequence[Acl], closing: Iterable[Acl] | None) -> None:
        """What none of `closing` covers is open to all. Without them, nothing is."""
        self.allowed = _Names(acl for acl in own if acl.permission == Permission.ALLOW)
        self._denied = _Names(acl for acl in own if acl.permission == Permission.DENY)
        self._closed = None if closing is None else _Names(closing)

    def allows(self, name: str) -> bool:
        if name in self.allowed:
            return name not in self._denied
        return self._closed is not None and name not in self._closed


class Permissions:
    """What one principal may do from one host, under one set of ACLs."""

    def __init__(self, acls: Mapping[str, Iterable[Acl]], principal: str, host: str, is_open_by_default: bool) -> None:
        """`acls` are by principal. If it `is_open_by_default`, everyone may use what no ACL covers."""
        self._all = acls
        hosts = ANY, host, _as_java_writes(host)
        self._own = [acl for each in {principal, EVERYONE} for acl in acls.get(each, ()) if acl.host in hosts]
        self._is_open_by_default = is_open_by_default
        self._rules: dict[tuple[Operation, Resource], _Rule] = {}

    def allow(self, operation: Operation, resource: Resource, name: str) -> bool:
        return self._rule(operation, resource).allows(name)

    def allow_some(self, operation: Operation, resource: Resource) -> bool:
        """Whether there can be a resource of that kind on which it may."""
        rule = self._rule(operation, resource)
        return any(map(rule.allows, [_UNLISTED, *rule.allowed.examples()]))

    def _rule(self, operation: Operation, resource: Resource) -> _Rule:
        if (rule := self._rules.get((operation, resource))) is None:
            own = [acl for acl in self._own if acl.resource == resource and acl.concerns(operation)]
            anybodys = (acl for acls in self._all.values() for acl in acls if acl.resource == resource)
            rule = self._rules[operation, resource] = _Rule(own, anybodys if self._is_open_by_default else None)
        return rule


def _as_java_writes(host: str) -> str:
    """An ACL that was made for Kafka has `::1` as `0:0:0:0:0:0:0:1`."""
    return ":".join(f"{each:x}" for each in struct.unpack(">8H", IPv6Address(host).packed)) if ":" in host else host
