"""SaslAuthenticate: one step of the mechanism. Clients from before it send each token as a frame of its own."""

import asyncio

from gateway.exchange import Api, Exchange
from gateway.protocol.generated import sasl_authenticate as wire
from gateway.protocol.header import RequestHeader
from gateway.session import TOO_MANY_CONNECTIONS
from headrace_core.errors import ErrorCode, Refusal


async def sasl_authenticate(
    request: wire.SaslAuthenticateRequest, exchange: Exchange
) -> wire.SaslAuthenticateResponse | None:
    return await _step(bytes(request.auth_bytes), exchange)


async def _answer_bare_token(token: bytes, exchange: Exchange) -> None:
    if (response := await _step(token, exchange)) is None:
        return
    if response.error_code:
        exchange.stay_silent()
    else:
        exchange.answer_bare(bytes(response.auth_bytes))


async def _step(token: bytes, exchange: Exchange) -> wire.SaslAuthenticateResponse | None:
    login = exchange.session.login
    if login is None or not login.is_running:
        message = "No SaslHandshake has begun an authentication."
        return wire.SaslAuthenticateResponse(error_code=ErrorCode.ILLEGAL_SASL_STATE, error_message=message)
    try:
        reply, identity = await login.step(token)
    except Refusal as refusal:
        exchange.reason_to_close = refusal.message.removesuffix(".")
        return wire.SaslAuthenticateResponse(error_code=refusal.code, error_message=refusal.message)
    if identity is None:
        return wire.SaslAuthenticateResponse(auth_bytes=reply)
    if not exchange.session.assume(identity):
        exchange.hang_up(TOO_MANY_CONNECTIONS)  # A client gives up after a failed authentication, but not after this.
        return None
    if (delay_s := exchange.session.throttle.remaining_s()) > 0:  # This response has no field for a delay.
        await asyncio.sleep(delay_s)
    return wire.SaslAuthenticateResponse(auth_bytes=reply, session_lifetime_ms=login.lifetime_ms)


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.SaslAuthenticateRequest.read, sasl_authenticate)
BARE_API: Api = Api(wire.API_KEY, range(1), wire.FLEXIBLE_FROM, API.read, _answer_bare_token)
BARE_HEADER = RequestHeader(wire.API_KEY, 0, 0, "")
