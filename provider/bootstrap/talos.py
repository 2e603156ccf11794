"""TalosConfig: a machine configuration that is generated or given as `data`, and then patched."""

import re
from collections.abc import Iterator
from typing import Any

from provider.bootstrap.files import read_documents
from provider.bootstrap.kubelet import Kubelet, within
from provider.bootstrap.patching import patched
from provider.bootstrap.values import check_kubelet_may_set
from provider.capi.resources import Resource
from provider.kube.documents import dig
from provider.kube.objects import Fields, without_nulls
from provider.model.findings import Code, warning
from provider.model.labels import check_label
from provider.model.machine import Hardware, KubeletSettings, Sourced
from provider.model.places import cite
from provider.model.quantity import CPU, DISK, MEMORY, MIB

_SYSTEM_RESERVED = {CPU: 50, MEMORY: 384 * MIB, DISK: 256 * MIB}
_REGISTERS_TAINTS = (1, 14)
# The path of each setting in the single v1alpha1 document, and in the separate documents of Talos 1.14.
_LABELS = ("machine.nodeLabels", "KubeNodeConfig.labels")
_TAINTS = ("machine.nodeTaints", "KubeNodeConfig.taints")
_FLAGS = ("machine.kubelet.extraArgs", "KubeletConfig.extraArgs")
_CONFIG = ("machine.kubelet.extraConfig", "KubeletConfig.config")
_SYSCTLS = ("machine.sysctls",)
_VOLUME = ("VolumeConfig/EPHEMERAL.provisioning",)


class _Spec(Fields, frozen=True):
    talos_version: str = ""
    generate_type: str = ""
    data: str = ""
    config_patches: tuple[dict[str, Any], ...] = ()
    strategic_patches: tuple[str, ...] = ()


class _Machine:
    """The configuration as patched so far, and which field last changed each setting."""

    def __init__(self) -> None:
        self._documents: dict[str, Any] = {}
        self._sources: dict[tuple[str, str], str] = {}

    def patch(self, patch: Any, source: str) -> None:
        if isinstance(patch, dict) and "kind" in patch:
            patch = {"/".join(str(patch[key]) for key in ("kind", "name") if key in patch): patch}
        before, self._documents = self._documents, patched(self._documents, patch, append_lists=True)
        for path in (*_LABELS, *_TAINTS, *_FLAGS, *_CONFIG, *_SYSCTLS, *_VOLUME):
            old, new = _map_at(before, path), _map_at(self._documents, path)
            if old is not new:
                cited = cite(f"{source} {path}", source)
                self._sources |= {(path, key): cited for key in new if key not in old or new[key] != old[key]}

    def items(self, paths: tuple[str, ...]) -> Iterator[tuple[str, Any, str]]:
        """Each key, with its value and source."""
        for path in paths:
            for key, value in without_nulls(_map_at(self._documents, path)).items():
                yield key, value, self._sources[path, key]


def read(config: Resource, hardware: Hardware, version: str = "") -> KubeletSettings:
    spec = config.spec(_Spec, host_variables=True)
    kubelet = Kubelet()
    settings, machine = kubelet.settings, _patched_machine(kubelet, config, spec)
    for key, value, source in machine.items(_CONFIG):
        kubelet.apply_config({key: value}, source)
    if not any(key == "systemReserved" and value for key, value, _ in machine.items(_CONFIG)):
        settings.system_reserved = {name: Sourced(size, "Talos's default") for name, size in _SYSTEM_RESERVED.items()}
    for key, value, source in machine.items(_FLAGS):
        kubelet.apply_flags([(key, _text(each)) for each in (value if isinstance(value, list) else [value])], source)
    for key, value, source in machine.items(_LABELS):
        _add_label(kubelet, key, _text(value), source)
    _add_taints(kubelet, machine, spec.talos_version)
    for key, value, source in machine.items(_SYSCTLS):
        if key == "vm.nr_hugepages" and re.fullmatch(r"[1-9][0-9]{0,8}", str(value)):
            settings.huge_pages["hugepages-2Mi"] = Sourced(int(value) * 2 * MIB, source)
    for key, _, source in machine.items(_VOLUME):
        if key in ("diskSelector", "maxSize"):
            settings.own_disk = cite(f"{source} sets its {key}", source)
    return kubelet.finish(hardware, version)


def _patched_machine(kubelet: Kubelet, config: Resource, spec: _Spec) -> _Machine:
    machine = _Machine()
    if spec.generate_type == "none":
        for document in read_documents(kubelet, spec.data, config.source("data")):
            machine.patch(document, config.source("data"))
    for position, operation in enumerate(spec.config_patches):
        machine.patch([operation], within(config.source("configPatches"), f"[{position}]"))
    for position, text in enumerate(spec.strategic_patches):
        source = within(config.source("strategicPatches"), f"[{position}]")
        for document in read_documents(kubelet, text, source):
            machine.patch(document, source)
    return machine


def _add_label(kubelet: Kubelet, key: str, value: str, source: str) -> None:
    """Talos sets labels through the API once the Node exists, so a forbidden label does not stop the kubelet."""
    try:
        check_kubelet_may_set(key)
        if kubelet.is_known(f"{key}={value}", source):
            check_label(key, value)
            kubelet.settings.labels[key] = Sourced(value, source)
    except ValueError as failure:
        kubelet.ignore(source, failure)


def _add_taints(kubelet: Kubelet, machine: _Machine, version: str) -> None:
    """If the Talos version is unknown, the taint is kept, or a node could start for a pod that does not tolerate it."""
    match = re.match(r"v?([0-9]{1,4})\.([0-9]{1,4})", version)
    release = (int(match[1]), int(match[2])) if match else None
    registered = {taint.key for taint, _ in kubelet.settings.taints}
    for path in _TAINTS:
        certain = path != _TAINTS[0] or (release is not None and release >= _REGISTERS_TAINTS)
        for key, value, source in machine.items((path,)):
            if key in registered:
                continue
            if certain or not release:
                kubelet.add_taints([f"{key}={value}" if ":" in str(value) else f"{key}:{value}"], source)
            if not certain:
                message = (
                    f"{source}: before Talos 1.14 a worker cannot give itself the taint {key!r} this way, so the "
                    f"template {'lacks it' if release else 'may be wrong to have it'}. Put it in "
                    "machine.kubelet.extraConfig.registerWithTaints, or set talosVersion to v1.14 or later"
                )
                kubelet.settings.findings.append(warning(Code.BAD_NODE_SETTING, message, source))


def _map_at(documents: Any, path: str) -> dict[str, Any]:
    found = dig(documents, tuple(path.split(".")))
    return found if isinstance(found, dict) else {}


def _text(value: object) -> str:
    """Talos reads an unquoted scalar as text."""
    return str(value).lower() if isinstance(value, bool) else str(value)
