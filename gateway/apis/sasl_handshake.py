"""SaslHandshake: chooses the mechanism."""

from gateway.exchange import Api, Exchange
from gateway.protocol.generated import sasl_handshake as wire
from headrace_core.errors import ErrorCode, Refusal


async def sasl_handshake(request: wire.SaslHandshakeRequest, exchange: Exchange) -> wire.SaslHandshakeResponse:
    login = exchange.session.login
    if login is None or not login.may_begin:
        return wire.SaslHandshakeResponse(error_code=ErrorCode.ILLEGAL_SASL_STATE)
    response = wire.SaslHandshakeResponse(mechanisms=list(login.mechanisms))
    try:
        login.begin(request.mechanism, with_bare_tokens=exchange.version == 0)
    except Refusal as refusal:
        response.error_code, exchange.reason_to_close = refusal.code, refusal.message.removesuffix(".")
    return response


API: Api = Api(wire.API_KEY, wire.VERSIONS, wire.FLEXIBLE_FROM, wire.SaslHandshakeRequest.read, sasl_handshake)
