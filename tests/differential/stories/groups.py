"""Members of groups, of both protocols, and their groups as an administrator sees them."""

from tests.members import ClassicMember, ConsumerMember, GroupWire, form_pair, subscription

_PROTOCOLS = [{"name": "range", "metadata": subscription("orders")}]


def classic(ask, word, instance_id=None, **join):
    """The only member of a stable group."""
    member = ask.enter_context(ClassicMember(ask.bootstrap, ask.name(word), instance_id, **join))
    member.join()
    member.sync({member: b"share"})
    ask.alias(member.member_id, word)
    return member


def consumer(ask, word, topic, instance_id=None):
    """The only member of a stable group of the consumer protocol."""
    member = ask.enter_context(ConsumerMember(ask.bootstrap, ask.name(word), instance_id))
    assert member.join(topic.name) == "NONE"
    member.acknowledge()
    ask.alias(member.member_id, word)
    return member


def memberless(ask, word, topic):
    """A group that has only an offset."""
    group = ask.enter_context(GroupWire(ask.bootstrap, ask.name(word)))
    assert group.commit(topic.name, 5, metadata="note") == "NONE"
    return group


def emptied(ask, word):
    member = classic(ask, word)
    member.leave()
    return member


def rebalancing(ask, word):
    """A member that has yet to rejoin."""
    first, second = classic(ask, word), ask.enter_context(ClassicMember(ask.bootstrap, ask.name(word)))
    second.start_joining()
    ask.alias(second.member_id, "newcomer")
    first.await_rebalance()
    return first


def _of_each_kind(ask):
    topic = ask.topic("orders", partitions=2)
    return [
        *(classic(ask, "stable"), classic(ask, "static", "host-1"), emptied(ask, "emptied")),
        *(
            rebalancing(ask, "rebalancing"),
            memberless(ask, "memberless", topic),
            consumer(ask, "modern", topic, "host-2"),
        ),
    ]


def join_group(ask):
    def join(label, word, **fields):
        ordinary = {"session_timeout": 30_000, "rebalance_timeout": 30_000, "protocol_type": "consumer"}
        return ask(label, **{"group_id": word and ask.name(word), "protocols": _PROTOCOLS} | ordinary | fields)

    stable = classic(ask, "stable")
    member_id = join("a first try", "new")["member_id"]
    ask.alias(member_id, "new")
    join("with its id", "new", member_id=member_id, reason="because")
    join("the leader again, with other metadata", "stable", member_id=stable.member_id, protocols=[{"name": "range"}])
    join("no group id", "")
    join("an unknown member", "stable", member_id="stranger")
    join("an unknown member of an unknown group", "absent", member_id="stranger")
    for timeout_ms in -1, 499, 500, 1_800_000, 1_800_001:
        join(f"a session of {timeout_ms} ms", f"session{timeout_ms}", session_timeout=timeout_ms)
    join("no protocol type", "untyped", protocol_type="")
    join("no protocols", "silent", protocols=[])
    join("another protocol type", "stable", protocol_type="connect")
    join("no protocol in common", "stable", protocols=[{"name": "sticky"}])
    memberless(ask, "memberless", ask.topic("orders"))
    join("a group that has only offsets", "memberless")
    if ask.version >= 5:
        static = classic(ask, "static", "host-1")
        join("a static member", "fresh", group_instance_id="host-1")
        join("a static leader returns", "static", group_instance_id="host-1")
        join("the one that it replaced", "static", group_instance_id="host-1", member_id=static.member_id)
        join("an unknown instance", "static", group_instance_id="host-2", member_id="stranger")
        join("an empty instance id", "blank", group_instance_id="")


def _wrong_members(ask, send):
    """What SyncGroup and Heartbeat have in common."""
    stable = classic(ask, "stable")
    send("ordinary", stable)
    send("no group id", stable, group_id="")
    send("an unknown group", stable, group_id=ask.name("absent"))
    send("an unknown member", stable, member_id="stranger")
    send("no member id", stable, member_id="")
    for generation in -1, 0, 2:
        send(f"generation {generation}", stable, generation_id=generation)
    send("an unknown member of another generation", stable, member_id="stranger", generation_id=7)
    send("after leaving", emptied(ask, "emptied"))
    send("during a rebalance", rebalancing(ask, "rebalancing"))
    send("a member of the consumer protocol", consumer(ask, "modern", ask.topic("orders")))
    if ask.version >= 3:
        static = classic(ask, "static", "host-1")
        send("a static member", static)
        send("a static member without its instance id", static, group_instance_id=None)
        send("a replaced static member", static, member_id="earlier")
        send("an unknown instance", static, group_instance_id="host-2")
    return stable


