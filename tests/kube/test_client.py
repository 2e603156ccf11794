"""Credentials, 429 and the dry-run guard, against a server on loopback that only tells who called."""

import base64
import json
import os
import socket
import time
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import trustme

from provider.kube import client as client_module
from provider.kube import credentials, kubeconfig, login_plugins
from provider.kube.client import Client
from provider.kube.connections import choose_proxy
from provider.kube.errors import ApiError, ConnectionLostError, DryRunError
from provider.model.errors import InputError, ProviderError
from provider.sandbox.certificates import issue
from provider.sandbox.process import LOOPBACK, free_port
from tests.kube.mocks import encoded, plugin
from tests.support.waiting import eventually


def who(client):
    return client.request("GET", "/").decode()


def test_every_kind_of_user(write, files, tmp_path):
    (tmp_path / "token").write_text("from-file\n")
    issued = {"clientCertificateData": files.client_cert.read_text(), "clientKeyData": files.client_key.read_text()}
    told = "os.environ['A'] + json.loads(os.environ['KUBERNETES_EXEC_INFO'])['kind']"
    users = [
        (None, "nobody"),
        ({"token": "t"}, "Bearer t"),
        ({"tokenFile": "token"}, "Bearer from-file"),
        ({"username": "a", "password": "b"}, "Basic YTpi"),
        ({"client-certificate": str(files.client_cert), "client-key": str(files.client_key)}, "certificate"),
        (
            {"client-certificate-data": encoded(files.client_cert), "client-key-data": encoded(files.client_key)},
            "certificate",
        ),
        (plugin(f"print(json.dumps({{'status': {{'token': {told}}}}}))"), "Bearer bExecCredential"),
        (plugin(f"print(json.dumps({{'status': {issued}}}))"), "certificate"),
        ({"auth-provider": {"name": "oidc", "config": {"id-token": "e30.e30.x"}}}, "Bearer e30.e30.x"),
        ({"auth-provider": {"name": "retired"}, "token": "t"}, "Bearer t"),
    ]
    assert [who(Client(write(user))) for user, _ in users] == [expected for _, expected in users]


def test_the_servers_certificate_is_checked_as_the_kubeconfig_says(write, files, tmp_path):
    stranger = {"certificate-authority": str(issue(tmp_path / "other").ca)}
    for cluster in (stranger, {"certificate-authority": None}, {"tls-server-name": "other.invalid"}):
        with pytest.raises(ConnectionLostError, match="certificate verify failed"):
            who(Client(write({}, **cluster)))
    for cluster in (stranger | {"certificate-authority-data": encoded(files.ca)}, {"tls-server-name": "localhost"}):
        assert who(Client(write({}, **cluster))) == "nobody"
    with pytest.warns(Warning, match="Unverified"):
        assert who(Client(write({}, **stranger, **{"insecure-skip-tls-verify": True}))) == "nobody"


def test_the_authority_may_be_an_intermediate_one(write, server):
    authority = trustme.CA().create_child_ca()
    authority.issue_cert(LOOPBACK).configure_cert(server.socket.context)
    trusted = {"certificate-authority-data": base64.b64encode(authority.cert_pem.bytes()).decode()}
    assert who(Client(write({}, **trusted))) == "nobody"


def test_of_several_files_the_first_wins(write, tmp_path):
    (tmp_path / "first").write_text("users: [{name: u, user: {token: first}}]")
    paths = [str(tmp_path / "absent"), str(tmp_path / "first"), os.devnull, write({"token": "second"})]
    assert who(Client(os.pathsep.join(paths))) == "Bearer first"


@pytest.mark.parametrize(
    ("user", "context", "kind", "cause"),
    [
        ({}, "other", InputError, "has no context 'other'"),
        ({"token": ["a"]}, None, InputError, "user 'u'"),
        ({"token": "a\nb"}, None, InputError, "not one line"),
        ({"tokenFile": "absent"}, None, InputError, "absent"),
        ({"client-key-data": "AAAA"}, None, InputError, "cannot be used"),
        ({"exec": {"command": "/absent", "apiVersion": "v1"}}, None, ProviderError, "cannot run .*/absent"),
        ({"exec": {"command": "absent", "apiVersion": "v1", "installHint": "Use apt"}}, None, ProviderError, "Use apt"),
        ({"auth-provider": {"name": "retired"}}, None, InputError, "auth-provider retired gave no token"),
        ({"token": "t", "as": "a\nb"}, None, InputError, "not one line"),
        (plugin("raise SystemExit('log in first')"), None, ProviderError, "status 1. log in first"),
        (plugin("print('hello')"), None, ProviderError, "did not print an ExecCredential"),
    ],
)
def test_a_kubeconfig_that_cannot_be_used_says_why(write, user, context, kind, cause):
    with pytest.raises(kind, match=cause):
        Client(write(user), context)


