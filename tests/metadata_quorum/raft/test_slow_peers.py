"""Elections among voters whose round trips outlast the timeouts, as when their processes are overloaded."""

import asyncio

import pytest

from metadata_quorum.raft import limits
from tests.metadata_quorum.raft.cluster import Weather, now, simulate


async def replace_leader(cluster, delay_s):
    old = await cluster.commit(b"before")
    await cluster.converge()
    cluster.weather = Weather(delay_s=delay_s)
    old.kill()
    await cluster.until(lambda: any(voter.leads for voter in cluster.voters), timeout_s=60)
    return old, await cluster.commit(b"after")


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("size", [3, 5])
@pytest.mark.parametrize("delay_s", [0.25, 0.5, 1.0])
def test_slow_voters_elect_a_leader_and_keep_it(delay_s, size, seed):
    async def story(cluster):
        _, leader = await replace_leader(cluster, delay_s)
        term = leader.node.leading_term

        await asyncio.sleep(10)

        assert leader.node.leading_term == term

    simulate(story, size, seed)


def test_a_leader_whose_election_was_slow_steps_down_as_soon_as_any_other():
    async def story(cluster):
        _, leader = await replace_leader(cluster, delay_s=1.0)
        cluster.heal()
        await asyncio.sleep(2)

        cluster.isolate(leader)
        cut_at = now()
        await cluster.until(lambda: not leader.leads)

        assert now() - cut_at < limits.LEADER_FALLBACK_S + 2 * limits.HEARTBEAT_S

    simulate(story)
