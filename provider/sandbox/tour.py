"""The demo: plays the autoscaler's part against the real server, and tells what happens."""

import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import yaml
from rich.console import Console

from provider.capi.annotations import REPLACE, SHARED_MAX
from provider.model.errors import ProviderError
from provider.model.labels import ARCH, HOSTNAME, INSTANCE_TYPE, ZONE
from provider.rpc.gen import externalgrpc_pb2 as pb
from provider.rpc.gen import kubernetes_pb2 as k8s
from provider.sandbox import binaries, certificates, crds
from provider.sandbox.api import Api, Json
from provider.sandbox.client import Client, RpcError
from provider.sandbox.control_plane import PROVIDER, ControlPlane
from provider.sandbox.controllers.cloud import Cloud
from provider.sandbox.controllers.simulation import Simulation
from provider.sandbox.narrator import Narrator, short_name
from provider.sandbox.process import isolated_environment
from provider.sandbox.server import Server

_SELECTED_LABEL = "failure-domain.beta.kubernetes.io/zone"
_SELECTED_ZONE = "us-east-1c"
_COLUMNS = {"Zone": ZONE, "Type": INSTANCE_TYPE, "Arch": ARCH}
_ARGUMENTS = ("why", "api", "-n", "shop")
_UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
_WHY_WIDTH = "77"
_PACKAGE = Path(__file__).parents[1]
_SPOT_SUFFIX = "-spot"
_ARCH = "amd64"
Wait = Callable[[Callable[[], bool]], None]
"""Refreshes until its argument is true."""


def run(console: Console, *, keep: bool) -> None:
    binaries.control_plane()  # first, since a download draws its own progress bars
    out = Narrator(console)
    out.title("capi-provider: from zero nodes to the right zone, and back")
    out.table(
        ("", ""),
        [
            ("Real", "etcd, kube-apiserver, this server, gRPC with mutual TLS"),
            (
                "Simulated",
                "Cluster API's controllers, AWS and its Nodes, the pod, and the autoscaler's calls",
            ),
        ],
    )

    out.step("Start a sandbox on loopback")
    with ExitStack() as stack:
        with out.working("etcd and kube-apiserver"):
            plane = stack.enter_context(ControlPlane())
        with out.working("Cluster API's kinds, and examples/aws.yaml"):
            crds.install(plane.api)
            for manifest in load_example("aws.yaml"):
                plane.api.create(manifest)
        with out.working("simulated controllers"):
            simulation = stack.enter_context(Simulation(plane.api))
            simulation.settle()
        with out.working("capi-provider serve"):
            files = certificates.issue(plane.folder / "grpc")
            server = stack.enter_context(
                Server(plane.kubeconfig(PROVIDER), plane.folder, certificates=files, flags=["--replace-after=0s"])
            )
        try:
            _Tour(out, plane, server).play(simulation.cloud)
        except RpcError as error:
            raise ProviderError(f"The server answered {error.code().name}: {error.details()}") from error
        if keep:
            _stay(out, plane, server, files)
    out.gap()
    out.say("The sandbox is stopped and its files are removed.")
    if not keep:
        out.say("To look around in it, run: capi-provider demo --keep")


