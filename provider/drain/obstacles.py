"""What keeps a Node. The codes are a contract; the wording is not."""

from enum import StrEnum

from msgspec import Struct


class ObstacleCode(StrEnum):
    # The autoscaler does not consider the Node.
    NO_GROUP = "no-group"
    AT_MIN = "at-min"
    HELD = "held"
    DISABLED = "scale-down-disabled"
    STARTING = "starting"
    BEING_REMOVED = "being-removed"
    UNHEALTHY = "unhealthy"
    CLUSTER_MINIMUM = "cluster-minimum"
    NO_SIZE = "no-size"
    UTILIZATION = "utilization"
    DAEMON_SETS = "daemonset-utilization"
    # A pod blocks the drain.
    NO_CONTROLLER = "no-controller"
    CONTROLLER_MISSING = "controller-missing"
    MIN_REPLICAS = "min-replicas"
    SYSTEM_POD = "system-pod"
    NOT_SAFE_TO_EVICT = "not-safe-to-evict"
    LOCAL_STORAGE = "local-storage"
    BUDGET = "disruption-budget"
    # Its pods have nowhere to go.
    NO_PLACE = "no-place"
    OTHERS_FIRST = "others-first"
    # The Node counts as unneeded, but is not removed yet.
    WAITING = "waiting"
    NOT_JUDGED = "not-judged"


class Obstacle(Struct, frozen=True, gc=False):
    code: ObstacleCode
    message: str
    fix: str = ""
    cause: str = ""
    """Completes "kept by". It is the same on all Nodes that one fix would free, so it names no pod of a workload."""


def not_judged(what: str) -> Obstacle:
    return Obstacle(ObstacleCode.NOT_JUDGED, f"not judged: {what}")
