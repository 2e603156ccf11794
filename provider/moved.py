"""Keeps the released names working that have since moved or been renamed. The project itself uses none of them."""

import sys
from collections.abc import Callable, Sequence
from functools import partial, wraps
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from operator import attrgetter
from types import ModuleType
from typing import Any

# Modules are named without the leading "provider.". A row has one of four forms:
#   "old.module": "new.module"                    for each name of that module that has no row of its own
#   "old.module:name": "new.module:name"          or "new.module:function()" for a constant that is now computed
#   "present.module:Class.old_attribute": "new_attribute"
#   "present.module:callable(old_argument)": "new_argument"     which also covers a field of that name
MOVED = {
    "capi.clusters:TOPOLOGY_NAME_LABELS": "capi.scalables:TOPOLOGY_NAME_LABELS",
    "capi.observations": "capi.state",
    "capi.shared_max": "capi.annotations",
    "catalogues.registry": "catalogues.refresh",
    "cli.duration": "cli.source",
    "cli.limits": "cli.groups",
    "cli.limits:print_limits": "cli.explanation:print_limits",
    "cli.signals": "cli.serve",
    "cli.verdicts:print_rows(around)": "objects",
    "cli.verdicts:print_verdicts(around)": "objects",
    "cli.verdicts_json": "cli.verdicts",
    "cli.workflow": "cli.check",
    "clouds.aws.pool_zones": "clouds.aws.subnets",
    "clouds.aws.pool_zones:place": "clouds.aws.subnets:place_pool",
    "clouds.contract:Inputs.refuse": "mark_unlaunchable",
    "clouds.refusals": "clouds.registry",
    "clouds.refusals:reach": "clouds.registry:classify_refusal",
    "clouds.variants": "clouds.contract",
    "clouds.variants:BY_TEMPLATE_KIND": "clouds.registry:variants_by_kind()",
    "clouds.zone_names": "topology.mistakes",
    "compare.outline": "compare.differences",
    "compare.switch": "compare.in_tree",
    "fit.candidates:candidates(around)": "objects",
    "fit.demands:demands_of(around)": "objects",
    "fit.judge:Column.refusals": "mismatches",
    "fit.judge:Verdict(handicaps)": "growth_penalties",
    "fit.pods:plain_kind": "kube.objects:plain_kind",
    "fit.surroundings": "fit.workload_objects",
    "fit.surroundings:Surroundings": "fit.workload_objects:WorkloadObjects",
    "fit.volumes:volume_rules(around)": "objects",
    "fit.words": "model.words",
    "fleet.balancing": "fleet.checks.report",
    "fleet.caps": "fleet.caps.cap",
    "fleet.caps.addresses:promised_addresses(survey)": "state",
    "fleet.caps.refusals:Refusals(surveys)": "states",
    "fleet.caps.refusals:Refusals.capping(survey)": "state",
    "fleet.caps.registry:own_caps(survey)": "state",
    "fleet.caps:cap_findings": "fleet.checks.growth:cap_findings",
    "fleet.caps:own_caps": "fleet.caps.registry:own_caps",
    "fleet.checks": "fleet.checks.group",
    "fleet.checks.group:check_group(survey)": "state",
    "fleet.checks.sizes:check_unknowns(survey)": "state",
    "fleet.checks:check_topology_entry": "fleet.checks.replicas:check_topology_entry",
    "fleet.checks:topology_entry": "fleet.state:topology_entry",
    "fleet.eligibility": "fleet.rules",
    "fleet.failures": "fleet.launches",
    "fleet.group": "fleet.node_group",
    "fleet.group:promised_addresses": "fleet.caps.addresses:promised_addresses",
    "fleet.instances": "fleet.members",
    "fleet.mistakes": "fleet.checks.annotations",
    "fleet.node_group:Neighbours(witness)": "observed_node",
    "fleet.node_group:NodeGroup(survey)": "state",
    "fleet.node_group:NodeGroup.states": "status",
    "fleet.node_group:assemble(survey)": "state",
    "fleet.pool_copies": "spread.pool_copies",
    "fleet.pool_plan": "spread.pool_plan",
    "fleet.pool_plan:Wishes": "spread.pool_plan:SplitOptions",
    "fleet.refusals": "fleet.caps.refusals",
    "fleet.report": "fleet.checks.report",
    "fleet.sets": "fleet.rules",
    "fleet.sets:PLACE": "fleet.rules:SHARED_MAX_PLACE",
    "fleet.siblings": "fleet.observed_nodes",
    "fleet.split": "spread.split",
    "fleet.split_advice": "spread.split",
    "fleet.split_advice:how_to_prefer_spot": "spread.pool_copies:how_to_prefer_spot",
    "fleet.state:GroupState(witnesses)": "observed_nodes",
    "fleet.state:topology_entry(survey)": "state",
    "fleet.survey": "fleet.state",
    "fleet.survey:LeftOut": "fleet.rules:LeftOut",
    "fleet.survey:Survey": "fleet.state:GroupState",
    "fleet.survey:survey": "fleet.state:read_state",
    "fleet.unknowns": "fleet.checks.sizes",
    "fleet.witnesses": "fleet.observed_nodes",
    "fleet.witnesses:Witnesses": "fleet.observed_nodes:ObservedNodes",
    "fleet.witnesses:read_witnesses": "fleet.observed_nodes:read_observed_nodes",
    "fleet.zonal_copies": "spread.zonal_copies",
    "kube.file_search": "kube.manifests",
    "kube.json_documents": "kube.yaml_documents",
    "model.backoff": "model.supervisor",
    "model.errors:RefusedError": "model.errors:RejectedError",
    "model.machine_type": "model.machine",
    "predict.carry_over:updated_resources(witnessed)": "observed",
    "predict.recall": "predict.learning",
    "predict.resources": "predict.template",
    "predict.template:Witness": "predict.template:ObservedNode",
    "predict.template:machine_resources(witness)": "observed_node",
    "rpc.metrics:Metrics(keeper)": "cache",
    "rpc.service:Service(keeper)": "cache",
    "rpc.socket_file": "rpc.address",
    "rpc.unread": "rpc.server",
    "sandbox.controllers.loop": "sandbox.controllers.simulation",
    "sandbox.controllers.ranking": "sandbox.controllers.sets",
    "sandbox.examples": "sandbox.tour",
    "sandbox.examples:load": "sandbox.tour:load_example",
    "sandbox.pending_pod": "sandbox.tour",
    "sandbox.sold_out": "sandbox.tour",
    "scaling.annotation_writer:AnnotationWriter(keeper)": "cache",
    "scaling.annotation_writer:save_before_removal(keeper)": "cache",
    "scaling.conditions": "scaling.live",
    "scaling.finisher:Finisher(keeper)": "cache",
    "scaling.journal:Journal.refused": "rejected",
    "scaling.limits": "scaling.writable",
    "scaling.live:ApiWriter(keeper)": "cache",
    "scaling.live:Live": "scaling.live:ApiWriter",
    "scaling.live_reads:ApiReader(keeper)": "cache",
    "scaling.live_reads:ApiReader.known": "cache",
    "scaling.live_reads:Known": "scaling.live_reads:CachedObjects",
    "scaling.live_reads:LiveReads": "scaling.live_reads:ApiReader",
    "scaling.live_reads:sound": "scaling.live_reads:decoded_value",
    "scaling.memory:Memory": "scaling.annotation_writer:AnnotationWriter",
    "scaling.refusal_memory": "scaling.annotation_writer",
    "scaling.refusal_memory:RefusalMemory": "scaling.annotation_writer:AnnotationWriter",
    "scaling.release": "scaling.removal",
    "scaling.reservation:Reservation(keeper)": "cache",
    "scaling.reservation:Reservation(known)": "cached",
    "scaling.scaler:Scaler(keeper)": "cache",
    "scaling.standing": "scaling.writable",
    "scaling.standing:Standing": "scaling.writable:WritableGroup",
    "scaling.standing:read_standing": "scaling.writable:read_writable",
    "scaling.work": "scaling.finisher",
    "scaling.writable:check_can_shrink(known)": "cached",
    "scaling.writable:check_caps(known)": "cached",
    "scaling.writable:read_writable(known)": "cached",
    "scaling.writers:Writers(keeper)": "cache",
    "sources.pods:PodInputs(around)": "objects",
    "spread.pool_copies:Pool(wishes)": "options",
    "spread.pool_copies:variants_for(wishes)": "options",
    "spread.pool_plan:plan_pool(wishes)": "options",
    "spread.pool_plan:variant_name(wishes)": "options",
    "spread.split:Request(wishes)": "options",
    "sync.aws_calls": "sync.aws",
    "sync.keeper": "sync.cache",
    "sync.keeper:Keeper": "sync.cache:FleetCache",
    "sync.once": "sources.snapshot",
    "sync.pods": "sources.pods",
    "sync.pods:Question": "sources.pods:PodInputs",
    "sync.proposals": "sources.proposals",
    "sync.publisher": "sync.cache",
    "topology.expansion:reference_to(made)": "expanded",
    "topology.made": "topology.objects",
    "topology.made:Made": "topology.objects:ExpandedObject",
    "topology.mistakes:mistyped_selectors": "topology.validation:check_class",
    "topology.patches:Patcher.patch(made)": "expanded",
    "topology.template_functions:known": "topology.template_functions:require_value",
    "topology.versions": "topology.template_functions",
    "topology.zones": "topology.mistakes",
}
_PACKAGE = "provider."
_MODULES = {_PACKAGE + key.partition(":")[0] for key in MOVED}


