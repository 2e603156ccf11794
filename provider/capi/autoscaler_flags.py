"""The flags of cluster-autoscaler that change which pod wakes a group and which Node is removed."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from provider.capi.annotation_values import parse_count, parse_duration, parse_integer, parse_number
from provider.model.errors import InputError
from provider.model.quantity import CPU, GIB, MEMORY

_STARTUP_PREFIXES = tuple(f"{use}-taint.cluster-autoscaler.kubernetes.io/" for use in ("ignore", "startup"))
_BOOLEANS = {
    **dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True),
    **dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False),
}


class AutoscalerFlags(Struct, frozen=True):
    """Each field is named after its flag, and has the default of 1.36. Durations are in seconds."""

    scale_down_enabled: bool = True
    scale_down_unready_enabled: bool = True
    scale_down_utilization_threshold: float = 0.5
    scale_down_gpu_utilization_threshold: float = 0.5
    ignore_daemonsets_utilization: bool = False
    ignore_mirror_pods_utilization: bool = False
    skip_nodes_with_system_pods: bool = True
    skip_nodes_with_local_storage: bool = True
    skip_nodes_with_custom_controller_pods: bool = True
    blocking_system_pod_distruption_timeout: float = 3600
    min_replica_count: int = 0
    expendable_pods_priority_cutoff: int = -10
    scale_down_unneeded_time: float = 600
    scale_down_unready_time: float = 1200
    scale_down_delay_after_add: float = 600
    unremovable_node_recheck_timeout: float = 300
    max_node_startup_time: float = 900
    max_bulk_soft_taint_count: int = 10
    new_pod_scale_up_delay: float = 0
    max_nodes_total: int = 0
    cores_total: tuple[int, int] | None = None
    memory_total: tuple[int, int] | None = None
    """In GiB."""
    startup_taint: tuple[str, ...] = ()
    ignore_taint: tuple[str, ...] = ()
    startup_taint_prefix: tuple[str, ...] = ()
    status_taint: tuple[str, ...] = ()
    minor_version: int | None = None
    """31 for 1.31. This is not a flag: it comes from the image of the autoscaler's pod."""

    def is_older_than(self, minor_version: int) -> bool:
        return self.minor_version is not None and self.minor_version < minor_version

    def is_startup_taint(self, key: str) -> bool:
        prefixes = (*_STARTUP_PREFIXES, *self.startup_taint_prefix)
        return key in self.startup_taint or key in self.ignore_taint or key.startswith(prefixes)

    def resource_limits(self) -> Iterator[tuple[str, tuple[int, int], str, int]]:
        """For each limit that is set, yields the flag as text, its bounds, its resource and the amount of one unit."""
        limits = (("cores", self.cores_total, CPU, 1000), ("memory", self.memory_total, MEMORY, GIB))
        for name, bounds, resource, unit in limits:
            if bounds:
                yield f"--{name}-total={bounds[0]}:{bounds[1]}", bounds, resource, unit

    def is_expendable(self, priority: int | None) -> bool:
        return priority is not None and priority < self.expendable_pods_priority_cutoff


DEFAULT_FLAGS = AutoscalerFlags()


def _boolean(text: str) -> bool:
    if text not in _BOOLEANS:
        raise ValueError(f"{text!r} is neither true nor false")
    return _BOOLEANS[text]


def _range(text: str) -> tuple[int, int]:
    low, colon, high = text.partition(":")
    if not colon:
        raise ValueError(f"{text!r} is not MIN:MAX, such as 0:320")
    return parse_count(low), parse_count(high)


def parse_seconds(text: str) -> float:
    """Reads a duration as Go writes it. Raises ValueError."""
    return parse_duration(text) / 1e9


def _parser(field: str) -> Callable[[str], Any]:
    default = getattr(DEFAULT_FLAGS, field)
    if field.endswith(("_time", "_timeout", "_delay", "_after_add")):
        return parse_seconds
    by_type: dict[type, Callable[[str], Any]] = {bool: _boolean, int: parse_integer, float: parse_number, tuple: str}
    return by_type.get(type(default), _range)


_FLAG_FIELDS = [field for field in AutoscalerFlags.__struct_fields__ if field != "minor_version"]
_PARSERS = {field.replace("_", "-"): _parser(field) for field in _FLAG_FIELDS}
FLAG_NAMES = frozenset(_PARSERS)
"""The flags that are read, without their dashes."""


def split_flags(arguments: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yields the name and the value of each flag. As in the autoscaler, a boolean flag never takes the next word."""
    words = list(arguments)
    for word, following in zip(words, [*words[1:], "--"], strict=False):
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            name = name.replace("_", "-")
            if not equals:
                is_boolean = _PARSERS.get(name) is _boolean
                value = "true" if is_boolean else "" if following.startswith("--") else following
            yield name, value


def check_arguments(arguments: Iterable[str]) -> None:
    """Checks the values of --autoscaler-arg, each of which must be one whole flag. Raises InputError."""
    for argument in arguments:
        if not re.fullmatch(r"--[\w.-]+(=.*)?", argument):
            raise InputError(f"{argument!r} is not a flag; write --autoscaler-arg=--FLAG=VALUE")
        parse_flags([argument])


def parse_flags(arguments: Iterable[str], base: AutoscalerFlags = DEFAULT_FLAGS) -> AutoscalerFlags:
    """Applies the arguments to `base`, and skips the flags that are not read. Raises InputError.

    The last value of a flag wins, except that the flags which name taints add up.
    """
    flags = base
    for name, text in split_flags(arguments):
        if parse := _PARSERS.get(name):
            field = name.replace("-", "_")
            try:
                if not text:
                    raise ValueError(f"it needs a value, as in --{name}=VALUE")
                value = (*getattr(flags, field), text) if parse is str else parse(text)
            except ValueError as failure:
                raise InputError(f"the autoscaler's flag --{name}: {failure}") from None
            flags = replace(flags, **{field: value})
    return flags
