"""The leader's part of a restore: it waits for the brokers' reports, and then decides."""

import asyncio
import logging
from functools import partial

from headrace_core.configs import Configs
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated import controller_pb2 as calls
from headrace_core.generated.metadata_pb2 import Cause
from headrace_core.metadata.snapshots import restore
from headrace_core.settings import Settings
from metadata_quorum.decider import Decider, node_caller
from metadata_quorum.log import MetadataLog
from metadata_quorum.restore.decision import decide_finish
from metadata_quorum.restore.evidence import Evidence, Report

log = logging.getLogger(__name__)


class Restorer:
    """It keeps what it is told only in memory. Brokers repeat their reports, so a new leader soon has them too."""

    def __init__(self, metadata: MetadataLog, decider: Decider, settings: Settings) -> None:
        self._metadata = metadata
        self._decider = decider
        self._configs = Configs(settings)
        self._caller = node_caller(settings.node_id)
        self._reports: dict[int, Report] = {}
        self._excused: set[int] = set()
        self._news = asyncio.Event()

    async def run(self) -> None:
        """Returns once no restore is pending. Raises NOT_CONTROLLER."""
        if self._metadata.image.pending_restore is None:
            return
        while awaited := self._awaited():
            log.info("The restore waits for these brokers to start: %s.", ", ".join(map(str, awaited)))
            self._news.clear()
            await self._news.wait()
        rule = partial(decide_finish, configs=self._configs, reports=dict(self._reports))
        await self._decider.decide(rule, self._caller, Cause.CAUSE_RESTORE, self._metadata.image.offset)
        self._reports.clear()
        for finding in self._metadata.image.restore_findings:
            log.warning("Restored. %s", finding)

    async def note_report(self, request: calls.ReportLogsRequest) -> calls.ReportLogsResponse:
        if self._metadata.image.pending_restore is not None:
            copy = await asyncio.get_running_loop().run_in_executor(None, restore, request.copy.snapshot)
            report = Report(request.broker_id, request.address, request.rack, copy, request.copy.time_ms, request.logs)
            if self._reports.get(request.broker_id) != report:
                self._reports[request.broker_id] = report
                self._news.set()
        return calls.ReportLogsResponse()

    async def resume(self, request: calls.ResumeRestoreRequest) -> calls.ResumeRestoreResponse:
        if self._metadata.image.pending_restore is not None and request.absent_ids:
            if unawaited := set(request.absent_ids) - {*self._awaited(), *self._excused}:
                raise Refusal(ErrorCode.INVALID_REQUEST, f"The restore does not wait for a broker {min(unawaited)}.")
            self._excused.update(request.absent_ids)
            self._caller = request.caller
            self._news.set()
        return calls.ResumeRestoreResponse(metadata_offset=self._metadata.image.offset, awaited_ids=self._awaited())

    def _awaited(self) -> list[int]:
        image = self._metadata.image
        if image.pending_restore is None:
            return []
        absent = Evidence(image, image.pending_restore, self._reports).absent
        return [broker_id for broker_id in absent if broker_id not in self._excused]
