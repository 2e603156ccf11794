"""The kubelet's flags and configuration file, which every bootstrap provider passes on."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

from provider.bootstrap.values import check_kubelet_may_set, count_cores, eviction_threshold, split_pairs, whole_number
from provider.kube.objects import without_nulls
from provider.model.findings import Code, error, ignored_setting, info
from provider.model.labels import OS, comma_separated, parse_label, parse_taint
from provider.model.machine import Amounts, KubeletSettings, Sourced
from provider.model.places import cite, place_of
from provider.model.quantity import DISK, MEMORY, parse_amount

T = TypeVar("T")

UNKNOWN = "$UNKNOWN"
_HOST_EXPRESSION = re.compile(r"\{\{[^{}]*\}\}|\$\([^()]*\)|`[^`]*`")
_EVICTION_SIGNALS = {"memory.available": MEMORY, "nodefs.available": DISK}
_CONFIG_FIELDS = {
    "maxPods": "max_pods",
    "podsPerCore": "pods_per_core",
    "reservedSystemCPUs": "reserved_cpus",
    "kubeReserved": "kube_reserved",
    "systemReserved": "system_reserved",
    "evictionHard": "eviction",
    "registerWithTaints": "taints",
}


def mask_host_expressions(text: str) -> str:
    """Replaces what the host fills in, whose commas, quotes and braces would upset the parsing of the text."""
    return _HOST_EXPRESSION.sub(UNKNOWN, text)


def within(source: str, step: str, text: str = "") -> str:
    """A source that points at a key below `source`. `step` is like `.name` or `[0]`, and `text` is shown if given."""
    place = place_of(source)
    return cite(text or source + step, place and place._replace(path=place.path + step))


def flags_of_map(arguments: dict[str, str], source: str) -> list[tuple[str, str]]:
    return [(within(source, f"[{name}]", name), value) for name, value in arguments.items()]


def last_flag(flags: Iterable[tuple[str, str]], wanted: str) -> str:
    return next((value.strip("\"' ") for name, value in reversed(list(flags)) if name.lstrip("-") == wanted), "")


def split_flags(flags: Iterable[str]) -> list[tuple[str, str]]:
    """The name and value of each item of the form `--name=value`, `name=value` or `--name value`."""
    matches = (re.fullmatch(r"\s*([\w-]+)[= ]\s*(.*?)\s*", flag, re.DOTALL) for flag in flags)
    return [(match[1], match[2]) for match in matches if match]


def split_command_line(text: str) -> list[tuple[str, str]]:
    return split_flags(re.split(r"\s+(?=--)", text))


class Kubelet:
    """Collects settings. Apply the file first, since flags win over it."""

    def __init__(self, defaults: KubeletSettings | None = None) -> None:
        self.settings = defaults or KubeletSettings()

    def add_labels(self, items: Iterable[str], source: str) -> None:
        """For --node-labels, where one label that is not allowed makes the kubelet exit."""
        for item in items:
            try:
                check_kubelet_may_set(mask_host_expressions(item).partition("=")[0].strip())
                if self.is_known(item, source):
                    key, value = parse_label(item)
                    self.settings.labels[key] = Sourced(value, source)
            except ValueError as failure:
                message = f"{source}: the kubelet will not start, so no machine of this group joins: {failure}"
                self.settings.findings.append(error(Code.BAD_NODE_SETTING, message, source))

    def add_taints(self, items: Iterable[str], source: str) -> None:
        for item in items:
            if taint := self._parse(item, parse_taint, source):
                self.settings.taints.append(Sourced(taint, source))

    def apply_flags(self, flags: Iterable[tuple[str, str]], origin: str) -> None:
        """A flag's map or list replaces the whole one in the file. A flag's name may carry its own Place."""
        settings = self.settings
        for written_name, written in flags:
            name = written_name.lstrip("-").replace("_", "-")
            source = cite(f"{origin} {name}", place_of(written_name) or origin)
            value = mask_host_expressions(written).strip("\"' ")
            items = comma_separated(value)
            match name:
                case "node-labels":
                    self.add_labels(items, source)
                case "register-with-taints":
                    settings.taints = []
                    self.add_taints(items, source)
                case "container-runtime-endpoint":
                    self.note_runtime_socket(value, source)
                case "max-pods":
                    settings.max_pods = self._count(value, source) or settings.max_pods
                case "pods-per-core":
                    settings.pods_per_core = self._count(value, source)
                case "reserved-cpus":
                    settings.reserved_cpus = self._cpu_set(value, source)
                case "kube-reserved":
                    settings.kube_reserved = self._amounts(split_pairs(items, "="), source)
                case "system-reserved":
                    settings.system_reserved = self._amounts(split_pairs(items, "="), source)
                case "eviction-hard":
                    settings.eviction = self._thresholds(split_pairs(items, "<"), source)
                    settings.merge_default_eviction = False

    def apply_config(self, config: dict[str, Any], origin: str) -> None:
        """Merges a KubeletConfiguration over what is there: maps merge, a list replaces, and null removes."""
        settings = self.settings
        for name, value in config.items():
            source = cite(f"{origin} {name}", origin)
            match name, value:
                case _, None:
                    self._unset(name)
                case "maxPods", _:
                    settings.max_pods = self._count(str(value), source) or settings.max_pods
                case "podsPerCore", _:
                    settings.pods_per_core = self._count(str(value), source)
                case "reservedSystemCPUs", _ if value != "":
                    settings.reserved_cpus = self._cpu_set(str(value), source)
                case "mergeDefaultEvictionSettings", bool():
                    settings.merge_default_eviction = value
                case "kubeReserved", dict():
                    settings.kube_reserved = self._merged_amounts(settings.kube_reserved, value, source)
                case "systemReserved", dict():
                    settings.system_reserved = self._merged_amounts(settings.system_reserved, value, source)
                case "evictionHard", dict():
                    settings.eviction = (settings.eviction or {}) | self._thresholds(value, source)
                case "containerRuntimeEndpoint", str():
                    self.note_runtime_socket(value, source)
                case "registerWithTaints", list():
                    settings.taints = []
                    taints = (t for t in value if isinstance(t, dict))
                    self.add_taints((f"{t.get('key')}={t.get('value', '')}:{t.get('effect')}" for t in taints), source)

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
        if on_host := "$" in text or "{{" in text:
            self.note_unknown(source, f"{text.replace(UNKNOWN, '...')!r} is filled in on the host")
        return not on_host

    def _unset(self, name: str) -> None:
        if field := _CONFIG_FIELDS.get(name):
            setattr(self.settings, field, getattr(KubeletSettings(), field))

    def _merged_amounts(self, amounts: Amounts, changes: dict[str, Any], source: str) -> Amounts:
        kept = {resource: amount for resource, amount in amounts.items() if changes.get(resource, amount) is not None}
        return kept | self._amounts(without_nulls(changes), source)

    def _parse(self, text: str, parse: Callable[[str], T], source: str) -> T | None:
        try:
            return parse(text) if self.is_known(text, source) else None
        except ValueError as failure:
            self.ignore(source, failure)
            return None

    def _count(self, text: str, source: str) -> Sourced[int] | None:
        count = self._parse(text, whole_number, source)
        return Sourced(count, source) if count else None

    def _cpu_set(self, text: str, source: str) -> Sourced[int] | None:
        cores = self._parse(text, count_cores, source)
        return Sourced(cores * 1000, source) if cores else None

    def _amounts(self, quantities: dict[str, Any], source: str) -> Amounts:
        parsed = {
            resource: self._parse(str(text), partial(parse_amount, resource), source)
            for resource, text in quantities.items()
        }
        return {resource: Sourced(amount, source) for resource, amount in parsed.items() if amount is not None}

    def _thresholds(self, signals: dict[str, Any], source: str) -> dict[str, Sourced[int | float]]:
        parsed = {
            resource: self._parse(str(signals[signal] or 0), eviction_threshold, source)
            for signal, resource in _EVICTION_SIGNALS.items()
            if signal in signals
        }
        return {resource: Sourced(value, source) for resource, value in parsed.items() if value is not None}
