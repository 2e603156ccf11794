"""What `serve` says when it cannot work."""

import socket

import grpc
import pytest

from provider.sandbox import crds
from provider.sandbox.control_plane import PROVIDER, ControlPlane
from provider.sandbox.process import free_port
from provider.sandbox.server import Server
from tests.support.builders import manifest
from tests.support.commands import run
from tests.support.waiting import eventually


@pytest.mark.parametrize(
    ("flags", "env", "words"),
    [
        ([], {}, "pass --insecure"),
        (["--tls-cert=a", "--tls-key=b"], {}, "--client-ca"),
        (["--insecure", "--tls-cert=a"], {}, "contradicts"),
        (["--tls-cert=/no/cert", "--tls-key=b", "--client-ca=c"], {}, "cannot read /no/cert"),
        (["--insecure"], {}, "name one with --kubeconfig"),
        ([], {"CAPI_PROVIDER_INSECURE": "true", "CAPI_PROVIDER_KUBECONFIG": "/no/file"}, "/no/file does not exist"),
        (["--insecure", f"--kubeconfig={__file__}"], {}, "cannot be used"),
        (["--insecure", "--address=8086"], {}, "--address '8086' is not host:port"),
        (["--insecure"], {"CAPI_PROVIDER_NODE_GROUP_AUTO_DISCOVERY": "clusterapi:a=b asg:a=b"}, "'asg:a=b' is not"),
        (["--insecure", "--node-group-auto-discovery=clusterapi:a=b=c"], {}, "clusterapi:key=value"),
    ],
)
def test_bad_usage_is_one_line(flags, env, words):
    result = run("serve", *flags, **env)

    assert (result.status, result.out, len(result.err.splitlines())) == (2, "", 1)
    assert words in result.err


@pytest.mark.parametrize("flag", ["--address", "--http-address"])
def test_a_port_in_use(plane, flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ports = {"--address": free_port(), "--http-address": free_port(), flag: taken.getsockname()[1]}
        result = run(
            "serve",
            "--insecure",
            f"--kubeconfig={plane.kubeconfig()}",
            *(f"{f}=127.0.0.1:{p}" for f, p in ports.items()),
        )

    assert (result.status, len(result.err.splitlines())) == (1, 1)
    assert f"choose another with {flag}" in result.err
    assert "in use" in result.err


def test_the_workload_cluster_is_named_once(plane):
    flags = ["--insecure", f"--kubeconfig={plane.kubeconfig()}", "--workload-in-cluster"]

    assert "name one with --workload-kubeconfig" in run("serve", *flags).err
    assert "contradicts" in run("serve", *flags, "--workload-kubeconfig=a").err


def assert_waits(server, words):
    eventually(lambda: [line for line in server.log() if words in line.get("reason", "")])
    assert (server.http("/healthz")[0], server.http("/readyz")[0]) == (200, 503)
    with pytest.raises(grpc.RpcError) as failure:
        server.client.node_groups()
    assert failure.value.code() == grpc.StatusCode.UNAVAILABLE


def test_an_unreachable_server(plane, serve):
    server = serve(kubeconfig=plane.kubeconfig(url=f"https://127.0.0.1:{free_port()}"), wait=False)

    assert_waits(server, "check the kubeconfig's address")
    assert server.terminate() == 0


def test_a_missing_permission(world, plane, serve):
    world.create(manifest("v1", "ServiceAccount", "nobody", world.namespace))
    server = serve(kubeconfig=plane.kubeconfig(token=world.api.token("nobody", world.namespace)), wait=False)

    assert_waits(server, 'cannot list resource "machinedeployments"')
    assert_waits(server, "grant that permission")


@pytest.mark.api_server
def test_no_cluster_api_until_it_is_installed_without_pools():
    with ControlPlane() as plane:
        server = Server(plane.kubeconfig(PROVIDER), plane.folder)
        try:
            server.start(wait=False)
            assert_waits(server, "install Cluster API")
            result = run("groups", "--kubeconfig", plane.kubeconfig())
            assert (result.status, "install Cluster API" in result.err) == (1, True)

            crds.install_definitions(plane.api, crds.core()[:-1])
            eventually(server.ready)
            assert server.client.node_groups() == []
            assert "MachinePool" not in server.process.output()
        finally:
            server.close()
