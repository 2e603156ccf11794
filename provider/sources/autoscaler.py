"""Finds the autoscaler's pod or Deployment, and reads its flags."""

import difflib
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from provider.capi.autoscaler_flags import DEFAULT_FLAGS, FLAG_NAMES, AutoscalerFlags, parse_flags, split_flags
from provider.fleet.fleet import Fleet
from provider.kube.errors import ApiError
from provider.kube.manifests import Manifests
from provider.kube.objects import DecodeError, Fields, Identity, Json, Kind, Metadata, decode
from provider.model.errors import InputError
from provider.model.words import listed
from provider.sources.snapshot import LiveSource

if TYPE_CHECKING:
    from provider.kube.api import Api

_PROVIDERS = ("externalgrpc", "clusterapi")
_HINT = re.compile(rb'cloud[-_]provider|cluster-autoscaler[":]')
# The names that our chart and the autoscaler's own chart give to the pod.
_CHART_LABELS = "app.kubernetes.io/name in (capi-provider,cluster-autoscaler,externalgrpc-cluster-autoscaler)"


class _Variable(Fields, frozen=True):
    name: str = ""
    value: str | None = None


class _Container(Fields, frozen=True):
    image: str = ""
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    env: tuple[_Variable, ...] = ()

    def words(self) -> Iterator[str]:
        values = {each.name: each.value for each in self.env if each.value is not None}
        for written in (*self.command, *self.args):
            word = re.sub(r"\$\((\w+)\)", lambda match: values.get(match[1], match[0]), written)
            if word.startswith("-") or "--cloud-provider" not in word:
                yield word
            else:
                with suppress(ValueError):  # a shell script, which may not split
                    yield from shlex.split(word.replace("\\\n", " "))


class _Secret(Fields, frozen=True):
    secret_name: str = ""


class _Volume(Fields, frozen=True):
    secret: _Secret = _Secret()


class _Spec(Fields, frozen=True):
    containers: tuple[_Container, ...] = ()
    volumes: tuple[_Volume, ...] = ()
    template: "_Object | None" = None


class _Status(Fields, frozen=True):
    phase: str = ""


class _Object(Fields, frozen=True):
    metadata: Metadata = Metadata()
    spec: _Spec = _Spec()
    status: _Status = _Status()


class Autoscaler(NamedTuple):
    name: str
    created: str
    flags: tuple[tuple[str, str], ...]
    minor_version: int | None
    clusters: frozenset[str]
    """The Clusters that it names, in a discovery flag or by mounting their kubeconfig Secret."""

    @property
    def serves_another_cluster(self) -> bool:
        return bool(dict(self.flags).get("kubeconfig"))

    @property
    def relevant_flags(self) -> list[str]:
        return [f"--{name}={value}" for name, value in self.flags if name in FLAG_NAMES]


class ChosenFlags(NamedTuple):
    flags: AutoscalerFlags
    notes: list[str]
    """Which flags were used, and where they came from."""


def autoscaler_in(raw: Json) -> Autoscaler | None:
    """`raw` is a Pod or a Deployment. Nearly all are dismissed without being decoded."""
    if not _HINT.search(raw):
        return None
    try:
        found = decode(raw, _Object)
    except DecodeError:
        return None
    metadata, spec = found.metadata, (found.spec.template or found).spec
    if metadata.deletion_timestamp or found.status.phase in ("Succeeded", "Failed"):
        return None
    for container in spec.containers:
        flags = tuple(split_flags(container.words()))
        provider, program = dict(flags).get("cloud-provider"), next(iter(container.command), container.image)
        if provider in _PROVIDERS or (provider is None and re.search(r"(^|/)cluster-autoscaler($|[:@])", program)):
            words = " ".join(word for each in spec.containers for word in each.words())
            secrets = " ".join(each.secret.secret_name for each in spec.volumes)
            clusters = re.findall(r"clusterName=([\w.-]+)", words) + re.findall(r"(\S+)-kubeconfig\b", secrets)
            version = re.search(r":v?1\.(\d{1,3})\.", container.image)
            name = f"{'Deployment' if found.spec.template else 'pod'} {metadata.namespace or 'default'}/{metadata.name}"
            minor = int(version[1]) if version else None
            return Autoscaler(name, metadata.creation_timestamp, flags, minor, frozenset(clusters))
    return None


