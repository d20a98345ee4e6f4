"""Serves one call of the console as a client's connection would be served, and counts it as one while it lasts."""

from collections.abc import Callable, Coroutine
from typing import Any

from gateway.cluster import Cluster
from gateway.console import changes, visitors
from gateway.console.browsing import browse
from gateway.http import problems
from gateway.http.callers import wait_for_quota
from gateway.http.problems import Problem
from gateway.quotas.ledger import PERCENT, REQUEST
from gateway.security.authenticator import Authenticator
from gateway.session import TOO_MANY_CONNECTIONS, Session
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated import console_pb2 as calls
from headrace_core.timing import timed

_CLIENT_ID = "headrace-console"
_CODES = {
    problems.UNAUTHENTICATED: ErrorCode.SASL_AUTHENTICATION_FAILED,
    problems.FORBIDDEN: ErrorCode.TOPIC_AUTHORIZATION_FAILED,
    problems.NO_TOPIC: ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    problems.THROTTLED: ErrorCode.THROTTLING_QUOTA_EXCEEDED,
    problems.FAILED: ErrorCode.CORRUPT_MESSAGE,
    problems.TRY_AGAIN: ErrorCode.LEADER_NOT_AVAILABLE,
}


async def serve(cluster: Cluster, authenticator: Authenticator, request: Any) -> object:
    """Raises a `Refusal`."""
    listener = cluster.settings.listener_beside_http
    if listener.has_tls and not request.visitor.has_tls:
        message = "The gateways use TLS, so the console must too: give its process their security settings."
        raise Refusal(ErrorCode.POLICY_VIOLATION, message)
    if isinstance(request, calls.LogInRequest):
        return await visitors.log_in(cluster, authenticator, request)
    if (identity := await visitors.identify(cluster, authenticator, request.visitor)) is None:
        if not isinstance(request, calls.AdmitRequest):
            raise Refusal(ErrorCode.SASL_AUTHENTICATION_FAILED, "The session has ended.")
        ways = authenticator.mechanisms_of_http
        return calls.AdmitResponse(takes_passwords="basic" in ways, takes_tokens="bearer" in ways)
    session = Session(cluster, listener.name, 0, request.visitor.source_address, is_agent=True)
    if not session.assume(identity):
        raise Refusal(ErrorCode.THROTTLING_QUOTA_EXCEEDED, f"The console is refused: {TOO_MANY_CONNECTIONS}.")
    try:
        session.client_id = _CLIENT_ID
        session.throttle.begin_request(session.broker_id, _CLIENT_ID)
        return await timed(session.throttle.stopwatch, _HANDLERS[type(request)](session, request))
    except Problem as problem:
        raise Refusal(_CODES.get(problem.code, ErrorCode.INVALID_REQUEST), str(problem)) from None
    finally:
        session.throttle.close()


async def _admit(session: Session, request: calls.AdmitRequest) -> calls.AdmitResponse:
    session.throttle.count(REQUEST, request.spent_s * PERCENT)
    await wait_for_quota(session, REQUEST)
    return calls.AdmitResponse(
        tenant=session.tenant,
        user=session.principal.removeprefix("User:"),
        is_restricted=session.is_restricted,
        is_open_by_default=session.cluster.settings.allow_everyone_if_no_acl_found,
        metadata_offset=session.cluster.view.image.offset,
    )


_HANDLERS: dict[type, Callable[[Session, Any], Coroutine[Any, Any, object]]] = {
    calls.AdmitRequest: _admit,
    calls.BrowseRequest: browse,
    calls.WriteRecordRequest: changes.write_record,
    calls.PlanResetRequest: changes.plan_reset,
    calls.ResetOffsetsRequest: changes.reset_offsets,
}
