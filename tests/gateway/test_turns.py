import asyncio
from collections import Counter

from gateway.turns import Taker, Turns


class Client:
    """Starts its requests as a connection does, and notes its name for each."""

    def __init__(self, turns, started, name, cost_s):
        self._turns, self._started, self._name, self._cost_s = turns, started, name, cost_s
        self._taker, self._requests = Taker(self.send), 0

    def send(self, requests=0):
        self._requests += requests
        while self._requests and self._turns.admits(self._taker):
            self._requests -= 1
            self._turns.charge(self._taker, self._cost_s)
            self._started.append(self._name)


async def until_started(started, count):
    for _ in range(count):
        if len(started) < count:
            await asyncio.sleep(0)
    assert len(started) >= count


async def test_a_modest_client_overtakes_a_flood():
    turns, started = Turns(weigh_s=float), []
    for _ in range(200):
        Client(turns, started, "flood", 0.001).send(5)
    await until_started(started, 450)
    before = len(started)

    Client(turns, started, "modest", 0.0001).send(1)

    await until_started(started, 1001)
    assert started.index("modest") - before <= 1


async def test_busy_clients_get_equal_time_and_the_loop_runs_between_slices():
    turns, started = Turns(weigh_s=float), []
    Client(turns, started, "costly", 0.001).send(1000)
    Client(turns, started, "cheap", 0.0001).send(1000)
    assert started == ["costly"]

    await until_started(started, 550)

    counts = Counter(started)
    assert 9 < counts["cheap"] / counts["costly"] < 11


async def test_nobody_queues_while_each_turn_of_the_loop_takes_less_than_half_a_slice():
    turns, started = Turns(weigh_s=float), []
    client = Client(turns, started, "modest", 0.0001)

    for turn in range(1, 20):
        client.send(4)
        assert len(started) == 4 * turn
        await asyncio.sleep(0)
