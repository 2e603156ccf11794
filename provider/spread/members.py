"""The members of one group that has the `spread` annotation: their names, their objects and their checks.

The names are a released format, since another name would replace every node of a member.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

import msgspec

from provider.capi.annotations import (
    ACCEPT,
    RENDERED,
    SHARED_MAX,
    SPREAD,
    SPREAD_OF,
    VACATE,
    Bounds,
    Rendered,
    SharedMax,
    bounds_keys,
)
from provider.capi.references import Reference
from provider.capi.resources import digest, resource_kind
from provider.capi.scalables import POOL
from provider.fleet.node_group import NodeGroup
from provider.kube.manifests import Manifest
from provider.model.errors import InputError
from provider.model.findings import Code, Severity
from provider.model.labels import comma_separated
from provider.spread import zonal_copies
from provider.spread.annotation import CLASS_KEYS, Choices, Member, list_members, read_spread
from provider.spread.entries import EntryCopier, first_miss
from provider.spread.pool_copies import Original, ReadManifest, machine_spec, type_and_market, variants_for
from provider.spread.pool_plan import ON_DEMAND, SPOT, Offer, SplitOptions, check_can_be_placed, choose_zones, share_min
from provider.spread.zonal_copies import NAME_LENGTH, Part

_SHORTEST_NAME = 24
_HASH_LENGTH = 10
_ARGO_OPTIONS = "argocd.argoproj.io/sync-options"
_KEPT = {
    "helm.sh/resource-policy": "keep",
    "argocd.argoproj.io/compare-options": "IgnoreExtraneous",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
}
_UNUSABLE_ZONE = (
    *(Code.INVALID_ZONE, Code.NO_USABLE_SUBNET, Code.POD_SUBNETS_ONLY),
    *(Code.ZONE_SUBNET_CONFLICT, Code.FAILURE_DOMAIN_CONFLICT),
)


def member_name(group: str, member: Member, cluster: str = "") -> str:
    """GROUP-TYPE-ZONE-MARKET. Where that is too long, a hash stands for what is cut, and the market stays last.

    `cluster` is for a topology entry. Cluster API names its group CLUSTER-ENTRY-xxxxx and cuts that to 63 characters,
    which would lose the market that the priority expander looks for.
    """
    offer = member.offer
    parts = [group, "" if member.fallback else offer.instance_type, offer.zone]
    limit = max(NAME_LENGTH - len(f"{cluster}--xxxxx"), _SHORTEST_NAME) if cluster else NAME_LENGTH
    name = _joined(*parts, offer.market)
    return name if len(name) <= limit else _ending_in(name, f"{digest(parts)[:6]}-{offer.market}", limit)


def template_name(group: str, template: Manifest, offer: Offer | None = None) -> str:
    """Only the spec is hashed, so a change of the template's own metadata or apiVersion replaces no Machine."""
    stem = _joined(group, offer.instance_type, offer.market) if offer else _joined(group)
    return _ending_in(stem, digest([group, template["kind"], template["spec"]])[:_HASH_LENGTH], NAME_LENGTH)


