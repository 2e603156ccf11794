"""Reads the pods that `why` is asked about, and the objects that affect them, from files or a cluster."""

import re
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from msgspec.structs import replace

from provider.capi.autoscaler_flags import DEFAULT_FLAGS
from provider.capi.clusters import decode_control_plane
from provider.capi.machines import Machine
from provider.capi.nodes import NODES, Node
from provider.capi.resources import resource_kind
from provider.drain.workloads import BUDGETS
from provider.fit import embedded
from provider.fit import workload_objects as kinds
from provider.fit.candidates import model_nodes
from provider.fit.pods import DAEMON_SETS, PODS, WORKLOADS, Pod, pod_id
from provider.fit.status import STATUS_MAPS, STATUS_NAME, StatusMap, parse_status
from provider.fit.volumes import claim_name
from provider.fit.workload_objects import WorkloadObjects
from provider.fleet.fleet import Fleet
from provider.kube.errors import ApiError, NotServedError
from provider.kube.manifests import Manifest, Manifests
from provider.kube.objects import Broken, Kind, Record
from provider.model.errors import InputError, ProviderError
from provider.model.words import listed
from provider.sources.autoscaler import flags_in_cluster, flags_in_files
from provider.sources.snapshot import LiveSource

if TYPE_CHECKING:
    from provider.kube.api import Api

T = TypeVar("T")
_FORBIDDEN = 403
_STORAGE: tuple[Kind[Any], ...] = (kinds.CLAIMS, kinds.VOLUMES, kinds.STORAGE_CLASSES)
_ADMISSION: tuple[Kind[Any], ...] = (kinds.LIMIT_RANGES, kinds.RUNTIME_CLASSES, kinds.PRIORITY_CLASSES)
_DEVICES: tuple[Kind[Any], ...] = (kinds.DEVICE_CLASSES, kinds.RESOURCE_SLICES)
# The managed control planes that run the ExtendedResourceToleration admission plugin: EKS, GKE, AKS and OKE.
_TOLERATING_KINDS = (
    "AWSManaged",
    "EKSConfig",
    "NodeadmConfig",
    "GCPManaged",
    "AzureManaged",
    "AzureASOManaged",
    "OCIManaged",
)
# Control planes give the flag as a map, as a list of names and values, or as text.
_ENABLES_TOLERATIONS = re.compile(
    r"enable-admission-plugins\W+(value\W+)?[\w, ]*ExtendedResourceToleration"
    r"|ExtendedResourceToleration[\w, ]*', 'name': 'enable-admission-plugins"
)


class NoSuchPodError(InputError):
    pass


class PodInputs(NamedTuple):
    pods: list[Pod | Broken]
    objects: WorkloadObjects
    notes: list[str]
    """What could not be consulted."""
    has_unjudged: bool = False
    """Some object among the files asks for resources in a way that is not judged."""


class PartialSource:
    """A live cluster, in which the groups are built without the kinds that this user may not list."""

    def __init__(self, live: LiveSource) -> None:
        self.live = live
        self.forbidden: dict[str, str] = {}
        self.hides_templates = False
        self.nodes: list[Record[Any]] = []

    def records(self, kind: Kind[T], namespace: str) -> list[Record[T]]:
        try:
            records = self.live.records(kind, namespace)
        except ApiError as failure:
            if failure.status != _FORBIDDEN or kind.decode is decode_control_plane:
                raise
            if kind.name not in (NODES.name, "Machine", "MachineSet", "Cluster"):
                self.hides_templates = True
                raise  # the builder reports it on the groups that refer to the kind
            self.forbidden[kind.name] = str(failure)
            return []
        if kind is NODES:
            self.nodes = records
        if NODES.name in self.forbidden:
            # A Cluster whose running Machines have no Nodes would be left out, as belonging to another autoscaler.
            return [each for each in records if not (isinstance(each.value, Machine) and each.value.healthy)]
        return records

    def notes(self) -> list[str]:
        return [f"cannot list {kind} objects: {cause}" for kind, cause in self.forbidden.items()]

    def manifest(self, kind: Kind[Any], namespace: str, name: str) -> Manifest:
        return self.live.manifest(kind, namespace, name)


