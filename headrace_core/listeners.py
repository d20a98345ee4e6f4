"""A gateway's named ranges of Kafka ports."""

import re
from dataclasses import dataclass, replace

from headrace_core.dotted import split_list
from headrace_core.net.addresses import HOST_PATTERN, WILDCARD_HOSTS, join_address

DEFAULT_PORT_COUNT = 8
_MAX_PORT_COUNT = 1024
_LISTENER = re.compile(r"(?P<name>\w+)://" + HOST_PATTERN + r"?:(?P<first>[0-9]{1,5})(-(?P<last>[0-9]{1,5}))?")
_SOUNDS_SECURE = re.compile("SSL|TLS|SASL")
PLAINTEXT = "PLAINTEXT"
PROTOCOLS = (PLAINTEXT, "SSL", "SASL_PLAINTEXT", "SASL_SSL")


@dataclass(frozen=True, slots=True)
class Listener:
    """In the broker view the first port bootstraps, and the broker with slot N is served at `first_port + N`."""

    name: str
    host: str
    first_port: int
    last_port: int
    protocol: str = PLAINTEXT
    is_agent: bool = False
    """It presents the agent view, on one port."""

    @property
    def has_tls(self) -> bool:
        return self.protocol.endswith("SSL")

    @property
    def has_sasl(self) -> bool:
        return self.protocol.startswith("SASL")

    @property
    def ports(self) -> range:
        return range(self.first_port, self.last_port + 1)

    @property
    def bootstrap_address(self) -> str:
        return join_address(self.host, self.first_port)


def parse_listeners(text: str) -> list[Listener]:
    """Reads `NAME://HOST:FIRST[-LAST]`, separated by commas. No host means every interface, as in Kafka."""
    listeners = [_parse_listener(part.strip()) for part in text.split(",")]
    if len({listener.name for listener in listeners}) < len(listeners):
        raise ValueError("each listener needs a name of its own")
    return listeners


def with_protocols(listeners: list[Listener], protocol_map: str, default: str) -> list[Listener]:
    """Each gets the protocol that the map gives its name, or else the one that it is named after, or else `default`."""
    protocols = {each: each for each in PROTOCOLS}
    for name, _, protocol in (each.upper().partition(":") for each in split_list(protocol_map)):
        if protocol not in PROTOCOLS:
            raise ValueError(
                f"'listener.security.protocol.map' takes NAME:PROTOCOL, with one of {', '.join(PROTOCOLS)}."
            )
        if name not in PROTOCOLS and all(name != each.name for each in listeners):
            raise ValueError(f"'listener.security.protocol.map' names {name}, which is not in 'listeners'.")
        protocols[name] = protocol
    for name in (each.name for each in listeners if each.name not in protocols and default == PLAINTEXT):
        if _SOUNDS_SECURE.search(name):
            raise ValueError(f"The listener {name} would be PLAINTEXT: name it in 'listener.security.protocol.map'.")
    return [replace(each, protocol=protocols.get(each.name, default)) for each in listeners]


def named_in(text: str, setting: str, listeners: list[Listener]) -> set[str]:
    names = {name.upper() for name in split_list(text)}
    if unknown := names - {each.name for each in listeners}:
        raise ValueError(f"{setting!r} names {min(unknown)}, which is not in 'listeners'.")
    return names


def as_agent(listener: Listener) -> Listener:
    return replace(listener, last_port=listener.first_port, is_agent=True)


def in_own_casing(listener: Listener, node_id: int) -> Listener:
    """Clients take brokers with one address for one broker, and DNS ignores case. So the capitals spell the node id."""
    host, bits = "", node_id
    for character in listener.host.lower():
        if character.isalpha():
            character, bits = character.upper() if bits & 1 else character, bits >> 1
        host += character
    if bits or ":" in host or not any(map(str.isalpha, host)):
        letters = max(1, node_id.bit_length())
        raise ValueError(f"Behind a balancer, node {node_id} must advertise a host name of {letters} letters or more.")
    return replace(listener, host=host)


def advertise(bound: list[Listener], advertised_text: str) -> list[Listener]:
    """The listeners as clients reach them. An advertised range is as long as the bound one."""
    overrides = {listener.name: listener for listener in parse_listeners(advertised_text)} if advertised_text else {}
    listeners = []
    for listener in bound:
        shown = overrides.pop(listener.name, listener)
        if shown.host in WILDCARD_HOSTS:
            raise ValueError(f"Clients cannot connect to {shown.host}, so name a host in 'advertised.listeners'.")
        last_port = shown.first_port + len(listener.ports) - 1
        listeners.append(replace(listener, host=shown.host, first_port=shown.first_port, last_port=last_port))
    if overrides:
        raise ValueError(f"'advertised.listeners' names {min(overrides)}, which is not in 'listeners'.")
    return listeners


def _parse_listener(text: str) -> Listener:
    match = _LISTENER.fullmatch(text)
    if match is None:
        raise ValueError("a listener is of the form NAME://HOST:FIRST_PORT-LAST_PORT")
    first_port = int(match["first"])
    last_port = int(match["last"]) if match["last"] else first_port + DEFAULT_PORT_COUNT - 1
    if not 0 < first_port < last_port < min(first_port + _MAX_PORT_COUNT, 65536):
        raise ValueError(f"a listener needs 2 to {_MAX_PORT_COUNT} valid ports: one to bootstrap and one a broker")
    return Listener(match["name"].upper(), (match["host"] or WILDCARD_HOSTS[0]).strip("[]"), first_port, last_port)
