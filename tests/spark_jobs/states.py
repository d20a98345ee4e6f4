"""Compares the state that Spark rebuilds with a controller's image."""

from dataclasses import asdict


def assert_same(tables, image):
    """`tables` has the rows of each part of the state."""
    assert tables["cluster"] == [
        {"cluster_id": image.cluster_id, "version": image.cluster_version, "next_producer_id": image.next_producer_id}
    ]
    names = "epoch", "slot", "roles", "address", "rack", "fenced", "stopping", "disk_failed", "draining"
    assert {row["node_id"]: _pick(row, names) for row in tables["nodes"]} == {
        node.id: _pick(asdict(node), names) for node in image.nodes.values()
    }
    assert sorted(_pick(row, ("topic_id", "tenant", "topic")) for row in tables["topics"]) == sorted(
        (topic.id.hex(), topic.tenant, topic.name) for topic in image.topics.values()
    )
    expected = {(topic.id.hex(), index): asdict(each) for topic, index, each in image.all_partitions()}
    names = next(iter(expected.values()))
    assert sorted((row["topic_id"], row["partition"], _pick(row, names)) for row in tables["partitions"]) == sorted(
        (*key, _pick(each, names)) for key, each in expected.items()
    )
    overrides = {topic.id.hex(): topic.overrides for topic in image.topics.values()} | dict(image.broker_overrides)
    assert {(row["topic_id"] or row["node_id"], row["name"], row["value"]) for row in tables["configs"]} == {
        (owner, *pair) for owner, pairs in overrides.items() for pair in pairs
    }
    assert {_pick(row, ("topic_id", "partition", "node_id", "node_epoch", "epoch")) for row in tables["shards"]} == {
        (key[0].hex(), key[1], each.node_id, each.node_epoch, each.epoch) for key, each in image.shard_owners.items()
    }


def _pick(row, names):
    return tuple(tuple(row[name]) if isinstance(row[name], list) else row[name] for name in names)
