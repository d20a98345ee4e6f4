import pytest

from headrace.sources import gather, validate
from headrace_core.errors import CannotStart
from tests.commands import refusal_of

TOML = 'num.partitions = 2\n"node.id" = 5\nbroker.rack = "zürich"\n[auto.create.topics]\nenable = false\n'


@pytest.fixture
def file(tmp_path):
    return tmp_path / "headrace.toml"


def test_each_source_overrides_the_weaker_ones(file, monkeypatch):
    file.write_text(TOML)
    monkeypatch.setenv("HEADRACE_NUM_PARTITIONS", "3")
    monkeypatch.setenv("HEADRACE_NODE_ID", "6")

    settings = validate(gather(file, ["node.id=7"]))

    assert (settings.auto_create_topics_enable, settings.num_partitions, settings.node_id) == (False, 3, 7)


def test_a_file_saved_on_windows_reads_the_same(file):
    file.write_text(TOML)
    clean = gather(file, [])

    file.write_text(TOML, encoding="utf-8-sig", newline="\r\n")

    assert gather(file, []) == clean


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TOML.encode("utf-16"), "not saved as UTF-8"),
        (TOML.encode("cp1252"), "not saved as UTF-8"),
        (b"log.dirs=/var/lib/kafka\n", "not valid TOML: .*line 1"),
        (b"num.partitions = 0\n", "'num.partitions' cannot be '0'"),
        (b"listeners = '9092'\n", "NAME://HOST"),
        (b"controller.quorum.voters = ['1@a:1', '2@b:1']\n", "1, 3 or 5 voters"),
    ],
)
def test_a_bad_file_is_explained(file, content, cause):
    file.write_bytes(content)

    with pytest.raises(CannotStart, match=cause):
        validate(gather(file, []))


def test_an_unknown_setting_stops_the_start_and_names_the_nearest(tmp_path):
    expected = "Headrace has no setting 'num.partition'; the nearest is 'num.partitions'."

    assert refusal_of("up", "--set", "num.partition=3", cwd=tmp_path) == expected
    assert refusal_of("up", variables={"HEADRACE_NUM_PARTITION": "3"}, cwd=tmp_path) == expected
    assert (
        refusal_of("up", "--config", "absent.toml", cwd=tmp_path)
        == "Cannot read absent.toml: No such file or directory."
    )
    assert list(tmp_path.iterdir()) == []
