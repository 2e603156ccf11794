"""The checks that the kubelet makes of its merged configuration when it starts. It exits if one fails."""

import re
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from functools import cache, partial
from importlib.resources import files
from typing import Any, NamedTuple

from provider.bootstrap.options import FLAGS, REMOVED_FLAGS
from provider.bootstrap.values import cpu_ranges, duration, eviction_threshold, is_set_on_host, taint_text
from provider.model.labels import parse_taint
from provider.model.machine import Hardware, KubeletSettings, Sourced, plain
from provider.model.quantity import CPU, DISK, MEMORY, MIB, parse_amount, readable_amount

_RESOURCES = (CPU, MEMORY, DISK, "pid")
_SIGNALS = (
    "memory.available",
    "allocatableMemory.available",
    "pid.available",
    *(f"{system}fs.{what}" for system in ("node", "image", "container") for what in ("available", "inodesFree")),
)
_ENFORCED = ("pods", "none", *(f"{who}-reserved{how}" for who in ("kube", "system") for how in ("", "-compressible")))
_CHOICES = {
    "authorization-mode": ("AlwaysAllow", "Webhook"),
    "cpuManagerPolicy": ("none", "static"),
    "hairpinMode": ("none", "hairpin-veth", "promiscuous-bridge"),
    "logging-format": ("text", "json"),
    "memoryManagerPolicy": ("None", "Static", "BestEffort"),
    "tlsMinVersion": ("VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"),
    "topologyManagerPolicy": ("none", "best-effort", "restricted", "single-numa-node"),
    "topologyManagerScope": ("container", "pod"),
}
_NAMESPACED_SYSCTL = re.compile(r"(net|fs[./]mqueue)[./].+|kernel[./](sem|shm|msg).*")
_CIPHER_SUITE = re.compile(r"TLS_((ECDHE_(RSA|ECDSA)|RSA)_WITH_(AES|CHACHA20|3DES|RC4)|AES|CHACHA20)_[A-Z0-9_]+")
_INT32 = 2**31 - 1
_RANGES = {
    **dict.fromkeys(("maxPods", "podsPerCore", "nodeLeaseDurationSeconds", "eventBurst"), (0, _INT32)),
    **dict.fromkeys(("eventRecordQPS", "kubeAPIBurst", "kubeAPIQPS", "registryBurst", "registryPullQPS"), (0, _INT32)),
    **dict.fromkeys(("imageGCHighThresholdPercent", "imageGCLowThresholdPercent"), (0, 100)),
    **dict.fromkeys(("port", "healthzPort", "readOnlyPort"), (0, 65535)),
    "containerLogMaxFiles": (2, _INT32),
    "containerLogMaxWorkers": (1, _INT32),
    "maxOpenFiles": (0, 2**63 - 1),
    "maxParallelImagePulls": (1, _INT32),
    "nodeStatusMaxImages": (-1, _INT32),
    "oomScoreAdj": (-1000, 1000),
}
_DEFAULTS: dict[str, Any] = {
    "imageGCHighThresholdPercent": 85,
    "imageGCLowThresholdPercent": 80,
    "enforceNodeAllocatable": ["pods"],
    "shutdownGracePeriod": "0s",
    "evictionSoftGracePeriod": {},
    "reservedMemory": [],
    **dict.fromkeys(("cgroupRoot", "kubeReservedCgroup", "systemReservedCgroup"), ""),
}
_VERSIONS_WITH_ALL_GATES_LISTED = range(31, 37)
_LAST_WITH_CLOUD_PROVIDER = {"openstack": 25, "aws": 26, "azure": 29, "vsphere": 29}
_LAST_WITH_ANY_CLOUD_PROVIDER = 30


class Problem(NamedTuple):
    source: str
    cause: str
    doubt: str = ""
    """Why the kubelet might start all the same. Empty if it certainly exits."""


