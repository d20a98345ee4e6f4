"""Settings of topics and brokers."""

from headrace_core.dotted import dotted
from headrace_core.settings import Settings
from tests.differential.conversation import ILLEGAL
from tests.wire import APPEND, BROKER, DELETE, SET, SUBTRACT, TOPIC

_BROKER_LOGGER, _CLIENT_METRICS, _GROUP = 8, 16, 32
_OF_ONE_PROCESS = {"listeners", "advertised.listeners", "log.dirs", "controller.quorum.voters"}
_OF_A_BROKER = sorted(set(map(dotted, Settings.model_fields)) - _OF_ONE_PROCESS)
_VALUES = {
    "retention.ms": ["-1", "-2", " 12 ", "+7", "1.0", "1_0", "1e3", "", str(2**63 - 1), str(2**63)],
    "retention.bytes": ["-5", "0"],
    "segment.bytes": ["1048575", "1048576", str(2**31)],
    "segment.ms": ["0", "1"],
    "segment.jitter.ms": ["-1", "0"],
    "segment.index.bytes": ["3", "4", "1024"],
    "index.interval.bytes": ["-1", "0"],
    "flush.messages": ["0", "1"],
    "flush.ms": ["-1", "0"],
    "file.delete.delay.ms": ["-1", "0"],
    "delete.retention.ms": ["-1", "0"],
    "max.message.bytes": ["-1", "0"],
    "min.insync.replicas": ["0", "9"],
    "min.cleanable.dirty.ratio": ["0", "1", "1.1", ".25", "1e-1", "NaN"],
    "min.compaction.lag.ms": ["-1", "0"],
    "max.compaction.lag.ms": ["0", "1"],
    "cleanup.policy": ["compact, delete", "delete,delete", "", "Compact", "delete,"],
    "compression.type": ["uncompressed", "none", "GZIP"],
    "compression.gzip.level": ["-1", "0", "9", "10"],
    "compression.lz4.level": ["0", "17", "18"],
    "compression.zstd.level": ["-131072", "22", "23"],
    "message.timestamp.type": ["LogAppendTime", "createtime"],
    "message.timestamp.before.max.ms": ["-1", "0"],
    "preallocate": ["TRUE", " false", "1", "yes"],
    "leader.replication.throttled.replicas": ["*", "0:1, 1:2", "", "0", "*,0:1"],
    "remote.storage.enable": ["false", "true"],
    "local.retention.ms": ["-2", "1000"],
}


def _resource(name, kind=TOPIC, **fields):
    return {"resource_type": kind, "resource_name": name} | fields


def _show(ask, label, name, kind=TOPIC):
    """What it was given."""

    def given(answer):
        (result,) = answer["results"]
        return {each["name"]: [each["value"]] for each in result["configs"] if each["config_source"] <= 3}

    ask.settle()
    ask.check(label, "describe_configs", keep=given, resources=[_resource(name, kind)])


def describe_configs(ask):
    def describe(label, name, kind=TOPIC, keys=None, keep=None, **fields):
        ask(label, keep, resources=[_resource(name, kind, configuration_keys=keys)], **fields)

    orders = ask.topic("orders", configs={"retention.ms": "5000000", "cleanup.policy": "compact"})
    some = ["retention.ms", "segment.ms", "no.such.thing"]
    describe("some of a topic", orders.name, keys=some)
    describe(
        "with synonyms and documentation", orders.name, keys=some, include_synonyms=True, include_documentation=True
    )
    describe("a key twice", orders.name, keys=["retention.ms"] * 2)
    describe("an unknown topic", ask.absent.name)
    describe("an illegal name", ILLEGAL.name)
    describe("an empty name", "")
    describe("some of a broker", "1", BROKER, ["num.partitions", "log.retention.ms"], include_synonyms=True)
    describe("all brokers", "", BROKER)
    describe("an unknown broker", "9", BROKER)
    describe("a broker that is no number", "one", BROKER)
    describe("a broker's loggers", "1", _BROKER_LOGGER, ["no.such.logger"])
    describe("client metrics", "metrics", _CLIENT_METRICS, ["no.such.thing"])
    describe("a group", ask.name("group"), _GROUP, ["consumer.session.timeout.ms"])
    describe("an unknown kind of resource", "x", 3)
    ask("a resource twice", resources=[_resource(orders.name, configuration_keys=["retention.ms"])] * 2)
    ask("no resource")
    if ask.version == 4:
        describe("all of a topic", orders.name, include_synonyms=True)
        describe(
            "an empty list of keys", orders.name, keys=[], keep=lambda answer: len(answer["results"][0]["configs"])
        )
        describe("all of a broker", "1", BROKER, _OF_A_BROKER)


