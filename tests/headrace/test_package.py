"""The distribution, installed outside the checkout. It is built from the last commit."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.wire import PartitionWire, Wire

pytestmark = [pytest.mark.package, pytest.mark.timeout(900)]

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")
APPLICATION_TEST = """
import pytest

@pytest.mark.headrace_cluster(settings={"num.partitions": 2})
def test_a_topic_outlives_a_restart(headrace_cluster):
    topic = headrace_cluster.create_topic()
    headrace_cluster.restart_broker(1)
    assert headrace_cluster.leader(topic, 1) == 1
"""


def install(source, environment, **variables):
    subprocess.run([UV, "venv", "-q", "-p", sys.executable, environment], check=True)
    command = [UV, "pip", "install", "-q", "-p", environment, "-c", ROOT / "requirements.txt", source]
    subprocess.run([*command, "--reinstall-package", "headrace"], check=True, env=os.environ | variables)


def without_the_checkout():
    return {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}


def check_that_pytest_finds_the_fixtures(environment, directory):
    """With pytest alone beside the package, so that an undeclared dependency shows."""
    subprocess.run(
        [UV, "pip", "install", "-q", "-p", environment, "-c", ROOT / "requirements.txt", "pytest"], check=True
    )
    directory.mkdir()
    (directory / "test_application.py").write_text(APPLICATION_TEST)
    command = [environment / "bin" / "pytest", "--strict-markers"]
    run = subprocess.run(command, cwd=directory, env=without_the_checkout(), capture_output=True, text=True)
    assert "1 passed" in run.stdout, run.stdout + run.stderr


def log_of_a_first_record(environment, directory):
    command = [environment / "bin" / "headrace", "up", "--port", "0"]
    clean = without_the_checkout()
    with subprocess.Popen(command, cwd=directory, env=clean, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as up:
        try:
            assert up.stdout.readline().startswith(b"ready"), up.stderr.read()
            bootstrap = json.loads((directory / "headrace-data" / "cluster.json").read_text())["bootstrap"]
            with Wire(bootstrap) as wire:
                wire.create("orders")
            with PartitionWire(bootstrap, "orders") as partition:
                partition.write(b"first", codec="zstd")
                assert partition.values()[-1] == b"first"
        finally:
            up.terminate()
        log = up.stderr.read().decode()
    assert up.returncode == 0
    return log


def test_a_wheel_runs_compiled_until_a_source_is_edited(tmp_path):
    subprocess.run(["git", "clone", "-q", ROOT, tmp_path / "clone"], check=True)
    subprocess.run([UV, "build", "-q", "-p", sys.executable, "-o", tmp_path / "dist", tmp_path / "clone"], check=True)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    install(wheel, tmp_path / "venv")

    assert "uncompiled" not in log_of_a_first_record(tmp_path / "venv", tmp_path)
    check_that_pytest_finds_the_fixtures(tmp_path / "venv", tmp_path / "application")

    (source,) = (tmp_path / "venv").glob("lib/*/site-packages/headrace_core/records/walk.py")
    edited = source.read_text() + "\nimport sys; print('the edit runs', file=sys.stderr)\n"
    source.unlink()  # It is a link into the installer's cache.
    source.write_text(edited)
    log = log_of_a_first_record(tmp_path / "venv", tmp_path)
    assert "the edit runs" in log
    assert "headrace_core/records/walk.py has changed" in log


def test_a_git_url_installs_and_runs_without_a_c_compiler(tmp_path):
    install(f"git+file://{ROOT}", tmp_path / "venv", CC="/bin/false", UV_CACHE_DIR=str(tmp_path / "cache"))

    assert "takes a C compiler" in log_of_a_first_record(tmp_path / "venv", tmp_path)
