"""Manifests as dicts, for an API server or for a file."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from provider.sandbox.api import Json
from provider.sandbox.controllers import nodes
from provider.sandbox.crds import BOOTSTRAP, CONTROL_PLANE, GROUP, INFRASTRUCTURE

REGION = "us-east-1"
ZONES = ("us-east-1a", "us-east-1b", "us-east-1c")
MIN_SIZE = f"{GROUP}/cluster-api-autoscaler-node-group-min-size"
MAX_SIZE = f"{GROUP}/cluster-api-autoscaler-node-group-max-size"
DELETE_MACHINE = f"{GROUP}/delete-machine"
PAUSED = f"{GROUP}/paused"
PRE_TERMINATE_HOOK = f"pre-terminate.delete.hook.machine.{GROUP}/test"


def merged(base: Any, changes: Any) -> Any:
    """A copy with a merge patch applied: dicts merge, None removes, all else replaces."""
    if not isinstance(changes, dict):
        return copy.deepcopy(changes)
    result = copy.deepcopy(base) if isinstance(base, dict) else {}
    for key, value in changes.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


def overridden(base: Json, **overrides: Any) -> Json:
    """`labels` and `annotations` are merged into the metadata, and any other override at the top."""
    metadata = {key: overrides.pop(key) for key in ("labels", "annotations") if key in overrides}
    return merged(merged(base, {"metadata": metadata}), overrides)


def manifest(
    api_version: str, kind: str, name: str, namespace: str | None, body: Json | None = None, **overrides: Any
) -> Json:
    """Any object. A None in `body` is left out."""
    header = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}}
    return overridden(merged(merged({}, header), body or {}), **overrides)


def subnet(zone: str, **fields: Any) -> Json:
    return {"id": f"subnet-{zone}", "availabilityZone": zone, "isPublic": False, **fields}


def node(name: str, provider_id: str | None = None, *, ready: bool = True, **overrides: Any) -> Json:
    resources = {"cpu": "4", "memory": "16Gi", "pods": "110"}
    status = {"capacity": resources, "allocatable": resources, "conditions": nodes.conditions(ready)}
    return manifest("v1", "Node", name, None, {"spec": {"providerID": provider_id}, "status": status}, **overrides)


@dataclass(frozen=True)
class Builder:
    """Builds the objects of one Cluster. Every method takes the overrides of `overridden`."""

    namespace: str = "default"
    version: str = "v1beta2"
    cluster_name: str = "test"
    group: str = GROUP

    def id(self, name: str, kind: str = "MachineDeployment") -> str:
        return f"{kind}/{self.namespace}/{name}"

    def reference(self, target: Json) -> Json:
        common = {"kind": target["kind"], "name": target["metadata"]["name"]}
        if self.version == "v1beta1":
            return common | {"apiVersion": target["apiVersion"], "namespace": self.namespace}
        return common | {"apiGroup": target["apiVersion"].partition("/")[0]}

    def aws(
        self, groups: Mapping[str, Json] | None = None, *, instance_type: str = "m6i.xlarge", **common: Any
    ) -> list[Json]:
        """A whole cluster. `groups` maps names to the arguments of `scalable`, plus `instance_type`.

        `common` goes to every group. Each has a machine template and a bootstrap template of its own name.
        """
        objects = [self.cluster(), self.aws_cluster()]
        for name, own in ({"workers": {}} if groups is None else groups).items():
            arguments = common | own
            objects += [
                self.aws_machine_template(name, arguments.pop("instance_type", instance_type)),
                self.kubeadm_config_template(name),
                self.machine_deployment(name, **arguments),
            ]
        return objects

    def cluster(self, infrastructure: Json | None = None, control_plane: Json | None = None, **overrides: Any) -> Json:
        spec = {
            "infrastructureRef": self.reference(infrastructure or self.aws_cluster()),
            "controlPlaneRef": control_plane and self.reference(control_plane),
        }
        return self._core("Cluster", self.cluster_name, {"spec": spec}, overrides)

    def aws_cluster(self, **overrides: Any) -> Json:
        return self._aws_network(INFRASTRUCTURE, "AWSCluster", overrides)

    def aws_managed_control_plane(self, **overrides: Any) -> Json:
        return self._aws_network(CONTROL_PLANE, "AWSManagedControlPlane", overrides)

    def template(self, api_version: str, kind: str, name: str, inner: Json, /, **overrides: Any) -> Json:
        """Any provider's template; `inner` is its `spec.template.spec`."""
        return manifest(api_version, kind, name, self.namespace, {"spec": {"template": {"spec": inner}}}, **overrides)

    def aws_machine_template(
        self,
        name: str = "workers",
        instance_type: str = "m6i.xlarge",
        inner: Json | None = None,
        **overrides: Any,
    ) -> Json:
        """Comes with the status that the AWS provider writes; `status=None` leaves it out."""
        status = nodes.aws_template_status(instance_type)
        spec = {"instanceType": instance_type, **(inner or {})}
        template = self.template(f"{INFRASTRUCTURE}/v1beta2", "AWSMachineTemplate", name, spec, status=status)
        return overridden(template, **overrides)

    def kubeadm_config_template(
        self,
        name: str = "workers",
        kubelet: Mapping[str, str] | None = None,
        taints: list[Json] | None = None,
        **overrides: Any,
    ) -> Json:
        flags: Any = {"cloud-provider": "external", **(kubelet or {})}
        if self.version != "v1beta1":
            flags = [{"name": flag, "value": value} for flag, value in flags.items()]
        spec = {"joinConfiguration": {"nodeRegistration": {"kubeletExtraArgs": flags, "taints": taints}}}
        return self.template(f"{BOOTSTRAP}/{self.version}", "KubeadmConfigTemplate", name, spec, **overrides)

    def machine_deployment(self, name: str = "workers", **arguments: Any) -> Json:
        """Takes the arguments of `scalable`."""
        return self.scalable("MachineDeployment", name, **arguments)

    def machine_set(self, name: str = "workers", **arguments: Any) -> Json:
        return self.scalable("MachineSet", name, **arguments)

    def scalable(
        self,
        kind: str,
        name: str,
        *,
        replicas: int | None = 0,
        min_size: int | str | None = 0,
        max_size: int | str | None = 10,
        zone: str | None = ZONES[0],
        infrastructure: Json | None = None,
        bootstrap: Json | None = None,
        machine_labels: Mapping[str, str] | None = None,
        **overrides: Any,
    ) -> Json:
        """Refers to the AWS and kubeadm templates of the same name, unless given other objects."""
        role = {"MachineDeployment": "deployment", "MachineSet": "set", "MachinePool": "pool"}[kind]
        selected = {f"{self.group}/cluster-name": self.cluster_name, f"{self.group}/{role}-name": name}
        bounds = {
            f"{self.group}/cluster-api-autoscaler-node-group-{bound}-size": str(value)
            for bound, value in (("min", min_size), ("max", max_size))
            if value is not None
        }
        template = {
            "metadata": {"labels": selected | dict(machine_labels or {})},
            "spec": {
                "clusterName": self.cluster_name,
                "version": "v1.34.3",
                "failureDomain": zone,
                "infrastructureRef": self.reference(infrastructure or self.aws_machine_template(name)),
                "bootstrap": {"configRef": self.reference(bootstrap or self.kubeadm_config_template(name))},
            },
        }
        selector = None if kind == "MachinePool" else {"matchLabels": selected}
        spec = {
            "clusterName": self.cluster_name,
            "replicas": replicas,
            "selector": selector,
            "template": template,
        }
        metadata = {"annotations": bounds, "labels": {f"{self.group}/cluster-name": self.cluster_name}}
        return self._core(kind, name, {"metadata": metadata, "spec": spec}, overrides)

    def machine(
        self,
        name: str,
        owner: Json,
        *,
        provider_id: str | None = None,
        node: str | None = None,
        **overrides: Any,
    ) -> Json:
        """A Machine of the MachineSet `owner`, for tests that run no controllers."""
        template, owner_name = owner["spec"]["template"], owner["metadata"]["name"]
        instance = template["spec"]["infrastructureRef"]
        reference = {
            "apiVersion": owner["apiVersion"],
            "kind": owner["kind"],
            "name": owner_name,
            "controller": True,
        }
        body = {
            "spec": template["spec"]
            | {
                "providerID": provider_id,
                "infrastructureRef": instance | {"kind": instance["kind"].removesuffix("Template"), "name": name},
            },
            "status": {"phase": "Running", "nodeRef": {"name": node}} if node else {"phase": "Provisioning"},
        }
        metadata = {
            "labels": template["metadata"]["labels"],
            "ownerReferences": [reference | {"uid": owner["metadata"].get("uid", owner_name)}],
        }
        return self._core("Machine", name, body | {"metadata": metadata}, overrides)

    def pending_pod(self, name: str, selector: Mapping[str, str], cpu: str = "1", **overrides: Any) -> Json:
        """Marked unschedulable already, since the sandbox has no scheduler."""
        container = {"name": "main", "image": "none", "resources": {"requests": {"cpu": cpu}}}
        body = {
            "spec": {"nodeSelector": dict(selector), "containers": [container]},
            "status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]},
        }
        return manifest("v1", "Pod", name, self.namespace, body, **overrides)

    def _core(self, kind: str, name: str, body: Json, overrides: Json) -> Json:
        return manifest(f"{self.group}/{self.version}", kind, name, self.namespace, body, **overrides)

    def _aws_network(self, group: str, kind: str, overrides: Json) -> Json:
        spec = {"region": REGION, "network": {"subnets": [subnet(zone) for zone in ZONES]}}
        return manifest(f"{group}/v1beta2", kind, self.cluster_name, self.namespace, {"spec": spec}, **overrides)
