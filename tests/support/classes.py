"""A ClusterClass with its templates, and Clusters made from it, in either version."""

from provider.fleet.settings import Settings
from provider.kube.manifests import Manifests
from provider.kube.yaml_documents import dump_documents
from provider.sources.snapshot import take_snapshot
from tests.support.builders import MAX_SIZE, MIN_SIZE

AWS = "infrastructure.cluster.x-k8s.io/v1beta2"
KUBEADM = "bootstrap.cluster.x-k8s.io/v1beta2"
PLANE = "controlplane.cluster.x-k8s.io/v1beta2"
SPEC = "/spec/template/spec"
REGISTRATION = f"{SPEC}/joinConfiguration/nodeRegistration"
_TEMPLATES = {
    "AWSClusterTemplate": (AWS, {"sshKeyName": "k"}),
    "KubeadmControlPlaneTemplate": (PLANE, {"kubeadmConfigSpec": {}}),
    "AWSMachineTemplate": (AWS, {"instanceType": "REPLACEME"}),
    "AWSMachinePoolTemplate": (AWS, {"minSize": 0, "maxSize": 9, "awsLaunchTemplate": {"instanceType": "c6i.large"}}),
    "KubeadmConfigTemplate": (
        KUBEADM,
        {"joinConfiguration": {"nodeRegistration": {"kubeletExtraArgs": [{"name": "max-pods", "value": "50"}]}}},
    ),
}


def operation(path, op="add", *, value=None, **value_from):
    return {"op": op, "path": path} | ({"valueFrom": value_from} if value_from else {"value": value} if value else {})


def patch(name, kind, *operations, classes=("*",), **more):
    holders = {"AWSMachineTemplate": ["machineDeploymentClass"], "AWSMachinePoolTemplate": ["machinePoolClass"]}
    workers = {
        key: {"names": list(classes)} for key in holders.get(kind, ["machineDeploymentClass", "machinePoolClass"])
    }
    targets = {"infrastructureCluster": True} if kind == "AWSClusterTemplate" else workers
    selector = {"apiVersion": _TEMPLATES[kind][0], "kind": kind, "matchResources": targets}
    return {"name": name, "definitions": [{"selector": selector, "jsonPatches": list(operations)}], **more}


def variable(name, *, required=False, **schema):
    return {"name": name, "required": required, "schema": {"openAPIV3Schema": schema}}


def values(**given):
    return [{"name": name, "value": value} for name, value in given.items()]


def entry(name="a", zone="us-east-1a", annotations=None, overrides=None, **more):
    return (
        {"name": name, "class": "general"}
        | ({"failureDomain": zone} if zone else {})
        | ({"metadata": {"annotations": annotations}} if annotations else {})
        | ({"variables": {"overrides": values(**overrides)}} if overrides else {})
        | more
    )


def repository(*entries, patches=(), variables=(), given=None, worker=None, pools=(), version="v1beta2", others=()):
    """The class, its templates, and last the Cluster `shop`. `worker` is laid over both worker classes."""
    old = version == "v1beta1"

    def holder(kind):
        return {"ref" if old else "templateRef": {"apiVersion": _TEMPLATES[kind][0], "kind": kind, "name": "base"}}

    def worker_class(kind):
        rest = dict(worker or {})
        held = {
            "metadata": {"annotations": {MIN_SIZE: "0", MAX_SIZE: "9"}} | rest.pop("metadata", {}),
            "bootstrap": holder("KubeadmConfigTemplate"),
            "infrastructure": holder(kind),
        }
        if kind == "AWSMachinePoolTemplate":
            rest.pop("failureDomain", None)
        return {"class": "general"} | ({"template": held} if old else held) | rest

    more_classes = [worker_class("AWSMachineTemplate") | {"class": name} for name in others]
    spec = {
        "infrastructure": holder("AWSClusterTemplate"),
        "controlPlane": holder("KubeadmControlPlaneTemplate"),
        "workers": {
            "machineDeployments": [worker_class("AWSMachineTemplate"), *more_classes],
            "machinePools": [worker_class("AWSMachinePoolTemplate")],
        },
        "variables": [
            variable("region", required=True, type="string"),
            variable("type", type="string", default="m6i.xlarge"),
            *variables,
        ],
        "patches": [
            patch("region", "AWSClusterTemplate", operation(f"{SPEC}/region", variable="region")),
            patch("type", "AWSMachineTemplate", operation(f"{SPEC}/instanceType", "replace", variable="type")),
            *patches,
        ],
    }
    topology = ({"class": "standard"} if old else {"classRef": {"name": "standard"}}) | {
        "version": "v1.34.3",
        "variables": values(**({"region": "us-east-1"} if given is None else given)),
        "workers": {"machineDeployments": list(entries or [entry()])}
        | ({"machinePools": list(pools)} if pools else {}),
    }
    core = f"cluster.x-k8s.io/{version}"
    return [
        {"apiVersion": core, "kind": "ClusterClass", "metadata": {"name": "standard"}, "spec": spec},
        *(
            {"apiVersion": api, "kind": kind, "metadata": {"name": "base"}, "spec": {"template": {"spec": inner}}}
            for kind, (api, inner) in _TEMPLATES.items()
        ),
        {"apiVersion": core, "kind": "Cluster", "metadata": {"name": "shop"}, "spec": {"topology": topology}},
    ]


