"""What the user in front of a page may see. It follows what a gateway would tell that user's Kafka client."""

from headrace_core.generated.console_pb2 import AdmitResponse
from headrace_core.metadata.image import INTERNAL_TENANT, MetadataImage, Topic
from headrace_core.metadata.tenants import DEFAULT_TENANT
from headrace_core.security.acls import CLUSTER_NAME, Operation, Permissions, Resource
from operations.console.problems import Problem


class Viewer:
    def __init__(self, admitted: AdmitResponse, host: str, image: MetadataImage) -> None:
        self.tenant = admitted.tenant
        self.user = admitted.user
        self.name = self.user if self.tenant == DEFAULT_TENANT else f"{self.tenant}/{self.user}"
        self.owner = f"{self.tenant}/{self.user}"
        acls = image.tenants[self.tenant].acls
        permissions = Permissions(acls, f"User:{self.user}", host, admitted.is_open_by_default)
        self._permissions = permissions if admitted.is_restricted else None
        self.sees_cluster = self.may(Operation.DESCRIBE, Resource.CLUSTER)
        """To a tenant, the cluster is its own part."""
        self.is_operator = self.sees_cluster and self.tenant == DEFAULT_TENANT

    def may(self, operation: str, resource: str, name: str = CLUSTER_NAME) -> bool:
        return self._permissions is None or self._permissions.allow(Operation(operation), Resource(resource), name)

    def sees(self, topic: Topic) -> bool:
        return topic.tenant == self.tenant and self.may(Operation.DESCRIBE, Resource.TOPIC, topic.name)

    def sees_partitions_of(self, topic: Topic) -> bool:
        return self.sees(topic) or (self.is_operator and topic.tenant == INTERNAL_TENANT)

    def require(self, operation: Operation, resource: Resource, name: str = CLUSTER_NAME) -> None:
        if not self.may(operation, resource, name):
            raise Problem(403, f"User:{self.user[:200]} has no permission '{operation}' on this {resource}.")

    def require_operator(self) -> None:
        if not self.is_operator:
            raise Problem(403, "Only the cluster's operators may see that.")
