"""Changes tenants, users, ACLs and quotas."""

import re
from collections.abc import Iterable

from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.metadata_pb2 import MetadataRecord, Quota
from headrace_core.metadata import tenants
from headrace_core.metadata.image import MetadataImage
from headrace_core.metadata.tenants import DEFAULT_TENANT, Tenant
from headrace_core.security.scram import check_user_name
from metadata_quorum.rules.decision import Decision

MAX_OF_A_KIND = 10_000
_TENANT_NAME = re.compile(r"[a-z0-9][a-z0-9-]{0,62}")


def decide_alter_access(image: MetadataImage, wishes: Iterable[MetadataRecord]) -> Decision[None]:
    known, records = image.tenants, []
    for record in wishes:
        if record.WhichOneof("change") not in tenants.KINDS:
            raise Refusal(ErrorCode.INVALID_REQUEST, "That is no change of a tenant, a user, an ACL or a quota.")
        name = tenants.name_of(record)
        if _is_news(image, known.get(name), record):
            changed = tenants.changed_by(known.get(name), record)
            if max(changed.acl_count, len(changed.credentials), len(changed.quotas)) > MAX_OF_A_KIND:
                message = f"A tenant has at most {MAX_OF_A_KIND} ACLs, and as many credentials and quotas."
                raise Refusal(ErrorCode.POLICY_VIOLATION, message)
            known = known.insert(name, changed)
            records.append(record)
    return Decision(records, None)


def _is_news(image: MetadataImage, tenant: Tenant | None, record: MetadataRecord) -> bool:
    kind, name = record.WhichOneof("change"), tenants.name_of(record)
    if kind == "tenant_created":
        return _is_new(name, tenant, record.tenant_created.cluster_id)
    if tenant is None or (tenant.is_deleted and kind != "tenant_deleted"):
        raise Refusal(ErrorCode.RESOURCE_NOT_FOUND, f"There is no tenant {name[:100]!r}.")
    match kind:
        case "tenant_deleted":
            if name == DEFAULT_TENANT:
                raise Refusal(ErrorCode.INVALID_REQUEST, "The default tenant cannot be deleted.")
            if any(topic.tenant == name for topic in image.topics.values()):
                raise Refusal(ErrorCode.INVALID_REQUEST, f"The tenant {name!r} still has topics.")
            return not tenant.is_deleted
        case "credential_set":
            check_user_name(record.credential_set.user)
            present = tenant.credentials.get((record.credential_set.user, record.credential_set.mechanism))
            return present is None or present.secret != record.credential_set.secret
        case "credential_removed":
            return (record.credential_removed.user, record.credential_removed.mechanism) in tenant.credentials
        case "tenant_confined":
            _check_confinement(image, name, broker_ids := frozenset(record.tenant_confined.broker_ids))
            return broker_ids != tenant.broker_ids
        case "quota_set":
            _check_quota(record.quota_set)
            return tenant.quotas.get(tenants.subject_of(record.quota_set)) != record.quota_set.value
        case "quota_removed":
            return tenants.subject_of(record.quota_removed) in tenant.quotas
        case "acl_added":
            (acl := tenants.acl_of(record.acl_added)).check()
            return not tenant.has(acl)
        case _:
            return tenant.has(tenants.acl_of(record.acl_removed))


def _check_quota(quota: Quota) -> None:
    entity, key = tenants.subject_of(quota)
    entity.check(key, quota.value)
    if entity.ip is not None and quota.tenant != DEFAULT_TENANT:
        raise Refusal(ErrorCode.INVALID_REQUEST, "A new connection has no tenant yet, so only `default` has ip quotas.")


def _check_confinement(image: MetadataImage, tenant: str, broker_ids: frozenset[int]) -> None:
    if unknown := broker_ids - {node.id for node in image.nodes.values() if node.is_broker}:
        raise Refusal(ErrorCode.INVALID_REQUEST, f"There is no broker {min(unknown)}.")
    for topic, index, partition in image.all_partitions() if broker_ids else ():
        if topic.tenant == tenant and (outside := set(partition.replicas) - broker_ids):
            message = f"{topic.name}-{index} has a replica on broker {min(outside)}, so move that first."
            raise Refusal(ErrorCode.INVALID_REQUEST, message)


def _is_new(name: str, tenant: Tenant | None, cluster_id: str) -> bool:
    """A repeated call knows its own work by the cluster id."""
    if not _TENANT_NAME.fullmatch(name):
        raise Refusal(
            ErrorCode.INVALID_REQUEST,
            "A tenant's name is 1 to 63 small ASCII letters, digits and '-', but not '-' first.",
        )
    if tenant is not None and tenant.cluster_id != cluster_id:
        state = "was deleted, and its name cannot be used again" if tenant.is_deleted else "exists already"
        raise Refusal(ErrorCode.DUPLICATE_RESOURCE, f"The tenant {name!r} {state}.")
    return tenant is None
