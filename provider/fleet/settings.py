"""What selects the groups and changes how they are presented: flags and the in-tree environment variables."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from provider.capi.kinds import DEFAULT_GROUP, Kinds
from provider.capi.scalables import GroupId
from provider.kube.store import ALL_NAMESPACES
from provider.model.defaults import (
    DEFAULT_JOIN_SECONDS,
    DEFAULT_MAX_REPLACEMENTS,
    DEFAULT_REPLACE_AFTER_SECONDS,
    DEFAULT_REPLACE_TIMEOUT_SECONDS,
    DEFAULT_SPOT_REFUSALS,
)
from provider.model.errors import InputError
from provider.model.machine import Sourced

if TYPE_CHECKING:
    from provider.capi.autoscaler_flags import AutoscalerFlags

_ARCH_VARIABLE = "CAPI_SCALE_ZERO_DEFAULT_ARCH"
_ARCHITECTURES = ("amd64", "arm64", "ppc64le", "s390x")
ASSUMED_ARCH = Sourced("amd64", "the default")


class Selector(NamedTuple):
    """One --node-group-auto-discovery flag. All of its parts must match."""

    namespace: str = ""
    cluster_name: str = ""
    labels: tuple[tuple[str, str], ...] = ()

    @classmethod
    def parse(cls, spec: str) -> "Selector":
        if not re.fullmatch(r"clusterapi:([^:,=]+=[^:,=]*)?(,([^:,=]+=[^:,=]*)?)*", spec):
            raise InputError(
                f"--node-group-auto-discovery {spec!r} is not clusterapi:key=value,key=value, "
                "where a key is namespace, clusterName or a label"
            )
        items = (item.partition("=") for item in spec.partition(":")[2].split(",") if item)
        pairs = {key.strip(): value.strip() for key, _, value in items}
        return cls(pairs.pop("namespace", ""), pairs.pop("clusterName", ""), tuple(pairs.items()))

    def covers(self, namespace: str, cluster_name: str | None) -> bool:
        """None stands for a cluster name that could not be read."""
        in_cluster = cluster_name is None or self.cluster_name in ("", cluster_name)
        return in_cluster and self.namespace in ("", namespace)


@dataclass(frozen=True)
class Settings:
    selectors: Sequence[Selector] = (Selector(),)
    kinds: Kinds = field(default_factory=Kinds)
    api_versions: Mapping[str, str] = field(default_factory=dict)
    default_arch: Sourced[str] = ASSUMED_ARCH
    dry_run: bool = False
    from_files: bool = False
    max_spot_refusals: int = DEFAULT_SPOT_REFUSALS
    """Once this many spot groups of a set were refused, all its spot groups are capped. 0 turns that off."""
    join_timeout: float = DEFAULT_JOIN_SECONDS
    """In seconds. A Machine that is older and has never had a Node is late."""
    offline: bool = False
    """A command asks no cloud, even if there are credentials."""
    replace_after: float = DEFAULT_REPLACE_AFTER_SECONDS
    """In seconds. A younger Node is not moved for its price."""
    replace_timeout: float = DEFAULT_REPLACE_TIMEOUT_SECONDS
    max_replacements: int = DEFAULT_MAX_REPLACEMENTS
    """How many moves may be under way in one Cluster."""
    autoscaler_args: tuple[str, ...] = ()
    """The autoscaler's flags, by which the server judges whether a Node can be drained."""

    @cached_property
    def autoscaler_flags(self) -> "AutoscalerFlags":
        # Imported here, so that a server with no moves never loads it.
        from provider.capi.autoscaler_flags import parse_flags

        return parse_flags(self.autoscaler_args)

    @classmethod
    def from_environment(
        cls,
        environment: Mapping[str, str],
        selectors: Sequence[Selector],
        *,
        dry_run: bool = False,
        from_files: bool = False,
        max_spot_refusals: int = DEFAULT_SPOT_REFUSALS,
        join_timeout: float = DEFAULT_JOIN_SECONDS,
        offline: bool = False,
    ) -> "Settings":
        group = environment.get("CAPI_GROUP") or DEFAULT_GROUP
        version = environment.get("CAPI_VERSION")
        arch = environment.get(_ARCH_VARIABLE, "")
        return cls(
            selectors=selectors or (Selector(),),
            kinds=Kinds(group),
            api_versions={group: version} if version else {},
            default_arch=Sourced(arch, _ARCH_VARIABLE) if arch in _ARCHITECTURES else ASSUMED_ARCH,
            dry_run=dry_run,
            from_files=from_files,
            max_spot_refusals=max_spot_refusals,
            join_timeout=join_timeout,
            offline=offline,
        )

    @property
    def namespaces(self) -> list[str]:
        named = {selector.namespace for selector in self.selectors}
        return [ALL_NAMESPACES] if "" in named else sorted(named)

    def covers(self, namespace: str, cluster_name: str) -> bool:
        return any(selector.covers(namespace, cluster_name) for selector in self.selectors)

    def selects(self, group: GroupId, cluster_name: str | None, labels: Mapping[str, str]) -> bool:
        return any(
            selector.covers(group.namespace, cluster_name)
            and all(labels.get(key) == value for key, value in selector.labels)
            for selector in self.selectors
        )
