"""This release opens each fixture whole."""

import json
import shutil
from contextlib import contextmanager

import pytest

from benchmarks.testbed import Topics, wait_until
from headrace_core.history.directory import DirectoryHistory
from headrace_core.metadata.versions import SUPPORTED
from headrace_core.pipeline.directory import DirectoryStore
from tests.batches import build_batch
from tests.commands import in_process, json_of
from tests.transactions import COMMIT, OLD_FLOW, TransactionalProducer
from tests.upgrades.formats import FORMATS, unknown_files, versions_held
from tests.upgrades.sites import EXPECTED, MADE_AT_MS, SECURED, Site, all_fixtures
from tests.upgrades.survey import Client, differences, history, survey, survey_as_users
from tests.wire import PartitionWire, error_of

pytestmark = pytest.mark.parametrize("fixture", all_fixtures(), ids=lambda each: each.name)


@pytest.fixture
def site(fixture, tmp_path):
    return Site.unpacked(fixture, tmp_path)


@pytest.fixture
def expected(fixture):
    return json.loads((fixture / EXPECTED).read_text())


@contextmanager
def noting_discards(site):
    """Around one run of a cluster, in which nobody writes. Afterwards the list has each sign of a file passed over."""

    def identities():
        return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in site.node.glob("logs/[!_]*/*/*/*")}

    signs, before = [], identities()
    # Only the release that wrote a controller's checkpoint is meant to use it.
    is_outdated = versions_held(site, FORMATS["metadata checkpoint"]) != {SUPPORTED[-1]}
    yield signs
    log, after = (site.root / "data.log").read_text(), identities()
    signs += [line for line in log.splitlines() if str(site.data) in line and " INFO " not in line]
    signs[:] = [each for each in signs if not (is_outdated and "metadata/checkpoint" in each)]
    signs += [f"{path} was written anew or removed." for path in before if after.get(path) != before[path]]
    journal = DirectoryHistory(site.node)
    records = [record for found in journal.read(0, journal.end_offset()) for record in found.entry.records]
    *_, latest = (each.node_registered.registration for each in records if each.HasField("node_registered"))
    if not latest.HasField("clean_stop_epoch"):
        signs.append("The last stop did not count as clean.")


def test_clients_and_commands_find_all_that_it_held_and_no_file_is_passed_over(site, expected):
    assert list(differences(expected["history"], history(site))) == []

    with noting_discards(site) as signs, site.cluster() as cluster:
        assert list(differences(expected["cluster"], survey(cluster))) == []

    assert signs == []
    assert unknown_files(site) == []
    assert "Traceback" not in cluster.log_text()


def test_users_log_in_and_see_what_they_may(site, expected):
    with site.cluster(SECURED) as cluster:
        assert list(differences(expected["users"], survey_as_users(cluster))) == []


def test_producers_and_the_open_transaction_go_on(site, expected):
    (producer_id,) = [each for name, each, _ in expected["cluster"]["transactions"] if name == "open"]
    with site.cluster() as cluster:
        for topic in "codecs", "events":
            second_id, epoch, last_sequence, _ = expected["cluster"]["producers"][topic][1]
            header = {"producer_id": second_id, "producer_epoch": epoch, "timestamp_ms": MADE_AT_MS}
            with PartitionWire(cluster.bootstrap, topic) as partition:
                retried = partition.produce(build_batch([b"again"] * (last_sequence + 1), base_sequence=0, **header))
                skipping = partition.produce(build_batch([b"early"], base_sequence=last_sequence + 2, **header))
            assert (retried.base_offset, error_of(skipping)) == (3, "OUT_OF_ORDER_SEQUENCE_NUMBER")

        with TransactionalProducer(cluster.bootstrap, "open", OLD_FLOW) as producer:
            producer.id, producer.epoch = producer_id, producer.described().producer_epoch
            producer.finish(COMMIT)

        topics, client = Topics(cluster.bootstrap), Client(cluster.bootstrap)
        wait_until(lambda: topics.is_stable("payments", 1) and topics.is_stable("events", 1), "the markers")
        for records in client.records({"payments": 1, "events": 1}, "read_committed").values():
            assert [each["value"] for each in records[-2:]] == [b"committed", b"open"]
        assert [each[:3] for each in client.offsets_of("billing")] == [["orders", 0, 7]]


def test_its_backup_and_the_copy_of_its_broker_rebuild_the_quorum(site, expected):
    """Tenants, users, ACLs and quotas are newer than the backup."""
    shutil.rmtree(site.node / "metadata")
    status, _, errors = in_process("metadata", "restore", site.backup, "--dir", site.data)
    assert status == 0, errors

    with site.cluster() as cluster:
        assert list(differences(expected["cluster"], survey(cluster))) == []


def test_its_profiles_and_its_pipeline_are_read(site, monkeypatch):
    monkeypatch.setenv("HEADRACE_PROFILES_FILE", str(site.profiles))

    assert "kafka.example:9092" in json.dumps(json_of("profile", "describe"))
    clicks = DirectoryStore(str(site.pipeline_store)).read().topics["clicks"]
    assert (clicks.cluster, clicks.partitions) == ("main", 2)


def test_files_that_are_passed_over_would_be_noticed(site):
    (checkpoint,), (index,) = (
        site.node.glob(f"logs/default/*/{each}") for each in ("codecs-0/checkpoint", "orders-0/*6.index")
    )
    spoiled = [checkpoint, *site.node.glob("logs/default/*/prices-0/origin"), site.node / "watermarks"]
    for path in spoiled:
        path.write_bytes(b"\xff" + path.read_bytes()[1:])
    index.write_bytes(b"")

    with noting_discards(site) as signs, site.cluster():
        pass

    assert [path for path in [*spoiled, index.with_suffix("")] if str(path) not in "".join(signs)] == []
    assert f"{checkpoint} was written anew or removed." in signs
    assert "The last stop did not count as clean." in signs
