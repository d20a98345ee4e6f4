import asyncio

from headrace.commands.cert.authority import write_set
from headrace.local.ports import pick_ports
from headrace_core.generated.controller_pb2 import LatestOffsetRequest, LatestOffsetResponse
from headrace_core.rpc.grpc_client import GrpcTransport
from headrace_core.rpc.grpc_server import serving_grpc
from headrace_core.rpc.methods import LATEST_OFFSET
from headrace_core.rpc.secret import ClusterSecret
from headrace_core.rpc.transport import Routes
from headrace_core.security.certificates import Certificates


async def test_files_that_were_saved_on_windows_and_then_joined_serve_grpc_too(tmp_path):
    async def answer(request):
        return LatestOffsetResponse(metadata_offset=7)

    for path in write_set(tmp_path, [], []):
        blocks = path.read_text().replace("\n", "\r\n").replace("-----BEGIN", "\ufeff-----BEGIN")
        path.write_bytes(blocks.encode())
    secret = ClusterSecret("s", certificates=Certificates(str(tmp_path / "server.pem"), "", str(tmp_path / "ca.pem")))
    address, routes = f"127.0.0.1:{pick_ports(1)}", Routes()
    routes.add_unary(LATEST_OFFSET, answer)

    async with serving_grpc(address, routes, secret), asyncio.TaskGroup() as tasks:
        transport = GrpcTransport(secret, tasks)
        answered = await transport.call(address, LATEST_OFFSET, LatestOffsetRequest(), 20_000)
        await transport.close()

    assert answered.metadata_offset == 7


def test_files_that_could_not_be_read_are_tried_again_once_their_permissions_change(tmp_path):
    write_set(tmp_path, [], [])
    certificates = Certificates(str(path := tmp_path / "server.pem"), "", "")
    before, changed_ns = certificates.current(), path.stat().st_ctime_ns

    while path.stat().st_ctime_ns == changed_ns:  # The kernel's clock for files is coarse.
        path.chmod(0o640)

    assert certificates.current() is not before