def _decode(raw: Json) -> tuple[Identity, Autoscaler | None]:
    return Identity(), autoscaler_in(raw)


_PODS: Kind[Autoscaler | None] = Kind("", "Pod", _decode)


def flags_in_files(files: Manifests, fleet: Fleet, given: Sequence[str] = ()) -> ChosenFlags:
    found = (autoscaler_in(each.document.json) for each in files.objects if each.kind[1] in ("Deployment", "Pod"))
    ours = [each for each in found if each and (not each.clusters or each.clusters & _clusters(fleet))]
    return _choose(ours, given, "the autoscaler is not among the files")


def flags_in_cluster(
    live: LiveSource, fleet: Fleet, given: Sequence[str], in_workload: list[Autoscaler] | None = None
) -> ChosenFlags:
    """A caller that has listed all pods of the workload cluster passes the autoscalers among them as `in_workload`."""
    problems: list[str] = []
    apis = [live.workload] if live.management is live.workload else [live.workload, live.management]
    for selector in (_CHART_LABELS, ""):  # the second round reads every pod, which is slow in a large cluster
        for api in apis:
            is_workload = api is live.workload
            found = in_workload if is_workload and in_workload is not None else _list(api, selector, problems)
            local = [each for each in found if is_workload and not each.serves_another_cluster]
            remote = [each for each in found if each.serves_another_cluster]
            named = [each for each in remote if each.clusters & _clusters(fleet)]
            if ours := local or named or [each for each in remote if not each.clusters]:
                return _choose(ours, given, "")
    cause = f" ({problems[0]})" if problems else ""
    return _choose([], given, f"the autoscaler's pod was not found{cause}")


def _list(api: "Api", selector: str, problems: list[str]) -> list[Autoscaler]:
    """Looks in all namespaces, and in kube-system if that fails. Adds each failure to `problems`."""
    for namespace in ("", "kube-system"):
        try:
            return [
                each.value for each in api.list(_PODS, namespace, selector)[0] if isinstance(each.value, Autoscaler)
            ]
        except ApiError as failure:
            problems.append(str(failure))
    return []


def _clusters(fleet: Fleet) -> set[str]:
    return {group.state.group.cluster_name for group in fleet.groups.values()}


def _choose(found: list[Autoscaler], given: Sequence[str], why_none: str) -> ChosenFlags:
    """Takes the flags of the newest autoscaler, and then those of --autoscaler-arg."""
    flags, notes, sources = DEFAULT_FLAGS, [], []
    if chosen := max(found, key=lambda each: each.created, default=None):
        flags, used = replace(flags, minor_version=chosen.minor_version), []
        for argument in chosen.relevant_flags:
            try:
                flags = parse_flags([argument], flags)
                used.append(argument)
            except InputError as failure:
                notes.append(f"in {chosen.name}, {failure}. Give its value with --autoscaler-arg")
        version = f" (1.{chosen.minor_version})" if chosen.minor_version else ""
        sources.append(f"{' '.join(used) or 'none that matters here'} from {chosen.name}{version}")
        if others := [each.name for each in found if each.relevant_flags != chosen.relevant_flags]:
            notes.append(f"other flags are set in {listed(others)}; if that is the autoscaler, use --autoscaler-arg")
    if used := [f"--{name}={value}" for name, value in split_flags(given) if name in FLAG_NAMES]:
        sources.append(f"{' '.join(used)} from --autoscaler-arg")
    for name in sorted({name for name, _ in split_flags(given)} - FLAG_NAMES):
        close = difflib.get_close_matches(name, FLAG_NAMES, 1, 0.9)
        hint = f"; is it --{close[0]}?" if close else ""
        notes.append(f"--{name} is not a flag that `why` takes into account{hint}")
    summary = ", then ".join([*sources, "the defaults for the rest"]) if sources else "the defaults"
    if not found:
        summary += f", since {why_none}"
    return ChosenFlags(parse_flags(given, flags), [f"autoscaler flags: {summary}", *notes])
