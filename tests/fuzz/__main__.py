"""`make fuzz`: runs atheris on one parser after another, and stops at the first finding."""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
from pathlib import Path

FINDINGS = Path(__file__).with_name("findings")
_NAMES = "requests", "batches", "lane", "segments", "journal"
_PACKAGES = ["gateway", "headrace_core", "data_plane", "metadata_quorum"]
_LIMITS = "-timeout=10", "-rss_limit_mb=1000", "-malloc_limit_mb=200"


def fuzz(name, corpus, seconds):
    """Coverage shows only in source, so the hot modules must not be the compiled ones. It ends the process."""
    import atheris

    with atheris.instrument_imports(include=_PACKAGES, exclude=["headrace_core.generated"]):
        from tests.fuzz.targets import MAX_INPUT_BYTES, TARGETS
    for number, seed in enumerate(TARGETS[name].seeds()):
        Path(corpus, f"seed-{number}").write_bytes(seed)
    options = f"-max_total_time={seconds}", f"-max_len={MAX_INPUT_BYTES}", f"-artifact_prefix={FINDINGS}/{name}-"
    atheris.Setup([name, corpus, *options, *_LIMITS, "-verbosity=0", "-print_final_stats=1"], TARGETS[name].run)
    atheris.Fuzz()


def replay(name, corpus):
    from tests.fuzz.targets import TARGETS

    for path in Path(corpus).iterdir():
        TARGETS[name].run(path.read_bytes())


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzz", description="Fuzzes Headrace's own parsers.")
    parser.add_argument("--targets", nargs="+", choices=_NAMES, default=_NAMES)
    parser.add_argument("--minutes", type=float, default=20, help="for each (default: 20)")
    parser.add_argument("--corpus", help=argparse.SUPPRESS)
    options = parser.parse_args()
    logging.disable()
    if options.corpus:
        fuzz(options.targets[0], options.corpus, round(options.minutes * 60))
    FINDINGS.mkdir(exist_ok=True)
    for name in options.targets:
        with tempfile.TemporaryDirectory() as corpus:
            arguments = "--targets", name, "--minutes", str(options.minutes), "--corpus", corpus
            interpreted = os.environ | {"HEADRACE_INTERPRETED": "1"}
            if subprocess.run([sys.executable, "-m", "tests.fuzz", *arguments], env=interpreted).returncode:
                sys.exit(f"The input is in {FINDINGS}, where `make test` finds it.")
            replay(name, corpus)
            print(f"{name}: no finding. The {len(list(Path(corpus).iterdir()))} inputs that it kept pass compiled too.")


if __name__ == "__main__":
    main()
