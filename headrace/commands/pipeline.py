"""`headrace pipeline` and `headrace failover`: their arguments and what they print."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from headrace.cli.options import parse_assignments
from headrace.cli.output import emit, say
from headrace.cli.tables import Column, print_table
from headrace.cli.terminal import progress, remark
from headrace.commands.spark.verbs import Master, SparkSettings, require_spark
from headrace.errors import CommandFailed
from headrace_core.pipeline.errors import PipelineFailed

if TYPE_CHECKING:
    from operations.pipelines import Pipeline

app = typer.Typer(help="Set up, watch and route an event pipeline.")

File = Annotated[Path, typer.Option("--file", "-f", metavar="FILE", help="The pipeline, in TOML.")]
_DEFAULT_FILE = Path("pipeline.toml")


@app.command()
def apply(file: File = _DEFAULT_FILE) -> None:
    """Create the pipeline's topics, and tell its producers and routers where they are.

    $ headrace pipeline apply --file pipeline.toml
    """
    with _opened(file) as pipeline:
        topics, store = sorted(pipeline.apply().topics), pipeline.declaration.store
    say(f"Applied {len(topics)} topics. Producers poll {store}", topics=topics, store=store)


@app.command()
def status(file: File = _DEFAULT_FILE) -> None:
    """Show where each topic is, how far each route is behind, and any failover.

    $ headrace pipeline status
    """
    with _opened(file) as pipeline:
        directory = pipeline.store.read()
        topics = [(name, each.tier, each.home, each.cluster) for name, each in directory.topics.items()]
        print_table("topics", ("Topic", "Tier", "Home", "Written to"), topics)
        backlogs = [(each.route, each.topic, each.cluster, each.events) for each in pipeline.backlogs(directory)]
    behind_by = Column("Behind by", "behind_by", absent="no answer")
    print_table("routes", ("Route", "Topic", "Cluster", behind_by), backlogs, is_extra=True)
    failovers = [
        {"cluster": name, "standby": each.standby, "is_returning": each.is_returning, "done": list(each.done)}
        for name, each in directory.diversions.items()
    ]
    say(None, failovers=failovers)
    for name, diversion in directory.diversions.items():
        direction = "is failing back from" if diversion.is_returning else "has a failover to"
        say(f"\n{name} {direction} {diversion.standby}. Steps done: {', '.join(diversion.done)}.")


@app.command()
def route(
    file: File = _DEFAULT_FILE,
    allow_gaps: Annotated[
        bool, typer.Option("--allow-gaps", help="Go on even if events were deleted before they could be routed.")
    ] = False,
    master: Master = None,
    spark_settings: SparkSettings = None,
) -> None:
    """Run the pipeline's routes with Spark, until interrupted.

    $ headrace pipeline route
    """
    with _opened(file) as pipeline:
        settings = parse_assignments("--conf", spark_settings)
        require_spark()
        from headrace.commands.spark import runs

        runs.route(pipeline.declaration, allow_gaps, master, settings)


@app.command()
def failover(
    cluster: Annotated[str, typer.Argument(help="The primary, by its name in the pipeline.")],
    file: File = _DEFAULT_FILE,
    back: Annotated[bool, typer.Option("--back", help="Return to it, and drain the standby.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the steps that are left.")] = False,
    patience: Annotated[float, typer.Option(min=1, max=604_800, help="Seconds that one step may wait.")] = 300,
) -> None:
    """Send a cluster's producers and routers to its standby. It need not be alive.

    $ headrace pipeline failover front --dry-run
    $ headrace failover front --back
    """
    from operations.failover import Failover

    with _opened(file) as pipeline, progress("Failing back" if back else "Failing over"):
        plan = Failover(pipeline, cluster, back, file.absolute().parent, patience, remark)
        began_s = time.monotonic()
        for step in plan.remaining_steps() if dry_run else plan.run():
            words = f"{'To do:' if dry_run else f'[{time.monotonic() - began_s:5.1f} s]'} {step.description}"
            emit(words, step=step.name, description=step.description, done=not dry_run)
        written_to = {each.cluster for each in pipeline.store.read().at_home_on(cluster).values()}
        say(f"The producers of {cluster} write to {', '.join(sorted(written_to))}.", written_to=written_to)


@contextmanager
def _opened(file: Path) -> Iterator["Pipeline"]:
    from headrace_core.pipeline.declaration import load_declaration
    from operations.pipelines import Pipeline

    try:
        yield Pipeline(load_declaration(file))
    except PipelineFailed as failure:
        raise CommandFailed(str(failure)) from None
