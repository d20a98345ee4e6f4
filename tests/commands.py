"""Runs the `headrace` command as a user does."""

import contextlib
import io
import json
import os
import pty
import select
import subprocess
import sys

from headrace.cli import execute


def headrace(*arguments, stdin=b"", variables=None, cwd=None):
    """Returns the exit status, the standard output and the lines of the standard error."""
    command = [sys.executable, "-m", "headrace", *map(str, arguments)]
    done = subprocess.run(
        command, input=stdin, capture_output=True, env=os.environ | (variables or {}), cwd=cwd, timeout=60
    )
    return done.returncode, done.stdout.decode(), done.stderr.decode().splitlines()


def output_of(*arguments, **options):
    status, output, errors = headrace(*arguments, **options)
    assert status == 0, errors
    return output


def refusal_of(*arguments, status=1, **options):
    """The one sentence with which a command fails. Log lines, which start with the date, are left out."""
    ended_with, _, errors = headrace(*arguments, **options)
    assert ended_with == status, errors
    (sentence,) = [line for line in errors if not line[:4].isdigit()]
    return sentence


def in_process(*arguments):
    """Like `headrace`, without the time that an interpreter takes to start."""
    output, errors = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
        status = execute(list(map(str, arguments)))
    output.seek(0)
    return status, output.read(), errors.getvalue().splitlines()


def json_lines_of(*arguments, status=0):
    ended_with, output, errors = in_process(*arguments, "--json")
    assert ended_with == status, errors
    return list(map(json.loads, output.splitlines()))


def json_of(*arguments, status=0):
    (document,) = json_lines_of(*arguments, status=status)
    return document


def failure_of(*arguments, status=1):
    """Like `refusal_of`, in this process."""
    ended_with, _, errors = in_process(*arguments)
    assert (ended_with, len(errors)) == (status, 1), errors
    return errors[0]


def misuse_of(*arguments):
    return failure_of(*arguments, status=2)


def at_terminal(*arguments, typed=b""):
    """Input and errors are a terminal's. Returns the exit status, the standard output and what the terminal got."""
    command, (screen, device) = [sys.executable, "-m", "headrace", *map(str, arguments)], pty.openpty()
    variables = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(command, stdin=device, stdout=subprocess.PIPE, stderr=device, env=variables) as process:
        os.close(device)
        os.write(screen, typed)
        shown = b""
        with contextlib.suppress(OSError):  # That is how Linux says that the other side has closed.
            while select.select([screen], [], [], 60)[0] and (more := os.read(screen, 4096)):
                shown += more
        os.close(screen)
        output = process.communicate(timeout=60)[0]
    return process.returncode, output.decode(), shown.decode()
