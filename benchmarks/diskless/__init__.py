"""What diskless topics take and cost, on a real S3-compatible server: `python -m benchmarks.diskless`."""
