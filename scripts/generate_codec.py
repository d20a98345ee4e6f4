"""Writes `gateway/protocol/generated/` from kio's schemas of Kafka's messages."""

import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from scripts.codec.modules import PACKAGE_SOURCE, api_keys_source, api_source
from scripts.codec.schema import load_api, load_api_keys

ROOT = Path(__file__).parent.parent
TARGET = ROOT / "gateway" / "protocol" / "generated"

APIS = [
    "add_offsets_to_txn",
    "add_partitions_to_txn",
    "alter_client_quotas",
    "alter_configs",
    "alter_partition_reassignments",
    "alter_replica_log_dirs",
    "alter_user_scram_credentials",
    "api_versions",
    "consumer_group_describe",
    "consumer_group_heartbeat",
    "create_acls",
    "create_partitions",
    "create_topics",
    "delete_acls",
    "delete_groups",
    "delete_records",
    "delete_topics",
    "describe_acls",
    "describe_client_quotas",
    "describe_cluster",
    "describe_configs",
    "describe_groups",
    "describe_log_dirs",
    "describe_producers",
    "describe_quorum",
    "describe_topic_partitions",
    "describe_transactions",
    "describe_user_scram_credentials",
    "elect_leaders",
    "end_txn",
    "fetch",
    "find_coordinator",
    "heartbeat",
    "incremental_alter_configs",
    "init_producer_id",
    "join_group",
    "leave_group",
    "list_config_resources",
    "list_groups",
    "list_offsets",
    "list_partition_reassignments",
    "list_transactions",
    "metadata",
    "offset_commit",
    "offset_delete",
    "offset_fetch",
    "offset_for_leader_epoch",
    "produce",
    "sasl_authenticate",
    "sasl_handshake",
    "sync_group",
    "txn_offset_commit",
    "write_txn_markers",
]
"""Named as in `kio.schema`."""


def generate(apis: Iterable[str], target: Path) -> None:
    """Makes the Python files in `target` exactly those of a package with these APIs."""
    sources = {"__init__.py": PACKAGE_SOURCE, "api_keys.py": api_keys_source(load_api_keys())}
    sources |= {f"{name}.py": api_source(load_api(name)) for name in apis}
    for stale in target.glob("*.py"):
        if stale.name not in sources:
            stale.unlink()
    for name, source in sources.items():
        (target / name).write_text(source)
    options = ["--quiet", "--no-cache", f"--config={ROOT / 'pyproject.toml'}"]
    subprocess.run([sys.executable, "-m", "ruff", "format", *options, *sources], cwd=target, check=True)


if __name__ == "__main__":
    generate(APIS, TARGET)
