"""Brings a pipeline's clusters and its directory in line with its declaration, and says how it stands."""

from collections.abc import Iterator
from dataclasses import dataclass

from headrace_core.pipeline.admin import Admin
from headrace_core.pipeline.declaration import Declaration
from headrace_core.pipeline.directory import Directory, DirectoryStore, group_of
from headrace_core.pipeline.errors import PipelineFailed


@dataclass(frozen=True)
class Backlog:
    route: str
    topic: str
    cluster: str
    events: int | None
    """None if the cluster does not say."""


class Pipeline:
    """Its methods raise `PipelineFailed`."""

    def __init__(self, declaration: Declaration) -> None:
        self.declaration = declaration
        self.store = DirectoryStore(declaration.store, declaration.store_options)
        self._admins: dict[str, Admin] = {}

    def admin(self, cluster: str) -> Admin:
        if cluster not in self._admins:
            if (declared := self.declaration.clusters.get(cluster)) is None:
                raise PipelineFailed(f"The pipeline has no cluster {cluster!r}.")
            self._admins[cluster] = Admin(cluster, declared.bootstrap, declared.client)
        return self._admins[cluster]

    def apply(self) -> Directory:
        """No producer hears of a topic before it exists. None is ever deleted."""
        earlier = self.store.find() or Directory()
        for name, diversion in earlier.diversions.items():
            if not {name, diversion.standby} <= self.declaration.clusters.keys():
                raise PipelineFailed(f"{name} has failed over to {diversion.standby}, so both must stay declared.")
        directory = earlier.redeclared(self.declaration)
        for name, placement in directory.topics.items():
            self.admin(placement.cluster).ensure_topic(name, placement)
        self.store.write(directory)
        return directory

    def backlogs(self, directory: Directory) -> Iterator[Backlog]:
        silent: set[str] = set()
        for route, topic in directory.routes.items():
            for cluster in directory.topics[topic].sources:
                try:
                    events = None if cluster in silent else self.backlog(route, topic, cluster)
                except PipelineFailed:
                    events = None
                    silent.add(cluster)
                yield Backlog(route, topic, cluster, events)

    def backlog(self, route: str, topic: str, cluster: str, up_to: dict[int, int] | None = None) -> int:
        admin = self.admin(cluster)
        starts, done = admin.start_offsets(topic), admin.committed_offsets(group_of(route), topic)
        ends = up_to or admin.end_offsets(topic)
        return sum(max(0, end - max(starts[index], done.get(index, 0))) for index, end in ends.items())
