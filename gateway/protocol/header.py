"""The start of every request, which says how to read the rest."""

from typing import Final, final

from gateway.protocol.reader import Reader


@final
class RequestHeader:
    """The key and the version are as the client sent them, and may name nothing that exists."""

    def __init__(self, api_key: int, api_version: int, correlation_id: int, client_id: str) -> None:
        self.api_key: Final = api_key
        self.api_version: Final = api_version
        self.correlation_id: Final = correlation_id
        self.client_id: Final = client_id


def read_request_header(reader: Reader) -> RequestHeader:
    """Reads through the client id. If the version proves flexible, the caller skips the header's tagged fields."""
    api_key = reader.int16()
    api_version = reader.int16()
    correlation_id = reader.int32()
    # The client id keeps its int16 length in flexible versions. As in Kafka, a null one is empty.
    client_id = reader.nullable_string(flexible=False)
    return RequestHeader(api_key, api_version, correlation_id, client_id or "")
