"""EC2's instance types. The CLI prints what the API answers, so `sync` parses live answers with this module too."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any, BinaryIO

from provider.catalogues.contract import Catalogue, PriceList
from provider.model.machine import MachineType
from provider.model.quantity import NVIDIA_GPU

_NEURON = "aws.amazon.com/neuron"
_GPU_RESOURCES = {"NVIDIA": NVIDIA_GPU, "AMD": "amd.com/gpu", "Habana": "habana.ai/gaudi", "Annapurna": _NEURON}
_ARCHITECTURES = {"x86_64": "amd64", "arm64": "arm64", "x86_64_mac": "amd64", "arm64_mac": "arm64"}
_PRICED = {
    "regionCode": "us-east-1",
    "operatingSystem": "Linux",
    "tenancy": "Shared",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
}


def read_instance_type(entry: dict[str, Any]) -> MachineType:
    """One entry of DescribeInstanceTypes."""
    network = entry.get("NetworkInfo", {})
    default_card = network.get("DefaultNetworkCardIndex", 0)
    cards = [card for card in network.get("NetworkCards", ()) if card.get("NetworkCardIndex") == default_card]
    architectures = entry.get("ProcessorInfo", {}).get("SupportedArchitectures", ())
    return MachineType(
        vcpus=entry["VCpuInfo"]["DefaultVCpus"],
        memory_mib=entry["MemoryInfo"]["SizeInMiB"],
        architecture=next((_ARCHITECTURES[name] for name in architectures if name in _ARCHITECTURES), None),
        devices=_devices(entry),
        interfaces=(cards[0] if cards else network).get("MaximumNetworkInterfaces", 0),
        addresses_per_interface=network.get("Ipv4AddressesPerInterface", 1),
        efa=network.get("EfaSupported", False),
    )


def _devices(entry: dict[str, Any]) -> dict[str, int]:
    gpus: Counter[str] = Counter()
    for gpu in entry.get("GpuInfo", {}).get("Gpus", ()):
        if resource := _GPU_RESOURCES.get(gpu.get("Manufacturer")):
            gpus[resource] += gpu.get("Count") or gpu.get("LogicalGpuCount", 0)  # a share of a GPU has Count 0
    neurons: Counter[str] = Counter()
    for device in entry.get("NeuronInfo", {}).get("NeuronDevices", ()):
        neurons[_NEURON] += device.get("Count", 0)
        neurons["aws.amazon.com/neuroncore"] += device.get("Count", 0) * device.get("CoreInfo", {}).get("Count", 0)
    # This takes the larger count and not the sum, since EC2 may list one Neuron device in both places.
    return dict(gpus | neurons)


def _read_listing(listing: Any) -> Iterator[tuple[str, MachineType]]:
    return ((entry["InstanceType"], read_instance_type(entry)) for entry in listing["InstanceTypes"])


def on_demand_amounts(product: dict[str, Any]) -> list[float]:
    """The hourly prices in one product of the Price List API. The price 0 of reserved capacity is left out."""
    amounts = (
        float(amount)
        for term in product.get("terms", {}).get("OnDemand", {}).values()
        for dimension in term["priceDimensions"].values()
        for amount in dimension["pricePerUnit"].values()
    )
    return [amount for amount in amounts if amount > 0]


def _read_prices(listing: BinaryIO) -> Iterator[tuple[str, float]]:
    for product in map(json.loads, json.load(listing)["PriceList"]):
        attributes = product["product"]["attributes"]
        if _PRICED.items() <= attributes.items():
            yield from ((attributes["instanceType"], amount) for amount in on_demand_amounts(product))


_PRICE_COMMAND = (
    "aws pricing get-products --region us-east-1 --service-code AmazonEC2 --output json --filters "
    + " ".join(f"Type=TERM_MATCH,Field={field},Value={value}" for field, value in _PRICED.items())
)
CATALOGUE = Catalogue(
    "AWS",
    "aws ec2 describe-instance-types --output json",
    _read_listing,
    prices=PriceList("aws-prices.txt", _PRICED["regionCode"], _PRICE_COMMAND, _read_prices),
    burstable=r"t\d",
    niche=r"(a1|c[13]|i2|m[123]|r3|t1)\.|f\d|vt|hpc|mac|\w+-flex",
)
