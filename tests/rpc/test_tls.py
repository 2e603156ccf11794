"""Mutual TLS, and its files changing under a running server."""

import shutil
from dataclasses import replace

import grpc
import pytest

from provider.model.errors import InputError
from provider.rpc.gen import externalgrpc_pb2 as pb
from provider.rpc.server import SERVICE
from provider.rpc.tls import Certificates
from provider.sandbox.certificates import issue
from provider.sandbox.client import Client
from tests.scaling.scene import at_once


def connects(server, files):
    with Client(server.address, files) as client:
        return at_once(client.refresh) == ["OK"]


def mixed(trusting, presenting):
    return replace(presenting, ca=trusting.ca)


@pytest.fixture
def old(certificates, tmp_path):
    """A copy of the files that the server starts with."""
    folder = shutil.copytree(certificates.ca.parent, tmp_path / "old")
    return type(certificates)(*(folder / path.name for path in vars(certificates).values()))


@pytest.fixture
def new(tmp_path):
    return issue(tmp_path / "new")


def test_only_a_client_with_a_certificate_of_the_client_ca_is_served(serve, certificates, new):
    server = serve(certificates=certificates)
    assert not connects(server, None)
    assert not connects(server, mixed(certificates, new))
    credentials = grpc.ssl_channel_credentials(certificates.ca.read_bytes())
    with grpc.secure_channel(server.address, credentials, [("grpc.enable_http_proxy", 0)]) as anonymous:
        refresh = anonymous.unary_unary(f"/{SERVICE.full_name}/Refresh", pb.RefreshRequest.SerializeToString)
        assert at_once(lambda: refresh(pb.RefreshRequest(), timeout=30)) == ["UNAVAILABLE"]
    assert connects(server, certificates)


def test_the_certificate_and_the_client_ca_rotate_without_a_restart(serve, certificates, old, new):
    server = serve(certificates=certificates)
    server.client.refresh()
    shutil.copy(new.server_cert, certificates.server_cert)
    assert connects(server, old), "the new certificate has no key yet"
    shutil.copy(new.server_key, certificates.server_key)
    assert (connects(server, old), connects(server, mixed(new, old)), connects(server, new)) == (False, True, False)

    certificates.ca.write_bytes(old.ca.read_bytes() + new.ca.read_bytes())
    assert (connects(server, mixed(new, old)), connects(server, new)) == (True, True)
    shutil.copy(new.ca, certificates.ca)
    assert (connects(server, mixed(new, old)), connects(server, new)) == (False, True)
    server.client.refresh()  # a connection that is open stays open


def test_a_half_written_or_missing_file_keeps_the_old_ones_in_use(serve, certificates, old, new):
    server = serve(certificates=certificates)
    for name in ("server_cert", "server_key", "ca"):
        path, coming = getattr(certificates, name), getattr(new, name).read_bytes()
        for part in (b"", coming[: len(coming) // 2], coming + coming[:3], None):
            path.unlink() if part is None else path.write_bytes(part)
            assert connects(server, old), (name, part)
        shutil.copy(getattr(old, name), path)
    events = {line["event"] for line in server.log()}
    assert "keeping the old certificates" in events
    assert "certificates reloaded" not in events


def test_unusable_files_are_refused_at_the_start(certificates, new, tmp_path):
    cert, key, ca = certificates.server_cert, certificates.server_key, certificates.ca
    for paths, words in (
        ((tmp_path / "absent", key, ca), "cannot read"),
        ((cert, new.server_key, ca), "is not the key of"),
        ((cert, cert, ca), "PEM private key"),
        ((cert, key, key), "PEM certificate file"),
    ):
        with pytest.raises(InputError, match=words):
            Certificates(*paths)
