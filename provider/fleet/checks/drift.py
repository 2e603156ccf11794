"""Findings on groups that were probably meant to agree: the members of a set, sets' names, and images."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations

from provider.fleet.fleet import Fleet
from provider.fleet.node_group import NodeGroup
from provider.fleet.rules import SHARED_MAX_PLACE, GroupSet
from provider.model.findings import Code, Finding, info, warning
from provider.model.labels import ARCH, INSTANCE_TYPE, OS
from provider.model.places import Place
from provider.model.quantity import accelerators
from provider.predict.identity import image_fields

# These fields name one particular image. With the others, such as a look-up, the provider may follow the type.
_FIXED_IMAGE = re.compile(r"(template\.|awsLaunchTemplate\.)?(ami\.id|image|imageFamily|imageId)(\.|$)")
_VERSION = Place("spec.template.spec.version")


def check_drift(fleet: Fleet) -> Iterator[tuple[str, Finding]]:
    """Each finding comes with the id of its group."""
    for whole in fleet.sets.values():
        members = [group for share in whole.members if (group := fleet.groups.get(str(share.group_id)))]
        yield from _check_versions(whole, members)
        yield from _check_images(whole, members)
    yield from _check_names(fleet.sets.values())
    yield from _check_architectures(fleet.groups.values())


def _check_versions(whole: GroupSet, members: list[NodeGroup]) -> Iterator[tuple[str, Finding]]:
    def version(group: NodeGroup) -> str:
        return group.state.group.template.version.removeprefix("v")

    def as_numbers(group: NodeGroup) -> list[int]:
        return [int(part) for part in re.findall(r"\d{1,9}", version(group))]

    newest_first = sorted(filter(version, members), key=as_numbers, reverse=True)
    for group, usual in _odd_ones(newest_first, list(map(version, newest_first))):
        message = (
            f"its Kubernetes version is v{version(group)}, but {_name(usual)} of the same set {whole.id.name} has "
            f"v{version(usual)}. If an upgrade missed one of them, give both the same version"
        )
        yield group.id, info(Code.SET_DRIFT, message, _VERSION)


def _check_images(whole: GroupSet, members: list[NodeGroup]) -> Iterator[tuple[str, Finding]]:
    """Another architecture, system or GPU needs another image, so only members that agree on those are compared."""
    alike = defaultdict(list)
    for group in filter(_image_is_known, members):
        reference, devices = group.state.group.template.infrastructure, accelerators(group.template.capacity)
        alike[reference and reference.kind, _architecture(group), group.template.label(OS), *devices].append(group)
    for groups in (each for each in alike.values() if len(each) > 1):
        images = {group.id: image_fields(group.state.blueprint) for group in groups}
        for group, usual in _odd_ones(groups, list(map(_key, images.values()))):
            own, theirs = images[group.id], images[usual.id]
            path = min(each for each in own.keys() | theirs.keys() if own.get(each) != theirs.get(each))
            message = (
                f"its image differs from that of {_name(usual)} of the same set {whole.id.name}: {path} is "
                f"{own.get(path, 'not set')} here and {theirs.get(path, 'not set')} there. If a change of image missed "
                "one of them, give both the same"
            )
            yield group.id, info(Code.SET_DRIFT, message, _source(group, path))


def _odd_ones(groups: list[NodeGroup], values: list[str]) -> Iterator[tuple[NodeGroup, NodeGroup]]:
    """Each group without the most common value, and one that has it. In a tie, the earliest group's value wins."""
    if groups:
        usual, _ = Counter(values).most_common(1)[0]
        model = groups[values.index(usual)]
        yield from ((group, model) for group, own in zip(groups, values, strict=True) if own != usual)


def _check_names(sets: Iterable[GroupSet]) -> Iterator[tuple[str, Finding]]:
    by_cluster = defaultdict(list)
    for each in sorted(sets, key=lambda each: len(each.members), reverse=True):
        by_cluster[each.id.namespace, each.id.cluster_name].append((each, re.findall(r"[^._-]+", each.id.name.lower())))
    reported = set()
    for of_cluster in by_cluster.values():
        for (larger, its_words), (smaller, words) in combinations(of_cluster, 2):
            if smaller.id not in reported and _is_misspelling(words, its_words):
                reported.add(smaller.id)
                message = (
                    f"its shared-max names the set {smaller.id.name}, which is nearly {larger.id.name}. They are two "
                    f"sets, with up to {smaller.max + larger.max} nodes together. If one was meant, correct the name"
                )
                for member in smaller.members:
                    yield str(member.group_id), info(Code.SIMILAR_SET_NAME, message, SHARED_MAX_PLACE)


def _is_misspelling(words: list[str], others: list[str]) -> bool:
    """Names such as pool-a and pool-b, m5 and m6, or cpu and gpu differ on purpose."""
    if "".join(words) == "".join(others):
        return True
    different = [pair for pair in zip(words, others, strict=False) if pair[0] != pair[1]]
    if len(words) != len(others) or len(different) != 1:
        return False
    short, long = sorted(different[0], key=len)
    if not (short + long).isalpha() or len(long) < 3:
        return False
    start = next((at for at, letter in enumerate(short) if letter != long[at]), len(short))
    left_out = short[start:] == long[start + 1 :]
    replaced = len(short) > 3 and short[start + 1 :] == long[start + 1 :]
    swapped = short[start : start + 2][::-1] + short[start + 2 :] == long[start:]
    return left_out or replaced or swapped


def _check_architectures(groups: Iterable[NodeGroup]) -> Iterator[tuple[str, Finding]]:
    by_architecture = defaultdict(list)
    for group in filter(_image_is_known, groups):
        by_architecture[_architecture(group)].append(group)
    if not by_architecture["arm64"]:
        return
    x86_users = {_key(_fixed_image(group)): group for group in reversed(by_architecture["amd64"])}
    for group in by_architecture["arm64"]:
        if (image := _fixed_image(group)) and (other := x86_users.get(_key(image))):
            path = min(image)
            message = (
                f"{group.template.label(INSTANCE_TYPE) or 'its type'} is an Arm type, but its image ({path}: "
                f"{image[path]}) is also that of the x86 group {_name(other)}. An image has one architecture, so the "
                "machines of one of the two cannot start; give this group an Arm image"
            )
            yield group.id, warning(Code.IMAGE_ARCHITECTURE, message, _source(group, path))


def _image_is_known(group: NodeGroup) -> bool:
    """A patch that cannot be worked out from the files may set any image."""
    return bool(group.state.blueprint.revision) and all(f.code is not Code.UNCERTAIN_PATCH for f in group.findings)


def _fixed_image(group: NodeGroup) -> dict[str, object]:
    return {path: value for path, value in image_fields(group.state.blueprint).items() if _FIXED_IMAGE.match(path)}


def _architecture(group: NodeGroup) -> str | None:
    """The machine type's architecture. The catalogue comes first, since a template's status may give the image's."""
    catalogue, labels = group.state.blueprint.cloud.catalogue, group.state.blueprint.launch.hardware.labels
    listed = catalogue.find(labels[INSTANCE_TYPE].value) if catalogue and INSTANCE_TYPE in labels else None
    return (listed and listed.architecture) or (labels[ARCH].value if ARCH in labels else None)


def _key(image: dict[str, object]) -> str:
    return json.dumps(image, sort_keys=True)


def _source(group: NodeGroup, path: str) -> str | None:
    template = group.state.blueprint.template
    return template.source(path) if template else None


def _name(group: NodeGroup) -> str:
    return group.state.group.id.name
