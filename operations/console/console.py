"""What all requests to one console share."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import jinja2

from headrace_core.configs import Configs
from headrace_core.environment import Environment
from headrace_core.generated.console_pb2 import Ticket, Visitor
from headrace_core.services import Services
from headrace_core.settings import Settings
from operations.console.census import Census, take_census
from operations.console.chronicle import Chronicle
from operations.console.formats import FILTERS
from operations.console.gateways import Gateways
from operations.console.guards import Guards
from operations.console.peers import Peers
from operations.console.shelf import Shelf

_SESSION_LIFETIME_S = 12 * 3600
_CONFIRMATION_LIFETIME_S = 600


@dataclass
class Session:
    ticket: Ticket | None = None
    peer_keys: dict[str, str] = field(default_factory=dict)
    """By cluster, the key of the session that the user has opened at its console."""


@dataclass(frozen=True)
class Change:
    """It awaits its confirmation."""

    browser_id: str
    make: Callable[[Visitor], Awaitable[str]]
    """Returns the page that shows the outcome."""


class Console:
    def __init__(
        self,
        settings: Settings,
        environment: Environment,
        services: Services,
        templates: jinja2.Environment,
        peers: Peers,
    ) -> None:
        clock = asyncio.get_running_loop().time
        self.settings = settings
        self.has_tls = settings.listener_beside_http.has_tls
        self.now_ms = environment.now_ms
        self.services = services
        self.templates = templates
        self.peers = peers
        self.configs = Configs(settings)
        self.guards = Guards(settings, self.has_tls)
        self.gateways = Gateways(settings.node_id, services)
        self.chronicle = Chronicle(services)
        self.sessions = Shelf[Session](clock, _SESSION_LIFETIME_S, max_per_owner=50, max_in_all=5000)
        self.changes = Shelf[Change](clock, _CONFIRMATION_LIFETIME_S, max_per_owner=16, max_in_all=128)
        self._census: Census | None = None
        self._counting = asyncio.Lock()

    async def census(self) -> Census:
        """Of the present image."""
        async with self._counting:
            if self._census is None or self._census.image is not self.services.view.image:
                self._census = await take_census(self.services.view.image)
            return self._census


def load_templates() -> jinja2.Environment:
    """It compiles them all, which takes a while."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("operations.console"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(FILTERS)
    for name in templates.list_templates():
        templates.get_template(name)
    return templates
