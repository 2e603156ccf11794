"""Node labels and taints: the well-known keys and the syntax."""

import re

from msgspec import Struct

ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
ARCH = "kubernetes.io/arch"
OS = "kubernetes.io/os"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
HOSTNAME = "kubernetes.io/hostname"
GPU_LABEL = "cluster-api/accelerator"
DELETION_TAINT = "ToBeDeletedByClusterAutoscaler"
CANDIDATE_TAINT = "DeletionCandidateOfClusterAutoscaler"

DEPRECATED_TWIN = {
    ZONE: "failure-domain.beta.kubernetes.io/zone",
    REGION: "failure-domain.beta.kubernetes.io/region",
    ARCH: "beta.kubernetes.io/arch",
    OS: "beta.kubernetes.io/os",
    INSTANCE_TYPE: "beta.kubernetes.io/instance-type",
}
TWIN = DEPRECATED_TWIN | {deprecated: stable for stable, deprecated in DEPRECATED_TWIN.items()}

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DOMAIN_PART = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_KEY = re.compile(rf"(?:(?=[^/]{{1,253}}/){_DOMAIN_PART}(?:\.{_DOMAIN_PART})*/)?{_NAME}")
_VALUE = re.compile(rf"(?:{_NAME})?")
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


class Taint(Struct, frozen=True, gc=False):
    key: str
    value: str = ""
    effect: str = ""

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


def either_spelling(labels: dict[str, str], key: str) -> str | None:
    """The value of a stable label, or else of its deprecated twin."""
    return labels.get(key) or labels.get(DEPRECATED_TWIN[key])


def check_label(key: str, value: str = "") -> None:
    """Raises ValueError if the key or the value is not valid in a label."""
    if not _KEY.fullmatch(key):
        raise ValueError(f"{key!r} is not a valid key")
    if not _VALUE.fullmatch(value):
        raise ValueError(f"{value!r} is not a valid value for {key}")


def parse_label(text: str) -> tuple[str, str]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise ValueError(f"{text!r} is not key=value")
    check_label(key, value)
    return key, value


def parse_taint(text: str) -> Taint:
    pair, _, effect = text.strip().rpartition(":")
    if effect not in _EFFECTS:
        raise ValueError(f"{text!r} is not key=value:Effect, with one of {', '.join(_EFFECTS)}")
    key, _, value = pair.partition("=")
    check_label(key, value)
    return Taint(key, value, effect)


def comma_separated(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]
