"""Cluster API's preflight checks, which keep a MachineSet from creating Machines: which fail now, and which will."""

import re
from typing import NamedTuple

from provider.capi.clusters import Cluster, control_plane_kind
from provider.capi.machines import Machine, in_control_plane
from provider.capi.scalables import POOL, Scalable
from provider.fleet.settings import Settings
from provider.kube.store import View
from provider.model.labels import comma_separated

SKIP_CHECKS = "machineset.cluster.x-k8s.io/skip-preflight-checks"
_OLDEST_KUBELET = 3
"""How many minor versions a kubelet may be behind the control plane."""
_VERSION = re.compile(r"\s*v?\d{1,9}\.(\d{1,9})(?:$|[.+-])")


class Skew(NamedTuple):
    check: str
    """Cluster API's name for the check that will fail."""
    control_plane_version: str
    rule: str


class Preflight(NamedTuple):
    blocked: str = ""
    """Why a replica gets no Machine now, in Cluster API's words."""
    skew: Skew | None = None
    """Worked out from the versions, so it is known before any replica waits."""

    @property
    def blocked_by_skew(self) -> bool:
        """Version skew does not end by itself, unlike a block while the control plane is upgraded."""
        return "VersionSkew" in self.blocked

    @property
    def reason(self) -> str:
        return f"Cluster API creates no Machine for it: {self.blocked}"


def read_preflight(
    view: View, settings: Settings, group: Scalable, cluster: Cluster | None, sets: list[Scalable]
) -> Preflight:
    if group.id.kind == POOL:
        return Preflight()
    # A new replica goes to the newest set. If the version was just edited, that set does not exist yet.
    newest = max(sets, key=lambda each: each.revision, default=None)
    blocked = newest.blocked if newest and newest.template.version == group.template.version else ""
    # A topology gives its groups and its control plane one version. They differ only in a running cluster.
    if not (cluster and cluster.control_plane) or (cluster.topology and not group.uid):
        return Preflight(blocked)
    return Preflight(blocked, _skew(group, cluster, _control_plane_version(view, settings, cluster)))


def _control_plane_version(view: View, settings: Settings, cluster: Cluster) -> str:
    """Only commands list control planes, which may hold secrets. The server goes by the control plane's Machines."""
    assert cluster.control_plane
    stated = view.get(control_plane_kind(cluster.control_plane), cluster.namespace, cluster.control_plane.name)
    if isinstance(stated, str):
        return stated
    machines = view.find(settings.kinds.machines, in_control_plane(cluster.namespace, cluster.name))
    newest = max((each for each in machines if isinstance(each, Machine)), key=lambda each: each.created, default=None)
    return newest.control_plane_version if newest else ""


def _skew(group: Scalable, cluster: Cluster, plane_version: str) -> Skew | None:
    version, bootstrap = group.template.version, group.template.bootstrap
    if version == plane_version or not ((own := _VERSION.match(version)) and (plane := _VERSION.match(plane_version))):
        return None
    behind = int(plane[1]) - int(own[1])
    is_kubeadm = bootstrap is not None and bootstrap.kind == "KubeadmConfigTemplate"
    checks = (
        ("KubernetesVersionSkew", behind < 0, "a kubelet may not be newer"),
        ("KubeadmVersionSkew", is_kubeadm and behind != 0, "kubeadm joins only at the same minor version"),
        ("KubernetesVersionSkew", behind > _OLDEST_KUBELET, "a kubelet may be at most three minor versions older"),
        ("ControlPlaneVersionSkew", bool(cluster.topology), "under a ClusterClass the two must be the same"),
    )
    skipped = set(comma_separated(group.annotations.get(SKIP_CHECKS, "")))
    failing = (Skew(name, plane_version, rule) for name, fails, rule in checks if fails and not skipped & {name, "All"})
    return next(failing, None)
