"""Kubelet configuration in a bootstrap config's inline files: whole, as kubeadm patches, or as drop-ins."""

import base64
import re
import zlib
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any

import yaml

from provider.bootstrap.kubelet import Flag, Kubelet, last_flag, mask_host_expressions, within
from provider.bootstrap.patching import check_operation, patched
from provider.bootstrap.values import is_set_on_host
from provider.kube.objects import Fields, without_nulls
from provider.kube.yaml_documents import MAX_DEPTH, load_documents
from provider.model.errors import InputError
from provider.model.machine import Sourced
from provider.model.places import cite

MAX_FILE_BYTES = 2**20
_HEADER = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
_PATCH_NAME = re.compile(r"kubeletconfiguration[^.+]*(\+(strategic|merge|json)?)?.*\.(?:yaml|json)")
# The fields of the file that kubeadm generates. A JSON patch can reach into no other, unless a patch has added it.
_KUBEADM_FIELDS = re.compile(
    r"apiVersion|kind|authentication|authorization|cgroupDriver|cluster(DNS|Domain)|containerRuntimeEndpoint"
    r"|crashLoopBackOff|healthz\w+|image\w+GCAge|logging|memorySwap|resolvConf|rotateCertificates|staticPodPath"
    r"|\w+(Frequency|Timeout)|(cpuManagerReconcile|evictionPressureTransition|volumeStatsAgg)Period"
    r"|shutdownGracePeriod(CriticalPods)?"
)


class File(Fields, frozen=True):
    path: str = ""
    content: str = ""
    content_from: Fields | None = None
    encoding: str = ""


def apply_named_config(kubelet: Kubelet, flags: Iterable[Flag], files: Iterable[File], origin: str) -> bool:
    """Applies the inline file that the `config` flag names, if there is one."""
    path = last_flag(flags, "config")
    found = [(file, source) for file, source in cited_files(files, origin) if path and file.path == path]
    for file, source in found:
        kubelet.apply_config(without_nulls(_configuration(kubelet, file, source)), source)
    return bool(found)


def apply_patches(kubelet: Kubelet, directory: str, files: Iterable[File], origin: str) -> None:
    """Applies the patches in name order, as kubeadm does. A later patch can remove what an earlier one set."""
    config: dict[str, Any] = {}
    sources: dict[str, str] = {}
    for file, source in cited_files(files, origin):
        if not is_in_folder(file, directory):
            continue
        for patch in _patches(kubelet, file, source):
            try:
                if isinstance(patch, list) and kubelet.config.complete:
                    check_operation(config, patch[0], _KUBEADM_FIELDS)
            except ValueError as failure:
                kubelet.stop(source, f"kubeadm cannot apply this patch: {failure}")
            before, config = config, patched(config, patch)
            sources |= {key: source for key in config if config[key] != before.get(key)}
    for key, value in without_nulls(config).items():
        if value != _HEADER.get(key, value):
            kubelet.stop(sources[key], f"its {key} must be {_HEADER[key]}")
        kubelet.apply_config({key: value}, sources[key])


def apply_drop_ins(kubelet: Kubelet, flags: Iterable[Flag], files: Iterable[File], origin: str) -> None:
    """Applies the .conf files in the `config-dir` folder. They override the main file, and flags override them."""
    if not (directory := last_flag(flags, "config-dir")):
        return
    # The kubelet fills in its default thresholds before it merges these, and never after.
    settings = kubelet.settings
    settings.merge_default_eviction |= settings.eviction is None
    for file, source in cited_files(files, origin):
        if file.path.endswith(".conf") and is_in_folder(file, directory):
            config = _configuration(kubelet, file, source)
            if config.pop("mergeDefaultEvictionSettings", None) and not settings.merge_default_eviction:
                kubelet.ignore(cite(f"{source} mergeDefaultEvictionSettings", source), "it is in a drop-in")
            kubelet.apply_config(config, source)
            if config.get("evictionHard", {}) is None:
                settings.eviction, settings.merge_default_eviction = {}, False


