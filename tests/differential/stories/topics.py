"""Creating, growing, describing and deleting topics."""

from tests.differential.conversation import ILLEGAL


def create_topics(ask):
    def without_settings(answer):
        for topic in answer["topics"]:
            topic["configs"] = topic.get("configs") and [
                each for each in topic["configs"] if each["config_source"] == 1
            ]
        return answer

    def wish(name, partitions=1, factor=1, replicas=None, configs=None):
        return {
            "name": name,
            "num_partitions": -1 if replicas and partitions == 1 else partitions,
            "replication_factor": -1 if replicas and factor == 1 else factor,
            "assignments": [{"partition_index": index, "broker_ids": ids} for index, ids in replicas or []],
            "configs": [{"name": key, "value": value} for key, value in configs or []],
        }

    def create(label, name=None, validate_only=False, **options):
        topics = [wish(ask.name(f"t{len(ask.answers)}") if name is None else name, **options)]
        ask(label, without_settings, topics=topics, validate_only=validate_only)

    ask("ordinary", topics=[wish(ask.name("a.b"), partitions=2, configs=[("retention.ms", "5000000")])])
    create("it exists", ask.name("a.b"))
    create("it exists, only validated", ask.name("a.b"), validate_only=True)
    create("a name that collides", ask.name("a_b"))
    create("only validated", validate_only=True)
    create("the defaults", partitions=-1, factor=-1)
    create("the longest name", ask.name("x" * 240), validate_only=True)
    for label, name in {"illegal": ILLEGAL.name, "empty": "", "dot": ".", "dots": "..", "long": "x" * 250}.items():
        create(f"a name: {label}", name)
    create("the quorum's name", "__cluster_metadata")
    for count in 0, -2, 10_001, 2**31 - 1:
        create(f"{count} partitions", partitions=count)
    for factor in 0, -2, 2:
        create(f"a factor of {factor}", factor=factor)
    create("assigned", replicas=[(1, [1]), (0, [1])])
    create("assigned, with a count", partitions=2, replicas=[(0, [1])])
    create("assigned, with a factor", factor=2, replicas=[(0, [1])])
    create("assigned with a gap", replicas=[(1, [1])])
    create("assigned to a negative partition", replicas=[(-1, [1])])
    create("assigned twice", replicas=[(0, [1]), (0, [1])])
    create("assigned to nobody", replicas=[(0, [])])
    create("assigned to one broker twice", replicas=[(0, [1, 1])])
    create("assigned to an unknown broker", replicas=[(0, [9])])
    create("an unknown setting", configs=[("no.such.thing", "1")])
    create("a bad value", configs=[("retention.ms", "soon")])
    create("a null value", configs=[("retention.ms", None)])
    create("a setting twice", configs=[("retention.ms", "1000000"), ("retention.ms", "2000000")])
    create("a bad name and a bad value", ILLEGAL.name, configs=[("retention.ms", "soon")])
    create("a bad count and a bad value", partitions=0, configs=[("retention.ms", "soon")])
    create("it exists, with a bad value", ask.name("a.b"), configs=[("retention.ms", "soon")])
    ask("no topic", topics=[])
    ask("one twice, and another", without_settings, topics=[wish(ask.name(each)) for each in ("same", "same", "other")])
    ask("two that collide", without_settings, topics=[wish(ask.name(each)) for each in ("c.d", "c_d")])


def delete_topics(ask):
    def delete(label, *names):
        ask(label, topic_names=list(names), topics=[{"name": name} for name in names])

    first, second, third = (ask.topic(word) for word in ("first", "second", "third"))
    delete("ordinary", first.name)
    delete("again", first.name)
    delete("illegal and empty names", ILLEGAL.name, "")
    delete("one twice", second.name, second.name)
    delete("no topic")
    if ask.version >= 6:
        ask("an id twice", topics=[{"topic_id": third.id}] * 2)
        ask("one by name and again by id", topics=[{"topic_id": third.id}, {"name": third.name}])
        ask("name and id at once", topics=[{"topic_id": third.id, "name": third.name}])
        ask("neither", topics=[{}])
        ask("an unknown id", topics=[{"topic_id": ask.absent.id}])
        ask("by id", topics=[{"topic_id": third.id}])
    ask.settle()
    ask.check("what is left", "metadata", keep=ask.own("topics", "name"), topics=None)


