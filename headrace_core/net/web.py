"""What the HTTP servers share. aiohttp takes long to import, so a process loads this only with its first caller."""

import logging

from aiohttp import web
from aiohttp.http import HttpProcessingError

_CALLERS_FAULTS = HttpProcessingError, web.RequestPayloadError, UnicodeError


def hide_callers_faults(log: logging.Logger) -> logging.Logger:
    """aiohttp reports a malformed request with a traceback that quotes it, credentials and all."""
    log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], _CALLERS_FAULTS)))
    return log
