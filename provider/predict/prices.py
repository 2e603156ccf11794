"""Hourly prices, in US dollars. The price expander needs a price for every group, and 0 would always win."""

from enum import StrEnum

from provider.catalogues.contract import Catalogue
from provider.model.labels import INSTANCE_TYPE
from provider.model.machine import Hardware, Sourced, plain
from provider.model.quantity import CPU, GIB, MEMORY, accelerators

HOURS_PER_MONTH = 730
# These are near what general-purpose and entry-level GPU machines cost on demand in the large clouds.
_PER_CORE = 0.032
_PER_GIB = 0.004
_PER_ACCELERATOR = 0.7
SPOT_SHARE = 0.4
_LEAST = 0.0001
_UNKNOWN_SIZE = {CPU: 4000, MEMORY: 16 * GIB}


class PriceKind(StrEnum):
    ANNOTATION = "annotation"
    LIVE = "live"
    LIST = "list"
    SPOT_ESTIMATE = "spot-estimate"
    """A live or list on-demand price, less an assumed discount."""
    SIZE_ESTIMATE = "size-estimate"
    """Good enough for the price expander to compare groups, but counted as unknown wherever costs are shown."""


def resource_price(amounts: dict[str, int]) -> float:
    cores, gib = amounts.get(CPU, 0) / 1000, amounts.get(MEMORY, 0) / GIB
    return max(_LEAST, cores * _PER_CORE + gib * _PER_GIB + sum(accelerators(amounts).values()) * _PER_ACCELERATOR)


def node_price(annotated: float | None, hardware: Hardware, capacity: dict[str, int]) -> Sourced[float]:
    """The price without a catalogue."""
    return best_price(annotated, hardware, capacity, None, None)[0]


def best_price(
    annotated: float | None,
    hardware: Hardware,
    capacity: dict[str, int],
    catalogue: Catalogue | None,
    system: str | None,
) -> tuple[Sourced[float], PriceKind]:
    """`system` is the node's operating system, which an annotation or a Node may tell where the template does not."""
    if annotated:
        return Sourced(annotated, "annotation hourly-price"), PriceKind.ANNOTATION
    if hardware.spot_price:
        return hardware.spot_price, PriceKind.LIVE
    if hardware.on_demand_price:
        price, kind = hardware.on_demand_price, PriceKind.LIVE
    else:
        price, kind = _list_price(hardware, catalogue, system) or (_estimate(capacity), PriceKind.SIZE_ESTIMATE)
    if not hardware.spot:
        return price, kind
    source = f"an estimate for spot: {SPOT_SHARE:.0%} of on-demand, which is {price.value:.4f} from {price.source}"
    known = kind is not PriceKind.SIZE_ESTIMATE
    return Sourced(price.value * SPOT_SHARE, source), PriceKind.SPOT_ESTIMATE if known else kind


def _list_price(
    hardware: Hardware, catalogue: Catalogue | None, system: str | None
) -> tuple[Sourced[float], PriceKind] | None:
    """A list price that omits GPUs or a licence counts as an estimate, but ranks groups better than size alone."""
    if not (catalogue and catalogue.prices and INSTANCE_TYPE in hardware.labels):
        return None
    name = hardware.labels[INSTANCE_TYPE].value
    if not hardware.uncatalogued:  # AKS accepts a size in upper or lower case
        name = catalogue.spelling(name)
    if not (listed := catalogue.prices.find(name)):
        return None
    source = f"{catalogue.cloud}'s list price for {name} in {listed.region}, as of {listed.month}"
    machine_type = catalogue.find(name)
    attached = sum(accelerators(plain(hardware.advertised)).values())
    if attached and machine_type and not machine_type.devices:
        source = f"an estimate: {_PER_ACCELERATOR} for each attached GPU, added to {source}"
        return Sourced(listed.hourly + attached * _PER_ACCELERATOR, source), PriceKind.SIZE_ESTIMATE
    if system == "windows":
        return Sourced(listed.hourly, f"an estimate without the Windows licence: {source}"), PriceKind.SIZE_ESTIMATE
    return Sourced(listed.hourly, source), PriceKind.LIST


def _estimate(capacity: dict[str, int]) -> Sourced[float]:
    guessed = "" if _UNKNOWN_SIZE.keys() <= capacity.keys() else ", with 4 cores and 16 GiB for what is not known"
    return Sourced(resource_price(_UNKNOWN_SIZE | capacity), f"an estimate by cores, memory and GPUs{guessed}")
