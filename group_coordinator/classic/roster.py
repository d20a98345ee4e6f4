"""The members of a classic group, and what they can agree on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from headrace_core.coordinator.machine import Call
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.groups_pb2 import ClassicMember, Identity, Protocol


@dataclass(eq=False)
class Member:
    stored: ClassicMember
    expires_at_ms: int = 0
    # While it waits for either answer it sends no heartbeats, and cannot expire.
    joining: Call | None = None
    syncing: Call | None = None
    owes_sync: bool = False

    @property
    def id(self) -> str:
        return self.stored.identity.member_id

    @property
    def protocol_names(self) -> list[str]:
        return list(dict.fromkeys(each.name for each in self.stored.protocols))

    def metadata(self, protocol_name: str) -> bytes:
        return next((each.metadata for each in self.stored.protocols if each.name == protocol_name), b"")


class Roster:
    def __init__(self) -> None:
        self.by_id: dict[str, Member] = {}
        self.by_instance: dict[str, Member] = {}
        self.size_bytes = 0
        self._sizes: dict[Member, int] = {}
        self._support = Counter[str]()

    def __iter__(self) -> Iterator[Member]:
        return iter(list(self.by_id.values()))

    def __len__(self) -> int:
        return len(self.by_id)

    def add(self, member: Member) -> None:
        self.by_id[member.id] = member
        if instance_id := member.stored.identity.instance_id:
            self.by_instance[instance_id] = member
        self._support.update(member.protocol_names)
        self._sizes[member] = member.stored.ByteSize() - len(member.stored.assignment)
        self.size_bytes += self._sizes[member]

    def remove(self, member: Member) -> None:
        del self.by_id[member.id]
        self.by_instance.pop(member.stored.identity.instance_id, None)
        self._support -= Counter(member.protocol_names)
        self.size_bytes -= self._sizes.pop(member)

    def require(self, identity: Identity) -> Member:
        member = (
            self.by_instance.get(identity.instance_id) if identity.instance_id else self.by_id.get(identity.member_id)
        )
        if member is None:
            raise Refusal(ErrorCode.UNKNOWN_MEMBER_ID)
        if member.id != identity.member_id:
            raise Refusal(ErrorCode.FENCED_INSTANCE_ID)
        return member

    def shares_any(self, protocols: Sequence[Protocol]) -> bool:
        return any(self._support[each.name] == len(self) for each in protocols)

    def vote(self) -> str:
        """Each member votes for its favourite among the protocols that all support."""
        favourites = (next(name for name in each.protocol_names if self._support[name] == len(self)) for each in self)
        return Counter(favourites).most_common(1)[0][0]
