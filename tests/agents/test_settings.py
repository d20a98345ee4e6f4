"""What a gateway makes of its settings, and those with which it refuses to start."""

import shlex
import sys

import pytest

from headrace.sources import ask_for_zone, validate
from headrace_core.errors import CannotStart
from tests.commands import refusal_of

BALANCED = {"listeners": "OUTSIDE://127.0.0.1:9092", "agent.balanced.listeners": "outside"}


def advertised_host(host, node_id):
    given = BALANCED | {"advertised.listeners": f"OUTSIDE://{host}:9092", "node.id": str(node_id)}
    (listener,) = validate(given).client_listeners
    return listener.host


def python(program):
    return shlex.join([sys.executable, "-c", program])


def test_each_node_id_has_a_casing_of_its_own_however_the_name_was_written():
    hosts = [advertised_host("kafka-1.io", each) for each in range(128)]

    assert len(set(hosts)) == 128
    assert {each.lower() for each in hosts} == {"kafka-1.io"}
    assert hosts[5] == advertised_host("KAFKA-1.IO", 5) == "KaFka-1.io"


@pytest.mark.parametrize(
    ("host", "node_id", "letters"), [("10.0.0.1", 0, 1), ("10.0.0.1", 5, 3), ("[fe80::abcd]", 1, 1), ("lb-1", 4, 3)]
)
def test_a_balancers_name_must_have_letters_enough_to_spell_the_node_id(host, node_id, letters):
    with pytest.raises(CannotStart, match=f"node {node_id} must advertise a host name of {letters} letters or more"):
        advertised_host(host, node_id)


@pytest.mark.parametrize(
    "setting", ["agent.listeners", "agent.zonal.listeners", "agent.balanced.listeners", "proxy.protocol.listeners"]
)
def test_a_setting_must_name_a_listener_that_exists(setting):
    with pytest.raises(CannotStart, match=f"'{setting}' names OUTSIDE, which is not in 'listeners'"):
        validate({setting: "PLAINTEXT,outside"})


def test_the_zone_is_given_or_asked_for_but_not_both():
    with pytest.raises(CannotStart, match="not both"):
        validate({"broker.rack": "zone-a", "broker.rack.command": "hostname"})


def test_the_zone_command_is_run_without_a_shell():
    assert ask_for_zone("echo '$HOME;'") == "$HOME;"


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("false", "has failed: .* exit status 1"),
        ("/no/such/program", "has failed: .*No such file"),
        (python("import os; os.write(1, bytes([255]))"), "has failed: .*decode"),
        ("true", "must print one word, and printed ''"),
        ("echo Not Found", "must print one word, and printed 'Not Found'"),
    ],
    ids=["fails", "is missing", "prints no text", "prints nothing", "prints a sentence"],
)
def test_a_zone_command_that_gives_no_zone_is_refused(command, complaint):
    with pytest.raises(CannotStart, match=f"'broker.rack.command' {complaint}"):
        ask_for_zone(command)


def test_a_process_whose_zone_command_fails_does_not_start(tmp_path):
    options = ["--set", f"log.dirs={tmp_path}", "--set", "broker.rack.command=false"]

    assert "'broker.rack.command' has failed" in refusal_of("run", "controller,data-plane,gateway", *options)
