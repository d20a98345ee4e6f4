"""The history as running controllers serve it."""

import time
from collections.abc import Sequence

import grpc

from headrace_core.generated.history_pb2 import ReadHistoryRequest, ReadHistoryResponse
from headrace_core.generated.metadata_pb2 import SealedEntry
from headrace_core.history.reader import End, History, HistoryUnreadable
from headrace_core.rpc.grpc_link import COMMON_OPTIONS, TOKEN_KEY
from headrace_core.rpc.grpc_tls import channel_credentials
from headrace_core.rpc.methods import READ_HISTORY
from headrace_core.rpc.secret import ClusterSecret
from headrace_core.security.certificates import Certificates

_CALL_TIMEOUT_S = 5
_PATIENCE_S = 60
_PAUSE_S = 0.1
_CHANNEL_OPTIONS = [*COMMON_OPTIONS, ("grpc.enable_http_proxy", 0)]


class QuorumHistory(History):
    """Committed entries are the same on every voter, so a read goes on with another when one fails."""

    def __init__(self, voters: Sequence[str], secret: str, certificate_files: Sequence[str] = ()) -> None:
        self._certificate_files = certificate_files
        self._voters = list(voters)
        self._secret = secret

    def end(self) -> End:
        """The furthest of the voters that answer."""
        answers = [each for address in self._voters if (each := self._ask(address, ReadHistoryRequest())) is not None]
        if not answers:
            raise HistoryUnreadable(f"No controller answers at {', '.join(self._voters)}.")
        return End(max(each.end_offset for each in answers), any(each.is_leader for each in answers))

    def between(self, start: int, end: int) -> History:
        first = hash((start, end)) % len(self._voters)  # Parallel readers spread over the voters.
        return QuorumHistory(self._voters[first:] + self._voters[:first], self._secret, self._certificate_files)

    def page(self, offset: int) -> list[SealedEntry]:
        give_up_at = time.monotonic() + _PATIENCE_S
        while time.monotonic() < give_up_at:
            answer = self._ask(self._voters[0], ReadHistoryRequest(offset=offset))
            if answer is not None and offset < answer.end_offset:
                return list(answer.entries)
            self._voters.append(self._voters.pop(0))
            time.sleep(_PAUSE_S)
        raise HistoryUnreadable(f"No controller has served metadata offset {offset} within {_PATIENCE_S} s.")

    def _ask(self, address: str, request: ReadHistoryRequest) -> ReadHistoryResponse | None:
        """A channel costs little beside a page, and a new one finds a controller whose address has changed."""
        try:
            with self._channel(f"dns:///{address}") as channel:
                call = channel.unary_unary(
                    READ_HISTORY.path, ReadHistoryRequest.SerializeToString, ReadHistoryResponse.FromString
                )
                return call(request, _CALL_TIMEOUT_S, ((TOKEN_KEY, ClusterSecret(self._secret).token),))
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.UNAUTHENTICATED:
                raise HistoryUnreadable(f"The controller at {address} does not accept the secret.") from None
            return None

    def _channel(self, target: str) -> grpc.Channel:
        if not self._certificate_files:
            return grpc.insecure_channel(target, _CHANNEL_OPTIONS)
        return grpc.secure_channel(
            target, channel_credentials(Certificates(*self._certificate_files)), _CHANNEL_OPTIONS
        )
