"""Copies of a group and its machine template for other types and markets, and the checks that they can launch."""

from collections.abc import Callable, Sequence
from typing import Any

from provider.capi.annotations import CAPACITY, HOURLY_PRICE, OURS, Bounds
from provider.capi.size_annotations import OPENSHIFT_KEYS
from provider.clouds.contract import PoolCopy, Spec, Variants, drop_fields
from provider.clouds.registry import cloud_for, variants_by_kind
from provider.fleet.checks.report import balancing_labels
from provider.fleet.fleet import Fleet
from provider.fleet.node_group import NodeGroup
from provider.kube.manifests import Manifest
from provider.kube.objects import Kind
from provider.model.errors import InputError, ProviderError
from provider.model.findings import Code, Severity
from provider.model.labels import ARCH, DEPRECATED_TWIN, GPU_LABEL, INSTANCE_TYPE, check_label, comma_separated
from provider.model.quantity import accelerators
from provider.spread import zonal_copies
from provider.spread.pool_plan import (
    CAPACITY_TYPE,
    ON_DEMAND,
    SPOT,
    Offer,
    SplitOptions,
    list_offers,
    plan_pool,
    variant_name,
)
from provider.spread.zonal_copies import Part

Preview = Callable[[Sequence[Manifest]], Fleet]
"""Builds the groups that these manifests would make, beside the existing objects."""
ReadManifest = Callable[[Kind[Any], str, str], Manifest]

_ANNOTATIONS_OF_A_TYPE = (*(CAPACITY + name for name in ("cpu", "memory", "gpu-count", "gpu-type")), *OPENSHIFT_KEYS)
_LABELS_OF_A_TYPE = (INSTANCE_TYPE, ARCH, DEPRECATED_TWIN[INSTANCE_TYPE], DEPRECATED_TWIN[ARCH], GPU_LABEL)
_LABELS_OF_A_MARKET = (CAPACITY_TYPE, "cluster.x-k8s.io/interruptible")
_MAY_BE_OF_A_TYPE = (CAPACITY + "maxPods", OURS + "resources")


def variants_for(name: str, template_kind: str, options: SplitOptions) -> Variants:
    """Raises InputError if the provider does not allow these options."""
    variants = cloud_for(template_kind).variants
    if (options.spot or options.on_demand_fallback) and not (variants and variants.set_spot):
        raise InputError(f"spot works on AWS, Azure and GCP, and {name} uses a {template_kind}")
    if not variants:
        raise InputError(f"{name} uses a {template_kind}, which names no instance type that we can set")
    return variants


def check_type_name(name: str, key: str) -> None:
    """`key` is the flag or key that named the type."""
    try:
        check_label(INSTANCE_TYPE, name)
    except ValueError:
        raise InputError(f"{key}: {name[:100]!r} is not the name of a type") from None


def type_and_market(group: NodeGroup) -> tuple[str, bool]:
    """The type is empty if the template names none. The market is True for spot."""
    hardware = group.state.blueprint.launch.hardware
    return hardware.labels[INSTANCE_TYPE].value if INSTANCE_TYPE in hardware.labels else "", hardware.spot


def machine_spec(template: Manifest) -> Spec:
    """The fields that describe the machine, which a template nests and a provider's pool does not."""
    path = ["spec", "template", "spec"] if template["kind"].endswith("Template") else ["spec"]
    spec: Any = template
    for key in path:
        if not isinstance(spec := spec.get(key), dict):
            raise InputError(f"{template['kind']}/{template['metadata']['name']} has no {'.'.join(path)}; add it")
    return spec  # type: ignore[no-any-return]


