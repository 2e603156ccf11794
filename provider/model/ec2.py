"""Queries for AWS and their answers. `clouds` asks; `sync` answers in the background."""

from typing import ClassVar, Generic, TypeVar

from msgspec import Struct

from provider.model.facts import Query
from provider.model.machine import MachineType

T = TypeVar("T")
InstanceType = MachineType


class Subnet(Struct, frozen=True):
    id: str
    zone: str
    zone_id: str
    vpc: str
    free_addresses: int
    tags: dict[str, str]


class Filter(Struct, frozen=True):
    name: str
    values: tuple[str, ...] = ()


class RegionQuery(Query[T], Generic[T], frozen=True):
    region: str


class TypeQuery(RegionQuery[InstanceType], frozen=True):
    instance_type: str


class SubnetQuery(RegionQuery[tuple[Subnet, ...]], frozen=True):
    id: str = ""
    filters: tuple[Filter, ...] = ()


class ZonesQuery(RegionQuery[dict[str, str]], frozen=True):
    """Zone names with their ids."""


class OfferingQuery(RegionQuery[frozenset[str]], frozen=True):
    """The zones that offer a type."""

    shapes_template: ClassVar[bool] = False
    instance_type: str


class PriceQuery(RegionQuery[float], frozen=True):
    shapes_template: ClassVar[bool] = False
    instance_type: str
    windows: bool


class SpotPriceQuery(RegionQuery[dict[str, float]], frozen=True):
    """Prices by zone."""

    shapes_template: ClassVar[bool] = False
    instance_type: str
    windows: bool
