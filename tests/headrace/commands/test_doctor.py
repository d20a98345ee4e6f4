"""`headrace doctor`, against a sound cluster and one whose addresses are wrong. `tests/containers` adds names."""

import re
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest

from benchmarks.testbed import Headrace, wait_until
from headrace.local.ports import pick_ports
from tests.commands import headrace, misuse_of, output_of


def doctor(*arguments):
    """The exit status, the result for each thing tried, and the advice."""
    status, output, errors = headrace("doctor", *arguments)
    assert errors == []
    table, advice = output.split("\n\n")
    rows = [re.split(r" {2,}", line.strip()) for line in table.splitlines()[1:]]
    return status, {subject: result for subject, _, result in rows}, advice


@pytest.fixture(scope="module")
def misled(tmp_path_factory):
    """A second broker with a gateway joins a sound one. Nothing listens where it says that it is."""
    directory, own, nowhere = tmp_path_factory.mktemp("misled"), pick_ports(9), pick_ports(3)
    with Headrace(directory / "data") as cluster:
        settings = {
            "node.id": 2,
            "log.dirs": directory / "second",
            "controller.quorum.voters": cluster.processes[0].setting("controller.quorum.voters"),
            "cluster.secret.file": cluster.directory / "secret",
            "internal.listener": f"127.0.0.1:{own}",
            "advertised.internal.listener": f"127.0.0.1:{nowhere}",
            "listeners": f"PORT://127.0.0.1:{own + 3}-{own + 5},HOST://127.0.0.1:{own + 6}-{own + 8}",
            "advertised.listeners": f"PORT://127.0.0.1:{nowhere},HOST://localhost:{nowhere}",
        }
        command = [sys.executable, "-m", "headrace", "run", "data-plane,gateway"]
        command += [f"--set={key}={value}" for key, value in settings.items()]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as second:
            try:
                assert second.stdout.readline().startswith(b"ready")
                yield SimpleNamespace(
                    cluster=cluster, wrong_port=f"127.0.0.1:{own + 3}", wrong_host=f"127.0.0.1:{own + 6}"
                )
            finally:
                second.terminate()


def test_every_address_of_a_sound_cluster_is_reached(cluster):
    subjects = [
        "Voter 1",
        "Node 1",
        "Node 1, record lane",
        "Node 1, PLAINTEXT, bootstrap",
        "Node 1, PLAINTEXT, broker 1",
    ]

    assert doctor("--dir", cluster.directory) == (
        0,
        dict.fromkeys(subjects, "ok"),
        "Every address can be reached from here.\n",
    )
    assert doctor("--bootstrap", cluster.bootstrap)[:2] == (0, {"Bootstrap": "ok", "Broker 1": "ok"})


def test_a_client_is_told_why_it_bootstraps_and_then_reaches_no_broker(misled):
    status, results, advice = doctor("--bootstrap", f"{misled.wrong_port},{misled.wrong_host}")

    assert (status, results["Bootstrap"], results["Broker 2"]) == (1, "ok", "connection refused")
    assert "set 'advertised.listeners' to the first port of the range that is open" in advice
    assert f"The gateway at {misled.wrong_host} sends its clients to localhost." in advice


def test_an_operator_is_told_each_setting_that_is_wrong(misled):
    status, results, advice = doctor("--dir", misled.cluster.directory)

    assert status == 1
    assert {subject for subject, result in results.items() if result == "connection refused"} == {
        "Node 2",
        "Node 2, record lane",
        *(f"Node 2, {name}, {port}" for name in ("PORT", "HOST") for port in ("bootstrap", "broker 1", "broker 2")),
    }
    assert "Set 'advertised.internal.listener' of node 2" in advice
    assert "Give PLAINTEXT in 'listeners' of node 1 at least 3 ports." in advice
    assert "Clients here can use the listener PLAINTEXT. If they are meant to use HOST, PORT too" in advice


def test_a_wrong_secret_and_a_port_of_the_wrong_kind_are_named(misled):
    internal, kafka = misled.cluster.processes[0].setting("internal.listener"), misled.cluster.bootstrap
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        voters = f"1@{internal},2@{kafka},3@127.0.0.1:{closed.getsockname()[1]}"
        status, results, advice = doctor(f"--set=controller.quorum.voters={voters}", "--set=cluster.secret=guess")

    assert status == 1
    assert results == {
        "Voter 1": "it has another cluster secret",
        "Voter 2": "what listens there is not a controller",
        "Voter 3": "connection refused",
    }
    assert "Set 'cluster.secret'" in advice
    assert "'controller.quorum.voters'" in advice
    fault = "what listens there does not speak Kafka's protocol, or asks for TLS or SASL"
    assert doctor("--bootstrap", internal)[1] == {"Bootstrap": fault}


def test_a_malformed_address_is_refused():
    assert misuse_of("doctor", "--bootstrap", "gateway").endswith("'gateway' is not of the form HOST:PORT.")


def test_a_restore_that_waits_is_not_taken_for_a_quorum_without_a_leader(tmp_path):
    file, directory = tmp_path / "backup", tmp_path / "data"
    with Headrace(directory):
        output_of("metadata", "backup", file, "--dir", directory)
    address = f"127.0.0.1:{pick_ports(3)}"
    settings = [f"--set=controller.quorum.voters=101@{address}", "--set=cluster.secret=shared"]
    own = [*settings, "--set=node.id=101", f"--set=internal.listener={address}", f"--set=log.dirs={tmp_path}/voter"]
    output_of("metadata", "restore", file, *own)

    with subprocess.Popen([sys.executable, "-m", "headrace", "run", "controller", *own]) as voter:
        try:
            wait_until(lambda: "waits for" in headrace("metadata", "status", *settings)[1], "the voter to lead")
            status, output, _ = headrace("doctor", *settings)
        finally:
            voter.terminate()

    assert (status, "it is being restored" in output, "no leader" in output) == (1, True, False)
    assert "`headrace metadata status`" in output
