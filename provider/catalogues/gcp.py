"""Compute Engine's machine types."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, BinaryIO

from provider.catalogues.contract import Catalogue, ListPrice, PriceList
from provider.model.machine import MachineType
from provider.model.quantity import NVIDIA_GPU

TPU = "google.com/tpu"
_ARCHITECTURES = {"X86_64": "amd64", "ARM64": "arm64"}
_CUSTOM = re.compile(r"(?:(\w+)-)?custom-(?:([1-9]\d{0,3})|micro|small|medium)-([1-9]\d{0,8})(?:-ext)?")
_SHARED_CORE_VCPUS = 2
_PRICE_REGION = "us-central1"
# Google's own API prices cores and memory, and not types.
_PRICE_URL = "https://github.com/Cyclenerd/google-cloud-pricing-cost-calculator/raw/master/pricing.yml"
# Google's prices per vCPU and per GiB, as recorded by kubernetes/autoscaler 1.36 (Apache-2.0).
_CUSTOM_RATES = {
    "e2": (0.022890, 0.003067),
    "n1": (0.033174, 0.004446),
    "n2": (0.033174, 0.004446),
    "n2d": (0.028877, 0.003870),
}
_CUSTOM_RATES_MONTH = "2026-08"


def _custom_type(catalogue: Catalogue, name: str) -> MachineType | None:
    """A custom type has the architecture of its series, and the GPUs of the standard type with as many vCPUs."""
    if not (custom := _CUSTOM.fullmatch(name)):
        return None
    series, vcpus = custom[1] or "n1", int(custom[2] or _SHARED_CORE_VCPUS)
    if not (relative := catalogue.find(f"{series}-standard-4")):
        return MachineType(vcpus, int(custom[3]))
    twin = catalogue.find(f"{series}-standard-{vcpus}")
    return MachineType(vcpus, int(custom[3]), relative.architecture, twin.devices if twin else {})


def _custom_price(name: str) -> ListPrice | None:
    """Shared cores and extended memory have other rates, which are not known here."""
    custom = _CUSTOM.fullmatch(name)
    if not (custom and custom[2] and (rates := _CUSTOM_RATES.get(custom[1] or "n1"))) or name.endswith("-ext"):
        return None
    hourly = int(custom[2]) * rates[0] + int(custom[3]) / 1024 * rates[1]
    return ListPrice(round(hourly, 6), _CUSTOM_RATES_MONTH, _PRICE_REGION)


def _read_listing(listing: Any) -> Iterator[tuple[str, MachineType]]:
    for entry in listing:
        devices: Counter[str] = Counter()
        for accelerator in entry.get("accelerators", ()):
            model = accelerator["guestAcceleratorType"]
            if model.startswith(("nvidia-", "ct", "tpu")):
                devices[NVIDIA_GPU if model.startswith("nvidia-") else TPU] += accelerator["guestAcceleratorCount"]
        architecture = _ARCHITECTURES.get(entry.get("architecture"))
        yield entry["name"], MachineType(entry["guestCpus"], entry["memoryMb"], architecture, dict(+devices))


def _read_prices(listing: BinaryIO) -> Iterator[tuple[str, float]]:
    import yaml

    try:
        types = yaml.load(listing, yaml.CSafeLoader)["compute"]["instance"]
    except yaml.YAMLError as failure:
        raise ValueError(failure) from None
    for name, entry in types.items():
        if hourly := entry.get("cost", {}).get(_PRICE_REGION, {}).get("hour"):
            yield name, hourly


CATALOGUE = Catalogue(
    "GCP",
    "gcloud compute machine-types list --format json",
    _read_listing,
    _custom_type,
    prices=PriceList("gcp-prices.txt", _PRICE_REGION, _PRICE_URL, _read_prices, _custom_price),
    burstable=r"e2-(micro|small|medium)|f1-|g1-",
    niche=r"h\d",
)