def create_partitions(ask):
    def grow(label, count, replicas=None, topic=None, **fields):
        assignments = None if replicas is None else [{"broker_ids": each} for each in replicas]
        ask(label, topics=[{"name": (topic or orders).name, "count": count, "assignments": assignments}], **fields)

    orders = ask.topic("orders")
    grow("only validated", 5, validate_only=True)
    grow("ordinary", 2)
    grow("assigned", 3, [[1]])
    for count in 3, 2, 0, -1, 20_000:
        grow(f"to {count}", count)
    grow("an empty list of assignments", 4, [])
    grow("too few assignments", 5, [[1]])
    grow("too many assignments", 4, [[1], [1]])
    grow("assigned to nobody", 4, [[]])
    grow("assigned to one broker twice", 4, [[1, 1]])
    grow("assigned to an unknown broker", 4, [[9]])
    grow("an unknown topic", 2, topic=ask.absent)
    grow("an illegal name", 2, topic=ILLEGAL)
    ask("one twice", topics=[{"name": orders.name, "count": count} for count in (7, 8)])
    ask("no topic", topics=[])
    ask.settle()
    ask.check("the outcome", "metadata", topics=[{"name": orders.name}])


def describe_topic_partitions(ask):
    def describe(label, *topics, limit=2000, at=None):
        cursor = at and {"topic_name": at[0].name, "partition_index": at[1]}
        ask(label, topics=[{"name": each.name} for each in topics], response_partition_limit=limit, cursor=cursor)

    first, second = ask.topic("first", partitions=3), ask.topic("second")
    describe("ordinary", second, first, first)
    describe("unknown and illegal", ask.absent, ILLEGAL)
    for limit in -1, 0, 1, 3, 4:
        describe(f"a limit of {limit}", first, second, limit=limit)
    for index in -1, 0, 2, 3, 9:
        describe(f"from partition {index}", first, second, at=(first, index))
    describe("from the second topic", first, second, at=(second, 0))
    describe("from a topic not asked for", first, at=(second, 0))
    describe("from an unknown topic", ask.absent, first, at=(ask.absent, 1))
    describe("all, from a topic on", limit=2, at=(first, 0))


def elect_leaders(ask):
    def elect(label, topic, *indexes, **fields):
        ask(label, topic_partitions=[topic.named | {"partitions": list(indexes)}], **fields)

    orders = ask.topic("orders")
    elect("not needed", orders, 0)
    elect("unknown and repeated partitions", orders, 0, 0, 1, -1)
    elect("no partition", orders)
    elect("an unknown topic", ask.absent, 0)
    ask("all", ask.own("replica_election_results", "topic"), topic_partitions=None)
    ask("no topic", topic_partitions=[])
    if ask.version >= 1:
        elect("unclean, and not needed", orders, 0, election_type=1)
        elect("an unknown kind", orders, 0, election_type=7)


def alter_partition_reassignments(ask):
    def move(label, replicas, topic=None, index=0, **fields):
        partitions = [{"partition_index": index, "replicas": replicas}]
        ask(label, topics=[{"name": (topic or orders).name, "partitions": partitions}], **fields)

    orders = ask.topic("orders")
    move("to where it is", [1])
    move("cancelled, though not moving", None)
    move("to nobody", [])
    move("to one broker twice", [1, 1])
    move("to an unknown broker", [9])
    move("to a negative broker", [-1])
    move("an unknown partition", [1], index=1)
    move("an unknown topic", [1], ask.absent)
    move("the factor must stay", [1], allow_replication_factor_change=False)
    ask("no topic", topics=[])
    ask("no partition", topics=[{"name": orders.name}])


def list_partition_reassignments(ask):
    orders = ask.topic("orders")
    ask("all", topics=None)
    ask("no topic", topics=[])
    ask("not moving, or unknown", topics=[each.named | {"partition_indexes": [0, 1]} for each in (orders, ask.absent)])


STORIES = [
    *(create_topics, delete_topics, create_partitions, describe_topic_partitions),
    *(elect_leaders, alter_partition_reassignments, list_partition_reassignments),
]
