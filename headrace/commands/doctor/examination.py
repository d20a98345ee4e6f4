"""`headrace doctor`: tries every advertised address from here, and names the setting behind each that fails."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Iterator, Sequence
from dataclasses import dataclass

from headrace.cli.output import say
from headrace.cli.tables import print_table
from headrace.cli.terminal import progress
from headrace.clients.cluster import ClusterClient, with_client
from headrace.commands.doctor.probes import Listing, Stranger, Unreachable, try_controller, try_kafka, try_port
from headrace.errors import CommandFailed, Misuse
from headrace.sources import read_certificates, read_secret
from headrace_core.listeners import PLAINTEXT
from headrace_core.metadata.image import MetadataImage, Node
from headrace_core.net.addresses import join_address, split_address
from headrace_core.rpc.grpc_client import GrpcTransport
from headrace_core.rpc.lane import lane_address
from headrace_core.rpc.secret import ClusterSecret
from headrace_core.settings import Settings

_WRONG_SECRET = "Set 'cluster.secret' or 'cluster.secret.file' to what the controllers have."


@dataclass(frozen=True)
class Finding:
    subject: str
    address: str
    fault: str = ""
    advice: str = ""
    listener: str = ""
    """Its name, if the address is one of a gateway's Kafka ports."""


def examine_as_client(bootstrap: str) -> None:
    """Follows the steps of a client that is given `bootstrap`."""
    addresses = [address.strip() for address in bootstrap.split(",")]
    try:
        for address in addresses:
            split_address(address)
    except ValueError as error:
        raise Misuse(f"--bootstrap takes addresses with commas, and {error}.") from None
    with progress("Trying addresses"):
        findings = asyncio.run(_follow_bootstrap(addresses))
    _report(findings)


def examine_as_operator(settings: Settings) -> None:
    """Tries the voters, and then all that the nodes have registered with them."""
    with progress("Trying the voters"):
        findings = asyncio.run(_try_voters(settings))

    async def try_nodes(client: ClusterClient) -> None:
        image = client.image
        if image.pending_restore is not None:  # Its addresses are the backup's.
            advice = (
                "No node serves until the restore has finished; `headrace metadata status` shows whom it waits for."
            )
            findings.append(Finding("The quorum", "", "it is being restored", advice))
            return
        findings.extend(await asyncio.gather(*_internal_tries(image), *_listener_tries(image)))
        findings.extend(_shared_addresses(image))
        findings.extend(_short_ranges(image))

    if 2 * sum(not each.fault for each in findings) > len(findings):
        try:
            with progress("Trying the nodes"):
                with_client(settings, try_nodes, during_restore=True)
        except CommandFailed:
            advice = "The voters do not reach each other: run this beside each, with its 'controller.quorum.voters'."
            findings.append(Finding("The quorum", "", "it has no leader", advice))
    _report(findings)


async def _find(subject: str, address: str, attempt: Awaitable[object], advice: str, listener: str = "") -> Finding:
    try:
        await attempt
    except Unreachable as fault:
        return Finding(subject, address, str(fault), _WRONG_SECRET if isinstance(fault, Stranger) else advice, listener)
    return Finding(subject, address, listener=listener)


async def _follow_bootstrap(addresses: Sequence[str]) -> list[Finding]:
    listings: dict[str, Listing] = {}

    async def ask(address: str) -> None:
        listings[address] = await try_kafka(address)

    advice = "A bootstrap address is the first port in a running gateway's 'listeners', on an interface within reach."
    findings = list(await asyncio.gather(*(_find("Bootstrap", each, ask(each), advice) for each in addresses)))
    advertised: dict[tuple[int, str], str] = {}  # With the bootstrap address that named it.
    for bootstrap in filter(listings.__contains__, addresses):
        for broker in listings[bootstrap].brokers.items():
            advertised.setdefault(broker, bootstrap)
        if not listings[bootstrap].brokers:
            findings.append(Finding("Brokers", bootstrap, "it lists none", "Start a process with the role data-plane."))
    return findings + await asyncio.gather(
        *(
            _find(f"Broker {broker}", address, try_kafka(address, listings[via].cluster_id), _redirect(via, address))
            for (broker, address), via in sorted(advertised.items())
        )
    )


def _redirect(bootstrap: str, advertised: str) -> str:
    """The advice for a broker that is out of reach, though `bootstrap` is not."""
    host = split_address(advertised)[0]
    if host == split_address(bootstrap)[0]:
        return (
            f"Each broker has a port of its own. Open the gateway's whole range of 'listeners' at {host}, "
            "or set 'advertised.listeners' to the first port of the range that is open."
        )
    return (
        f"The gateway at {bootstrap} sends its clients to {host}. Bootstrap from a listener that is meant for this "
        f"network, or set 'advertised.listeners' to an address that works from here, as in NAME://{bootstrap}."
    )


