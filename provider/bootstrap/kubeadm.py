"""KubeadmConfigTemplate and KubeadmConfig, v1beta1 and v1beta2."""

import re
from typing import Any

from provider.bootstrap import bottlerocket
from provider.bootstrap.disks import Mounts, note_own_disk, note_scripted_disk
from provider.bootstrap.files import (
    File,
    apply_drop_ins,
    apply_named_config,
    apply_patches,
    cited_files,
    is_in_folder,
    read_text,
)
from provider.bootstrap.kubelet import Flag, Kubelet, flags_of_map, last_flag, split_command_line, within
from provider.capi.resources import Resource
from provider.kube.objects import Fields
from provider.model.labels import OS, Taint
from provider.model.machine import Hardware, KubeletSettings, Sourced, plain
from provider.model.quantity import MIB

_GENERATED_CONFIG = "/var/lib/kubelet/config.yaml"
# The kubelet's systemd unit reads the first on Debian's images, and the second on most others.
_ENVIRONMENT_FILES = ("/etc/default/kubelet", "/etc/sysconfig/kubelet")
_EXTRA_ARGUMENTS = re.compile(r"^[ \t]*KUBELET_EXTRA_ARGS=(.*)", re.MULTILINE)
_KUBEADM_INPUT = re.compile(r"/run/kubeadm|kubeadm[-\w]{0,40}\.(ya?ml|env)")
_EDITOR = re.compile(r"\b(sed|yq|jq|awk|perl|python3?)\b")
_APPLIES_SYSCTLS = re.compile(r"\bsysctl\s+(-|vm\.)|systemd-sysctl")
_HUGE_PAGES = re.compile(
    r"^[^#\n]*?(?:vm\.nr_hugepages ?= ?(?P<sysctl>[0-9]{1,9})\b"
    r"|echo [\"']?(?P<count>[0-9]{1,9})[\"']? ?(?:>|\| ?tee) ?"
    r"(?:/proc/sys/vm|/sys/kernel/mm/hugepages/hugepages-(?P<kib>2048|1048576)kB)/nr_hugepages)",
    re.MULTILINE,
)


class _Argument(Fields, frozen=True):
    name: str
    value: str = ""


class _Registration(Fields, frozen=True):
    kubelet_extra_args: dict[str, str] | tuple[_Argument, ...] = ()
    taints: tuple[Taint, ...] = ()
    cri_socket: str = ""


class _Patches(Fields, frozen=True):
    directory: str = ""


class _Join(Fields, frozen=True):
    node_registration: _Registration = _Registration()
    patches: _Patches = _Patches()


class _ContainerLinux(Fields, frozen=True):
    additional_config: str = ""


class _Ignition(Fields, frozen=True):
    container_linux_config: _ContainerLinux = _ContainerLinux()


class _Spec(Fields, frozen=True):
    join_configuration: _Join = _Join()
    files: tuple[File, ...] = ()
    mounts: Mounts = ()
    format: str = ""
    boot_commands: tuple[Any, ...] = ()
    pre_kubeadm_commands: tuple[Any, ...] = ()
    ignition: _Ignition = _Ignition()


