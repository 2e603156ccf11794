"""Looks up the hardware of a machine type by its name. Values from the template's status are never overwritten."""

from collections.abc import Iterator, Sequence

from provider.catalogues.contract import Catalogue
from provider.model.findings import Code, Finding, warning
from provider.model.labels import ARCH, INSTANCE_TYPE
from provider.model.machine import Hardware, MachineType, Sourced
from provider.model.places import cite


def set_type(hardware: Hardware, catalogue: Catalogue, name: Sourced[str]) -> None:
    """Sets the type's label, and adds what the catalogue knows of it."""
    if not name.value:
        return
    hardware.labels[INSTANCE_TYPE] = name
    if found := catalogue.find(name.value):
        add_types(hardware, [found], catalogue_source(catalogue, [name]))
    else:
        hardware.uncatalogued = (name,)


def catalogue_source(catalogue: Catalogue, names: Sequence[Sourced[str]]) -> str:
    return cite(f"the {catalogue.cloud} catalogue, {', '.join(name.value for name in names)}", names[0].source)


def add_types(hardware: Hardware, types: Sequence[MachineType], source: str) -> None:
    """If a node may be any of several types, each resource gets the smallest amount among them."""
    amounts = [each.amounts for each in types]
    for resource in amounts[0]:
        if least := min(each.get(resource, 0) for each in amounts):
            hardware.advertised.setdefault(resource, Sourced(least, source))
    if len({each.architecture for each in types}) == 1 and types[0].architecture:
        hardware.labels.setdefault(ARCH, Sourced(types[0].architecture, source))
    if not hardware.network_pods and all(each.interfaces for each in types):
        pods = min(each.interfaces * (each.addresses_per_interface - 1) + 2 for each in types)
        hardware.network_pods = Sourced(pods, source)
    hardware.accelerated |= all(each.devices for each in types)


def unknown_types(catalogue: Catalogue | None, hardware: Hardware) -> Iterator[Finding]:
    """Reports the types that the catalogue lacks. Call it only for a group whose size is still unknown."""
    if catalogue is None:
        return
    for name, source in hardware.uncatalogued:
        message = (
            f"the {catalogue.cloud} catalogue has no type {name!r}; the nearest is {catalogue.nearest(name)}. "
            f"Correct {source}, or annotate the size if the type is newer than the catalogue"
        )
        yield warning(Code.UNKNOWN_INSTANCE_TYPE, message, source)
