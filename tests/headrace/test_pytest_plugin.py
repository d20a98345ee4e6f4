"""The plugin, in pytest runs of their own. `test_package.py` shows that an install registers it."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from benchmarks.testbed import wait_until
from benchmarks.testbed.processes import is_alive

pytest_plugins = ["pytester"]

DOCS = Path(__file__).parents[2] / "docs/pytest.md"
OPTIONS = ["-p", "headrace.pytest_plugin", "--strict-markers"]
NOTES = """
import os, pathlib, psutil, socket

def note(cluster):
    pids = [each.pid for each in psutil.Process().children(recursive=True)]
    pathlib.Path(f"{os.getpid()}.draft").write_text(" ".join(map(str, [cluster.directory, *pids])))
    os.rename(f"{os.getpid()}.draft", f"{cluster.bootstrap}.note")

def provoke_a_warning(cluster, frame_bytes):
    with socket.create_connection(cluster.bootstrap.split(":")) as connection:
        connection.sendall(frame_bytes.to_bytes(4))
        assert connection.recv(1) == b""
"""


@pytest.fixture
def project(pytester, monkeypatch):
    """An application whose tests can `note` a cluster's directory and processes, and make it log a number."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile(notes=NOTES)
    return pytester


def noted(project):
    """The directories, and those of the processes that are alive."""
    notes = [file.read_text().split() for file in project.path.glob("*.note")]
    pids = {int(pid) for _, *pids in notes for pid in pids}
    assert pids
    alive = [each for each in psutil.process_iter() if each.pid in pids and is_alive(each)]
    return [Path(directory) for directory, *_ in notes], alive


def assert_nothing_is_left(project, clusters):
    directories, alive = noted(project)
    assert ([each.parent.exists() for each in directories], alive) == ([False] * clusters, [])


def test_the_documented_examples_pass(project):
    examples = re.findall(r"```python\n(.*?)```", DOCS.read_text(), re.DOTALL)
    project.makepyfile(**{f"test_example_{index}": example for index, example in enumerate(examples)})

    project.runpytest_subprocess(*OPTIONS, "-W", "error").assert_outcomes(passed=2)


def test_a_project_without_clusters_imports_only_the_plugin(project):
    project.makepyfile("""
        import sys

        def test_modules():
            ours = [name for name in sys.modules if name.startswith(("headrace", "psutil", "confluent_kafka"))]
            assert sorted(ours) == ["headrace", "headrace.pytest_plugin"]
    """)

    project.runpytest_subprocess(*OPTIONS).assert_outcomes(passed=1)


def test_failed_tests_show_their_own_log_and_leave_nothing_behind(project):
    project.makepyfile("""
        from notes import note, provoke_a_warning

        def test_first(headrace_shared_cluster):
            provoke_a_warning(headrace_shared_cluster, 1111111111)

        def test_shared(headrace_shared_cluster):
            note(headrace_shared_cluster)
            provoke_a_warning(headrace_shared_cluster, 2000000002)
            headrace_shared_cluster.kill_broker(1)

        def test_paused(headrace_cluster):
            note(headrace_cluster)
            headrace_cluster.pause_broker(1)
            assert False
    """)

    result = project.runpytest_subprocess(*OPTIONS, "-rP")

    result.assert_outcomes(passed=1, failed=2)
    result.stdout.fnmatch_lines(
        [
            "E *ClusterError: Other tests need the shared cluster's broker.*",
            "*- Captured log of headrace_shared_cluster -*",
            "* WARNING node 1: *2000000002*",
            "*_ test_paused _*",
            "*- Captured log of headrace_cluster -*",
            "* INFO node 1: * is live*",
        ]
    )
    result.stdout.no_fnmatch_line("* WARNING node 1: *1111111111*")
    assert_nothing_is_left(project, clusters=2)


