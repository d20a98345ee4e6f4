"""`headrace run`, one process at a time, as containers do it."""

import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from benchmarks.testbed import Headrace, wait_until
from headrace.local.ports import pick_ports
from headrace_core.roles import Role
from tests.commands import refusal_of
from tests.wire import Wire, error_of


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with Headrace(tmp_path_factory.mktemp("host") / "data") as cluster:
        yield cluster


@pytest.fixture
def joining(host, tmp_path):
    """The arguments of a process that joins `host`."""

    def arguments(roles, **overrides):
        port = pick_ports(11)
        settings = {
            "node.id": 7,
            "log.dirs": tmp_path,
            "internal.listener": f"127.0.0.1:{port}",
            "listeners": f"PLAINTEXT://127.0.0.1:{port + 3}",
            "controller.quorum.voters": host.processes[0].setting("controller.quorum.voters"),
            "cluster.secret.file": host.directory / "secret",
        } | {key.replace("_", "."): value for key, value in overrides.items()}
        return ["run", roles, *(f"--set={key}={value}" for key, value in settings.items() if value is not None)]

    return arguments


@contextmanager
def running(arguments):
    with subprocess.Popen([sys.executable, "-m", "headrace", *arguments], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline().startswith(b"ready")
            yield
        finally:
            process.terminate()
    assert process.returncode == 0


def test_a_broker_joins_and_leaves_a_running_cluster(host, joining):
    with Wire(host.bootstrap) as wire:
        with running(joining("data-plane,gateway")):
            assert wire.addresses().keys() == {1, 7}
            assert "Node 7 is running already" in refusal_of(*joining("gateway", broker_session_timeout_ms=1000))

        wait_until(lambda: wire.addresses().keys() == {1}, "the broker to be fenced")


def test_a_process_says_in_json_that_it_is_ready(joining):
    command = [sys.executable, "-m", "headrace", "node", *joining("txn-coordinator", node_id=8), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        line = process.stdout.readline()
        process.terminate()

    assert json.loads(line) == {"node_id": 8, "roles": ["txn-coordinator"]}


def test_a_wrong_secret_stops_the_start(joining):
    sentence = refusal_of(*joining("data-plane", cluster_secret_file=None, cluster_secret="guess"))

    assert sentence.endswith("has another cluster secret.")


def test_a_process_says_what_it_lacks(joining):
    assert "set 'cluster.secret'" in refusal_of(*joining("gateway", cluster_secret_file=None))
    assert "needs 'controller.quorum.voters'" in refusal_of(*joining("gateway", controller_quorum_voters=None))
    assert "must be in 'controller.quorum.voters'" in refusal_of(*joining("controller"))
    assert "There is no role 'broker'" in refusal_of(*joining("broker"))


def test_five_voters_outlive_any_two(tmp_path):
    first = pick_ports(18)
    addresses = {number: f"127.0.0.1:{first + 3 * number}" for number in range(5)}
    shared = ["--set=cluster.secret=shared", f"--set=listeners=PLAINTEXT://127.0.0.1:{first + 15}-{first + 17}"]
    shared.append("--set=controller.quorum.voters=" + ",".join(f"{key}@{value}" for key, value in addresses.items()))
    with ExitStack() as stack:
        voters = []
        for number, address in addresses.items():
            own = [
                f"--set=node.id={number}",
                f"--set=internal.listener={address}",
                f"--set=log.dirs={tmp_path}/{number}",
            ]
            command = [sys.executable, "-m", "headrace", "run", "controller" if number else ",".join(Role)]
            voters.append(stack.enter_context(subprocess.Popen([*command, *shared, *own], stdout=subprocess.PIPE)))
            stack.callback(voters[-1].kill)
        assert all(voter.stdout.readline().startswith(b"ready") for voter in voters)

        for voter in voters[3:]:
            voter.kill()

        with Wire(f"127.0.0.1:{first + 15}") as wire:
            assert error_of(wire.create("orders")) == "NONE"
