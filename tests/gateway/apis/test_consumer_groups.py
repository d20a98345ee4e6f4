import pytest

from benchmarks.testbed import wait_until
from tests.members import ClassicMember, ConsumerMember
from tests.wire import error_of


@pytest.fixture
def topic(server, new_partition, name):
    new_partition(server, partitions=4)
    return name


def reach(member, count):
    wait_until(lambda: len(member.acknowledge()) == count, f"{count} partitions")


def described(member):
    return member.call("consumer_group_describe", group_ids=[member.group]).groups[0]


def test_a_partition_moves_only_once_its_owner_has_let_go(connect, topic):
    first, second = connect(ConsumerMember), connect(ConsumerMember)
    first.join(topic)
    reach(first, 4)
    everything, epoch = first.assigned, first.generation

    second.join(topic)
    wait_until(lambda: first.beat() == "NONE" and len(first.partitions) == 2, "the first to be told")
    assert (first.beat(topic_partitions=everything), first.generation, second.acknowledge()) == ("NONE", epoch, [])
    assert (described(first).group_state, first.commit(topic, 1)) == ("Reconciling", "NONE")

    assert sorted(first.acknowledge() + second.acknowledge()) == [0, 1, 2, 3]
    group = described(first)
    assert (group.group_state, group.assignor_name, group.group_epoch) == ("Stable", "uniform", first.generation)
    assert {each.assignment.topic_partitions[0].topic_name for each in group.members} == {topic}
    assert (first.beat(member_epoch=-1), first.generation) == ("NONE", -1)
    reach(second, 4)


def test_bad_input_gets_kafkas_errors(connect, topic):
    member, stranger = connect(ConsumerMember), connect(ConsumerMember)
    assert member.beat(member_epoch=1) == "GROUP_ID_NOT_FOUND"
    assert member.beat() == member.join(topic, group_id="") == member.join(topic, member_id="") == "INVALID_REQUEST"
    assert member.join(topic, server_assignor="random") == "UNSUPPORTED_ASSIGNOR"
    assert member.join(subscribed_topic_regex="(") == "INVALID_REGULAR_EXPRESSION"
    member.join(topic)

    assert member.beat(member_epoch=99) == "FENCED_MEMBER_EPOCH"
    assert stranger.beat(member_epoch=1) == stranger.commit(topic, 1) == "UNKNOWN_MEMBER_ID"
    assert member.commit(topic, 1, generation_id_or_member_epoch=99) == "STALE_MEMBER_EPOCH"
    assert error_of(member.fetch_group(member_id=member.member_id, member_epoch=99)) == "STALE_MEMBER_EPOCH"


def test_a_pattern_matches_whole_names_and_follows_new_partitions(connect, topic):
    member = connect(ConsumerMember)
    member.create(f"{topic}-not")
    member.join(subscribed_topic_regex=topic[:-1] + ".", server_assignor="range")
    reach(member, 4)

    member.call("create_partitions", topics=[{"name": topic, "count": 6}])

    reach(member, 6)
    assert described(member).assignor_name == "range"


def test_a_static_member_restarts_with_its_partitions_and_no_new_epoch(connect, topic):
    first, successor = connect(ConsumerMember, "a"), connect(ConsumerMember, "a")
    first.join(topic)
    reach(first, 4)
    epoch = first.generation
    assert successor.join(topic) == "UNRELEASED_INSTANCE_ID"

    assert first.beat(member_epoch=-2) == successor.join(topic) == "NONE"

    assert (successor.partitions, successor.generation) == ([0, 1, 2, 3], epoch)
    assert first.beat(member_epoch=epoch) == "FENCED_INSTANCE_ID"
    first.call("leave_group", group_id=topic, members=[{"group_instance_id": "a"}])
    assert described(first).group_state == "Empty"


def test_an_empty_group_changes_protocol_and_keeps_its_offsets(connect, topic):
    classic, consumer = connect(ClassicMember), connect(ConsumerMember)
    classic.join()
    classic.sync()
    classic.commit(topic, 5)
    assert error_of(described(classic)) == "GROUP_ID_NOT_FOUND"
    classic.leave()

    assert (consumer.join(topic), consumer.offsets()) == ("NONE", {(topic, 0): 5})
    consumer.beat(member_epoch=-1)
    assert (error_of(connect(ClassicMember).join()), consumer.offsets()) == ("NONE", {(topic, 0): 5})


@pytest.mark.parametrize("server", ["up"], indirect=True)
def test_an_assignment_is_repeated_until_it_is_acknowledged(connect, topic):
    first, second = connect(ConsumerMember), connect(ConsumerMember)
    first.join(topic)
    reach(first, 4)
    second.join(topic)
    wait_until(lambda: first.beat() == "NONE" and len(first.partitions) == 2, "the first to be told")

    first.assigned = []  # As if that reply had been lost.
    assert (first.beat(), len(first.partitions)) == ("NONE", 2)

    first.acknowledge()
    first.assigned = []
    assert (first.beat(), first.partitions) == ("NONE", [])


@pytest.mark.parametrize("server", ["up"], indirect=True)
def test_a_repeated_heartbeat_does_not_give_up_what_its_member_is_starting_on(connect, topic):
    first, second = connect(ConsumerMember), connect(ConsumerMember)
    first.join(topic)
    second.join(topic)

    for _ in range(2):
        assert first.beat(topic_partitions=[]) == "NONE"
    assert (len(first.partitions), second.acknowledge()) == (4, [])

    reach(first, 2)
    first.acknowledge()
    reach(second, 2)
