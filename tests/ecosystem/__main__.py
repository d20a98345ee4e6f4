"""Installs and builds every program of this suite that is missing, so that no test has to wait for that."""

import sys

from benchmarks.testbed import TestbedError
from benchmarks.testbed.java import CONNECT
from tests.agents.balancer import haproxy_command
from tests.ecosystem.drivers import COMMANDS
from tests.ecosystem.servers import streams_command

try:
    for install in (*COMMANDS.values(), streams_command, CONNECT.class_path, haproxy_command):
        install()
except TestbedError as error:
    sys.exit(str(error))
