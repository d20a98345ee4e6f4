"""The procedure of a comparison: keep both clusters up, warm both, then alternate between them."""

import itertools
import os
import sys
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.load import Load, Server
from benchmarks.report import Comparison, describe
from benchmarks.samples import Sample, is_warm
from benchmarks.testbed import ApacheKafka, Headrace
from benchmarks.testbed.processes import run
from benchmarks.variants import Replication, Variant
from benchmarks.workloads import Pattern, Workload

_CHUNK_BYTES = 10_000_000
_LOG_TAIL_CHARACTERS = 10_000


@dataclass(frozen=True)
class Plan:
    workloads: Sequence[Workload]
    variants: Sequence[Variant]
    rounds: int
    first_file_bytes: int


def compare(plan: Plan, directory: Path) -> Iterator[Comparison]:
    """Runs one variant at a time, since even idle processes would take CPU from another variant's rounds."""
    _write_and_delete(directory / "first-file", plan.first_file_bytes)
    with Load() as load:
        groups = itertools.groupby(plan.variants, key=lambda variant: (variant.replication, variant.has_tls))
        for number, ((replication, has_tls), variants) in enumerate(groups):
            keys = _write_keys(directory / "keys") if has_tls else None
            with ApacheKafka(directory / f"apache-kafka-{number}", replication.factor, keys=keys) as cluster:
                kafka = _server("Apache Kafka", cluster, replication, keys)
                for variant in variants:
                    yield from _compare_variant(plan, variant, kafka, load, directory / variant.name, keys)


def warm_up(load: Load, workload: Workload, servers: Sequence[Server]) -> None:
    """Runs rounds against each server in turn, until each is warm."""
    warming: list[tuple[Server, list[float]]] = [(server, []) for server in servers]
    while warming := [(server, cpu_by_round) for server, cpu_by_round in warming if not is_warm(cpu_by_round)]:
        for server, cpu_by_round in warming:
            cpu_by_round.append(_run_round(load, workload, server, f"warm-up {len(cpu_by_round) + 1}").server_cpu_s)


def alternate(load: Load, workload: Workload, servers: Sequence[Server], rounds: int) -> list[list[Sample]]:
    """Returns the samples of each server."""
    samples: list[list[Sample]] = [[] for _ in servers]
    for number in range(1, rounds + 1):
        for server, own_samples in zip(servers, samples, strict=True):
            own_samples.append(_run_round(load, workload, server, f"round {number}"))
    return samples


def repeat(load: Load, workload: Workload, server: Server) -> Generator[Sample, None, None]:
    """Runs rounds for as long as they are asked for. A backlog is written once, so a profile shows only reading."""
    while workload.pattern is not Pattern.BACKLOG:
        yield load.run_round(workload, server)
    with load.prepared_topic(workload, server) as topic:
        while True:
            yield load.measure(workload, server, topic)


def _write_keys(directory: Path) -> Path:
    run([sys.executable, "-m", "headrace", "certs", directory])
    return directory


def _server(name: str, cluster: ApacheKafka | Headrace, replication: Replication, keys: Path | None) -> Server:
    authority = keys and keys / "ca.pem"
    return Server(name, cluster.bootstrap, cluster.pids, cluster.directory, replication, authority=authority)


def _compare_variant(
    plan: Plan, variant: Variant, kafka: Server, load: Load, directory: Path, keys: Path | None
) -> Iterator[Comparison]:
    tls = {"security.protocol": "SSL", "ssl.certificate.location": keys / "server.pem"} if keys else {}
    with Headrace(directory, variant.brokers, variant.separate, {**variant.settings, **tls}) as cluster:
        headrace = _server(f"Headrace ({variant.name})", cluster, variant.replication, keys)
        try:
            for workload in plan.workloads:
                warm_up(load, workload, [kafka, headrace])
                kafka_samples, headrace_samples = alternate(load, workload, [kafka, headrace], plan.rounds)
                yield Comparison(variant, workload, kafka_samples, headrace_samples)
        except Exception as failure:
            failure.add_note(f"The end of Headrace's log:\n{cluster.log_text()[-_LOG_TAIL_CHARACTERS:]}")
            raise


def _run_round(load: Load, workload: Workload, server: Server, label: str) -> Sample:
    sample = load.run_round(workload, server)
    print(f"{workload.name}, {label}, {server.name}: {describe(workload, sample)}", file=sys.stderr)
    return sample


def _write_and_delete(path: Path, size_bytes: int) -> None:
    # The first write to a page of memory is several times slower than later ones, at least in a virtual machine.
    # Otherwise the server that ran first would pay for it.
    chunk = os.urandom(_CHUNK_BYTES)
    with path.open("wb") as file:
        for _ in range(size_bytes // _CHUNK_BYTES):
            file.write(chunk)
    path.unlink()
