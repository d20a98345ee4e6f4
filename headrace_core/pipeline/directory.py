"""Where each topic of a pipeline is just now. It lies in an object store, so it outlives any cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from pydantic import BaseModel, ValidationError

from headrace_core.object_stores import open_url, reason_for
from headrace_core.object_urls import as_url
from headrace_core.pipeline.declaration import Declaration
from headrace_core.pipeline.errors import PipelineFailed
from headrace_core.pipeline.tiers import Tier

FORMAT_VERSION = 1
POLL_S = 1.0
"""How often producers and routers read it."""
SWITCH = "switch"
"""The step of a failover that moves the producers."""

_PATH = "directory.json"
_TIMEOUT_S = 5


class Placement(BaseModel):
    tier: Tier
    partitions: int
    config: dict[str, str]
    home: str
    """The cluster that it is declared on."""
    cluster: str
    """The one that producers write to."""
    sources: list[str]
    """Those that routers read: every one that may still hold events."""


class Diversion(BaseModel):
    """Of one cluster's topics to its standby."""

    standby: str
    is_returning: bool = False
    done: list[str] = []
    """The steps so far, in that direction."""


class _Version(BaseModel):
    format_version: int = FORMAT_VERSION


class Directory(_Version):
    clusters: dict[str, str] = {}
    """Each one's bootstrap addresses."""
    topics: dict[str, Placement] = {}
    routes: dict[str, str] = {}
    """Each one's topic."""
    diversions: dict[str, Diversion] = {}

    def at_home_on(self, cluster: str) -> dict[str, Placement]:
        return {name: each for name, each in self.topics.items() if each.home == cluster}

    def redeclared(self, declaration: Declaration) -> Self:
        """A topic that has moved is still read at its old cluster, for as long as that is declared.

        A failover that has yet to move the producers starts again, since its steps so far left out what is new.
        """
        topics = {}
        for name, topic in declaration.topics.items():
            diversion = self.diversions.get(topic.cluster)
            is_diverted = diversion is not None and any(
                each.cluster == diversion.standby for each in self.at_home_on(topic.cluster).values()
            )
            cluster = diversion.standby if diversion is not None and is_diverted else topic.cluster
            earlier = self.topics[name].sources if name in self.topics else []
            sources = [
                each for each in dict.fromkeys([*earlier, topic.cluster, cluster]) if each in declaration.clusters
            ]
            shape = topic.model_dump(exclude={"cluster"})
            topics[name] = Placement(**shape, home=topic.cluster, cluster=cluster, sources=sources)
        clusters = {name: each.bootstrap for name, each in declaration.clusters.items()}
        routes = {name: each.source for name, each in declaration.routes.items()}
        diversions = {
            name: each if SWITCH in each.done else each.model_copy(update={"done": []})
            for name, each in self.diversions.items()
        }
        changes = {"clusters": clusters, "topics": topics, "routes": routes, "diversions": diversions}
        return self.model_copy(update=changes)


def group_of(route: str) -> str:
    """In which a router publishes how far it has come."""
    return f"headrace-router.{route}"


class DirectoryStore:
    """Its methods raise `PipelineFailed`. Nothing keeps two writers apart."""

    def __init__(self, place: str, options: str = "") -> None:
        try:
            self._url = as_url(place)
            self._store = open_url(self._url, options, _TIMEOUT_S)
        except ValueError as error:
            raise PipelineFailed(f"{str(error).removesuffix('.')}.") from None

    def read(self) -> Directory:
        if (directory := self.find()) is None:
            raise PipelineFailed(f"{self._url} holds no pipeline yet: run `headrace pipeline apply`.")
        return directory

    def find(self) -> Directory | None:
        with self._explained("read"):
            try:
                content = bytes(self._store.get(_PATH).bytes())
            except FileNotFoundError:
                return None
        try:
            if (version := _Version.model_validate_json(content).format_version) != FORMAT_VERSION:
                raise PipelineFailed(
                    f"{self._url}/{_PATH} has format version {version}, and this Headrace reads {FORMAT_VERSION}."
                )
            return Directory.model_validate_json(content)
        except ValidationError:
            raise PipelineFailed(f"{self._url}/{_PATH} is damaged.") from None

    def write(self, directory: Directory) -> None:
        with self._explained("write to"):
            self._store.put(_PATH, directory.model_dump_json(indent=2).encode() + b"\n")

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if (reason := reason_for(error)) is None:
                raise
            raise PipelineFailed(f"Cannot {action} {self._url}: {reason}.") from None