def _joined(*parts: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", "-".join(parts).lower()).strip("-")


def _ending_in(stem: str, end: str, limit: int) -> str:
    return f"{stem[: limit - len(end) - 1].rstrip('-')}-{end}"


def vacated(group: Manifest, api_group: str) -> Manifest:
    """Returns a vacated copy. Its max and `replicas` stay, since Cluster API would cut it down to a lower max."""
    metadata = group.get("metadata", {})
    annotations = metadata.get("annotations", {}) | {bounds_keys(api_group)[0]: "0", VACATE: "true"}
    return group | {"metadata": metadata | {"annotations": annotations}}


class Members:
    def __init__(self, group: NodeGroup, name: str, written: Manifest, read: ReadManifest, cluster: str = "") -> None:
        """`written` is the group's manifest or its topology entry. `cluster` is given only for an entry."""
        self.spread = read_spread(written["metadata"]["annotations"][SPREAD])
        self.notes: list[str] = []
        self._written, self._read, self._state = written, read, group.state
        self._copier: EntryCopier | None = None
        if SPREAD_OF in written["metadata"]["annotations"]:
            raise InputError(f"{name} is a member of another group; put the annotation on that one")
        references = self._state.group.template
        machine = self._object(references.infrastructure)
        self._bootstrap = self._object(references.bootstrap) if references.bootstrap and not cluster else None
        for finding in group.findings:
            if finding.code in (Code.MISSING_TEMPLATE, Code.BAD_OBJECT):
                raise InputError(finding.message)
        self.original = Original(group, name, machine)
        self._read_limits()
        members = list_members(self.spread, self._defaults())
        lows = share_min([member.offer for member in members if not member.retired], self._rendered.min)
        self.parts: dict[Member, Part] = {}
        for member in members:
            bounds = Bounds(0 if member.retired else lows[member.offer], self._state.bounds.max)
            self.parts[member] = Part(member_name(name, member, cluster), member.offer.zone, bounds)
        if len({part.name for part in self.parts.values()}) < len(self.parts):
            raise InputError("two of the types or zones differ only in case or punctuation; list each once")

    def _object(self, reference: Reference | None) -> Manifest:
        if reference is None:
            raise InputError("the group has no infrastructureRef")
        namespace = self._state.group.id.namespace
        try:
            return self._read(resource_kind(reference), namespace, reference.name)
        except KeyError:
            raise InputError(f"{reference} of the namespace {namespace} is not in the files; pass it too") from None

    def _read_limits(self) -> None:
        """Sets the members' shared-max, and the record of an earlier rendering that the original carries."""
        state, name = self._state, self.original.name
        try:
            earlier = msgspec.json.decode(state.group.annotations.get(RENDERED, "{}"), type=Rendered)
        except msgspec.DecodeError:
            earlier = Rendered(version=0)
        if earlier.version != 1 or not 0 <= earlier.min <= state.bounds.max:
            raise InputError(f"{RENDERED} is damaged, or its min is above the max; remove it, and set the min again")
        if SHARED_MAX in state.group.annotations and not state.share:
            raise InputError(f"{SHARED_MAX} is not NAME=N; correct it")
        self._shared = SharedMax(name, state.bounds.max)
        added = not state.share or (earlier.added_shared_max and state.share.set_id.name == name)
        if state.share and not added:
            self._shared = SharedMax(state.share.set_id.name, state.share.max)
            self.notes.append(f"The members stay in the set {self._shared}, which limits their sum.")
        self._rendered = Rendered(min=state.bounds.min or earlier.min, added_shared_max=added)

    def _defaults(self) -> Choices:
        original, listed, placement = self.original, self.spread.listed.zones, self._state.blueprint.launch.placement
        check_can_be_placed(self._state.blueprint.cloud, original.name)
        if not (listed or placement.failure_domains):
            raise InputError(f"zones: the files do not tell which zones {original.name} can use; list them")
        zones = choose_zones(listed, placement, original.name, "zones")
        if wrong := [zone for zone in self.spread.retire.zones if not re.fullmatch(placement.domain_pattern, zone)]:
            raise InputError(f"retire.zones: {wrong[0]!r} is no zone of the region")
        if original.variants and not (original.own_type or self.spread.listed.types):
            raise InputError(f"types: the machine template of {original.name} names no type; list the types")
        return Choices([original.own_type], zones, [SPOT if original.own_spot else ON_DEMAND])

    def _annotated(self, member: Member, manifest: Manifest) -> Manifest:
        manifest["metadata"]["annotations"] |= {SHARED_MAX: str(self._shared), SPREAD_OF: self.original.name}
        return vacated(manifest, self._state.group.api_group) if member.retired else manifest

    def kept_original(self) -> list[Manifest]:
        """The original, if it is to be kept. Only its annotations change, so none of its Machines is replaced."""
        kept = vacated(self._written, self._state.group.api_group)
        rendered = msgspec.json.encode(self._rendered).decode()
        kept["metadata"]["annotations"] |= {SHARED_MAX: str(self._shared), RENDERED: rendered}
        return [kept] if self.spread.keep_original else []

    def objects(self) -> list[tuple[Manifest, Reference | None]]:
        """The templates, then the groups. Each comes with the object that it is a copy of; None means the group."""
        original, references, bootstrap = self.original, self._state.group.template, self._bootstrap
        if given := [key for key, value in zip(CLASS_KEYS, self.spread.class_keys, strict=True) if value]:
            raise InputError(f"{given[0]} is for a topology entry; remove it")
        is_pool = self._state.group.id.kind == POOL
        if not is_pool:
            self._check_provider()
        copies: dict[tuple[str, str], tuple[Manifest, Reference | None]] = {}
        machine_templates: dict[Offer, Manifest] = {}
        groups = []
        config = bootstrap and self._hashed(zonal_copies.renamed(bootstrap, original.name), None)
        for member, part in self.parts.items():
            offer = member.offer
            if is_pool:  # a pool's objects hold its instances and its token, so members cannot share them
                machine = self._marked(original.provider_pool(offer, part))
                config = bootstrap and self._marked(zonal_copies.renamed(bootstrap, part.name))
                group = zonal_copies.pool_for(self._written, part)
                original.drop_outdated(group["metadata"]["annotations"], offer)
            else:
                if (variant := offer._replace(zone="")) not in machine_templates:
                    machine_templates[variant] = self._hashed(original.machine_template(offer, original.name), offer)
                machine = machine_templates[variant]
                group = original.deployment(self._written, offer, part, machine["metadata"]["name"], {}, labelled=True)
            copies[machine["kind"], machine["metadata"]["name"]] = machine, references.infrastructure
            if config:
                copies[config["kind"], config["metadata"]["name"]] = config, references.bootstrap
                settings = group["spec"]["template"]["spec"]["bootstrap"]
                settings["configRef"]["name"] = config["metadata"]["name"]
                settings.pop("dataSecretName", None)
            groups.append((self._annotated(member, group), None))
        self.notes += original.notes([member.offer for member in self.parts])
        if is_pool and machine_spec(original.template).keys() & {"subnets", "subnetIDs"}:
            self.notes.append("The members leave out the pool's subnets, and use those of the cluster in their zone.")
        return [*copies.values(), *groups]

    def _check_provider(self) -> None:
        """Raises if some member has another market or type, and that cannot be set in the provider's template."""
        original = self.original
        for key, options, differs in (
            ("markets", SplitOptions(spot=True), any(m.offer.spot != original.own_spot for m in self.parts)),
            ("types", SplitOptions(), any(m.offer.instance_type != original.own_type for m in self.parts)),
        ):
            try:
                if differs:
                    variants_for(original.name, original.template["kind"], options)
            except InputError as failure:
                raise InputError(f"{key}: {failure}") from None

    def _marked(self, manifest: Manifest) -> Manifest:
        manifest["metadata"].setdefault("annotations", {})[SPREAD_OF] = self.original.name
        return manifest

    def _hashed(self, template: Manifest, offer: Offer | None) -> Manifest:
        """Names a template by its content, and tells GitOps tools not to prune it, since old MachineSets may use it."""
        template["metadata"]["name"] = template_name(self.original.name, template, offer)
        annotations = self._marked(template)["metadata"]["annotations"]
        options = [each for each in comma_separated(str(annotations.get(_ARGO_OPTIONS, ""))) if "Prune=" not in each]
        annotations |= _KEPT | {_ARGO_OPTIONS: ",".join([*options, "Prune=false"])}
        return template

    def entries(self, copier: EntryCopier) -> list[Manifest]:
        self._copier, copier.keys = copier, self.spread.class_keys
        return [self._annotated(member, copier.copy(member.offer, part, {})) for member, part in self.parts.items()]

    @cached_property
    def samples(self) -> dict[Member, str]:
        """The members to build for `check`, with their names. Each other member is like these in every trait.

        Types of one architecture pass or fail together, unless a ClusterClass must take each by its name.
        """
        catalogue, alike = self._state.blueprint.cloud.catalogue, defaultdict[object, list[Member]](list)
        for member in self.parts:
            name, spot, _ = member.offer
            known = catalogue.find(name) if catalogue and not self._copier else None
            hardware = (known.architecture, bool(known.devices)) if known else name
            alike[member.retired, hardware, spot].append(member)
        samples = [members[n % len(members)] for n, members in enumerate(alike.values())]  # in different zones
        by_zone = {member.offer.zone: member for member in (*self.parts, *samples) if not member.retired}
        return {member: self.parts[member].name for member in (*samples, *by_zone.values())}

    def check(self, groups: Mapping[str, NodeGroup]) -> None:
        """`groups` has what the builder made of the samples, by their names."""
        if missing := [member for member, name in self.samples.items() if name not in groups]:
            spot_class = missing[0].offer.spot and self.spread.class_keys.spot_class
            problem = f"the member {self.parts[missing[0]].name} would not be a node group"
            raise InputError(f"spotClass: the ClusterClass has no worker class {spot_class}" if spot_class else problem)
        every = {member.offer: groups[name] for member, name in self.samples.items()}
        in_use = {member.offer: every[member.offer] for member in self.samples if not member.retired}
        if self._copier:
            self._check_class(self._copier, every)
            self._copier.check(in_use, "zones")
        if Code.UNKNOWN_INSTANCE_TYPE not in comma_separated(self._state.group.annotations.get(ACCEPT, "")):
            fix = f". For a type that is newer than the catalogue, add {ACCEPT}: {Code.UNKNOWN_INSTANCE_TYPE}"
            self.original.check_types(in_use, "types", fix)
            self.original.check_types(every, "retire.types", fix)
        self.original.check_image_and_kubelet(in_use, "types")
        for offer, group in in_use.items():
            for finding in group.findings:
                if finding.code in _UNUSABLE_ZONE and finding.severity is Severity.ERROR:
                    raise InputError(f"zones: in {offer.zone}, {finding.message}")

    def _check_class(self, copier: EntryCopier, tried: dict[Offer, NodeGroup]) -> None:
        """Raises, with the fix, if the ClusterClass gives a member another type or market than is meant."""
        keys, original, problems = self.spread.class_keys, self.original, []
        for spot, key, named in (
            (False, "typeVariable", keys.type_variable),
            (True, "spotVariable", keys.spot_variable),
        ):
            if not (offer := first_miss(tried, spot=spot)):
                continue
            instance_type, is_spot = type_and_market(tried[offer])
            market = SPOT if is_spot else ON_DEMAND
            meant, got = (offer.market, market) if spot else (offer.instance_type, instance_type)
            problem = f"{copier.class_name} gives {got or 'no type'} where {meant} is meant"
            if copier.has_external_patch and (named or (spot and keys.spot_class)):
                self.notes.append(f"{key} could not be checked: without its external patch, {problem}.")
            elif spot and keys.spot_class:
                problems.append(f"spotClass: {problem}. The entry's own class must be on demand, and the other spot")
            elif (found := copier.find_variable(offer, spot=spot)) and found != named:
                problems.append(f"{key}: {problem}. Write {key}: {found}")
            elif original.variants and (original.variants.set_spot or not spot):
                variable = named or copier.unused_variable(spot=spot)
                copier.add_variable(variable, spot=spot)
                problems.append(f"{key}: {problem}" + ("" if named else f". Write {key}: {variable}"))
            else:
                problems.append(f"{key}: {problem}, and we know no field for that in a {original.template['kind']}")
        if problems:
            raise InputError(". ".join(problems + copier.how_to_extend_class()))
