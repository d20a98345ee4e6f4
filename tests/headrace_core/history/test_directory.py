import pickle

import pytest

from benchmarks.chronicle import Chronicle, JournalWriter
from headrace_core.disk import LocalDisk
from headrace_core.generated.metadata_pb2 import MetadataEntry, MetadataRecord, SealedEntry, TopicConfigured
from headrace_core.history.directory import DirectoryHistory
from headrace_core.history.plain import plain_record
from headrace_core.history.reader import HistoryUnreadable
from headrace_core.journal.entry import Entry, payload_of
from metadata_quorum.raft.journal import Journal


def sealed(offset, mark=b""):
    return SealedEntry(content=MetadataEntry(offset=offset, previous_hash=mark).SerializeToString())


def offsets(history, start, end):
    return [each.entry.offset for each in pickle.loads(pickle.dumps(history.between(start, end))).read(start, end)]


def test_ranges_cover_a_log_once_even_if_entries_are_missing(tmp_path):
    present = [each for each in range(5000) if each not in (0, 1700, 2500, 2501)]
    JournalWriter(tmp_path).add(map(sealed, present))
    history = DirectoryHistory(tmp_path)

    ranges = (0, 1700), (1700, 1701), (1701, 2501), (2501, 5000)
    assert [offset for each in ranges for offset in offsets(history, *each)] == present
    assert (history.end_offset(), history.at(1700), history.at(5000)) == (5000, None, None)


def test_what_was_replaced_or_never_committed_is_left_out(tmp_path):
    journal = Journal(LocalDisk(), tmp_path / "metadata", 1, [1, 2, 3])

    def write(*entries):
        for each in entries:
            journal.append(Entry(payload_of(each and each.SerializeToString()), journal.last_index + 1, 1))
        journal.write()

    write(None, sealed(0), sealed(1, b"replaced"))
    journal.truncate(journal.last_index)
    write(None)
    write(sealed(1, b"kept"))
    journal.commit_index = journal.last_index
    write(sealed(2))

    history = DirectoryHistory(tmp_path)
    assert [each.entry.previous_hash for each in history.read(0, 10)] == [b"", b"kept"]
    assert history.end_offset() == 2


def test_a_torn_tail_is_left_as_it_is_and_damage_is_named(tmp_path):
    chronicle = Chronicle(tmp_path, "127.0.0.1:1", "abc")
    path = tmp_path / "metadata/raft.journal"
    path.write_bytes(torn := path.read_bytes()[:-3])

    assert DirectoryHistory(tmp_path).end_offset() == chronicle.image.offset
    assert path.read_bytes() == torn

    path.write_bytes(torn[:100] + b"?" + torn[101:])
    with pytest.raises(HistoryUnreadable, match="is damaged at byte"):
        DirectoryHistory(tmp_path)


def test_a_secret_setting_is_redacted():
    configs = {"ssl.key.password": "open sesame", "sasl.jaas.config": "open sesame", "retention.ms": "5"}

    _, fields = plain_record(MetadataRecord(topic_configured=TopicConfigured(configs=configs)))

    assert fields["configs"] == dict.fromkeys(configs, "[redacted]") | {"retention.ms": "5"}
