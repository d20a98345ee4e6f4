from benchmarks.load import Server
from benchmarks.method import alternate, warm_up
from benchmarks.samples import Sample
from benchmarks.workloads import WORKLOADS

SERVERS = [Server("k", bootstrap="", pids=[]), Server("h", bootstrap="", pids=[])]


class ScriptedLoad:
    """Answers each round with the next CPU time of that server, and notes the order of the rounds."""

    def __init__(self, **cpu_by_server):
        self._cpu_by_server = {name: iter(script) for name, script in cpu_by_server.items()}
        self.order = ""

    def run_round(self, workload, server):
        self.order += server.name
        return Sample(workload.records, elapsed_s=1, server_cpu_s=next(self._cpu_by_server[server.name]))


def test_each_server_warms_for_as_long_as_it_needs():
    load = ScriptedLoad(k=[9, 8, 9, 7, 8, 8, 8], h=[3, 3, 3, 3])

    warm_up(load, WORKLOADS["bulk"], SERVERS)

    assert load.order == "khkhkhkhkkk"


def test_measured_rounds_alternate_between_the_servers():
    load = ScriptedLoad(k=[1, 2, 3], h=[4, 5, 6])

    samples = alternate(load, WORKLOADS["bulk"], SERVERS, rounds=3)

    assert load.order == "khkhkh"
    assert [[sample.server_cpu_s for sample in own] for own in samples] == [[1, 2, 3], [4, 5, 6]]
