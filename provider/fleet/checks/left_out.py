"""Findings that say why an object is not a node group."""

from provider.capi.annotations import MANAGED_BY, BoundsError, bounds_keys
from provider.capi.scalables import Scalable
from provider.kube.objects import Broken
from provider.model.findings import Code, Finding, error, warning
from provider.model.places import annotation_place

RESET_TO_ONE = (
    "With only one bound and no replicas, Cluster API sets the size to 1 when the group is created or replicas is "
    "taken out of its file, which deletes all other Machines"
)


def bad_bounds(group: Scalable, failure: BoundsError) -> Finding:
    message = f"{failure}. The group is left out until it is fixed"
    return error(Code.BAD_ANNOTATION, message + _reset_warning(group), failure.place)


def _reset_warning(group: Scalable) -> str:
    has_both = all(key in group.annotations for key in bounds_keys(group.api_group))
    return "" if has_both or group.written_replicas is not None else f". {RESET_TO_ONE}"


def forgotten_max(group: Scalable) -> Finding | None:
    low, high = bounds_keys(group.api_group)
    if low not in group.annotations or high in group.annotations:
        return None
    # A max of "0" would say the same, but Cluster API then scales a group without `replicas` to 0.
    message = (
        f"it has a min but no max, so it is not autoscaled. Add {high}, no lower than its size. If it should keep a "
        "fixed size, set replicas to that and remove the min"
    )
    return warning(Code.BAD_ANNOTATION, message + _reset_warning(group), annotation_place(low))


def managed_elsewhere() -> Finding:
    message = (
        f"annotation {MANAGED_BY} leaves its size to another autoscaler. To scale it here, turn that one off, "
        "check that replicas is the pool's present size, and then remove the annotation"
    )
    return warning(Code.EXTERNALLY_MANAGED, message, annotation_place(MANAGED_BY))


def broken_group(group: Broken) -> Finding:
    in_annotation = group.place and group.place.path.startswith("metadata.annotations[")
    return error(Code.BAD_ANNOTATION if in_annotation else Code.BAD_OBJECT, group.problem, group.place)


def foreign_cluster(cluster_name: str) -> Finding:
    message = (
        f"Cluster/{cluster_name} has running Machines, but none of their Nodes is in the workload "
        "cluster, so the autoscaler would delete them as unregistered. Point --workload-kubeconfig at that "
        "cluster, or leave it out with --node-group-auto-discovery=clusterapi:clusterName=NAME"
    )
    return error(Code.FOREIGN_CLUSTER, message)


def internal_error(failure: Exception) -> Finding:
    return error(Code.BAD_OBJECT, f"its objects caused an internal error ({failure!r}); please report it")