def test_the_application_and_the_brokers_keep_their_modules_and_variables_apart(project, monkeypatch):
    monkeypatch.setenv("HEADRACE_URL", "not a setting")
    project.makepyfile(gateway="OWNER = 'application'")
    project.makepyfile("""
        import sys
        import pytest
        import gateway

        pytestmark = pytest.mark.headrace_cluster(brokers=2, settings={"num.partitions": 4, "log.retention.ms": 1})

        @pytest.mark.headrace_cluster(brokers=1, settings={"log.retention.ms": 12345})
        def test_the_closest_marker_wins(headrace_cluster):
            from headrace.clients.topics import TopicClient

            topic = headrace_cluster.create_topic()
            client = TopicClient(headrace_cluster.bootstrap)
            assert [each.leader for each in client.describe(topic)] == [1, 1, 1, 1]
            assert client.settings(topic)["retention.ms"] == ("12345", False)
            assert gateway.OWNER == "application" and "headrace_core" not in sys.modules
    """)

    project.runpytest_subprocess(*OPTIONS).assert_outcomes(passed=1)


def test_a_bad_marker_is_explained_without_a_traceback(project):
    project.makepyfile("""
        import pytest

        shaped = pytest.mark.headrace_cluster
        MARKERS = shaped(3), shaped(broker=3), shaped(brokers=0), shaped(settings={"num.partition": 3})

        @pytest.mark.parametrize("_", [pytest.param(None, marks=each) for each in MARKERS])
        def test_own(headrace_cluster, _): ...

        @shaped(brokers=3)
        def test_shared(headrace_shared_cluster): ...
    """)

    result = project.runpytest_subprocess(*OPTIONS)

    result.assert_outcomes(errors=5)
    result.stdout.fnmatch_lines(
        [
            "Cannot start Headrace: The marker * takes the keywords `brokers` and `settings`, not (3).",
            "Cannot start Headrace: The marker *, not (broker=3).",
            "Cannot start Headrace: `brokers` must be from 1 to 32, not 0.",
            "Headrace has no setting 'num.partition'; the nearest is 'num.partitions'.",
            "The marker `headrace_cluster` shapes only the fixture of that name, not the shared one.",
        ]
    )
    result.stdout.no_fnmatch_line("*pytest_plugin.py*")


def test_each_xdist_worker_has_its_own_shared_cluster_and_reports_its_log(project):
    project.makepyfile("""
        from notes import note

        def test_fails(headrace_shared_cluster):
            note(headrace_shared_cluster)
            assert headrace_shared_cluster.create_topic("orders") == "refunds"
    """)

    result = project.runpytest_subprocess(*OPTIONS, "-p", "xdist.plugin", "--dist", "each", "--tx", "2*popen")

    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(["E *'orders' == 'refunds'", "* INFO node 1: * is live*"] * 2)
    assert_nothing_is_left(project, clusters=2)


@pytest.fixture
def hanging_run(project):
    """A run whose test waits for ever, with one broker paused and one running."""
    project.makepyfile("""
        import signal, time
        import pytest
        from notes import note

        @pytest.mark.headrace_cluster(brokers=2)
        def test_hangs(headrace_cluster):
            signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
            headrace_cluster.pause_broker(2)
            note(headrace_cluster)
            while True:
                time.sleep(0.1)
    """)
    command = [sys.executable, "-m", "pytest", *OPTIONS]
    with project.popen(command, stdin=subprocess.DEVNULL, process_group=0) as run:
        try:
            wait_until(lambda: any(project.path.glob("*.note")), "the cluster to start")
            assert len(noted(project)[1]) >= 3
            yield run
        finally:
            run.kill()


def test_ctrl_c_leaves_nothing_behind(project, hanging_run):
    os.killpg(hanging_run.pid, signal.SIGINT)

    assert hanging_run.wait() == pytest.ExitCode.INTERRUPTED
    assert_nothing_is_left(project, clusters=1)


def test_a_killed_pytest_leaves_no_process(project, hanging_run):
    hanging_run.kill()

    wait_until(lambda: not noted(project)[1], "the cluster's processes to end")
    (directory,) = noted(project)[0]
    shutil.rmtree(directory.parent)
