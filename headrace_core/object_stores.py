"""Opens an object store by its URL, through obstore."""

from datetime import timedelta
from typing import Any

from obstore.exceptions import BaseError
from obstore.store import ObjectStore, from_url

from headrace_core.dotted import split_list

_OPTIONS_OF_THE_CLIENT = ("allow_http", "proxy_url")
_MAX_RETRIES = 3


def open_url(url: str, options_text: str, timeout_s: float) -> ObjectStore:
    """It does not connect. The options are `KEY=VALUE` with commas. Raises `ValueError`."""
    pairs = (each.partition("=") for each in split_list(options_text))
    options: dict[str, Any] = {key.strip(): value.strip() for key, _, value in pairs}
    if url.startswith("file:"):
        options = {"mkdir": True}
    else:
        options["client_options"] = {key: options.pop(key) for key in _OPTIONS_OF_THE_CLIENT if key in options}
        options["client_options"]["timeout"] = timedelta(seconds=timeout_s)
        options["retry_config"] = {"max_retries": _MAX_RETRIES, "retry_timeout": timedelta(seconds=timeout_s)}
    try:
        return from_url(url, **options)
    except (BaseError, OSError, ValueError) as error:
        raise ValueError(f"Cannot use the object store {url}: {_first_line(error)}.") from None


def reason_for(error: Exception) -> str | None:
    """Why a call to a store has failed, or None if this is no such failure."""
    if isinstance(error, BaseError | OSError):
        return _first_line(error)
    if type(error).__name__ == "RustPanic":  # It cannot be imported.
        return "obstore cannot form a request, so check its endpoint and credentials"
    return None


def _first_line(error: Exception) -> str:
    """obstore's go on with a dump of their causes."""
    return str(error).partition("\n")[0][:500]
