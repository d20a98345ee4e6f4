"""What holds for every command, and needs no cluster."""

import ast
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import headrace as package
from headrace.cli.tree import SHORT_FORMS, build
from tests.commands import in_process, json_of, misuse_of, output_of, refusal_of

ROOT = build()
NOUNS = {name: each for name, each in ROOT.commands.items() if name not in SHORT_FORMS}
VERBS = {(noun, name): verb for noun, each in NOUNS.items() for name, verb in each.commands.items()}


def examples_in_help(*words):
    status, output, _ = in_process(*words, "--help")
    assert status == 0
    return output.partition("\nExamples:\n")[2].splitlines()


def test_every_verb_takes_json_and_has_examples_that_parse():
    assert len(VERBS) > 50
    for words, verb in VERBS.items():
        assert any("--json" in each.opts for each in verb.params), words
        examples = examples_in_help(*words)
        assert examples, words
        for example in examples:
            first, *rest = shlex.split(re.search(r"headrace ([^>)]*)", example)[1])
            called = (*SHORT_FORMS.get(first, [first]), *rest)
            assert called[:2] == words
            verb.make_context(words[1], list(called[2:]))


def test_the_command_and_every_noun_have_examples():
    assert [words for words in [(), *([noun] for noun in NOUNS)] if not examples_in_help(*words)] == []


def test_help_describes_every_parameter_without_pythons_types_and_ranges():
    for words, verb in VERBS.items():
        assert [each.name for each in verb.params if not each.help] == [], words
        status, output, _ = in_process(*words, "-h")
        assert (status, re.findall(r"<(?:int|float|str|path|list)\b|[<>]=", output)) == (0, []), words


def test_a_short_form_is_the_same_command_as_its_noun_and_verb():
    assert {"up", "run", "history", "why", "audit", "export", "doctor", "certs", "failover"} <= SHORT_FORMS.keys()
    assert all(ROOT.commands[short] is VERBS[words] for short, words in SHORT_FORMS.items())


def test_the_manual_has_every_verb():
    manual = (Path(package.__file__).parent.parent / "docs/commands.md").read_text()

    assert [words for words in VERBS if f"headrace {' '.join(words)}" not in manual] == []


def test_no_command_prints_past_the_mechanism_of_json():
    def prints(path):
        calls = [each.func for each in ast.walk(ast.parse(path.read_text())) if isinstance(each, ast.Call)]
        return any(isinstance(each, ast.Name) and each.id == "print" for each in calls)

    folder = Path(package.__file__).parent
    printing = {str(path.relative_to(folder)) for path in folder.rglob("*.py") if prints(path)}

    assert printing == {"cli/output.py", "cli/terminal.py", "cli/entry.py", "local/children.py"}


def test_misuse_is_one_sentence_with_status_2():
    assert misuse_of("topik") == "No such command 'topik'; did you mean 'topic'?"
    assert misuse_of("topic", "create").endswith("; see `headrace topic create --help`.")
    assert "--partitions" in misuse_of("topic", "create", "orders", "--partitions", "many")
    assert "--frobnicate" in misuse_of("up", "--frobnicate")
    assert "bash, zsh, fish" in misuse_of("completion", "script")
    assert "nor an age" in misuse_of("history", "--since", "noon")
    assert misuse_of("topic", "trim", "orders") == "Give either --before or --all."
    assert misuse_of("topic", "list", "--dir", "data", "--bootstrap", "127.0.0.1:1").endswith("not both.")


def test_the_version_is_that_of_the_project():
    project = tomllib.loads((Path(package.__file__).parent.parent / "pyproject.toml").read_text())["project"]

    assert in_process("--version") == (0, f"headrace {project['version']}\n", [])


def test_a_password_is_asked_for_only_at_a_terminal():
    assert "give --password-file" in refusal_of("user", "set", "ada", stdin=b"secret\nsecret\n")


def test_a_noun_alone_shows_its_verbs():
    status, output, _ = in_process("topic")

    assert (status, "consume" in output) == (2, True)


def test_a_call_imports_only_its_own_noun_and_no_heavy_library():
    program = "import sys; from headrace.cli import execute; execute(sys.argv[1:]); print(*sys.modules)"
    for word, other in ("run", "cluster"), ("up", "topic"), ("topic", "cluster"):
        loaded = subprocess.check_output([sys.executable, "-c", program, word, "--help"], text=True).split()

        assert {f"headrace.commands.{other}", "rich", "grpc", "headrace.sources", "confluent_kafka"}.isdisjoint(loaded)


def test_certificates_are_listed_in_json(tmp_path):
    assert set(json_of("cert", "create", tmp_path)["written"]) == set(map(str, tmp_path.iterdir()))


def test_up_announces_itself_in_json_and_stops_cleanly(tmp_path):
    command = [sys.executable, "-m", "headrace", "cluster", "up", "--dir", tmp_path, "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as up:
        line = up.stdout.readline()
        up.send_signal(signal.SIGTERM)

        assert json.loads(line) == json.loads((tmp_path / "cluster.json").read_text())
        assert (up.stdout.read(), up.wait()) == (b"", 0)


def test_output_that_cannot_be_written_ends_a_command_without_a_traceback():
    def ending(stdout):
        command = [sys.executable, "-m", "headrace", "completion", "script", "zsh"]
        done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True)
        os.close(stdout)
        return done.returncode, done.stderr

    reader, writer = os.pipe()
    os.close(reader)

    assert ending(writer) == (141, "")
    assert ending(os.open(os.devnull, os.O_RDONLY)) == (1, "Cannot write the output: Bad file descriptor.\n")


def test_fish_is_offered_one_line_for_each_verb():
    asked = {"_HEADRACE_COMPLETE": "complete_fish", "_TYPER_COMPLETE_FISH_ACTION": "get-args"}

    offered = output_of(variables=asked | {"_TYPER_COMPLETE_ARGS": "headrace topic de"})

    assert [line.partition("\t")[0] for line in offered.splitlines()] == ["describe", "delete"]
