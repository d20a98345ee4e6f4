"""The controller: a voter, and while it leads, the maker of every decision."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial

from headrace_core.configs import Configs
from headrace_core.directory import DataDirectory
from headrace_core.environment import Environment
from headrace_core.errors import Refusal
from headrace_core.generated import controller_pb2 as calls
from headrace_core.generated.metadata_pb2 import Cause
from headrace_core.rpc import methods
from headrace_core.rpc.transport import Link, Routes, Transport
from headrace_core.settings import Settings
from headrace_core.tasks import race
from headrace_core.telemetry import spans
from headrace_core.telemetry.metrics import Reading
from metadata_quorum.decider import Decider, node_caller, not_controller
from metadata_quorum.elector import Elector
from metadata_quorum.history import read_history
from metadata_quorum.log import MetadataLog
from metadata_quorum.metrics import read_quorum
from metadata_quorum.peers import Peers
from metadata_quorum.requests import Requests
from metadata_quorum.restore.service import Restorer
from metadata_quorum.rules.nodes import decide_take_over
from metadata_quorum.rules.shards import decide_place_shards
from metadata_quorum.sessions import Sessions
from metadata_quorum.tail import serve_tail

log = logging.getLogger(__name__)


class Controller:
    def __init__(
        self, settings: Settings, environment: Environment, transport: Transport, directory: DataDirectory
    ) -> None:
        self._settings = settings
        self._random = environment.random
        self._transport = transport
        peers = {voter_id: address for voter_id, address in settings.voters.items() if voter_id != settings.node_id}
        self._peers = Peers(peers, transport, directory)
        self._log = MetadataLog(settings, directory.metadata, environment, self._peers.send)
        self._decider = Decider(self._log, environment)
        self._elector = Elector(self._log, self._decider, transport, settings)
        self._restorer = Restorer(self._log, self._decider, settings)
        self._requests = Requests(self._log, self._decider, self._elector, self._restorer, transport, settings)
        self._sessions: Sessions | None = None
        """Present from the moment that this voter has taken over as leader."""

    def add_routes(self, routes: Routes) -> None:
        routes.add_streaming(methods.DELIVER, partial(self._peers.serve, deliver=self._log.raft.receive))
        routes.add_streaming(methods.TAIL, partial(serve_tail, log=self._log))
        routes.add_unary(methods.READ_HISTORY, partial(read_history, log=self._log))
        routes.add_streaming(methods.SESSION, self._session)
        self._requests.add_routes(routes, self._require_leadership)

    @property
    def has_leader(self) -> bool:
        return self._log.raft.leader_id is not None

    async def until_in_quorum(self) -> None:
        await self._log.until(lambda: self.has_leader)

    def read_metrics(self) -> list[Reading]:
        return [*read_quorum(self._log.raft, self._settings.voters, self._log.image), *self._decider.changes.read()]

    async def run(self) -> None:
        """Runs until it is cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._log.run())
            tasks.create_task(self._peers.run())
            tasks.create_task(self._decider.run())
            while True:
                await self._serve_term(await self._until_leading())

    async def _until_leading(self) -> float:
        """Returns for how many seconds this voter had known no other leader."""
        raft, own_id = self._log.raft, self._settings.node_id
        while True:
            await self._log.until(lambda: raft.leader_id in (None, own_id))
            since_s = time.monotonic()
            await self._log.until(lambda: raft.leading_term is not None or raft.leader_id not in (None, own_id))
            if raft.leading_term is not None:
                return time.monotonic() - since_s

    async def _serve_term(self, election_s: float) -> None:
        term = self._log.raft.leading_term
        log.info("Leading the quorum in term %d.", term)
        with suppress(Refusal):  # The leader's own decisions are refused only when its term has ended.
            await race(self._lead(election_s), self._log.until(lambda: self._log.raft.leading_term != term))
        self._sessions = None
        log.info("No longer leading the quorum.")

    async def _lead(self, election_s: float) -> None:
        configs = Configs(self._settings)
        rule = partial(decide_take_over, configs=configs, random_id=self._random.randbytes(16))
        attributes = {"headrace.raft.term": self._log.raft.leading_term or 0}
        with spans.within(spans.begin("quorum election", "", attributes, ago_s=election_s)):
            await self._decider.decide(rule, node_caller(self._settings.node_id), Cause.CAUSE_CONTROLLER_ELECTED)
        self._requests.begin_term()
        self._sessions = Sessions(self._log, self._decider, self._transport, self._settings)
        await self._restorer.run()
        await race(self._sessions.watch(), self._elector.run(), self._place_shards())

    async def _place_shards(self) -> None:
        caller = node_caller(self._settings.node_id)
        while True:
            await self._log.until(lambda: bool(decide_place_shards(self._log.image).records))
            await self._decider.decide(decide_place_shards, caller, Cause.CAUSE_SHARD_PLACEMENT)

    def _require_leadership(self) -> Sessions:
        if self._sessions is None or self._log.raft.leading_term is None:
            raise not_controller()
        return self._sessions

    async def _session(self, link: Link[calls.SessionResponse, calls.SessionRequest]) -> None:
        await self._require_leadership().serve(link)
