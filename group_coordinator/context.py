"""What the parts of one group share: the settings, and the shard's effects under the group's own key."""

from uuid import UUID

from google.protobuf.message import Message

from headrace_core.coordinator.machine import Effects
from headrace_core.errors import CannotStart
from headrace_core.generated.groups_pb2 import GroupKey, Identity
from headrace_core.settings import Settings

FORMAT_VERSION = 1
_MAX_ID_PREFIX = 200

GroupName = tuple[str, str]
"""A tenant and a group id."""


class Context:
    def __init__(self, name: GroupName, effects: Effects, settings: Settings) -> None:
        self.tenant, self.group_id = self.name = name
        self.effects = effects
        self.settings = settings
        # Two messages end to end are read as one that has the fields of both.
        self._key_prefix = bytes([FORMAT_VERSION]) + GroupKey(tenant=name[0], group_id=name[1]).SerializeToString()

    def store(self, part: GroupKey, value: Message | None) -> None:
        self.store_encoded(part.SerializeToString(), value)

    def store_encoded(self, part: bytes, value: Message | None) -> None:
        self.effects.write(self._key_prefix + part, None if value is None else value.SerializeToString())

    def deadline_in(self, timeout_ms: int) -> int:
        """The group is woken then."""
        deadline_ms = self.effects.clock_ms() + timeout_ms
        self.effects.wake_at(deadline_ms, self.name)
        return deadline_ms

    def has_passed(self, deadline_ms: int) -> bool:
        """If not, the group is woken when it does."""
        if deadline_ms <= self.effects.clock_ms():
            return True
        self.effects.wake_at(deadline_ms, self.name)
        return False

    def new_member_id(self, identity: Identity) -> str:
        prefix = (identity.instance_id or identity.client_id)[:_MAX_ID_PREFIX]
        return f"{prefix}-{UUID(bytes=self.effects.random.randbytes(16), version=4)}"


def read_key(key: bytes) -> GroupKey:
    if key[0] != FORMAT_VERSION:
        raise CannotStart(f"A group's state has format version {key[0]}, and this Headrace reads {FORMAT_VERSION}.")
    return GroupKey.FromString(key[1:])


def label_of(identity: Identity) -> str:
    """What a member is called in the timeline. A static one keeps that across restarts."""
    return identity.instance_id or identity.member_id
