"""The rules that only a real Node can pass: those for devices from DRA, and for features that a kubelet declares."""

from provider.fit.nodes import DEVICES, EVERY_KEY, FEATURES, NO_ROOM, NewNode, Part
from provider.fit.reasons import Reason, ReasonCode, not_judged
from provider.fit.rules import DEVICE_MISS, DOUBT, FITS, Request, Rule
from provider.kube.objects import Fields, Metadata

_KEEP_A_NODE = "keep the group's min at 1"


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
            return f"if its nodes have such devices, {_KEEP_A_NODE}. Otherwise {super().fix(node)}"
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


class _ClassSpec(Fields, frozen=True):
    extended_resource_name: str = ""


class DeviceClass(Fields, frozen=True):
    metadata: Metadata
    spec: _ClassSpec = _ClassSpec()


class _SliceSpec(Fields, frozen=True):
    node_name: str = ""


class ResourceSlice(Fields, frozen=True):
    metadata: Metadata
    spec: _SliceSpec = _SliceSpec()