@pytest.fixture
def pod(server, files, tmp_path, monkeypatch):
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", LOOPBACK)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.server_port))
    (tmp_path / "ca.crt").write_bytes(files.ca.read_bytes())
    (tmp_path / "token").write_text("pod")


def test_a_pods_token_is_read_again_before_it_is_rejected(pod, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "_REREAD_SECONDS", 0)
    client = Client(None)
    assert who(client) == "Bearer pod"
    (tmp_path / "token").write_text("new")
    eventually(lambda: who(client) == "Bearer new")


def test_a_rejected_request_is_sent_once_more_with_fresh_credentials(write, server):
    client = Client(write({"token": "old"}))
    write({"token": "new"})
    server.revoked.add("Bearer old")
    assert (who(client), len(server.methods)) == ("Bearer new", 2)
    server.revoked.add("Bearer new")
    with pytest.raises(ApiError, match="rejected the credentials"):
        who(client)
    assert len(server.methods) == 4


def edited(path, change):
    config = json.loads(Path(path).read_text("utf-8-sig"))
    change(config)
    Path(path).write_text(json.dumps(config))


@pytest.mark.parametrize("fault", ["the context leaves", "the context is redefined", "the file is empty"])
def test_a_renewal_never_turns_to_another_cluster(write, server, other_server, tmp_path, fault):
    def add_other(config):
        config["clusters"].append({"name": "o", "cluster": config["clusters"][1]["cluster"] | other})
        config["contexts"].append({"name": "o", "context": {"cluster": "o", "user": "u"}})
        config["current-context"] = "o"

    other = {"server": other_server.url}
    path = write({"token": "old"})
    client = Client(path)
    server.revoked.add("Bearer old")
    edited(write({"token": "new"}, **(other if fault == "the context is redefined" else {})), add_other)
    if fault == "the context leaves":
        edited(path, lambda config: config["contexts"].pop(0))
    elif fault == "the file is empty":
        Path(path).write_text("")
    with pytest.raises(ApiError, match="rejected the credentials"):
        who(client)

    edited(write({"token": "new"}), add_other)
    assert (who(client), client.host, other_server.calls) == ("Bearer new", server.url, [])


@pytest.mark.parametrize("meanwhile", [None, {}, {"token": ""}, {"tokenFile": "empty"}])
def test_credentials_that_are_missing_for_a_moment_are_waited_for(write, server, tmp_path, meanwhile):
    (tmp_path / "empty").touch()
    client = Client(write({"token": "old"}))
    server.revoked.add("Bearer old")
    write(meanwhile)
    with pytest.raises(ApiError, match="rejected the credentials"):
        who(client)
    write({"token": "new"})
    assert who(client) == "Bearer new"


def test_a_file_that_was_read_half_written_is_read_again_unasked(write, server, monkeypatch):
    skipped = []
    monkeypatch.setattr(credentials, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + sum(skipped)))
    client = Client(write({}))
    server.answers.append((403, {}))
    with pytest.raises(ApiError, match="context 'c' has no credentials"):
        who(client)
    write({"token": "t"})
    skipped.append(30)
    eventually(lambda: who(client) == "Bearer t", timeout=10)

    client = Client(write({"token": "old", "as": "viewer"}))
    server.revoked.add("Bearer old")
    write({"token": "new"})
    assert who(client) == "Bearer new"
    write({"token": "new", "as": "viewer"})
    skipped.append(30)
    eventually(lambda: who(client) and server.calls[-1].acts_as == [("user", "viewer")], timeout=10)


def test_a_rejection_says_that_credentials_were_withheld(write, plain_server):
    plain_server.revoked.add("nobody")
    with pytest.raises(ApiError, match=r"No credentials were sent, since http://\S+ is not an https:// address"):
        who(Client(write({"token": "t"}, server=plain_server.url)))


def test_a_proxys_password_is_in_no_message(write):
    for url in (
        f"http://u:secret@{LOOPBACK}:{free_port()}",
        f"socks5://u:secret@{LOOPBACK}:{free_port()}",
        "ftp://u:secret@x",
    ):
        with pytest.raises(ProviderError, match=r"refused|proxy-url is not an address") as failure:
            who(Client(write({}, **{"proxy-url": url})))
        assert "secret" not in str(failure.value)


def test_a_command_in_a_pod_uses_its_account_only_if_nothing_names_a_context(write, files, pod, monkeypatch):
    assert who(Client.like_kubectl(None, None)) == "Bearer pod"
    with pytest.raises(InputError, match="no context 'prod'"):
        Client.like_kubectl(None, "prod")
    monkeypatch.setenv("KUBECONFIG", write({"token": "file"}))
    assert who(Client.like_kubectl(None, None)) == "Bearer file"


