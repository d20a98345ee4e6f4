"""Kafka's rule for the name of a topic. A legal name is also safe as part of a file name."""

import re

METADATA_TOPIC = "__cluster_metadata"
"""What Kafka's tools call the quorum's log. No topic has this name."""
TOPIC_NAME_RULE = "A topic's name is 1 to 249 ASCII letters, digits, '.', '_' and '-', and is not '.' or '..'."
_LEGAL_TOPIC_NAME = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")


def is_legal_topic_name(name: str) -> bool:
    return _LEGAL_TOPIC_NAME.fullmatch(name) is not None