def read(config: Resource, hardware: Hardware, version: str = "") -> KubeletSettings:
    spec = config.spec(_Spec, host_variables=True)
    registration = spec.join_configuration.node_registration
    origin = config.source("joinConfiguration.nodeRegistration")
    arguments, source = registration.kubelet_extra_args, within(origin, ".kubeletExtraArgs")
    if isinstance(arguments, dict):
        flags = flags_of_map(arguments, source)
    else:
        flags = [(within(source, f"[{i}].value", each.name), each.value) for i, each in enumerate(arguments)]
    is_bottlerocket = spec.format == "bottlerocket"
    kubelet = bottlerocket.configured_kubelet(config, hardware) if is_bottlerocket else Kubelet()
    kubelet.note_runtime_socket(registration.cri_socket, within(origin, ".criSocket"))
    if is_bottlerocket:
        kubelet.add_taints(map(str, registration.taints), within(origin, ".taints"))
        kubelet.apply_flags([(name, value) for name, value in flags if name in bottlerocket.FLAGS], source)
        return kubelet.finish(hardware, version)

    kubelet.check_bare_names(flags, source)
    kubelet.note_runtime_socket(last_flag(flags, "container-runtime-endpoint"), source)
    # On Windows a script of the image starts the kubelet, with flags of its own.
    if plain(hardware.labels | kubelet.settings.labels).get(OS) != "windows":
        kubelet.config.complete = True
        flags = kubelet.split_at_spaces(flags, source)
    commands = "\n".join(map(str, (*spec.boot_commands, *spec.pre_kubeadm_commands)))
    extra, extra_source = _environment_flags(kubelet, config, spec)
    all_flags = [*flags, *extra]
    _note_edits(kubelet, config, spec, all_flags, commands)
    _apply_files(kubelet, config, spec, all_flags, commands)
    _apply_taints(kubelet, registration, flags, within(origin, ".taints"))
    kubelet.apply_flags(flags, source)
    kubelet.apply_flags(extra, extra_source)
    _note_disks(kubelet, config, spec, all_flags)
    _note_huge_pages(kubelet, config, spec, commands)
    return kubelet.finish(hardware, version)


def _environment_flags(kubelet: Kubelet, config: Resource, spec: _Spec) -> tuple[list[Flag], str]:
    """The flags in KUBELET_EXTRA_ARGS, which come after kubeadm's own, and their source."""
    for file, source in cited_files(spec.files, config.source("files")):
        if file.path in _ENVIRONMENT_FILES:
            text = (read_text(kubelet, file, source) or "").replace("\\\n", "")
            kubelet.doubt(source, "that depends on whether the image's systemd unit reads this file")
            assignments = _EXTRA_ARGUMENTS.findall(text)
            line = assignments[-1].strip().strip("\"'") if assignments else ""
            return kubelet.split_at_spaces(split_command_line(line), source), source
    return [], ""


def _note_edits(kubelet: Kubelet, config: Resource, spec: _Spec, flags: list[Flag], commands: str) -> None:
    """Notes the settings that a script may change before the kubelet reads them. A mistake in those only warns."""
    files = cited_files(spec.files, config.source("files"))
    scripts = [commands, *(file.content for file, _ in files if file.content.startswith("#!"))]
    lines = re.sub(r"\b(mkdir|chmod|chown) [^\n;&]*", "", "\n".join(scripts))
    edited = "a script may change it on the host"
    if any(_EDITOR.search(script) and _KUBEADM_INPUT.search(script) for script in scripts):
        kubelet.doubt(config.source("joinConfiguration"), edited)
        kubelet.config.complete = False
    paths = (spec.join_configuration.patches.directory, last_flag(flags, "config-dir"), last_flag(flags, "config"))
    named_in_scripts = [path for path in paths if path.rstrip("/") and path.rstrip("/") in lines]
    if named_in_scripts:
        kubelet.config.complete = False
    for file, source in files:
        if any(is_in_folder(file, path) for path in named_in_scripts):
            kubelet.doubt(source, edited)
    if any(path in lines for path in _ENVIRONMENT_FILES) or any("kubelet.service" in file.path for file, _ in files):
        kubelet.config.complete = False
    if re.search(r"KUBELET_EXTRA_ARGS.*--(max-pods|\w+-reserved|eviction-hard|node-labels|register-with-t)", lines):
        kubelet.note_unknown(config.source("preKubeadmCommands"), "a script sets KUBELET_EXTRA_ARGS")


