"""Regular expressions that clients send."""

from collections.abc import Callable
from functools import lru_cache

import re2

from headrace_core.errors import ErrorCode, Refusal

# By RE2's default, the eight bytes `\pL{300}` take 9 MB, and a cache of such patterns takes gigabytes.
_MAX_COMPILED_BYTES = 512 * 1024
_MAX_UNICODE_CLASSES = 20  # Each is a table of kilobytes, which RE2 builds before it counts anything.


@lru_cache(maxsize=256)
def matcher(pattern: str) -> Callable[[str], object]:
    """RE2, as in Kafka: it takes linear time whatever a client sends."""
    if pattern.lower().count("\\p") > _MAX_UNICODE_CLASSES:
        raise Refusal(
            ErrorCode.INVALID_REGULAR_EXPRESSION, f"A pattern has at most {_MAX_UNICODE_CLASSES} Unicode classes."
        )
    options = re2.Options()
    options.max_mem = _MAX_COMPILED_BYTES
    options.log_errors = False
    try:
        match: Callable[[str], object] = re2.compile(pattern, options).fullmatch
    except re2.error:
        raise Refusal(
            ErrorCode.INVALID_REGULAR_EXPRESSION, f"{pattern[:100]!r} is not valid in RE2, or too large."
        ) from None
    return match
