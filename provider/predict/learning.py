"""Records what a group's real Nodes have in common, so that its next Node can be predicted from them."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from provider.capi.nodes import Node
from provider.capi.scalables import Scalable
from provider.capi.state import Observation, check_amounts
from provider.model.labels import GPU_LABEL, INSTANCE_TYPE, Taint, either_spelling
from provider.model.machine import Hardware, plain
from provider.model.quantity import CPU, MEMORY, accelerators, parse_amount, parse_amounts
from provider.predict.blueprint import Blueprint, Revision
from provider.predict.carry_over import expectation
from provider.predict.identity import fingerprints_at_other_versions
from provider.predict.label_rules import is_label, is_startup_taint, is_synced, taint_id, teachable_labels

MATERIAL_CHANGE = 0.01
_GPU_HOST_LABELS = (GPU_LABEL, "nvidia.com/gpu.present")


def can_teach(node: Node, *, accelerated: bool) -> bool:
    """Whether the Node is Ready, has been labelled by the cloud, and runs its device plugin if it needs one."""
    try:
        check_amounts(node.capacity, node.allocatable)
        allocatable = parse_amounts(node.allocatable)
    except ValueError:
        return False
    if not (node.ready and allocatable.get(CPU) and allocatable.get(MEMORY)):
        return False
    if any(map(is_startup_taint, node.taints)):
        return False
    has_devices = accelerated or any(key in node.labels for key in _GPU_HOST_LABELS)
    return not has_devices or bool(accelerators(allocatable))


def observe(nodes: Sequence[Node], revision: Revision, remembered: Observation | None) -> Observation:
    """The labels that all the Nodes share, and the resources of the smallest."""
    shared = teachable_labels(nodes[0])
    seen = set(shared)
    for node in nodes[1:]:
        labels = teachable_labels(node)
        seen.update(labels)
        shared = {key: value for key, value in shared.items() if labels.get(key) == value}
    particular = seen - shared.keys()
    if remembered and len(nodes) == 1:
        particular.update(remembered.particular)
    smallest = min(nodes, key=lambda node: (parse_amount(MEMORY, node.allocatable[MEMORY]), node.name))
    return Observation(
        fingerprint=revision.fingerprint,
        placement=revision.placement,
        node=smallest.name,
        capacity=smallest.capacity,
        allocatable=smallest.allocatable,
        labels={key: value for key, value in shared.items() if key not in particular and is_label(key, value)},
        particular=tuple(sorted(particular)),
        features=tuple(sorted(set(smallest.declared_features).intersection(*(n.declared_features for n in nodes)))),
        synced=tuple(sorted({key for node in nodes for key in node.synced_labels if not is_synced(key)})),
    )


def lost_taints(written: Iterable[Taint], nodes: Sequence[Node], remembered: Observation | None) -> tuple[str, ...]:
    """The written taints that all the ready Nodes have lost. One new Node that still has one does not undo that."""
    before = remembered.lost_taints if remembered else ()
    lost = set()
    for key in {taint_id(taint) for taint in written if not is_startup_taint(taint)}:
        lacking = [key not in map(taint_id, node.taints) for node in nodes]
        if all(lacking) or (key in before and any(lacking)):
            lost.add(key)
    return tuple(sorted(lost))


def differs_materially(new: Observation, old: Observation) -> bool:
    return (
        (new.fingerprint, new.placement, new.labels) != (old.fingerprint, old.placement, old.labels)
        or (new.synced, new.lost_taints) != (old.synced, old.lost_taints)
        or new.features != old.features
        or not set(new.particular) <= set(old.particular)
        or _amounts_differ(new.capacity, old.capacity)
        or _amounts_differ(new.allocatable, old.allocatable)
    )


def _amounts_differ(new_quantities: dict[str, str], old_quantities: dict[str, str]) -> bool:
    new, old = parse_amounts(new_quantities), parse_amounts(old_quantities)
    return new.keys() != old.keys() or any(abs(new[key] - old[key]) > old[key] * MATERIAL_CHANGE for key in new)


def recall(
    stored: Sequence[Observation], group: Scalable, blueprint: Blueprint, revision: Revision, hardware: str
) -> tuple[Observation, Observation] | None:
    """Finds the stored entry for this machine.

    Returns it twice: as stored, and with the fields filled in that an earlier release left out.
    """
    for entry in stored:
        if entry.hardware == hardware and (entry.expected or entry.fingerprint != revision.fingerprint):
            return entry, entry
        if entry.fingerprint == revision.fingerprint or (
            not entry.hardware and entry.fingerprint in fingerprints_at_other_versions(group, revision)
        ):
            return entry, replace(entry, hardware=hardware, expected=expectation(blueprint, entry.capacity))
        if not entry.hardware and _looks_like(entry, blueprint.launch.hardware):
            return entry, replace(entry, hardware=hardware)
    return None


def _looks_like(entry: Observation, hardware: Hardware) -> bool:
    """Whether the manifests give a type or a size, and the observed Node matches all that they give."""
    advertised, seen = plain(hardware.advertised), parse_amounts(entry.capacity)
    name, seen_name = hardware.labels.get(INSTANCE_TYPE), either_spelling(entry.labels, INSTANCE_TYPE)
    if name and seen_name and name.value != seen_name:
        return False
    if not (advertised.get(CPU) and advertised.get(MEMORY)):
        return bool(name and seen_name)
    return (
        seen.get(CPU) == advertised[CPU]
        and 0.85 < seen.get(MEMORY, 0) / advertised[MEMORY] < 1.08  # some providers report GiB as G
        and bool(accelerators(seen)) == bool(hardware.accelerated or accelerators(advertised))
    )
