"""What is wrong with a group, or worth knowing about it. The codes are a contract; the wording is not."""

from enum import StrEnum

from msgspec import Struct

from provider.model.places import Place, place_of


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"


class Code(StrEnum):
    ANNOTATION_CONTRADICTS = "annotation-contradicts"
    ANNOTATION_NOT_CARRIED = "annotation-not-carried"
    ARCH_ASSUMED = "arch-assumed"
    AVOIDED = "avoided"
    BAD_ANNOTATION = "bad-annotation"
    BAD_NODE_SETTING = "bad-node-setting"
    BAD_OBJECT = "bad-object"
    BAD_PATCH = "bad-patch"
    BAD_VARIABLE = "bad-variable"
    BALANCING_LABELS = "balancing-labels"
    BELOW_MIN = "below-min"
    BOOTSTRAP_NOT_READ = "bootstrap-not-read"
    CANNOT_SHRINK = "cannot-shrink"
    CLOCK_SKEW = "clock-skew"
    DAEMONSETS_PIN_NODE = "daemonsets-pin-node"
    EXTERNALLY_MANAGED = "externally-managed"
    FAILURE_DOMAIN_CONFLICT = "failure-domain-conflict"
    FOREIGN_CLUSTER = "foreign-cluster"
    GPU_LABEL_MISSING = "gpu-label-missing"
    GPU_NOT_TAINTED = "gpu-not-tainted"
    GPUS_PARTITIONED = "gpus-partitioned"
    IMAGE_ARCHITECTURE = "image-architecture"
    INVALID_ZONE = "invalid-zone"
    KIND_UNREADABLE = "kind-unreadable"
    LABEL_NOT_SYNCED = "label-not-synced"
    LAUNCH_FAILED = "launch-failed"
    MACHINE_NOT_JOINING = "machine-not-joining"
    MACHINE_NOT_LAUNCHED = "machine-not-launched"
    MAX_CAPPED = "max-capped"
    MISPLACED_ANNOTATION = "misplaced-annotation"
    MISPLACED_FAILURE_DOMAIN = "misplaced-failure-domain"
    MISSING_CLUSTER = "missing-cluster"
    MISSING_TEMPLATE = "missing-template"
    NEEDS_LIVE_CLUSTER = "needs-live-cluster"
    NO_GROUPS = "no-groups"
    NO_HEALTH_CHECK = "no-health-check"
    NO_SINGLE_ZONE = "no-single-zone"
    NO_USABLE_SUBNET = "no-usable-subnet"
    NODE_CONTRADICTS = "node-contradicts"
    ONE_BOUND = "one-bound"
    OPTIONS_SIDE_EFFECT = "options-side-effect"
    POD_SUBNETS_ONLY = "pod-subnets-only"
    POOL_BOUNDS = "pool-bounds"
    REPLICAS_PINNED = "replicas-pinned"
    SCALE_UP_BLOCKED = "scale-up-blocked"
    SET_DRIFT = "set-drift"
    SEVERAL_CLUSTERS = "several-clusters"
    SHARED_MAX_CONFLICT = "shared-max-conflict"
    SPANS_AVOIDED_ZONE = "spans-avoided-zone"
    SIMILAR_SET_NAME = "similar-set-name"
    SPREAD_NOT_RENDERED = "spread-not-rendered"
    STARTUP_TAINT = "startup-taint"
    SUBNET_NOT_FOUND = "subnet-not-found"
    SUBNET_TOO_SMALL = "subnet-too-small"
    TYPE_NOT_OFFERED = "type-not-offered"
    UNCERTAIN_PATCH = "uncertain-patch"
    UNKNOWN_DISK = "unknown-disk"
    UNKNOWN_GPUS = "unknown-gpus"
    UNKNOWN_ANNOTATION = "unknown-annotation"
    UNKNOWN_INSTANCE_TYPE = "unknown-instance-type"
    UNKNOWN_SIZE = "unknown-size"
    UNKNOWN_WORKER_CLASS = "unknown-worker-class"
    UNMATCHED_ZONE = "unmatched-zone"
    VALUE_SET_ON_HOST = "value-set-on-host"
    VERSION_SKEW = "version-skew"
    VPC_CNI_ADDRESSES = "vpc-cni-addresses"
    ZONE_NOT_KNOWN_YET = "zone-not-known-yet"
    ZONE_SUBNET_CONFLICT = "zone-subnet-conflict"


class Finding(Struct, frozen=True):
    code: Code
    severity: Severity
    message: str
    """The cause, then the fix."""
    place: Place | None = None
    """The key to edit. None stands for the group's object as a whole."""


def error(code: Code, message: str, at: Place | str | None = None) -> Finding:
    """`at` is a Place, or the source of the offending value."""
    return Finding(code, Severity.ERROR, message, place_of(at))


def warning(code: Code, message: str, at: Place | str | None = None) -> Finding:
    return Finding(code, Severity.WARNING, message, place_of(at))


def info(code: Code, message: str, at: Place | str | None = None) -> Finding:
    return Finding(code, Severity.INFO, message, place_of(at))


def ignored_setting(source: str, why: object) -> Finding:
    return warning(Code.BAD_NODE_SETTING, f"{source} is ignored: {why}", source)
