"""Questions, progress, completion and Ctrl-C, with real terminals, shells and signals."""

import io
import os
import shlex
import signal
import socket
import subprocess
import sys

from benchmarks.testbed import Topics
from tests.commands import at_terminal, headrace, in_process, json_of


class Declining(io.TextIOWrapper):
    def __init__(self):
        super().__init__(io.BytesIO(b"\n"))

    def isatty(self):
        return True


def test_a_topic_is_deleted_at_a_terminal_only_with_consent(cluster, name, profiles_file):
    in_process("profile", "create", "live", "--dir", cluster.directory, "--use")
    names = [name, f"{name}-2"]
    for each in names:
        Topics(cluster.bootstrap).create(each)

    status, output, shown = at_terminal("topic", "delete", name, typed=b"n\n")

    assert f"Delete the topic {name} and all its records, under the profile live? [y/N]" in shown
    assert (status, output, "Nothing was changed." in shown) == (1, "", True)
    assert at_terminal("topic", "delete", name, typed=b"y\n")[:2] == (0, f"Deleted {name}.\n")
    assert at_terminal("topic", "delete", names[1], "--yes") == (0, f"Deleted {names[1]}.\n", "")
    assert set(names).isdisjoint(json_of("topic", "list")["topics"])


def test_everything_that_destroys_asks_first(cluster, name, profiles_file, tmp_path, monkeypatch):
    in_process("profile", "create", "live", "--dir", cluster.directory, "--use")
    Topics(cluster.bootstrap).create(name)
    (file := tmp_path / "backup").write_text("old")
    commands = [
        *(f"topic trim {name} --all", f"group seek {name} --to 0 --topic {name}", f"group delete {name}"),
        *("txn abort writer", "tenant delete shop", "user remove ada", "acl remove ada read --cluster"),
        *("quota remove producer_byte_rate", "cluster finalize", "cluster drain 7 --forget"),
        *(f"cluster elect {name} --unclean", "metadata resume --without 7", "profile delete live"),
        *(f"metadata backup {file} --replace", f"metadata restore {file} --replace --dir {tmp_path}"),
    ]
    for command in commands:
        monkeypatch.setattr(sys, "stdin", Declining())

        status, output, errors = in_process(*command.split())

        assert (status, output, errors[0].endswith("? [y/N] Nothing was changed.")) == (1, "", True), command
        assert "--yes" in in_process(*command.split()[:2], "--help")[1]
    assert file.read_text() == "old"


def test_progress_is_only_for_a_terminal_and_stays_out_of_the_output(cluster):
    command = "doctor", "--bootstrap", cluster.bootstrap
    status, output, shown = at_terminal(*command)

    assert "Trying addresses" in shown
    assert headrace(*command) == (status, output, [])


def test_ctrl_c_is_one_sentence():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        voters = f"controller.quorum.voters=1@127.0.0.1:{silent.getsockname()[1]}"
        command = [sys.executable, "-m", "headrace", "cluster", "status", "--set", voters]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process, silent.accept()[0]:
            process.send_signal(signal.SIGINT)

            assert (process.stderr.read(), process.wait()) == ("Interrupted.\n", 130)


def test_a_reader_that_leaves_ends_an_operator_s_command_silently(cluster):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "headrace", "cluster", "status", "--dir", cluster.directory]

    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)

    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_bash_completes_verbs_options_profiles_and_topics(cluster, name, profiles_file, tmp_path):
    in_process("profile", "create", "live", "--dir", cluster.directory)
    Topics(cluster.bootstrap).create(name)
    (program := tmp_path / "headrace").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m headrace "$@"\n')
    program.chmod(0o700)
    script = f"""
        eval "$(headrace completion script bash)"
        tab() {{ COMP_WORDS=(headrace "$@"); COMP_CWORD=$#; _headrace_completion headrace; echo "${{COMPREPLY[*]}}"; }}
        tab cluster bal
        tab topic list --j
        tab topic list --profile l
        tab topic describe --profile live {name[:-1]}
        tab topic describe --dir {shlex.quote(str(cluster.directory))} {name[:-1]}
    """
    variables = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}

    offered = subprocess.check_output(["bash", "--norc", "-c", script], env=variables, text=True)

    assert offered.splitlines() == ["balance", "--json", "live", name, name]


def test_a_closed_input_is_an_empty_one(cluster, name):
    command = ["sh", "-c", '"$@" <&-', "sh", sys.executable, "-m", "headrace", "topic", "produce", name]

    done = subprocess.run([*command, "--dir", cluster.directory], stderr=subprocess.PIPE, text=True)

    assert (done.returncode, done.stderr) == (0, f"Wrote 0 records to {name}.\n")
