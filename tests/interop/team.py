"""A group of real clients on a new topic, and the records that they should have read between them."""

import contextlib
import itertools
from collections import Counter

from benchmarks.testbed import Topics, wait_until
from tests.members import GroupWire
from tests.wire import PartitionWire

PARTITIONS = 6


class Team:
    def __init__(self, cluster, topic):
        self.cluster, self.topic, self.members, self.written, self._read_by_leavers = cluster, topic, [], [], []
        self._numbers = itertools.count()
        Topics(cluster.bootstrap).create(topic, PARTITIONS)

    def add(self, kind, **config):
        self.members.append(kind(self.cluster.bootstrap, self.topic, **config))
        return self.members[-1]

    def remove(self, member):
        self.members.remove(member)
        self._read_by_leavers += member.stop()[1]

    def shares(self):
        return [sorted(each.state()[0]) for each in self.members]

    def settle(self):
        wait_until(
            lambda: all(shares := self.shares()) and sorted(itertools.chain(*shares)) == list(range(PARTITIONS)),
            "shares",
        )

    def flows(self):
        """Writes to each partition, and waits until all is read once and committed."""
        for index in range(PARTITIONS):
            self.written.append(f"value-{next(self._numbers)}")
            with PartitionWire(self.cluster.bootstrap, self.topic, index) as partition:
                partition.write(self.written[-1].encode())
        with GroupWire(self.cluster.bootstrap, self.topic) as group:
            wait_until(lambda: self.shares() and sum(group.offsets().values()) == len(self.written), "the commits")
        read = [*self._read_by_leavers, *(value for each in self.members for value in each.state()[1])]
        assert Counter(read) == Counter(self.written)

    def take_turns(self, kinds):
        """A member of each kind joins. Then each in turn leaves, and comes back to where the others have got."""
        for kind in kinds:
            self.add(kind)
        self.settle()
        self.flows()
        for kind in kinds:
            self.remove(self.members[0])
            self.settle()
            self.add(kind)
            self.settle()
            self.flows()

    def close(self):
        with contextlib.ExitStack() as stack:
            for member in self.members:
                stack.callback(member.stop)