class Configuration:
    """The fields that the manifests set, merged in the kubelet's order."""

    def __init__(self) -> None:
        self.fields: dict[str, Sourced[Any]] = {}
        """A map holds each entry with its own source. A flag that the kubelet may not know is under `--NAME`."""
        self.complete = False
        """Whether a field that is not set here is known to have the kubelet's default, and not one of the image's."""

    def value(self, field: str) -> Any:
        """The field's value or default, or None if that is not known or the host fills in a part of it."""
        if field not in self.fields:
            return _DEFAULTS.get(field) if self.complete else None
        value = self.fields[field].value
        shown = plain(value) if isinstance(value, dict) else value
        return None if is_set_on_host(str(shown)) else shown

    def entries(self, field: str) -> dict[str, Sourced[Any]]:
        """The entries of a map, less those that the host fills in."""
        found = self.fields[field].value if field in self.fields else None
        pairs = found.items() if isinstance(found, dict) else ()
        return {key: entry for key, entry in pairs if not (is_set_on_host(key) or is_set_on_host(entry.value))}

    def source(self, *fields: str) -> str:
        """The source of the first of these fields that is set."""
        return next(self.fields[field].source for field in fields if field in self.fields)


def problems(config: Configuration, settings: KubeletSettings, hardware: Hardware, version: str) -> Iterator[Problem]:
    if not config.fields:
        return
    yield from _invalid_values(config, hardware)
    yield from _invalid_entries(config)
    yield from _conflicts(config)
    yield from _enforcement(config)
    yield from _resource_managers(config, settings)
    yield from _unknown_to_version(config, version)


def minor_version(version: str) -> int | None:
    match = re.match(r"v?1\.([0-9]{1,3})", version)
    return int(match[1]) if match else None


def suggestion(name: str, choices: Any) -> str:
    nearest = get_close_matches(name[:80], choices, n=1, cutoff=0.8)
    return f" (the nearest name is {nearest[0]})" if nearest else ""


def _failure(check: Callable[[Any], object], value: Any, source: str) -> Iterator[Problem]:
    try:
        check(value)
    except ValueError as failure:
        yield Problem(source, str(failure))


def _invalid_values(config: Configuration, hardware: Hardware) -> Iterator[Problem]:
    for field, choices in _CHOICES.items():
        if (value := config.value(field)) and value not in choices:
            yield Problem(config.source(field), f"{value!r} is not one of {', '.join(choices)}")
    for field, (low, high) in _RANGES.items():
        if (value := config.value(field)) is not None and not low <= value <= high:
            yield Problem(config.source(field), f"{value} is " + (f"below {low}" if value < low else f"above {high}"))
    if size := config.value("containerLogMaxSize"):
        yield from _failure(partial(parse_amount, DISK), size, config.source("containerLogMaxSize"))
    if cpus := config.value("reservedSystemCPUs"):
        yield from _failure(partial(_check_cpus, hardware), cpus, config.source("reservedSystemCPUs"))
    for taint in config.value("registerWithTaints") or ():
        yield from _failure(parse_taint, taint_text(taint), config.source("registerWithTaints"))
    for name in config.value("allowedUnsafeSysctls") or ():
        if not _NAMESPACED_SYSCTL.fullmatch(str(name).strip()):
            cause = f"the sysctl {name!r} is not known to be namespaced, so no pod may set it; set it on the host"
            doubt = "a later kubelet may know it" if str(name).startswith(("kernel", "user")) else ""
            yield Problem(config.source("allowedUnsafeSysctls"), cause, doubt)
    for name in config.value("tlsCipherSuites") or ():
        if not _CIPHER_SUITE.fullmatch(str(name).strip()):
            cause = f"{name!r} is not one of Go's cipher suites, such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"
            yield Problem(config.source("tlsCipherSuites"), cause)
    if config.value("registerNode") is False:
        yield Problem(config.source("registerNode"), "it creates no Node", "something else may create one")


def _check_cpus(hardware: Hardware, text: str) -> None:
    highest = max((cpus[-1] for cpus in cpu_ranges(text)), default=0)
    if (cpu := hardware.advertised.get(CPU)) and highest * 1000 >= cpu.value and not hardware.mixed:
        raise ValueError(f"it names CPU {highest}, but they count from 0, and the machine has {cpu.value / 1000:g}")


