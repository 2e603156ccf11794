"""The copies of a MachineDeployment and its machine template for other types and markets."""

from collections.abc import Callable, Sequence

from provider.capi.annotations import CAPACITY, HOURLY_PRICE, OURS, Bounds
from provider.capi.size_annotations import OPENSHIFT_KEYS
from provider.clouds.contract import Variants
from provider.clouds.registry import cloud_for
from provider.fleet.checks.report import balancing_labels
from provider.fleet.fleet import Fleet
from provider.fleet.node_group import NodeGroup
from provider.kube.manifests import Manifest
from provider.model.errors import InputError, ProviderError
from provider.model.findings import Code, Severity
from provider.model.labels import ARCH, DEPRECATED_TWIN, GPU_LABEL, INSTANCE_TYPE, check_label, comma_separated
from provider.model.quantity import accelerators
from provider.spread import zonal_copies
from provider.spread.advice import how_to_prefer_spot
from provider.spread.pool_plan import CAPACITY_TYPE, Offer, SplitOptions, list_offers, plan_pool, variant_name

Preview = Callable[[Sequence[Manifest]], Fleet]
"""Builds the groups that these manifests would make, beside the objects that there are."""

_ANNOTATIONS_OF_A_TYPE = (*(CAPACITY + name for name in ("cpu", "memory", "gpu-count", "gpu-type")), *OPENSHIFT_KEYS)
_LABELS_OF_A_TYPE = (INSTANCE_TYPE, ARCH, DEPRECATED_TWIN[INSTANCE_TYPE], DEPRECATED_TWIN[ARCH], GPU_LABEL)
_LABELS_OF_A_MARKET = (CAPACITY_TYPE, "cluster.x-k8s.io/interruptible")
_MAY_BE_OF_A_TYPE = (CAPACITY + "maxPods", OURS + "resources")


def variants_for(name: str, template_kind: str, options: SplitOptions) -> Variants:
    """Raises where the provider does not allow these wishes."""
    variants = cloud_for(template_kind).variants
    if (options.spot or options.on_demand_fallback) and not (variants and variants.set_spot):
        raise InputError(f"spot works on AWS, Azure and GCP, and {name} uses a {template_kind}")
    if not variants:
        raise InputError(f"{name} uses a {template_kind}, which names no instance type that we can set")
    return variants


