"""The kubelet's flags and configuration file, which every bootstrap provider passes on."""

import re
import shlex
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

from provider.bootstrap.options import FIELDS, FLAGS, check_type, parse_flag
from provider.bootstrap.validation import Configuration, Problem, minor_version, problems, suggestion
from provider.bootstrap.values import (
    check_kubelet_may_set,
    count_cores,
    eviction_threshold,
    is_set_on_host,
    taint_text,
    whole_number,
)
from provider.model.findings import Code, Finding, error, ignored_setting, info, warning
from provider.model.labels import ARCH, DEPRECATED_TWIN, OS, check_label, comma_separated, parse_taint
from provider.model.machine import Amounts, Hardware, KubeletSettings, Labels, Sourced
from provider.model.places import cite, place_of
from provider.model.quantity import DISK, MEMORY, parse_amount

T = TypeVar("T")
Flag = tuple[str, str]
"""A flag's name and value. The name may carry the Place where the flag is written."""

UNKNOWN = "$UNKNOWN"
MAY_NOT_START = "the kubelet may not start, and then no machine of this group joins"
_HOST_EXPRESSION = re.compile(r"\{\{[^{}]*\}\}|\$\([^()]*\)|`[^`]*`")
_EVICTION_SIGNALS = {"memory.available": MEMORY, "nodefs.available": DISK}
# The configuration fields that shape the Node, each with its attribute of KubeletSettings.
_CONFIG_FIELDS = {
    "maxPods": "max_pods",
    "podsPerCore": "pods_per_core",
    "reservedSystemCPUs": "reserved_cpus",
    "kubeReserved": "kube_reserved",
    "systemReserved": "system_reserved",
    "evictionHard": "eviction",
    "registerWithTaints": "taints",
    "localStorageCapacityIsolation": "local_storage",
}
_USUAL_PLATFORM = {ARCH: "amd64", OS: "linux"}
_PLATFORM_KEYS = {spelling: key for key in _USUAL_PLATFORM for spelling in (key, DEPRECATED_TWIN[key])}
_FIRST_TO_MERGE_EVICTION = 33


def mask_host_expressions(text: str) -> str:
    """Replaces what the host fills in, whose commas, quotes and braces would upset the parsing of the text."""
    return _HOST_EXPRESSION.sub(UNKNOWN, text)


def within(source: str, step: str, text: str = "") -> str:
    """A source that points at a key below `source`. `step` is like `.name` or `[0]`, and `text` is shown if given."""
    place = place_of(source)
    return cite(text or source + step, place and place._replace(path=place.path + step))


def flags_of_map(arguments: dict[str, str], source: str) -> list[Flag]:
    return [(within(source, f"[{name}]", name), value) for name, value in arguments.items()]


def last_flag(flags: Iterable[Flag], wanted: str) -> str:
    return next((value.strip("\"' ") for name, value in reversed(list(flags)) if name.lstrip("-") == wanted), "")


def split_flags(flags: Iterable[str]) -> list[Flag]:
    """The name and value of each item of the form `--name=value`, `name=value`, `--name value` or `--name`."""
    matches = (re.fullmatch(r"([\w-]+)(?:[= ](.*))?", flag.strip(), re.DOTALL) for flag in flags)
    return [(match[1], "true" if match[2] is None else match[2].strip()) for match in matches if match]


def split_command_line(text: str) -> list[Flag]:
    return split_flags(re.split(r"(?<=\s)(?=--)", mask_host_expressions(text)))


def stop_finding(problem: Problem) -> Finding:
    """An error if the kubelet certainly exits, and else a warning."""
    source, cause, doubt = problem
    if doubt:
        return warning(Code.BAD_NODE_SETTING, f"{source}: {MAY_NOT_START}: {cause}; {doubt}", source)
    message = f"{source}: the kubelet will not start, so no machine of this group joins: {cause}"
    return error(Code.BAD_NODE_SETTING, message, source)