def elaborate(version="v1beta2", patches=(), variables=(), given=None):
    """Uses each way in which a class and an entry combine."""
    disk = {"size": {"type": "integer", "default": 50}, "type": {"type": "string", "default": "gp3"}}
    labels = (
        "name: node-labels\nvalue: pool={{ .builtin.machineDeployment.topologyName }},of={{ .builtin.cluster.name }}"
    )
    pool_labels = "name: node-labels\nvalue: class={{ .builtin.machinePool.class }}"
    arguments, kubeadm = f"{REGISTRATION}/kubeletExtraArgs", "KubeadmConfigTemplate"
    taint = {"key": "class", "value": "yes", "effect": "NoSchedule", "propagation": "Always"}
    return repository(
        entry("plain", zone=None),
        entry(
            "big",
            "us-east-1b",
            overrides={"type": "c7g.4xlarge", "disk": {"size": 200}, "reserve": True},
            metadata={"annotations": {MIN_SIZE: "2"}, "labels": {"node.cluster.x-k8s.io/tier": "entry"}},
            taints=[taint | {"key": "entry"}],
        ),
        pools=[entry("pool", None, failureDomains=["us-east-1a"], overrides={"types": ["r6i.large", "r6i.2xlarge"]})],
        worker={
            "failureDomain": "us-east-1c",
            "taints": [taint],
            "metadata": {"labels": {"node.cluster.x-k8s.io/tier": "class", "node-role.kubernetes.io/worker": ""}},
        },
        variables=[
            variable("disk", type="object", default={}, properties=disk),
            variable("reserve", type="boolean"),
            variable("types", type="array", items={"type": "string"}, default=["a", "b"]),
            *variables,
        ],
        given={"region": "us-east-1", "disk": {"type": "io2"}} | (given or {}),
        patches=[
            patch("disk", "AWSMachineTemplate", operation(f"{SPEC}/rootVolume", variable="disk"), classes=["gen*"]),
            patch("others", "AWSMachineTemplate", operation(f"{SPEC}/instanceType", value="t3.nano"), classes=["gpu"]),
            patch(
                "pool",
                "AWSMachinePoolTemplate",
                operation(f"{SPEC}/awsLaunchTemplate/instanceType", "replace", variable="types[1]"),
                classes=["*ral"],
            ),
            patch(
                "labels",
                kubeadm,
                operation(f"{arguments}/-", template=labels),
                enabledIf="{{ if .builtin.machineDeployment }}true{{ end }}",
            ),
            patch(
                "pool-labels",
                kubeadm,
                operation(f"{arguments}/-", template=pool_labels),
                enabledIf="{{ not .builtin.machineDeployment }}",
            ),
            patch(
                "reserve",
                kubeadm,
                operation(f"{arguments}/0", value={"name": "kube-reserved", "value": "cpu=500m"}),
                operation(f"{arguments}/-", value={"name": "max-pods", "value": "110"}),
                enabledIf="{{ .reserve }}",
            ),
            *patches,
        ],
        version=version,
        others=["gpu"],
    )


def offline(objects, folder):
    """The Snapshot that a command would get from these objects, saved as `all.yaml`."""
    (folder / "all.yaml").write_text(dump_documents(objects))
    return take_snapshot(Manifests([str(folder / "all.yaml")], "default"), Settings(from_files=True))
