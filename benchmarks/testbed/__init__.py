"""Real peers and real clusters on loopback, for the benchmarks and the tests.

Peers are installed on first use into a cache outside the checkout; `python -m benchmarks.testbed` does so ahead of
time. Of the product, this imports only `headrace.testing`, which drives a cluster from outside.
"""

from benchmarks.testbed.apache_kafka import ApacheKafka
from benchmarks.testbed.errors import TestbedError
from benchmarks.testbed.headrace import Headrace
from benchmarks.testbed.java import JavaProgram, kafka_class_path, kafka_tool
from benchmarks.testbed.kcat import kcat_path
from benchmarks.testbed.topics import Topics
from benchmarks.testbed.waiting import wait_until

__all__ = [
    "ApacheKafka",
    "Headrace",
    "JavaProgram",
    "TestbedError",
    "Topics",
    "kafka_class_path",
    "kafka_tool",
    "kcat_path",
    "wait_until",
]
