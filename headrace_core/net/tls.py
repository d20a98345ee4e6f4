"""The TLS handshake on a non-blocking socket."""

import asyncio
import socket
import ssl
from collections.abc import Callable

PEER_LEFT = ssl.SSLEOFError, ssl.SSLZeroReturnError, ConnectionError
"""What a handshake raises when the peer just goes, as a check of the port does. It deserves no warning."""


async def secure(peer: socket.socket, context: ssl.SSLContext, server_name: str | None = None) -> ssl.SSLSocket:
    """As the client, if it has a `server_name`. It takes `peer` over, and closes it if it raises `OSError`."""
    loop = asyncio.get_running_loop()
    with peer:
        peer.setblocking(False)
        secured = context.wrap_socket(
            peer, server_side=server_name is None, server_hostname=server_name, do_handshake_on_connect=False
        )
    try:
        while True:
            try:
                secured.do_handshake()
            except ssl.SSLWantReadError:
                await _until_ready(secured.fileno(), loop.add_reader, loop.remove_reader)
            except ssl.SSLWantWriteError:
                await _until_ready(secured.fileno(), loop.add_writer, loop.remove_writer)
            else:
                return secured
    except BaseException:
        secured.close()
        raise


def describe_failure(error: OSError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"the certificate is refused ({error.verify_message.rstrip('.')})"
    if isinstance(error, TimeoutError):
        return "the TLS handshake took too long"
    reason = getattr(error, "reason", None) or error.strerror or "no reason is known"
    return f"the TLS handshake failed ({reason.replace('_', ' ').lower()})"


async def _until_ready(
    descriptor: int, watch: Callable[[int, Callable[[], None]], None], unwatch: Callable[[int], object]
) -> None:
    is_ready = asyncio.Event()
    watch(descriptor, is_ready.set)
    try:
        await is_ready.wait()
    finally:
        unwatch(descriptor)
