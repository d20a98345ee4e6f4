"""Grows and shrinks a cluster that `headrace up` runs. The wish travels as a file in its directory."""

import json
import time
from pathlib import Path

from headrace.errors import CommandFailed
from headrace.local.cluster_file import CLUSTER_FILE
from headrace.local.layout import FORMAT_VERSION, LAYOUT_FILE, Layout, read_layout
from headrace_core.disk import LocalDisk, replace_file
from headrace_core.metadata.image import MetadataImage
from headrace_core.roles import Role

CHECK_S = 0.2
_WISH_FILE = "scale.json"
_PATIENCE_S = 120


def scale(directory: Path, image: MetadataImage, brokers: int | None, gateways: int | None) -> None:
    """Returns once the new processes serve and the surplus ones have ended. Raises `CommandFailed`."""
    layout = read_layout(directory / LAYOUT_FILE)
    present = layout.members
    if brokers is not None:
        if not layout.brokers <= brokers <= layout.room:
            allowed = f"{layout.brokers} to {layout.room}" if layout.room > layout.brokers else "no other number of"
            raise CommandFailed(f"It can have {allowed} brokers; `up --max-brokers` makes room.")
        layout.scaled_brokers = brokers
    if gateways is not None and layout.separate:
        if gateways > (most := max(layout.max_brokers, sum(Role.GATEWAY in each.roles for each in present))):
            raise CommandFailed(f"It can have {most} gateways; `up --max-brokers` makes room.")
        layout.scaled_gateways = gateways
    for member in set(present) - set(layout.members):
        if any(member.node_id in each.replicas for _, _, each in image.all_partitions()):
            raise CommandFailed(f"Broker {member.node_id} has replicas: run `headrace cluster drain {member.node_id}`.")
    wish = {"format_version": FORMAT_VERSION, "brokers": layout.scaled_brokers, "gateways": layout.scaled_gateways}
    if layout.members != present:
        replace_file(LocalDisk(), directory / _WISH_FILE, json.dumps(wish).encode())
    _wait_for({each.name for each in layout.members}, directory)


def take_wish(directory: Path, layout: Layout) -> bool:
    """For `up`. Returns whether there was one, which the layout then holds."""
    if not (path := directory / _WISH_FILE).exists():
        return False
    wish = json.loads(path.read_bytes())
    if wish["format_version"] != FORMAT_VERSION:
        return False  # Whoever wrote it gives up, and removes it.
    path.unlink()
    layout.scaled_brokers, layout.scaled_gateways = wish["brokers"], wish["gateways"]
    layout.save(directory)
    return True


def _wait_for(names: set[str], directory: Path) -> None:
    deadline = time.monotonic() + _PATIENCE_S
    while {each["name"] for each in json.loads((directory / CLUSTER_FILE).read_bytes())["processes"]} != names:
        if time.monotonic() > deadline:
            (directory / _WISH_FILE).unlink(missing_ok=True)
            raise CommandFailed(f"`headrace up` has not done that within {_PATIENCE_S} s; its output may say why.")
        time.sleep(CHECK_S)
