"""Access control lists, with the meaning that they have in Kafka."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum, auto

from headrace_core.errors import ErrorCode, Refusal

ANY = "*"
EVERYONE = "User:*"
CLUSTER_NAME = "kafka-cluster"
_MAX_TEXT = 1000
_MAX_REMEMBERED = 10_000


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


class Permissions:
    """What one principal may do from one host, under one set of ACLs."""

    def __init__(self, acls: Mapping[str, Iterable[Acl]], principal: str, host: str, is_open_by_default: bool) -> None:
        """`acls` are by principal. If it `is_open_by_default`, everyone may use what no ACL covers."""
        self._all = acls
        self._own = [acl for each in {principal, EVERYONE} for acl in acls.get(each, ()) if acl.host in (host, ANY)]
        self._is_open_by_default = is_open_by_default
        self._decided: dict[tuple[Operation, Resource, str], bool] = {}

    def allow(self, operation: Operation, resource: Resource, name: str) -> bool:
        if (decision := self._decided.get((operation, resource, name))) is None:
            decision = self._decide(operation, resource, name)
            if len(self._decided) < _MAX_REMEMBERED and len(name) <= _MAX_TEXT:
                self._decided[operation, resource, name] = decision
        return decision

    def allow_some(self, operation: Operation, resource: Resource) -> bool:
        """Whether there can be a resource of that kind on which it may."""
        names = [acl.name for acl in self._own if acl.resource == resource and acl.permission == Permission.ALLOW]
        unlisted = "\0"  # Only an ACL for every name covers it.
        return any(self.allow(operation, resource, name + end) for name in ["", *names] for end in (unlisted, ""))

    def _decide(self, operation: Operation, resource: Resource, name: str) -> bool:
        verdicts = {
            acl.permission
            for acl in self._own
            if acl.resource == resource and acl.concerns(operation) and acl.covers(name)
        }
        if verdicts or not self._is_open_by_default:
            return verdicts == {Permission.ALLOW}
        return not any(acl.resource == resource and acl.covers(name) for acls in self._all.values() for acl in acls)
