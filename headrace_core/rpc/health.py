"""gRPC's standard health and reflection services. They tell nothing about the cluster, so they need no secret."""

import asyncio
from collections.abc import AsyncIterator, Callable, Set
from typing import Any

import grpc
from grpc import aio
from grpc_health.v1 import health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_reflection.v1alpha import reflection

from headrace_core.rpc.transport import Routes

_HEALTH = "grpc.health.v1.Health"
_WATCH_INTERVAL_S = 0.25


def add_health_and_reflection(server: aio.Server, routes: Routes, is_ready: Callable[[], bool]) -> None:
    paths = [method.path for method in routes.unary] + [method.path for method in routes.streaming]
    services = {path.split("/")[1] for path in paths}
    health_pb2_grpc.add_HealthServicer_to_server(_Health(services, is_ready), server)
    reflection.enable_server_reflection([*services, _HEALTH, reflection.SERVICE_NAME], server)


class _Health(health_pb2_grpc.HealthServicer):
    """Every service of a process is as ready as the process."""

    def __init__(self, services: Set[str], is_ready: Callable[[], bool]) -> None:
        self._services = {"", *services}
        self._is_ready = is_ready

    async def Check(self, request: HealthCheckRequest, context: Any) -> HealthCheckResponse:  # noqa: N802
        if request.service not in self._services:
            await context.abort(grpc.StatusCode.NOT_FOUND)
        return self._status_of(request.service)

    async def Watch(self, request: HealthCheckRequest, context: Any) -> AsyncIterator[HealthCheckResponse]:  # noqa: N802
        while True:
            told = self._status_of(request.service)
            yield told
            while self._status_of(request.service) == told:  # noqa: ASYNC110 - readiness has many causes, and no event.
                await asyncio.sleep(_WATCH_INTERVAL_S)

    def _status_of(self, service: str) -> HealthCheckResponse:
        known = HealthCheckResponse.SERVING if self._is_ready() else HealthCheckResponse.NOT_SERVING
        return HealthCheckResponse(status=known if service in self._services else HealthCheckResponse.SERVICE_UNKNOWN)
