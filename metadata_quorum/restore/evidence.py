"""What the brokers can tell of the time since a backup: their copies of the metadata, and their logs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from headrace_core.generated.controller_pb2 import FoundLog
from headrace_core.metadata.image import MetadataImage, PendingRestore

Logs = Mapping[int, FoundLog]
"""Those of one partition that have ever held a record, by broker id."""


@dataclass(frozen=True)
class Report:
    """A broker serves nothing from its report until the restore has finished, so this stays true."""

    broker_id: int
    address: str
    rack: str
    copy: MetadataImage
    """Empty if it has none."""
    saved_ms: int
    logs: Sequence[FoundLog]


class Evidence:
    def __init__(self, image: MetadataImage, restore: PendingRestore, reports: Mapping[int, Report]) -> None:
        self.reports = dict(sorted(reports.items()))
        self._with_copies = [each for each in self.reports.values() if each.copy.cluster_id == image.cluster_id]
        newer = [each for each in self._with_copies if each.copy.position > image.epoch_base + restore.backup_offset]
        self.witness = max(newer, key=lambda report: report.copy.position, default=None)
        """The broker with the newest copy, if that is newer than the backup."""
        self.latest = image if self.witness is None else self.witness.copy
        self.absent = sorted(
            node.id for node in self.latest.nodes.values() if node.is_broker and node.id not in reports
        )
        self._logs: defaultdict[bytes, dict[int, dict[int, FoundLog]]] = defaultdict(dict)
        for report in self.reports.values():
            for log in report.logs:
                if log.end_offset > 0:
                    self._logs[log.topic_id].setdefault(log.partition, {})[report.broker_id] = log

    @property
    def has_copies(self) -> bool:
        return bool(self._with_copies)

    def logs_of(self, topic_id: bytes) -> Mapping[int, Logs]:
        """By partition."""
        return self._logs.get(topic_id, {})

    def unexplained_topics(self) -> list[bytes]:
        """Those that have logs and are in no copy. One that is only in an older copy has been deleted since."""
        known = [self.latest, *(report.copy for report in self._with_copies)]
        return sorted(topic_id for topic_id in self._logs if not any(topic_id in each.topics for each in known))