def ask_files(
    files: Manifests, fleet: Fleet, namespace: str, name: str, autoscaler_args: Sequence[str] = ()
) -> PodInputs:
    """Reads the named pod or workload, or else every workload and every pod that has no node.

    Objects that name no namespace are taken to be in `namespace`.
    """
    objects = WorkloadObjects(from_files=True, tolerating_clusters=_tolerating_clusters(files, fleet))
    files = files.with_default_namespace(namespace or "default")
    notes, unjudged = list[str](), list[str]()
    for kind in (DAEMON_SETS, *_STORAGE, *_ADMISSION, *_DEVICES, kinds.QUOTAS):
        objects.add(kind, files.records(kind, ""))
    with suppress(InputError):  # Bundles often define one Namespace in several ways.
        objects.add(kinds.NAMESPACES, files.records(kinds.NAMESPACES, ""))
    with suppress(InputError):  # They only add a remark, which is not worth a failure.
        objects.add(BUDGETS, files.records(BUDGETS, ""))
    pods = [record.value for kind in (PODS, *WORKLOADS) for record in files.records(kind, "")]
    for pod in pods:
        if isinstance(pod, Pod) and pod.placed:
            objects.pods_on_node.setdefault(pod.spec.node_name, []).append(pod)
    add_file_status(files, objects, fleet, notes)
    objects.nodes = [each.value for each in files.records(NODES, "") if isinstance(each.value, Node)]
    objects.flags, flag_notes = flags_in_files(files, fleet, autoscaler_args)
    if autoscaler_args or objects.flags != DEFAULT_FLAGS:
        notes += flag_notes
    for manifest in files.unread_with(embedded.KEYS):
        found, metadata = embedded.embedded_pods(manifest), manifest["metadata"]
        pods += found.pods
        if namespace in ("", metadata["namespace"]) and name in ("", metadata["name"]):
            unjudged += found.notes
    pods = [
        each for pod in pods if namespace in ("", pod.metadata.namespace) for each in (pod, *_replicas(pod, objects))
    ]
    if name and unjudged and not any(pod.metadata.name == name for pod in pods):
        raise InputError(unjudged[0])
    if name:
        pods = _named(pods, namespace, name, "pod or workload", "among the files")
    else:
        pods = [pod for pod in pods if isinstance(pod, Broken) or not (pod.placed or pod.ended)]
    return PodInputs(pods, objects, notes + unjudged + _broken_daemon_sets(objects), bool(unjudged))


def _tolerating_clusters(files: Manifests, fleet: Fleet) -> set[tuple[str, str]]:
    """The Clusters whose API server runs the ExtendedResourceToleration admission plugin, as far as files tell."""
    found = set()
    planes = {}
    for state in (group.state for group in fleet.groups.values()):
        plane = planes[state.cluster_key] = state.cluster.control_plane if state.cluster else None
        references = (plane, state.group.template.infrastructure, state.group.template.bootstrap)
        if any(each and each.kind.startswith(_TOLERATING_KINDS) for each in references):
            found.add(state.cluster_key)
    for key, plane in planes.items():
        if plane and "@" in plane.name:  # It is made from a ClusterClass's template, which is what the files hold.
            plane = plane._replace(kind=f"{plane.kind}Template", name=plane.name.partition("@")[0])
        with suppress(InputError):
            if plane and _ENABLES_TOLERATIONS.search(str(files.find(resource_kind(plane), key[0], plane.name))):
                found.add(key)
    return found


def _replicas(pod: Pod | Broken, objects: WorkloadObjects) -> Iterator[Pod]:
    """The further pods of a StatefulSet whose own claims are in the files. The others are like its first pod."""
    if isinstance(pod, Pod) and pod.claim_templates:
        namespace = pod.metadata.namespace
        suffixes = {name.rpartition("-")[2] for _, name in objects.objects[kinds.CLAIMS.name]}
        for ordinal in sorted({int(text) for text in suffixes if text.isdecimal() and int(text) in pod.ordinals[1:]}):
            if any(
                objects.has(kinds.CLAIMS, claim_name(pod, each, ordinal), namespace) for each in pod.claim_templates
            ):
                yield replace(pod, ordinal=ordinal)


def ask_cluster(
    source: PartialSource, fleet: Fleet, namespace: str, name: str, autoscaler_args: Sequence[str] = ()
) -> PodInputs:
    """Reads the named pod, or else every unschedulable pod."""
    api = source.live.workload
    objects = WorkloadObjects(unlisted_of_fleet=list(source.forbidden), hides_templates=source.hides_templates)
    pods = _live_pods(api, namespace, name)
    notes = source.notes()
    if not pods:
        return PodInputs(pods, objects, notes)
    objects.nodes = [each.value for each in source.nodes if isinstance(each.value, Node)]
    objects.flags, flag_notes = flags_in_cluster(source.live, fleet, autoscaler_args)
    notes += flag_notes
    namespaces = {pod.metadata.namespace for pod in pods}
    volumes = [volume for pod in pods if isinstance(pod, Pod) for volume in pod.spec.volumes]
    has_claims = any(volume.persistent_volume_claim or volume.ephemeral for volume in volumes)
    for kind in (DAEMON_SETS, *(_STORAGE if has_claims else ())):
        only_namespace = min(namespaces) if kind is kinds.CLAIMS and len(namespaces) == 1 else ""
        try:
            objects.add(kind, api.list(kind, only_namespace)[0])
        except ApiError as failure:
            objects.unreadable.add(kind.name)
            notes.append(f"cannot list {kind.name} objects, so they are not judged: {failure}")
    requested = {resource for pod in pods if isinstance(pod, Pod) for resource in pod.spec.requests()}
    if extended := {resource for resource in requested if "/" in resource}:
        _add_devices(api, objects, extended, notes)
    _add_pods_on_nodes(api, objects, fleet, notes)
    add_live_status(api, objects, fleet, notes, tells="back-offs")
    return PodInputs(pods, objects, notes + _broken_daemon_sets(objects))


