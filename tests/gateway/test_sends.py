import asyncio
from functools import partial

from gateway.sends import Sender, Sends


def answer(clients):
    """Returns what was done within the turn, and what at its end. Sending is in lower case, and resuming in upper."""
    done = []
    senders = {each: Sender(partial(done.append, each), partial(done.append, each.upper())) for each in clients}

    async def take_turn():
        sends = Sends()
        for each in clients:
            sends.add(senders[each])
            sends.make_if_enough()
        early = len(done)
        await asyncio.sleep(0)
        return "".join(done[:early]), "".join(done[early:])

    return asyncio.run(take_turn())


def test_sends_are_made_in_fours_and_at_the_end_of_the_turn_before_anybody_resumes():
    assert answer("abcdef") == ("abcd", "abcdefABCDEF")


def test_responses_to_one_client_leave_together():
    assert answer("aaaaba") == ("", "abAB")


async def test_the_sends_of_a_turn_that_has_ended_do_not_count_in_the_next():
    sends, sent = Sends(), []
    for turn in "abcdefg", "hijk":
        await asyncio.sleep(0)
        sent.clear()
        for each in turn:
            sends.add(Sender(partial(sent.append, each), lambda: None))
            sends.make_if_enough()
        assert sent == list(turn[:4])
