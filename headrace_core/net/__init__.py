"""TCP without copies: connections that carry size-prefixed frames, for Kafka clients and for the record lane."""
