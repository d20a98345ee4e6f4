"""Installs every peer that is missing, and says where each one is."""

import sys

from benchmarks.testbed import TestbedError, kafka_class_path, kcat_path
from benchmarks.testbed.java import java_path


def main() -> None:
    try:
        print(f"Java: {java_path()}")
        print(f"Apache Kafka: {kafka_class_path()}")
        print(f"kcat: {kcat_path()}")
    except TestbedError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
