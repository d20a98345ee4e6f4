"""Which leader epoch wrote which offsets. Replicas and consumers compare these histories to find where logs part."""

from typing import Final

NO_EPOCH: Final = -1


class LeaderEpochs:
    def __init__(self) -> None:
        # (epoch, its first offset), both strictly rising.
        self.starts: Final[list[tuple[int, int]]] = []
        self.latest = NO_EPOCH

    def begin(self, epoch: int, offset: int) -> None:
        """Notes that `epoch` writes from `offset` on. An epoch that wrote nothing leaves no trace."""
        if epoch == self.latest or epoch < 0:
            return
        while self.starts and (self.starts[-1][0] > epoch or self.starts[-1][1] >= offset):
            self.starts.pop()
        if not self.starts or self.starts[-1][0] < epoch:  # A leader that wrote nothing may be sent more of the last.
            self.starts.append((epoch, offset))
        self.latest = epoch

    def end_of(self, epoch: int, log_end_offset: int) -> tuple[int, int]:
        """The latest known epoch up to `epoch`, and the offset at which it ends; (-1, -1) for an epoch yet to come.

        An epoch older than all known ones ends where the history starts.
        """
        if epoch == NO_EPOCH or epoch > self.latest:
            return NO_EPOCH, -1
        end_offset = log_end_offset
        for known, start_offset in reversed(self.starts):
            if known <= epoch:
                return known, end_offset
            end_offset = start_offset
        return epoch, end_offset

    def at(self, offset: int) -> int:
        for epoch, start_offset in reversed(self.starts):
            if start_offset <= offset:
                return epoch
        return NO_EPOCH