async def _try_voters(settings: Settings) -> list[Finding]:
    advice = "Start voter {}, or make its entry in 'controller.quorum.voters' lead to its 'internal.listener'."
    voters = [voter.strip().split("@") for voter in settings.controller_quorum_voters.split(",")]
    secret = ClusterSecret(read_secret(settings), certificates=read_certificates(settings))
    async with asyncio.TaskGroup() as tasks:
        transport = GrpcTransport(secret, tasks)
        tries = [_find(f"Voter {each}", at, try_controller(transport, at), advice.format(each)) for each, at in voters]
        findings = await asyncio.gather(*tries)
        await transport.close()
    return findings


def _internal_tries(image: MetadataImage) -> Iterator[Awaitable[Finding]]:
    for _, node in sorted(image.nodes.items()):
        advice = (
            f"Node {node.id} is down: start it, or remove it with `headrace cluster drain {node.id} --forget`."
            if node.fenced
            else f"Set 'advertised.internal.listener' of node {node.id} to an address that leads to its "
            "'internal.listener', and open the port after it too."
        )
        yield _find(f"Node {node.id}", node.address, try_port(node.address), advice)
        if node.is_broker:
            lane = join_address(*lane_address(node.address))
            yield _find(f"Node {node.id}, record lane", lane, try_port(lane), advice)


def _listener_tries(image: MetadataImage) -> Iterator[Awaitable[Finding]]:
    """Every gateway's port for every broker, since a broker is advertised at another gateway when its own fails."""
    for gateway in _live_nodes(image):
        for listener in gateway.listeners:
            advice = (
                f"Set {listener.name} in 'advertised.listeners' of node {gateway.id} to an address that leads to its "
                "'listeners', and open the whole range."
            )
            for slot, purpose in [(0, "bootstrap"), *((each.slot, f"broker {each.id}") for each in _brokers(image))]:
                if slot < len(listener.ports):
                    subject = f"Node {gateway.id}, {listener.name}, {purpose}"
                    address = join_address(listener.host, listener.first_port + slot)
                    is_open = listener.protocol == PLAINTEXT  # The others say nothing to a stranger.
                    attempt = try_kafka(address, image.cluster_id) if is_open else try_port(address)
                    yield _find(subject, address, attempt, advice, listener.name)


def _shared_addresses(image: MetadataImage) -> Iterator[Finding]:
    """Such as the default address, on loopback, which answers wherever a node runs."""
    for address, count in Counter(node.address for node in _live_nodes(image)).items():
        if count > 1:
            advice = "Give each node an 'advertised.internal.listener' of its own."
            yield Finding(f"{count} nodes", address, "all advertise this address", advice)


def _short_ranges(image: MetadataImage) -> Iterator[Finding]:
    needed = 1 + max((broker.slot for broker in _brokers(image)), default=0)
    for gateway in _live_nodes(image):
        for listener in gateway.listeners:
            if len(listener.ports) < needed and not listener.is_agent:
                subject = f"Node {gateway.id}, {listener.name}"
                advice = f"Give {listener.name} in 'listeners' of node {gateway.id} at least {needed} ports."
                yield Finding(subject, listener.bootstrap_address, "a broker has no port in this range", advice)


def _live_nodes(image: MetadataImage) -> list[Node]:
    return [node for _, node in sorted(image.nodes.items()) if not node.fenced]


def _brokers(image: MetadataImage) -> list[Node]:
    return [node for _, node in sorted(image.nodes.items()) if node.is_broker]


def _report(findings: Sequence[Finding]) -> None:
    """A listener may be meant for another network, so one that fails is no failure if another works."""
    rows = [(each.subject, each.address, each.fault or "ok") for each in findings]
    print_table("addresses", ("Tried", "Address", "Result"), rows)
    say("", advice=[])
    faulty = [each for each in findings if each.fault]
    failing = {each.listener for each in faulty} - {""}
    working = {each.listener for each in findings} - {""} - failing
    if not faulty:
        say("Every address can be reached from here.")
    if working and failing:
        remark = (
            f"Clients here can use the listener {', '.join(sorted(working))}. If they are meant to use "
            f"{', '.join(sorted(failing))} too, change it in 'advertised.listeners'."
        )
        say(remark, remark=remark)
    if advice := dict.fromkeys(each.advice for each in faulty if not (working and each.listener)):
        say("\n".join(advice), advice=list(advice))
        raise CommandFailed
