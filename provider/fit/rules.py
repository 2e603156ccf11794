"""What a pod asks of a node, as rules. A rule is a hashable value, so equal rules of many pods are judged once."""

from msgspec import Struct

from provider.capi.annotations import OURS
from provider.fit.nodes import (
    ABSENT_KEYS,
    DEVICES,
    EVERY_KEY,
    FEATURES,
    LABEL,
    NO_ROOM,
    PORT,
    RESOURCE,
    TAINT,
    UNSURE,
    Load,
    NewNode,
    Part,
    named,
)
from provider.fit.reasons import Reason, ReasonCode, not_judged
from provider.fit.selectors import Toleration
from provider.fit.specs import HostPort
from provider.model.labels import Taint
from provider.model.machine import Sourced
from provider.model.quantity import DISK, MIB, PODS, format_amount, is_bytes
from provider.model.words import listed

FITS = 0.0
DOUBT = 2.0**-20
"""The distance of a node that passes with a doubt. It is so small that a pod's doubts never add up to a mismatch."""
# How large a change it takes to fix each kind of mismatch. The group with the lowest sum is the nearest.
NEAR_MISS, TAINT_MISS, PORT_MISS, LABEL_MISS, VOLUME_MISS, DEVICE_MISS = 0.5, 1.25, 1.5, 2.5, 3.0, 4.0


class Rule(Struct, frozen=True, gc=False):
    @property
    def reads(self) -> tuple[Part, ...]:
        """The parts of a node that `distance` and `reason` look at."""
        return ()

    def distance(self, node: NewNode) -> float:
        """FITS, DOUBT, or at least NEAR_MISS for a mismatch."""
        raise NotImplementedError

    def reason(self, node: NewNode) -> Reason:
        """Explains a distance other than FITS."""
        raise NotImplementedError

    def fix(self, node: NewNode) -> str:
        """Separate from `reason` to save time, since a fix is printed for only one group of hundreds."""
        return self.reason(node).fix


class Everywhere(Rule, frozen=True):
    """A mismatch or a doubt that is the same for every node."""

    answer: Reason

    def distance(self, node: NewNode) -> float:
        return DOUBT if self.answer.code is ReasonCode.NOT_JUDGED else VOLUME_MISS

    def reason(self, node: NewNode) -> Reason:
        return self.answer


def doubt(what: str) -> Rule:
    return Everywhere(not_judged(what))


class Request(Rule, frozen=True):
    resource: str
    amount: int
    in_words: str
    origin: str = ""
    """Where the amount comes from, if not plainly from the containers' requests."""

    @property
    def reads(self) -> tuple[Part, ...]:
        return ((RESOURCE, self.resource),)

    def distance(self, node: NewNode) -> float:
        room = node.counted.rooms.get(self.resource, NO_ROOM)
        if self.amount <= room.left:
            return FITS if self.amount <= node.real.rooms[self.resource].left else DOUBT
        if room.allocatable:
            return NEAR_MISS * (2 - room.left / self.amount)
        return DOUBT if room is NO_ROOM and not node.has_size else DEVICE_MISS

    def reason(self, node: NewNode) -> Reason:
        room = node.counted.rooms.get(self.resource, NO_ROOM)
        if room.allocatable and self.amount > room.left:
            message = f"needs {self.in_words}, and {room.left_in_words} is left"
            return Reason(ReasonCode.RESOURCES, message, room.arithmetic)
        if room.allocatable:
            real = node.real.rooms[self.resource]
            return not_judged(
                f"whether the pod then runs: it needs {self.in_words}, and a real node has {real.left_in_words} left "
                f"({real.arithmetic}). The autoscaler {_overlooks(node)}"
            )
        if self.distance(node) == DOUBT:
            return not_judged(f"its {self.resource} request, as the node's size is not known")
        return Reason(ReasonCode.RESOURCES, f"needs {self.in_words}, and this group's node has none")

    def fix(self, node: NewNode) -> str:
        room = node.real.rooms.get(self.resource, NO_ROOM)
        if not room.allocatable:
            return (
                "add a group that has it or, if this group's nodes do, annotate it with "
                f"{OURS}resources: {self.resource}=AMOUNT"
            )
        if self.resource == PODS:
            return "raise the kubelet's maxPods"
        larger = "a larger disk" if self.resource == DISK else "larger machines"
        most = room.left // MIB * MIB if is_bytes(self.resource) else room.left
        smaller = f"request at most {format_amount(self.resource, most)}" if most else "drop the request"
        fix = f"{smaller}{f' ({self.origin})' if self.origin else ''}, or give the group {larger}"
        if "/" in self.resource:  # a device plugin may offer each device several times, as with time-slicing
            fix += f"; if its nodes offer more, as when they share devices, add {OURS}resources: {self.resource}=N"
        return fix