def _apply_files(kubelet: Kubelet, config: Resource, spec: _Spec, flags: list[Flag], commands: str) -> None:
    source, patches = config.source("files"), spec.join_configuration.patches.directory
    flags_source = config.source("joinConfiguration.nodeRegistration.kubeletExtraArgs")
    # Patches change the file that kubeadm writes, which a kubelet with a file of its own does not read.
    if (own := last_flag(flags, "config")) in ("", _GENERATED_CONFIG):
        if patches:
            apply_patches(kubelet, patches, spec.files, source)
    elif not apply_named_config(kubelet, flags, spec.files, source):
        kubelet.config.complete = False
        kubelet.note_unknown(flags_source, f"the kubelet's file {own!r} is not among the inline files")
    apply_drop_ins(kubelet, flags, spec.files, source)
    folders = ((patches, config.source("joinConfiguration.patches")), (last_flag(flags, "config-dir"), flags_source))
    for folder, named_by in folders:
        if folder and not any(is_in_folder(file, folder) for file in spec.files):
            kubelet.config.complete = False
            if folder.rstrip("/") not in commands:
                cause = f"the folder {folder!r} must exist, and no inline file is in it"
                kubelet.stop(named_by, cause, "the image may have it")


def _apply_taints(kubelet: Kubelet, registration: _Registration, flags: list[Flag], source: str) -> None:
    """Cluster API always adds a start-up taint to `taints`, which kubeadm turns into a flag that replaces the file's.

    An extra argument of the same name replaces that flag in turn.
    """
    lost = kubelet.settings.taints
    kubelet.apply_config({"registerWithTaints": None}, source)
    if any(name.replace("_", "-") == "register-with-taints" for name, _ in flags):
        kept = last_flag(flags, "register-with-taints")
        lost = [*lost, *(Sourced(taint, source) for taint in registration.taints)]
        why = "the flag register-with-taints replaces it; add it there"
    else:
        kept = ",".join(map(str, registration.taints))
        kubelet.apply_flags([("register-with-taints", kept)], source)
        kubelet.settings.taints = [Sourced(taint, source) for taint, _ in kubelet.settings.taints]
        why = "Cluster API makes kubeadm pass a flag that replaces it; move it to nodeRegistration.taints"
    keys = {re.split("[=:]", item)[0] for item in kept.split(",")}
    for taint, written_in in lost:
        if taint.key not in keys:
            kubelet.ignore(written_in, f"the taint {taint} never reaches the Node, since {why}")


def _note_disks(kubelet: Kubelet, config: Resource, spec: _Spec, flags: list[Flag]) -> None:
    scripts = {
        "bootCommands": spec.boot_commands,
        "preKubeadmCommands": spec.pre_kubeadm_commands,
        "ignition.containerLinuxConfig.additionalConfig": (spec.ignition.container_linux_config.additional_config,),
    }
    for field, texts in scripts.items():
        if any(texts):
            note_scripted_disk(kubelet, flags, map(str, texts), config.source(field))
    note_own_disk(kubelet, flags, spec.mounts, config.source("mounts"))


def _note_huge_pages(kubelet: Kubelet, config: Resource, spec: _Spec, commands: str) -> None:
    """cloud-init writes its files after the boot has read the sysctls, so they count only if a command applies them."""
    applied = spec.format == "ignition" or bool(_APPLIES_SYSCTLS.search(commands))
    files = cited_files(spec.files, config.source("files"))
    texts = [(file.content, source) for file, source in files if file.path.startswith("/etc/sysctl.")]
    for text, source in (*texts, (commands, config.source("preKubeadmCommands"))):
        if "nr_hugepages" not in text:  # much faster than the pattern
            continue
        for match in _HUGE_PAGES.finditer(text):
            name, size = ("hugepages-1Gi", 1024 * MIB) if match["kib"] == "1048576" else ("hugepages-2Mi", 2 * MIB)
            if count := int(match["count"] or (match["sysctl"] if applied else 0)):
                kubelet.settings.huge_pages[name] = Sourced(count * size, source)
