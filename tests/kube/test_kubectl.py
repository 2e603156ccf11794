"""The real kubectl and our client each make one request with the same kubeconfig, and the servers must see the same."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from provider.kube import login_plugins
from provider.kube.client import Client
from provider.kube.connections import connection_pool
from provider.model.errors import ProviderError
from provider.sandbox import binaries
from tests.kube.mocks import ConnectHandler, SocksHandler, encoded, listening, plugin

TOKEN = {"token": "t"}
REPLY = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
FAILING = plugin("raise SystemExit(1)")


def issuing(token, before="", **fields):
    """`token` is a Python expression."""
    return plugin(f"{before}\nprint(json.dumps({REPLY} | {{'status': {{'token': {token}}}}}))", **fields)


@pytest.fixture
def compare(server, plain_server, tmp_path, monkeypatch):
    """Asserts that both behave alike, and returns the calls that each mock saw, or None if both failed."""
    kubectl = binaries.program("kubectl", "kubernetes-client", "1.34.3")
    for name in [name for name in os.environ if name.upper().endswith("_PROXY")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")

    def compare(kubeconfig, *proxies, context=None, stdin=subprocess.DEVNULL):
        def take_calls():
            calls = [call for mock in (*proxies, server, plain_server) for call in mock.calls]
            for mock in (*proxies, server, plain_server):
                mock.calls.clear()
            return calls

        flags = [f"--{flag}={value}" for flag, value in (("kubeconfig", kubeconfig), ("context", context)) if value]
        with (tmp_path / "log").open("w") as log:
            command = [kubectl, "get", "--raw=/version", "--request-timeout=0", *flags]
            status = subprocess.call(command, stdin=stdin, stdout=log, stderr=log, timeout=60)
        expected = take_calls()
        connection_pool.cache_clear()
        if status:
            with pytest.raises(ProviderError):
                Client.like_kubectl(kubeconfig, context).request("GET", "/version")
        else:
            Client.like_kubectl(kubeconfig, context).request("GET", "/version")
        assert take_calls() == expected, (tmp_path / "log").read_text()
        return None if status else expected

    return compare


def test_which_credential_wins(compare, write, files, tmp_path):
    (tmp_path / "token").write_text(" from-file\n")
    (tmp_path / "empty").touch()
    (tmp_path / "both.pem").write_bytes(files.client_key.read_bytes() + files.client_cert.read_bytes())
    certificate = {"client-certificate-data": encoded(files.client_cert), "client-key": str(files.client_key)}
    oidc = {"id-token": "e30.eyJleHAiOjQwMDAwMDAwMDB9.x", "client-id": "c", "idp-issuer-url": "https://127.0.0.1"}
    provider = {"auth-provider": {"name": "oidc", "config": oidc}}
    for user, authorization, has_certificate in [
        (TOKEN | {"tokenFile": "token"}, "Bearer from-file", False),
        (TOKEN | {"tokenFile": "absent"}, "Bearer t", False),
        (TOKEN | {"tokenFile": "empty"}, "Bearer t", False),
        (TOKEN | FAILING, "Bearer t", False),
        (TOKEN | provider, "Bearer t", False),
        (TOKEN | certificate, "Bearer t", True),
        (TOKEN | {"client-key": "absent"}, "Bearer t", False),
        (provider | certificate, f"Bearer {oidc['id-token']}", True),
        (certificate | FAILING, None, True),
        ({"client-certificate": "both.pem", "client-key": "both.pem"}, None, True),
        ({"username": "é", "password": "€"} | FAILING, "Basic w6k64oKs", False),
    ]:
        (call,) = compare(write(user))
        assert (call.authorization, call.has_certificate) == (authorization, has_certificate)


def test_impersonation(compare, write):
    extra = {"example.com/team": ["a", "b"], "50% é": ["c"]}
    (call,) = compare(write(TOKEN | {"as": "zoë", "as-uid": "7", "as-groups": ["x", "y, z"], "as-user-extra": extra}))
    names = ["extra-50%25%20%c3%a9", *["extra-example.com%2fteam"] * 2, "group", "group", "uid", "user"]
    assert [name for name, _ in call.acts_as] == names


def test_no_credential_is_sent_without_tls(compare, write, plain_server):
    for address, user in [(plain_server.url, TOKEN | {"as": "viewer"}), (plain_server.address, FAILING)]:
        (call,) = compare(write(user, server=address))
        assert (call.authorization, bool(call.acts_as)) == (None, "as" in user)


def test_the_servers_address(compare, write, server):
    assert compare(write(TOKEN, server=f"HTTPS://{server.address}"))
    assert compare(write(TOKEN, server=server.address)) is None


@pytest.mark.parametrize(
    "user",
    [
        TOKEN | {"as-groups": ["admins"]},
        TOKEN | {"as-uid": "7"},
        {"tokenFile": "absent"},
        {"client-certificate-data": "AAAA"},
        {"auth-provider": {"name": "retired"}},
        issuing("''"),
    ],
)
def test_what_kubectl_refuses(compare, write, user):
    assert compare(write(user)) is None


def test_login_plugins(compare, write, tmp_path, monkeypatch):
    monkeypatch.setattr(login_plugins, "LOGIN_SECONDS", 10)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/login").symlink_to(Path(sys.executable).resolve())
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    nulls = REPLY | {"spec": None, "status": {"token": "n", "expirationTimestamp": None, "clientKeyData": None}}
    as_yaml = "".join(f"{key}: {value}\n" for key, value in REPLY.items()) + "status: {token: yaml}"
    agent = "if not os.fork():\n os.close(1)\n while os.path.exists('../bin'): time.sleep(0.1)\n os._exit(0)"
    try:
        for user, token in [
            (issuing("os.path.basename(os.getcwd())"), "elsewhere"),
            (issuing("'relative'", command="bin/login"), "relative"),
            (issuing("'path'", command="login", env=[{"name": "PATH", "value": "/absent"}]), "path"),
            (issuing("repr(os.environ['EMPTY'])", env=[{"name": "EMPTY"}]), "''"),
            (plugin(f"print(json.dumps({nulls}))", env=None), "n"),
            (plugin(f"print({as_yaml!r})"), "yaml"),
            (issuing("'agent'", agent), "agent"),
        ]:
            assert [call.authorization for call in compare(write(user))] == [f"Bearer {token}"]
    finally:
        (tmp_path / "bin").rename(tmp_path / "ended")


def test_what_a_plugin_is_told(compare, write):
    told = "json.dumps(json.loads(os.environ['KUBERNETES_EXEC_INFO']), sort_keys=True)"
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]
    cluster = {"tls-server-name": "localhost", "disable-compression": True, "extensions": extensions}
    assert "audience" not in compare(write(issuing(told), **cluster))[0].authorization
    assert "audience" in compare(write(issuing(told, provideClusterInfo=True), **cluster))[0].authorization


def test_a_plugin_may_ask_questions_only_at_a_terminal_and_if_its_mode_allows(compare, write, monkeypatch):
    told = "str(json.loads(os.environ['KUBERNETES_EXEC_INFO'])['spec']['interactive'])"
    with ExitStack() as stack:
        _, terminal = (stack.enter_context(os.fdopen(end)) for end in os.openpty())
        monkeypatch.setattr(sys, "stdin", terminal)
        for mode, may_ask in (("IfAvailable", True), ("Never", False)):
            (call,) = compare(write(issuing(told, interactiveMode=mode)), stdin=terminal)
            assert call.authorization == f"Bearer {may_ask}"


def test_files(compare, write, tmp_path, monkeypatch):
    path = Path(write(TOKEN))
    config = json.loads(path.read_text("utf-8-sig"))
    assert compare(str(path.rename(tmp_path / "arn:aws:eks:prod")))

    path.write_text(json.dumps(config | {"users": [*config["users"], {"name": "u", "user": {"token": "twin"}}]}))
    assert compare(str(path)) is None

    (tmp_path / "elsewhere/token").write_text("first")
    (tmp_path / "elsewhere/first").write_text("users: [{name: u, user: {tokenFile: token}}]\n---\ncurrent-context: x")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(["absent", "", "first", write(TOKEN | {"as": "unmerged"})]))
    (call,) = compare(None)
    assert (call.authorization, call.acts_as) == ("Bearer first", [])
    assert compare(None, context="absent") is None


@pytest.fixture
def proxies(files):
    with ExitStack() as stack:
        kinds = (ConnectHandler, None), (ConnectHandler, files), (SocksHandler, None)
        yield [stack.enter_context(listening(*kind)) for kind in kinds]


def test_proxy_url(compare, write, server, plain_server, proxies, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "*")
    http, https, socks = (proxy.address for proxy in proxies)
    for url in (f"http://u:p%40ss@{http}", f"https://u@{https}", f"socks5://{socks}", f"socks5://u:p%40ss@{socks}"):
        cluster = {"proxy-url": url, "server": f"https://localhost:{server.server_port}"}
        assert len(compare(write(TOKEN, **cluster), *proxies)) == 2
    (call,) = compare(write(TOKEN, **{"proxy-url": f"http://u:p@{http}", "server": plain_server.url}), *proxies)
    assert call.proxy_login
    assert compare(write(TOKEN, **{"proxy-url": f"ftp://{http}"}), *proxies) is None


def test_proxy_variables(compare, write, server, proxies, monkeypatch):
    """0.0.0.0 leads to the mock on loopback, but is not exempt from proxies as 127.0.0.1 is."""
    http, _, socks = proxies
    port = server.server_port
    for host, variables, is_proxied in [
        ("127.0.0.1", {"HTTPS_PROXY": http.url}, False),
        ("localhost", {"HTTPS_PROXY": http.url}, False),
        ("0.0.0.0", {"HTTPS_PROXY": f"u:p@{http.address}"}, True),
        ("0.0.0.0", {"HTTPS_PROXY": f"socks5://{socks.address}", "https_proxy": http.url}, True),
        ("0.0.0.0", {"ALL_PROXY": f"socks5://{socks.address}", "HTTP_PROXY": http.url}, False),
        ("0.0.0.0", {"https_proxy": http.url, "no_proxy": "a.test, 0.0.0.0/8"}, False),
        ("0.0.0.0", {"https_proxy": http.url, "NO_PROXY": f"0.0.0.0:{port}", "no_proxy": "a.test"}, False),
        ("0.0.0.0", {"https_proxy": http.url, "NO_PROXY": "0.0.0.0:1,.0"}, True),
        ("0.0.0.0", {"https_proxy": http.url, "NO_PROXY": "a.test,*"}, False),
    ]:
        with monkeypatch.context() as environment:
            for name, value in variables.items():
                environment.setenv(name, value)
            path = write(TOKEN, **{"server": f"https://{host}:{port}", "tls-server-name": "localhost"})
            assert len(compare(path, *proxies)) == (2 if is_proxied else 1), variables