class DeviceRequest(Request, frozen=True):
    """An extended resource that a DeviceClass provides wherever no device plugin does."""

    device_class: str = ""
    """Empty if DeviceClasses cannot be listed, so that one may provide it."""

    @property
    def reads(self) -> tuple[Part, ...]:
        return (*super().reads, (DEVICES, EVERY_KEY))

    def distance(self, node: NewNode) -> float:
        return DOUBT if self._needs_dra(node) and node.may_have_devices else super().distance(node)

    def reason(self, node: NewNode) -> Reason:
        if self._needs_dra(node) and node.may_have_devices:
            provider = f"DeviceClass {self.device_class}" if self.device_class else "a DeviceClass"
            return not_judged(f"whether {provider} gives it {self.in_words} from the node's DRA devices")
        if self._needs_dra(node) and self.device_class and self.distance(node) == DEVICE_MISS:
            message = (
                f"needs {self.in_words} from DeviceClass {self.device_class}, and this group's node has no devices"
            )
            return Reason(ReasonCode.RESOURCES, message, "the autoscaler knows DRA devices only from a real Node")
        return super().reason(node)

    def fix(self, node: NewNode) -> str:
        if self._needs_dra(node) and self.device_class and not node.copy_of:
            return f"if its nodes have such devices, keep the group's min at 1. Otherwise {super().fix(node)}"
        return super().fix(node)

    def _needs_dra(self, node: NewNode) -> bool:
        return not node.counted.rooms.get(self.resource, NO_ROOM).allocatable


class DeclaredFeature(Rule, frozen=True):
    """From 1.36, a pod that uses some new features fits only a node that lists them in `status.declaredFeatures`."""

    name: str

    @property
    def reads(self) -> tuple[Part, ...]:
        return ((FEATURES, self.name),)

    def distance(self, node: NewNode) -> float:
        if node.features is None:
            return DOUBT
        return FITS if self.name in node.features else DEVICE_MISS

    def reason(self, node: NewNode) -> Reason:
        if node.features is None:
            return not_judged(f"whether the group's Nodes declare the feature {self.name}, which the pod needs")
        message = f"needs the node feature {self.name}, and no Node of this group is known to declare it"
        return Reason(ReasonCode.NODE_FEATURE, message)

    def fix(self, node: NewNode) -> str:
        enable = f"turn on the kubelet's feature gate {self.name}"
        return enable if node.copy_of else f"{enable} if it is off, and let the group have a Node once"


class Ports(Rule, frozen=True):
    ports: tuple[HostPort, ...]

    @property
    def reads(self) -> tuple[Part, ...]:
        return ((PORT, EVERY_KEY),)

    def distance(self, node: NewNode) -> float:
        if self._taken(node.counted):
            return PORT_MISS
        return DOUBT if self._taken(node.real) else FITS

    def reason(self, node: NewNode) -> Reason:
        if taken := self._taken(node.counted):
            return Reason(ReasonCode.HOST_PORT, taken, fix="use another host port, or keep the holder off this group")
        return not_judged(f"whether the pod then runs: {self._taken(node.real)}. The autoscaler {_overlooks(node)}")

    def _taken(self, load: Load) -> str:
        clashes = ((port, holder) for port in self.ports for held, holder in load.ports if port.collides(held))
        return listed([f"host port {port} is taken by {holder}" for port, holder in dict.fromkeys(clashes)])


