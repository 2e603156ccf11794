"""The clouds' list prices, what a group's price is taken from, and refreshing the data."""

import json
import re
from collections import defaultdict

import pytest
from click.testing import CliRunner

from provider.catalogues.refresh import CATALOGUES, refresh
from provider.model.ec2 import PriceQuery, SpotPriceQuery
from tests.fleet.scene import Scene
from tests.support.offline import offline
from tests.support.pools import Offer
from tests.support.predictions import OURS

AWS, AZURE, GCP = (f"{cloud}MachineTemplate" for cloud in ("AWS", "Azure", "GCP"))


@pytest.mark.parametrize(
    ("kind", "spec", "price_kind", "hourly"),
    [
        (AWS, {"instanceType": "inf1.xlarge"}, "list", 0.228),
        (AWS, {"instanceType": "i3.2xlarge"}, "list", 0.624),
        (AWS, {"instanceType": "r5.2xlarge"}, "list", 0.504),
        (AWS, {"instanceType": "m7i.metal-24xl"}, "list", 4.8384),
        (AWS, {"instanceType": "m6i.xlarge", "spotMarketOptions": {}}, "spot-estimate", 0.4 * 0.192),
        (AZURE, {"vmSize": "Standard_E8as_v5"}, "list", 0.452),
        ("AzureManagedMachinePool", {"sku": "standard_d4s_v5"}, "list", 0.192),
        (GCP, {"instanceType": "n2-standard-4"}, "list", 0.194236),
        (GCP, {"instanceType": "g2-standard-4", "guestAccelerators": [{"count": 1}]}, "list", 0.706832),
        (GCP, {"instanceType": "n1-standard-4", "guestAccelerators": [{"count": 1}]}, "size-estimate", None),
        (GCP, {"instanceType": "n2-custom-4-8192"}, "list", 0.168264),
        (GCP, {"instanceType": "n2-custom-4-65536-ext"}, "size-estimate", None),
        (GCP, {"instanceType": "ct6e-standard-4t", "provisioningModel": "Spot"}, "size-estimate", None),
        (AZURE, {"vmSize": "Standard_D4s_v5", "osDisk": {"osType": "Windows"}}, "size-estimate", None),
        (AZURE, {"vmSize": "standard_d4s_v5"}, "size-estimate", None),
        ("VSphereMachineTemplate", {"numCPUs": 4}, "size-estimate", None),
    ],
)
def test_only_a_price_of_the_whole_machine_counts_as_money(kind, spec, price_kind, hourly):
    group = offline(kind, spec).group

    assert (group.price_kind, group.hourly) == (price_kind, pytest.approx(hourly))
    assert group.price.value > 0
    assert group.price.source.startswith("an estimate") == (price_kind != "list")


def test_the_source_names_the_region_and_an_annotation_wins():
    elsewhere = offline(AZURE, {"vmSize": "Standard_ND96isr_H200_v5"}).group
    annotated = offline(AWS, {"instanceType": "m6i.large"}, annotations={OURS + "hourly-price": "0.5"}).group

    assert re.fullmatch(r"Azure's list price for \S+ in eastus2, as of \d{4}-\d\d", elsewhere.price.source)
    assert (annotated.price_kind, annotated.hourly) == ("annotation", 0.5)


