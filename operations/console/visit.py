"""One request for a page: what it asks, who asks it, and how it is answered."""

import re
from collections.abc import Mapping
from hashlib import sha256
from typing import Any
from urllib.parse import urlencode

from aiohttp import web

from headrace_core.dotted import INT64_MAX
from headrace_core.generated.console_pb2 import AdmitResponse, Visitor
from headrace_core.metadata.image import MetadataImage, Topic
from headrace_core.net.addresses import join_address
from headrace_core.security.acls import Operation, Resource
from operations.console.console import Console, Session
from operations.console.peers import SESSION_HEADER
from operations.console.problems import Problem
from operations.console.shelf import new_key
from operations.console.sources import Sources
from operations.console.viewer import Viewer

_KEY = re.compile(r"[0-9a-f]{48}")


class Visit:
    """A browser's id is random, and new at each login. If it has a session, the id is that session's key."""

    def __init__(self, console: Console, request: web.Request) -> None:
        self.console = console
        self.request = request
        self.sources = Sources(console.services)
        self.fields: Mapping[str, object] = request.query
        """Of the query, or of the form that was posted."""
        # Browsers do not keep cookies apart by port, and several consoles may share a host.
        digest = sha256(f"{self.image.cluster_id}/{console.settings.node_id}".encode()).hexdigest()[:12]
        self._cookie_name = f"{'__Host-' * console.has_tls}headrace-{digest}"
        self._given_id = request.headers.get(SESSION_HEADER) or request.cookies.get(self._cookie_name, "")
        self.browser_id = self._given_id if _KEY.fullmatch(self._given_id) else new_key()
        self.session = console.sessions.get(self.browser_id) or Session()
        peer: tuple[str, int] = request.get_extra_info("peername") or ("", 0)  # It may have left already.
        self._host, port = peer[:2]
        tls = request.get_extra_info("ssl_object")
        self.visitor = Visitor(source_address=join_address(self._host, port), ticket=self.session.ticket)
        self.visitor.has_tls, self.visitor.certificate = console.has_tls, (tls and tls.getpeercert(True)) or b""
        self.known_viewer: Viewer | None = None

    @property
    def image(self) -> MetadataImage:
        return self.console.services.view.image

    @property
    def viewer(self) -> Viewer:
        assert self.known_viewer is not None  # The server lets no stranger past the login.
        return self.known_viewer

    async def admit(self) -> AdmitResponse:
        """Raises a `Refusal` or a `Problem`."""
        admitted = await self.console.gateways.admit(self.visitor, self.console.now_ms())
        self.known_viewer = Viewer(admitted, self._host, self.image) if admitted.tenant else None
        return admitted

    def open_session(self, owner: str, session: Session) -> None:
        self.console.sessions.remove(self.browser_id)
        self.browser_id, self.session = self.console.sessions.put(owner, session), session

    def raw_text(self, name: str) -> str:
        value = self.fields.get(name, "")
        return value.encode(errors="replace").decode() if isinstance(value, str) else ""

    def text(self, name: str) -> str:
        return self.raw_text(name).strip()

    def number(self, name: str, default: int | None = None, most: int = INT64_MAX) -> int | None:
        """Raises a `Problem`."""
        return parse_number(name, self.text(name), most) if self.text(name) else default

    def topic(self) -> Topic:
        """That of the path. Raises a `Problem`, which tells nobody whether a topic exists that they may not see."""
        name = self.request.match_info["topic"]
        self.viewer.require(Operation.DESCRIBE, Resource.TOPIC, name)
        if (topic := self.image.topics_by_name.get((self.viewer.tenant, name))) is None:
            raise Problem(404, f"There is no topic {name[:249]!r}.")
        return topic

    def href(self, **changes: object) -> str:
        """Of this page, with some parameters changed. An empty one is left out."""
        query = {name: value for name, value in {**self.request.query, **changes}.items() if value != ""}
        return f"?{urlencode(query, errors='replace')}"

    def render(self, template: str, status: int = 200, **values: Any) -> web.Response:
        console, token = self.console, self.console.guards.form_token(self.browser_id)
        values |= {"visit": self, "viewer": self.known_viewer, "form_token": token, "gaps": self.sources.gaps}
        page = console.templates.get_template(f"{template}.html").render(values)
        return web.Response(
            body=page.encode(errors="replace"), status=status, content_type="text/html", charset="utf-8"
        )

    def set_cookie(self, response: web.StreamResponse) -> None:
        if self.browser_id != self._given_id:
            is_secure = self.console.has_tls
            response.set_cookie(self._cookie_name, self.browser_id, httponly=True, secure=is_secure, samesite="Lax")


def parse_number(name: str, text: str, most: int = INT64_MAX) -> int:
    """Raises a `Problem`."""
    if not (text.isascii() and text.isdecimal() and len(text) < 20 and int(text) <= most):
        raise Problem(400, f"The {name} is a number from 0 to {most}, not {text[:50]!r}.")
    return int(text)


def see_other(path: str, **query: object) -> web.Response:
    return web.Response(status=303, headers={"Location": f"{path}?{urlencode(query)}" if query else path})
