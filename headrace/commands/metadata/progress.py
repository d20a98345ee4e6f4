"""What `headrace metadata status` and `resume` do."""

from collections.abc import Sequence

from headrace.cli.output import say
from headrace.clients.cluster import ClusterClient
from headrace_core.generated.controller_pb2 import ResumeRestoreRequest
from headrace_core.rpc.methods import RESUME_RESTORE

_ASK_AGAIN_AFTER_MS = 1000


async def print_restore(client: ClusterClient) -> None:
    if client.image.pending_restore is None:
        findings = list(client.image.restore_findings)
        say("\n".join(findings) or "The quorum has never been restored.", awaited=[], findings=findings)
    else:
        await resume_restore(client, [])


async def resume_restore(client: ClusterClient, absent_ids: Sequence[int]) -> None:
    """It asks until there is an outcome, because a new leader does not know what the last one was told."""
    request = ResumeRestoreRequest(caller=client.caller, absent_ids=absent_ids)
    while not (awaited := (await client.call(RESUME_RESTORE, request)).awaited_ids):
        if client.image.pending_restore is None:
            await print_restore(client)
            return
        await client.view.reach(client.image.offset + 1, _ASK_AGAIN_AFTER_MS)
    say(
        f"The restore waits for these brokers to start: {', '.join(map(str, awaited))}.",
        awaited=list(awaited),
        findings=[],
    )
    say("If one is gone for good, run `headrace metadata resume --without ID`.")
