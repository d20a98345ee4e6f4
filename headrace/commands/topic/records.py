"""What `headrace topic produce` reads and `consume` prints."""

import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from headrace.cli.output import emit, say
from headrace.cli.terminal import Advance, progress, remark
from headrace.clients.topics import Record, TopicClient
from headrace.errors import CommandFailed

_RECORDS_PER_ADVANCE = 1000


def write_input(client: TopicClient, name: str, key_separator: str | None) -> None:
    records = _read_records(key_separator)
    if sys.stdin.isatty():  # Progress would draw over what is being typed.
        remark("Type one record a line, and end with Ctrl-D.")
        count = client.produce(name, records)
    else:
        with progress("Writing records") as advance:
            count = client.produce(name, _counted(records, advance))
    remark(f"Wrote {count} record{'' if count == 1 else 's'} to {name}.")
    say(None, topic=name, written=count)


def print_records(client: TopicClient, name: str, follow: bool, most: int | None, key_separator: str | None) -> None:
    with suppress(KeyboardInterrupt):
        for message in islice(client.messages(name, follow or most is not None), most):
            key, value = message.key(), message.value()
            prefix = b"" if key_separator is None else (key or b"") + os.fsencode(key_separator)
            emit(
                prefix + (value or b""),
                topic=name,
                partition=message.partition(),
                offset=message.offset(),
                timestamp_ms=message.timestamp()[1],
                key=key,
                value=value,
                headers=message.headers() or [],  # Pairs, since a name may repeat.
            )


def _counted(records: Iterable[Record], advance: Advance) -> Iterator[Record]:
    for count, record in enumerate(records):
        if count % _RECORDS_PER_ADVANCE == 0:
            advance(f"Writing records: {count:,}", None)
        yield record


def _read_records(key_separator: str | None) -> Iterator[tuple[bytes | None, bytes]]:
    try:
        lines = io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig", newline="\n")  # A lone CR is data.
        for number, line in enumerate(lines, start=1):
            text = line.removesuffix("\r\n").removesuffix("\n")
            if not key_separator:
                yield None, text.encode()
                continue
            key, found, value = text.partition(key_separator)
            if not found:
                raise CommandFailed(f"Line {number} has no {key_separator!r} after its key.")
            yield key.encode(), value.encode()
    except UnicodeDecodeError:
        raise CommandFailed("The input is not UTF-8 text.") from None
