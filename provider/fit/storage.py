"""Claims, volumes and storage classes: the fields that tie a pod to some nodes."""

from msgspec import field

from provider.fit.selectors import ANYWHERE, NODE_NAME, LabelSelector, NodeSelector, Requirement, Terms, admits
from provider.kube.objects import Fields, Metadata
from provider.model.labels import DEPRECATED_TWIN, REGION, ZONE
from provider.model.quantity import parse_amount

Quantities = dict[str, str | int | float]

_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"
_DEFAULT_MARKS = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")
_STORAGE = "storage"


def _size(quantities: Quantities) -> int:
    return parse_amount(_STORAGE, str(quantities.get(_STORAGE, 0)))


class _Status(Fields, frozen=True):
    phase: str = ""


class _Requests(Fields, frozen=True):
    requests: Quantities = {}


class _ClaimSpec(Fields, frozen=True):
    volume_name: str = ""
    storage_class_name: str | None = None
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    resources: _Requests = _Requests()
    selector: LabelSelector = LabelSelector()

    def __post_init__(self) -> None:
        _size(self.resources.requests)
        for each in self.selector.match_expressions:
            if each.fault:
                raise ValueError(each.fault)


class ClaimTemplate(Fields, frozen=True):
    metadata: Metadata = Metadata()
    spec: _ClaimSpec = _ClaimSpec()

    @property
    def class_name(self) -> str | None:
        """None means the default class, and an empty name means no class."""
        return self.metadata.annotations.get(_CLASS_ANNOTATION, self.spec.storage_class_name)


class Claim(ClaimTemplate, frozen=True):
    status: _Status = _Status()


class _Reference(Fields, frozen=True):
    namespace: str = ""
    name: str = ""


class _VolumeAffinity(Fields, frozen=True):
    required: NodeSelector | None = None


class _Csi(Fields, frozen=True):
    driver: str = ""


class _VolumeSpec(Fields, frozen=True):
    node_affinity: _VolumeAffinity = _VolumeAffinity()
    claim_ref: _Reference | None = None
    storage_class_name: str = ""
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    capacity: Quantities = {}
    csi: _Csi = _Csi()

    def __post_init__(self) -> None:
        _size(self.capacity)


class Volume(Fields, frozen=True):
    metadata: Metadata
    spec: _VolumeSpec = _VolumeSpec()
    status: _Status = _Status()

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.get(_CLASS_ANNOTATION, self.spec.storage_class_name)

    @property
    def terms(self) -> Terms:
        """The volume's node affinity, without `matchFields`, which the scheduler skips for volumes."""
        required = self.spec.node_affinity.required
        written = required.terms if required else ANYWHERE
        return tuple(tuple(each for each in term if each.key != NODE_NAME) for term in written)

    @property
    def labelled_terms(self) -> Terms:
        """Old volumes have their zones in a label, joined by `__`. A node with no such label at all may use them."""
        labels = self.metadata.labels
        spellings = {ZONE: ZONE, REGION: REGION, DEPRECATED_TWIN[ZONE]: ZONE, DEPRECATED_TWIN[REGION]: REGION}
        places = tuple(
            Requirement(key, "In", tuple(labels[k].split("__"))) for k, key in spellings.items() if k in labels
        )
        return (places, tuple(Requirement(key, "DoesNotExist") for key in spellings)) if places else ANYWHERE

    def suits(self, claim: ClaimTemplate) -> bool:
        """Whether this free volume could be bound to a claim of its class."""
        wanted = claim.spec
        return (
            self.spec.volume_mode == wanted.volume_mode
            and _size(self.spec.capacity) >= _size(wanted.resources.requests)
            and set(self.spec.access_modes) >= set(wanted.access_modes)
            and admits((wanted.selector.requirements,), self.metadata.labels)
        )


class _Topology(Fields, frozen=True):
    expressions: tuple[Requirement, ...] = field(default=(), name="matchLabelExpressions")


class StorageClass(Fields, frozen=True):
    metadata: Metadata
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[_Topology, ...] = ()

    @property
    def is_default(self) -> bool:
        return any(self.metadata.annotations.get(key) == "true" for key in _DEFAULT_MARKS)

    @property
    def terms(self) -> Terms:
        """The nodes for which this class can provision a volume."""
        if self.provisioner in ("", "kubernetes.io/no-provisioner"):
            return ()
        written = [each.expressions for each in self.allowed_topologies]
        return tuple(term for term in written if term and not any(r.fault for r in term)) if written else ANYWHERE
