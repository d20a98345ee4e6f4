import shutil

from confluent_kafka import Consumer, Producer, TopicPartition

from benchmarks.chronicle import Chronicle
from benchmarks.testbed import Headrace, Topics, wait_until
from headrace.local.layout import load_layout
from headrace_core.directory import DataDirectory
from headrace_core.disk import LocalDisk
from tests.commands import json_of, output_of, refusal_of
from tests.quorum import sealed_history


def commit(cluster, topic, value):
    """One transaction with a record for each of two partitions, and an offset of the group `readers`."""
    config = {"bootstrap.servers": cluster.bootstrap, "log_level": 0}
    producer, consumer = Producer(config | {"transactional.id": "writer"}), Consumer(config | {"group.id": "readers"})
    producer.init_transactions(60)
    (before,) = consumer.committed([TopicPartition(topic, 0)], 60)
    producer.begin_transaction()
    for index in range(2):
        producer.produce(topic, value, partition=index)
    after = TopicPartition(topic, 0, max(before.offset, 0) + 1)
    producer.send_offsets_to_transaction([after], consumer.consumer_group_metadata(), 60)
    producer.commit_transaction(60)
    consumer.close()
    return after.offset


def values(cluster, topic):
    topics = Topics(cluster.bootstrap)
    wait_until(lambda: topics.is_stable(topic, 2), "the markers")
    return [[message.value() for message in partition] for partition in topics.read_committed(topic, 2)]


def test_a_restore_after_the_loss_of_every_controller_s_directory_serves_all_records_again(tmp_path):
    file = tmp_path / "backup"
    with Headrace(tmp_path / "data", brokers=3, separate=True) as cluster:
        place = "--dir", cluster.directory
        Topics(cluster.bootstrap).create("before", 2, 3)
        history = sealed_history(cluster)
        assert output_of("metadata", "backup", file, *place).startswith("Saved cluster ")
        Topics(cluster.bootstrap).create("after", 2, 3, {"retention.ms": "86400000"})
        assert (commit(cluster, "before", b"old"), commit(cluster, "after", b"old")) == (1, 1)
        assert "is locked by another Headrace process" in refusal_of("metadata", "restore", file, *place)
        cluster.kill_all()
        for directory in list(cluster.directory.glob("controller-*")):
            shutil.rmtree(directory)

        assert "cannot know what has changed since" in output_of("metadata", "restore", file, *place)
        cluster.start()

        for topic in "before", "after":
            assert commit(cluster, topic, b"new") == 2
            assert values(cluster, topic) == [[b"old", b"new"]] * 2
        assert sealed_history(cluster)[: len(history)] == history
        assert "Not known: who made the changes" in output_of("metadata", "status", *place)
    assert "Traceback" not in cluster.log_text()


def test_one_controller_becomes_three(tmp_path):
    file, cut, directory = tmp_path / "backup", tmp_path / "cut", tmp_path / "data"
    with Headrace(directory) as cluster:
        Topics(cluster.bootstrap).create("orders", 2)
        commit(cluster, "orders", b"old")
    output_of("metadata", "backup", file, "--from", directory / "node-1")
    cut.write_bytes(file.read_bytes()[:-1])
    contents = {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
    grow = "--dir", directory, "--brokers", 3

    assert refusal_of("metadata", "restore", cut, *grow, "--replace") == f"The file {cut} is damaged or cut short."
    assert refusal_of("metadata", "restore", file, *grow).endswith("give --replace to set that aside.")
    assert {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()} == contents
    restored = json_of("metadata", "restore", file, *grow, "--replace")
    assert (len(restored["restored"]), len(restored["set_aside"])) == (3, 1)

    with Headrace(directory, brokers=3) as cluster:
        cluster.kill("node-2")
        wait_until(lambda: "Fenced node 2" in cluster.log_text(), "the other two voters to decide")
        assert commit(cluster, "orders", b"new") == 2
        assert values(cluster, "orders") == [[b"old", b"new"]] * 2
    assert "Traceback" not in cluster.log_text()


def test_a_backup_of_another_cluster_is_refused_where_the_brokers_have_directories_of_their_own(tmp_path):
    file, directory = tmp_path / "backup", tmp_path / "data"
    Chronicle(tmp_path / "other", "127.0.0.1:1", "a")
    output_of("metadata", "backup", file, "--from", tmp_path / "other")
    broker = DataDirectory(LocalDisk(), directory / "data-plane-1", 1)
    broker.logs.mkdir(parents=True)
    broker.claim("ours")
    load_layout(directory, brokers=1, separate=True).save(directory)

    sentence = refusal_of("metadata", "restore", file, "--dir", directory, "--replace")

    assert sentence.startswith(f"The directory {directory / 'data-plane-1'} holds a broker of cluster ours, ")
    assert not (directory / "controller-1").exists()
