from benchmarks.testbed import wait_until
from tests.members import ClassicMember, GroupWire, form_pair, subscription
from tests.wire import Wire, error_of


def test_the_leader_learns_of_all_members_and_each_gets_its_assignment(connect):
    first, second = connect(ClassicMember), connect(ClassicMember)

    led, followed = form_pair(first, second)

    assert (led.generation_id, led.leader, led.protocol_name) == (2, first.member_id, "range")
    assert {(each.member_id, each.metadata) for each in led.members} == {
        (each.member_id, subscription("orders")) for each in (first, second)
    }
    assert (followed.leader, followed.members, second.heartbeat()) == (first.member_id, (), "NONE")
    group = first.described()
    assert (group.group_state, group.protocol_type, group.protocol_data) == ("Stable", "consumer", "range")
    assert {(each.client_id, each.client_host, each.member_assignment) for each in group.members} == {
        ("wire", "/127.0.0.1", share) for share in (b"first", b"second")
    }


def test_every_version_joins_syncs_beats_and_leaves_with_any_protocol_type(connect):
    for version in range(10):
        member = connect(ClassicMember, protocol_type="connect", protocols=[{"name": "x", "metadata": b"?"}])
        assert member.join(version).generation_id == 2 * version + 1
        assert member.sync({member: b"work"}, min(version, 5)).assignment == b"work"
        assert member.heartbeat(min(version, 4)) == "NONE"
        left = member.call("leave_group", min(version, 5), **member.identity(), members=[member.identity()])
        assert (error_of(left), member.described().group_state) == ("NONE", "Empty")


def test_bad_input_gets_kafkas_errors(connect, name):
    member, stranger = connect(ClassicMember), connect(ClassicMember)
    assert member.heartbeat() == "UNKNOWN_MEMBER_ID"
    member.join()
    member.sync()

    def join_error(**fields):
        return error_of(stranger.call("join_group", **stranger.identity() | stranger.fields | fields))

    assert member.heartbeat(generation_id=0) == "ILLEGAL_GENERATION"
    assert member.heartbeat(member_id="nobody") == join_error(member_id="nobody") == "UNKNOWN_MEMBER_ID"
    assert join_error(session_timeout=499) == join_error(session_timeout=1_800_001) == "INVALID_SESSION_TIMEOUT"
    assert (
        join_error(protocol_type="connect")
        == join_error(protocols=[{"name": "other"}])
        == "INCONSISTENT_GROUP_PROTOCOL"
    )
    assert join_error(group_id="") == "INVALID_GROUP_ID"
    assert (stranger.leave(), member.heartbeat()) == ("UNKNOWN_MEMBER_ID", "NONE")


def test_a_silent_member_is_removed_when_its_session_ends(connect):
    first, second = connect(ClassicMember), connect(ClassicMember, session_timeout=2000)
    form_pair(first, second)

    first.await_rebalance()

    assert [each.member_id for each in first.join().members] == [first.member_id]
    assert second.heartbeat() == "UNKNOWN_MEMBER_ID"


def test_a_static_member_restarts_unnoticed_even_as_the_leader_and_fences_its_former_self(connect):
    first, second = connect(ClassicMember, "a"), connect(ClassicMember, "b")
    form_pair(first, second)
    leader, follower = connect(ClassicMember, "a"), connect(ClassicMember, "b")

    led, followed = leader.join(), follower.join()

    assert (led.generation_id, led.leader, led.skip_assignment, len(led.members)) == (2, leader.member_id, True, 2)
    assert (followed.generation_id, followed.members) == (2, ())
    assert (leader.sync().assignment, follower.sync().assignment) == (b"first", b"second")
    assert first.heartbeat() == error_of(second.join()) == "FENCED_INSTANCE_ID"
    older = connect(ClassicMember, "a")
    assert (older.join(8).leader, older.heartbeat(), follower.heartbeat()) == (leader.member_id, "NONE", "NONE")


def test_an_administrator_removes_a_static_member(connect, name):
    first, second = connect(ClassicMember, "a"), connect(ClassicMember, "b")
    form_pair(first, second)

    members = [{"group_instance_id": each} for each in ("b", "nobody")]
    removed = connect(GroupWire).call("leave_group", group_id=name, members=members)

    assert list(map(error_of, removed.members)) == ["NONE", "UNKNOWN_MEMBER_ID"]
    assert (first.heartbeat(), second.heartbeat()) == ("REBALANCE_IN_PROGRESS", "UNKNOWN_MEMBER_ID")


def test_each_group_is_listed_by_one_broker_until_it_is_deleted(server, connect, name):
    member = connect(ClassicMember)
    member.join()
    member.sync()

    def listed(**filters):
        found = []
        for address in member.addresses().values():
            with Wire(address) as wire:
                found += [each for each in wire.call("list_groups", **filters).groups if each.group_id == name]
        return [(each.protocol_type, each.group_state, each.group_type) for each in found]

    def delete():
        return error_of(member.call("delete_groups", groups_names=[name]).results[0])

    assert listed() == listed(states_filter=["stable"], types_filter=["Classic"]) == [("consumer", "Stable", "classic")]
    assert (listed(states_filter=["Empty"]), listed(types_filter=["consumer"]), delete()) == ([], [], "NON_EMPTY_GROUP")
    member.leave()
    wait_until(lambda: delete() == "NONE", "the group to be empty")
    assert (listed(), delete(), error_of(member.described())) == ([], "GROUP_ID_NOT_FOUND", "GROUP_ID_NOT_FOUND")
    assert (error_of(member.described(5)), member.described(5).group_state) == ("NONE", "Dead")
