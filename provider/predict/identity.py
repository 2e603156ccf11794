"""Hashes of the parts of a machine template that an upgrade leaves alone."""

import re
from collections.abc import Iterator
from typing import Any

from provider.capi.resources import digest
from provider.capi.scalables import Scalable
from provider.kube.documents import dig
from provider.kube.objects import without_nulls
from provider.predict.blueprint import Blueprint, Revision, fingerprint

_IMAGE_FIELD = re.compile(r"image|^ami|snapshot|checksum|version$", re.IGNORECASE)
_SOFTWARE_FIELD = re.compile(r"ssh|tags$|labels$|metadata$|userdata|^datatemplate$", re.IGNORECASE)
_DISK_FIELD = re.compile(r"disk|volume|storage|rootdevice|clonemode", re.IGNORECASE)
_VERSION = re.compile(r"(v?[0-9]{1,3})\.([0-9]{1,3})(\.[0-9]{1,3})?(.*)")
_MINOR_STEPS, _PATCHES = range(-4, 2), range(25)


def hardware_hash(blueprint: Blueprint) -> str:
    """Equal for machines of one type or size. If the provider names no size fields, most fields are hashed."""
    cloud, spec = blueprint.cloud, _spec(blueprint)
    paths = (*cloud.size_fields, *(path for path in cloud.later_size_fields if value_at(spec, path)))
    size: object = [value_at(spec, path) for path in paths]
    if not cloud.size_fields:
        set_aside = (*cloud.placement_fields, *cloud.ignored_fields)
        kept = (key for key in spec if not (key in set_aside or _SOFTWARE_FIELD.search(key) or _DISK_FIELD.search(key)))
        size = _without_images({key: spec[key] for key in kept})
    return digest([blueprint.template and blueprint.template.kind, size])


def image_fields(blueprint: Blueprint) -> dict[str, object]:
    """The values in the machine template's spec that choose the image, by their paths."""

    def leaves(value: Any, path: str, in_image: bool) -> Iterator[tuple[str, object]]:
        if isinstance(value, dict):
            for key, item in value.items():
                yield from leaves(item, f"{path}.{key}" if path else key, in_image or _is_image(key, item))
        elif isinstance(value, list):
            for position, item in enumerate(value):
                yield from leaves(item, f"{path}[{position}]", in_image)
        elif in_image and value != "":
            yield path, value

    return dict(leaves(_spec(blueprint), "", False))


def disks_hash(blueprint: Blueprint) -> str:
    off_root_volume = bool(blueprint.kubelet.own_disk) or not blueprint.kubelet.local_storage
    return digest([sorted(_disk_fields(_without_images(_spec(blueprint)))), off_root_volume])


def lineage_hash(group: Scalable, revision: Revision, hardware: str) -> str:
    """Equal for groups that would be siblings if they had the same Kubernetes version and image."""
    _, machine, bootstrap = revision.content
    return digest([group.id.namespace, group.cluster_name, hardware, bootstrap or machine])


def fingerprints_at_other_versions(group: Scalable, revision: Revision) -> Iterator[str]:
    """The fingerprints that the same templates would have at Kubernetes versions near the group's."""
    if match := _VERSION.fullmatch(group.template.version):
        major, minor, patch, suffix = match.groups()
        for step in _MINOR_STEPS:
            for other in [f".{number}" for number in _PATCHES] if patch else [""]:
                yield fingerprint(group, f"{major}.{int(minor) + step}{other}{suffix}", revision.content)


def _spec(blueprint: Blueprint) -> dict[str, Any]:
    template = blueprint.template
    return without_nulls(template.spec(dict[str, Any], host_variables=True)) if template else {}


def value_at(value: Any, path: str) -> Any:
    return dig(value, tuple(path.split(".")))


def _without_images(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_images(item) for item in value]
    if isinstance(value, dict):
        return {key: _without_images(item) for key, item in value.items() if not _is_image(key, item)}
    return value


def _is_image(key: str, value: Any) -> bool:
    """A `template` field that holds only a name or an id names the VM to clone, which is an image too."""
    names_only = not isinstance(value, dict) or value.keys() <= {"name", "id"}
    return bool(_IMAGE_FIELD.search(key)) or (key.startswith("template") and names_only)


def _disk_fields(spec: dict[str, Any]) -> Iterator[str]:
    for key, value in spec.items():
        if _DISK_FIELD.search(key):
            yield digest([key, value])
        elif isinstance(value, dict):
            yield from _disk_fields(value)
