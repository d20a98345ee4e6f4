"""What `headrace metadata restore` does. It writes nothing until the backup and every directory have passed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from headrace.cli.output import say
from headrace.commands.metadata.backups import describe_backup, facts_of
from headrace.errors import CommandFailed
from headrace.local.layout import LAYOUT_FILE, read_layout
from headrace_core.directory import locked
from headrace_core.disk import LocalDisk
from headrace_core.roles import Role
from headrace_core.settings import Settings
from metadata_quorum.restore.backup import Backup, BadBackup
from metadata_quorum.restore.seeding import NEEDED_VERSION, Seeding, refuse_foreign_broker

_OUTLOOK = (
    "The backup cannot know what has changed since. The brokers tell the quorum once they have all started, and "
    "`headrace metadata status` then shows what is still not known."
)


@contextmanager
def open_backup(path: Path, may_finalize: bool) -> Iterator[Backup]:
    with ExitStack() as files:
        try:
            backup = Backup(files.enter_context(path.open("rb")))
        except OSError as error:
            raise CommandFailed(f"Cannot read {path}: {error.strerror or error}.") from None
        except BadBackup as reason:
            raise CommandFailed(f"The file {path} {reason}.") from None
        if not any(node.is_broker for node in backup.image.nodes.values()):  # The restore would wait for nobody.
            raise CommandFailed(f"The backup {path} is from before any broker had started.")
        if backup.image.cluster_version < NEEDED_VERSION and not may_finalize:
            raise CommandFailed(
                f"The backup is of cluster version {backup.image.cluster_version}; give --finalize if every process "
                f"supports version {NEEDED_VERSION}, which a restore needs."
            )
        yield backup


def restore_voter(backup: Backup, settings: Settings, replace: bool) -> None:
    if settings.node_id not in settings.voters:
        raise CommandFailed(f"A controller must be in 'controller.quorum.voters', and node {settings.node_id} is not.")
    if (settings.directory / LAYOUT_FILE).exists():
        raise CommandFailed(f"The directory {settings.directory} holds a whole cluster: name it with --dir.")
    _seed(backup, {settings.node_id: settings.directory}, list(settings.voters), replace)
    others = "Restore every other voter from the same file, and then start" if len(settings.voters) > 1 else "Start"
    advice = f"{others} every process anew. {_OUTLOOK}"
    say(advice, advice=advice)


def restore_local_cluster(backup: Backup, directory: Path, brokers: int | None, replace: bool) -> None:
    if not (directory / LAYOUT_FILE).exists():
        raise CommandFailed(f"{directory} holds no cluster of `headrace up`; give --dir, or a controller's settings.")
    with locked(directory):
        layout = read_layout(directory / LAYOUT_FILE)
        if brokers is not None and brokers < layout.brokers:
            raise CommandFailed(f"The cluster has {layout.brokers} brokers, and a restore takes none away.")
        if brokers is not None and brokers > layout.brokers:
            layout.brokers, layout.client_ports = brokers, {}  # Each gateway needs a longer range.
        for member in layout.members:
            refuse_foreign_broker(LocalDisk(), directory / member.name, member.node_id, backup)
        voters = {each.node_id: directory / each.name for each in layout.members if Role.CONTROLLER in each.roles}
        _seed(backup, voters, list(voters), replace)
        layout.save(directory)
    flags = f"--dir {directory} --brokers {layout.brokers}{' --separate' if layout.separate else ''}"
    advice = f"Start the cluster with `headrace up {flags}`. {_OUTLOOK}"
    say(advice, advice=advice)


def _seed(backup: Backup, directories: Mapping[int, Path], voter_ids: Sequence[int], replace: bool) -> None:
    set_aside = []
    with ExitStack() as locks:
        try:
            seedings = {}
            for voter_id, path in directories.items():
                locks.enter_context(locked(path))
                seedings[voter_id] = Seeding(LocalDisk(), path, voter_id, backup, replace=replace)
            for voter_id, seeding in seedings.items():
                if (former := seeding.perform(voter_ids)) is not None:
                    set_aside.append(former)
                    say(f"The former journal of voter {voter_id} is now in {former}.", set_aside=set_aside)
        except OSError as error:
            raise CommandFailed(f"The restore has failed, and can be repeated: {error}.") from None
    words = f"Restored {describe_backup(backup)}, in {', '.join(map(str, directories.values()))}."
    say(words, restored=list(directories.values()), set_aside=set_aside, **facts_of(backup))
