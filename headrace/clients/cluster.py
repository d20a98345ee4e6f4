"""Works on a cluster as its operator: through the controller, with the cluster secret."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import closing
from typing import TypeVar

from headrace.errors import CommandFailed
from headrace.sources import read_certificates, read_secret
from headrace_core.broker.descriptions import describe_replicas
from headrace_core.controller_client import ControllerClient
from headrace_core.coordinator.client import ShardClient
from headrace_core.coordinator.kinds import Kind
from headrace_core.errors import Refusal, Unavailable
from headrace_core.generated.controller_pb2 import LatestOffsetRequest
from headrace_core.generated.data_plane_pb2 import DescribeReplicasResponse
from headrace_core.generated.metadata_pb2 import Caller
from headrace_core.metadata.image import INTERNAL_TENANT, MetadataImage, Topic, qualified_name
from headrace_core.metadata.tenants import DEFAULT_TENANT, Tenant
from headrace_core.metadata.view import MetadataView
from headrace_core.rpc.grpc_client import GrpcTransport
from headrace_core.rpc.methods import LATEST_OFFSET
from headrace_core.rpc.secret import ClusterSecret
from headrace_core.rpc.transport import Request, Response, Unary
from headrace_core.settings import Settings
from headrace_core.tasks import race

_TIMEOUT_MS = 5000
_BROKER_TIMEOUT_MS = 2000

_Result = TypeVar("_Result")


class ClusterClient:
    def __init__(self, controller: ControllerClient) -> None:
        self.view = MetadataView()
        self.caller = Caller(principal="Operator", tenant=DEFAULT_TENANT, client_id="headrace")
        self.transport = controller.transport
        self._controller = controller

    @property
    def image(self) -> MetadataImage:
        return self.view.image

    @property
    def voters(self) -> list[str]:
        """Their addresses, the likeliest leader first."""
        return self._controller.voters

    async def call(self, method: Unary[Request, Response], request: Request) -> Response:
        """Returns once `image` shows what was decided."""
        try:
            return await self._controller.decide(method, request, _TIMEOUT_MS, self.view)
        except Unavailable:
            raise CommandFailed(f"No leading controller answers at {', '.join(self.voters)}.") from None
        except Refusal as refusal:
            raise CommandFailed(refusal.message) from None

    async def ask_coordinators(self, kind: Kind, ask: Callable[[ShardClient], Awaitable[_Result]]) -> _Result:
        async with asyncio.TaskGroup() as tasks:
            with closing(ShardClient(kind, self.view, self.transport, tasks)) as shards:
                try:
                    return await ask(shards)
                except Refusal as refusal:
                    reason = refusal.message or f"The {kind.role} does not answer."
        raise CommandFailed(reason)

    def tenant(self, name: str) -> Tenant:
        if (tenant := self.image.tenants.get(name)) is None or tenant.is_deleted:
            raise CommandFailed(f"There is no tenant {name!r}.")
        return tenant

    def topic(self, name: str) -> Topic:
        """An operator can name the coordinators' state topics too, and another tenant's as TENANT/TOPIC."""
        by_name, (tenant, _, own_name) = self.image.topics_by_name, name.rpartition("/")
        topic = by_name.get((tenant or self.caller.tenant, own_name)) or by_name.get((INTERNAL_TENANT, name))
        if topic is None:
            raise CommandFailed(f"There is no topic {name!r}.")
        return topic

    async def describe_brokers(self) -> dict[int, DescribeReplicasResponse]:
        """Of those that are live and answer."""
        described = await describe_replicas(self.transport, self.image.live_brokers(), _BROKER_TIMEOUT_MS)
        return {broker.id: answer for broker, answer in described.items()}


def topic_name(image: MetadataImage, topic_id: bytes) -> str:
    """One that has just been deleted is known only by its id."""
    topic = image.topics.get(topic_id)
    return topic_id.hex() if topic is None else qualified_name(topic.tenant, topic.name)


def partition_name(topic: Topic, index: int) -> str:
    return f"{qualified_name(topic.tenant, topic.name)}-{index}"


def with_client(
    settings: Settings,
    work: Callable[[ClusterClient], Awaitable[None]],
    *,
    during_restore: bool = False,
    tenant: str = DEFAULT_TENANT,
) -> None:
    """Runs `work` with a current image. Raises `CommandFailed` or `CannotStart`."""
    asyncio.run(connected(settings, work, during_restore=during_restore, tenant=tenant))


async def connected(
    settings: Settings,
    work: Callable[[ClusterClient], Awaitable[None]],
    *,
    during_restore: bool = False,
    tenant: str = DEFAULT_TENANT,
) -> None:
    """Likewise, within an event loop."""
    secret = ClusterSecret(read_secret(settings), certificates=read_certificates(settings))
    voters = [voter.strip().partition("@")[2] for voter in settings.controller_quorum_voters.split(",")]

    async def begin(client: ClusterClient) -> None:
        await client.call(LATEST_OFFSET, LatestOffsetRequest())
        if client.image.pending_restore is not None and not during_restore:
            raise CommandFailed("The quorum is being restored; `headrace metadata status` shows whom it waits for.")
        client.tenant(tenant)
        client.caller.tenant = tenant
        try:
            await work(client)
        except Refusal as refusal:
            raise CommandFailed(refusal.message) from None

    try:
        async with asyncio.TaskGroup() as tasks:
            transport = GrpcTransport(secret, tasks)
            client = ClusterClient(ControllerClient(transport, voters))
            try:
                await race(client.view.follow(transport, voters), begin(client))
            finally:
                await transport.close()
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
