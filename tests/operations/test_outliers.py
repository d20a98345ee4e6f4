from operations.monitor.outliers import Check, Outliers

WELL = {1: 0.002, 2: 0.003, 3: 0.002}


class Watched:
    def __init__(self):
        self.outliers, self.demoted = Outliers(), set()

    def checks_until_a_verdict(self, delays_s, at_most=2000):
        for count in range(1, at_most + 1):
            verdicts = list(self.outliers.judge(delays_s, self.demoted, 0.1))
            for each in verdicts:
                self.demoted ^= {each.broker_id}
                if each.is_outlier:
                    self.outliers.note_demoted(each.broker_id)
            if verdicts:
                return count
        return None


def test_a_slow_broker_is_demoted_and_each_relapse_doubles_its_time_to_recover():
    watched = Watched()

    assert watched.checks_until_a_verdict(WELL | {2: 0.15}) == 10
    assert watched.demoted == {2}
    assert watched.checks_until_a_verdict(WELL | {2: 0.08}) is None
    assert 30 < watched.checks_until_a_verdict(WELL) <= 35  # The median takes a few to fall.
    watched.checks_until_a_verdict(WELL | {2: 0.15})

    assert 60 < watched.checks_until_a_verdict(WELL) <= 65
    assert watched.demoted == set()


def test_a_pause_a_small_delay_and_a_load_on_all_demote_nobody():
    watched = Watched()

    for delays_s, checks in (WELL, 10), (WELL | {1: 2.5}, 4), (WELL, 10), (WELL | {1: 0.09}, 50):
        assert watched.checks_until_a_verdict(delays_s, checks) is None
    assert watched.checks_until_a_verdict({1: 0.9, 2: 0.4, 3: 0.5}) is None


def test_only_a_minority_is_demoted_and_never_a_lone_broker():
    watched = Watched()

    watched.checks_until_a_verdict({1: 0.01, 2: 0.01, 3: 1, 4: 2})

    assert watched.checks_until_a_verdict({1: 0.01, 2: 0.01, 3: 1, 4: 2}) is None
    assert watched.demoted == {4}
    assert Watched().checks_until_a_verdict({1: 2}) is None


def test_a_busy_monitor_does_not_blame_its_one_peer_for_the_time_of_its_own_calls():
    own, peer, distant = Check(call_s=0, stall_s=0.06), Check(call_s=0.24, stall_s=0.002), Check(0.6, 0.002)

    assert Watched().checks_until_a_verdict({1: own.delay_s(0.06), 2: peer.delay_s(0.06)}, 50) is None
    assert Watched().checks_until_a_verdict({1: own.delay_s(0.06), 2: distant.delay_s(0.06)}) == 10
