"""What abuse and backlogs cost a well-behaved producer: `python -m benchmarks.steadiness`."""