class _Tour:
    def __init__(self, out: Narrator, plane: ControlPlane, server: Server) -> None:
        self._out = out
        self._plane = plane
        self._api = plane.api
        self._server = server
        self._client = server.client

    def play(self, cloud: Cloud) -> None:
        templates = self._list_groups()
        group = self._choose(templates)
        node = self._wake(group, templates[group])
        _play_staying_node(self._out, self._plane, node["metadata"]["name"])
        self._shrink(group, node)
        play_pending_pod(self._out, self._plane)
        play_sold_out_zone(self._out, self._api, self._client, cloud, self._wait)
        play_move(self._out, self._api, self._client, self._wait)

    def _list_groups(self) -> dict[str, k8s.Node]:
        out, client = self._out, self._client
        out.step("Three groups, and not one node to learn from")
        client.refresh()
        groups = client.node_groups()
        templates = {group.id: client.template_node_info(group.id) for group in groups}
        out.call("NodeGroups", f"{len(groups)} groups")
        out.call("NodeGroupTemplateNodeInfo", "the node that each would make")
        out.gap()
        rows = [
            (
                short_name(group.id),
                str(client.target_size(group.id)),
                f"{group.minSize} to {group.maxSize}",
                *(templates[group.id].metadata.labels.get(label, "unknown") for label in _COLUMNS.values()),
            )
            for group in groups
        ]
        out.table(("Group", "Size", "Bounds", *_COLUMNS), rows)
        return templates

    def _choose(self, templates: dict[str, k8s.Node]) -> str:
        out = self._out
        out.step("A pod asks for one zone, by the deprecated label")
        out.say(f"nodeSelector:\n  {_SELECTED_LABEL}: {_SELECTED_ZONE}\n")
        fitting = [
            id_ for id_, node in templates.items() if node.metadata.labels.get(_SELECTED_LABEL) == _SELECTED_ZONE
        ]
        if len(fitting) != 1:
            raise ProviderError(f"The pod should fit exactly one group, but it fits {len(fitting)}.")
        template = templates[fitting[0]]
        out.say(f"Only the template of {short_name(fitting[0])} fits. None of it was written by hand:\n")
        out.table(("Label", "Value"), sorted(_labels(template).items()), highlight=_SELECTED_ZONE)
        out.gap()
        capacity, allocatable = template.status.capacity, template.status.allocatable
        rows = [(key, _amount(key, capacity[key]), _amount(key, allocatable[key])) for key in sorted(capacity)]
        out.table(("Resource", "Capacity", "Allocatable"), rows)
        return fitting[0]

    def _wake(self, group: str, template: k8s.Node) -> Json:
        out, client = self._out, self._client
        out.step(f"Wake {short_name(group)}")
        client.increase_size(group, 1)
        out.call("NodeGroupIncreaseSize +1", f"target size {client.target_size(group)}")
        with out.working("Cluster API made a Machine, and its Node joined"):
            self._wait(lambda: any(map(client.node_group_for_node, self._api.list("Node"))))
            (node,) = self._api.list("Node")
            self._wait(lambda: [each.id for each in client.nodes(group)] == [node["spec"]["providerID"]])
        out.call("NodeGroupNodes", node["spec"]["providerID"])
        predicted = _labels(template)
        if wrong := [key for key, value in predicted.items() if node["metadata"]["labels"].get(key) != value]:
            raise ProviderError(f"The Node differs from its template in {', '.join(wrong)}.")
        out.done(f"it has all {len(predicted)} predicted labels, so the pod can run there")
        self._sizes()
        return node

    def _shrink(self, group: str, node: Json) -> None:
        out, client = self._out, self._client
        out.step("The pod is done: back to zero")
        client.delete_nodes(group, [node])
        out.call(f"NodeGroupDeleteNodes {node['metadata']['name']}", f"target size {client.target_size(group)}")
        with out.working("that Machine and its Node are gone, and none took their place"):
            self._wait(lambda: not (self._api.list("Machine") or self._api.list("Node") or client.nodes(group)))
        self._sizes()

    def _sizes(self) -> None:
        """As the API server has them, not as our server reports them."""
        self._out.gap()
        groups = self._api.list("MachineDeployment")
        self._out.say("replicas:  " + "   ".join(f"{g['metadata']['name']} {g['spec']['replicas']}" for g in groups))

    def _wait(self, reached: Callable[[], bool]) -> None:
        def after_refresh() -> bool:
            self._client.refresh()
            return reached()

        self._server.process.wait_until(after_refresh)


def _stay(out: Narrator, plane: ControlPlane, server: Server, files: certificates.Certificates) -> None:
    program = Path(sys.executable).with_name("capi-provider")
    program_text = shlex.quote(str(program)) if program.exists() else "capi-provider"
    out.step("Look around")
    out.say("In another terminal:\n")
    out.command(f"export KUBECONFIG={shlex.quote(str(plane.kubeconfig()))}")
    out.command(f"{program_text} why")
    out.command(f"{program_text} groups")
    out.command(f"{program_text} explain workers-c")
    out.command("kubectl get machinedeployments,machines,nodes")
    out.command(f"curl http://{server.http_address}/metrics")
    out.command(f"tail -f {shlex.quote(str(server.process.log))}")
    out.say("\nThe --cloud-config of a cluster-autoscaler with --cloud-provider=externalgrpc:\n")
    out.command(f"address: {server.address}")
    out.command(f"cert: {files.client_cert}")
    out.command(f"key: {files.client_key}")
    out.command(f"cacert: {files.ca}")
    with suppress(KeyboardInterrupt):
        out.say("\nPress Ctrl-C to stop.")
        while True:
            time.sleep(3600)


