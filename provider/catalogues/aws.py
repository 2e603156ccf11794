"""EC2's instance types. The CLI prints what the API answers, so `sync` reads live answers with this too."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from provider.catalogues.contract import Catalogue
from provider.model.machine import MachineType
from provider.model.quantity import NVIDIA_GPU

_NEURON = "aws.amazon.com/neuron"
_GPU_RESOURCES = {"NVIDIA": NVIDIA_GPU, "AMD": "amd.com/gpu", "Habana": "habana.ai/gaudi", "Annapurna": _NEURON}
_ARCHITECTURES = {"x86_64": "amd64", "arm64": "arm64", "x86_64_mac": "amd64", "arm64_mac": "arm64"}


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


CATALOGUE = Catalogue("AWS", "aws ec2 describe-instance-types --output json", _read_listing)
