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


def install(source, environment, **variables):
    subprocess.run([UV, "venv", "-q", "-p", sys.executable, environment], check=True)
    command = [UV, "pip", "install", "-q", "-p", environment, "-c", ROOT / "requirements.txt", source]
    subprocess.run([*command, "--reinstall-package", "headrace"], check=True, env=os.environ | variables)


def log_of_a_first_record(environment, directory):
    command = [environment / "bin" / "headrace", "up", "--port", "0"]
    clean = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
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
