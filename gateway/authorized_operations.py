"""The bit sets in which responses say what a client may do."""

from gateway.acl_codes import CODES
from gateway.session import Session
from headrace_core.security.acls import CLUSTER_NAME, Operation, Resource

_OF_ALL = Operation.DESCRIBE, Operation.DESCRIBE_CONFIGS, Operation.ALTER_CONFIGS
_APPLICABLE = {
    Resource.TOPIC: (*_OF_ALL, Operation.READ, Operation.WRITE, Operation.CREATE, Operation.DELETE, Operation.ALTER),
    Resource.GROUP: (*_OF_ALL, Operation.READ, Operation.DELETE),
    Resource.CLUSTER: (
        *_OF_ALL,
        Operation.CREATE,
        Operation.ALTER,
        Operation.CLUSTER_ACTION,
        Operation.IDEMPOTENT_WRITE,
    ),
}


def operations_on(session: Session, resource: Resource, name: str = CLUSTER_NAME) -> int:
    if not session.may(Operation.DESCRIBE, resource, name):
        return 0
    return sum(1 << CODES[each] for each in _APPLICABLE[resource] if session.may(each, resource, name))
