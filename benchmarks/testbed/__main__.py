"""Installs every peer that is missing, and says where each one is."""

import argparse
import sys

from benchmarks.testbed import TestbedError, kafka_class_path, kcat_path
from benchmarks.testbed.java import java_path
from benchmarks.testbed.s3 import weed_path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--s3", action="store_true", help="the S3 server too")
    options = parser.parse_args()
    try:
        print(f"Java: {java_path()}")
        print(f"Apache Kafka: {kafka_class_path()}")
        print(f"kcat: {kcat_path()}")
        if options.s3:
            print(f"SeaweedFS: {weed_path()}")
    except TestbedError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
