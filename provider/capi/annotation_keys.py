"""Every annotation that we or the in-tree provider read on a group, and guesses at what a mistyped key meant."""

import re
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from functools import lru_cache

from provider.capi.annotations import AVOID_ZONES, CAPACITY, MANAGED_BY, OURS, VACATE_ZONES, bounds_keys
from provider.capi.scalables import PAUSED
from provider.capi.size_annotations import OPENSHIFT, OPENSHIFT_KEYS
from provider.model.findings import Code, Finding, warning
from provider.model.places import annotation_place

_CAPACITY_NAMES = (
    *("cpu", "memory", "ephemeral-disk", "maxPods", "gpu-count", "gpu-type"),
    *("labels", "taints", "dra-driver", "csi-driver"),
)
_OUR_NAMES = (
    *("resources", "hourly-price", "addresses-per-node", "pool-scale-down", "shared-max"),
    *("accept", "vacate", "replace", "spread"),
)
_OPTIONS = (
    *("scaledownutilizationthreshold", "scaledowngpuutilizationthreshold", "scaledownunneededtime"),
    *("scaledownunreadytime", "maxnodeprovisiontime", "maxnodestartuptime"),
)
CLUSTER_KEYS = (AVOID_ZONES, VACATE_ZONES)
"""The keys that a user writes on a Cluster."""
# The server and `render` write these.
_WRITTEN_KEYS = tuple(
    OURS + name for name in ("removing", "observed-node", "last-failure", "replacing", "spread-of", "rendered")
)
# Other names that people try for a setting, without case or punctuation.
_OTHER_NAMES = {
    "cpu": ("cpus", "vcpu", "vcpus", "cores"),
    "memory": ("mem", "ram", "memorymb"),
    "ephemeral-disk": ("ephemeralstorage", "disk", "storage", "disksize"),
    "maxPods": ("pods",),
    "gpu-count": ("gpu", "gpus"),
    "labels": ("nodelabels",),
    "taints": ("nodetaints",),
    "hourly-price": ("price", "cost"),
    "cluster-api-autoscaler-node-group-min-size": ("minsize", "nodegroupminsize", "autoscalerminsize", "minreplicas"),
    "cluster-api-autoscaler-node-group-max-size": ("maxsize", "nodegroupmaxsize", "autoscalermaxsize", "maxreplicas"),
} | {f"autoscaling-options-{option}": (option,) for option in _OPTIONS}
_RELATED_DOMAIN = re.compile(r"capi-?provider|^capacity\.|cluster-?autoscaler|^cluster\.(x-)?k8s\.io$")
_NEAR = 0.9
_LONGEST_KEY = 317


@lru_cache(maxsize=8)
def group_keys(api_group: str) -> tuple[str, ...]:
    """The keys that a user writes on a group. They have no effect on any other object."""
    return (
        *bounds_keys(api_group),
        *(f"{api_group}/autoscaling-options-{option}" for option in _OPTIONS),
        *(CAPACITY + name for name in _CAPACITY_NAMES),
        *(OURS + name for name in _OUR_NAMES),
        *OPENSHIFT_KEYS,
    )


@lru_cache(maxsize=8)
def known_keys(api_group: str) -> tuple[str, ...]:
    return (*group_keys(api_group), *CLUSTER_KEYS, *_WRITTEN_KEYS, PAUSED, MANAGED_BY)


def near_misses(annotations: Mapping[str, str], api_group: str) -> Iterator[Finding]:
    known = known_keys(api_group)
    for key in annotations:
        if key in known:
            continue
        meant = meant_key(key, api_group)
        stem = next((s for s in (CAPACITY, OURS, f"{api_group}/autoscaling-options-") if key.startswith(s)), "")
        if meant in CLUSTER_KEYS:
            fix = f"write {meant}, on the Cluster"
        elif meant and meant not in annotations:
            fix = f"write {meant}"
        elif meant and _same_domain(key, meant):  # under another domain it may be there for another program
            fix = f"remove it, or merge it into {meant}"
        elif stem:
            names = (each.removeprefix(stem) for each in group_keys(api_group) if each.startswith(stem))
            fix = f"remove it. After {stem} only these are read: {', '.join(names)}"
            if stem == CAPACITY:
                fix += f". Any other resource goes in {OURS}resources"
        else:
            continue
        message = (
            f"annotation {key[:_LONGEST_KEY]} is unknown, so it has no effect{max_caution(meant, api_group)}; {fix}"
        )
        yield warning(Code.UNKNOWN_ANNOTATION, message, annotation_place(key))


def max_caution(meant: str | None, api_group: str) -> str:
    """A warning to add to advice that would make a max take effect. Empty if `meant` is any other key."""
    if meant != bounds_keys(api_group)[1]:
        return ""
    return " (check the value first: Cluster API scales a group without replicas down to its max)"


@lru_cache(maxsize=1024)
def meant_key(key: str, api_group: str) -> str | None:
    """The known key that `key` most resembles. The less alike their domains are, the more alike the names must be."""
    known = known_keys(api_group)
    if key in known:
        return key
    if len(key) > _LONGEST_KEY:
        return None
    domain, _, name = key.rpartition("/")
    related = bool(_RELATED_DOMAIN.search(domain)) or _likeness(domain, api_group) >= _NEAR
    scores = {}
    for candidate in known:
        own_domain, _, own_name = candidate.partition("/")
        near = _likeness(domain, own_domain) >= _NEAR
        if near or (related and not candidate.startswith(OPENSHIFT)):
            score = max(_likeness(name, each) for each in (own_name, *_OTHER_NAMES.get(own_name, ())))
            enough = 0.66 if near and own_domain != api_group else 0.8  # Cluster API has many keys of its own
        else:  # in an unrelated domain, match only a name that no other program uses, or wrong punctuation
            distinctive = "autoscal" in own_name or (not domain and "-" in own_name)
            score = max(_likeness(name, own_name) if distinctive else 0, 0 if domain else _likeness(key, candidate))
            enough = _NEAR
        if score >= enough:
            scores[candidate] = (score, near)
    return max(scores, key=scores.__getitem__, default=None)


def _same_domain(key: str, other: str) -> bool:
    return key.rpartition("/")[0] == other.rpartition("/")[0]


def _letters(text: str) -> str:
    return re.sub(r"[^a-z0-9]", "", text.lower())


@lru_cache(maxsize=1024)
def _likeness(one: str, other: str) -> float:
    """From 0 to 1, ignoring case and punctuation. The same letters in another order score at least 0.8."""
    one, other = _letters(one), _letters(other)
    matcher = SequenceMatcher(None, one, other, autojunk=False)
    if (most := matcher.quick_ratio()) < 0.6:
        return 0
    return max(matcher.ratio(), 0.8 if most == 1 else 0)
