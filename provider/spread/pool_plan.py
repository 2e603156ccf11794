"""Which groups a pool of several types, zones and markets has, and the bounds of each."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from provider.capi.annotations import Bounds
from provider.clouds.contract import Cloud, Zones
from provider.model.errors import InputError
from provider.model.machine import Placement
from provider.spread.zonal_copies import Part, derived_name, even_shares

CAPACITY_TYPE = "node.cluster.x-k8s.io/capacity-type"
"""The label that tells spot from on-demand. Cluster API copies labels of this domain from a Machine to its Node."""
SPOT = "spot"
ON_DEMAND = "on-demand"


class SplitOptions(NamedTuple):
    """The flags of `split` that go beyond zones."""

    instance_types: Sequence[str] = ()
    spot: bool = False
    on_demand_fallback: bool = False
    shared_max: int | None = None

    @property
    def need_templates(self) -> bool:
        return bool(self.instance_types or self.spot or self.on_demand_fallback)


class Offer(NamedTuple):
    instance_type: str
    spot: bool
    zone: str

    @property
    def market(self) -> str:
        return SPOT if self.spot else ON_DEMAND


def check_can_be_placed(cloud: Cloud, name: str) -> None:
    if cloud.zones is Zones.NOT_BY_FAILURE_DOMAIN:
        raise InputError(
            f"the provider of {name} does not read failureDomain, so a copy for each zone would land where it does "
            "now. Write a machine template and a group for each place instead"
        )


def choose_zones(wanted: Sequence[str], placement: Placement, name: str, key: str) -> Sequence[str]:
    """The wanted zones, or else all that the cluster offers. `key` is the flag or key that names them."""
    offered = placement.failure_domains
    if not (wanted or offered):
        raise InputError(f"the zones that {name} could use are not known yet; name them with {key}")
    if unusable := [zone for zone in wanted if offered and zone not in offered]:
        raise InputError(f"{key}: {name} cannot use {', '.join(unusable)}; its cluster offers {', '.join(offered)}")
    if wrong := [zone for zone in wanted if not (offered or re.fullmatch(placement.domain_pattern, zone))]:
        raise InputError(f"{key}: {wrong[0]!r} is no zone of the region of {name}; write it as failureDomain takes it")
    return wanted or offered


def list_offers(
    types: Sequence[str], zones: Sequence[str], *, spot: bool, fallback: bool, not_offered: Collection[tuple[str, str]]
) -> list[Offer]:
    """`not_offered` holds pairs of type and zone. A zone falls back on the first type that it offers."""
    offers = [Offer(name, spot, zone) for name in types for zone in zones if (name, zone) not in not_offered]
    if fallback and spot:
        for zone in zones:
            offers += [offer._replace(spot=False) for offer in offers if offer.zone == zone][:1]
    return offers


def variant_name(name: str, offer: Offer, options: SplitOptions) -> str:
    """The name has only the parts that the flags vary. The market comes last, where shortening never cuts it."""
    words = [offer.instance_type.replace(".", "-") if options.instance_types else "", offer.zone]
    words.append(offer.market if options.spot or options.on_demand_fallback else "")
    return derived_name(name, "-".join(filter(None, words)))


def share_min(offers: Sequence[Offer], total: int) -> dict[Offer, int]:
    """The min goes to the on-demand groups where there are any, since spot cannot promise it."""
    steady = [offer for offer in offers if not offer.spot] or list(offers)
    return dict.fromkeys(offers, 0) | dict(zip(steady, even_shares(total, len(steady)), strict=True))


def plan_pool(name: str, offers: Sequence[Offer], bounds: Bounds, options: SplitOptions) -> list[Part]:
    lows = share_min(offers, bounds.min)
    if options.shared_max is None:
        highs = _share_max(bounds.max, [max(1, lows[offer]) for offer in offers])
    elif options.shared_max < bounds.min:
        raise InputError(f"--shared-max {options.shared_max} is below the min of {name}, {bounds.min}; raise it")
    else:
        highs = [options.shared_max] * len(offers)
    parts = [
        Part(variant_name(name, offer, options), offer.zone, Bounds(lows[offer], high))
        for offer, high in zip(offers, highs, strict=True)
    ]
    if len(set(offers)) < len(offers) or len({part.name for part in parts}) < len(parts):
        raise InputError("two groups would have one name; name each zone once, and each type once")
    return parts


def _share_max(total: int, floors: Sequence[int]) -> list[int]:
    """Each group gets its floor and an even share of the rest."""
    spare = total - sum(floors)
    if spare < 0:
        raise InputError(
            f"a max of {total} cannot be shared among {len(floors)} groups; give them one limit with "
            f"--shared-max {total}"
        )
    return [floor + share for floor, share in zip(floors, even_shares(spare, len(floors)), strict=True)]
