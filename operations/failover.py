"""Diverts a cluster's topics to its standby, and back.

Each step is harmless to repeat, and the directory records it once it is done. So a run that was cut off goes on with
the next. On the way out, no step needs the primary.
"""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from headrace_core.pipeline.directory import POLL_S, SWITCH, Directory, Diversion, group_of
from headrace_core.pipeline.errors import PipelineFailed
from operations.pipelines import Pipeline

_RETRY_S = 0.2
_ROUTER_PATIENCE_S = 10  # The standby keeps events until a router comes, and a producer's buffer may not.
_QUIET_S = 5 * POLL_S  # In which every producer has read the directory, and its last batches have arrived.


@dataclass(frozen=True)
class Step:
    name: str
    description: str
    perform: Callable[[], object]


class Failover:
    """Its methods raise `PipelineFailed`."""

    def __init__(
        self,
        pipeline: Pipeline,
        primary: str,
        is_returning: bool,
        folder: Path,
        patience_s: float,
        warn: Callable[[str], None],
    ) -> None:
        self._pipeline = pipeline
        self._primary = primary
        self._folder = folder
        self._patience_s = patience_s
        self._warn = warn
        self._directory = pipeline.store.read()
        self._topics = self._directory.at_home_on(primary)
        self._diversion = _diversion_for(pipeline, self._directory, primary, is_returning)
        self._standby = self._diversion.standby
        # `apply` needs the primary, and a standby's address may be known only now.
        self._directory.clusters |= {name: each.bootstrap for name, each in pipeline.declaration.clusters.items()}

    def remaining_steps(self) -> list[Step]:
        steps = self._way_back() if self._diversion.is_returning else self._way_out()
        return [each for each in steps if each.name not in self._diversion.done]

    def run(self) -> Iterator[Step]:
        """Yields each step before it is performed."""
        for step in self.remaining_steps():
            yield step
            step.perform()
            self._diversion.done.append(step.name)
            self._directory.diversions[self._primary] = self._diversion
            if self._diversion.is_returning and not self.remaining_steps():
                del self._directory.diversions[self._primary]
            self._pipeline.store.write(self._directory)

    def _way_out(self) -> list[Step]:
        standby, names = self._standby, ", ".join(self._topics)
        return [
            Step("capacity", f"Bring {standby} to {self._brokers_needed} brokers", partial(self._provide, standby)),
            Step("topics", f"Create {names} on {standby}", partial(self._create_topics, standby)),
            Step("sources", f"Tell the routers to read {standby} too", partial(self._add_source, standby)),
            Step("leaders", "Wait for a leader of every partition", partial(self._await_leaders, standby)),
            Step("routers", f"Wait up to {_ROUTER_PATIENCE_S} s for the routers", self._await_routers),
            Step(SWITCH, f"Send the producers to {standby}", partial(self._switch, standby)),
        ]

    def _way_back(self) -> list[Step]:
        primary, standby = self._primary, self._standby
        return [
            Step("capacity", f"Bring {primary} to {self._brokers_needed} brokers", partial(self._provide, primary)),
            Step("topics", f"Create what {primary} lacks of the topics", partial(self._create_topics, primary)),
            Step("leaders", "Wait for a leader of every partition", partial(self._await_leaders, primary)),
            Step("backlog", f"Wait for the routers to read what {primary} still held", partial(self._drain, primary)),
            Step(SWITCH, f"Send the producers to {primary}", partial(self._switch, primary)),
            Step("drain", f"Wait until nobody writes to {standby}, and the routers have read it", self._empty_standby),
            Step("sources", f"Tell the routers to leave {standby}", self._remove_source),
            Step("release", f"Release the capacity of {standby}", partial(self._call_hook, standby, 0)),
        ]

    @property
    def _brokers_needed(self) -> int:
        return max(each.tier.preset.replication_factor for each in self._topics.values())

    @property
    def _routes(self) -> dict[str, str]:
        return {route: topic for route, topic in self._directory.routes.items() if topic in self._topics}

    def _provide(self, cluster: str) -> None:
        self._call_hook(cluster, self._brokers_needed)
        self._until(lambda: self._pipeline.admin(cluster).broker_count() >= self._brokers_needed, "its brokers")

    def _call_hook(self, cluster: str, brokers: int) -> None:
        if hook := self._pipeline.declaration.clusters[cluster].capacity_hook:
            command = [*hook, cluster, str(brokers)]
            try:
                subprocess.run(
                    command,
                    cwd=self._folder,
                    stdin=subprocess.DEVNULL,
                    stdout=sys.stderr,
                    timeout=self._patience_s,
                    check=True,
                )
            except (OSError, subprocess.SubprocessError) as error:
                raise PipelineFailed(f"The capacity hook of {cluster} has failed: {str(error).rstrip('.')}.") from None

    def _create_topics(self, cluster: str) -> None:
        for name, placement in self._topics.items():
            self._pipeline.admin(cluster).ensure_topic(name, placement)

    def _add_source(self, cluster: str) -> None:
        for each in self._topics.values():
            each.sources = list(dict.fromkeys([*each.sources, cluster]))

    def _remove_source(self) -> None:
        for each in self._topics.values():
            each.sources = [cluster for cluster in each.sources if cluster != self._standby]

    def _switch(self, cluster: str) -> None:
        for each in self._topics.values():
            each.cluster = cluster

    def _await_leaders(self, cluster: str) -> None:
        self._until(lambda: self._ends(cluster), "leaders")

    def _await_routers(self) -> None:
        admin = self._pipeline.admin(self._standby)

        def have_come() -> bool:
            return all(admin.committed_offsets(group_of(route), topic) for route, topic in self._routes.items())

        try:
            self._until(have_come, "the routers", _ROUTER_PATIENCE_S)
        except PipelineFailed:
            self._warn(f"No router reads {self._standby} yet. It keeps the events until one does.")

    def _drain(self, cluster: str) -> dict[str, dict[int, int]]:
        """Returns the ends up to which it has been read."""
        ends = self._ends(cluster)
        for route, topic in self._routes.items():
            if topic in ends:
                has_read = partial(self._has_read, route, cluster, ends[topic])
                self._until(has_read, f"the route {route} to read {cluster}")
        return ends

    def _has_read(self, route: str, cluster: str, ends: dict[int, int]) -> bool:
        return self._pipeline.backlog(route, self._routes[route], cluster, ends) == 0

    def _empty_standby(self) -> None:
        def is_empty() -> bool:
            ends = self._drain(self._standby)
            time.sleep(_QUIET_S)
            return ends == self._ends(self._standby)

        if any(self._standby in each.sources for each in self._topics.values()):
            self._until(is_empty, f"the producers to leave {self._standby}")
            for topic, ends in self._ends(self._standby).items():
                if topic not in self._routes.values() and any(ends.values()):
                    self._warn(f"No route reads {topic}, so its events stay behind on {self._standby}.")

    def _ends(self, cluster: str) -> dict[str, dict[int, int]]:
        """A topic that was declared after the producers had left the standby is not there."""
        admin = self._pipeline.admin(cluster)
        return {name: admin.end_offsets(name) for name, each in self._topics.items() if cluster in each.sources}

    def _until(self, condition: Callable[[], object], what: str, patience_s: float | None = None) -> None:
        patience_s = patience_s or self._patience_s
        deadline, reason = time.monotonic() + patience_s, ""
        while time.monotonic() < deadline:
            try:
                if condition():
                    return
            except PipelineFailed as failure:
                reason = f" {failure}"
            time.sleep(_RETRY_S)
        raise PipelineFailed(f"Waited {patience_s:g} s in vain for {what}, so run this again to go on.{reason}")


def _diversion_for(pipeline: Pipeline, directory: Directory, primary: str, is_returning: bool) -> Diversion:
    known, declared = directory.diversions.get(primary), pipeline.declaration.clusters.get(primary)
    if declared is None or not directory.at_home_on(primary):
        raise PipelineFailed(f"The pipeline has no topic on a cluster {primary!r}.")
    if known is not None:
        if known.standby not in pipeline.declaration.clusters:
            raise PipelineFailed(f"{primary} has failed over to {known.standby}, so both must stay declared.")
        return (
            known if known.is_returning == is_returning else Diversion(standby=known.standby, is_returning=is_returning)
        )
    if is_returning:
        raise PipelineFailed(f"{primary} has not failed over.")
    if declared.standby is None:
        raise PipelineFailed(f"{primary} has no 'standby'.")
    if directory.at_home_on(declared.standby) or declared.standby in {d.standby for d in directory.diversions.values()}:
        raise PipelineFailed(f"The standby {declared.standby} is in use.")
    return Diversion(standby=declared.standby)
