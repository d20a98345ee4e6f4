"""Apache Kafka's jars, its tools, and our own Java programs that run on them."""

import contextlib
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from benchmarks.testbed.cache import cached
from benchmarks.testbed.errors import TestbedError
from benchmarks.testbed.processes import run

KAFKA_VERSION = "4.4.0"
# Without the `!`, jgo lets each artifact dictate the versions of the others' dependencies, and log4j picks an older
# kafka-clients.
_ARTIFACTS = (
    f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}!",
    f"org.apache.kafka:kafka-tools:{KAFKA_VERSION}!",
    "org.apache.logging.log4j:log4j-core:2.26.1!",
    "org.apache.logging.log4j:log4j-slf4j-impl:2.26.1!",
)

# For a JVM that does little work: start quickly rather than run quickly.
QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")


def java_path() -> str:
    if path := shutil.which("java"):
        return path
    raise TestbedError("Apache Kafka needs Java 17 or newer, and there is no `java` on PATH.")


def kafka_class_path() -> str:
    """The class path of Apache Kafka's broker, clients and tools."""
    return str(cached(f"kafka-{KAFKA_VERSION}-{_digest(*_ARTIFACTS)}", _download_jars) / "*")


def java_command(main_class: str, *arguments: str | Path, options: Sequence[str] = ()) -> list[str]:
    """The command that runs one of Apache Kafka's classes."""
    return [java_path(), *options, "-cp", kafka_class_path(), main_class, *map(str, arguments)]


def kafka_tool(name: str, *arguments: str | Path) -> str:
    """Runs a tool such as `DumpLogSegments` or `consumer.group.ConsumerGroupCommand`, and returns what it prints."""
    return run(java_command(f"org.apache.kafka.tools.{name}", *arguments, options=QUICK_START))


def program_command(main_source: Path, *arguments: str, options: Sequence[str] = ()) -> list[str]:
    """The command that runs one of our programs, compiled together with the other Java sources of its directory."""
    classes = _compile([Path(__file__).with_name("JsonLines.java"), *sorted(main_source.parent.glob("*.java"))])
    class_path = os.pathsep.join([str(classes), kafka_class_path()])
    return [java_path(), *options, "-cp", class_path, main_source.stem, *arguments]


class JavaProgram:
    """One of our programs in a long-lived JVM, answering calls through `JsonLines.java`."""

    def __init__(self, main_source: Path, options: Sequence[str] = ()) -> None:
        self._name = main_source.stem
        self._jvm = subprocess.Popen(
            program_command(main_source, options=options),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def call(self, method: str, **arguments: object) -> Mapping[str, Any]:
        requests, replies = self._jvm.stdin, self._jvm.stdout
        assert requests and replies  # noqa: PT018
        try:
            print(json.dumps({"method": method, **arguments}), file=requests, flush=True)
            line = replies.readline()
        except BaseException:
            self._jvm.kill()  # The reply to an interrupted call would be taken for the reply to the next.
            raise
        if not line:
            raise TestbedError(f"{self._name} exited with status {self._jvm.wait()} during `{method}`.")
        reply: dict[str, Any] = json.loads(line)
        if "error" in reply:
            raise TestbedError(f"{self._name} failed in `{method}`: {reply['error']}")
        return reply

    def close(self) -> None:
        # Leaving the Popen's context closes its pipes and collects its status.
        with contextlib.suppress(BrokenPipeError), self._jvm:
            self._jvm.terminate()


def _compile(sources: Sequence[Path]) -> Path:
    def build(directory: Path) -> None:
        # Debian's runtime has the compiler's module, though not the `javac` launcher.
        compiler = [java_path(), "--module", "jdk.compiler/com.sun.tools.javac.Main"]
        jars = os.pathsep.join(map(str, sorted(Path(kafka_class_path()).parent.glob("*.jar"))))
        run([*compiler, "-proc:none", "-source", "17", "-target", "17", "-cp", jars, "-d", directory, *sources])

    return cached(f"classes-{_digest(*_ARTIFACTS, *(source.read_text() for source in sources))}", build)


def _download_jars(directory: Path) -> None:
    from jgo.maven import MavenContext  # Slow to import, and needed once per machine.

    print(f"Downloading Apache Kafka {KAFKA_VERSION} from Maven Central.", file=sys.stderr)
    # jgo takes a half-written file in its repository for a whole one, so every attempt gets a new repository.
    with tempfile.TemporaryDirectory(dir=directory) as repository:
        maven = MavenContext(repo_cache=Path(repository), timeout=60)
        try:
            named, transitive = maven.resolver.resolve([maven.create_dependency(name) for name in _ARTIFACTS])
            for dependency in [*named, *transitive]:
                shutil.move(dependency.artifact.resolve(), directory)
        except (OSError, RuntimeError) as error:
            raise TestbedError(f"Apache Kafka {KAFKA_VERSION} could not be downloaded: {error}") from error


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:12]
