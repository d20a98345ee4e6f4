from benchmarks.report import Comparison, tables
from benchmarks.samples import Sample
from benchmarks.variants import VARIANTS
from benchmarks.workloads import WORKLOADS


def rows(text):
    lines = text.replace("\N{MULTIPLICATION SIGN}", "x").splitlines()
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines if line.startswith("|")][2:]


def test_a_row_has_both_medians_and_the_ratio_with_its_range():
    kafka = [Sample(1_000_000, elapsed_s, server_cpu_s=2) for elapsed_s in (2, 2, 4)]
    headrace = [Sample(1_000_000, elapsed_s=1, server_cpu_s=cpu_s) for cpu_s in (0.5, 1, 0.6)]

    assert rows(tables([Comparison(VARIANTS["up"], WORKLOADS["bulk"], kafka, headrace)])) == [
        ["bulk", "500 MB/s", "1,000 MB/s", "2.00x (2.00 to 4.00)", "2.00 µs", "0.600 µs", "0.30x (0.25 to 0.50)"]
    ]


def test_latency_has_a_row_for_the_median_and_one_for_the_tail():
    kafka = [Sample(100, elapsed_s=1, server_cpu_s=0.04, latencies_ms=[0.5] * 98 + [2, 50])]
    headrace = [Sample(100, elapsed_s=1, server_cpu_s=0.02, latencies_ms=[0.25] * 98 + [3, 50])]

    assert rows(tables([Comparison(VARIANTS["up"], WORKLOADS["latency"], kafka, headrace)])) == [
        ["latency p50", "0.500 ms", "0.250 ms", "0.50x (0.50 to 0.50)", "400 µs", "200 µs", "0.50x (0.50 to 0.50)"],
        ["latency p99", "2.00 ms", "3.00 ms", "1.50x (1.50 to 1.50)", "", "", ""],
    ]


def test_transactions_are_counted_and_costed_whole():
    kafka, headrace = [Sample(800, elapsed_s=8, server_cpu_s=2)], [Sample(800, elapsed_s=1, server_cpu_s=0.4)]

    assert rows(tables([Comparison(VARIANTS["replicated"], WORKLOADS["txn1"], kafka, headrace)])) == [
        ["txn1", "10.0 txn/s", "80.0 txn/s", "8.00x (8.00 to 8.00)", "25.0 ms", "5.00 ms", "0.20x (0.20 to 0.20)"]
    ]


def test_each_variant_has_a_table_under_its_command():
    samples = [Sample(100, elapsed_s=1, server_cpu_s=1)]

    text = tables([Comparison(VARIANTS[name], WORKLOADS["chatty"], samples, samples) for name in ("up", "grpc")])

    assert [line for line in text.splitlines() if line.startswith("`")] == [
        "`headrace up`, replication factor 1:",
        "`headrace up --brokers 3 --separate --set record.transport=grpc`, replication factor 1:",
    ]
