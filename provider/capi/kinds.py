"""Cluster API's own kinds, under the API group in use."""

from typing import Any

from provider.capi.clusters import Cluster, decode_cluster, index_cluster
from provider.capi.machines import Machine, decode_machine, index_machine
from provider.capi.scalables import DEPLOYMENT, POOL, SET, Scalable, decode_scalable, index_scalable
from provider.kube.objects import Kind

DEFAULT_GROUP = "cluster.x-k8s.io"


class Kinds:
    def __init__(self, group: str = DEFAULT_GROUP) -> None:
        self.group = group
        self.clusters: Kind[Cluster] = Kind(group, "Cluster", decode_cluster, index_cluster)
        self.machines: Kind[Machine] = Kind(group, "Machine", decode_machine, index_machine)
        self.scalables: dict[str, Kind[Scalable]] = {
            name: Kind(group, name, decode_scalable, index_scalable) for name in (DEPLOYMENT, SET, POOL)
        }
        self.sets = self.scalables[SET]
        self.all: tuple[Kind[Any], ...] = (*self.scalables.values(), self.machines, self.clusters)