def read_documents(kubelet: Kubelet, content: str, source: str) -> list[Any]:
    """The YAML documents in the text. Text that is not YAML gives none, and a finding."""
    try:
        return load_documents(read_text(kubelet, File(content=content), source) or "", "its content")
    except InputError as failure:
        kubelet.ignore(source, failure)
        return []


def read_text(kubelet: Kubelet, file: File, source: str) -> str | None:
    """The file's content with the host's expressions masked, or None, with a finding, if it cannot be read."""
    if file.content_from is not None:
        kubelet.note_unknown(source, "its content is in a Secret")
    else:
        try:
            content = base64.b64decode(file.content) if "base64" in file.encoding else file.content.encode()
            if "gzip" in file.encoding:
                content = zlib.decompressobj(wbits=31).decompress(content, MAX_FILE_BYTES + 1)
            if len(content) > MAX_FILE_BYTES:
                raise ValueError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
            return mask_host_expressions(content.decode())
        except (ValueError, zlib.error) as failure:
            kubelet.ignore(source, failure)
    kubelet.config.complete = False
    return None


def cited_files(files: Iterable[File], origin: str) -> list[Sourced[File]]:
    """Each file with its source, sorted by path as a walk through the folders would find them."""
    cited = (Sourced(file, within(origin, f"[{i}]", f"{origin} {file.path}")) for i, file in enumerate(files))
    return sorted(cited, key=lambda each: _as_path(each.value.path).parts)


def is_in_folder(file: File, folder: str) -> bool:
    return _as_path(file.path).is_relative_to(_as_path(folder))


def _as_path(path: str) -> PurePosixPath:
    return PurePosixPath(path.replace("\\", "/"))


def _configuration(kubelet: Kubelet, file: File, source: str) -> dict[str, Any]:
    """The kubelet reads only the first document of a file."""
    if (documents := _documents(kubelet, file, source)) is None:
        return {}
    config = documents[0] if documents and isinstance(documents[0], dict) else {}
    if any(config.get(key) != value for key, value in _HEADER.items()):
        cause = "the file must have " + " and ".join(f"{key}: {value}" for key, value in _HEADER.items())
        on_host = any(map(is_set_on_host, [*documents[:1], *map(config.get, _HEADER)]))
        kubelet.stop(source, cause, "the host may fill them in" if on_host else "")
    return config


def _patches(kubelet: Kubelet, file: File, source: str) -> list[Any]:
    """The merge patches in a file of kubeadm's patch folder, or its JSON Patch operations, each in its own list."""
    name = _as_path(file.path).name
    if not (match := _PATCH_NAME.fullmatch(name)):
        if name.lower().startswith("kubelet"):
            kubelet.ignore(source, "kubeadm reads only names like kubeletconfiguration0+strategic.yaml, or .json")
        return []
    if match[1] and not match[2]:
        kubelet.stop(source, "kubeadm accepts only strategic, merge or json after the + in a patch's name")
        return []
    patches: list[Any] = []
    for document in _documents(kubelet, file, source) or ():
        if match[2] == "json" and isinstance(document, list):
            patches += ([operation] for operation in document)
        elif match[2] != "json" and isinstance(document, dict):
            patches.append(document)
        elif not is_set_on_host(document):
            kubelet.stop(source, "kubeadm needs a list of operations in a file named +json, and a map in any other")
    return patches


def _documents(kubelet: Kubelet, file: File, source: str) -> list[Any] | None:
    """None, with a finding, for a file that cannot be read."""
    if (text := read_text(kubelet, file, source)) is None:
        return None
    try:
        return load_documents(text, "its content", go_scalars=True)
    except InputError as failure:
        kubelet.config.complete = False
        if is_set_on_host(text) or "{%" in text or _is_yaml(text):
            kubelet.ignore(source, failure)
        else:
            kubelet.stop(source, failure)
        return None


def _is_yaml(text: str) -> bool:
    """Whether the syntax is valid, even if the text exceeds our own limits. It stops at deep nesting, which is slow."""
    try:
        depth = 0
        for event in yaml.parse(text, yaml.CSafeLoader):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            if depth > MAX_DEPTH:
                break
    except yaml.YAMLError:
        return False
    return True
