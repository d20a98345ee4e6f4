"""Committed offsets."""

from tests.differential.conversation import ILLEGAL
from tests.differential.stories.groups import classic, consumer, emptied, memberless, rebalancing
from tests.members import subscription
from tests.transactions import VERSION_2, TransactionalProducer


def positions(topic, *indexes, offset=5, metadata="note"):
    position = {"committed_offset": offset, "committed_leader_epoch": 3, "committed_metadata": metadata}
    return topic.named | {"partitions": [{"partition_index": index} | position for index in indexes]}


def offset_commit(ask):
    def commit(label, member, *topics, **fields):
        ordinary = {
            "generation_id_or_member_epoch": member.generation,
            "topics": list(topics) or [positions(orders, 0)],
        }
        ask(label, **member.identity() | ordinary | fields)

    orders = ask.topic("orders", partitions=4)
    stable, plain = classic(ask, "stable"), memberless(ask, "memberless", orders)
    outsider = {"member_id": "", "generation_id_or_member_epoch": -1}
    commit("a member", stable)
    commit("a new group", plain, group_id=ask.name("new"))
    commit("no group id", plain, group_id="")
    commit("an outsider, while there are members", stable, **outsider)
    commit("an unknown member", stable, member_id="stranger")
    commit("an unknown member, and no generation", plain, member_id="stranger")
    commit("a member of an unknown group", stable, group_id=ask.name("absent"))
    for generation in -1, 0, 2:
        commit(f"generation {generation}", stable, generation_id_or_member_epoch=generation)
    commit("after leaving", emptied(ask, "emptied"))
    commit("during a rebalance", rebalancing(ask, "rebalancing"))
    modern = consumer(ask, "modern", orders)
    commit("a member of the consumer protocol", modern)
    commit("an outsider to the consumer protocol", modern, **outsider)
    for step in -1, 1:
        commit(f"an epoch off by {step}", modern, generation_id_or_member_epoch=modern.generation + step)
    if ask.version >= 7:
        commit("a replaced static member", classic(ask, "static", "host-1"), member_id="earlier")
    commit("unknown partitions", plain, positions(orders, 0, 4, -1))
    commit("an unknown topic", plain, positions(ask.absent, 0), positions(orders, 0))
    commit("an illegal name, or no id", plain, positions(ILLEGAL, 0))
    commit("an unknown topic and an unknown member", stable, positions(ask.absent, 0), member_id="stranger")
    commit("a partition twice", plain, positions(orders, 0, offset=8), positions(orders, 0, offset=7))
    commit("a negative offset, and null metadata", plain, positions(orders, 1, offset=-9, metadata=None))
    commit("the most metadata", plain, positions(orders, 2, metadata="é" * 4096))
    commit("too much metadata", plain, positions(orders, 3, metadata="x" * 4097))
    commit("no partition", plain, positions(orders))
    commit("no topic", plain, topics=[])
    ask.check("what was stored", "offset_fetch", groups=[{"group_id": plain.group}])


def offset_fetch(ask):
    def fetch(label, group, *topics, everything=False, member=None, **fields):
        wanted = None if everything else [topic.named | {"partition_indexes": indexes} for topic, *indexes in topics]
        groups = [{"group_id": group, "topics": wanted} | (member or {})]
        ask(label, group_id=group, topics=wanted, groups=groups, **fields)

    orders = ask.topic("orders", partitions=2)
    plain = memberless(ask, "memberless", orders)
    fetch("ordinary", plain.group, (orders, 0, 1))
    fetch("unknown partitions", plain.group, (orders, 2, -1))
    fetch("a partition twice", plain.group, (orders, 0, 0))
    fetch("an unknown topic", plain.group, (ask.absent, 0))
    fetch("an illegal name, or no id", plain.group, (ILLEGAL, 0))
    fetch("no partition", plain.group, (orders,))
    fetch("no topic", plain.group)
    fetch("an unknown group", ask.name("absent"), (orders, 0))
    fetch("no group id", "", (orders, 1))
    if ask.version >= 2:
        fetch("everything", plain.group, everything=True)
        fetch("everything of an unknown group", ask.name("absent"), everything=True)
    if ask.version >= 7:
        producer = ask.enter_context(TransactionalProducer(ask.bootstrap, ask.name("producer"), VERSION_2))
        producer.init()
        for index in 0, 1:
            assert producer.write_offset(plain, orders.name, 9, partition=index) == "NONE"
        fetch("while a transaction is open", plain.group, (orders, 0, 1))
        fetch("only if stable", plain.group, (orders, 0, 1), require_stable=True)
        fetch("everything, only if stable", plain.group, everything=True, require_stable=True)
    if ask.version >= 8:
        ask("no group")
        ask("two groups, one twice", groups=[{"group_id": each} for each in (plain.group, plain.group, ask.name("x"))])
    if ask.version >= 9:
        modern = consumer(ask, "modern", orders)
        for label, member_id, epoch in [
            ("a member", modern.member_id, modern.generation),
            ("a stale member", modern.member_id, modern.generation + 1),
            ("an unknown member", "stranger", 1),
            ("an outsider", None, -1),
        ]:
            fetch(label, modern.group, (orders, 0), member={"member_id": member_id, "member_epoch": epoch})
        fetch("a stranger to a classic group", plain.group, (orders, 0), member={"member_id": "x", "member_epoch": 4})


def offset_delete(ask):
    def delete(label, group, *topics):
        named = [each.named | {"partitions": [{"partition_index": index} for index in at]} for each, *at in topics]
        ask(label, group_id=group, topics=named)

    orders, other = ask.topic("orders", partitions=2), ask.topic("other")
    plain = memberless(ask, "memberless", orders)
    delete("ordinary, and never committed", plain.group, (orders, 0, 1))
    ask.check("what is left", "offset_fetch", groups=[{"group_id": plain.group}])
    delete("unknown partitions and topics", plain.group, (orders, 0, 2, -1), (ask.absent, 0))
    delete("only an unknown topic", plain.group, (ask.absent, 0))
    delete("no topic", plain.group)
    delete("an unknown group", ask.name("absent"), (orders, 0))
    delete("an unknown topic of an unknown group", ask.name("absent"), (ask.absent, 0))
    delete("no group id", "", (orders, 0))
    subscribed = classic(ask, "subscribed", protocols=[{"name": "range", "metadata": subscription(orders.name)}])
    delete("a member subscribes", subscribed.group, (orders, 0), (other, 0))
    delete(
        "a member of the consumer protocol subscribes", consumer(ask, "modern", orders).group, (orders, 0), (other, 0)
    )
    delete("another protocol type", classic(ask, "workers", protocol_type="connect").group, (orders, 0))
    delete("a subscription that cannot be read", classic(ask, "junk", protocols=[{"name": "range"}]).group, (orders, 0))


STORIES = [offset_commit, offset_fetch, offset_delete]
