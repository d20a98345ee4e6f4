"""What can be limited, for whom, and which of several quotas applies to a client. See `docs/quotas.md`."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from enum import StrEnum
from ipaddress import ip_address

from headrace_core.dotted import INT64_MAX
from headrace_core.errors import ErrorCode, Refusal

DEFAULT = ""
"""The name that stands for each user, client id or address that has no quota of its own."""
USER, CLIENT_ID, IP = KINDS = "user", "client-id", "ip"
_MAX_NAME_CHARACTERS = 1000


class Key(StrEnum):
    PRODUCE = "producer_byte_rate"
    FETCH = "consumer_byte_rate"
    REQUEST = "request_percentage"
    MUTATION = "controller_mutation_rate"
    CONNECTION_RATE = "connection_creation_rate"
    PARTITIONS = "max_partitions"
    CONNECTIONS = "max_connections"
    GROUPS = "max_groups"
    PRODUCER_IDS = "max_producer_ids"


_OF_CLIENTS = (Key.PRODUCE, Key.FETCH, Key.REQUEST, Key.MUTATION)
_OF_TENANTS = (*_OF_CLIENTS, Key.PARTITIONS, Key.CONNECTIONS, Key.GROUPS, Key.PRODUCER_IDS)
_MIN_FRACTION = 1e-9


@dataclass(frozen=True, slots=True)
class Entity:
    """Whom a quota is for. With no part, it is the tenant as a whole."""

    user: str | None = None
    client_id: str | None = None
    ip: str | None = None

    @staticmethod
    def of(names: Mapping[str, str]) -> "Entity":
        """Raises a `Refusal`."""
        if unknown := [kind for kind in names if kind not in KINDS]:
            raise _invalid(f"A quota is for a user, a client-id or an ip, not for {unknown[0][:100]!r}.")
        if IP in names and len(names) > 1:
            raise _invalid("A quota for an ip names no user and no client-id.")
        if any(len(name) > _MAX_NAME_CHARACTERS for name in names.values()):
            raise _invalid(f"A name in a quota has at most {_MAX_NAME_CHARACTERS} characters.")
        try:
            address = str(ip_address(names[IP])) if names.get(IP) else names.get(IP)
        except ValueError:
            raise _invalid(f"{names[IP][:100]!r} is not an IP address.") from None
        return Entity(names.get(USER), names.get(CLIENT_ID), address)

    @property
    def names(self) -> dict[str, str]:
        return {kind: name for kind, name in zip(KINDS, asdict(self).values(), strict=True) if name is not None}

    @property
    def keys(self) -> tuple[Key, ...]:
        """Those that it can have."""
        return _OF_TENANTS if self == WHOLE_TENANT else _OF_CLIENTS if self.ip is None else (Key.CONNECTION_RATE,)

    def check(self, key: str, value: float) -> None:
        """Raises a `Refusal`."""
        if key not in self.keys:
            raise _invalid(f"There is no quota {key[:100]!r} for that; there are {', '.join(self.keys)}.")
        if not (math.isfinite(value) and _MIN_FRACTION <= value <= INT64_MAX):
            raise _invalid(f"The quota {key} must be above 0, and fit into 63 bits.")
        if key not in (Key.REQUEST, Key.MUTATION) and not value.is_integer():
            raise _invalid(f"The quota {key} is a whole number.")


WHOLE_TENANT = Entity()


def describe(names: Mapping[str, str]) -> str:
    parts = [f"{kind} {names[kind]!r}" if names[kind] else f"each {kind}" for kind in KINDS if kind in names]
    return " with ".join(parts) or "the whole tenant"


def by_precedence(user: str, client_id: str) -> list[Entity]:
    """Kafka's eight levels, the strongest first."""
    named = [Entity(each, client) for each in (user, DEFAULT) for client in (client_id, DEFAULT, None)]
    return [*named, Entity(None, client_id), Entity(None, DEFAULT)]


def _invalid(message: str) -> Refusal:
    return Refusal(ErrorCode.INVALID_REQUEST, message)
