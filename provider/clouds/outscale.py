"""Cluster API Provider Outscale. The name of a `tina` type states its size, as in `tinav6.c4r8p2`."""

import re

from provider.clouds.contract import Cloud, Inputs, Zones, describe_by_contract, set_root_volume, set_size
from provider.kube.objects import Fields
from provider.model.machine import Launch

_TINA = re.compile(r"tinav\d+\.c(\d{1,4})r(\d{1,5})p\d+")


class _RootDisk(Fields, frozen=True):
    root_disk_size: int = 0


class _Vm(Fields, frozen=True):
    vm_type: str = ""
    root_disk: _RootDisk = _RootDisk()
    subregion_name: str = ""
    subregion_names: tuple[str, ...] = ()


class _Node(Fields, frozen=True):
    vm: _Vm = _Vm()


class _Spec(Fields, frozen=True):
    node: _Node = _Node()


def _describe(inputs: Inputs) -> Launch:
    source, vm = inputs.template.source, inputs.template.spec(_Spec).node.vm
    launch = describe_by_contract(inputs)
    one_subregion = len(vm.subregion_names) == 1 if vm.subregion_names else bool(vm.subregion_name)
    launch.placement.single_zone |= one_subregion
    if size := _TINA.fullmatch(vm.vm_type):
        type_source = source("node.vm.vmType")
        set_size(launch.hardware, int(size[1]), type_source, int(size[2]) * 1024, type_source)
    set_root_volume(launch.hardware, vm.root_disk.root_disk_size, source("node.vm.rootDisk.rootDiskSize"))
    return launch


# `reports_size` stays off, since the controller's status only repeats what the name of a tina type states.
CLOUD = Cloud(_describe, zones=Zones.IF_LISTED)