class Pool:
    def __init__(
        self, group: NodeGroup, deployment: Manifest, template: Manifest, options: SplitOptions, extra: dict[str, str]
    ) -> None:
        """`extra` is annotated on each new group."""
        self.advice: list[str] = []
        self._group, self._deployment, self._template, self._options = group, deployment, template, options
        self._extra = extra
        self._name = group.state.group.id.name
        hardware = group.state.blueprint.launch.hardware
        self._own_type = hardware.labels[INSTANCE_TYPE].value if INSTANCE_TYPE in hardware.labels else ""
        self._own_spot = hardware.spot
        self._variants = variants_for(self._name, template["kind"], options)

    def write(self, zones: Sequence[str], preview: Preview) -> list[Manifest]:
        """The machine templates, then the groups."""
        options, types = self._options, self._types()
        spot = options.spot or self._own_spot
        tried = self._try(list_offers(types, zones, spot=spot, fallback=False, not_offered=()), preview)
        self._check_architecture(tried)
        self._check_kubelet_labels(tried)
        not_offered = [(name, zone) for (name, _, zone), group in tried.items() if _has(group, Code.TYPE_NOT_OFFERED)]
        self.advice += (f"{zone} does not offer {name}, so no group has that pair." for name, zone in not_offered)
        offers = list_offers(types, zones, spot=spot, fallback=options.on_demand_fallback, not_offered=not_offered)
        if not offers:
            raise ProviderError(f"none of {', '.join(zones)} offers {' or '.join(types)}; name other types")
        documents = self._documents(offers, plan_pool(self._name, offers, self._group.state.bounds, options))
        self._advise(offers, [group for offer, group in tried.items() if offer in offers])
        return documents

    def _types(self) -> Sequence[str]:
        for name in self._options.instance_types:
            try:
                check_label(INSTANCE_TYPE, name)
            except ValueError:
                raise InputError(f"--instance-types: {name[:100]!r} is not the name of a type") from None
        return self._options.instance_types or [self._own_type]

    def _try(self, offers: Sequence[Offer], preview: Preview) -> dict[Offer, NodeGroup]:
        """What the builder makes of each, so that the cloud's and the catalogues' word is the same as in `check`."""
        parts = plan_pool(self._name, offers, Bounds(0, 1), self._options._replace(shared_max=1))
        fleet, original = preview(self._documents(offers, parts)), self._group.state.group.id
        ids = (str(original._replace(name=part.name)) for part in parts)
        tried = dict(zip(offers, map(fleet.group, ids), strict=True))
        for (name, _, _), group in tried.items():
            if name != self._own_type and _has(group, Code.UNKNOWN_INSTANCE_TYPE):
                catalogue = group.state.blueprint.cloud.catalogue
                nearest = f"; the nearest known one is {catalogue.nearest(name)}" if catalogue else ""
                raise InputError(f"--instance-types: {name} is not a known type{nearest}")
        return tried

    def _check_architecture(self, tried: dict[Offer, NodeGroup]) -> None:
        by_architecture = {group.template.label(ARCH): offer.instance_type for offer, group in tried.items()}
        if len(by_architecture) > 1:
            mix = " and ".join(f"{name} is {architecture}" for architecture, name in by_architecture.items())
            raise InputError(f"{mix}. A mix of architectures needs two images; split a group of each")
        ((architecture, name),), own = by_architecture.items(), self._group.template.label(ARCH)
        if architecture != own and not self._variants.image_follows_type(self._template["spec"]["template"]["spec"]):
            raise InputError(
                f"{name} is {architecture}, and the image of {self._name} is for {own}. Another architecture needs "
                "another image; split a group that has one"
            )

    def _check_kubelet_labels(self, tried: dict[Offer, NodeGroup]) -> None:
        """All the groups share the original's bootstrap template."""
        labels = self._group.state.blueprint.kubelet.labels
        others = {name: group for (name, _, _), group in tried.items() if name != self._own_type}
        for name, group in others.items() if GPU_LABEL in labels else ():
            if group.template.has_size and not accelerators(group.template.capacity):
                raise InputError(
                    f"{name} has no GPU, but the kubelet of {self._name} sets the label {GPU_LABEL}, so the "
                    "autoscaler would never count its nodes as ready; leave that type out"
                )
        if others and (kept := [key for key in (INSTANCE_TYPE, GPU_LABEL) if key in labels]):
            self.advice.append(f"The kubelet sets {' and '.join(kept)} as for {self._name}, whatever the type.")

    def _documents(self, offers: Sequence[Offer], parts: Sequence[zonal_copies.Part]) -> list[Manifest]:
        templates = {variant: self._machine_template(variant) for variant in (o._replace(zone="") for o in offers)}
        groups = [
            self._copy(offer, part, templates[offer._replace(zone="")]["metadata"]["name"])
            for offer, part in zip(offers, parts, strict=True)
        ]
        return [*templates.values(), *groups]

    def _machine_template(self, variant: Offer) -> Manifest:
        pinned_by = self._group.state.blueprint.launch.placement.pinned_by
        name = variant_name(self._name, variant, self._options)
        template = zonal_copies.unpinned_template(self._template, pinned_by, name)
        spec = template["spec"]["template"]["spec"]
        if variant.instance_type != self._own_type:
            self._variants.set_type(spec, variant.instance_type)
        if variant.spot != self._own_spot and self._variants.set_spot:
            self._variants.set_spot(spec, variant.spot)
        return template

    def _copy(self, offer: Offer, part: zonal_copies.Part, machine_template: str) -> Manifest:
        """Without what was written by hand for the original's type or market."""
        group = zonal_copies.deployment_for(self._deployment, part, machine_template, self._extra)
        annotations = group["metadata"]["annotations"]
        other_type, other_market = offer.instance_type != self._own_type, offer.spot != self._own_spot
        for key in (*_ANNOTATIONS_OF_A_TYPE * other_type, *(HOURLY_PRICE,) * (other_type or other_market)):
            annotations.pop(key, None)
        wrong = (*_LABELS_OF_A_TYPE * other_type, *_LABELS_OF_A_MARKET * other_market)
        labels = comma_separated(annotations.pop(CAPACITY + "labels", ""))
        if kept := [label for label in labels if label.partition("=")[0].strip() not in wrong]:
            annotations[CAPACITY + "labels"] = ",".join(kept)
        if self._own_spot or self._options.spot or self._options.on_demand_fallback:
            group["spec"]["template"]["metadata"]["labels"][CAPACITY_TYPE] = offer.market
            group["spec"]["selector"]["matchLabels"].pop(CAPACITY_TYPE, None)
        return group

    def _advise(self, offers: Sequence[Offer], groups: list[NodeGroup]) -> None:
        written, name = self._group.state.group.annotations, self._name
        if others := [offer for offer in offers if offer.instance_type != self._own_type]:
            if dropped := [key for key in (*_ANNOTATIONS_OF_A_TYPE, HOURLY_PRICE) if key in written]:
                self.advice.append(f"Groups of another type than that of {name} do not get {', '.join(dropped)}.")
            if copied := [key for key in _MAY_BE_OF_A_TYPE if key in written]:
                self.advice.append(f"Every group gets {' and '.join(copied)}; see that the value suits each type.")
            if tied := self._variants.tied_in(self._machine_template(others[0])["spec"]["template"]["spec"]):
                self.advice.append(f"The machine templates keep {' and '.join(tied)}; see that each type allows it.")
        if pinned_by := self._group.state.blueprint.launch.placement.pinned_by:
            self.advice.append(f"The machine templates leave out {pinned_by[0]}, which would tie them to one place.")
        faults = {f.code: (g, f) for g in reversed(groups) for f in g.findings if f.severity is not Severity.INFO}
        self.advice += (f"{f.severity}: {g.state.group.id.name}: {f.message}." for g, f in faults.values())
        if any(offer.spot for offer in offers) and (self._options.spot or self._options.on_demand_fallback):
            self.advice += how_to_prefer_spot(balancing_labels(groups))
        elif self._options.on_demand_fallback:
            self.advice.append(f"{name} is on demand already, so its groups need no fallback. Add --spot for a pool.")


def _has(group: NodeGroup, code: Code) -> bool:
    return any(finding.code is code for finding in group.findings)
