"""Looks into the metadata quorum of a real cluster, over gRPC and with the cluster's secret."""

import asyncio
import re
from contextlib import closing

from headrace_core.controller_client import ControllerClient
from headrace_core.generated.controller_pb2 import LatestOffsetRequest, TailRequest
from headrace_core.metadata.entries import unseal
from headrace_core.rpc.grpc_client import GrpcTransport
from headrace_core.rpc.methods import LATEST_OFFSET, TAIL
from headrace_core.rpc.secret import ClusterSecret


def setting_of(process, key):
    return next(word.removeprefix(f"{key}=") for word in process.command if word.startswith(f"{key}="))


def leading_controller(cluster):
    """The process that took the lead last."""
    terms = re.findall(r"node (\d+): Leading the quorum in term (\d+)", cluster.log_text())
    node_id, _ = max(terms, key=lambda pair: int(pair[1]))
    return next(process for process in cluster.processes if setting_of(process, "node.id") == node_id)


def sealed_history(cluster):
    return asyncio.run(_read_history(cluster))


def history(cluster):
    return [unseal(entry) for entry in sealed_history(cluster)]


async def _read_history(cluster):
    voters = [voter.split("@")[1] for voter in setting_of(cluster.processes[0], "controller.quorum.voters").split(",")]
    async with asyncio.TaskGroup() as tasks:
        transport = GrpcTransport(ClusterSecret((cluster.directory / "secret").read_text()), tasks)
        controller = ControllerClient(transport, voters)
        latest = await controller.call(LATEST_OFFSET, LatestOffsetRequest(), 30_000)
        entries = []
        with closing(await transport.open(controller.voters[0], TAIL)) as link:
            link.send(TailRequest(whole_history=True))
            while len(entries) <= latest.metadata_offset:
                entries += (await link.receive())[0].entries
        await transport.close()
    return entries
