"""Finds out whether the kubelet's folder, which is the node's ephemeral storage, has a disk of its own."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any

from provider.bootstrap.kubelet import Flag, Kubelet, last_flag, within
from provider.model.places import cite

Mounts = tuple[tuple[Any, ...], ...]
"""cloud-init's mounts. Each has the fields of a line of fstab."""
_MOUNTS_A_DISK = re.compile(r"\bmount\s+(?!--make-)|/etc/fstab|\bln\s+-\w*s|\bWhere=")


def note_own_disk(kubelet: Kubelet, flags: Iterable[Flag], mounts: Mounts, source: str) -> None:
    """Notes a cloud-init mount on the folder. Its size stays unknown, since only the host knows the device."""
    folders = _folders(flags)
    for position, mount in enumerate(mounts):
        if len(mount) > 1 and (point := str(mount[1]).rstrip("/")) in folders:
            kubelet.settings.own_disk = within(source, f"[{position}]", f"{source} puts one on {point}")


def note_scripted_disk(kubelet: Kubelet, flags: Iterable[Flag], scripts: Iterable[str], source: str) -> None:
    """Notes a command or a systemd unit that mounts a disk on the folder, or links the folder to a disk."""
    folders = _folders(flags)
    for statement in re.split(r"\n|;|&&", "\n".join(scripts)):
        if _MOUNTS_A_DISK.search(statement):
            for point in folders.intersection(word.rstrip("/") for word in re.split(r"[\s\"'=]", statement)):
                kubelet.settings.own_disk = cite(f"{source} puts one on {point}", source)


def _folders(flags: Iterable[Flag]) -> set[str]:
    """The kubelet's folder and its parents."""
    folder = PurePosixPath(last_flag(flags, "root-dir") or "/var/lib/kubelet")
    return {str(each) for each in (folder, *folder.parents) if each.name}
