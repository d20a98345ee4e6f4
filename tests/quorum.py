"""Looks into the metadata quorum of a real cluster, over gRPC and with the cluster's secret."""

import asyncio
from contextlib import closing

from headrace_core.controller_client import ControllerClient
from headrace_core.generated.controller_pb2 import LatestOffsetRequest, TailRequest
from headrace_core.metadata.entries import unseal
from headrace_core.metadata.versions import SUPPORTED, encode_range
from headrace_core.rpc.grpc_client import GrpcTransport
from headrace_core.rpc.methods import LATEST_OFFSET, TAIL
from headrace_core.rpc.secret import ClusterSecret


def sealed_history(cluster):
    return asyncio.run(_read_history(cluster))


def history(cluster):
    return [unseal(entry) for entry in sealed_history(cluster)]


async def _read_history(cluster):
    voters = [voter.split("@")[1] for voter in cluster.processes[0].setting("controller.quorum.voters").split(",")]
    async with asyncio.TaskGroup() as tasks:
        transport = GrpcTransport(ClusterSecret((cluster.directory / "secret").read_text()), tasks)
        controller = ControllerClient(transport, voters)
        latest = await controller.call(LATEST_OFFSET, LatestOffsetRequest(), 30_000)
        entries = []
        with closing(await transport.open(controller.voters[0], TAIL)) as link:
            link.send(TailRequest(whole_history=True, versions=encode_range(SUPPORTED)))
            while len(entries) <= latest.metadata_offset:
                entries += (await link.receive())[0].entries
        await transport.close()
    return entries
