from functools import partial

from gateway.sends import Sends


def test_sends_are_made_in_fours_and_not_once_their_turn_has_ended():
    sends, made = Sends(), []

    def answer(clients):
        for each in clients:
            sends.add(partial(made.append, each))
            sends.make_if_enough()

    answer("abcdefg")
    assert made == list("abcd")

    sends.forget()
    answer("hijk")
    assert made == list("abcdhijk")
