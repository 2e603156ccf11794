"""Why a pod does not wake a group. The codes are a contract; the wording is not."""

from enum import StrEnum

from msgspec import Struct


class ReasonCode(StrEnum):
    # The pod does not fit.
    BAD_POD = "bad-pod"
    HOST_PORT = "host-port"
    NODE_AFFINITY = "node-affinity"
    NODE_FEATURE = "node-feature"
    NODE_NAME = "node-name"
    NODE_SELECTOR = "node-selector"
    RESOURCES = "resources"
    TAINT = "taint"
    TOPOLOGY_SPREAD = "topology-spread"
    VOLUME = "volume"
    # The group does not grow.
    AT_MAX = "at-max"
    BACKED_OFF = "backed-off"
    CAPPED = "capped"
    CLUSTER_LIMIT = "cluster-limit"
    LAUNCH_FAILING = "launch-failing"
    PAUSED = "paused"
    POD_IGNORED = "pod-ignored"
    SIZE_UNKNOWN = "size-unknown"
    UNHEALTHY = "unhealthy"
    # A note that stops neither the pod nor the group.
    DELAYED = "delayed"
    NOT_JOINING = "not-joining"
    REFUSED = "refused"
    # Something could not be judged.
    NOT_JUDGED = "not-judged"


class Reason(Struct, frozen=True, gc=False):
    code: ReasonCode
    message: str
    detail: str = ""
    """The arithmetic or the evidence."""
    fix: str = ""
    """The smallest change that would help."""


def not_judged(what: str) -> Reason:
    return Reason(ReasonCode.NOT_JUDGED, what)
