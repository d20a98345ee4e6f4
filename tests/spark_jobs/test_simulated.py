from dataclasses import fields

import pytest

from benchmarks.chronicle import JournalWriter
from headrace_core.generated.history_pb2 import ReadHistoryRequest
from headrace_core.rpc.methods import READ_HISTORY
from spark_jobs.audit import checks
from spark_jobs.audit.state import state_at
from tests.simulation.machines import address_of
from tests.simulation.seeds import run_seed
from tests.spark_jobs.states import assert_same
from tests.spark_jobs.test_findings import tables_of


async def history_of(cluster):
    image, entries = cluster.image, []
    while len(entries) <= image.offset:
        request = ReadHistoryRequest(offset=len(entries))
        entries += (await cluster.transport.call(address_of(min(cluster.voters)), READ_HISTORY, request, 5000)).entries
    return image, entries[: image.offset + 1]


@pytest.mark.timeout(600)
@pytest.mark.parametrize("seed", [1, *(pytest.param(each, marks=pytest.mark.lengthy) for each in (5, 7))])
def test_a_simulated_history_passes_the_checks_and_adds_up_to_the_image(spark, tmp_path, seed):
    image, entries = run_seed(seed, afterwards=history_of)
    JournalWriter(tmp_path).add(entries)

    tables = tables_of(spark, tmp_path)

    state = state_at(tables, image.offset)
    assert_same({each.name: getattr(state, each.name).toArrow().to_pylist() for each in fields(state)}, image)
    assert checks.check_all(tables).collect() == []
