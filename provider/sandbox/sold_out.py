"""The demo's step in which a zone sells out, and the pod goes to another."""

from collections.abc import Callable

from provider.model.errors import ProviderError
from provider.model.labels import ARCH, ZONE
from provider.rpc.gen import externalgrpc_pb2 as pb
from provider.sandbox.api import Api
from provider.sandbox.client import Client
from provider.sandbox.controllers.cloud import Cloud
from provider.sandbox.narrator import Narrator, short_name

_ARCH = "amd64"
Wait = Callable[[Callable[[], bool]], None]


def play_sold_out_zone(out: Narrator, api: Api, client: Client, cloud: Cloud, wait: Wait) -> None:
    """`wait` refreshes until its argument is true."""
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
        wait(lambda: not api.list("Machine") and bool(_refusals(api)))
    out.say(f"\nEvent: {_refusals(api)[0]}\n")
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


def _refusals(api: Api) -> list[str]:
    return [event["message"] for event in api.list("Event") if event["reason"] == "LaunchRefused"]
