"""Creates topics and finds their leaders, by what a running broker tells any client."""

from collections.abc import Callable, Mapping

from confluent_kafka.admin import ClusterMetadata  # type: ignore[attr-defined]

from headrace.clients.topics import TopicClient
from headrace.errors import CommandFailed
from headrace.testing.brokers import Brokers
from headrace.testing.errors import ClusterError
from headrace.testing.waiting import wait_until


class _Client(TopicClient):
    @property
    def listing(self) -> ClusterMetadata:
        """As of when the client connected."""
        return self._listing


def create_topic(brokers: Brokers, name: str, partitions: int, factor: int, config: Mapping[str, str]) -> None:
    brokers.require_quorum()
    # Until the controller has noticed a broker's absence, it would make that broker a leader.
    client = _client_once(
        brokers, lambda listing: set(listing.brokers) == brokers.running(), "the brokers to be listed"
    )
    try:
        client.create(name, partitions, factor, config)
    except CommandFailed as failure:
        raise ClusterError(str(failure)) from None

    def is_led(listing: ClusterMetadata) -> bool:
        topic = listing.topics.get(name)
        return topic is not None and {each.leader for each in topic.partitions.values()} <= brokers.running()

    _client_once(brokers, is_led, f"every partition of {name} to have a leader")


def find_leader(brokers: Brokers, topic: str, index: int) -> int:
    def is_led(listing: ClusterMetadata) -> bool:
        if topic not in listing.topics:
            raise ValueError(f"There is no topic {topic!r}.")
        partitions = listing.topics[topic].partitions
        if index not in partitions:
            raise ValueError(f"{topic} has no partition {index!r}; the last is {max(partitions)}.")
        running, replicas = brokers.running(), partitions[index].replicas
        if running.isdisjoint(replicas):
            raise ClusterError(f"Partition {index} of {topic} has no leader: none of its replicas {replicas} runs.")
        return partitions[index].leader in running

    client = _client_once(brokers, is_led, f"partition {index} of {topic} to have a leader")
    return int(client.listing.topics[topic].partitions[index].leader)


def _client_once(brokers: Brokers, holds: Callable[[ClusterMetadata], bool], what: str) -> _Client:
    """A client whose listing is as wanted. Each attempt has a new one, so that none goes on to a paused broker."""
    found = []

    def attempt() -> bool:
        try:
            client = _Client(brokers.address())
        except CommandFailed:
            pass
        else:
            if holds(client.listing):
                found.append(client)
                return True
        brokers.require_quorum()  # Or else nothing will change.
        return False

    wait_until(attempt, what)
    return found[0]