@pytest.mark.parametrize(
    ("cloud", "family"),
    [
        ("aws", r"([cmr][5-9][a-z]*)\."),
        ("azure", r"Standard_([DE])\d+([adlps]*_v[456])$"),
        ("gcp", r"((?:n2d?|c3d?|t2[ad]|c4a)-[a-z]+)-\d+$"),
    ],
)
def test_the_sizes_of_a_family_cost_the_same_per_core(cloud, family):
    """A row that includes Windows or dedicated tenancy stands out from the rest of its family."""
    catalogue, per_core = CATALOGUES[cloud], defaultdict(list)
    rows = catalogue.prices.rows()
    for name, price in rows.items():
        if (match := re.match(family, name)) and (size := catalogue.find(name)).vcpus <= 96:
            per_core[match.groups(), size.memory_mib // size.vcpus].append(price.hourly / size.vcpus)

    assert len(per_core) > 10
    assert [key for key, prices in per_core.items() if max(prices) > 1.05 * min(prices)] == []
    assert rows.keys() <= set(catalogue.names())
    assert len(rows) > 0.9 * len(catalogue.names())


@pytest.mark.parametrize("cloud", CATALOGUES)
def test_a_cheaper_type_is_as_large_as_steady_and_of_the_same_architecture(cloud):
    catalogue = CATALOGUES[cloud]
    burstable = re.compile(r"t\d\w*\.|Standard_B|e2-(micro|small|medium)|f1-micro|g1-small")
    found = {name: cheaper for name in catalogue.names()[::7] if (cheaper := catalogue.cheaper(name))}
    for name, (other, saving) in found.items():
        own, theirs = catalogue.find(name), catalogue.find(other)
        assert theirs.vcpus >= own.vcpus
        assert theirs.memory_mib >= own.memory_mib
        assert (theirs.architecture, theirs.devices, own.devices) == (own.architecture, {}, {})
        assert burstable.match(name) or not burstable.match(other)
        assert catalogue.prices.find(other).hourly == pytest.approx((1 - saving) * catalogue.prices.find(name).hourly)
        assert saving > 0
    assert len(found) > 20


def aws_product(usd, **attributes):
    attributes = {
        "instanceType": "m5.large",
        "regionCode": "us-east-1",
        "operatingSystem": "Linux",
        "tenancy": "Shared",
        "preInstalledSw": "NA",
        "capacitystatus": "Used",
        "marketoption": "OnDemand",
    } | attributes
    terms = {"OnDemand": {"t": {"priceDimensions": {"d": {"pricePerUnit": {"USD": usd}}}}}}
    return json.dumps({"product": {"attributes": attributes}, "terms": terms})


def azure_item(price, product="Virtual Machines Dsv5 Series", **fields):
    names = {"armSkuName": "Standard_D4s_v5", "skuName": "D4s v5", "productName": product}
    return (
        names | {"armRegionName": "eastus", "type": "Consumption", "currencyCode": "USD", "retailPrice": price} | fields
    )


def gcp_listing(hourly):
    return {"compute": {"instance": {"n2-standard-4": {"cost": {"us-central1": {"hour": hourly}}}}}}


@pytest.mark.parametrize(
    ("cloud", "name", "listing"),
    [
        ("aws", "m5.large", {"PriceList": [aws_product("0.5"), aws_product("0.1", regionCode="us-east-2")]}),
        (
            "azure",
            "Standard_D4s_v5",
            {
                "Items": [
                    azure_item(0.5),
                    azure_item(0.1, "Dsv5 Series Cloud Services"),
                    azure_item(0.1, "Virtual Machines Dsv5 Series Windows"),
                    azure_item(0.1, skuName="D4s v5 Spot"),
                    azure_item(0.1, type="DevTestConsumption"),
                    azure_item(0.1, armSkuName="Dsv5_Type1"),
                ]
            },
        ),
        ("gcp", "n2-standard-4", gcp_listing(0.5)),
    ],
)
def test_a_refresh_takes_the_on_demand_linux_price_and_keeps_the_other_rows(tmp_path, cloud, name, listing):
    prices, target = CATALOGUES[cloud].prices, tmp_path / "prices.txt"
    result = CliRunner().invoke(refresh, [cloud, "-", "--prices", "--output", target], json.dumps(listing))
    old, new = (set(path.read_text().splitlines()) for path in (prices.path, target))

    assert "0 new, 1 changed" in result.output
    assert [[line.split()[:2] for line in new - old], len(old - new)] == [[[name, "0.5"]], 1]


@pytest.mark.parametrize(
    ("cloud", "listing", "cause"),
    [
        ("aws", "{}", "an entry has no 'PriceList'"),
        ("azure", json.dumps({"Items": [azure_item(1, armRegionName="westus")]}), "no on-demand Linux price in eastus"),
        ("gcp", json.dumps(gcp_listing(-1)), "has the price -1"),
        ("gcp", "a: [", "is not a list of prices"),
    ],
)
def test_a_refresh_from_a_wrong_listing_writes_nothing(tmp_path, cloud, listing, cause):
    source, target = tmp_path / "listing", tmp_path / "prices.txt"
    source.write_text(listing)
    result = CliRunner().invoke(refresh, [cloud, str(source), "--prices", "--output", target])

    assert (result.exit_code, cause in result.output, target.exists()) == (2, True, False)


@pytest.mark.parametrize(("region", "asked"), [("eu-west-1", {PriceQuery, SpotPriceQuery}), ("cn-north-1", set())])
def test_live_prices_in_yuan_are_not_asked_for(region, asked):
    scene = Scene({"spot": Offer(zone=f"{region}a")})
    scene.edit("test", {"spec": {"region": region}}, "AWSCluster")
    assert scene.group("spot").price_kind == "spot-estimate"
    assert {type(query) for query in scene.builder.wanted()[1]} & {PriceQuery, SpotPriceQuery} == asked
