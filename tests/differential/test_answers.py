"""Headrace answers as Apache Kafka does, in every version of every API that it serves."""

import re
from pathlib import Path

import pytest

from benchmarks.testbed import ApacheKafka, Headrace
from tests.differential.comparison import compare
from tests.differential.conversation import SERVED
from tests.differential.differences import DIFFERENCES, excuse_for
from tests.differential.servers import server
from tests.differential.transcripts import STORIES

_PAGE = Path(__file__).parents[2] / "docs" / "compatibility.md"


def transcripts(kind, directory, brokers):
    with server(kind, directory / f"{kind.__name__}-{brokers}", brokers) as running:
        return {story: story.transcribe(running) for story in STORIES if story.brokers == brokers}


def mismatches(expected, actual):
    return [each for story in actual for each in compare(story, expected[story], actual[story])]


def recorded():
    return {story: story.load() for story in STORIES}


def unexcused(found):
    return "\n".join(str(each) for each in found if not excuse_for(each))


@pytest.mark.timeout(600)
def test_headrace_gives_the_answers_on_file_but_for_the_listed_differences(tmp_path):
    found = mismatches(recorded(), transcripts(Headrace, tmp_path, 1) | transcripts(Headrace, tmp_path, 3))

    assert not unexcused(found)
    assert set(map(excuse_for, found)) == {pattern for patterns in DIFFERENCES.values() for pattern in patterns}


@pytest.mark.interop
@pytest.mark.timeout(900)
@pytest.mark.parametrize("brokers", [1, 3])
def test_apache_kafka_gives_the_answers_on_file_and_so_does_headrace(tmp_path, brokers):
    kafka = transcripts(ApacheKafka, tmp_path, brokers)

    assert not "\n".join(map(str, mismatches(recorded(), kafka)))
    assert not unexcused(mismatches(kafka, transcripts(Headrace, tmp_path, brokers)))


def test_every_served_api_has_a_story():
    assert {story.api for story in STORIES if story.brokers == 1} == SERVED.keys()


def test_the_manual_lists_exactly_the_differences_that_are_excused():
    _, section = _PAGE.read_text().split("| Case | Apache Kafka | Headrace | Reason |\n")

    assert re.findall(r"^\| (.+?) \|", section, re.MULTILINE) == list(DIFFERENCES)
