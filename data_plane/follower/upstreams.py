"""Keeps a stream to each broker that leads a partition which this one follows."""

import asyncio

from data_plane.follower.upstream import Following, Upstream
from data_plane.replica import Replica
from headrace_core.metadata.image import PartitionKey


class Upstreams:
    def __init__(self, following: Following, tasks: asyncio.TaskGroup) -> None:
        self._following = following
        self._tasks = tasks
        self._by_leader: dict[int, tuple[Upstream, asyncio.Task[None]]] = {}
        self._followed: dict[PartitionKey, tuple[int, int]] = {}  # The leader and its epoch.

    def follow(self, replica: Replica, leader_id: int, leader_epoch: int) -> None:
        if self._followed.get(replica.key) == (leader_id, leader_epoch):
            return
        self.drop(replica.key)
        if leader_id not in self._by_leader:
            upstream = Upstream(leader_id, self._following)
            self._by_leader[leader_id] = upstream, self._tasks.create_task(upstream.run())
        self._by_leader[leader_id][0].follow(replica, leader_epoch)
        self._followed[replica.key] = leader_id, leader_epoch

    def drop(self, key: PartitionKey) -> None:
        if key not in self._followed:
            return
        leader_id, _ = self._followed.pop(key)
        upstream, task = self._by_leader[leader_id]
        upstream.drop(key)
        if not upstream.is_needed:
            del self._by_leader[leader_id]
            task.cancel()
