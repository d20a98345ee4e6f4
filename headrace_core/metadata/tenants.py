"""The tenants of an image, with their users, ACLs and quotas, and the records that change them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from hashlib import sha256

from rpds import HashTrieMap, HashTrieSet

from headrace_core.generated import metadata_pb2 as records
from headrace_core.generated.metadata_pb2 import MetadataRecord
from headrace_core.security.acls import Acl, Operation, Pattern, Permission, Resource
from headrace_core.security.quotas import WHOLE_TENANT, Entity, Key
from headrace_core.security.scram import Credential

DEFAULT_TENANT = "default"
KINDS = (
    *("tenant_created", "tenant_deleted", "tenant_confined", "credential_set", "credential_removed"),
    *("acl_added", "acl_removed", "quota_set", "quota_removed"),
)


@dataclass(frozen=True, slots=True)
class Tenant:
    cluster_id: str = ""
    """Empty for the default tenant, which has the cluster's own."""
    is_deleted: bool = False
    credentials: "HashTrieMap[tuple[str, str], Credential]" = field(default_factory=HashTrieMap)
    """By user and mechanism."""
    acls: "HashTrieMap[str, HashTrieSet[Acl]]" = field(default_factory=HashTrieMap)
    """By principal."""
    acl_count: int = 0
    quotas: "HashTrieMap[tuple[Entity, str], float]" = field(default_factory=HashTrieMap)
    """By entity and key."""
    broker_ids: frozenset[int] = frozenset()
    """Those that it is confined to, if any."""

    def limit(self, key: Key, entity: Entity = WHOLE_TENANT) -> float:
        return self.quotas.get((entity, key), math.inf)

    def all_quotas(self) -> list[tuple[Entity, str, float]]:
        quotas = ((entity, key, value) for (entity, key), value in self.quotas.items())
        return sorted(quotas, key=lambda each: (list(each[0].names.items()), each[1]))

    def all_acls(self) -> list[Acl]:
        return sorted(acl for acls in self.acls.values() for acl in acls)

    def has(self, acl: Acl) -> bool:
        return acl in self.acls.get(acl.principal, ())


def only_default() -> "HashTrieMap[str, Tenant]":
    return HashTrieMap({DEFAULT_TENANT: Tenant()})


def name_of(record: MetadataRecord) -> str:
    """Of the tenant that a record of one of the `KINDS` changes."""
    return str(getattr(record, record.WhichOneof("change") or "").tenant)


def changed_by(tenant: Tenant | None, record: MetadataRecord) -> Tenant:
    if tenant is None:
        return Tenant(record.tenant_created.cluster_id)
    match record.WhichOneof("change"):
        case "tenant_deleted":
            return Tenant(tenant.cluster_id, is_deleted=True)
        case "credential_set":
            given = record.credential_set
            credential = Credential(given.mechanism, given.iterations, given.secret)
            return replace(tenant, credentials=tenant.credentials.insert((given.user, given.mechanism), credential))
        case "credential_removed":
            key = record.credential_removed.user, record.credential_removed.mechanism
            return replace(tenant, credentials=tenant.credentials.remove(key))
        case "tenant_confined":
            return replace(tenant, broker_ids=frozenset(record.tenant_confined.broker_ids))
        case "quota_set":
            return replace(tenant, quotas=tenant.quotas.insert(subject_of(record.quota_set), record.quota_set.value))
        case "quota_removed":
            return replace(tenant, quotas=tenant.quotas.remove(subject_of(record.quota_removed)))
        case "acl_added":
            acl = acl_of(record.acl_added)
            return _with_acls(tenant, acl.principal, tenant.acls.get(acl.principal, HashTrieSet()).insert(acl))
        case _:
            acl = acl_of(record.acl_removed)
            return _with_acls(tenant, acl.principal, tenant.acls[acl.principal].remove(acl))


def records_between(old: "HashTrieMap[str, Tenant]", new: "HashTrieMap[str, Tenant]") -> Iterator[MetadataRecord]:
    """`new` is the later, and so has every name that `old` has."""
    for name, after in sorted(new.items()):
        if (before := old.get(name)) is None:
            yield tenant_created(name, after.cluster_id)
            before = Tenant()
        if after.is_deleted:
            yield from [] if before.is_deleted else [tenant_deleted(name)]
            continue
        yield from (
            credential_removed(name, *key) for key in sorted(before.credentials) if key not in after.credentials
        )
        for key, credential in sorted(after.credentials.items()):
            if credential != before.credentials.get(key):
                yield credential_set(name, key[0], credential)
        yield from (acl_removed(name, acl) for acl in before.all_acls() if not after.has(acl))
        yield from (acl_added(name, acl) for acl in after.all_acls() if not before.has(acl))
        for entity, quota_key, _ in before.all_quotas():
            if (entity, quota_key) not in after.quotas:
                yield quota_removed(name, entity, quota_key)
        for entity, quota_key, value in after.all_quotas():
            if value != before.quotas.get((entity, quota_key)):
                yield quota_set(name, entity, quota_key, value)
        if after.broker_ids != before.broker_ids:
            yield tenant_confined(name, after.broker_ids)


def subject_of(quota: records.Quota) -> tuple[Entity, str]:
    return Entity.of(quota.entity), quota.name


def acl_of(given: records.AclBinding) -> Acl:
    return Acl(
        Resource(given.resource),
        given.name,
        Pattern(given.pattern),
        given.principal,
        given.host,
        Operation(given.operation),
        Permission(given.permission),
    )


def tenant_created(tenant: str, cluster_id: str) -> MetadataRecord:
    return MetadataRecord(tenant_created=records.TenantCreated(tenant=tenant, cluster_id=cluster_id))


def tenant_deleted(tenant: str) -> MetadataRecord:
    return MetadataRecord(tenant_deleted=records.TenantDeleted(tenant=tenant))


def credential_set(tenant: str, user: str, credential: Credential) -> MetadataRecord:
    digest = sha256(credential.secret).digest()
    return MetadataRecord(
        credential_set=records.CredentialSet(tenant=tenant, user=user, digest=digest, **asdict(credential))
    )


def credential_removed(tenant: str, user: str, mechanism: str) -> MetadataRecord:
    return MetadataRecord(credential_removed=records.CredentialRemoved(tenant=tenant, user=user, mechanism=mechanism))


def acl_added(tenant: str, acl: Acl) -> MetadataRecord:
    return MetadataRecord(acl_added=records.AclBinding(tenant=tenant, **asdict(acl)))


def acl_removed(tenant: str, acl: Acl) -> MetadataRecord:
    return MetadataRecord(acl_removed=records.AclBinding(tenant=tenant, **asdict(acl)))


def quota_set(tenant: str, entity: Entity, key: str, value: float) -> MetadataRecord:
    return MetadataRecord(quota_set=records.Quota(tenant=tenant, entity=entity.names, name=key, value=value))


def quota_removed(tenant: str, entity: Entity, key: str) -> MetadataRecord:
    return MetadataRecord(quota_removed=records.Quota(tenant=tenant, entity=entity.names, name=key))


def tenant_confined(tenant: str, broker_ids: Iterable[int]) -> MetadataRecord:
    return MetadataRecord(tenant_confined=records.TenantConfined(tenant=tenant, broker_ids=sorted(set(broker_ids))))


def _with_acls(tenant: Tenant, principal: str, own: "HashTrieSet[Acl]") -> Tenant:
    count = tenant.acl_count + len(own) - len(tenant.acls.get(principal, ()))
    acls = tenant.acls.insert(principal, own) if own else tenant.acls.remove(principal)
    return replace(tenant, acls=acls, acl_count=count)
