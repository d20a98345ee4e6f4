"""Why a request is refused, in the form of the Confluent REST Proxy."""

from headrace_core.errors import ErrorCode

UNAUTHENTICATED = 40101
FORBIDDEN = 40301
NO_TOPIC = 40401
NO_PARTITION = 40402
NOT_JSON = 40601
TOO_LARGE = 41301
UNKNOWN_TYPE = 41501
OUT_OF_RANGE = 41601
MALFORMED = 42201
THROTTLED = 42901
FAILED = 50002
TRY_AGAIN = 50301

_OF_ERRORS = {
    ErrorCode.TOPIC_AUTHORIZATION_FAILED: FORBIDDEN,
    ErrorCode.POLICY_VIOLATION: FORBIDDEN,
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION: NO_TOPIC,
    ErrorCode.INVALID_TOPIC_EXCEPTION: NO_TOPIC,
    ErrorCode.OFFSET_OUT_OF_RANGE: OUT_OF_RANGE,
    ErrorCode.CORRUPT_MESSAGE: FAILED,
}


class Problem(Exception):
    """The first three digits of its code are the HTTP status."""

    def __init__(self, code: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.status = code // 100
        self.headers = headers

    @staticmethod
    def of(error_code: int, subject: str) -> "Problem":
        error = ErrorCode(error_code)
        return Problem(_OF_ERRORS.get(error, TRY_AGAIN), f"{subject}: {error.name}.")
