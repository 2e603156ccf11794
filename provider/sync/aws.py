"""Answers AWS queries with boto3, which is imported only once a group needs it and there may be credentials."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from provider.catalogues.aws import on_demand_amounts, read_instance_type
from provider.model.ec2 import (
    InstanceType,
    OfferingQuery,
    PriceQuery,
    RegionQuery,
    SpotPriceQuery,
    Subnet,
    SubnetQuery,
    TypeQuery,
    ZonesQuery,
)
from provider.model.errors import ProviderError
from provider.model.supervisor import note_progress

Client = Any
"""A boto3 client, whose class is generated at run time and so has no static type."""

_BATCH_SIZE = 100
_RETRY_CREDENTIALS_SECONDS = 60
_HOUR = 3600
_CREDENTIAL_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_", "AWS_CREDENTIAL_FILE")
_CREDENTIAL_FILES = (
    ("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
    ("AWS_CONFIG_FILE", "~/.aws/config"),
    ("BOTO_CONFIG", "~/.boto"),
    ("BOTO_CONFIG", "/etc/boto.cfg"),
)


class CloudError(ProviderError):
    """A look-up failed."""


class NoCredentialsError(CloudError):
    def __init__(self) -> None:
        super().__init__(
            "no AWS credentials found, so EC2 is not asked for subnets or prices; "
            "all that the manifests and the catalogue tell still works"
        )


def instance_types(ec2: Client, queries: Sequence[TypeQuery]) -> list[InstanceType | None]:
    """Asks with a filter, since one unknown name in InstanceTypes would fail the call for all."""
    names = [query.instance_type for query in queries]
    pages = _items(ec2, "describe_instance_types", "InstanceTypes", Filters=_filters({"instance-type": names}))
    found = {entry["InstanceType"]: entry for entry in pages}
    return [read_instance_type(found[name]) if name in found else None for name in names]


def subnets(ec2: Client, queries: Sequence[SubnetQuery]) -> list[tuple[Subnet, ...]]:
    """`queries` is either several that each have only an id, or a single one with filters."""
    ids = [query.id for query in queries if query.id]
    filters = _filters({"state": ["pending", "available"]} | ({"subnet-id": ids} if ids else {}))
    filters += [{"Name": each.name, "Values": list(each.values)} for each in queries[0].filters]
    found = [
        Subnet(
            id=entry["SubnetId"],
            zone=entry["AvailabilityZone"],
            zone_id=entry.get("AvailabilityZoneId", ""),
            vpc=entry.get("VpcId", ""),
            free_addresses=entry["AvailableIpAddressCount"],
            tags={tag["Key"]: tag["Value"] for tag in entry.get("Tags", ())},
        )
        for entry in _items(ec2, "describe_subnets", "Subnets", Filters=filters)
    ]
    found.sort(key=lambda subnet: subnet.id)
    return [tuple(subnet for subnet in found if query.id in ("", subnet.id)) for query in queries]


def zones(ec2: Client, queries: Sequence[ZonesQuery]) -> list[dict[str, str]]:
    listed = ec2.describe_availability_zones()["AvailabilityZones"]
    return [{zone["ZoneName"]: zone["ZoneId"] for zone in listed}] * len(queries)


def offerings(ec2: Client, queries: Sequence[OfferingQuery]) -> list[frozenset[str]]:
    names = [query.instance_type for query in queries]
    listed = _items(
        ec2,
        "describe_instance_type_offerings",
        "InstanceTypeOfferings",
        LocationType="availability-zone",
        Filters=_filters({"instance-type": names}),
    )
    offered = [(entry["InstanceType"], entry["Location"]) for entry in listed]
    return [frozenset(zone for each, zone in offered if each == name) for name in names]


def spot_prices(ec2: Client, queries: Sequence[SpotPriceQuery]) -> list[dict[str, float]]:
    history = _items(
        ec2,
        "describe_spot_price_history",
        "SpotPriceHistory",
        InstanceTypes=[queries[0].instance_type],
        ProductDescriptions=[f"{'Windows' if queries[0].windows else 'Linux/UNIX'}{v}" for v in ("", " (Amazon VPC)")],
        StartTime=datetime.now(UTC),
    )
    oldest_first = sorted(history, key=lambda entry: entry["Timestamp"])
    prices = {entry["AvailabilityZone"]: float(entry["SpotPrice"]) for entry in oldest_first}
    return [{zone: price for zone, price in prices.items() if price > 0}]


def on_demand_prices(pricing: Client, queries: Sequence[PriceQuery]) -> list[float | None]:
    (query,) = queries
    terms = {
        "regionCode": query.region,
        "instanceType": query.instance_type,
        "operatingSystem": "Windows" if query.windows else "Linux",
        "licenseModel": "No License required",
        "preInstalledSw": "NA",
        "capacitystatus": "Used",
        "marketoption": "OnDemand",
    }
    if ".metal" not in query.instance_type:  # a metal type may be listed as Dedicated only, so it takes the lowest
        terms["tenancy"] = "Shared"
    filters = [{"Type": "TERM_MATCH", "Field": field, "Value": value} for field, value in terms.items()]
    products = _items(pricing, "get_products", "PriceList", ServiceCode="AmazonEC2", Filters=filters)
    return [min((amount for product in products for amount in on_demand_amounts(json.loads(product))), default=None)]


def pricing_region(region: str) -> str:
    """The Pricing API has endpoints in only a few regions."""
    nearest = {"ap": "ap-south-1", "eu": "eu-central-1", "cn": "cn-northwest-1"}
    return nearest.get(region.partition("-")[0], "us-east-1")


def _items(client: Client, call: str, key: str, **arguments: object) -> Iterator[Any]:
    for page in client.get_paginator(call).paginate(**arguments):
        yield from page.get(key, ())


def _filters(values: dict[str, list[str]]) -> list[dict[str, Any]]:
    return [{"Name": name, "Values": each} for name, each in values.items()]


class Call(NamedTuple):
    fetch: Callable[[Client, Any], Sequence[object]]
    refresh_seconds: float
    batched: bool = True


CALLS: dict[type, Call] = {
    TypeQuery: Call(instance_types, 24 * _HOUR),
    SubnetQuery: Call(subnets, 60),
    ZonesQuery: Call(zones, 24 * _HOUR),
    OfferingQuery: Call(offerings, _HOUR),
    SpotPriceQuery: Call(spot_prices, _HOUR, batched=False),
    PriceQuery: Call(on_demand_prices, 12 * _HOUR, batched=False),
}


def batches(queries: Iterable[RegionQuery[Any]]) -> Iterator[list[RegionQuery[Any]]]:
    """Splits queries into batches, each of which one call can answer."""
    alike: dict[object, list[RegionQuery[Any]]] = {}
    for query in queries:
        alone = not CALLS[type(query)].batched or (isinstance(query, SubnetQuery) and query.filters)
        alike.setdefault(query if alone else (type(query), query.region), []).append(query)
    for same in alike.values():
        yield from (same[start : start + _BATCH_SIZE] for start in range(0, len(same), _BATCH_SIZE))


def _may_have_credentials() -> bool:
    """False only if every place where boto3 would look is empty or switched off."""
    files = (os.path.expandvars(os.environ.get(variable, default)) for variable, default in _CREDENTIAL_FILES)
    return (
        os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() != "true"
        or any(name.startswith(_CREDENTIAL_VARIABLES) for name in os.environ)
        or any(os.path.isfile(os.path.expanduser(file)) for file in files)  # noqa: PTH111, PTH113 - these never raise
    )


class Aws:
    def __init__(self) -> None:
        self._lock = threading.Lock()  # a boto3 session is not thread-safe; its clients are
        self._session: Any = None
        self._no_credentials_until = 0.0
        self._clients: dict[tuple[str, str], Client] = {}

    def answer(self, batch: Sequence[RegionQuery[Any]]) -> Sequence[object]:
        """One answer per query. Raises CloudError."""
        first = batch[0]
        try:
            if isinstance(first, PriceQuery):
                client = self.client("pricing", pricing_region(first.region))
            else:
                client = self.client("ec2", first.region)
            return CALLS[type(first)].fetch(client, batch)
        except CloudError:
            raise
        except Exception as failure:
            from botocore.exceptions import BotoCoreError, ClientError

            if isinstance(failure, ClientError):
                code = failure.response.get("Error", {}).get("Code", "an error")
                raise CloudError(f"AWS answered {failure.operation_name} in {first.region} with {code}") from None
            if isinstance(failure, BotoCoreError):
                raise CloudError(f"cannot ask AWS in {first.region}: {failure}") from None
            if isinstance(failure, KeyError | TypeError | ValueError):
                raise CloudError(f"AWS's answer in {first.region} cannot be decoded: {failure!r}") from None
            raise

    def client(self, service: str, region: str) -> Client:
        if self._session is None and not _may_have_credentials():
            raise NoCredentialsError
        import boto3
        from botocore.config import Config

        with self._lock:
            if self._session is None:
                if time.monotonic() < self._no_credentials_until:
                    raise NoCredentialsError
                session = boto3.Session()
                if session.get_credentials() is None:
                    self._no_credentials_until = time.monotonic() + _RETRY_CREDENTIALS_SECONDS
                    raise NoCredentialsError
                self._session = session
            if (service, region) not in self._clients:
                # Few retries here: the caller retries, and a group waits for its first answer.
                config = Config(connect_timeout=3, read_timeout=15, retries={"mode": "standard", "max_attempts": 1})
                self._clients[service, region] = self._session.client(service, region, config=config)
                self._clients[service, region].meta.events.register("before-send", lambda **_: note_progress())
            return self._clients[service, region]
