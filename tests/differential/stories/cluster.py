"""What a cluster says of itself."""

from tests.differential.conversation import ILLEGAL

_QUORUM_TOPIC = "__cluster_metadata"


def api_versions(ask):
    ask("ordinary", client_software_name="wire", client_software_version="1.0-beta")
    if ask.version >= 3:
        ask("no name", client_software_name="", client_software_version="1")
        ask("a space in the name", client_software_name="a b", client_software_version="1")
        ask("a version that ends with a dot", client_software_name="wire", client_software_version="1.")


def metadata(ask):
    orders = ask.topic("orders", partitions=2)
    quiet = {"allow_auto_topic_creation": False}
    ask("one topic", topics=[{"name": orders.name}])
    ask("one topic twice", topics=[{"name": orders.name}] * 2)
    ask("an empty list", ask.own("topics", "name"), topics=[])
    ask("an illegal name", topics=[{"name": ILLEGAL.name}])
    ask("an empty name", topics=[{"name": ""}])
    ask("a name that is too long", topics=[{"name": "x" * 250}])
    ask("created on demand", topics=[{"name": ask.name("new")}])
    if ask.version >= 1:
        ask("all topics", lambda answer: ask.own("topics", "name")(_without(answer, "new")), topics=None)
    if ask.version >= 4:
        ask("an unknown topic", topics=[{"name": ask.absent.name}], **quiet)
        ask("an illegal name, not to be created", topics=[{"name": ILLEGAL.name}], **quiet)
    if ask.version >= 8:
        ask(
            "with operations",
            topics=[{"name": orders.name}, {"name": ask.absent.name}, {"name": ILLEGAL.name}],
            include_cluster_authorized_operations=True,
            include_topic_authorized_operations=True,
            **quiet,
        )
    if ask.version >= 10:
        ask("by id", topics=[{"topic_id": orders.id, "name": None}])
        ask("by id and name", topics=[{"topic_id": orders.id, "name": ask.absent.name}], **quiet)
        ask("an unknown id", topics=[{"topic_id": ask.absent.id, "name": None}])
        ask("one by id and one by name", topics=[{"topic_id": orders.id}, {"name": ask.absent.name}], **quiet)
        ask("neither id nor name", topics=[{"name": None}], **quiet)


def _without(answer, word):
    return answer | {"topics": [each for each in answer["topics"] if not each["name"].endswith(word)]}


def describe_cluster(ask):
    ask("ordinary")
    ask("with operations and fenced brokers", include_cluster_authorized_operations=True, include_fenced_brokers=True)
    if ask.version >= 1:
        ask("controllers", endpoint_type=2)
        ask("an unknown kind of endpoint", endpoint_type=0)


def find_coordinator(ask):
    def find(label, *keys, **fields):
        ask(label, key=keys[0] if keys else "", coordinator_keys=list(keys), **fields)

    def is_found(answer):
        return answer.get("coordinators", [answer])[0]["error_code"] == "NONE"

    find("a group", ask.name("group"), until=is_found)
    find("an empty key", "")
    if ask.version >= 1:
        find("a transactional id", ask.name("producer"), key_type=1, until=is_found)
        find("an empty transactional id", "", key_type=1)
        find("a share group", "malformed", key_type=2)
        find("an unknown kind of key", "key", key_type=9)
    if ask.version >= 4:
        find("no keys")
        find("several keys, one twice", "a", "b", "a")


def describe_quorum(ask):
    def describe(label, *wanted, keep=None):
        named = [{"topic_name": name, "partitions": [{"partition_index": each} for each in at]} for name, *at in wanted]
        ask(label, keep, topics=named)

    def without_progress(answer):
        (quorum,) = answer["topics"][0]["partitions"]
        quorum["high_watermark"] = quorum["high_watermark"] > 0
        for voter in quorum["current_voters"]:
            voter["log_end_offset"] = voter["log_end_offset"] > 0
        return answer

    describe("the quorum", (_QUORUM_TOPIC, 0), keep=without_progress)
    describe("another partition", (_QUORUM_TOPIC, 1))
    describe("two partitions", (_QUORUM_TOPIC, 0, 1))
    describe("another topic", ("orders", 0))
    describe("no topic")


def describe_log_dirs(ask):
    def own(answer):
        return answer | {"results": list(map(ask.own("topics", "name"), answer["results"]))}

    orders = ask.topic("orders", partitions=2)
    ask.partition(orders).write(b"first", b"second")
    ask("one partition", topics=[orders.named | {"partitions": [0]}])
    ask("all", own, topics=None)
    ask("no topic", topics=[])
    ask("no partition", topics=[orders.named | {"partitions": []}])
    ask("unknown and repeated", topics=[orders.named | {"partitions": [1, 1, 2, -1]}, ask.absent.named])


def alter_replica_log_dirs(ask):
    def move(label, *moves):
        ask(label, dirs=[{"path": path, "topics": [{"name": name, "partitions": at}]} for path, name, *at in moves])

    orders = ask.topic("orders", partitions=2).name
    here = ask.wire.call("describe_log_dirs", topics=None).results[0].log_dir
    move("where they are", (here, orders, 0, 1))
    move("unknown and repeated partitions", (here, orders, 0, 0, 2, -1))
    move("an unknown topic", (here, ask.absent.name, 0))
    move("an illegal name", (here, ILLEGAL.name, 0))
    move("the longest name", (here, "x" * 213, 0, 10))
    for label, path in ("another directory", "/elsewhere"), ("a final slash", f"{here}/"), ("no path", ""):
        move(label, (path, orders, 0, 2))
    move("the last of two directories is right", ("/elsewhere", orders, 0), (here, orders, 0))
    move("the last of two directories is wrong", (here, orders, 0), ("/elsewhere", orders, 0))
    move("no partition", (here, orders))
    move("no directory")


STORIES = [
    *(api_versions, metadata, describe_cluster, find_coordinator, describe_quorum),
    *(describe_log_dirs, alter_replica_log_dirs),
]
