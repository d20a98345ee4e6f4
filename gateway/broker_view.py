"""The broker view: each live broker is advertised at its own port of the gateway nearest to it."""

from dataclasses import dataclass, replace
from typing import Final

from headrace_core.listeners import Listener
from headrace_core.metadata.image import MetadataImage, Node
from headrace_core.net.addresses import split_address

NO_BROKER: Final = -1


@dataclass(frozen=True)
class Endpoint:
    broker: Node
    host: str
    port: int


def endpoints(image: MetadataImage, listener_name: str, *, include_fenced: bool = False) -> list[Endpoint]:
    """In the order of the broker ids. A broker whose slot lies beyond every gateway's range is left out."""
    nodes = [node for _, node in sorted(image.nodes.items())]
    gateways = [
        (node, listener)
        for node in nodes
        for listener in node.listeners
        if listener.name == listener_name and not node.fenced
    ]
    brokers = [node for node in nodes if node.is_broker and (include_fenced or not node.fenced)]
    return [endpoint for broker in brokers if (endpoint := _endpoint(broker, gateways)) is not None]


def coordinator_fronts(image: MetadataImage, listener_name: str) -> list[Endpoint]:
    """The brokers that may be named as coordinators.

    librdkafka looks up a coordinator's address only when its id changes. So a broker that is advertised elsewhere while
    its own gateway is down is left out, unless all are.
    """
    all_up = {node.id: replace(node, fenced=False, stopping=False) for node in image.nodes.values()}
    usual = {(each.broker.id, each.host, each.port) for each in endpoints(replace(image, nodes=all_up), listener_name)}
    listed = endpoints(image, listener_name)
    return [each for each in listed if (each.broker.id, each.host, each.port) in usual] or listed


def controller_id(listed: list[Endpoint], port_broker_id: int) -> int:
    """Where admin clients should send their requests. Any port serves them, so they may as well stay."""
    live = [each.broker.id for each in listed if not each.broker.fenced]
    return port_broker_id if port_broker_id in live else next(iter(live), NO_BROKER)


def brokers_by_slot(image: MetadataImage, gateway_id: int) -> dict[int, int]:
    """The broker that each port of a gateway stands for. The bootstrap port, slot 0, stands for the nearest."""
    by_slot = {node.slot: node.id for node in image.nodes.values() if node.is_broker}
    gateway = image.nodes.get(gateway_id)
    if gateway is None:
        return by_slot
    nearest = min(image.live_brokers(), key=lambda broker: _distance(broker, gateway), default=None)
    return by_slot if nearest is None else by_slot | {0: nearest.id}


def _endpoint(broker: Node, gateways: list[tuple[Node, Listener]]) -> Endpoint | None:
    able = [(_distance(broker, node), listener) for node, listener in gateways if broker.slot < len(listener.ports)]
    if not able:
        return None
    least = min(distance for distance, _ in able)
    nearest = [listener for distance, listener in able if distance == least]
    listener = nearest[(broker.slot - 1) % len(nearest)]  # Equally near gateways share the brokers.
    return Endpoint(broker, listener.host, listener.first_port + broker.slot)


def _distance(broker: Node, gateway: Node) -> tuple[bool, ...]:
    other_host = split_address(broker.address)[0] != split_address(gateway.address)[0]
    return gateway.stopping, broker.id != gateway.id, other_host, broker.rack != gateway.rack