def _labels(template: k8s.Node) -> dict[str, str]:
    return {key: value for key, value in template.metadata.labels.items() if key != HOSTNAME}


def _amount(resource: str, quantity: k8s.Quantity) -> str:
    size = re.fullmatch(r"(\d+)(|Ki|Mi|Gi)", quantity.string)
    if size and resource in ("memory", "ephemeral-storage"):
        return f"{int(size[1]) * 1024 ** ('', 'Ki', 'Mi', 'Gi').index(size[2]) / 2**30:.1f} GiB"
    return quantity.string


def play_pending_pod(out: Narrator, plane: ControlPlane) -> None:
    out.step("Another pod stays pending. Why?")
    with out.working("examples/workloads: a pod of 14.5Gi, its volume, and two DaemonSets"):
        plane.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}})
        for manifest in load_example("workloads/shop.yaml"):
            plane.api.create(manifest | ({"status": _UNSCHEDULABLE} if manifest["kind"] == "Pod" else {}))
    out.gap()
    _show_why(out, plane, *_ARGUMENTS)


def _play_staying_node(out: Narrator, plane: ControlPlane, node: str) -> None:
    out.step("The node is nearly idle, and stays. Why?")
    containers = [{"name": "main", "image": "example.com/report", "resources": {"requests": {"cpu": "200m"}}}]
    spec = {"nodeName": node, "containers": containers, "volumes": [{"name": "scratch", "emptyDir": {}}]}
    metadata = {"name": "report", "namespace": "default"}
    pod = plane.api.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    _show_why(out, plane, "why", "--node", node)
    plane.api.patch_status(pod, {"phase": "Succeeded"})
    plane.api.delete(pod)


def _show_why(out: Narrator, plane: ControlPlane, *arguments: str) -> None:
    command = [sys.executable, "-m", "provider", *arguments, f"--kubeconfig={plane.kubeconfig()}"]
    environment = isolated_environment() | {"COLUMNS": _WHY_WIDTH}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if done.returncode != 1 or not done.stdout:
        raise ProviderError(f"`why` should exit 1 with an answer, but said: {done.stdout}{done.stderr}")
    out.call(f"capi-provider {' '.join(arguments)}", "")
    out.gap()
    out.say(done.stdout.rstrip())


def load_example(name: str) -> list[Json]:
    # A wheel has them inside the package; a checkout, beside it.
    folder = _PACKAGE / "examples" if (_PACKAGE / "examples").is_dir() else _PACKAGE.parent / "examples"
    return [manifest for manifest in yaml.safe_load_all((folder / name).read_text()) if manifest]


def play_move(out: Narrator, api: Api, client: Client, wait: Wait) -> None:
    """Starts from the one Node that the step before has left."""
    (old,) = api.list("Node")
    (group,) = (each for each in api.list("MachineDeployment") if each["spec"]["replicas"])
    name, old_name = group["metadata"]["name"], old["metadata"]["name"]
    old_id = f"MachineDeployment/default/{name}"
    out.step("Back to spot: the server adds a node, the autoscaler drains")
    with out.working(f"a pod runs on {name}, and {name}{_SPOT_SUFFIX} joins its set"):
        pod = _run_pod(api, old_name)
        asks = {SHARED_MAX: "workers=10", REPLACE: "cheaper"}
        _add_spot_twin(api, api.patch(group, {"metadata": {"annotations": asks}}))
    out.say(f"\nOn both:  {REPLACE}: cheaper\n")
    with out.working("the server raised the spot group by one, and its Node is ready"):
        wait(lambda: client.get_options(old_id) is not None and bool(_events(api, "MoveStarted")))
    out.say(f"\nEvent: {_events(api, 'MoveStarted')[0]}\n")
    if options := client.get_options(old_id):
        threshold, seconds = options.scaleDownUtilizationThreshold, options.scaleDownUnneededDuration.seconds
        out.call(f"NodeGroupGetOptions {name}", f"threshold {threshold:g}, unneeded after {seconds} s")

    (new_name,) = (each["metadata"]["name"] for each in api.list("Node") if each["metadata"]["name"] != old_name)
    api.delete(pod)
    _run_pod(api, new_name)
    out.done("so the autoscaler evicts the pod, which lands on the spot node")
    client.delete_nodes(old_id, [old])
    out.call(f"NodeGroupDeleteNodes {old_name}", f"target size {client.target_size(old_id)}")
    with out.working("the on-demand Machine is gone, and the move is done"):
        wait(lambda: len(api.list("Machine")) == 1 and bool(_events(api, "MoveDone")))


