"""Marks the values of a predicted node that depend on a patch or a template whose result is not known."""

from functools import cache
from typing import Any, get_args

from msgspec import Struct, structs

from provider.fleet.node_group import NodeGroup
from provider.kube.documents import Keys
from provider.model.findings import Code, Finding, Severity, info
from provider.model.labels import ARCH, DEPRECATED_TWIN, HOSTNAME, REGION, ZONE
from provider.model.machine import Sourced
from provider.model.places import Place, cite, place_of
from provider.model.quantity import CPU, DISK, MEMORY, PODS
from provider.model.uncertain import ANY_OTHER, Uncertain
from provider.predict.template import Template
from provider.topology.expansion import Worker
from provider.topology.objects import INNER_SPEC, Doubt, ExpandedObject
from provider.topology.template_functions import generated_in

_ARCH_KEYS = (ARCH, DEPRECATED_TWIN[ARCH])
_SET_BY_KUBELET = (CPU, MEMORY, DISK, PODS)
# These findings point at no field of a template, so their code decides which doubts may have caused them.
_ABOUT_THE_MACHINE = (Code.UNKNOWN_SIZE, Code.UNKNOWN_GPUS, Code.NO_SINGLE_ZONE)
_ABOUT_THE_NETWORK = (Code.NO_USABLE_SUBNET, Code.POD_SUBNETS_ONLY, Code.ZONE_SUBNET_CONFLICT)


def mark(group: NodeGroup, worker: Worker) -> tuple[NodeGroup, Uncertain | None]:
    """Adds a finding for each doubt, and lowers those findings that a doubtful value may have caused."""
    group, named = _without_generated_names(group, worker)
    own = [expanded for expanded in (worker.machine, worker.bootstrap) if expanded]
    own_doubts = {write.doubt for expanded in own for write in expanded.writes}
    objects = [*own, *worker.of_cluster]
    doubts = dict.fromkeys(write.doubt for expanded in objects for write in expanded.writes if write.doubt)
    if not doubts:
        return group, named
    findings, effects = [], [named] if named else []
    relevant = {doubt for doubt in doubts if not doubt.only_a_name or _name_is_read(group, worker, doubt)}
    for doubt in doubts:
        effect, finding = _Effects(worker, {doubt} & relevant).uncertain(group, doubt.cause), doubt.finding
        if effect.labels or effect.taints or effect.resources:
            effects.append(effect)
            findings.append(structs.replace(finding, message=f"{finding.message}. So these are uncertain: {effect}"))
        elif finding.severity is not Severity.INFO:
            findings.append(finding)
        elif finding.code is Code.UNCERTAIN_PATCH and doubt in own_doubts:
            message = f"{finding.message}. It changes nothing that is predicted"
            findings.append(structs.replace(finding, message=message))
    combined = _Effects(worker, relevant)
    uncertain = combined.uncertain(group, ", ".join(dict.fromkeys(effect.cause for effect in effects)))
    uncertain = uncertain._replace(labels=uncertain.labels.union(named.labels if named else ()))
    kept = [
        _lowered(finding, uncertain.cause) if combined.may_have_caused(finding, group) else finding
        for finding in group.findings
        if not generated_in(finding.message)
    ]
    if group.capped and not group.avoidance and all(finding.severity is not Severity.ERROR for finding in kept):
        kept = [finding for finding in kept if finding.code not in (Code.MAX_CAPPED, Code.SUBNET_TOO_SMALL)]
        group = structs.replace(group, capped=False, caps=(), max_size=max(group.max_size, group.state.bounds.max))
    marked = structs.replace(group, template=_marked(group.template, uncertain), findings=(*kept, *findings))
    return marked, uncertain if effects else None


def _name_is_read(group: NodeGroup, worker: Worker, doubt: Doubt) -> bool:
    """The placeholder for a generated name is invalid wherever the prediction reads it, so it causes a finding."""
    effects = _Effects(worker, {doubt})
    return any(generated_in(each.message) or effects.affects(each.place) for each in group.findings)


def _without_generated_names(group: NodeGroup, worker: Worker) -> tuple[NodeGroup, Uncertain | None]:
    """A managed pool that has no name in its spec labels its nodes with its object's name.

    Our placeholder for that name is not a valid label value, so the label is already left out of the template. This
    replaces the finding about the invalid value.
    """
    labels = group.state.blueprint.launch.hardware.labels
    named = {
        key: place_of(label.source)
        for key, label in labels.items()
        if worker.machine and label.value == worker.machine.name
    }
    if not named:
        return group, None
    kept = [f for f in group.findings if f.code is not Code.BAD_NODE_SETTING or f.place not in named.values()]
    message = f"the pool's name is generated, so only a live cluster can tell the labels {', '.join(named)}"
    findings = (*kept, info(Code.NEEDS_LIVE_CLUSTER, message))
    uncertain = Uncertain("a generated name", frozenset(named), frozenset(), frozenset())
    return structs.replace(group, findings=findings), uncertain


