"""Keys that look meant for a node group, found where no group's annotations are read."""

import re
from collections.abc import Mapping
from typing import NamedTuple

_SUSPECT = re.compile(r"autoscal|capi-provider|^machine\.openshift\.io/|/(paused|replicas-managed-by|delete-machine)$")


class Stray(NamedTuple):
    path: str
    """The path of the labels or annotations that hold the key."""
    key: str
    value: object


def strays(path: str, entries: Mapping[str, object]) -> tuple[Stray, ...]:
    """A cheap first filter, so that the store need not keep every annotation of every object."""
    return tuple(Stray(path, key, value) for key, value in entries.items() if _SUSPECT.search(key))
