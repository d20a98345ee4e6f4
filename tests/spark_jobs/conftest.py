"""`make test-spark` runs these. They need the extra `spark`, and minutes."""

import pytest

from spark_jobs.session import spark_session
from spark_jobs.source import MetadataLogSource
from tests.spark_jobs.running import QUICK


@pytest.fixture(scope="session")
def spark():
    with spark_session("tests", None, QUICK | {"spark.sql.shuffle.partitions": "2"}) as spark:
        spark.dataSource.register(MetadataLogSource)
        yield spark