def _invalid_entries(config: Configuration) -> Iterator[Problem]:
    checks: dict[str, tuple[tuple[str, ...], Callable[[str], object]]] = {
        "kubeReserved": (_RESOURCES, partial(parse_amount, "")),
        "systemReserved": (_RESOURCES, partial(parse_amount, "")),
        "evictionHard": (_SIGNALS, _check_threshold),
        "evictionSoft": (_SIGNALS, _check_threshold),
        "evictionSoftGracePeriod": (_SIGNALS, duration),
        "evictionMinimumReclaim": (_SIGNALS, eviction_threshold),
    }
    for field, (keys, check) in checks.items():
        for key, (value, source) in config.entries(field).items():
            if key in keys:
                yield from _failure(check, value, source)
            else:
                yield Problem(source, f"{key!r} is not one of {', '.join(keys)}")
    if (periods := config.value("evictionSoftGracePeriod")) is not None:
        for signal, (value, source) in config.entries("evictionSoft").items():
            if signal in _SIGNALS and signal not in periods and value not in ("0%", "100%"):
                yield Problem(source, f"the soft threshold {signal} has no grace period in evictionSoftGracePeriod")


def _check_threshold(text: str) -> None:
    if not eviction_threshold(text) and not text.endswith("%"):
        raise ValueError(f"a threshold of {text!r} is not positive; write 0% to switch it off")


def _conflicts(config: Configuration) -> Iterator[Problem]:
    value = config.value
    thresholds = ("imageGCLowThresholdPercent", "imageGCHighThresholdPercent")
    low, high = map(value, thresholds)
    if low is not None and high is not None and low >= high:
        cause = f"the low threshold of image collection, {low}, is not below the high one, {high}"
        yield Problem(config.source(*thresholds), cause)
    whole, critical = value("shutdownGracePeriod"), value("shutdownGracePeriodCriticalPods")
    if whole and critical and duration(critical) > duration(whole):
        cause = f"{critical} is longer than shutdownGracePeriod, {whole}"
        yield Problem(config.source("shutdownGracePeriodCriticalPods"), cause)
    if whole and duration(whole) and value("shutdownGracePeriodByPodPriority"):
        yield Problem(config.source("shutdownGracePeriod"), "it cannot go with shutdownGracePeriodByPodPriority")
    if value("serializeImagePulls") and (value("maxParallelImagePulls") or 0) > 1:
        yield Problem(config.source("maxParallelImagePulls"), "it needs serializeImagePulls to be false")
    if value("systemCgroups") and value("cgroupRoot") == "":
        yield Problem(config.source("systemCgroups"), "it needs cgroupRoot too")
    for field in ("kubeReservedCgroup", "systemReservedCgroup"):
        if value(field) and value("reservedSystemCPUs"):
            yield Problem(config.source(field), "it cannot go with reservedSystemCPUs")


def _enforcement(config: Configuration) -> Iterator[Problem]:
    enforced = config.value("enforceNodeAllocatable") or []
    for item in enforced:
        cgroup = f"{str(item).partition('-')[0]}ReservedCgroup"
        if item not in _ENFORCED:
            cause = f"{item!r} is not one of {', '.join(_ENFORCED)}"
        elif item == "none":
            cause = "none cannot go with other values" if len(enforced) > 1 else ""
        elif config.value("cgroupsPerQOS") is False:
            cause = f"enforceNodeAllocatable has {item}, which needs cgroupsPerQOS to be true"
        else:
            cause = f"{item} needs {cgroup} too" if config.value(cgroup) == "" else ""
        if cause:
            yield Problem(config.source("enforceNodeAllocatable", "cgroupsPerQOS"), cause)


