"""Bottlerocket, as EKS Anywhere starts it: a KubeadmConfig with `format: bottlerocket`."""

from typing import Any

from provider.bootstrap.eks import reserved_cpu, reserved_memory
from provider.bootstrap.kubelet import Kubelet
from provider.capi.resources import Resource
from provider.kube.objects import Fields, without_nulls
from provider.model.machine import Hardware, KubeletSettings, Sourced
from provider.model.places import cite
from provider.model.quantity import CPU, DISK, GIB, MEMORY

FLAGS = ("node-labels",)
"""The only kubeletExtraArgs that reach the kubelet on Bottlerocket and affect the Node."""
_DEFAULT = "Bottlerocket's default"


class _Settings(Fields, frozen=True):
    kubernetes: dict[str, Any] = {}


class _Join(Fields, frozen=True):
    bottlerocket: _Settings = _Settings()


class _Spec(Fields, frozen=True):
    join_configuration: _Join = _Join()


def configured_kubelet(config: Resource, hardware: Hardware) -> Kubelet:
    settings = KubeletSettings(kube_reserved={DISK: Sourced(GIB, _DEFAULT)}, filesystem_share=0.995)
    source = config.source("format")
    settings.own_disk = cite(f"{source} is bottlerocket, which has a data volume", source)
    settings.own_disk_size = hardware.data_volume
    if cpu := hardware.advertised.get(CPU):
        settings.kube_reserved[CPU] = Sourced(reserved_cpu(cpu.value), _DEFAULT)
    kubelet = Kubelet(settings)
    written = config.spec(_Spec, host_variables=True).join_configuration.bottlerocket.kubernetes
    kubelet.apply_config(without_nulls(written), config.source("joinConfiguration.bottlerocket.kubernetes"))
    if pods := settings.max_pods:  # Bottlerocket reserves memory only if maxPods is set
        reserved = Sourced(reserved_memory(pods.value), f"{_DEFAULT}, for {pods.value} pods")
        settings.kube_reserved.setdefault(MEMORY, reserved)
    return kubelet
