"""Sends an application's events into a pipeline, without ever holding the application up. See docs/pipeline.md."""

from headrace.events.ledger import Counts
from headrace.events.producer import EventProducer

__all__ = ["Counts", "EventProducer"]
