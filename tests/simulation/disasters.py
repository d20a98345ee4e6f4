"""The loss of every controller's disk, and the way back from a backup."""

import asyncio
import io

from headrace_core.generated.controller_pb2 import ResumeRestoreRequest
from headrace_core.rpc.methods import RESUME_RESTORE
from metadata_quorum.raft import committed_commands
from metadata_quorum.restore.backup import Backup, BackupWriter
from metadata_quorum.restore.seeding import Seeding
from tests.simulation.machines import DIRECTORY


def take_backup(cluster):
    writer = BackupWriter(file := io.BytesIO())
    for command in committed_commands(cluster[cluster.voters[0]].disk.after_kill(), DIRECTORY / "metadata"):
        writer.add(command)
    writer.finish()
    return Backup(file)


def lose_quorum(cluster):
    """Processes without the role of a controller run on."""
    for voter in map(cluster.machines.get, cluster.voters):
        voter.kill()
        voter.disk.remove(DIRECTORY / "metadata" if voter.is_broker else DIRECTORY)


def kill_all(cluster):
    for machine in cluster.machines.values():
        machine.kill()


def lose_copies(cluster):
    """Leaves the brokers nothing but their logs to tell of the time since the backup."""
    kill_all(cluster)
    for broker in cluster.brokers:
        broker.disk.remove(DIRECTORY / "image")


def seed_voters(cluster, backup):
    for machine in cluster.machines.values():
        machine.expects_restore = machine.process is not None
    for voter in map(cluster.machines.get, cluster.voters):
        voter.disk.make_directory(DIRECTORY)
        Seeding(voter.disk, DIRECTORY, voter.id, backup, replace=False).perform(cluster.voters)


async def restore(cluster, backup, without=()):
    """Starts each process that is down or stops, as a supervisor would, until all serve under the restored quorum."""
    seed_voters(cluster, backup)
    machines = [each for each in cluster.machines.values() if each.id not in without]
    old_processes = [each.process for each in machines if each.process]

    def have_all_returned():
        for machine in machines:
            machine.start()
        return all(each.is_serving and each.process not in old_processes for each in machines)

    async def excuse():
        await asyncio.sleep(5)
        request = ResumeRestoreRequest()
        assert list((await cluster.ask_controller(RESUME_RESTORE, request)).awaited_ids) == sorted(without)
        await cluster.ask_controller(RESUME_RESTORE, ResumeRestoreRequest(absent_ids=without))

    await asyncio.gather(cluster.until(have_all_returned, "the restore"), *([excuse()] if without else []))
    for machine in machines:
        machine.expects_restore = False


def finding(cluster, heading):
    """The names under it."""
    lines = [each for each in cluster.image.restore_findings if each.startswith(heading)]
    return lines[0].partition(": ")[2].removesuffix(".").split(", ") if lines else []


def strays_of(machine):
    """The logs that it has set aside."""
    tenant = DIRECTORY / "logs" / "default"
    shelves = [tenant / name for name in machine.disk.names(tenant) if name.endswith(".stray")]
    return sorted(name for shelf in shelves for name in machine.disk.names(shelf))
