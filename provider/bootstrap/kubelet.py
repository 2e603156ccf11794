"""The kubelet's flags and configuration file, which every bootstrap provider passes on."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

from provider.model.findings import Code, ignored_setting, info
from provider.model.labels import comma_separated, parse_label, parse_taint
from provider.model.machine import Amounts, KubeletSettings, Sourced
from provider.model.quantity import DISK, MEMORY, parse_amount

T = TypeVar("T")

UNKNOWN = "$UNKNOWN"
_HOST_EXPRESSION = re.compile(r"\{\{[^{}]*\}\}|\$\([^()]*\)|`[^`]*`")
_EVICTION_SIGNALS = {"memory.available": MEMORY, "nodefs.available": DISK}


def mask_host_expressions(text: str) -> str:
    """They may hold commas, quotes and braces, so they must go before the text is parsed."""
    return _HOST_EXPRESSION.sub(UNKNOWN, text)


def split_flags(flags: Iterable[str]) -> list[tuple[str, str]]:
    """From `--name=value`, `name=value` or `--name value`."""
    matches = (re.fullmatch(r"\s*([\w-]+)[= ]\s*(.*?)\s*", flag, re.DOTALL) for flag in flags)
    return [(match[1], match[2]) for match in matches if match]


class Kubelet:
    """Collects settings. Apply the file first, since flags win over it."""

    def __init__(self, defaults: KubeletSettings | None = None) -> None:
        self.settings = defaults or KubeletSettings()

    def add_labels(self, items: Iterable[str], source: str) -> None:
        for item in items:
            if label := self._parse(item, parse_label, source):
                self.settings.labels[label[0]] = Sourced(label[1], source)

    def add_taints(self, items: Iterable[str], source: str) -> None:
        for item in items:
            if taint := self._parse(item, parse_taint, source):
                self.settings.taints.append(Sourced(taint, source))

    def apply_flags(self, flags: Iterable[tuple[str, str]], origin: str) -> None:
        """A flag that holds a map replaces the file's map whole."""
        settings = self.settings
        for written_name, written in flags:
            name = written_name.lstrip("-").replace("_", "-")
            source = f"{origin} {name}"
            value = mask_host_expressions(written).strip("\"' ")
            items = comma_separated(value)
            match name:
                case "node-labels":
                    self.add_labels(items, source)
                case "register-with-taints":
                    self.add_taints(items, source)
                case "max-pods":
                    settings.max_pods = self._count(value, source) or settings.max_pods
                case "pods-per-core":
                    settings.pods_per_core = self._count(value, source)
                case "reserved-cpus":
                    settings.reserved_cpus = self._cpu_set(value, source)
                case "kube-reserved":
                    settings.kube_reserved = self._amounts(_pairs(items, "="), source)
                case "system-reserved":
                    settings.system_reserved = self._amounts(_pairs(items, "="), source)
                case "eviction-hard":
                    settings.eviction = self._thresholds(_pairs(items, "<"), source)

    def apply_config(self, config: dict[str, Any], origin: str) -> None:
        """Merges a KubeletConfiguration over what is there, key by key."""
        settings = self.settings
        for name, value in config.items():
            source = f"{origin} {name}"
            match name, value:
                case "maxPods", _:
                    settings.max_pods = self._count(str(value), source) or settings.max_pods
                case "podsPerCore", _:
                    settings.pods_per_core = self._count(str(value), source)
                case "reservedSystemCPUs", _ if value != "":
                    settings.reserved_cpus = self._cpu_set(str(value), source)
                case "mergeDefaultEvictionSettings", bool():
                    settings.merge_default_eviction = value
                case "kubeReserved", dict():
                    settings.kube_reserved |= self._amounts(value, source)
                case "systemReserved", dict():
                    settings.system_reserved |= self._amounts(value, source)
                case "evictionHard", dict():
                    settings.eviction = (settings.eviction or {}) | self._thresholds(value, source)
                case "registerWithTaints", list():
                    taints = (t for t in value if isinstance(t, dict))
                    self.add_taints((f"{t.get('key')}={t.get('value', '')}:{t.get('effect')}" for t in taints), source)

    def ignore(self, source: str, why: object) -> None:
        self.settings.findings.append(ignored_setting(source, why))

    def note_unknown(self, source: str, what: str) -> None:
        message = f"{source}: {what}, so it is left out until a Node shows it; an annotation can supply it"
        self.settings.findings.append(info(Code.VALUE_SET_ON_HOST, message))

    def _parse(self, text: str, parse: Callable[[str], T], source: str) -> T | None:
        text = mask_host_expressions(text)
        if "$" in text or "{{" in text:
            self.note_unknown(source, f"{text.replace(UNKNOWN, '...')!r} is filled in on the host")
            return None
        try:
            return parse(text)
        except ValueError as failure:
            self.ignore(source, failure)
            return None

    def _count(self, text: str, source: str) -> Sourced[int] | None:
        count = self._parse(text, _whole_number, source)
        return Sourced(count, source) if count else None

    def _cpu_set(self, text: str, source: str) -> Sourced[int] | None:
        cores = self._parse(text, _count_cores, source)
        return Sourced(cores * 1000, source) if cores else None

    def _amounts(self, quantities: dict[str, Any], source: str) -> Amounts:
        parsed = {
            resource: self._parse(str(text), partial(parse_amount, resource), source)
            for resource, text in quantities.items()
        }
        return {resource: Sourced(amount, source) for resource, amount in parsed.items() if amount is not None}

    def _thresholds(self, signals: dict[str, Any], source: str) -> dict[str, Sourced[int | float]]:
        parsed = {
            resource: self._parse(str(signals[signal]), _threshold, source)
            for signal, resource in _EVICTION_SIGNALS.items()
            if signal in signals
        }
        return {resource: Sourced(value, source) for resource, value in parsed.items() if value is not None}


def _pairs(items: list[str], separator: str) -> dict[str, str]:
    """An item without the separator keeps its text as the value, so that the error can show it."""
    parts = (item.partition(separator) for item in items)
    return {key.strip(): value.strip() if found else key for key, found, value in parts}


def _whole_number(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise ValueError(f"{text!r} is not a whole number")
    return int(text)


def _count_cores(text: str) -> int:
    spans = (item.partition("-") for item in comma_separated(text))
    return sum(max(0, _whole_number(last or first) - _whole_number(first) + 1) for first, _, last in spans)


def _threshold(text: str) -> int | float:
    if not text.endswith("%"):
        return parse_amount(MEMORY, text)
    if not re.fullmatch(r"[0-9]{1,3}(\.[0-9]+)?%", text) or float(text[:-1]) > 100:
        raise ValueError(f"{text!r} is not a percentage")
    return float(text[:-1]) % 100 / 100  # to the kubelet, 100% switches the signal off
