"""A cluster whose clients log in, each as the admin of a tenant."""

import contextlib
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.load import Server
from benchmarks.testbed import Headrace
from benchmarks.variants import Replication
from headrace.clients.cluster import ClusterClient, with_client
from headrace.commands.access.changes import create_tenant, set_user
from headrace.commands.quota.changes import set_quotas
from headrace.local.cluster_file import find_quorum
from headrace.sources import validate

_ADMIN = "admin"


class Tenants(Headrace):
    def __init__(
        self,
        directory: Path,
        replication: Replication,
        separate: bool = False,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        own = {"security.protocol": "SASL_PLAINTEXT", "default.replication.factor": replication.factor}
        super().__init__(directory, replication.factor, separate, {**own, **(settings or {})})
        self._replication = replication

    def add(self, names: Sequence[str], **quotas: float) -> list[Server]:
        """Returns the cluster as each new tenant sees it."""

        async def create(client: ClusterClient) -> None:
            for name in names:
                await create_tenant(client, name, [_ADMIN])
                if quotas:
                    await set_quotas(client, name, {}, quotas)
                await set_user(client, name, _ADMIN, password=f"{name}/{_ADMIN}")

        with contextlib.redirect_stdout(io.StringIO()):
            with_client(validate(find_quorum(self.directory, {})), create)
        pids = self.pids
        return [
            Server(name, self.bootstrap, pids, self.directory, self._replication, f"{name}/{_ADMIN}") for name in names
        ]
