"""These tests need an engine and the wheels, so `make test-containers` runs them and `make test` does not."""

import pytest

from benchmarks.testbed.processes import run
from benchmarks.testbed.stand_ins import PYTHON_IMAGE, import_python, wrap_program
from benchmarks.testbed.telemetry_servers import prometheus_path
from tests.containers.deployment import DOCKER_DIRECTORY


@pytest.fixture(scope="session")
def image():
    name = "headrace-test"
    import_python()
    arguments = {"BUILD_IMAGE": PYTHON_IMAGE, "BASE_IMAGE": PYTHON_IMAGE, "PACKAGE": "--no-index headrace"}
    command = ["docker", "build", "--file", DOCKER_DIRECTORY / "Dockerfile", "--tag", name, DOCKER_DIRECTORY.parent]
    run([*command, *(f"--build-arg={key}={value}" for key, value in arguments.items())], timeout_s=600)
    return name


@pytest.fixture(scope="session")
def prometheus_image(image):
    return wrap_program(prometheus_path())
