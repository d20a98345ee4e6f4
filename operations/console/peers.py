"""The consoles of other clusters, as this one asks them. Each decides for itself who the user is there."""

import ssl
from collections.abc import Mapping
from typing import Annotated, TypeVar

import aiohttp
import msgspec

from headrace_core.operations_settings import parse_consoles
from headrace_core.settings import Settings
from operations.console.problems import Problem

SESSION_HEADER = "X-Headrace-Session"
MAX_TOPICS = 500
_TIMEOUT_S = 3
_MAX_ANSWER_BYTES = 1 << 20

_Answer = TypeVar("_Answer")
_Count = Annotated[int, msgspec.Meta(ge=-1, le=2**62)]
_Rate = Annotated[float, msgspec.Meta(ge=-1, le=1e18)]


class TopicSummary(msgspec.Struct):
    name: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9._-]{1,249}\Z")]
    partitions: _Count
    state: str
    tone: Annotated[str, msgspec.Meta(pattern=r"^[a-z]{1,10}\Z")]
    in_rate: _Rate


class Summary(msgspec.Struct):
    """Of a cluster, for one user."""

    user: str
    region: str
    live_brokers: _Count
    brokers: _Count
    topic_count: _Count
    partition_count: _Count
    ailing_count: _Count
    match_count: _Count
    topics: Annotated[list[TopicSummary], msgspec.Meta(max_length=MAX_TOPICS)]
    """The first of those that match the search."""


class Opened(msgspec.Struct):
    key: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{48}\Z")]


class Refused(msgspec.Struct):
    message: str


class Peers:
    """Every call raises a `Problem`."""

    def __init__(self, settings: Settings) -> None:
        """It reads the authorities' certificates, which takes a while."""
        self.urls = parse_consoles(settings.console_clusters)
        has_tls = any(url.startswith("https:") for url in self.urls.values())
        self._tls = ssl.create_default_context(cafile=settings.ssl_ca_location or None) if has_tls else None

    async def log_in(self, name: str, proof: Mapping[str, str]) -> str:
        """Returns the key of a session there."""
        return (await self._ask(name, "POST", "/api/session", Opened, form=proof)).key

    async def log_out(self, name: str, key: str) -> None:
        await self._ask(name, "DELETE", "/api/session", dict, key=key)

    async def summarize(self, name: str, key: str, search: str) -> Summary:
        return await self._ask(name, "GET", "/api/summary", Summary, key=key, query={"q": search})

    async def _ask(
        self,
        name: str,
        method: str,
        path: str,
        kind: type[_Answer],
        key: str = "",
        query: Mapping[str, str] | None = None,
        form: Mapping[str, str] | None = None,
    ) -> _Answer:
        url, headers, body = self.urls[name] + path, {SESSION_HEADER: key} if key else {}, b""
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_TIMEOUT_S)) as client,
                client.request(
                    method, url, params=query, data=form, headers=headers, allow_redirects=False, ssl=self._tls or True
                ) as response,
            ):
                while len(body) < _MAX_ANSWER_BYTES and (chunk := await response.content.readany()):
                    body += chunk
            if response.status == 200:
                return msgspec.json.decode(body, type=kind)
            status = response.status if response.status in (401, 403) else 502
            raise Problem(status, msgspec.json.decode(body, type=Refused).message[:500])
        except aiohttp.ClientSSLError:
            raise Problem(502, "TLS with its console failed: see 'ssl.ca.location'.") from None
        except (aiohttp.ClientError, TimeoutError):
            raise Problem(502, "Its console does not answer.") from None
        except (msgspec.MsgspecError, UnicodeError, RecursionError):
            raise Problem(502, "What answers there is no console of Headrace.") from None
