"""Apache Kafka's jars, its tools, and our own Java programs that run on them."""

import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.testbed.cache import cached, digest
from benchmarks.testbed.errors import TestbedError
from benchmarks.testbed.processes import run
from benchmarks.testbed.program import Program

KAFKA_VERSION = "4.4.0"
# MirrorMaker and the file connectors run only on the classes of their own release.
_CONNECT_VERSION = "4.3.1"


@dataclass(frozen=True)
class Jars:
    """Some artifacts of one release of Apache Kafka, with all that they need."""

    name: str
    version: str
    artifacts: tuple[str, ...]

    @property
    def coordinates(self) -> list[str]:
        # Without the `!`, jgo lets each artifact dictate the versions of the others' dependencies, and log4j picks an
        # older kafka-clients.
        return [
            *(f"org.apache.kafka:{artifact}:{self.version}!" for artifact in self.artifacts),
            "org.apache.logging.log4j:log4j-core:2.26.1!",
            "org.apache.logging.log4j:log4j-slf4j-impl:2.26.1!",
        ]

    def class_path(self) -> str:
        entry = f"{self.name}-{self.version}-{digest(*self.coordinates)}"
        return str(cached(entry, partial(_download_jars, self)) / "*")


KAFKA = Jars("kafka", KAFKA_VERSION, ("kafka_2.13", "kafka-tools"))
STREAMS = Jars("kafka-streams", KAFKA_VERSION, ("kafka-streams",))
CONNECT = Jars("kafka-connect", _CONNECT_VERSION, ("connect-runtime", "connect-mirror", "connect-file"))

# For a JVM that does little work: start quickly rather than run quickly.
QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")


def java_path() -> str:
    if path := shutil.which("java"):
        return path
    raise TestbedError("Apache Kafka needs Java 17 or newer, and there is no `java` on PATH.")


def kafka_class_path() -> str:
    """The class path of Apache Kafka's broker, clients and tools."""
    return KAFKA.class_path()


def java_command(main_class: str, *arguments: str | Path, options: Sequence[str] = (), jars: Jars = KAFKA) -> list[str]:
    """The command that runs one of Apache Kafka's classes."""
    return [java_path(), *options, "-cp", jars.class_path(), main_class, *map(str, arguments)]


def kafka_tool(name: str, *arguments: str | Path) -> str:
    """Runs a tool such as `DumpLogSegments` or `consumer.group.ConsumerGroupCommand`, and returns what it prints."""
    return run(java_command(f"org.apache.kafka.tools.{name}", *arguments, options=QUICK_START))


def program_command(main_source: Path, *arguments: str, options: Sequence[str] = (), jars: Jars = KAFKA) -> list[str]:
    """The command that runs one of our programs, compiled together with the other Java sources of its directory."""
    classes = _compile([Path(__file__).with_name("JsonLines.java"), *sorted(main_source.parent.glob("*.java"))], jars)
    class_path = os.pathsep.join([str(classes), jars.class_path()])
    return [java_path(), *options, "-cp", class_path, main_source.stem, *arguments]


class JavaProgram(Program):
    """One of our programs in a long-lived JVM, answering calls through `JsonLines.java`."""

    def __init__(self, main_source: Path, options: Sequence[str] = ()) -> None:
        super().__init__(main_source.stem, program_command(main_source, options=options))


def _compile(sources: Sequence[Path], jars: Jars) -> Path:
    def build(directory: Path) -> None:
        # Debian's runtime has the compiler's module, though not the `javac` launcher.
        compiler = [java_path(), "--module", "jdk.compiler/com.sun.tools.javac.Main"]
        files = os.pathsep.join(map(str, sorted(Path(jars.class_path()).parent.glob("*.jar"))))
        run([*compiler, "-proc:none", "-source", "17", "-target", "17", "-cp", files, "-d", directory, *sources])

    return cached(f"classes-{digest(*jars.coordinates, *(source.read_text() for source in sources))}", build)


def _download_jars(jars: Jars, directory: Path) -> None:
    from jgo.maven import MavenContext  # Slow to import, and needed once per machine.

    print(f"Downloading {jars.name} {jars.version} from Maven Central.", file=sys.stderr)
    # jgo takes a half-written file in its repository for a whole one, so every attempt gets a new repository.
    with tempfile.TemporaryDirectory(dir=directory) as repository:
        maven = MavenContext(repo_cache=Path(repository), timeout=60)
        try:
            named, transitive = maven.resolver.resolve([maven.create_dependency(name) for name in jars.coordinates])
            for dependency in [*named, *transitive]:
                shutil.move(dependency.artifact.resolve(), directory)
        except (OSError, RuntimeError) as error:
            raise TestbedError(f"{jars.name} {jars.version} could not be downloaded: {error}") from error
