"""Runs the `headrace` command as a user does."""

import os
import subprocess
import sys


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


def refusal_of(*arguments, **options):
    """The one sentence with which a command fails. Log lines, which start with the date, are left out."""
    status, _, errors = headrace(*arguments, **options)
    assert status == 1, errors
    (sentence,) = [line for line in errors if not line[:4].isdigit()]
    return sentence