def _joined(ask, word):
    member = ask.enter_context(ClassicMember(ask.bootstrap, ask.name(word)))
    member.join()
    return member


def sync_group(ask):
    def sync(label, member, **fields):
        ordinary = {"generation_id": member.generation, "protocol_type": "consumer", "protocol_name": "range"}
        ask(label, **member.identity() | ordinary | fields)

    stable = _wrong_members(ask, sync)
    leader = _joined(ask, "assigning")
    shares = [{"member_id": each, "assignment": b"mine"} for each in (leader.member_id, "stranger")]
    sync("the leader assigns", leader, assignments=shares)
    sync("the leader assigns nothing", _joined(ask, "idle"))
    pair = [ask.enter_context(ClassicMember(ask.bootstrap, ask.name("pair"))) for _ in range(2)]
    form_pair(*pair)
    sync("a follower", pair[1], assignments=[{"member_id": pair[1].member_id, "assignment": b"greedy"}])
    if ask.version >= 5:
        sync("another protocol type", stable, protocol_type="connect")
        sync("another protocol", stable, protocol_name="sticky")
        sync("no protocol type", stable, protocol_type=None)
        sync("no protocol", stable, protocol_name=None)


def heartbeat(ask):
    def beat(label, member, **fields):
        ask(label, **member.identity() | {"generation_id": member.generation} | fields)

    _wrong_members(ask, beat)
    beat("before the leader has assigned", _joined(ask, "assigning"))


def leave_group(ask):
    def leave(label, group, *members):
        named = [{"member_id": member_id, "group_instance_id": instance_id} for member_id, instance_id in members]
        ask(label, group_id=group, member_id=members[0][0] if members else "", members=named)

    stable, modern = classic(ask, "stable"), consumer(ask, "modern", ask.topic("orders"))
    own = stable.member_id, None
    leave("no group id", "", own)
    leave("an unknown group", ask.name("absent"), own)
    leave("an unknown member", stable.group, ("stranger", None))
    leave("no member id", stable.group, ("", None))
    leave("ordinary", stable.group, own)
    leave("again", stable.group, own)
    leave("a member of the consumer protocol", modern.group, (modern.member_id, None))
    if ask.version >= 3:
        static, twice = classic(ask, "static", "host-1"), classic(ask, "twice")
        leave("nobody", static.group)
        leave("wrong instances", static.group, ("earlier", "host-1"), ("", "host-2"))
        leave("by instance id alone", static.group, ("", "host-1"))
        leave("one twice", twice.group, *[(twice.member_id, None)] * 2)


def describe_groups(ask):
    groups = _of_each_kind(ask)
    for each in groups:
        ask(each.group.removeprefix(ask.prefix), groups=[each.group])
    ask("before the leader has assigned", groups=[_joined(ask, "assigning").group])
    ask("unknown, and no id", groups=[ask.name("absent"), ""])
    ask("one twice", groups=[groups[2].group] * 2)
    ask("no group", groups=[])
    if ask.version >= 3:
        ask("with operations", groups=[groups[2].group, ask.name("absent")], include_authorized_operations=True)


def consumer_group_describe(ask):
    *_, of_offsets, modern = groups = _of_each_kind(ask)
    ask("ordinary", group_ids=[modern.group])
    ask("of the classic protocol", group_ids=[groups[0].group, of_offsets.group])
    ask("unknown, and no id", group_ids=[ask.name("absent"), ""])
    ask("no group", group_ids=[])
    modern.beat(member_epoch=-2)
    ask("a static member is away", group_ids=[modern.group])
    modern.beat(member_epoch=-1)
    ask("emptied, and twice", group_ids=[modern.group] * 2)
    ask("with operations", group_ids=[modern.group, ask.name("absent")], include_authorized_operations=True)


def list_groups(ask):
    _of_each_kind(ask)
    own = ask.own("groups", "group_id")
    ask("all", own)
    if ask.version >= 4:
        for states in ["Stable"], ["empty", " PreparingRebalance "], ["Nonsense"], [""]:
            ask(f"in the states {states}", own, states_filter=states)
    if ask.version >= 5:
        for kinds in ["consumer"], ["CLASSIC"], ["share"], ["nonsense"]:
            ask(f"of the types {kinds}", own, types_filter=kinds)