class _Effects:
    """What some doubts can change. Only a field that the prediction has read counts."""

    def __init__(self, worker: Worker, doubts: set[Doubt]) -> None:
        self._doubts = doubts
        self._objects = {(m.kind, m.name): m for m in (worker.machine, worker.bootstrap, *worker.of_cluster) if m}
        self._machine, self._bootstrap = self._parts(worker.machine), self._parts(worker.bootstrap)
        self._cluster = any(map(self._parts, worker.of_cluster))

    def uncertain(self, group: NodeGroup, cause: str) -> Uncertain:
        template, open_parts = group.template, self._machine | self._bootstrap
        labels = {
            key
            for key, label in template.labels.items()
            if key != HOSTNAME
            and self.affects(label.source, "labels" in (self._machine if key in _ARCH_KEYS else open_parts))
        }
        zone = template.label(ZONE)
        if REGION in labels and zone not in group.state.group.template.failure_domains:  # Zone names include it.
            labels |= {key for key in template.labels if template.label(key) == zone}
        if self._cluster:
            labels |= {REGION, ZONE} - template.labels.keys()
        taints = {taint.key for taint, source in template.taints if self.affects(source, "taints" in open_parts)}
        resources = {
            name
            for name, budget in template.resources.items()
            if name not in group.state.overrides.resources
            and (
                self.affects(budget.start.source, "resources" in self._machine and name != PODS)
                or ("resources" in self._bootstrap and name in _SET_BY_KUBELET)
            )
        }
        labels |= {ANY_OTHER} if "labels" in open_parts else set()
        taints |= {ANY_OTHER} if "taints" in open_parts else set()
        resources |= {ANY_OTHER} if "resources" in self._machine else set()
        return Uncertain(cause, frozenset(labels), frozenset(taints), frozenset(resources))

    def may_have_caused(self, finding: Finding, group: NodeGroup) -> bool:
        if finding.code is Code.INVALID_ZONE and (region := group.template.labels.get(REGION)):
            # A region that the Cluster itself names is no placeholder.
            place = place_of(region.source)
            if place and self.affects(place):
                return self._objects[place.kind, place.name].origin(place.path).kind != "Cluster"
        if finding.code in _ABOUT_THE_MACHINE:
            return "resources" in self._machine
        if finding.code in _ABOUT_THE_NETWORK:
            return self._cluster or "resources" in self._machine
        if finding.code is Code.ANNOTATION_CONTRADICTS and finding.severity is Severity.WARNING:
            return "resources" in self._machine
        if finding.code is Code.GPU_LABEL_MISSING:
            return "labels" in self._machine | self._bootstrap
        return self.affects(finding.place)

    def affects(self, at: Place | str | None, otherwise: bool = False) -> bool:
        """Whether a doubt covers the field. `otherwise` is the answer for a value from no field, such as a default."""
        if (place := place_of(at)) is None:
            return otherwise
        expanded = self._objects.get((place.kind, place.name))
        return expanded is not None and not self._doubts.isdisjoint(expanded.doubts(expanded.keys(place.path)))

    def _parts(self, expanded: ExpandedObject | None) -> set[str]:
        """Which of labels, taints and resources the doubts about this object can change.

        A field whose name contains "labels" or "taints" changes only those. Any other field can change labels and
        resources, and in a bootstrap template also taints, through the kubelet's flags.
        """
        if expanded is None:
            return set()
        others = {"labels", "resources"}
        if expanded.group.startswith("bootstrap."):
            others.add("taints")
        parts: set[str] = set()
        for keys in {keys for shape in expanded.shapes_read for keys in _fields(shape)}:
            if not self._doubts.isdisjoint(expanded.doubts((*INNER_SPEC, *keys))):
                named = {part for part in ("labels", "taints") if part in "".join(map(str, keys)).lower()}
                parts |= named or others
        return parts


@cache
def _fields(shape: Any) -> tuple[Keys, ...]:
    """The keys of each field of a struct, followed down into the structs that it holds."""
    options = get_args(shape) if type(None) in get_args(shape) else (shape,)
    inner = [f for o in options if isinstance(o, type) and issubclass(o, Struct) for f in structs.fields(o)]
    if not inner:
        return ((),)
    return tuple((field.encode_name, *keys) for field in inner for keys in _fields(field.type))


def _lowered(finding: Finding, cause: str) -> Finding:
    return structs.replace(finding, severity=Severity.INFO, message=f"uncertain ({cause}): {finding.message}")


def _marked(template: Template, uncertain: Uncertain) -> Template:
    def noted(value: Sourced[Any], doubtful: bool) -> Sourced[Any]:
        source = cite(f"{value.source}; uncertain ({uncertain.cause})", value.source)
        return Sourced(value.value, source) if doubtful else value

    return structs.replace(
        template,
        labels={key: noted(label, key in uncertain.labels) for key, label in template.labels.items()},
        taints=tuple(noted(taint, taint.value.key in uncertain.taints) for taint in template.taints),
        resources={
            name: budget._replace(start=noted(budget.start, name in uncertain.resources))
            for name, budget in template.resources.items()
        },
    )
