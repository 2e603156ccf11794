"""Kubelet configuration in a bootstrap config's inline files: whole, or as kubeadm patches."""

import base64
import re
import zlib
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any

from provider.bootstrap.kubelet import Kubelet, mask_host_expressions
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
    paths = [value for name, value in flags if name.lstrip("-") == "config"]
    file = next((file for file in files if file.path in paths[-1:]), None)
    if file is None:
        return False
    for document in _documents(kubelet, file, origin):
        if isinstance(document, dict):
            kubelet.apply_config(without_nulls(document), f"{origin} {file.path}")
    return True


def apply_patches(kubelet: Kubelet, directory: str, files: Iterable[File], origin: str) -> None:
    """In name order, as kubeadm does. A later patch can remove what an earlier one set."""
    config: dict[str, Any] = {}
    sources: dict[str, str] = {}
    for file in sorted(files, key=lambda file: file.path):
        path = PurePosixPath(file.path)
        if path.parent != PurePosixPath(directory) or not _PATCH_NAME.fullmatch(path.name):
            continue
        for document in _documents(kubelet, file, origin):
            for key, change in _changes(document):
                sources[key] = f"{origin} {file.path}"
                if isinstance(change, dict) and "-" in change:  # a JSON patch's way to append to a list
                    earlier = config.get(key)
                    change = [*(earlier if isinstance(earlier, list) else ()), change["-"]]
                _merge(config, {key: change})
    for key, value in config.items():
        kubelet.apply_config({key: value}, sources[key])


def _changes(document: Any) -> Iterable[tuple[str, Any]]:
    """A merge patch's items; the operations of a JSON patch are brought to the same form."""
    if isinstance(document, dict):
        yield from document.items()
    for operation in document if isinstance(document, list) else ():
        if not isinstance(operation, dict) or operation.get("op") not in ("add", "replace", "remove"):
            continue
        key, _, inner = str(operation.get("path")).lstrip("/").partition("/")
        value = operation.get("value")
        if inner:
            yield key, {inner: value}
        else:
            yield from ((key, None), (key, value))


def _merge(target: dict[str, Any], patch: dict[str, Any]) -> None:
    for key, value in patch.items():
        if value is None:
            target.pop(key, None)
        elif isinstance(value, dict):
            if not isinstance(target.get(key), dict):
                target[key] = {}
            _merge(target[key], value)
        else:
            target[key] = value


def _documents(kubelet: Kubelet, file: File, origin: str) -> list[Any]:
    source = f"{origin} {file.path}"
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
