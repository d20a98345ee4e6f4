"""The table of served APIs. It drives both dispatch and ApiVersions, so the two cannot disagree."""

from typing import Final

from gateway.apis import (
    add_offsets_to_txn,
    add_partitions_to_txn,
    alter_client_quotas,
    alter_configs,
    alter_partition_reassignments,
    alter_replica_log_dirs,
    alter_user_scram_credentials,
    api_versions,
    consumer_group_describe,
    consumer_group_heartbeat,
    create_acls,
    create_partitions,
    create_topics,
    delete_acls,
    delete_groups,
    delete_records,
    delete_topics,
    describe_acls,
    describe_client_quotas,
    describe_cluster,
    describe_configs,
    describe_groups,
    describe_log_dirs,
    describe_producers,
    describe_quorum,
    describe_topic_partitions,
    describe_transactions,
    describe_user_scram_credentials,
    elect_leaders,
    end_txn,
    fetch,
    find_coordinator,
    heartbeat,
    incremental_alter_configs,
    init_producer_id,
    join_group,
    leave_group,
    list_config_resources,
    list_groups,
    list_offsets,
    list_partition_reassignments,
    list_transactions,
    metadata,
    offset_commit,
    offset_delete,
    offset_fetch,
    offset_for_leader_epoch,
    produce,
    sasl_authenticate,
    sasl_handshake,
    sync_group,
    txn_offset_commit,
    write_txn_markers,
)
from gateway.exchange import Api
from gateway.protocol.header import RequestHeader
from gateway.protocol.reader import MalformedRequest, Reader

_OTHERS: Final = [
    produce.API,
    fetch.API,
    list_offsets.API,
    metadata.API,
    find_coordinator.API,
    create_topics.API,
    delete_topics.API,
    init_producer_id.API,
    offset_for_leader_epoch.API,
    describe_cluster.API,
    alter_partition_reassignments.API,
    create_partitions.API,
    describe_log_dirs.API,
    describe_quorum.API,
    elect_leaders.API,
    list_partition_reassignments.API,
    alter_configs.API,
    delete_records.API,
    describe_configs.API,
    describe_topic_partitions.API,
    incremental_alter_configs.API,
    consumer_group_describe.API,
    consumer_group_heartbeat.API,
    delete_groups.API,
    describe_groups.API,
    heartbeat.API,
    join_group.API,
    leave_group.API,
    list_groups.API,
    offset_commit.API,
    offset_delete.API,
    offset_fetch.API,
    sync_group.API,
    add_offsets_to_txn.API,
    add_partitions_to_txn.API,
    describe_producers.API,
    describe_transactions.API,
    end_txn.API,
    list_transactions.API,
    txn_offset_commit.API,
    write_txn_markers.API,
    alter_replica_log_dirs.API,
    list_config_resources.API,
    sasl_handshake.API,
    sasl_authenticate.API,
    create_acls.API,
    delete_acls.API,
    describe_acls.API,
    alter_user_scram_credentials.API,
    describe_user_scram_credentials.API,
    alter_client_quotas.API,
    describe_client_quotas.API,
]
_API_VERSIONS: Final = api_versions.listing(_OTHERS)
APIS: Final[dict[int, Api]] = {int(api.key): api for api in [*_OTHERS, _API_VERSIONS]}


def open_request(header: RequestHeader, reader: Reader) -> tuple[Api, object]:
    """Reads the rest of a request. Raises `MalformedRequest`, after which the connection must close."""
    api = APIS.get(header.api_key)
    version = header.api_version
    if api is None:
        raise MalformedRequest(f"the API key {header.api_key} is not served")
    if not api.min_version <= version <= api.max_version:
        if api is _API_VERSIONS:
            return api, None  # The one request whose unknown versions get an answer.
        raise MalformedRequest(
            f"{api.key.name} is served in versions {api.min_version} to {api.max_version}, not {version}"
        )
    try:
        if version >= api.flexible_from:
            reader.skip_tagged_fields()
        return api, api.read(reader, version)
    except MalformedRequest as error:
        raise MalformedRequest(f"a {api.key.name} request of version {version} is malformed: {error}") from None