def _add_spot_twin(api: Api, group: Json) -> None:
    machine = group["spec"]["template"]["spec"]
    name = group["metadata"]["name"] + _SPOT_SUFFIX
    template = api.get("AWSMachineTemplate", machine["infrastructureRef"]["name"], "default")
    spot = {"template": {"spec": template["spec"]["template"]["spec"] | {"spotMarketOptions": {}}}}
    api.create({key: template[key] for key in ("apiVersion", "kind")} | {"metadata": {"name": name}, "spec": spot})
    labels = {"cluster.x-k8s.io/deployment-name": name}
    written = {key: value for key, value in group["metadata"]["annotations"].items() if key.endswith("-size")}
    annotations = written | {key: group["metadata"]["annotations"][key] for key in (SHARED_MAX, REPLACE)}
    spec = {
        "clusterName": machine["clusterName"],
        "selector": {"matchLabels": labels},
        "template": {
            "metadata": {"labels": labels},
            "spec": machine | {"infrastructureRef": machine["infrastructureRef"] | {"name": name}},
        },
    }
    header = {key: group[key] for key in ("apiVersion", "kind")}
    api.create(header | {"metadata": {"name": name, "annotations": annotations}, "spec": spec})


def _run_pod(api: Api, node: str) -> Json:
    metadata = {"name": "web", "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}
    spec = {"nodeName": node, "containers": [{"name": "web", "image": "web", "resources": {"requests": {"cpu": "3"}}}]}
    return api.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})


def _events(api: Api, reason: str) -> list[str]:
    return [event["message"] for event in api.list("Event") if event["reason"] == reason]


def play_sold_out_zone(out: Narrator, api: Api, client: Client, cloud: Cloud, wait: Wait) -> None:
    first = _group_with_room(client)
    zone = client.template_node_info(first).metadata.labels[ZONE]
    out.step(f"{zone} sells out, and a pod that needs any {_ARCH} node goes elsewhere")
    cloud.fail(zone)
    _increase(out, client, first)
    with out.working("the cloud refused the launch"):
        wait(lambda: bool(_failed(client, first)))
    (failed,) = _failed(client, first)
    out.call("NodeGroupNodes", failed.status.errorInfo.errorCode)
    client.delete_nodes(first, [failed.id])
    out.call("NodeGroupDeleteNodes", f"target size {client.target_size(first)}")
    with out.working("its Machine is gone, but the server remembers"):
        wait(lambda: not api.list("Machine") and bool(_events(api, "LaunchRefused")))
    out.say(f"\nEvent: {_events(api, 'LaunchRefused')[0]}\n")
    rows = [(short_name(each.id), str(client.target_size(each.id)), str(each.maxSize)) for each in client.node_groups()]
    out.table(("Group", "Size", "Max"), rows, highlight=short_name(first))
    out.gap()

    _increase(out, client, _group_with_room(client))
    with out.working("a Node joined"):
        wait(lambda: bool(api.list("Node")))
    (node,) = api.list("Node")
    out.done(f"the pod can run in {node['metadata']['labels'][ZONE]}")


def _group_with_room(client: Client) -> str:
    """The first group that fits the pod and can grow."""
    for group in client.node_groups():
        fits = client.template_node_info(group.id).metadata.labels.get(ARCH) == _ARCH
        if fits and client.target_size(group.id) < group.maxSize:
            return group.id
    raise ProviderError(f"No {_ARCH} group can grow.")


def _increase(out: Narrator, client: Client, group: str) -> None:
    client.increase_size(group, 1)
    out.call(f"NodeGroupIncreaseSize {short_name(group)} +1", f"target size {client.target_size(group)}")


def _failed(client: Client, group: str) -> list[pb.Instance]:
    return [each for each in client.nodes(group) if each.status.errorInfo.errorCode]
