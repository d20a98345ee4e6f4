"""Keeps other sites' pages away from the console, which a user's browser can reach though they cannot."""

import hmac
import re
import secrets
from collections.abc import Mapping
from ipaddress import ip_address

from headrace_core.dotted import split_list
from headrace_core.net.addresses import HOST_PATTERN, split_address
from headrace_core.settings import Settings
from operations.console.problems import Problem

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_AUTHORITY = re.compile(HOST_PATTERN + r"(:[0-9]{1,5})?")


class Guards:
    """Every check raises a `Problem`."""

    def __init__(self, settings: Settings, has_tls: bool) -> None:
        own_host, _ = split_address(settings.console_listener)
        self._names = {name.lower() for name in ("localhost", own_host, *split_list(settings.console_hosts))}
        self._has_tls = has_tls
        self._key = secrets.token_bytes()

    def check_host(self, headers: Mapping[str, str]) -> None:
        """A stranger can point a name of their own at this address, but then has no certificate that fits it."""
        found = _AUTHORITY.fullmatch(headers.get("Host", ""))
        host = "" if found is None else found["host"].strip("[]").lower()
        if not (self._has_tls or host in self._names or _is_address(host)):
            raise Problem(421, "The console does not go by that name. Use its address, or set 'console.hosts'.")

    def check_site(self, method: str, headers: Mapping[str, str]) -> None:
        """Another site may link to a page, and do nothing else. Another port of this host is another site."""
        origin = headers.get("Origin")
        is_foreign = headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        is_foreign |= origin is not None and origin.partition("://")[2] != headers.get("Host")
        if is_foreign and not (method == "GET" and headers.get("Sec-Fetch-Dest") == "document"):
            raise Problem(403, "The console takes no request from another site.")

    def form_token(self, browser_id: str) -> str:
        return hmac.new(self._key, browser_id.encode(), "sha256").hexdigest()

    def check_form_token(self, browser_id: str, given: str) -> None:
        if not hmac.compare_digest(self.form_token(browser_id).encode(), given.encode()):
            raise Problem(403, "The form is out of date, or is not this console's. Load its page again.")


def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True
