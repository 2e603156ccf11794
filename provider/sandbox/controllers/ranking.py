"""The order in which a MachineSet gives up its Machines."""

from datetime import datetime

from provider.sandbox.api import Json, dig
from provider.sandbox.controllers import objects

_UPDATING = "in-place-updates.internal.cluster.x-k8s.io/update-in-progress"


def healthy(machine: Json) -> bool:
    status = machine.get("status", {})
    failed = objects.is_v1beta1(machine) and (status.get("failureReason") or status.get("failureMessage"))
    checks = (objects.condition(machine, name).get("status") for name in ("NodeHealthy", "HealthCheckSucceeded"))
    return bool(status.get("nodeRef")) and not failed and "False" not in checks


def ranked(machine_set: Json, machines: list[Json]) -> list[Json]:
    """First to go first. Age orders only the healthy, and "Random" is really the order of names."""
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