def _live_pods(api: "Api", namespace: str, name: str) -> list[Pod | Broken]:
    try:
        fields = f"metadata.name={name}" if name else "spec.nodeName="
        records, _ = api.list(PODS, namespace, query={"fieldSelector": fields})
    except ApiError as failure:
        hint = ", or name one namespace with -n" if failure.status == _FORBIDDEN and not namespace else ""
        raise ProviderError(f"cannot list Pod objects: {failure}{hint}") from None
    pods = [record.value for record in records]
    if name:
        return _named(pods, namespace, name, "pod", f"in the cluster at {api.client.host}")
    return [pod for pod in pods if isinstance(pod, Broken) or pod.unschedulable]


def _named(pods: list[Pod | Broken], namespace: str, name: str, noun: str, where: str) -> list[Pod | Broken]:
    found = [pod for pod in pods if pod.metadata.name == name or pod_id(pod).endswith(f"/{name}")]
    if not found:
        full_name = f"{namespace}/{name}".lstrip("/")
        raise NoSuchPodError(f"there is no {noun} {full_name!r} {where}")
    if len(namespaces := sorted({pod.metadata.namespace for pod in found})) > 1:
        raise InputError(f"{name!r} is in the namespaces {listed(namespaces)}; choose one with -n")
    return found


def _add_devices(api: "Api", objects: WorkloadObjects, resources: set[str], notes: list[str]) -> None:
    """Lists the DeviceClasses, and then the ResourceSlices if a class provides one of these extended resources."""
    for kind in _DEVICES:
        try:
            objects.add(kind, api.list(kind, "")[0])
        except NotServedError:
            return
        except ApiError as failure:
            objects.unreadable.add(kind.name)
            notes.append(f"cannot list {kind.name} objects, so DRA devices are not judged: {failure}")
        if all(objects.device_class(resource) is None for resource in resources):
            return


def _add_pods_on_nodes(api: "Api", objects: WorkloadObjects, fleet: Fleet, notes: list[str]) -> None:
    def pods_on(node: str) -> list[Pod]:
        # Any version will do, which lets the API server answer from its index of pods by node.
        records, _ = api.list(PODS, "", query={"fieldSelector": f"spec.nodeName={node}", "resourceVersion": "0"})
        return [record.value for record in records if isinstance(record.value, Pod)]

    names = [nodes[0].name for group in fleet.groups.values() if (nodes := model_nodes(group, objects.flags))]
    with ThreadPoolExecutor(8) as pool:
        try:
            objects.pods_on_node |= zip(names, pool.map(pods_on, names), strict=True)
        except ApiError as failure:
            notes.append(f"cannot list the Pod objects on Nodes, so static pods are not judged: {failure}")


def add_file_status(files: Manifests, objects: WorkloadObjects, fleet: Fleet, notes: list[str]) -> None:
    with suppress(InputError):  # a fault in an unrelated ConfigMap must not fail the command
        maps = [each for each in files.records(STATUS_MAPS, "") if each.name == STATUS_NAME]
        _add_status(objects, maps, fleet, notes)


def add_live_status(api: "Api", objects: WorkloadObjects, fleet: Fleet, notes: list[str], tells: str) -> None:
    """Looks in every namespace, as the autoscaler may use any. `tells` names what the caller wants the status for."""
    try:
        try:
            maps, _ = api.list(STATUS_MAPS, "", query={"fieldSelector": f"metadata.name={STATUS_NAME}"})
        except ApiError:
            maps = list(filter(None, [api.get(STATUS_MAPS, "kube-system", STATUS_NAME)]))
    except ApiError as failure:
        notes.append(f"cannot read ConfigMap {STATUS_NAME}, so {tells} are not judged: {failure}")
        return
    _add_status(objects, maps, fleet, notes)
    if objects.status is None:
        notes.append(f"no ConfigMap {STATUS_NAME} names these groups, so {tells} are not judged. Is the autoscaler up?")
    elif objects.status.is_stale(time.time()):
        notes.append(f"the autoscaler last wrote its status at {objects.status.time}. Is it still running?")


def _add_status(objects: WorkloadObjects, maps: list[Record[StatusMap]], fleet: Fleet, notes: list[str]) -> None:
    """Uses the newest status that names one of these groups."""
    statuses = []
    for config_map in (record.value for record in maps if isinstance(record.value, StatusMap)):
        try:
            statuses.append(parse_status(config_map))
        except InputError as failure:
            notes.append(str(failure))
    ours = (status for status in statuses if status.groups.keys() & fleet.groups.keys())
    objects.status = max(ours, key=lambda status: status.time, default=None)


def _broken_daemon_sets(objects: WorkloadObjects) -> list[str]:
    return [broken.problem for broken in objects.broken(DAEMON_SETS)]
