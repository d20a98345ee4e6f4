import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from benchmarks.testbed import Headrace, wait_until
from tests.commands import refusal_of
from tests.wire import PartitionWire, Wire

ALL_ROLES = ("controller", "data-plane", "group-coordinator", "txn-coordinator", "gateway", "operations")


def test_one_process_runs_every_role(cluster):
    (process,) = cluster.processes

    assert (process.roles, process.broker_id, [process.pid]) == (ALL_ROLES, 1, cluster.pids)
    assert "uncompiled" not in cluster.log_text()


def test_separate_gives_each_role_its_processes(shared_clusters):
    processes = shared_clusters("separate").processes

    assert [(each.roles, each.broker_id) for each in processes] == [
        *[(("controller",), None)] * 3,
        *[(("data-plane",), broker_id) for broker_id in (1, 2, 3)],
        *[(("group-coordinator",), None)] * 2,
        *[(("txn-coordinator",), None)] * 2,
        *[(("gateway",), None)] * 2,
        (("operations",), None),
    ]
    assert len({each.pid for each in processes}) == 13


def test_the_secret_is_private_and_on_no_command_line(shared_clusters):
    cluster = shared_clusters("separate")
    secret = cluster.directory / "secret"

    assert secret.stat().st_mode & 0o077 == 0
    assert secret.read_text() not in (cluster.directory / "cluster.json").read_text()


def test_three_combined_brokers_keep_their_ports_and_records_across_a_restart(tmp_path):
    cluster = Headrace(tmp_path / "data", brokers=3, settings={"num.partitions": 3})
    with cluster, Wire(cluster.bootstrap) as wire:
        assert [(each.roles, each.broker_id) for each in cluster.processes] == [(ALL_ROLES, n) for n in (1, 2, 3)]
        assert {each.leader_id for each in wire.describe("orders", auto_create=True).partitions} == {1, 2, 3}
        for index in range(3):
            with PartitionWire(cluster.bootstrap, "orders", index) as partition:
                partition.write(b"%d" % index)
        bootstrap = cluster.bootstrap

    with cluster:
        assert cluster.bootstrap == bootstrap
        for index in range(3):
            with PartitionWire(bootstrap, "orders", index) as partition:
                assert partition.values() == [b"%d" % index]
    assert "Traceback" not in cluster.log_text()


def test_a_dead_process_is_started_again_by_its_command(tmp_path):
    with Headrace(tmp_path / "data") as cluster:
        with Wire(cluster.bootstrap) as wire:
            wire.create("orders")
        cluster.kill("node-1")

        cluster.restart("node-1")

        wait_until(lambda: cluster.log_text().count("is live") == 2, "the process to serve")
        with Wire(cluster.bootstrap) as wire:
            assert wire.describe("orders").partitions[0].leader_id == 1


@pytest.mark.parametrize("brokers", ["1", "2"])
def test_ctrl_c_stops_every_process_cleanly(tmp_path, brokers):
    command = [sys.executable, "-m", "headrace", "up", "--port", "0", "--brokers", brokers]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, process_group=0) as up:
        assert up.stdout.readline().startswith(b"ready")
        listed = json.loads((tmp_path / "headrace-data" / "cluster.json").read_text())["processes"]

        os.killpg(up.pid, signal.SIGINT)

        assert up.communicate()[1].count(b"Stopped.") == len(listed)
        assert up.returncode == 0
    assert not any(psutil.pid_exists(each["pid"]) for each in listed)


@pytest.mark.parametrize("shape", [[], ["--brokers", "3", "--separate"]])
def test_a_port_in_use_stops_the_start(tmp_path, shape):
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        port = squatter.getsockname()[1]

        sentence = refusal_of("up", "--dir", tmp_path, "--port", port, *shape)

    assert sentence == f"Cannot listen on 127.0.0.1:{port}: the port is in use."


def test_a_locked_directory_stops_the_start_and_leaves_its_cluster_alone(cluster):
    sentence = refusal_of("up", "--dir", cluster.directory, "--port", 0)

    assert sentence == f"The directory {cluster.directory} is locked by another Headrace process."
    assert (cluster.directory / "cluster.json").exists()


def test_a_directory_that_does_not_fit_stops_the_start(tmp_path):
    ours, theirs = Headrace(tmp_path / "ours", brokers=2), Headrace(tmp_path / "theirs", brokers=2)
    with ours, theirs:
        pass
    up = ("up", "--dir", ours.directory, "--port", 0)

    assert "another shape: start it with --brokers 2, or give another --dir." in refusal_of(*up)
    assert "start that with `headrace up`" in refusal_of(
        "run", ",".join(ALL_ROLES), "--set", f"log.dirs={ours.directory}"
    )

    shutil.copy(theirs.directory / "node-2" / "identity.json", ours.directory / "node-2")
    assert "node-2 belongs to cluster" in refusal_of(*up, "--brokers", 2)

    identity = ours.directory / "node-2" / "identity.json"
    identity.write_text('{"format_version": 2}')
    assert refusal_of(*up, "--brokers", 2) == f"{identity} has format version 2, and this Headrace reads 1."


def test_a_setting_that_up_chooses_is_refused(tmp_path):
    assert "chooses 'node.id' itself" in refusal_of("up", "--dir", tmp_path, "--set", "node.id=4")


def test_a_missing_secret_file_is_named_once(tmp_path):
    sentence = refusal_of("up", "--dir", tmp_path, "--port", 0, "--brokers", 3, "--set", "cluster.secret.file=/absent")

    assert sentence == "Cannot read /absent: No such file or directory."