def test_a_refresh_token_goes_only_to_a_verified_identity_provider(write, other_server):
    expired = "e30." + base64.urlsafe_b64encode(b'{"exp":1000}').decode() + ".x"
    config = {"id-token": expired, "refresh-token": "r", "client-id": "c", "idp-issuer-url": other_server.url}
    with pytest.raises(ProviderError, match="certificate verify failed"):
        Client(write({"auth-provider": {"name": "oidc", "config": config}}))
    assert other_server.calls == []


@pytest.mark.parametrize(
    ("no_proxy", "exempt", "proxied"),
    [
        ("a.test", ["a.test", "x.A.test:6443"], ["xa.test"]),
        (" .a.test, *.b.test", ["x.a.test", "x.b.test"], ["a.test", "b.test"]),
        ("a.test:6443,b.test:443", ["a.test:6443", "b.test"], ["a.test", "b.test:6443"]),
        ("2001:db8::/64,[2001:db8:1::1]:443", ["[2001:db8::5]", "[2001:db8:1::1]"], ["[2001:db8:1::1]:6443"]),
        ("2.1,", ["localhost", "127.0.0.9", "[::1]"], ["192.0.2.1", "a.test."]),
    ],
)
def test_no_proxy_is_matched_as_go_matches_it(monkeypatch, no_proxy, exempt, proxied):
    """No request is made. test_kubectl.py compares the cases that can be reached on this machine."""
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert [host for host in exempt + proxied if choose_proxy(urlsplit(f"https://{host}"), "")] == proxied


def test_idle_connections_are_kept_alive(write):
    client = Client(write({}))
    with client._open("GET", "/", None, None, 5) as response, socket.socket(fileno=os.dup(response.fileno())) as used:
        options = (socket.SOL_SOCKET, socket.SO_KEEPALIVE), (socket.IPPROTO_TCP, socket.TCP_NODELAY)
        assert [bool(used.getsockopt(*option)) for option in options] == [True, True]


def test_a_plugin_that_hangs_blocks_no_request_and_is_ended(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    state, hung = tmp_path / "state", tmp_path / "hung"
    script = """token = open('state').read()
if token == 'hang':
    open('hung', 'w').write(str(os.getpid()))
    time.sleep(600)
print(json.dumps({'status': {'token': token, 'expirationTimestamp': '2020-01-01T00:00:00Z'}}))"""
    state.write_text("old")
    client = Client(write(plugin(script)))
    monkeypatch.setattr(login_plugins, "LOGIN_SECONDS", 2)
    state.write_text("hang")
    assert who(client) == "Bearer old"
    pid = int(eventually(lambda: hung.exists() and hung.read_text()))
    state.write_text("new")
    assert who(client) == "Bearer old"
    eventually(lambda: who(client) == "Bearer new")
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_a_plugin_s_child_that_keeps_its_output_open_is_not_waited_for(write, tmp_path):
    """kubectl would wait here."""
    (running := tmp_path / "running").touch()
    script = f"""print(json.dumps({{'status': {{'token': 't'}}}}), flush=True)
if not os.fork():
    while os.path.exists({str(running)!r}): time.sleep(0.1)"""
    try:
        assert who(Client(write(plugin(script)))) == "Bearer t"
    finally:
        running.unlink()


def test_retry_after_is_honoured_while_it_fits_the_deadline(write, server, monkeypatch):
    client, pauses = Client(write({})), []
    clock = SimpleNamespace(sleep=pauses.append, monotonic=lambda: time.monotonic() + sum(pauses))
    monkeypatch.setattr(client_module, "time", clock)
    server.answers += [(429, {"Retry-After": "7"}), (429, {}), (429, {"Retry-After": "0"}), (429, {"Retry-After": "x"})]
    assert client.request("PATCH", "/", body={}, timeout=30) == b"nobody"
    assert (pauses, server.methods) == ([7, 1, 0.1, 1], ["PATCH"] * 5)

    server.answers += [(429, {"Retry-After": "20"})] * 2 + [(503, {"Retry-After": "1"})]
    for status in (429, 503):  # a write that met a 503 may have landed
        with pytest.raises(ApiError) as failure:
            client.request("PATCH", "/", body={}, timeout=30)
        assert (failure.value.status, pauses[4:]) == (status, [20])


def test_in_a_dry_run_only_reads_leave_the_process(write, server):
    client = Client(write({}))
    client.dry_run = True
    for method in ("POST", "PUT", "PATCH", "DELETE"):
        with pytest.raises(DryRunError):
            client.request(method, "/", body={})
    assert (who(client), server.methods) == ("nobody", ["GET"])
