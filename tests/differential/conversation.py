"""One telling of a story: its requests in one version to one server, and the answers."""

import contextlib
import dataclasses
import functools
import uuid

from kio.static.constants import EntityType

from benchmarks.testbed import wait_until
from gateway.dispatch import APIS
from tests.differential.decoding import element_of, read_response
from tests.differential.normal_form import NormalForm
from tests.wire import VERSIONS, PartitionWire, Wire, encode, error_of, load_entity_schema, request_of

SERVED = {api.key.name.lower(): range(api.min_version, api.max_version + 1) for api in APIS.values()}
HUNG_UP = {"hung_up": True}
_BEACON = "beacon"


@dataclasses.dataclass(frozen=True)
class Topic:
    name: str
    id: uuid.UUID | None = None

    @property
    def named(self):
        """Its fields in a request of any API and version."""
        return {"name": self.name, "topic": self.name, "topic_id": self.id}


ILLEGAL = Topic("not legal!")


class Conversation(contextlib.ExitStack):
    """Calling it sends a request of the story's own API, and notes the answer under a label."""

    def __init__(self, server, api, version):
        super().__init__()
        self.bootstrap, self.api, self.version = server.bootstrap, api, version
        self.prefix = f"{uuid.uuid4().hex[:8]}-"
        self.absent = Topic(self.name("absent"), uuid.uuid4())
        self.answers = {}
        self.broker_id = 1
        """Where requests go."""
        self.source_host = None
        self.wire = self.enter_context(Wire(self.bootstrap))
        """For what is not compared."""
        self._aliases = {self.absent.id: "<absent>"}
        self._addresses = self.wire.addresses()
        self._connections = {}

    def __call__(self, label, keep=None, until=None, **fields):
        return self.check(label, self.api, self.version, keep, until, **fields)

    def check(self, label, api, version=None, keep=None, until=None, **fields):
        """Of any API. `keep` cuts the answer down before it is noted. It asks again while `until` refuses that."""
        assert label not in self.answers
        assert _names_in(fields) <= _field_names(api) | Topic("").named.keys() or self.source_host, (
            "a field's name is misspelt"
        )
        version, answers = VERSIONS[api] if version is None else version, []

        def is_final():
            answers.append(self._exchange(api, version, fields))
            return until is None or until(answers[-1])

        wait_until(is_final, f"the answer to {label!r}")
        self.note(label, answers[-1] if keep is None or answers[-1] is HUNG_UP else keep(answers[-1]))
        return answers[-1]

    def note(self, label, answer):
        self.answers[label] = NormalForm(self.prefix, self._aliases).of(answer)

    def name(self, word):
        """One that nothing else on the server has."""
        return self.prefix + word

    def alias(self, value, word):
        """From now on, answers show this word for that value."""
        self._aliases[value] = f"<{word}>"

    def own(self, array, field):
        """For `keep`: drops from a listing what other stories have left."""
        return lambda answer: answer | {array: [each for each in answer[array] if self.prefix in each[field]]}

    def topic(self, word, partitions=1, configs=None, replicas=(1,)):
        assignments = [{"partition_index": index, "broker_ids": list(replicas)} for index in range(partitions)]
        created = self.wire.create(self.name(word), -1, -1, configs, assignments=assignments)
        assert error_of(created) == "NONE"
        self.alias(created.topic_id, word)
        topic = Topic(created.name, created.topic_id)
        for index in range(partitions):
            self.partition(topic, index)
        return topic

    def partition(self, topic, index=0):
        return self.enter_context(PartitionWire(self.bootstrap, topic.name, index))

    def settle(self):
        """Kafka's brokers learn of a change after its controller has answered. They learn of changes in order."""
        self.wire.create(_BEACON)
        value = str(uuid.uuid4().int >> 66)
        assert error_of(self.wire.alter(_BEACON, {"flush.ms": value})) == "NONE"
        for address in self._addresses.values():
            with Wire(address) as wire:
                wait_until(lambda: value in (each.value for each in wire.configs(_BEACON).values()), "the brokers")

    def _exchange(self, api, version, fields):
        if (route := (self.broker_id, self.source_host)) not in self._connections:
            self._connections[route] = self.enter_context(Wire(self._addresses[self.broker_id], None, self.source_host))
        wire = self._connections[route]
        wire.socket.sendall(encode(request_of(api, version, **fields)))
        if frame := wire.read_frame():
            return read_response(api, version, frame)
        del self._connections[route]
        return HUNG_UP


def _names_in(given):
    if isinstance(given, dict):
        return set(given).union(*map(_names_in, given.values()))
    return set().union(*map(_names_in, given)) if isinstance(given, list) else set()


@functools.cache
def _field_names(api):
    def names_of(schema):
        fields = dataclasses.fields(schema) if schema else ()
        return {each.name for each in fields}.union(*(names_of(element_of(each.type)) for each in fields))

    return set().union(*(names_of(load_entity_schema(api, each, EntityType.request)) for each in SERVED[api]))
