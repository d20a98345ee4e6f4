"""Measures Headrace beside Apache Kafka under the same load: `python -m benchmarks --help`.

`method` is the procedure, `workloads` and `load` are what it applies, and `report` prints the outcome. Servers are
driven from outside, as a user drives them, so nothing here imports the product.
"""
