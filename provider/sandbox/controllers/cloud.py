"""What lies beneath Cluster API: bootstrap and infrastructure providers, the cloud and the kubelets."""

from provider.sandbox.api import Api, Json, dig
from provider.sandbox.controllers import nodes, objects
from provider.sandbox.controllers.cache import Cache, SharedLists, retried_later
from provider.sandbox.crds import GROUP, INFRASTRUCTURE

EVERYWHERE = "*"


class Cloud:
    """Works under the simulated controllers and under the real ones.

    A `where` is a zone, the name of a MachineDeployment or Machine, or `EVERYWHERE`.
    """

    def __init__(
        self, api: Api, namespace: str | None = None, group: str = GROUP, lists: SharedLists | None = None
    ) -> None:
        self.describes_templates = True
        self._cache = Cache(api, namespace, lists)
        self._group = group
        self._holds: dict[str, bool] = {}  # where -> whether the instance still launches
        self._failures: dict[str, str] = {}  # where -> EC2 error code
        self._joined: dict[str, Json] = {}  # Node name -> its Machine

    def hold(self, where: str = EVERYWHERE, *, launched: bool = False) -> None:
        """Machines there get no Node; unless `launched`, no provider id either."""
        self._holds[where] = launched

    def fail(self, where: str = EVERYWHERE, code: str = "InsufficientInstanceCapacity") -> None:
        """Launches there are refused with this EC2 error, reported as Cluster API's AWS provider does."""
        self._failures[where] = code

    def release(self, where: str | None = None) -> None:
        """Ends one hold or failure, or all of them."""
        for faults in (self._holds, self._failures):
            for key in [where] if where else list(faults):
                faults.pop(key, None)

    def set_ready(self, node: str, ready: bool) -> None:
        api = self._cache.api
        api.patch_status(api.get("Node", node), {"conditions": nodes.conditions(ready)})

    def step(self) -> bool:
        """Does one round of work, and returns whether it changed anything."""
        cache = self._cache
        cache.begin_step()
        for template in cache.all(f"AWSMachineTemplate.{INFRASTRUCTURE}") if self.describes_templates else []:
            with retried_later():
                self._describe(template)
        for name, machine in list(self._joined.items()):
            if not cache.follow(machine, machine["spec"]["infrastructureRef"]):
                with retried_later():
                    cache.delete({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}})
                del self._joined[name]
        for machine in cache.all(f"Machine.{self._group}"):
            if not objects.terminating(machine) and machine["metadata"]["name"] not in self._joined:
                with retried_later():
                    self._bring_up(machine)
        return cache.changed

    def _describe(self, template: Json) -> None:
        if not dig(template, "status", "capacity"):
            name = dig(template, "spec", "template", "spec", "instanceType")
            self._cache.patch_status(template, nodes.aws_template_status(name))

    def _bring_up(self, machine: Json) -> None:
        cache, name = self._cache, machine["metadata"]["name"]
        instance = cache.follow(machine, machine["spec"].get("infrastructureRef"))
        if not instance:
            return
        config = cache.follow(machine, dig(machine, "spec", "bootstrap", "configRef"))
        if config:
            done = {"ready": True, "initialization": {"dataSecretCreated": True}, "dataSecretName": name}
            cache.patch_status(config, done)

        place = nodes.place(machine, instance, self._cluster_spec(machine))
        scopes = (name, objects.labels(machine).get(f"{self._group}/deployment-name"), place.zone, EVERYWHERE)
        hold = next((held for scope in scopes if (held := self._holds.get(scope or "")) is not None), None)
        code = next(filter(None, (self._failures.get(scope or "") for scope in scopes)), None)
        if dig(instance, "spec", "providerID"):
            if hold is None:
                cache.create(nodes.node(machine, instance, config, place))
                self._joined[name] = machine
        elif code:
            cache.patch_status(instance, _refused(instance, code))
        elif hold is not False:
            cache.patch(instance, {"spec": {"providerID": nodes.provider_id(instance, place)}})
            cache.patch_status(instance, _launched(instance))

    def _cluster_spec(self, machine: Json) -> Json:
        cluster = objects.cluster_of(self._cache, machine)
        reference = dig(cluster, "spec", "controlPlaneRef")
        if dig(reference, "kind") != "AWSManagedControlPlane":
            reference = dig(cluster, "spec", "infrastructureRef")
        return dig(self._cache.follow(machine, reference), "spec") or {}


def _launched(instance: Json) -> Json:
    since = instance["metadata"]["creationTimestamp"]
    return {
        "ready": True,
        "initialization": {"provisioned": True},
        "interruptible": "spotMarketOptions" in instance.get("spec", {}) or None,
        "conditions": [
            {"type": name, "status": "True", "lastTransitionTime": since} for name in ("Ready", "InstanceReady")
        ],
    }


def _refused(instance: Json, code: str) -> Json:
    """As in the AWS provider, only the InstanceReady condition has the code, and `failureReason` stays unset."""
    error = (
        "failed to create AWSMachine instance: failed to run instance: operation error EC2: RunInstances, "
        f"https response error StatusCode: 500, RequestID: {instance['metadata']['uid']}, "
        f"api error {code}: The simulated cloud refused this launch."
    )
    common = {
        "status": "False",
        "severity": "Error",
        "reason": "InstanceProvisionFailed",
        "lastTransitionTime": instance["metadata"]["creationTimestamp"],
    }
    messages = {"Ready": "0 of 2 completed", "InstanceReady": error}
    return {"ready": False, "conditions": [common | {"type": k, "message": v} for k, v in messages.items()]}
