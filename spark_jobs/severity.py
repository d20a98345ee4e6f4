"""How much a finding matters. It imports no Spark, so the command line can name these."""

from enum import StrEnum


class Severity(StrEnum):
    """The gravest comes first."""

    CRITICAL = "critical"
    WARNING = "warning"
    INFO = "info"

    def is_at_least(self, other: "Severity") -> bool:
        return list(Severity).index(self) <= list(Severity).index(other)