class Finder:
    """Imports the modules that the table names: one that is gone as an empty module, and each with its old names."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name not in _MODULES:
            return None
        spec = PathFinder.find_spec(name, path) or ModuleSpec(name, None)
        spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__.removeprefix(_PACKAGE)
        if self._loader:
            self._loader.exec_module(module)
        vars(module)["__getattr__"] = partial(_find, name)
        for key, new in MOVED.items():
            holder, _, member = key.partition(":")
            path, _, argument = member.removesuffix(")").partition("(")
            if holder == name and argument:
                _accept_argument(module, path, argument, new)
            elif holder == name and "." in path:
                owner, _, attribute = path.partition(".")
                _alias(getattr(module, owner), attribute, new)


def _find(module: str, name: str) -> Any:
    target = MOVED.get(f"{module}:{name}") or (module in MOVED and f"{MOVED[module]}:{name}")
    if not target or name.startswith("_"):
        raise AttributeError(f"module {_PACKAGE + module!r} has no attribute {name!r}")
    new_module, _, new_name = target.partition(":")
    found = getattr(import_module(_PACKAGE + new_module), new_name.removesuffix("()"))
    if new_name.endswith("()"):
        return found()
    return _STRUCTS.get(found, found) if isinstance(found, type) else found


def _accept_argument(module: ModuleType, path: str, old: str, new: str) -> None:
    *owners, name = path.split(".")
    owner: Any = attrgetter(owners[0])(module) if owners else module
    found = getattr(owner, name)
    if isinstance(found, type):
        if hasattr(found, new):
            _alias(found, old, new)
        if hasattr(found, "__struct_fields__"):
            members = {"struct": found, "build": _translating(_STRUCTS.get(found, found), old, new)}
            _STRUCTS[found] = _OldStruct(name, (), members)
            return
        owner, name = found, "__new__" if issubclass(found, tuple) else "__init__"
    setattr(owner, name, _translating(getattr(owner, name), old, new))


def _alias(owner: type, old: str, new: str) -> None:
    method = getattr(owner, new, None)
    attribute = property(attrgetter(new), lambda self, value: setattr(self, new, value))
    setattr(owner, old, method if callable(method) else attribute)


def _translating(function: Callable[..., Any], old: str, new: str) -> Callable[..., Any]:
    @wraps(function, updated=())
    def call(*arguments: Any, **keywords: Any) -> Any:
        if old in keywords:
            keywords[new] = keywords.pop(old)
        return function(*arguments, **keywords)

    return call


class _OldStruct(type):
    """Stands for a msgspec struct under its old name, since a struct's own constructor cannot be wrapped."""

    struct: type
    build: Callable[..., Any]

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        return cls.build(*arguments, **keywords)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, cls.struct)

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.struct, name)


_STRUCTS: dict[type, _OldStruct] = {}


def install() -> None:
    sys.meta_path.insert(0, Finder())
