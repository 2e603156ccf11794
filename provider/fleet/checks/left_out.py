"""Findings that say why an object is not a node group."""

from provider.capi.annotations import MANAGED_BY, BoundsError, bounds_keys
from provider.capi.scalables import Scalable
from provider.kube.objects import Broken
from provider.model.findings import Code, Finding, error, warning
from provider.model.places import annotation_place


def bad_bounds(failure: BoundsError) -> Finding:
    return error(Code.BAD_ANNOTATION, f"{failure}. The group is left out until it is fixed", failure.place)


def forgotten_max(group: Scalable) -> Finding | None:
    low, high = bounds_keys(group.api_group)
    if low not in group.annotations or high in group.annotations:
        return None
    message = f'it has a min but no max, so it is not autoscaled; add {high}, with the value "0" if that is meant'
    return warning(Code.BAD_ANNOTATION, message, annotation_place(low))


def managed_elsewhere() -> Finding:
    message = f"annotation {MANAGED_BY} leaves its size to another autoscaler; remove it to scale it here"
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
