"""The per-zone copies of a group, its machine template or a topology entry, as whole manifests."""

import copy
import re
from collections.abc import Sequence
from typing import NamedTuple

from provider.capi.annotations import CAPACITY, OURS, RENDERED, SPREAD, SPREAD_OF, VACATE, Bounds, bounds_keys
from provider.capi.last_failure import LAST_FAILURE
from provider.capi.resources import digest
from provider.capi.scalables import REMOVING
from provider.capi.state import OBSERVED_NODE
from provider.kube.manifests import Manifest
from provider.model.errors import InputError
from provider.model.labels import ZONE, comma_separated, either_spelling
from provider.predict.label_rules import names_a_place

NAME_LENGTH = 63  # a group's name is also a label's value
_SET_BY_OTHERS = (
    REMOVING,
    OBSERVED_NODE,
    LAST_FAILURE,
    "machinedeployment.clusters.x-k8s.io/",
    "cluster.x-k8s.io/conversion-data",
    "kubectl.kubernetes.io/last-applied-configuration",
    "argocd.argoproj.io/tracking-id",
    "meta.helm.sh/",
)
_ONLY_THE_ORIGINALS = (SPREAD, SPREAD_OF, RENDERED, VACATE, OURS + "replacing")


class Part(NamedTuple):
    name: str
    zone: str
    bounds: Bounds


def even_shares(total: int, count: int) -> list[int]:
    """Splits `total` into `count` shares. The first ones take the remainder."""
    return [(total - n - 1) // count + 1 for n in range(count)]


def plan(name: str, zones: Sequence[str], bounds: Bounds) -> list[Part]:
    """Shares out min and max among the zones, so that their sums stay the same."""
    if bounds.max < len(zones):
        raise InputError(
            f"a max of {bounds.max} cannot be shared among {len(zones)} zones; raise it, or name fewer with --zones"
        )
    shares = map(Bounds, even_shares(bounds.min, len(zones)), even_shares(bounds.max, len(zones)))
    parts = [Part(derived_name(name, zone), zone, share) for zone, share in zip(zones, shares, strict=True)]
    if len({part.name for part in parts}) < len(parts):
        raise InputError(f"the zones {', '.join(zones)} would give two groups one name; name each zone once")
    return parts


def derived_name(name: str, suffix: str) -> str:
    whole = re.sub(r"[^a-z0-9.-]+", "-", f"{name}-{suffix}".lower()).strip(".-")
    if len(whole) <= NAME_LENGTH:
        return whole
    tail = whole[-20:].lstrip(".-")
    return f"{whole[: NAME_LENGTH - len(tail) - 8].rstrip('.-')}-{digest(whole)[:6]}-{tail}"


def deployment_for(original: Manifest, part: Part, machine_template: str | None, extra: dict[str, str]) -> Manifest:
    """`machine_template` replaces the original's, if it is given. `extra` holds annotations to add."""
    group = original["apiVersion"].partition("/")[0]
    own = {f"{group}/deployment-name": part.name}
    result = renamed(original, part.name)
    metadata, spec = result["metadata"], result["spec"]
    metadata["annotations"] = _annotations(metadata.get("annotations", {}) | extra, group, part)
    if own.keys() & metadata.get("labels", {}).keys():
        metadata["labels"] |= own
    spec.pop("replicas", None)
    selected = spec.get("selector", {}).get("matchLabels", {}) | own
    if "clusterName" in spec:
        selected[f"{group}/cluster-name"] = spec["clusterName"]
    spec["selector"] = {"matchLabels": selected}
    template_metadata = spec.setdefault("template", {}).setdefault("metadata", {})
    template_metadata["labels"] = template_metadata.get("labels", {}) | selected
    machine = spec["template"].setdefault("spec", {})
    machine["failureDomain"] = part.zone
    _refer_to(machine, machine_template)
    return result


def pool_for(original: Manifest, part: Part) -> Manifest:
    """A MachinePool that refers to a provider's pool of its own name."""
    group = original["apiVersion"].partition("/")[0]
    result = renamed(original, part.name)
    metadata, spec = result["metadata"], result["spec"]
    metadata["annotations"] = _annotations(metadata.get("annotations", {}), group, part)
    for labels in (metadata.get("labels", {}), spec["template"].get("metadata", {}).get("labels", {})):
        if f"{group}/pool-name" in labels:
            labels[f"{group}/pool-name"] = part.name
    for field in ("replicas", "providerIDList"):
        spec.pop(field, None)
    spec["failureDomains"] = [part.zone]
    spec["template"]["spec"].pop("failureDomain", None)
    _refer_to(spec["template"]["spec"], part.name)
    return result


def _refer_to(machine: Manifest, machine_template: str | None) -> None:
    if machine_template:
        machine["infrastructureRef"]["name"] = machine_template
    for reference in (machine.get("infrastructureRef", {}), machine.get("bootstrap", {}).get("configRef", {})):
        for server_set in ("uid", "resourceVersion"):
            reference.pop(server_set, None)


def unpinned_template(original: Manifest, pinned_by: Sequence[str], name: str = "") -> Manifest:
    result = renamed(original, name or derived_name(original["metadata"]["name"], "any-zone"))
    for field in pinned_by:
        result["spec"]["template"]["spec"].pop(field, None)
    return result


def entry_for(original: Manifest, part: Part, api_group: str, extra: dict[str, str]) -> Manifest:
    entry: Manifest = copy.deepcopy(original) | {"name": part.name, "failureDomain": part.zone}
    entry.pop("replicas", None)
    metadata = entry.setdefault("metadata", {})
    metadata["annotations"] = _annotations(metadata.get("annotations", {}) | extra, api_group, part)
    return entry


def renamed(original: Manifest, name: str) -> Manifest:
    """Returns a copy without the status and the metadata that the API server and controllers write."""
    old = original["metadata"]
    annotations = {key: text for key, text in old.get("annotations", {}).items() if not key.startswith(_SET_BY_OTHERS)}
    metadata = {
        "name": name,
        "namespace": old.get("namespace"),
        "labels": old.get("labels"),
        "annotations": annotations,
    }
    return copy.deepcopy(
        {
            "apiVersion": original["apiVersion"],
            "kind": original["kind"],
            "metadata": {key: value for key, value in metadata.items() if value},
            "spec": original.get("spec", {}),
        }
    )


def _annotations(original: dict[str, str], api_group: str, part: Part) -> dict[str, str]:
    """Sets the bounds, and drops hand-written labels of the old zone. A region stays if the new zone is in it."""
    annotations = {key: text for key, text in original.items() if key not in _ONLY_THE_ORIGINALS}
    annotations |= dict(zip(bounds_keys(api_group), map(str, part.bounds), strict=True))
    items = (item.partition("=") for item in comma_separated(annotations.pop(CAPACITY + "labels", "")))
    labels = {key: value for key, _, value in items}
    old_domain = either_spelling(labels, ZONE)
    kept = [
        f"{key}={value}"
        for key, value in labels.items()
        if not (names_a_place(key) or value == old_domain) or (key.endswith("/region") and part.zone.startswith(value))
    ]
    return annotations | ({CAPACITY + "labels": ",".join(kept)} if kept else {})
