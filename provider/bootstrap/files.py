"""Kubelet configuration in a bootstrap config's inline files: whole, as kubeadm patches, or as drop-ins."""

import base64
import re
import zlib
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from provider.bootstrap.kubelet import Kubelet, last_flag, mask_host_expressions, within
from provider.bootstrap.patching import patched
from provider.kube.objects import Fields, without_nulls
from provider.kube.yaml_documents import load_documents
from provider.model.errors import InputError

MAX_FILE_BYTES = 2**20
_PATCH_NAME = re.compile(r"kubeletconfiguration[^+]*(?:\+(?:strategic|merge|json))?\.(?:yaml|json)")


class File(Fields, frozen=True):
    path: str = ""
    content: str = ""
    content_from: Fields | None = None
    encoding: str = ""


def apply_named_config(kubelet: Kubelet, flags: Iterable[tuple[str, str]], files: Iterable[File], origin: str) -> bool:
    """Applies the inline file that the `config` flag names, if there is one."""
    path = last_flag(flags, "config")
    found = [each for each in _cited(files, origin) if path and each.file.path == path]
    for file, source in found:
        for document in _documents(kubelet, file, source):
            if isinstance(document, dict):
                kubelet.apply_config(without_nulls(document), source)
    return bool(found)


def apply_patches(kubelet: Kubelet, directory: str, files: Iterable[File], origin: str) -> None:
    """Applies the patches in name order, as kubeadm does. A later patch can remove what an earlier one set."""
    config: dict[str, Any] = {}
    sources: dict[str, str] = {}
    for file, source in _cited(files, origin):
        path = PurePosixPath(file.path)
        if path.parent == PurePosixPath(directory) and _PATCH_NAME.fullmatch(path.name):
            for document in _documents(kubelet, file, source):
                before, config = config, patched(config, document)
                sources |= {key: source for key in config if config[key] != before.get(key)}
    for key, value in without_nulls(config).items():
        kubelet.apply_config({key: value}, sources[key])


def apply_drop_ins(kubelet: Kubelet, flags: Iterable[tuple[str, str]], files: Iterable[File], origin: str) -> None:
    """Applies the .conf files in the `config-dir` folder. They override the main file, and flags override them."""
    if not (directory := last_flag(flags, "config-dir")):
        return
    # The kubelet fills in its default thresholds before it merges these, so naming one keeps the others.
    kubelet.settings.merge_default_eviction |= kubelet.settings.eviction is None
    for file, source in _cited(files, origin):
        if file.path.endswith(".conf") and _as_path(file.path).is_relative_to(_as_path(directory)):
            for document in _documents(kubelet, file, source):
                if isinstance(document, dict):
                    kubelet.apply_config(document, source)


def read_documents(kubelet: Kubelet, content: str, source: str) -> list[Any]:
    """The YAML documents in the text. Text that is not YAML gives none, and a finding."""
    return _documents(kubelet, File(content=content), source)


class _CitedFile(NamedTuple):
    file: File
    source: str


def _cited(files: Iterable[File], origin: str) -> list[_CitedFile]:
    """Each file with its source, sorted by path as a walk through the folders would find them."""
    cited = (_CitedFile(file, within(origin, f"[{i}]", f"{origin} {file.path}")) for i, file in enumerate(files))
    return sorted(cited, key=lambda each: _as_path(each.file.path).parts)


def _as_path(path: str) -> PurePosixPath:
    return PurePosixPath(path.replace("\\", "/"))


def _documents(kubelet: Kubelet, file: File, source: str) -> list[Any]:
    if file.content_from is not None:
        kubelet.note_unknown(source, "its content is in a Secret")
        return []
    try:
        content = base64.b64decode(file.content) if "base64" in file.encoding else file.content.encode()
        if "gzip" in file.encoding:
            content = zlib.decompressobj(wbits=31).decompress(content, MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise ValueError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
        return load_documents(mask_host_expressions(content.decode()), "its content")
    except (InputError, ValueError, zlib.error) as failure:
        kubelet.ignore(source, failure)
        return []