def _overlooks(node: NewNode) -> str:
    """Why the autoscaler counts less than the daemons will take. The text completes "The autoscaler ..."."""
    if node.copy_of:
        missing = [each for each in node.real.daemons if each not in node.counted.daemons]
        return f"copies Node/{node.copy_of}, which runs no pod of {named(missing)}"
    return "reads only the requests and hostPorts that a DaemonSet spells out; add them"


class Tolerations(Rule, frozen=True):
    tolerations: tuple[Toleration, ...]
    extended_resources: tuple[str, ...] = ()
    """The extended resources that the pod requests, if admission may still add tolerations for them."""

    @property
    def reads(self) -> tuple[Part, ...]:
        return ((TAINT, EVERY_KEY),)

    def distance(self, node: NewNode) -> float:
        return TAINT_MISS * len(self._untolerated(node))

    def reason(self, node: NewNode) -> Reason:
        taints = self._untolerated(node)
        names = listed([str(taint) for taint, _ in taints], most=8)
        subject = f"taints {names} are" if len(taints) > 1 else f"taint {names} is"
        sources = list(dict.fromkeys(source for _, source in taints))
        return Reason(ReasonCode.TAINT, f"{subject} not tolerated ({listed(sources)})")

    def fix(self, node: NewNode) -> str:
        taints = [taint for taint, _ in self._untolerated(node)]
        fix = f"add {listed([_toleration_for(taint) for taint in taints], most=8)} to the pod's tolerations"
        if all(taint.key in self.extended_resources and taint.effect == "NoSchedule" for taint in taints):
            fix += ", unless the API server runs the admission plugin ExtendedResourceToleration, which adds it"
        if starting := [taint.key for taint in taints if taint.key.endswith("not-ready")]:
            flag = f"--startup-taint={starting[0]}"
            fix = f"if the taint goes once a Node has started, give the autoscaler {flag}; otherwise {fix}"
        return fix

    def _untolerated(self, node: NewNode) -> list[Sourced[Taint]]:
        tolerations = self.tolerations
        if node.adds_tolerations:
            tolerations += tuple(Toleration(name, "Exists", effect="NoSchedule") for name in self.extended_resources)
        return [taint for taint in node.taints if not any(each.tolerates(taint.value) for each in tolerations)]


def _toleration_for(taint: Taint) -> str:
    value = f'value: "{taint.value}"' if taint.value else "operator: Exists"
    return f"{{key: {taint.key}, {value}, effect: {taint.effect}}}"


class Unsure(Rule, frozen=True):
    """Raises a doubt if any of `parts`, which the pod's other rules read, is uncertain on the node."""

    parts: tuple[Part, ...]

    @property
    def reads(self) -> tuple[Part, ...]:
        return ((UNSURE, EVERY_KEY), *self.parts)

    def distance(self, node: NewNode) -> float:
        return DOUBT if node.unsure and self._by_cause(node) else FITS

    def reason(self, node: NewNode) -> Reason:
        return not_judged("; ".join(f"{listed(what)}, since {cause}" for cause, what in self._by_cause(node).items()))

    def _by_cause(self, node: NewNode) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for what, key in self.parts:
            named_parts = {LABEL: f"label {key}", RESOURCE: f"room for {key}", TAINT: "taints", PORT: "host ports"}
            words = named_parts.get(what, what)
            absent = key not in (node.labels if what == LABEL else node.counted.allocatable)
            meant = ((what, key), (what, EVERY_KEY), (what, ABSENT_KEYS if absent else key))
            for cause in dict.fromkeys(cause for part, cause in node.unsure if part in meant):
                found.setdefault(cause, []).append(words)
        return found
