"""Serving on a Unix socket."""

import socket
import stat
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provider.model.errors import InputError, ProviderError
from provider.rpc.address import MAX_PATH_BYTES, SocketFile
from provider.sandbox.control_plane import PROVIDER
from provider.sandbox.server import Server
from tests.support.commands import run


@pytest.fixture
def path():
    """pytest's own folders are too deep for a socket."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "grpc é.sock")


def test_a_dead_server_s_socket_is_replaced_and_a_live_one_s_is_not(world, plane, path):
    only_here = f"--node-group-auto-discovery=clusterapi:namespace={world.namespace}"
    with Server(plane.kubeconfig(PROVIDER), plane.folder, flags=[only_here], socket=path) as server:
        assert stat.filemode(path.stat().st_mode) == "srw-------"
        server.kill()
        assert path.is_socket()
        server.start()

        second = run(
            "serve", f"--address={server.address}", "--http-address=127.0.0.1:0", f"--kubeconfig={plane.kubeconfig()}"
        )

        assert (second.status, len(second.err.splitlines())) == (1, 1)
        assert f"{path}: the socket is in use" in second.err
        assert server.client.node_groups() == []
        assert server.terminate() == 0
        assert list(path.parent.iterdir()) == []


def test_half_of_the_tls_flags_are_not_ignored(path):
    result = run("serve", f"--address=unix://{path}", "--tls-cert=a")

    assert (result.status, "--client-ca" in result.err) == (2, True)


@pytest.mark.parametrize("make", [Path.touch, Path.mkdir, lambda path: path.symlink_to("elsewhere")])
def test_what_is_no_socket_stays(path, make):
    make(path)
    before = path.lstat()

    with pytest.raises(ProviderError, match="not a socket"), SocketFile(path).binding("--address"):
        pass

    assert path.lstat() == before


def test_a_server_that_accepts_nothing_is_still_alive(path):
    with socket.socket(socket.AF_UNIX) as busy:
        busy.bind(str(path))
        busy.listen(0)
        for _ in range(3):
            with pytest.raises(ProviderError, match="in use"), SocketFile(path).binding("--address"):
                pass


def test_a_missing_folder_is_named(path):
    with pytest.raises(ProviderError, match=f"{path}: no such file"), SocketFile(path / "s").binding("--address"):
        pass


@pytest.mark.parametrize("text", ["unix:///run/a.sock", "unix:/run/a.sock"])
def test_both_spellings_that_clients_take(text):
    assert SocketFile.parse(text, "--address").target == "unix:///run/a.sock"


@given(st.text("/ab.?#%2 é", max_size=8))
def test_the_server_listens_where_a_client_would_dial(rest):
    with suppress(InputError):
        path = SocketFile.parse(f"unix://{rest}", "--address").path
        assert path == Path(unquote(urlsplit(f"unix://{rest}").path))


@pytest.mark.parametrize(
    "text",
    [
        *("unix:", "unix://", "unix:///", "unix:///run/", "unix://run/a", "unix:a", "/run/a", "unix-abstract:a"),
        *("unix:///a?b", "unix:///a#b", "unix:///a%20b", "unix:///a\n", "unix:///\udcff"),
        "unix:///" + "a" * MAX_PATH_BYTES,
    ],
    ids=ascii,
)
def test_an_address_that_names_no_file(text):
    assert SocketFile.is_meant_by(text)
    with pytest.raises(InputError, match="--address"):
        SocketFile.parse(text, "--address")
