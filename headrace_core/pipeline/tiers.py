"""Service tiers: presets for a topic and for those who write to it."""

from dataclasses import dataclass
from enum import StrEnum


@dataclass(frozen=True)
class Preset:
    replication_factor: int
    min_isr: int
    elects_uncleanly: bool
    acks: str

    @property
    def configs(self) -> dict[str, str]:
        return {
            "min.insync.replicas": str(self.min_isr),
            "unclean.leader.election.enable": str(self.elects_uncleanly).lower(),
        }


class Tier(StrEnum):
    LOSSLESS = "lossless"
    STANDARD = "standard"
    BEST_EFFORT = "best-effort"
    SINGLE = "single"

    @property
    def preset(self) -> Preset:
        return _PRESETS[self]


_PRESETS = {
    Tier.LOSSLESS: Preset(replication_factor=3, min_isr=2, elects_uncleanly=False, acks="all"),
    Tier.STANDARD: Preset(replication_factor=2, min_isr=1, elects_uncleanly=False, acks="all"),
    Tier.BEST_EFFORT: Preset(replication_factor=2, min_isr=1, elects_uncleanly=True, acks="1"),
    Tier.SINGLE: Preset(replication_factor=1, min_isr=1, elects_uncleanly=False, acks="all"),
}
