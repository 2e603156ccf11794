"""An API server that only notes who called, and proxies that lead only to loopback."""

import base64
import select
import socket
import ssl
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler
from typing import NamedTuple

from provider.sandbox.process import LOOPBACK


class Call(NamedTuple):
    path: str
    authorization: str | None
    has_certificate: bool
    acts_as: list[tuple[str, str]]
    proxy_login: str | None


class ApiHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = [(name.lower(), value) for name, value in self.headers.items()]
        acts_as = sorted((name.removeprefix("impersonate-"), v) for name, v in headers if "impersonate-" in name)
        has_certificate = isinstance(self.connection, ssl.SSLSocket) and bool(self.connection.getpeercert())
        authorization, proxy_login = self.headers["Authorization"], self.headers["Proxy-Authorization"]
        self.server.calls.append(Call(self.path, authorization, has_certificate, acts_as, proxy_login))
        self.server.methods.append(self.command)
        who = authorization or ("certificate" if has_certificate else "nobody")
        status, headers = self.server.answers.pop(0) if self.server.answers else (200, {})
        self.send_response(401 if who in self.server.revoked else status)
        for name, value in (headers | {"Content-Length": len(who)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(who.encode())

    do_PATCH = do_POST = do_DELETE = do_PUT = do_GET

    def log_message(self, *_):
        pass


class ConnectHandler(ApiHandler):
    def do_CONNECT(self):
        self.server.calls.append((self.path, self.headers["Proxy-Authorization"]))
        self.send_response(200)
        self.end_headers()
        _relay(self.connection, int(self.path.rpartition(":")[2]))


class SocksHandler(StreamRequestHandler):
    def handle(self):
        def counted():
            return self.rfile.read(self.rfile.read(1)[0])

        login = None
        self.rfile.read(1)
        if 2 in counted():  # the client offers a password
            self.wfile.write(b"\5\2")
            self.rfile.read(1)
            login = (counted(), counted())
            self.wfile.write(b"\1\0")
        else:
            self.wfile.write(b"\5\0")
        host = counted() if self.rfile.read(4)[3] == 3 else self.rfile.read(4)
        port = int.from_bytes(self.rfile.read(2))
        self.server.calls.append((host, port, login))
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        _relay(self.connection, port)


def _relay(client, port):
    with suppress(OSError), socket.create_connection((LOOPBACK, port)) as server:
        while data := (ready := select.select([client, server], [], [])[0][0]).recv(1 << 16):
            (server if ready is client else client).sendall(data)


@contextmanager
def listening(handler, files=None):
    """With `files`, it speaks TLS."""
    with ThreadingHTTPServer((LOOPBACK, 0), handler) as server:
        if files:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(files.server_cert, files.server_key)
            tls.load_verify_locations(files.ca)
            tls.verify_mode = ssl.CERT_OPTIONAL
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.address = f"{LOOPBACK}:{server.server_port}"
        server.url = f"{'https' if files else 'http'}://{server.address}"
        server.calls, server.methods, server.answers, server.revoked = [], [], [], set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


def plugin(script, **fields):
    command = {"command": sys.executable, "args": ["-Sc", f"import json, os, time\n{script}"]}
    version = {"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never"}
    return {"exec": command | version | {"env": [{"name": "A", "value": "b"}]} | fields}
