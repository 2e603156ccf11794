"""Compute Engine's machine types."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from provider.catalogues.contract import Catalogue
from provider.model.machine import MachineType
from provider.model.quantity import NVIDIA_GPU

TPU = "google.com/tpu"
_ARCHITECTURES = {"X86_64": "amd64", "ARM64": "arm64"}
_CUSTOM = re.compile(r"(?:(\w+)-)?custom-(?:([1-9]\d{0,3})|micro|small|medium)-([1-9]\d{0,8})(?:-ext)?")
_SHARED_CORE_VCPUS = 2


def _custom_type(catalogue: Catalogue, name: str) -> MachineType | None:
    """Its architecture is that of its series, and its GPUs are those of the standard type with as many vCPUs."""
    if not (custom := _CUSTOM.fullmatch(name)):
        return None
    series, vcpus = custom[1] or "n1", int(custom[2] or _SHARED_CORE_VCPUS)
    if not (relative := catalogue.find(f"{series}-standard-4")):
        return MachineType(vcpus, int(custom[3]))
    twin = catalogue.find(f"{series}-standard-{vcpus}")
    return MachineType(vcpus, int(custom[3]), relative.architecture, twin.devices if twin else {})


def _read_listing(listing: Any) -> Iterator[tuple[str, MachineType]]:
    for entry in listing:
        devices: Counter[str] = Counter()
        for accelerator in entry.get("accelerators", ()):
            model = accelerator["guestAcceleratorType"]
            if model.startswith(("nvidia-", "ct", "tpu")):
                devices[NVIDIA_GPU if model.startswith("nvidia-") else TPU] += accelerator["guestAcceleratorCount"]
        architecture = _ARCHITECTURES.get(entry.get("architecture"))
        yield entry["name"], MachineType(entry["guestCpus"], entry["memoryMb"], architecture, dict(+devices))


CATALOGUE = Catalogue("GCP", "gcloud compute machine-types list --format json", _read_listing, _custom_type)
