"""Cluster API Provider Harvester, whose templates state their size."""

from provider.clouds.contract import Cloud, Inputs, Zones, describe_by_contract, set_size
from provider.kube.objects import Fields
from provider.model.machine import Launch, Sourced
from provider.model.quantity import DISK, MIB


class _Volume(Fields, frozen=True):
    volume_type: str = ""
    volume_size: str | int = ""


class _Spec(Fields, frozen=True):
    cpu: int = 0
    memory: str | int = ""
    volumes: tuple[_Volume, ...] = ()
    failure_domain: str = ""


def _describe(inputs: Inputs) -> Launch:
    source, spec = inputs.template.source, inputs.template.spec(_Spec)
    launch = describe_by_contract(inputs)
    launch.placement.single_zone |= bool(spec.failure_domain)
    set_size(launch.hardware, spec.cpu, source("cpu"), inputs.amount("memory", spec.memory) // MIB, source("memory"))
    # The root disk is made from an image. With several such volumes, only a Node can tell which one it is.
    images = [position for position, volume in enumerate(spec.volumes) if volume.volume_type == "image"]
    if len(images) == 1:
        field = f"volumes[{images[0]}].volumeSize"
        if size := inputs.amount(field, spec.volumes[images[0]].volume_size):
            launch.hardware.advertised[DISK] = Sourced(size, source(field))
    return launch


CLOUD = Cloud(_describe, zones=Zones.IF_LISTED)
