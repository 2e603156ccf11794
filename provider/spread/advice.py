"""What the user must do with the output of `split`."""

import shlex
from collections.abc import Sequence

from provider.capi.annotations import VACATE, bounds_keys
from provider.capi.kinds import Kinds
from provider.capi.scalables import GroupId
from provider.spread.pool_plan import CAPACITY_TYPE, ON_DEMAND, SPOT


def _how_to_empty(name: str) -> str:
    """Cluster API cuts a group down to a lower max, or to 1 if it has neither `replicas` nor both bounds."""
    return (
        f'To retire {name}, set its min to "0" and annotate it with {VACATE}: "true". It then stops growing, and the '
        "autoscaler removes its nodes. Do not lower or remove its max, and remove it only when it has no Machine left."
    )


def how_to_retire(group: GroupId, kinds: Kinds, *, from_files: bool) -> list[str]:
    first = "Add the output to your files" if from_files else "Apply the output"
    advice = f"{first}, and point any MachineHealthCheck at the new groups. {_how_to_empty(group.name)}"
    if from_files:
        return [advice]
    target = f"machinedeployment {shlex.quote(group.name)} -n {shlex.quote(group.namespace)}"
    return [
        f"{advice}\n  kubectl annotate --overwrite {target} \\"
        f"\n    {bounds_keys(kinds.group)[0]}=0 \\\n    {VACATE}=true"
        f"\n  kubectl get {target}  # until it has 0 replicas\n  kubectl delete {target}"
    ]


def how_to_replace_entry(name: str, cluster: str, *, own_bounds: bool = False) -> list[str]:
    """`own_bounds` makes no difference. Released callers pass it."""
    return [
        f"{name} comes from a ClusterClass. Add these entries to spec.topology.workers.machineDeployments of "
        f"Cluster/{cluster}.",
        _how_to_empty(f"the entry {name}"),
    ]


def how_to_prefer_spot(ignored_labels: Sequence[str]) -> list[str]:
    """The price expander alone also weighs a node's size, and so can put a small on-demand node first."""
    flags = [
        "--expander=priority,price",
        "--balance-similar-node-groups",
        *(f"--balancing-ignore-label={key}" for key in ignored_labels),
    ]
    priorities = f"""{{20: ["-{SPOT}(-[a-z0-9]{{5}})?$"], 10: [".*"]}}"""  # a ClusterClass adds five random characters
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
