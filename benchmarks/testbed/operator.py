"""Asks a cluster's controller and monitor, as its operator would."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from headrace import sources
from headrace.clients.cluster import ClusterClient, with_client
from headrace.errors import CommandFailed
from headrace.local.cluster_file import find_quorum
from headrace.testing.launch import Launch
from headrace_core.generated.operations_pb2 import ReportRequest, ReportResponse
from headrace_core.metadata.image import MetadataImage
from headrace_core.operations_client import ask_operations
from headrace_core.rpc.methods import REPORT

_STANDS_S, _RUNS_S = 0.3, 0.1


def image_of(cluster: Launch) -> MetadataImage:
    images = []

    async def look(client: ClusterClient) -> None:
        images.append(client.image)

    with_client(sources.validate(find_quorum(cluster.directory, {})), look)
    return images[0]


def report_of(cluster: Launch, **wishes: Any) -> ReportResponse:
    """An empty one while no monitor answers."""
    report = ReportResponse()

    async def ask(client: ClusterClient) -> None:
        report.CopyFrom(await ask_operations(client.transport, client.image, REPORT, ReportRequest(**wishes)))

    with contextlib.suppress(CommandFailed):
        with_client(sources.validate(find_quorum(cluster.directory, {})), ask)
    return report


@contextlib.contextmanager
def slowed(cluster: Launch, name: str) -> Iterator[None]:
    """The process stands and runs by turns."""
    is_over = threading.Event()

    def hinder() -> None:
        while not is_over.wait(_RUNS_S):
            cluster.pause(name)
            is_over.wait(_STANDS_S)
            cluster.resume(name)

    (thread := threading.Thread(target=hinder)).start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
