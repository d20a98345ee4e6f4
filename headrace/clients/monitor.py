"""Asks the monitor, with patience for one that has only just begun to act."""

import asyncio
import time

from headrace.clients.cluster import ClusterClient
from headrace.errors import CommandFailed
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.operations_pb2 import ReportRequest, ReportResponse
from headrace_core.operations_client import ask_operations
from headrace_core.rpc.methods import REPORT
from headrace_core.rpc.transport import Request, Response, Unary

POLL_S = 0.2
_PATIENCE_S = 15  # With the default settings, the first rates are known after 5 s.
_PASSING = ErrorCode.COORDINATOR_LOAD_IN_PROGRESS, ErrorCode.NOT_COORDINATOR


async def ask(client: ClusterClient, method: Unary[Request, Response], request: Request) -> Response:
    deadline_s = time.monotonic() + _PATIENCE_S
    while True:
        try:
            return await ask_operations(client.transport, client.image, method, request)
        except Refusal as refusal:
            if refusal.code not in _PASSING or time.monotonic() > deadline_s:
                raise CommandFailed(refusal.message) from None
        await asyncio.sleep(POLL_S)


async def report_with_capacity(client: ClusterClient) -> ReportResponse:
    deadline_s = time.monotonic() + _PATIENCE_S
    while not (report := await ask(client, REPORT, ReportRequest())).HasField("capacity"):
        if time.monotonic() > deadline_s:
            raise CommandFailed("The monitor has not yet measured a live broker and a live gateway.")
        await asyncio.sleep(POLL_S)
    return report
