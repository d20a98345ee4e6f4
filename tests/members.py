"""Members of a group that do only what a test tells them, request by request."""

import struct
import uuid

from benchmarks.testbed import wait_until
from tests.wire import Wire, error_of


def subscription(*topics):
    names = b"".join(struct.pack(">h", len(each)) + each.encode() for each in topics)
    return struct.pack(">hi", 0, len(topics)) + names + struct.pack(">i", -1)


def assignment(topic, partitions):
    layout = f">hih{len(topic)}si{len(partitions)}ii"
    return struct.pack(layout, 0, 1, len(topic), topic.encode(), len(partitions), *partitions, -1)


class GroupWire(Wire):
    """A connection to a group's coordinator."""

    def __init__(self, bootstrap, group):
        self.group, self.member_id, self.instance_id, self.generation = group, "", None, -1
        with Wire(bootstrap) as wire:
            wait_until(lambda: error_of(wire.call("find_coordinator", 3, key=group)) == "NONE", "a coordinator")
            found = wire.call("find_coordinator", 3, key=group)
        super().__init__(f"{found.host}:{found.port}")
        wait_until(lambda: error_of(self.fetch_group()) == "NONE", "the coordinator to load")

    def identity(self):
        return {"group_id": self.group, "member_id": self.member_id, "group_instance_id": self.instance_id}

    def commit(self, topic, offset, partition=0, metadata="", version=None, **fields):
        offsets = [{"partition_index": partition, "committed_offset": offset, "committed_metadata": metadata}]
        offsets[0]["committed_leader_epoch"] = 7
        topics = [{"name": topic, "topic_id": fields.pop("topic_id", None), "partitions": offsets}]
        fields = self.identity() | {"generation_id_or_member_epoch": self.generation, "retention_time": -1} | fields
        return error_of(self.call("offset_commit", version, topics=topics, **fields).topics[0].partitions[0])

    def fetch_group(self, topics=None, **fields):
        return self.call("offset_fetch", groups=[{"group_id": self.group, "topics": topics} | fields]).groups[0]

    def offsets(self):
        fetched = self.fetch_group()
        assert error_of(fetched) == "NONE"
        return {
            (topic.name, p.partition_index): p.committed_offset for topic in fetched.topics for p in topic.partitions
        }

    def described(self, version=None):
        return self.call("describe_groups", version, groups=[self.group]).groups[0]


class ClassicMember(GroupWire):
    def __init__(self, bootstrap, group, instance_id=None, **join):
        super().__init__(bootstrap, group)
        self.instance_id = instance_id
        protocols = [{"name": "range", "metadata": subscription("orders")}]
        timeouts = {"session_timeout": 30_000, "rebalance_timeout": 30_000}
        self.fields = {"protocol_type": "consumer", "protocols": protocols} | timeouts | join

    def start_joining(self, version=None):
        if not self.member_id and self.instance_id is None and (version is None or version >= 4):
            answer = self.call("join_group", version, **self.identity() | self.fields)
            assert error_of(answer) == "MEMBER_ID_REQUIRED"
            self.member_id = answer.member_id
        self.send("join_group", version, **self.identity() | self.fields)

    def finish_joining(self):
        joined = self.receive()
        if error_of(joined) == "NONE":
            self.member_id, self.generation = joined.member_id, joined.generation_id
        return joined

    def join(self, version=None):
        self.start_joining(version)
        return self.finish_joining()

    def sync(self, shares=None, version=None):
        assignments = [{"member_id": member.member_id, "assignment": share} for member, share in (shares or {}).items()]
        fields = {"protocol_type": self.fields["protocol_type"], "protocol_name": self.fields["protocols"][0]["name"]}
        return self.call(
            "sync_group", version, generation_id=self.generation, assignments=assignments, **self.identity(), **fields
        )

    def heartbeat(self, version=None, **fields):
        return error_of(
            self.call("heartbeat", version, **self.identity() | {"generation_id": self.generation} | fields)
        )

    def await_rebalance(self):
        wait_until(lambda: self.heartbeat() == "REBALANCE_IN_PROGRESS", "a rebalance")

    def leave(self):
        return error_of(self.call("leave_group", group_id=self.group, members=[self.identity()]).members[0])


def form_pair(first, second, shares=(b"first", b"second")):
    """The first leads."""
    first.join()
    first.sync()
    second.start_joining()
    first.await_rebalance()
    joined = first.join(), second.finish_joining()
    first.sync(dict(zip((first, second), shares, strict=True)))
    assert second.sync().assignment == shares[1]
    return joined


class ConsumerMember(GroupWire):
    """Of the consumer protocol."""

    def __init__(self, bootstrap, group, instance_id=None):
        super().__init__(bootstrap, group)
        self.member_id, self.instance_id, self.generation = uuid.uuid4().hex, instance_id, 0
        self.assigned = []

    def beat(self, **fields):
        known = {"group_id": self.group, "member_id": self.member_id, "instance_id": self.instance_id}
        answer = self.call("consumer_group_heartbeat", **known | {"member_epoch": self.generation} | fields)
        if error_of(answer) == "NONE":
            self.generation = answer.member_epoch
            if answer.assignment is not None:
                self.assigned = [
                    {"topic_id": t.topic_id, "partitions": list(t.partitions)}
                    for t in answer.assignment.topic_partitions
                ]
        return error_of(answer)

    def join(self, *topics, **fields):
        return self.beat(subscribed_topic_names=list(topics), rebalance_timeout=30_000, topic_partitions=[], **fields)

    def acknowledge(self):
        assert self.beat(topic_partitions=self.assigned) == "NONE"
        return self.partitions

    @property
    def partitions(self):
        return sorted(index for topic in self.assigned for index in topic["partitions"])
