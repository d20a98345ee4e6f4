"""The console's calls. Their handlers are loaded with the first, since most gateways never get one."""

import asyncio
from importlib import import_module
from types import ModuleType
from typing import Any

from gateway.cluster import Cluster
from gateway.security.authenticator import Authenticator
from headrace_core.rpc.methods import ADMIT, BROWSE, LOG_IN, PLAN_RESET, RESET_OFFSETS, WRITE_RECORD
from headrace_core.rpc.transport import Routes


def add_console_routes(routes: Routes, cluster: Cluster, authenticator: Authenticator) -> None:
    service: ModuleType | None = None

    async def serve(request: Any) -> Any:
        nonlocal service
        service = service or await asyncio.to_thread(import_module, "gateway.console.service")
        return await service.serve(cluster, authenticator, request)

    for method in LOG_IN, ADMIT, BROWSE, WRITE_RECORD, PLAN_RESET, RESET_OFFSETS:
        routes.unary[method] = serve
