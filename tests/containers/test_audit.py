"""The Spark image, and the Compose profile that audits the cluster."""

import pytest

from benchmarks.testbed import Topics, wait_until
from benchmarks.testbed.processes import run
from benchmarks.testbed.stand_ins import wrap_java
from tests.containers.deployment import DOCKER_DIRECTORY, Deployment

pytestmark = [pytest.mark.audit_image, pytest.mark.timeout(1200)]


@pytest.fixture
def spark_image(image):
    name = "headrace-spark-test"
    arguments = {"SERVICE_IMAGE": image, "JAVA_IMAGE": wrap_java(), "PIP_OPTIONS": "--no-index"}
    options = [f"--build-arg={key}={value}" for key, value in arguments.items()]
    run(["docker", "build", "--tag", name, *options, DOCKER_DIRECTORY / "spark"], timeout_s=900)
    return name


def test_the_profile_audits_continuously_with_a_secret_that_only_reads(image, spark_image, tmp_path):
    variables = {"SERVICE_IMAGE": image, "SPARK_IMAGE": spark_image, "AUDIT_INTERVAL": 1, "COMPOSE_PROFILES": "audit"}
    with Deployment(tmp_path, variables) as deployment:
        deployment.up()
        audit, topics = deployment.container("audit"), Topics(deployment.bootstrap)
        wait_until(lambda: b"Writing topics" in audit.logs(), "the first audit to have read the log", timeout_s=300)

        topics.create("orders", 1, 3)
        topics.delete("orders")

        wait_until(lambda: b"Topic orders was deleted." in audit.logs(), "the finding", timeout_s=400)
        assert b"Topic orders was deleted." in audit.exec_run(["cat", "audit/report.html"]).output
        assert audit.exec_run(["cat", "/run/headrace/secret"]).exit_code != 0
        status, output = deployment.headrace("audit", "cluster", "elect")
        assert (status, "another cluster secret" in output) == (1, True)
        audit.stop(timeout=60)
        assert audit.wait()["StatusCode"] == 130
