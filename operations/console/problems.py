"""Why a page cannot be shown."""

from headrace_core.errors import ErrorCode, Refusal

_STATUSES = {
    ErrorCode.INVALID_REQUEST: 400,
    ErrorCode.SASL_AUTHENTICATION_FAILED: 401,
    ErrorCode.CLUSTER_AUTHORIZATION_FAILED: 403,
    ErrorCode.GROUP_AUTHORIZATION_FAILED: 403,
    ErrorCode.TOPIC_AUTHORIZATION_FAILED: 403,
    ErrorCode.POLICY_VIOLATION: 403,
    ErrorCode.GROUP_ID_NOT_FOUND: 404,
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION: 404,
    ErrorCode.NON_EMPTY_GROUP: 409,
    ErrorCode.UNKNOWN_MEMBER_ID: 409,
    ErrorCode.THROTTLING_QUOTA_EXCEEDED: 429,
}


class Problem(Exception):
    """The message is a sentence for the user."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @staticmethod
    def of(error: "Problem | Refusal") -> "Problem":
        return error if isinstance(error, Problem) else Problem(_STATUSES.get(error.code, 503), str(error))
