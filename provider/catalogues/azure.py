"""Azure's virtual machine sizes."""

import json
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from provider.catalogues.contract import Catalogue, PriceList
from provider.model.machine import MachineType
from provider.model.quantity import NVIDIA_GPU

_ARCHITECTURES = {"x64": "amd64", "arm64": "arm64"}
_CONSTRAINED = re.compile(r"Standard_[A-Z]+\d{1,4}-([1-9]\d{0,3})(?!\d)", re.IGNORECASE)
# Azure's list counts accelerators as GPUs whatever they are. Only the name tells the maker.
_AMD = re.compile(r"Standard_(NG|NV\d+a[a-z]*_v4$)|_(MI\d+X?|V\d{3})_")
GPU_SIZE = re.compile(r"Standard_N(?![PM])")
"""The N series have GPUs, except NP (FPGAs) and NM (video encoders)."""
_PRICE_REGION = "eastus"
_PRICE_URL = (
    "https://prices.azure.com/api/retail/prices"
    f"?$filter=serviceName eq 'Virtual Machines' and armRegionName eq '{_PRICE_REGION}'"
)
# Several products share a size's name. Cloud Services includes Windows, although its name does not say so.
_OTHER_PRODUCT = re.compile(r"Windows|Cloud ?Services|Dedicated ?Host|Spot|Low Priority")


def constrained_vcpus(name: str) -> int | None:
    """A size such as Standard_E32-8s_v5 has its parent's memory, and only the second number of vCPUs."""
    return int(match[1]) if (match := _CONSTRAINED.match(name)) else None


def _read_listing(listing: Any) -> Iterator[tuple[str, MachineType]]:
    for entry in listing:
        if entry["resourceType"] != "virtualMachines":
            continue
        name, stated = entry["name"], {each["name"]: each["value"] for each in entry["capabilities"]}
        gpus = int(stated.get("GPUs", 0)) if GPU_SIZE.match(name) else 0
        found = MachineType(
            vcpus=constrained_vcpus(name) or int(stated.get("vCPUsAvailable") or stated["vCPUs"]),
            memory_mib=int(float(stated["MemoryGB"]) * 1024),
            architecture=_ARCHITECTURES.get(stated.get("CpuArchitectureType", "").lower()),
            devices={"amd.com/gpu" if _AMD.search(name) else NVIDIA_GPU: gpus} if gpus else {},
        )
        yield name, found


def _read_prices(listing: BinaryIO) -> Iterator[tuple[str, float]]:
    for item in json.load(listing)["Items"]:
        wanted = (item["armRegionName"], item["type"], item["currencyCode"]) == (_PRICE_REGION, "Consumption", "USD")
        if wanted and item["retailPrice"] and not _OTHER_PRODUCT.search(f"{item['productName']} {item['skuName']}"):
            yield item["armSkuName"], item["retailPrice"]


CATALOGUE = Catalogue(
    "Azure",
    "az vm list-skus --resource-type virtualMachines --all --output json",
    _read_listing,
    prices=PriceList("azure-prices.txt", _PRICE_REGION, f"each page of {_PRICE_URL}", _read_prices),
    burstable="Standard_B",
    niche=r"Standard_([AGHN]|[DE]C|DS?\d+$|F\d+s?$|.*_Promo)",
)
