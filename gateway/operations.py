"""Kafka's ACL operations, as the bit sets in which Metadata and DescribeCluster say what a client may do."""

from enum import IntEnum


class Operation(IntEnum):
    READ = 3
    WRITE = 4
    CREATE = 5
    DELETE = 6
    ALTER = 7
    DESCRIBE = 8
    CLUSTER_ACTION = 9
    DESCRIBE_CONFIGS = 10
    ALTER_CONFIGS = 11
    IDEMPOTENT_WRITE = 12


def _all_except(*inapplicable: Operation) -> int:
    return sum(1 << operation for operation in Operation if operation not in inapplicable)


# Nobody is authenticated, so everybody may do all that applies.
TOPIC_OPERATIONS = _all_except(Operation.CLUSTER_ACTION, Operation.IDEMPOTENT_WRITE)
CLUSTER_OPERATIONS = _all_except(Operation.READ, Operation.WRITE, Operation.DELETE)
GROUP_OPERATIONS = sum(
    1 << each
    for each in (
        Operation.READ,
        Operation.DELETE,
        Operation.DESCRIBE,
        Operation.DESCRIBE_CONFIGS,
        Operation.ALTER_CONFIGS,
    )
)
