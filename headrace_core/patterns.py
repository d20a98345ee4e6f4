"""Regular expressions that clients send."""

from collections.abc import Callable
from functools import lru_cache

import re2

from headrace_core.errors import ErrorCode, Refusal


@lru_cache(maxsize=256)
def matcher(pattern: str) -> Callable[[str], object]:
    """RE2, as in Kafka: it takes linear time whatever a client sends."""
    options = re2.Options()
    options.log_errors = False
    try:
        match: Callable[[str], object] = re2.compile(pattern, options).fullmatch
    except re2.error:
        raise Refusal(ErrorCode.INVALID_REGULAR_EXPRESSION, f"{pattern[:100]!r} is not valid in RE2.") from None
    return match
