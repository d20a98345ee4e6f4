"""Measures Headrace beside Apache Kafka under the same load: `python -m benchmarks --help`.

`workloads` and `variants` say what is measured, `load` applies it, `method` is the procedure and `report` prints the
outcome. Servers are driven from outside, as a user drives them, so nothing here imports the product.
"""
