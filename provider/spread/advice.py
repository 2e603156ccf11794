"""What the user must do with the output of `split`."""

import shlex
from collections.abc import Sequence

from provider.capi.annotations import bounds_keys
from provider.capi.kinds import Kinds
from provider.capi.scalables import GroupId
from provider.spread.pool_plan import CAPACITY_TYPE, ON_DEMAND, SPOT


def how_to_retire(group: GroupId, kinds: Kinds, *, from_files: bool) -> list[str]:
    if from_files:
        return [
            f"Add the output to your files, and point any MachineHealthCheck at the new groups. Then retire "
            f"{group.name} in its file, one change at a time: replace its min and max annotations with spec.replicas "
            "at its present size, lower that to 0 in steps so that its pods wake the new groups, and remove it."
        ]
    target = f"machinedeployment {shlex.quote(group.name)} -n {shlex.quote(group.namespace)}"
    low, high = bounds_keys(kinds.group)
    return [
        f"Apply the output, and point any MachineHealthCheck at the new groups. Then retire {group.name}: take it "
        "from the autoscaler, scale it to 0 in steps so that its pods wake the new groups, and delete it."
        f"\n  kubectl annotate {target} \\\n    {low}- \\\n    {high}-"
        f"\n  kubectl scale {target} --replicas=FEWER"
        f"\n  kubectl delete {target}"
    ]


def how_to_replace_entry(name: str, cluster: str, *, own_bounds: bool) -> list[str]:
    """Cluster API refuses `replicas` in an entry whose class has the bounds."""
    emptying = (
        "replace its entry's min and max annotations with replicas, lower that step by step to 0"
        if own_bounds
        else "annotate its entry with min 0 and max 1 so that it stops growing, drain its Nodes one at a time"
    )
    return [
        f"{name} comes from a ClusterClass. Add these entries to spec.topology.workers.machineDeployments of "
        f"Cluster/{cluster}.",
        f"To retire {name}, {emptying}, and then remove the entry.",
    ]


def how_to_prefer_spot(ignored_labels: Sequence[str]) -> list[str]:
    """The price expander alone also weighs a node's size, and so can put a small on-demand node first."""
    flags = [
        "--expander=priority,price",
        "--balance-similar-node-groups",
        *(f"--balancing-ignore-label={key}" for key in ignored_labels),
    ]
    priorities = f"""{{20: ["-{SPOT}$"], 10: [".*"]}}"""
    return [
        f"A pod asks for {SPOT}, or avoids it, with the label {CAPACITY_TYPE}={SPOT} or {ON_DEMAND}.",
        "For spot to go first, give the autoscaler these flags:" + "".join(f"\n  {flag}" for flag in flags),
        "and, in the autoscaler's namespace of the workload cluster, this ConfigMap:"
        "\n  apiVersion: v1\n  kind: ConfigMap\n  metadata: {name: cluster-autoscaler-priority-expander}"
        f"\n  data: {{priorities: '{priorities}'}}",
        "That label keeps balancing from mixing spot with on-demand, so never ignore it. If you use "
        "--balancing-label, leave out the --balancing-ignore-label flags, and add:"
        f"\n  --balancing-label={CAPACITY_TYPE}",
    ]
