"""The MachineSet controller. The safety tests rely on it choosing victims as the real one does."""

import random
from datetime import datetime

from provider.sandbox.api import Json, dig
from provider.sandbox.controllers import machines, objects
from provider.sandbox.controllers.cache import Cache

FINALIZER = "cluster.x-k8s.io/machineset"
_UPDATING = "in-place-updates.internal.cluster.x-k8s.io/update-in-progress"


def healthy(machine: Json) -> bool:
    status = machine.get("status", {})
    failed = objects.is_v1beta1(machine) and (status.get("failureReason") or status.get("failureMessage"))
    checks = (objects.condition(machine, name).get("status") for name in ("NodeHealthy", "HealthCheckSucceeded"))
    return bool(status.get("nodeRef")) and not failed and "False" not in checks


def ranked(machine_set: Json, machines: list[Json]) -> list[Json]:
    """In the order of deletion. Age orders only healthy Machines, and "Random" is really the order of names."""
    order = dig(machine_set, "spec", "deletion", "order") or dig(machine_set, "spec", "deletePolicy")
    direction = {"Oldest": 1, "Newest": -1}.get(order, 0)

    def rank(machine: Json) -> tuple[int, float, str]:
        metadata, annotations = machine["metadata"], objects.annotations(machine)
        reasons = [
            objects.terminating(machine),
            f"{objects.api_group(machine)}/delete-machine" in annotations,
            _UPDATING in annotations and not objects.is_v1beta1(machine),
            not healthy(machine),
        ]
        if any(reasons):
            return reasons.index(True), 0, metadata["name"]
        created = datetime.fromisoformat(metadata["creationTimestamp"]).timestamp()
        return len(reasons), direction * created, metadata["name"]

    return sorted(machines, key=rank)


class SetController:
    def __init__(self, cache: Cache, seed: int) -> None:
        self.victims: list[str] = []
        self._cache = cache
        # Names break ties between victims, so they are unordered but repeatable.
        self._random = random.Random(seed)
        self._awaited: dict[str, list[Json]] = {}  # set uid -> the Machines as they were before our writes

    def reconcile(self, machine_set: Json) -> None:
        cache, metadata = self._cache, machine_set["metadata"]
        if objects.paused(cache, machine_set):
            return
        owned = objects.children(cache, machine_set, "Machine")
        if objects.terminating(machine_set):
            objects.delete_children_first(cache, machine_set, owned, FINALIZER)
            return
        # Like the real one, it does not act again until its cache shows what it did.
        if self._awaited.get(metadata["uid"]) == owned:
            return
        self._awaited.pop(metadata["uid"], None)
        finalizers = objects.with_finalizer(machine_set, FINALIZER)
        cache.patch(machine_set, {"metadata": {"finalizers": finalizers}}, locked=True)

        # Terminating Machines count, and they fill the first places among the victims.
        surplus = len(owned) - machine_set["spec"].get("replicas", 1)
        for _ in range(-surplus):
            if self._create_machine(machine_set):
                self._awaited[metadata["uid"]] = owned
        for machine in ranked(machine_set, owned)[: max(0, surplus)]:
            if not objects.terminating(machine):
                cache.delete(machine)
                self.victims.append(machine["metadata"]["name"])
                self._awaited[metadata["uid"]] = owned

        staying = [machine for machine in owned if not objects.terminating(machine)]
        for machine in staying:
            cache.patch(machine, {"metadata": dig(machine_set, "spec", "template", "metadata") or {}})
        ready = sum(map(healthy, staying))
        status = {
            "observedGeneration": metadata["generation"],
            "selector": objects.selector_text(machine_set),
            "replicas": len(owned),
            "readyReplicas": ready,
            "availableReplicas": ready,
        }
        cache.patch_status(machine_set, status)

    def _create_machine(self, machine_set: Json) -> bool:
        """False while a template is missing."""
        template, group = machine_set["spec"]["template"], objects.api_group(machine_set)
        infrastructure = self._cache.follow(machine_set, template["spec"].get("infrastructureRef"))
        config_reference = dig(template, "spec", "bootstrap", "configRef")
        config = self._cache.follow(machine_set, config_reference)
        if not infrastructure or (config_reference and not config):
            return False

        set_name, cluster = machine_set["metadata"]["name"], machine_set["spec"]["clusterName"]
        metadata = {
            "name": f"{set_name}-{''.join(self._random.choices('bcdfghjklmnpqrstvwxz2456789', k=5))}",
            "namespace": machine_set["metadata"]["namespace"],
            "labels": objects.labels(template) | {f"{group}/set-name": set_name, f"{group}/cluster-name": cluster},
            "annotations": objects.annotations(template),
            "ownerReferences": objects.owned_by(machine_set),
        }
        spec = template["spec"] | {"infrastructureRef": self._clone(infrastructure, metadata, machine_set)}
        if config:
            spec["bootstrap"] = {"configRef": self._clone(config, metadata, machine_set)}
        metadata["finalizers"] = [machines.FINALIZER]
        self._cache.create(
            {"apiVersion": machine_set["apiVersion"], "kind": "Machine", "metadata": metadata, "spec": spec}
        )
        return True

    def _clone(self, template: Json, metadata: Json, machine_set: Json) -> Json:
        """Makes an object from a provider's template, and returns the reference to it."""
        header = {"apiVersion": template["apiVersion"], "kind": template["kind"].removesuffix("Template")}
        origin = {"cluster.x-k8s.io/cloned-from-name": template["metadata"]["name"]}
        spec = dig(template, "spec", "template", "spec") or {}
        self._cache.create(header | {"metadata": metadata | {"annotations": origin}, "spec": spec})
        if objects.is_v1beta1(machine_set):
            return header | {"name": metadata["name"], "namespace": metadata["namespace"]}
        return {"apiGroup": objects.api_group(template), "kind": header["kind"], "name": metadata["name"]}