class Original:
    """A group that is being copied. `template` is its machine template, or its provider's pool."""

    def __init__(self, group: NodeGroup, name: str, template: Manifest) -> None:
        self.group, self.name, self.template = group, name, template
        self.own_type, self.own_spot = type_and_market(group)
        self.variants = group.state.blueprint.cloud.variants
        self._pinned_by = group.state.blueprint.launch.placement.pinned_by

    def machine_template(self, offer: Offer, name: str) -> Manifest:
        template = zonal_copies.unpinned_template(self.template, self._pinned_by, name)
        if self.variants and (offer.instance_type, offer.spot) != (self.own_type, self.own_spot):
            machine_spec(self.template)  # so that an error names the user's object
            try:
                if offer.instance_type != self.own_type:
                    self.variants.set_type(machine_spec(template), offer.instance_type)
                if offer.spot != self.own_spot and self.variants.set_spot:
                    self.variants.set_spot(machine_spec(template), offer.spot)
            except ValueError as failure:
                raise self._cannot_copy(failure) from None
        return template

    def provider_pool(self, offer: Offer, part: Part) -> Manifest:
        if not (self.variants and self.variants.place_pool):
            kinds = ", ".join(kind for kind, variants in variants_by_kind().items() if variants.place_pool)
            raise self._cannot_copy(f"a pool's name, zone and type can be set only in {kinds}")
        machine_spec(self.template)  # so that an error names the user's object
        pool = self.machine_template(offer, part.name)
        drop_fields(pool["spec"], "providerID", "providerIDList")
        try:
            self.variants.place_pool(pool["spec"], PoolCopy(part.name, part.zone, part.bounds.max))
        except ValueError as failure:
            raise self._cannot_copy(failure) from None
        return pool

    def _cannot_copy(self, why: object) -> InputError:
        return InputError(f"{self.template['kind']}/{self.template['metadata']['name']} cannot be copied: {why}")

    def drop_outdated(self, annotations: dict[str, str], offer: Offer) -> None:
        """Removes what was written by hand for the original's type or market."""
        outdated: list[str] = []
        if offer.instance_type != self.own_type:
            outdated += (*_ANNOTATIONS_OF_A_TYPE, *_LABELS_OF_A_TYPE, HOURLY_PRICE)
        if offer.spot != self.own_spot:
            outdated += (*_LABELS_OF_A_MARKET, HOURLY_PRICE)
        drop_fields(annotations, *outdated)
        labels = comma_separated(annotations.pop(CAPACITY + "labels", ""))
        if kept := [label for label in labels if label.partition("=")[0].strip() not in outdated]:
            annotations[CAPACITY + "labels"] = ",".join(kept)

    def check_types(self, tried: dict[Offer, NodeGroup], key: str, fix: str = "") -> None:
        """`tried` has the group that each offer makes. `key` is the flag or key that named the types."""
        for (name, _, _), group in tried.items():
            if name != self.own_type and _has(group, Code.UNKNOWN_INSTANCE_TYPE):
                catalogue = group.state.blueprint.cloud.catalogue
                nearest = f"; the nearest known one is {catalogue.nearest(name)}" if catalogue else ""
                raise InputError(f"{key}: {name} is not a known type{nearest}{fix}")

    def check_image_and_kubelet(self, tried: dict[Offer, NodeGroup], key: str) -> None:
        """Raises for a type that does not suit the original's image or bootstrap settings, which all copies keep."""
        by_architecture = {group.template.label(ARCH): offer.instance_type for offer, group in tried.items()}
        if len(by_architecture) > 1:
            mix = " and ".join(f"{name} is {architecture}" for architecture, name in by_architecture.items())
            raise InputError(f"{key}: {mix}. A mix of architectures needs two images; start from a group of each")
        architecture, name = by_architecture.popitem()
        own = self.group.template.label(ARCH)
        if architecture != own and not (
            self.variants and self.variants.image_follows_type(machine_spec(self.template))
        ):
            raise InputError(
                f"{key}: {name} is {architecture}, and the image of {self.name} is for {own}. Another architecture "
                "needs another image; start from a group whose own type and image are of that architecture"
            )
        if GPU_LABEL not in self.group.state.blueprint.kubelet.labels:
            return
        for (name, _, _), group in tried.items():
            if name != self.own_type and group.template.has_size and not accelerators(group.template.capacity):
                raise InputError(
                    f"{key}: {name} has no GPU, but the kubelet of {self.name} sets the label {GPU_LABEL}, so the "
                    "autoscaler would never count its nodes as ready; leave that type out"
                )

    def notes(self, offers: Sequence[Offer]) -> list[str]:
        """What the copies lose, and what they keep although it may not suit them."""
        state, name, notes = self.group.state, self.name, []
        if others := [offer for offer in offers if offer.instance_type != self.own_type]:
            if kept := [key for key in (INSTANCE_TYPE, GPU_LABEL) if key in state.blueprint.kubelet.labels]:
                notes.append(f"The kubelet sets {' and '.join(kept)} as for {name}, whatever the type.")
            if dropped := [key for key in (*_ANNOTATIONS_OF_A_TYPE, HOURLY_PRICE) if key in state.group.annotations]:
                notes.append(f"Groups of another type than that of {name} do not get {', '.join(dropped)}.")
            if copied := [key for key in _MAY_BE_OF_A_TYPE if key in state.group.annotations]:
                notes.append(f"Every group gets {' and '.join(copied)}; see that the value suits each type.")
            if self.variants and (tied := self.variants.tied_in(machine_spec(self.machine_template(others[0], name)))):
                notes.append(f"The machine templates keep {' and '.join(tied)}; see that each type allows it.")
        if self._pinned_by:
            notes.append(f"The machine templates leave out {self._pinned_by[0]}, which would tie them to one place.")
        return notes

    def deployment(
        self, manifest: Manifest, offer: Offer, part: Part, template: str, extra: dict[str, str], *, labelled: bool
    ) -> Manifest:
        """With `labelled`, its Machines get the label of their market."""
        group = zonal_copies.deployment_for(manifest, part, template, extra)
        self.drop_outdated(group["metadata"]["annotations"], offer)
        if labelled:
            group["spec"]["template"]["metadata"]["labels"][CAPACITY_TYPE] = offer.market
            group["spec"]["selector"]["matchLabels"].pop(CAPACITY_TYPE, None)
        return group

    def plan_split(
        self, options: SplitOptions, zones: Sequence[str], try_out: Callable[[list[Offer]], dict[Offer, NodeGroup]]
    ) -> tuple[dict[Offer, Part], list[str]]:
        """The groups that the flags of `split` ask for, and the advice. `try_out` builds the group of each offer."""
        for name in options.instance_types:
            check_type_name(name, "--instance-types")
        types, spot = options.instance_types or [self.own_type], options.spot or self.own_spot
        tried = try_out(list_offers(types, zones, spot=spot, fallback=options.on_demand_fallback, not_offered=()))
        self.check_types(tried, "--instance-types")
        self.check_image_and_kubelet(tried, "--instance-types")
        not_offered = {(name, zone): None for (name, _, zone), g in tried.items() if _has(g, Code.TYPE_NOT_OFFERED)}
        advice = [f"{zone} does not offer {name}, so no group has that pair." for name, zone in not_offered]
        offers = list_offers(types, zones, spot=spot, fallback=options.on_demand_fallback, not_offered=not_offered)
        if not offers:
            raise ProviderError(f"none of {', '.join(zones)} offers {' or '.join(types)}; name other types")
        parts = plan_pool(self.name, offers, self.group.state.bounds, options)

        advice += self.notes(offers)
        groups = [group for offer, group in tried.items() if offer in offers]
        faults = {f.code: (g, f) for g in reversed(groups) for f in g.findings if f.severity is not Severity.INFO}
        advice += (f"{f.severity}: {g.state.group.id.name}: {f.message}." for g, f in faults.values())
        if spot and (options.spot or options.on_demand_fallback):
            advice += how_to_prefer_spot(balancing_labels(groups))
        elif options.on_demand_fallback:
            advice.append(f"{self.name} is on demand already, so its groups need no fallback. Add --spot for a pool.")
        return dict(zip(offers, parts, strict=True)), advice


