"""All the answers that a server gives to a story, in every version, and those of Apache Kafka that are on file."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from tests.differential.conversation import SERVED, Conversation
from tests.differential.stories import (
    cluster,
    configs,
    groups,
    offsets,
    quotas,
    records,
    replicas,
    security,
    topics,
    transactions,
)


@dataclass(frozen=True)
class Story:
    """A transcript maps a label and a version to an answer."""

    tell: object
    brokers: int

    @property
    def api(self):
        return self.tell.__name__

    @property
    def name(self):
        return self.api if self.brokers == 1 else f"{self.api}.replicated"

    @property
    def file(self):
        return Path(__file__).with_name("answers") / f"{self.name}.jsonl"

    def transcribe(self, server):
        transcript = {}
        for version in SERVED[self.api]:
            with Conversation(server, self.api, version) as conversation:
                self.tell(conversation)
                if self.brokers == 1:
                    security.denied(conversation)
            transcript |= {(label, version): answer for label, answer in conversation.answers.items()}
        return transcript

    def load(self):
        lines = map(json.loads, self.file.read_text().splitlines())
        return {(label, version): answer for label, versions, answer in lines for version in versions}

    def save(self, transcript):
        """A line for each label and each distinct answer to it."""
        versions = defaultdict(lambda: defaultdict(list))
        for (label, version), answer in transcript.items():
            versions[label][json.dumps(answer, sort_keys=True)].append(version)
        lines = (f"[{json.dumps(label)}, {at}, {text}]\n" for label in versions for text, at in versions[label].items())
        self.file.write_text("".join(lines))


STORIES = [
    *(
        Story(each, 1)
        for module in (cluster, topics, records, configs, groups, offsets, transactions, security, quotas)
        for each in module.STORIES
    ),
    *(Story(each, 3) for each in replicas.STORIES),
]
