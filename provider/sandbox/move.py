"""The demo's step in which a node moves to a cheaper group."""

from provider.capi.annotations import REPLACE, SHARED_MAX
from provider.sandbox.api import Api, Json
from provider.sandbox.client import Client
from provider.sandbox.narrator import Narrator
from provider.sandbox.sold_out import Wait

_SPOT_SUFFIX = "-spot"


def play_move(out: Narrator, api: Api, client: Client, wait: Wait) -> None:
    """Starts from the one Node that the step before has left. `wait` refreshes until its argument is true."""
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