def delete_groups(ask):
    names = [each.group for each in _of_each_kind(ask)]
    ask("of each kind", groups_names=names)
    ask("again", groups_names=names)
    ask("no id", groups_names=[""])
    ask("one twice", groups_names=[emptied(ask, "twice").group] * 2)
    ask("no group")


def consumer_group_heartbeat(ask):
    def join(label, word, **fields):
        ordinary = {"subscribed_topic_names": [orders.name], "rebalance_timeout": 30_000, "topic_partitions": []}
        return beat(label, word, **ordinary | fields)

    def beat(label, word, **fields):
        return ask(label, **{"group_id": (word.strip() and ask.name(word)) or word, "member_id": "first"} | fields)

    orders = ask.topic("orders", partitions=2)
    ask.enter_context(GroupWire(ask.bootstrap, ask.name("group")))
    ask.alias("first", "first")
    ask.alias("second", "second")
    epoch = join("ordinary", "group", rack_id="north")["member_epoch"]
    everything = [{"topic_id": orders.id, "partitions": [0, 1]}]
    beat("it owns its share", "group", member_epoch=epoch, topic_partitions=everything)
    beat("nothing new", "group", member_epoch=epoch)
    beat("an epoch from the future", "group", member_epoch=epoch + 1)
    beat("an unknown member", "group", member_id="stranger", member_epoch=epoch)
    beat("an unknown group", "absent", member_epoch=1)
    beat("an epoch of -3", "group", member_epoch=-3)
    join("joining again", "group")
    beat("it owns its share again", "group", member_epoch=epoch, topic_partitions=everything)
    beat("no more topics", "group", member_epoch=epoch, subscribed_topic_names=[])
    beat("it has let go", "group", member_epoch=epoch, topic_partitions=[])
    beat("leaving for a while, without an instance id", "group", member_epoch=-2)
    beat("leaving", "group", member_epoch=-1)
    beat("leaving again", "group", member_epoch=-1)
    beat("leaving an unknown group", "absent", member_epoch=-1)
    join("no group id", "")
    join("a blank group id", " ")
    for number, (label, fields) in enumerate(_odd_joins(ask, everything).items()):
        join(label, f"odd{number}", **fields)
    join("one that is slow to acknowledge", "slow")
    beat("it has yet to acknowledge", "slow", member_epoch=epoch, subscribed_topic_names=[])
    join("a static member", "static", instance_id="host-1")
    join("its instance id is taken", "static", member_id="second", instance_id="host-1")
    beat("a stranger with its instance id", "static", member_id="second", instance_id="host-1", member_epoch=epoch)
    beat("an unknown instance", "static", instance_id="host-2", member_epoch=epoch)
    beat("leaving for a while", "static", instance_id="host-1", member_epoch=-2)
    join("it is back", "static", member_id="second", instance_id="host-1")
    join("an emptied classic group", emptied(ask, "emptied").group.removeprefix(ask.prefix))
    join("a group of another protocol type", classic(ask, "workers", protocol_type="connect").group[len(ask.prefix) :])


def _odd_joins(ask, everything):
    joins = {
        "no member id": {"member_id": ""},
        "an empty instance id": {"instance_id": ""},
        "an empty rack": {"rack_id": ""},
        "no rebalance timeout": {"rebalance_timeout": -1},
        "no subscription": {"subscribed_topic_names": None},
        "an empty subscription": {"subscribed_topic_names": []},
        "an unknown topic": {"subscribed_topic_names": [ask.absent.name]},
        "no list of what it owns": {"topic_partitions": None},
        "it owns something already": {"topic_partitions": everything},
        "the range assignor": {"server_assignor": "range"},
        "an unknown assignor": {"server_assignor": "nonsense"},
    }
    if ask.version >= 1:
        joins["a broken regex"] = {"subscribed_topic_regex": "("}
        joins["an empty regex"] = {"subscribed_topic_regex": "", "subscribed_topic_names": None}
    return joins


STORIES = [
    *(join_group, sync_group, heartbeat, leave_group, describe_groups, list_groups, delete_groups),
    *(consumer_group_heartbeat, consumer_group_describe),
]