class Pool:
    """What `split` writes for a MachineDeployment and flags that change its machine template."""

    def __init__(
        self, group: NodeGroup, deployment: Manifest, template: Manifest, options: SplitOptions, extra: dict[str, str]
    ) -> None:
        """`extra` holds annotations for each new group."""
        self.advice: list[str] = []
        self._original = Original(group, group.state.group.id.name, template)
        self._deployment, self._options, self._extra = deployment, options, extra
        variants_for(self._original.name, template["kind"], options)

    def write(self, zones: Sequence[str], preview: Preview) -> list[Manifest]:
        """The machine templates, then the groups."""

        def try_out(offers: list[Offer]) -> dict[Offer, NodeGroup]:
            parts = draft_parts(self._original.name, offers, self._options)
            fleet, original = preview(self._documents(parts)), self._original.group.state.group.id
            return {offer: fleet.group(str(original._replace(name=part.name))) for offer, part in parts.items()}

        parts, self.advice = self._original.plan_split(self._options, zones, try_out)
        return self._documents(parts)

    def _documents(self, parts: dict[Offer, Part]) -> list[Manifest]:
        original, options = self._original, self._options
        labelled = original.own_spot or options.spot or options.on_demand_fallback
        templates, groups = {}, []
        for offer, part in parts.items():
            name = variant_name(original.name, offer._replace(zone=""), options)
            templates[name] = original.machine_template(offer, name)
            groups.append(original.deployment(self._deployment, offer, part, name, self._extra, labelled=labelled))
        return [*templates.values(), *groups]


def draft_parts(name: str, offers: Sequence[Offer], options: SplitOptions) -> dict[Offer, Part]:
    """Parts for a preview, where the bounds do not matter."""
    return dict(zip(offers, plan_pool(name, offers, Bounds(0, 1), options._replace(shared_max=1)), strict=True))


def _has(group: NodeGroup, code: Code) -> bool:
    return any(finding.code is code for finding in group.findings)


def how_to_prefer_spot(ignored_labels: Sequence[str]) -> list[str]:
    """The price expander alone also weighs a node's size, and so can put a small on-demand node first."""
    flags = [
        "--expander=priority,price",
        "--balance-similar-node-groups",
        *(f"--balancing-ignore-label={key}" for key in ignored_labels),
    ]
    priorities = f"""{{20: ["-{SPOT}(-[a-z0-9]{{5}})?$"], 10: [".*"]}}"""  # a ClusterClass adds five random characters
    return [
        f"A pod asks for {SPOT}, or avoids it, with the label {CAPACITY_TYPE}={SPOT} or {ON_DEMAND}.",
        "For spot to go first, give the autoscaler these flags:" + "".join(f"\n  {flag}" for flag in flags),
        "and, in the autoscaler's namespace of the workload cluster, this ConfigMap:"
        "\n  apiVersion: v1\n  kind: ConfigMap\n  metadata: {name: cluster-autoscaler-priority-expander}"
        f"\n  data: {{priorities: '{priorities}'}}",
        "That label keeps balancing from mixing spot with on-demand, so never ignore it. If you use "
        "--balancing-label, leave out the --balancing-ignore-label flags, and add:"
        f"\n  --balancing-label={CAPACITY_TYPE}",
    ]
