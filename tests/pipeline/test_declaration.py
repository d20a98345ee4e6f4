import re
from pathlib import Path

import pytest

from benchmarks.testbed import Topics
from headrace_core.pipeline.declaration import load_declaration
from headrace_core.pipeline.errors import PipelineFailed
from tests.commands import output_of, refusal_of
from tests.pipeline.files import opened, write_pipeline
from tests.wire import Wire

EXAMPLE = (Path(__file__).parents[2] / "examples/pipeline/pipeline.toml").read_text().replace("/health", "/santé")


def load(tmp_path, content):
    (tmp_path / "pipeline.toml").write_bytes(content)
    return load_declaration(tmp_path / "pipeline.toml")


@pytest.mark.parametrize(
    "content",
    [EXAMPLE.replace("\n", "\r\n").encode(), EXAMPLE.encode("utf-8-sig"), EXAMPLE.replace("\n", "\n \n").encode()],
    ids=["CRLF", "byte-order mark", "blank lines"],
)
def test_a_file_as_people_save_it_declares_the_same(tmp_path, content):
    assert load(tmp_path, content) == load(tmp_path, EXAMPLE.encode())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (EXAMPLE.encode("cp1252"), "it is not saved as UTF-8"),
        (EXAMPLE.encode("utf-16"), "it is not saved as UTF-8"),
        (EXAMPLE.replace('"front"', "“front”"), "is not valid TOML"),
        (EXAMPLE.replace("fields =", "feilds =", 1), "routes.alerts.feilds: there is no such key"),
        (EXAMPLE.replace('"lossless"', '"gold"'), "topics.requests.tier: input should be 'lossless', 'standard'"),
        (
            EXAMPLE.replace('from = "requests"', 'from = "request"'),
            "no topic called 'request'; the nearest is 'requests'",
        ),
        (EXAMPLE.replace('standby = "spare"', 'standby = "front"'), "there is no other cluster called 'front'"),
        (EXAMPLE.replace("partitions = 6", "partitions = 6_000_000_000"), "partitions: input should be less than"),
        (EXAMPLE.replace('to_topic = "errors"', ""), "routes.alerts: it needs either 'to_topic' or 'to_parquet'"),
        (EXAMPLE.replace('dead_letters = "dead-letters"', ""), "routes need 'dead_letters'"),
        (EXAMPLE.replace("routes.alerts", 'routes."../up"'), "a name is 1 to 249 ASCII letters"),
    ],
    ids=lambda each: str(each)[-25:],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, message):
    with pytest.raises(PipelineFailed, match=re.escape(message)):
        load(tmp_path, content if isinstance(content, bytes) else content.encode())


def test_a_tier_is_a_preset_of_the_topic_command_and_of_a_pipeline(shared_clusters, tmp_path, name):
    cluster = shared_clusters("separate")
    output_of("topic", "create", f"{name}-a", "--tier", "best-effort", "--dir", cluster.directory)
    file = write_pipeline(tmp_path, {"c": cluster.bootstrap}, {f"{name}-b": {"cluster": "c", "tier": "lossless"}})
    output_of("pipeline", "apply", "-f", file)

    def shape(topic):
        values = [wire.configs(topic)[key].value for key in ("min.insync.replicas", "unclean.leader.election.enable")]
        return len(wire.describe(topic).partitions[0].replica_nodes), *values

    with Wire(cluster.bootstrap) as wire:
        assert [shape(f"{name}-a"), shape(f"{name}-b")] == [(2, "1", "true"), (3, "2", "false")]


def test_applying_again_grows_a_topic_and_refuses_a_tier_that_it_has_no_replicas_for(cluster, tmp_path, name):
    def file_with(**keys):
        return write_pipeline(tmp_path, {"c": cluster.bootstrap}, {name: {"cluster": "c", **keys}})

    with pytest.raises(PipelineFailed, match="holds no pipeline yet"):
        opened(file_with()).store.read()
    opened(file_with()).apply()
    opened(file_with(partitions=3)).apply()

    assert len(Topics(cluster.bootstrap).leaders(name)) == 3
    assert "its tier needs 3" in refusal_of("pipeline", "apply", "-f", file_with(tier="lossless"))
    assert [name, "single", "c", "c"] in map(str.split, output_of("pipeline", "status", "-f", file_with()).splitlines())
    (tmp_path / "state/directory.json").write_text('{"format_version": 2}')
    with pytest.raises(PipelineFailed, match="has format version 2"):
        opened(file_with()).apply()
