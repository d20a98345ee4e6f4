"""The cleaner's child process. It reads closed segments and writes drafts, and changes no log."""

from collections.abc import Generator, Iterator, Sequence
from pathlib import Path

from data_plane.cleaner.draft import Draft
from data_plane.cleaner.sieve import Sieve
from data_plane.log.layout import segment_path
from data_plane.log.scanner import Damage, Landmark, Scanner
from headrace_core.disk import Disk
from headrace_core.errors import Refusal
from headrace_core.generated.cleaner_pb2 import (
    CleanedSegment,
    CleanerFailure,
    CleanerProgress,
    CleanerStep,
    CleaningPass,
    SegmentSpan,
)
from headrace_core.records.batch import Batch

_BLOCK_BYTES = 1 << 20


class Worker:
    """A `Program`, which answers each `CleanerStep` with a `CleanerProgress`."""

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._pass: _Pass | None = None

    def __call__(self, request: bytes) -> bytes:
        step = CleanerStep.FromString(request)
        if self._pass is None or step.HasField("begin"):
            self._pass = None  # Two offset maps would be over the budget.
            self._pass = _Pass(self._disk, step.begin)
        progress = self._pass.take(step)
        if progress.WhichOneof("news") in ("clean_offset", "failure"):
            self._pass = None
        return progress.SerializeToString()


class _Pass:
    """Its work is one generator, which stops after every batch so that a step can end there."""

    def __init__(self, disk: Disk, plan: CleaningPass) -> None:
        self._disk = disk
        self._plan = plan
        self._sieve = Sieve(plan, plan.groups[-1].segments[-1].end_offset)
        self._now_ms = 0
        self._first_offset = 0
        self._reading_offset = 0
        self._io_bytes = 0
        self._work = self._clean()

    def take(self, step: CleanerStep) -> CleanerProgress:
        self._sieve.begin_step(step.now_ms)
        self._now_ms, self._first_offset, self._io_bytes = step.now_ms, step.first_offset, 0
        max_io_bytes = step.max_io_bytes
        try:
            for cleaned in self._work:
                if cleaned is not None or self._io_bytes >= max_io_bytes:
                    return CleanerProgress(io_bytes=self._io_bytes, cleaned=cleaned)
        except Damage as damage:
            reason = f"in the segment at offset {self._reading_offset}, {damage}"
            return CleanerProgress(failure=CleanerFailure(reason=reason, damaged_offset=self._reading_offset))
        except (OSError, Refusal) as error:
            return CleanerProgress(failure=CleanerFailure(reason=str(error)))
        return CleanerProgress(io_bytes=self._io_bytes, clean_offset=self._sieve.mapped_offset)

    def _clean(self) -> Iterator[CleanedSegment | None]:
        sieve = self._sieve
        dirty = [
            span for group in self._plan.groups for span in group.segments if span.end_offset > sieve.mapped_offset
        ]
        for batch in self._batches(dirty):
            if not sieve.learn(batch):
                break
            yield None
        for group in self._plan.groups:
            spans = [span for span in group.segments if span.base_offset < sieve.mapped_offset]
            sieve.outcomes.save_place()
            while spans := [span for span in spans if span.base_offset >= self._first_offset]:
                if len(spans) > 1 or (yield from self._would_change(spans)):
                    yield from self._rewrite(spans)
                if spans[0].base_offset >= self._first_offset:  # Or else retention came first, and the draft is void.
                    break

    def _would_change(self, spans: Sequence[SegmentSpan]) -> Generator[None, None, bool]:
        self._sieve.outcomes.rewind()
        for batch in self._batches(spans):
            if not batch.is_filler and self._sieve.sift(batch) is not batch:
                return True
            yield None
        return False

    def _rewrite(self, spans: Sequence[SegmentSpan]) -> Iterator[CleanedSegment | None]:
        path, interval = Path(self._plan.draft_path), self._plan.index_interval_bytes
        self._sieve.outcomes.rewind()
        self._disk.remove(path)
        draft = Draft(self._disk, path, spans[0].base_offset, interval, self._now_ms)
        for batch in self._batches(spans):
            if (kept := self._sieve.sift(batch)) is None:
                draft.leave_out(batch)
            else:
                draft.keep(kept)
                self._io_bytes += kept.size
            yield None
        yield draft.finish()

    def _batches(self, spans: Sequence[SegmentSpan]) -> Iterator[Batch]:
        for span in spans:
            if span.base_offset < self._first_offset:
                continue
            self._reading_offset = span.base_offset
            file = self._disk.open(segment_path(Path(self._plan.directory), span.base_offset))
            scanner = Scanner(file, Landmark(0, span.base_offset), span.size, _BLOCK_BYTES, may_wait=True)
            while header := scanner.header():
                self._io_bytes += header.size
                yield scanner.whole(header)
                scanner.step_over(header)
