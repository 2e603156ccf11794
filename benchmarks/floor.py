"""The do-nothing server: grpcio returning recorded bytes. Run as `python -m benchmarks.floor FILE ADDRESS`."""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import msgspec

from provider.rpc.server import unread_handler

Replies = dict[str, dict[bytes, bytes]]
"""By call, then by `key`."""

_SERVICE = "clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider"


def key(rpc: str, request: bytes) -> bytes:
    """Cuts the provider id out of a node, whose maps come in any order, without parsing it."""
    if rpc == "NodeGroupForNode":
        start = request.find(b"aws:")
        return request[start : start + request[start - 1]]
    return request


def _handler(rpc: str, replies: dict[bytes, bytes]) -> Callable[[bytes, grpc.ServicerContext], bytes]:
    return lambda request, _: replies.get(key(rpc, request), b"")


def main(recording: str, address: str) -> None:
    replies = msgspec.msgpack.decode(Path(recording).read_bytes(), type=Replies)
    server = grpc.server(ThreadPoolExecutor(16))
    handlers: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
        rpc: grpc.unary_unary_rpc_method_handler(_handler(rpc, each)) for rpc, each in replies.items()
    }
    handlers["NodeGroupGetOptions"] = unread_handler(bytes)
    server.add_registered_method_handlers(_SERVICE, handlers)
    server.add_insecure_port(address)
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    main(*sys.argv[1:])