def _resource_managers(config: Configuration, settings: KubeletSettings) -> Iterator[Problem]:
    inputs = ("kubeReserved", "systemReserved", "reservedSystemCPUs", "evictionHard")
    if not config.complete or any(field in config.fields and config.value(field) is None for field in inputs):
        return

    def reserved(resource: str) -> int:
        return sum(plain(each).get(resource, 0) for each in (settings.kube_reserved, settings.system_reserved))

    if config.value("cpuManagerPolicy") == "static" and not (reserved(CPU) or settings.reserved_cpus):
        cause = "the static policy needs some cpu in kubeReserved, systemReserved or reservedSystemCPUs"
        yield Problem(config.source("cpuManagerPolicy"), cause)
    if config.value("memoryManagerPolicy") == "Static" and (nodes := config.value("reservedMemory")) is not None:
        default = 100 * MIB if settings.eviction is None or settings.merge_default_eviction else 0
        threshold = plain(settings.eviction or {}).get(MEMORY, default)
        if isinstance(threshold, int):
            check = partial(_check_reserved_memory, reserved(MEMORY) + threshold)
            yield from _failure(check, nodes, config.source("reservedMemory", "memoryManagerPolicy"))


def _check_reserved_memory(withheld: int, nodes: list[Any]) -> None:
    limits = (node["limits"] for node in nodes if node and isinstance(node.get("limits"), dict))
    total = sum(parse_amount(MEMORY, str(each.get(MEMORY, 0))) for each in limits)
    if total != withheld:
        raise ValueError(
            f"the Static memory manager needs reservedMemory to add up to {readable_amount(MEMORY, withheld)}, the "
            f"reservations plus the hard eviction threshold, and it has {readable_amount(MEMORY, total)}"
        )


def _unknown_to_version(config: Configuration, version: str) -> Iterator[Problem]:
    minor, doubt = minor_version(version), "that depends on the kubelet in the image"

    def is_after(last: int) -> bool:
        return minor is not None and minor > last

    for name, (_, source) in config.fields.items():
        if not name.startswith("--"):
            continue
        flag = name.removeprefix("--")
        if flag not in REMOVED_FLAGS:
            yield Problem(source, f"it knows no flag {name!r}{suggestion(flag, FLAGS)}", doubt)
        elif is_after(REMOVED_FLAGS[flag]):
            yield Problem(source, f"Kubernetes 1.{minor} no longer has the flag {name}", doubt)
    cloud = config.value("cloud-provider")
    if cloud and cloud != "external" and is_after(_LAST_WITH_CLOUD_PROVIDER.get(cloud, _LAST_WITH_ANY_CLOUD_PROVIDER)):
        cause = f"Kubernetes 1.{minor} has no built-in cloud provider {cloud!r}; use external"
        yield Problem(config.source("cloud-provider"), cause, doubt)
    swap = config.entries("memorySwap").get("swapBehavior")
    if swap and swap.value not in ("", "NoSwap", "LimitedSwap") and is_after(29):
        yield Problem(swap.source, f"{swap.value!r} is neither NoSwap nor LimitedSwap", doubt)
    for name, (enabled, source) in config.entries("featureGates").items():
        gate = _feature_gates().get(name)
        missing = is_after(gate.last) if gate else minor in _VERSIONS_WITH_ALL_GATES_LISTED
        if missing:
            nearest = "" if gate else suggestion(name, _feature_gates())
            yield Problem(source, f"Kubernetes 1.{minor} has no feature gate {name!r}{nearest}", doubt)
        elif gate and is_after(gate.locked_from - 1) and enabled != gate.locked_to:
            yield Problem(source, f"Kubernetes 1.{minor} does not let the feature gate {name} be changed", doubt)


class _Gate(NamedTuple):
    last: int
    locked_from: int
    locked_to: bool


@cache
def _feature_gates() -> dict[str, _Gate]:
    gates = {}
    for line in (files("provider.bootstrap") / "feature_gates.txt").read_text().splitlines():
        if not line.startswith("#"):
            name, last, locked_from, locked_to = [*line.split(), "-", "-", "-"][:4]
            until, since = (_INT32 if minor == "-" else int(minor) for minor in (last, locked_from))
            gates[name] = _Gate(until, since, locked_to == "true")
    return gates
