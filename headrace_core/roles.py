"""The roles that a process can run."""

from enum import StrEnum


class Role(StrEnum):
    CONTROLLER = "controller"
    DATA_PLANE = "data-plane"
    GROUP_COORDINATOR = "group-coordinator"
    TXN_COORDINATOR = "txn-coordinator"
    GATEWAY = "gateway"
    OPERATIONS = "operations"


ROLES_WITH_A_DIRECTORY = frozenset({Role.CONTROLLER, Role.DATA_PLANE})
