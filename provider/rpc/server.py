"""The gRPC server: its limits, and the one place where errors become status codes."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any, TypeVar

import grpc
import structlog
from google.protobuf.message import DecodeError, Message

from provider.kube.errors import ApiError
from provider.model import errors
from provider.rpc.address import Address, SocketFile
from provider.rpc.gen import externalgrpc_pb2 as pb
from provider.rpc.metrics import CallStats
from provider.rpc.service import Context, Service
from provider.rpc.tls import Certificates

log = structlog.get_logger()

MAX_REQUEST_BYTES = 4 * 2**20
MAX_CONCURRENT_CALLS = 128
# Longer than a published Fleet is used for, so that a replica refreshes when the autoscaler reconnects to it.
CONNECTION_SECONDS = 120
_GRACE_SECONDS = 30

SERVICE = pb.DESCRIPTOR.services_by_name["CloudProvider"]
_GET_OPTIONS = "NodeGroupGetOptions"
_STATUS = {
    errors.InputError: grpc.StatusCode.INVALID_ARGUMENT,
    errors.NotFoundError: grpc.StatusCode.NOT_FOUND,
    errors.RejectedError: grpc.StatusCode.FAILED_PRECONDITION,
    errors.DeadlineError: grpc.StatusCode.DEADLINE_EXCEEDED,
    errors.NoTemplateError: grpc.StatusCode.UNIMPLEMENTED,  # the one code that skips just that group
}
T = TypeVar("T")


class Server:
    def __init__(
        self,
        service: Service,
        stats: dict[str, CallStats],
        address: Address | SocketFile,
        certificates: Certificates | None,
    ) -> None:
        """Binds the port or the socket. Fills `stats` with one entry per call."""
        self._server = grpc.server(
            ThreadPoolExecutor(MAX_CONCURRENT_CALLS, thread_name_prefix="rpc"),
            maximum_concurrent_rpcs=MAX_CONCURRENT_CALLS,
            options=[
                ("grpc.so_reuseport", 0),
                ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
                ("grpc.max_connection_age_ms", CONNECTION_SECONDS * 1000),
                ("grpc.max_connection_age_grace_ms", _GRACE_SECONDS * 1000),
            ],
        )
        handlers = {
            method.name: _handler(
                getattr(service, method.name),
                getattr(pb, method.input_type.name),
                stats.setdefault(method.name, CallStats()),
            )
            for method in SERVICE.methods
        }
        options = _GetOptions(service, handlers.pop(_GET_OPTIONS), stats[_GET_OPTIONS])
        self._server.add_generic_rpc_handlers([options])
        self._server.add_registered_method_handlers(SERVICE.full_name, handlers)
        try:
            with address.binding("--address") if isinstance(address, SocketFile) else nullcontext():
                if certificates:
                    self.port = self._server.add_secure_port(address.target, certificates.server_credentials())
                else:
                    self.port = self._server.add_insecure_port(address.target)
        except RuntimeError:
            raise address.unusable("--address") from None

    def start(self) -> None:
        self._server.start()

    def stop(self, grace: float) -> None:
        self._server.stop(grace).wait()


class _GetOptions(grpc.GenericRpcHandler):
    """A fast path for GetOptions, which makes up three calls in four.

    While no group has options, every request gets the same answer without being read, even one for an unknown id.
    """

    def __init__(self, service: Service, usual: "grpc.RpcMethodHandler[bytes, bytes]", stats: CallStats) -> None:
        def no_options() -> bytes:
            stats.observe(0)
            return b""

        self._service = service
        self._path = f"/{SERVICE.full_name}/{_GET_OPTIONS}"
        self._usual = usual
        self._unread = unread_handler(no_options)

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[Any, Any] | None":
        if handler_call_details.method != self._path:
            return None
        return self._unread if self._service.no_group_has_options() else self._usual


def _handler(
    method: Callable[[Any, Context], Message], request_type: type[Message], stats: CallStats
) -> "grpc.RpcMethodHandler[bytes, bytes]":
    def handle(request: bytes, context: Context) -> bytes:
        began = time.perf_counter()
        try:
            return method(request_type.FromString(request), context).SerializeToString()
        except Exception as failure:
            code, message = _status(failure, method.__name__)
            stats.errors[code.name] += 1
            context.abort(code, message[:2000])
        finally:
            stats.observe(time.perf_counter() - began)

    return grpc.unary_unary_rpc_method_handler(handle)


def _status(failure: Exception, call: str) -> tuple[grpc.StatusCode, str]:
    if isinstance(failure, DecodeError):
        return grpc.StatusCode.INVALID_ARGUMENT, f"the {call} request is not a valid message"
    if isinstance(failure, ApiError) and failure.status in (400, 403, 422):
        denied = failure.status == 403
        return grpc.StatusCode.PERMISSION_DENIED if denied else grpc.StatusCode.FAILED_PRECONDITION, str(failure)
    if isinstance(failure, errors.ProviderError):
        return _STATUS.get(type(failure), grpc.StatusCode.UNAVAILABLE), str(failure)
    log.exception("call failed unexpectedly", call=call)
    return grpc.StatusCode.INTERNAL, f"{call} failed unexpectedly; the server's log has the cause"


class _InPlace(ThreadPoolExecutor):
    """Runs work on the calling thread. It is a ThreadPoolExecutor only because grpcio accepts no other class."""

    def submit(self, work: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        done: Future[T] = Future()
        done.set_result(work(*arguments, **keywords))
        return done


def unread_handler(answer: Callable[[], bytes]) -> "grpc.RpcMethodHandler[bytes, bytes]":
    """`answer` runs on the thread that accepts all calls, so it must not wait for anything.

    On the wire a unary request is a stream of one. Declared as a stream, grpcio does not wait for it.
    """

    def handle(*_: object) -> bytes:
        return answer()

    handle.experimental_thread_pool = _InPlace()  # type: ignore[attr-defined]
    return grpc.stream_unary_rpc_method_handler(handle)
