"""Starting in any order, stopping as process 1, and the runbook's replacements."""

import pytest
from confluent_kafka import Producer

from benchmarks.testbed import Topics, wait_until
from tests.containers.deployment import BY_ROLE, PROCESSES, Deployment
from tests.faults.traffic import Traffic

pytestmark = [pytest.mark.containers, pytest.mark.timeout(600)]


@pytest.fixture
def deployment(image, tmp_path):
    """Its containers exist, and only the secret's has run."""
    with Deployment(tmp_path, {"SERVICE_IMAGE": image}) as deployment:
        deployment.compose("create")
        deployment.compose("up", "secret")
        yield deployment


def terminate(container):
    """The exit status, which is 137 if the engine had to kill it."""
    container.stop(timeout=30)
    return container.wait()["StatusCode"]


def is_waiting(deployment, name):
    return any(message.startswith("Still waiting for the quorum") for message in deployment.log(name))


def test_sigterm_stops_a_process_that_has_only_just_begun_or_that_waits_for_the_quorum(deployment):
    def start_and_terminate(container):
        container.start()
        return terminate(container)

    names = [names[0] for names in BY_ROLE.values()]
    assert deployment.each(names, start_and_terminate) == [0] * len(names)

    deployment.each(names, lambda container: container.start())
    wait_until(lambda: all(is_waiting(deployment, name) for name in names), "each to wait for the quorum")
    assert deployment.each(names, terminate) == [0] * len(names)


def test_the_controllers_may_start_last_and_every_process_stops_cleanly(deployment):
    controllers = BY_ROLE["controller"]
    others = [name for name in PROCESSES if name not in controllers]
    deployment.each(others, lambda container: container.start())
    wait_until(lambda: all(is_waiting(deployment, name) for name in others), "each to wait for the quorum")
    deployment.each(controllers, lambda container: container.start())
    deployment.up()

    Topics(deployment.bootstrap).create("latest", 1, 3, {"cleanup.policy": "compact", "segment.ms": "1"})
    producer = Producer({"bootstrap.servers": deployment.bootstrap})

    def has_a_cleaner():
        producer.produce("latest", b"value", b"key")
        producer.flush()
        return any(
            "headrace_core.children" in each[-1] for each in deployment.container("data-plane-1").top()["Processes"]
        )

    wait_until(has_a_cleaner, "the cleaner's process")
    assert {deployment.container(name).attrs["RestartCount"] for name in PROCESSES} == {0}

    deployment.compose("stop")
    assert deployment.each(PROCESSES, terminate) == [0] * len(PROCESSES)
    assert {deployment.log(name)[-1] for name in PROCESSES} == {"Stopped."}


def test_a_broker_and_a_controller_are_replaced_without_their_volumes(deployment):
    deployment.up()
    topics = Topics(deployment.bootstrap)
    topics.create("orders", 3, 3)
    with Traffic(deployment, "orders", 3) as traffic:
        for name in "data-plane-1", deployment.leading_controller():
            deployment.compose("rm", "--stop", "--force", name)
            deployment.remove_volume(name)
            traffic.flows()
            deployment.compose("up", "--wait", name)
            deployment.wait_until_healthy()

        wait_until(lambda: 1 in topics.leaders("orders"), "the new broker to lead, so that it is what gets read")
        traffic.flows()