def _wrong_changes(ask, alter, orders):
    alter("an unknown setting", orders.name, [("no.such.thing", "1")])
    alter("a good value and a bad one", orders.name, [("segment.ms", "7777777"), ("retention.ms", "soon")])
    alter("a null value", orders.name, [("retention.ms", None)])
    alter("a setting twice", orders.name, [("retention.ms", "1000000")] * 2)
    alter("values at odds", orders.name, [("min.compaction.lag.ms", "9"), ("max.compaction.lag.ms", "8")])
    alter("only validated", orders.name, [("segment.ms", "7777777")], validate_only=True)
    alter("an unknown topic", ask.absent.name, [("retention.ms", "1")])
    alter("an illegal name", ILLEGAL.name, [("retention.ms", "1")])
    alter("an empty name", "", [("retention.ms", "1")])
    alter("an unknown broker", "9", [("log.retention.ms", "1")], BROKER)
    alter("a broker that is no number", "one", [("log.retention.ms", "1")], BROKER)
    alter("a broker's fixed setting", "1", [("node.id", "5")], BROKER)
    alter("a broker's bad value", "1", [("log.retention.ms", "soon")], BROKER)
    alter("a broker's unknown setting", "1", [("no.such.thing", "1")], BROKER, validate_only=True)
    alter("a group", ask.name("group"), [("consumer.session.timeout.ms", "50000")], _GROUP, validate_only=True)
    alter("an unknown kind of resource", "x", [], 3)
    ask("no resource")
    _show(ask, "what the wrong changes left", orders.name)


def alter_configs(ask):
    def alter(label, name, changes, kind=TOPIC, **fields):
        configs = [{"name": key, "value": value} for key, value in changes]
        ask(label, resources=[_resource(name, kind, configs=configs)], **fields)

    orders = ask.topic("orders", configs={"segment.ms": "9999999"})
    alter("ordinary", orders.name, [("retention.ms", "5000000")])
    _wrong_changes(ask, alter, orders)
    alter("nothing", orders.name, [])
    alter("a broker", "1", [("log.cleaner.backoff.ms", "400")], BROKER)
    _show(ask, "what nothing left", orders.name)
    _show(ask, "what the broker has", "1", BROKER)
    alter("nothing for a broker", "1", [], BROKER)


def incremental_alter_configs(ask):
    def alter(label, name, changes, kind=TOPIC, operation=SET, **fields):
        configs = [{"name": key, "value": value, "config_operation": operation} for key, value in changes]
        return ask(label, resources=[_resource(name, kind, configs=configs)], **fields)["responses"][0]

    orders = ask.topic("orders", configs={"segment.ms": "9999999"})
    alter("ordinary", orders.name, [("retention.ms", "5000000")])
    _wrong_changes(ask, alter, orders)
    ask("a resource twice", resources=[_resource(orders.name)] * 2)  # To AlterConfigs, Kafka never answers this.
    alter("nothing", orders.name, [])
    alter("deleted, and never set", orders.name, [("segment.ms", None), ("flush.ms", "1")], operation=DELETE)
    alter("an unknown setting, deleted", orders.name, [("no.such.thing", None)], operation=DELETE)
    alter("appended to a default", orders.name, [("cleanup.policy", "compact,delete")], operation=APPEND)
    _show(ask, "after appending", orders.name)
    alter("subtracted", orders.name, [("cleanup.policy", "delete,other")], operation=SUBTRACT)
    alter("appended to a number", orders.name, [("retention.ms", "1")], operation=APPEND)
    alter("appended to an unknown setting", orders.name, [("no.such.thing", "1")], operation=APPEND)
    alter("an unknown operation", orders.name, [("retention.ms", "1")], operation=4)
    _show(ask, "after subtracting", orders.name)
    alter("all brokers", "", [("log.cleaner.backoff.ms", "400")], BROKER)
    _show(ask, "what all brokers have", "", BROKER)
    alter("all brokers, deleted", "", [("log.cleaner.backoff.ms", None)], BROKER, DELETE)
    if ask.version == 1:
        for name, values in _VALUES.items():
            for value in values:
                if alter(f"{name}={value}", orders.name, [(name, value)])["error_code"] == "NONE":
                    ask.settle()
                    ask.note(f"{name}={value} reads", {"value": ask.wire.configs(orders.name)[name].value})
                    ask.wire.alter(orders.name, {name: None})


def list_config_resources(ask):
    def own(answer):
        listed = answer["config_resources"]
        kept = [each for each in listed if each["resource_name"].isdigit() or ask.prefix in each["resource_name"]]
        return answer | {"config_resources": kept}

    ask.topic("orders")
    if ask.version == 0:
        ask("client metrics", own)
        return
    ask("every kind", own)
    for label, kinds in {
        "topics": [TOPIC],
        "brokers": [BROKER],
        "two kinds, one twice": [BROKER, TOPIC, BROKER],
        "loggers": [_BROKER_LOGGER],
        "client metrics and groups": [_CLIENT_METRICS, _GROUP],
        "kind 0": [0],
        "an unknown kind among others": [TOPIC, 99],
    }.items():
        ask(label, own, resource_types=kinds)


STORIES = [describe_configs, alter_configs, incremental_alter_configs, list_config_resources]
