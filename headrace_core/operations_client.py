"""Calls to whichever instance of `operations` acts."""

from headrace_core.errors import ErrorCode, Refusal, Unavailable
from headrace_core.metadata.image import MetadataImage
from headrace_core.metadata.versions import OPERATIONS_FROM, require_version
from headrace_core.rpc.transport import Request, Response, Transport, Unary

_TIMEOUT_MS = 10_000


async def ask_operations(
    transport: Transport, image: MetadataImage, method: Unary[Request, Response], request: Request
) -> Response:
    """Raises a `Refusal` with a sentence for the user."""
    require_version(OPERATIONS_FROM, image.cluster_version)
    if (acting := image.acting_operator()) is None:
        raise Refusal(ErrorCode.COORDINATOR_NOT_AVAILABLE, "No live process has the role 'operations'.")
    try:
        return await transport.call(acting.address, method, request, _TIMEOUT_MS)
    except Unavailable:
        raise Refusal(
            ErrorCode.COORDINATOR_NOT_AVAILABLE, f"The monitor on node {acting.id} does not answer."
        ) from None
