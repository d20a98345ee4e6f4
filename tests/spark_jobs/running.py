"""Runs Spark jobs as a user does, and reads what they leave without Spark."""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyarrow.parquet
import pyspark

from benchmarks.testbed import wait_until
from headrace.local.ports import HOST, pick_ports

QUICK = {"spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1", "spark.sql.codegen.wholeStage": "false"}
"""Compiling well would take longer than these little jobs do."""
QUICK_OPTIONS = [word for key, value in QUICK.items() for word in ("--conf", f"{key}={value}")]
SPARK_HOME = Path(pyspark.__file__).parent
VARIABLES = {"SPARK_LOCAL_IP": HOST, "SPARK_HOME": str(SPARK_HOME), "PYSPARK_PYTHON": sys.executable}


def command_of(*arguments):
    return [sys.executable, "-m", "headrace", *map(str, arguments), *QUICK_OPTIONS]


def run(command, status=0):
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | VARIABLES)
    assert done.returncode == status, done.stderr[-5000:]
    return done


def rows(directory):
    return pyarrow.parquet.read_table(directory).to_pylist()


@contextmanager
def standalone_cluster(directory):
    """A master with two workers of one core each. Returns its URL."""
    port, log = pick_ports(4), directory / "spark.log"
    with ExitStack() as stack:

        def start(program, *arguments):
            command = [
                SPARK_HOME / "bin/spark-class",
                f"org.apache.spark.deploy.{program}",
                "--host",
                HOST,
                *map(str, arguments),
            ]
            variables = (
                os.environ
                | VARIABLES
                | {"SPARK_DAEMON_JAVA_OPTS": "-XX:TieredStopAtLevel=1 -Dspark.master.rest.enabled=false"}
            )
            output = stack.enter_context(log.open("ab"))
            stack.callback(
                stack.enter_context(subprocess.Popen(command, stdout=output, stderr=output, env=variables)).terminate
            )

        start("master.Master", "--port", port, "--webui-port", port + 1)
        wait_until(lambda: "elected leader" in log.read_text(), "Spark's master")
        for number in range(2):
            own = "--webui-port", port + 2 + number, "--work-dir", directory / f"worker-{number}"
            start("worker.Worker", "--cores", 1, "--memory", "1g", *own, f"spark://{HOST}:{port}")
        wait_until(lambda: log.read_text().count("Successfully registered") == 2, "Spark's workers")
        yield f"spark://{HOST}:{port}"