class Kubelet:
    """Collects settings. Apply the file first, since flags win over it, and call `finish` last."""

    def __init__(self, defaults: KubeletSettings | None = None) -> None:
        self.settings = defaults or KubeletSettings()
        self.config = Configuration()
        self._doubts: dict[str, str] = {}
        self._problems: list[Problem] = []
        self._flags_seen: set[str] = set()
        self._platform_labels: Labels = {}

    def finish(self, hardware: Hardware, version: str) -> KubeletSettings:
        """The settings, with a finding for each one that stops the kubelet of this Kubernetes version."""
        settings = self.settings
        for problem in (*self._problems, *problems(self.config, settings, hardware, version)):
            path = place.path if (place := place_of(problem.source)) else ""
            doubt = next((why for key, why in self._doubts.items() if path.startswith(key)), "")
            settings.findings.append(stop_finding(problem._replace(doubt=problem.doubt or doubt)))
        if self.config.value("experimental-allocatable-ignore-eviction"):
            settings.eviction, settings.merge_default_eviction = {}, False
        merges = self.config.value("mergeDefaultEvictionSettings") and settings.merge_default_eviction
        if merges and (minor_version(version) or _FIRST_TO_MERGE_EVICTION) < _FIRST_TO_MERGE_EVICTION:
            # The defaults stay in the prediction: a drop-in may have kept them, and too low an amount does less harm.
            self.ignore(self.config.source("mergeDefaultEvictionSettings"), "Kubernetes has it only from 1.33")
        if (pods := settings.max_pods) and not pods.value:
            message = f"{pods.source} is 0, so no pod can run on this group's nodes; remove it for the default of 110"
            settings.findings.append(warning(Code.BAD_NODE_SETTING, message, pods.source))
        self._check_platform_labels(hardware)
        return settings

    def stop(self, source: str, cause: object, doubt: str = "") -> None:
        """Records that the kubelet exits on this setting, or that kubeadm does before it starts the kubelet."""
        self._problems.append(Problem(source, str(cause), doubt))

    def doubt(self, source: str, why: str) -> None:
        """Records that the host may change what is under this key, so that a mistake there is only a warning."""
        if place := place_of(source):
            self._doubts[place.path] = why

    def add_labels(self, items: Iterable[str], source: str) -> None:
        """Adds the items of --node-labels, each `key=value` or `key`. One forbidden label makes the kubelet exit."""
        for item in items:
            key, _, value = (part.strip() for part in mask_host_expressions(item).partition("="))
            try:
                check_kubelet_may_set(key)
                if self.is_known(item, source):
                    check_label(key, value)
                    labels = self._platform_labels if key in _PLATFORM_KEYS else self.settings.labels
                    labels[key] = Sourced(value, source)
            except ValueError as failure:
                self.stop(source, failure)

    def add_taints(self, items: Iterable[str], source: str) -> None:
        for item in items:
            try:
                if self.is_known(item, source):
                    self.settings.taints.append(Sourced(parse_taint(item), source))
            except ValueError as failure:
                self.stop(source, failure)

    def check_bare_names(self, flags: Iterable[Flag], origin: str) -> None:
        """Rejects names that start with a dash. Call it where the bootstrap provider adds the dashes itself."""
        for name, _ in flags:
            if name.startswith("-"):
                self.stop(_flag_source(name, origin), f"{name!r} gets two more dashes; write the name without any")

    def split_at_spaces(self, flags: Iterable[Flag], origin: str) -> list[Flag]:
        """The flags as they arrive through a variable of a systemd unit, which ends an argument at every space."""
        result = []
        for name, written in flags:
            text = mask_host_expressions(written)
            unsplit = f"={text}"  # the `=` stands for `--name=`, so that a value that starts with a space is split too
            try:
                words = shlex.split(unsplit) if " " in text else [unsplit]
            except ValueError:  # systemd tolerates a quote that is not closed
                words = [unsplit]
            if words[1:] and not words[1].startswith("-"):
                cause = f"systemd splits {written!r} at its spaces, so {words[1]!r} is a stray argument; remove them"
                self.stop(_flag_source(name, origin), cause, "a shell may join it" if is_set_on_host(text) else "")
                words = [unsplit]
            further = split_command_line(" ".join(words[1:]))
            result.append((name, words[0].removeprefix("=")))
            result += [(cite(each, name), value) for each, value in further]
        return result

    def apply_flags(self, flags: Iterable[Flag], origin: str) -> None:
        """A flag's map or list replaces the whole one in the file, and a repeated flag adds to it."""
        for written_name, written in flags:
            name, source = written_name.lstrip("-").replace("_", "-"), _flag_source(written_name, origin)
            text = mask_host_expressions(written).strip("\"' ")
            if name == "node-labels":
                self.add_labels(comma_separated(text), source)
            elif name in FLAGS:
                self._apply_flag(name, text, source)
            else:
                self.config.fields[f"--{name}"] = Sourced(text, source)

    def apply_config(self, config: dict[str, Any], origin: str) -> None:
        """Merges a KubeletConfiguration over what is there: maps merge, a list replaces, and null removes."""
        for name, value in config.items():
            source = cite(f"{origin} {name}", origin)
            if name not in FIELDS:
                if nearest := suggestion(name, _CONFIG_FIELDS):
                    self.ignore(source, f"the kubelet has no such field{nearest}")
                continue
            try:
                if value is not None:
                    check_type(name, value)
            except ValueError as failure:
                self.stop(source, failure)
                continue
            # In a file, as opposed to a flag, a limit of 0 pods stands for the default.
            self._set(name, None if name == "maxPods" and value == 0 else value, source)

    def note_runtime_socket(self, socket: str, source: str) -> None:
        if socket.lower().startswith("npipe:"):
            self.settings.labels[OS] = Sourced("windows", cite(f"{source}, a named pipe", source))

    def ignore(self, source: str, why: object) -> None:
        self.settings.findings.append(ignored_setting(source, why))

    def note_unknown(self, source: str, what: str) -> None:
        message = f"{source}: {what}, so it is left out until a Node shows it; an annotation can supply it"
        self.settings.findings.append(info(Code.VALUE_SET_ON_HOST, message, source))

    def is_known(self, text: str, source: str) -> bool:
        """False, with a finding, for text in which the host fills in a value."""
        text = mask_host_expressions(text)
        if on_host := is_set_on_host(text):
            self.note_unknown(source, f"{text.replace(UNKNOWN, '...')!r} is filled in on the host")
        return not on_host

    def _apply_flag(self, name: str, text: str, source: str) -> None:
        field = FLAGS[name][0]
        try:
            value = parse_flag(name, text)
        except ValueError as failure:
            self.stop(source, failure)
            return
        # Feature gates are the one map in which the kubelet keeps the file's other entries.
        if isinstance(value, dict) and name not in self._flags_seen and name != "feature-gates":
            self._set(field, None, source)
        elif isinstance(value, list) and name in self._flags_seen and name != "register-with-taints":
            value = self.config.fields[field].value + value
        self._flags_seen.add(name)
        self._set(field, value, source)
        if name == "eviction-hard":
            self.settings.merge_default_eviction = False

    def _set(self, field: str, value: Any, source: str) -> None:
        """Records the field for the checks in `finish`, and applies it if it shapes the Node. None removes it."""
        fields = self.config.fields
        if value is None:
            fields.pop(field, None)
            if attribute := _CONFIG_FIELDS.get(field):
                setattr(self.settings, attribute, getattr(KubeletSettings(), attribute))
            return
        recorded = value
        if isinstance(value, dict):
            before = fields[field].value if field in fields and isinstance(fields[field].value, dict) else {}
            merged = before | {key: Sourced(item, source) for key, item in value.items()}
            recorded = {key: entry for key, entry in merged.items() if entry.value is not None}
        fields[field] = Sourced(recorded, source)
        if field in _CONFIG_FIELDS and isinstance(value, str) and not self.is_known(value, source):
            return
        self._shape_node(field, value, source)

    def _shape_node(self, field: str, value: Any, source: str) -> None:
        """An invalid value is skipped here. It is reported in `finish`, unless a later setting has replaced it."""
        settings = self.settings
        match field:
            case "maxPods":
                settings.max_pods = self._parse(int(value), whole_number, source) or settings.max_pods
            case "podsPerCore":
                settings.pods_per_core = self._parse(int(value), whole_number, source) if value else None
            case "reservedSystemCPUs":
                cores = self._parse(value, count_cores, source)
                settings.reserved_cpus = Sourced(cores.value * 1000, source) if cores and cores.value else None
            case "mergeDefaultEvictionSettings":
                settings.merge_default_eviction = value is True
            case "localStorageCapacityIsolation":
                settings.local_storage = value
            case "kubeReserved":
                settings.kube_reserved = self._merged_amounts(settings.kube_reserved, value, source)
            case "systemReserved":
                settings.system_reserved = self._merged_amounts(settings.system_reserved, value, source)
            case "evictionHard":
                settings.eviction = (settings.eviction or {}) | self._thresholds(value, source)
            case "containerRuntimeEndpoint":
                self.note_runtime_socket(value, source)
            case "registerWithTaints":
                parsed = (self._parse(taint_text(taint), parse_taint, source) for taint in value)
                settings.taints = [taint for taint in parsed if taint]

    def _check_platform_labels(self, hardware: Hardware) -> None:
        """The kubelet resets the architecture and OS labels to its own, whatever --node-labels says."""
        for spelling, label in self._platform_labels.items():
            key = _PLATFORM_KEYS[spelling]
            real = self.settings.labels.get(key) or hardware.labels.get(key)
            if real and real.value != label.value:
                self.ignore(label.source, f"the kubelet resets {spelling} to {real.value}, by {real.source}")
            elif not real and label.value == _USUAL_PLATFORM[key]:
                self.settings.labels[key] = label
            elif not real:
                self.note_unknown(label.source, f"the kubelet resets {spelling}={label.value} to the machine's own")

    def _parse(self, value: object, parse: Callable[[str], T], source: str) -> Sourced[T] | None:
        try:
            return Sourced(parse(str(value)), source) if self.is_known(str(value), source) else None
        except ValueError:
            return None

    def _merged_amounts(self, amounts: Amounts, changes: dict[str, Any], source: str) -> Amounts:
        merged = dict(amounts)
        for resource, text in changes.items():
            if text is None:
                merged.pop(resource, None)
            elif amount := self._parse(text, partial(parse_amount, resource), source):
                merged[resource] = amount
        return merged

    def _thresholds(self, signals: dict[str, Any], source: str) -> dict[str, Sourced[int | float]]:
        parsed = {
            resource: self._parse(signals[signal] or 0, eviction_threshold, source)
            for signal, resource in _EVICTION_SIGNALS.items()
            if signal in signals
        }
        return {resource: threshold for resource, threshold in parsed.items() if threshold}


def _flag_source(name: str, origin: str) -> str:
    return cite(f"{origin} {name.lstrip('-').replace('_', '-')}", place_of(name) or origin)
