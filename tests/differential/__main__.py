"""Records Apache Kafka's answers anew: `python -m tests.differential [STORY...]`."""

import sys
import tempfile
from pathlib import Path

from benchmarks.testbed import ApacheKafka
from tests.differential.servers import server
from tests.differential.transcripts import STORIES

wanted = [story for story in STORIES if story.name in sys.argv[1:] or not sys.argv[1:]]
for brokers in sorted({story.brokers for story in wanted}):
    with tempfile.TemporaryDirectory() as directory, server(ApacheKafka, Path(directory), brokers) as kafka:
        for story in wanted:
            if story.brokers == brokers:
                story.save(story.transcribe(kafka))
