"""Judges each group by how its commits have moved beside the ends of its partitions. No I/O.

No threshold is in records, since a thousand are a moment for one group and a week for another.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from headrace_core.generated.groups_pb2 import GroupProgress
from headrace_core.generated.operations_pb2 import GroupStatus, PartitionStatus, Trend
from headrace_core.metadata.image import PartitionKey

NO_OFFSET = -1
_MAX_MARKS = 64
_BEHIND_FROM_WINDOWS = 1 / 3


def partitions_of(group: GroupProgress) -> dict[PartitionKey, int]:
    """With the committed offset of each."""
    committed = {(each.topic_id, each.partition): max(each.offset, NO_OFFSET) for each in group.offsets}
    return dict.fromkeys(_owned(group), NO_OFFSET) | committed


class Growth:
    """When a partition's end reached each of some offsets. The older the marks, the sparser."""

    def __init__(self) -> None:
        self._marks: list[tuple[int, float]] = []

    def note(self, end_offset: int, now_s: float) -> None:
        marks = self._marks = [each for each in self._marks if each[0] <= end_offset]
        if len(marks) > 1 and marks[-2][0] == end_offset:  # A still end needs only its first and its last mark.
            marks.pop()
        marks.append((end_offset, now_s))
        if len(marks) > _MAX_MARKS:
            del marks[1 : _MAX_MARKS // 2 : 2]

    def age_s(self, offset: int, now_s: float) -> float:
        """Of the record there. Before the first mark, the partition is taken to have grown as it has since."""
        marks = self._marks
        if (after := bisect_right(marks, offset, key=lambda each: each[0])) == len(marks):
            return 0
        (low, low_s), (high, high_s) = (marks[after - 1], marks[after]) if after else (marks[0], marks[-1])
        return now_s - low_s - ((offset - low) * (high_s - low_s) / (high - low) if high > low else 0)


class _Sample(NamedTuple):
    time_s: float
    position: int
    lag: int


@dataclass
class _Course:
    """Of one group in one partition."""

    first_end: int
    """It stands for the position of a group that has committed none."""
    samples: deque[_Sample]


class Trends:
    def __init__(self) -> None:
        self.statuses: list[GroupStatus] = []
        self._growths: dict[PartitionKey, Growth] = {}
        self._courses: dict[tuple[str, str, PartitionKey], _Course] = {}

    def note(
        self, groups: Iterable[GroupProgress], ends: Mapping[PartitionKey, int], now_s: float, window_s: float
    ) -> None:
        self._growths = {key: self._growths.get(key) or Growth() for key in ends}
        for key, end_offset in ends.items():
            self._growths[key].note(end_offset, now_s)
        earlier, self._courses, self.statuses = self._courses, {}, []
        for group in sorted(groups, key=lambda each: (each.tenant, each.group_id)):
            status, owned = GroupStatus(tenant=group.tenant, group_id=group.group_id), _owned(group)
            for key, committed in sorted(partitions_of(group).items()):
                if key in ends:
                    name = group.tenant, group.group_id, key
                    course = self._courses[name] = earlier.get(name) or _Course(ends[key], deque())
                    own = status.partitions.add(topic_id=key[0], partition=key[1], committed_offset=committed)
                    own.end_offset, own.is_unowned = ends[key], group.has_members and key not in owned
                    self._judge(own, course, group, now_s, window_s)
            self.statuses.append(_summed_up(status))

    def _judge(
        self, own: PartitionStatus, course: _Course, group: GroupProgress, now_s: float, window_s: float
    ) -> None:
        position = course.first_end if own.committed_offset == NO_OFFSET else own.committed_offset
        own.lag_records = max(0, own.end_offset - position)
        own.lag_s = self._growths[own.topic_id, own.partition].age_s(position, now_s)
        samples = course.samples
        samples.append(last := _Sample(now_s, position, own.lag_records))
        while len(samples) > 1 and samples[1].time_s <= now_s - window_s:
            samples.popleft()
        first, has_whole_window = samples[0], samples[0].time_s <= now_s - window_s
        is_still = all(each.position == position for each in samples)
        if has_whole_window and is_still and not (group.has_members or group.is_standalone):
            own.trend = Trend.TREND_STOPPED
        elif not has_whole_window or any(each.lag == 0 for each in samples):
            own.trend = Trend.TREND_OK
        elif is_still:
            own.trend = Trend.TREND_STALLED if group.has_members and not own.is_unowned else Trend.TREND_STOPPED
        elif last.lag > first.lag and own.lag_s > window_s * _BEHIND_FROM_WINDOWS:
            own.trend = Trend.TREND_FALLING_BEHIND
        else:
            own.trend = Trend.TREND_OK


def _summed_up(status: GroupStatus) -> GroupStatus:
    """A topic that the members have stopped reading keeps its offsets, and is flagged without counting."""
    counted = [each for each in status.partitions if not each.is_unowned]
    status.trend = max((each.trend for each in counted), default=Trend.TREND_OK)
    status.lag_records = sum(each.lag_records for each in counted)
    status.lag_s = max((each.lag_s for each in counted), default=0)
    status.unowned = len(status.partitions) - len(counted)
    return status


def _owned(group: GroupProgress) -> set[PartitionKey]:
    return {(share.topic_id, index) for share in group.owned for index in share.partitions}
