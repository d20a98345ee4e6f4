"""Asks the controller to change settings, for AlterConfigs and for IncrementalAlterConfigs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from gateway import admin
from gateway.config_resources import TOPIC, find_resource
from gateway.exchange import Exchange
from gateway.lookup import Lookup
from headrace_core.errors import ErrorCode, Refusal
from headrace_core.generated.controller_pb2 import AlterConfigsRequest, ConfigChange, ConfigOperation
from headrace_core.metadata.image import Topic
from headrace_core.rpc.methods import ALTER_CONFIGS
from headrace_core.security.acls import Operation

SET = 0
_DELETE = 1
_OPERATIONS = {
    SET: ConfigOperation.CONFIG_OPERATION_SET,
    _DELETE: ConfigOperation.CONFIG_OPERATION_DELETE,
    2: ConfigOperation.CONFIG_OPERATION_APPEND,
    3: ConfigOperation.CONFIG_OPERATION_SUBTRACT,
}


@dataclass(frozen=True)
class Wish:
    resource_type: int
    resource_name: str
    edits: list[tuple[str, int, str | None]]
    """Each is a name, Kafka's number for an operation, and a value."""
    result: admin.Result


async def alter(wishes: Sequence[Wish], exchange: Exchange, *, replace: bool, validate_only: bool) -> None:
    """Fills in the results."""
    mentions = Counter((wish.resource_type, wish.resource_name) for wish in wishes)
    request = AlterConfigsRequest(caller=exchange.caller(), validate_only=validate_only)
    pending = []
    try:
        lookup = await admin.fresh_lookup(exchange, Operation.ALTER_CONFIGS, admin.DEFAULT_TIMEOUT_MS)
        for wish in wishes:
            try:
                if mentions[wish.resource_type, wish.resource_name] > 1:
                    raise Refusal(ErrorCode.INVALID_REQUEST, "The request names it twice.")
                request.changes.append(_change(wish, lookup, replace))
                pending.append(wish.result)
            except Refusal as refusal:
                admin.report_refusal([wish.result], refusal)
        admin.report(pending, (await admin.ask(exchange, ALTER_CONFIGS, request, admin.DEFAULT_TIMEOUT_MS)).outcomes)
    except Refusal as refusal:
        admin.report_refusal([wish.result for wish in wishes], refusal)


def _change(wish: Wish, lookup: Lookup, replace: bool) -> ConfigChange:
    change = ConfigChange(replace=replace)
    if len({name for name, _, _ in wish.edits}) < len(wish.edits):
        raise Refusal(ErrorCode.INVALID_REQUEST, "The request names a setting twice.")
    for name, operation, value in wish.edits:
        if operation not in _OPERATIONS:
            raise Refusal(ErrorCode.INVALID_REQUEST, f"There is no operation {operation}.")
        if value is None and operation != _DELETE:
            raise Refusal(ErrorCode.INVALID_REQUEST, f"The setting {name[:100]!r} is null.")
        change.edits.add(name=name, operation=_OPERATIONS[operation], value=value)
    if wish.resource_type == TOPIC and not wish.resource_name:
        raise Refusal(ErrorCode.INVALID_REQUEST, "The defaults of topics are the settings of brokers.")
    resource = find_resource(lookup, Operation.ALTER_CONFIGS, wish.resource_type, wish.resource_name)
    if isinstance(resource, Topic):
        change.topic_id = resource.id
    else:
        change.broker_id = resource
    return change
