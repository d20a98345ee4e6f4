import json
import stat
import subprocess
import sys

import pytest

from benchmarks.testbed import Topics
from tests.commands import failure_of, in_process, json_of, misuse_of, output_of

pytestmark = pytest.mark.usefixtures("profiles_file")


def test_a_profile_serves_clients_and_operators_from_any_directory(cluster, name, tmp_path, monkeypatch):
    voters = cluster.processes[0].setting("controller.quorum.voters")
    (settings := tmp_path / "remote.toml").write_text(f'controller.quorum.voters = "{voters}"')
    (properties := tmp_path / "remote.properties").write_text(f"client.id={name}")
    monkeypatch.chdir(cluster.directory)
    reach = "--bootstrap", cluster.bootstrap, "--client-config", properties, "--config", settings
    json_of("profile", "create", "remote", *reach, "--set", "cluster.secret.file=secret")
    json_of("profile", "create", "local", "--dir", ".")
    monkeypatch.chdir(tmp_path)

    json_of("topic", "create", name, "--profile", "remote")

    assert json_of("history", "--topic", name, "--profile", "remote")["caller"]["client_id"] == name
    assert name in json_of("topic", "list", "--profile", "local")["topics"]
    assert name in in_process("--profile", "local", "topic", "list")[1].split()
    assert json.loads(in_process("--json", "--profile=local", "why", f"{name}/0")[1])["topic"] == name
    assert output_of("cluster", "health", variables={"HEADRACE_PROFILE": "local"}) == "The cluster is healthy.\n"
    assert "describes no cluster" in failure_of("cluster", "health")
    assert json_of("profile", "use", "remote") == {"current": "remote"}
    assert json_of("cluster", "health")["healthy"]
    json_of("profile", "delete", "remote")
    assert "describes no cluster" in failure_of("cluster", "health")


def test_what_a_command_names_wins_over_a_profile(cluster, name, tmp_path, monkeypatch):
    (properties := tmp_path / "other.properties").write_text("no.such.property=1")
    json_of("profile", "create", "other", "--dir", tmp_path / "other", "--client-config", properties, "--use")
    json_of("profile", "create", "live", "--dir", cluster.directory)
    Topics(cluster.bootstrap).create(name)
    assert "other/cluster.json describes no cluster" in failure_of("topic", "list")

    assert name in json_of("topic", "list", "--bootstrap", cluster.bootstrap)["topics"]
    assert name in json_of("topic", "list", "--dir", cluster.directory)["topics"]
    assert "no.such.property" in failure_of("topic", "list", "--dir", cluster.directory, "--profile", "other")
    assert json_of("cluster", "health", "--dir", cluster.directory, "--profile", "other")["healthy"]
    monkeypatch.setenv("HEADRACE_CONTROLLER_QUORUM_VOTERS", cluster.processes[0].setting("controller.quorum.voters"))
    assert failure_of("cluster", "health").endswith("has another cluster secret.")
    assert json_of("cluster", "health", "--profile", "live")["healthy"]


def test_a_profile_for_clients_says_what_an_operator_lacks(cluster):
    json_of("profile", "create", "client", "--bootstrap", cluster.bootstrap, "--use")

    assert failure_of("cluster", "status").startswith("The profile client has neither --dir nor")
    assert json_of("doctor")["addresses"][0]["tried"] == "Bootstrap"


def test_the_file_is_private_and_its_secrets_are_not_shown(tmp_path, monkeypatch):
    monkeypatch.delenv("HEADRACE_PROFILES_FILE")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    settings = "--set", "controller.quorum.voters=1@127.0.0.1:1", "--set", "cluster.secret=hunter2"

    json_of("profile", "create", "east", *settings, "--use")

    (file,) = (tmp_path / "headrace").iterdir()
    assert [stat.S_IMODE(each.stat().st_mode) for each in (file.parent, file)] == [0o700, 0o600]
    assert json.loads(file.read_text())["format_version"] == 1
    shown = in_process("profile", "describe")[1] + str(json_of("profile", "list"))
    assert ("cluster.secret=(hidden)" in shown, "hunter2" in shown) == (True, False)


def test_a_file_that_an_editor_saved_works_or_names_the_cause_and_is_kept(profiles_file):
    json_of("profile", "create", "größe", "--bootstrap", "127.0.0.1:1")
    text = profiles_file.read_text()
    profiles_file.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert json_of("profile", "list")["profiles"][0]["profile"] == "größe"

    for content, cause in (
        (text.encode("utf-16"), "it is not saved as UTF-8"),
        (text.replace('"format_version": 1', '"format_version": 2').encode(), "has format version 2"),
        (text.replace("bootstrap", "bootstrop").encode(), "unknown field `bootstrop`"),
        (text[:-5].encode(), "truncated"),
    ):
        profiles_file.write_bytes(content)

        assert cause in failure_of("profile", "create", "west", "--bootstrap", "127.0.0.1:1")
        assert cause in failure_of("topic", "list")
        assert profiles_file.read_bytes() == content


def test_a_bad_profile_is_refused_and_nothing_is_lost(profiles_file, tmp_path):
    address = "--bootstrap", "127.0.0.1:1"
    json_of("profile", "create", "east", *address)
    before = profiles_file.read_bytes()

    assert "give --replace" in failure_of("profile", "create", "east", "--dir", tmp_path)
    assert misuse_of("profile", "create", "west").startswith("Give --dir, --bootstrap or")
    assert "name is up to 64" in misuse_of("profile", "create", "a b", *address)
    assert "'cluster.secret'" in failure_of("profile", "create", "west", *address, "--set", "cluster.secrets=x")
    assert "Cannot read" in failure_of("profile", "create", "west", *address, "--client-config", tmp_path / "absent")
    assert "only UTF-8" in failure_of("profile", "create", "west", "--dir", "\udcff")
    for words in ("profile", "use"), ("profile", "delete"), ("topic", "list", "--profile"):
        assert failure_of(*words, "west").startswith("There is no profile 'west'")
    assert (profiles_file.read_bytes(), len(list(profiles_file.parent.iterdir()))) == (before, 1)


def test_profiles_that_are_made_at_once_are_all_kept():
    command = [sys.executable, "-m", "headrace", "profile", "create", "--bootstrap", "127.0.0.1:1"]

    statuses = [each.wait() for each in [subprocess.Popen([*command, name]) for name in "abc"]]

    assert (statuses, [each["profile"] for each in json_of("profile", "list")["profiles"]]) == ([0] * 3, list("abc"))
