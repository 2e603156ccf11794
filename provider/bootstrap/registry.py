"""Which module reads which bootstrap kind. A kind and its template share a row."""

from collections.abc import Callable

from provider.bootstrap import eks, k0s, kubeadm, rancher, talos
from provider.capi.resources import Resource
from provider.model.findings import Code, info
from provider.model.machine import Hardware, KubeletSettings
from provider.model.places import Place

_READERS: dict[str, Callable[[Resource, Hardware, str], KubeletSettings]] = {
    "KubeadmConfig": kubeadm.read,
    "EKSConfig": eks.read_eks_config,
    "NodeadmConfig": eks.read_nodeadm_config,
    "RKE2Config": rancher.read,
    "KThreesConfig": rancher.read,
    "TalosConfig": talos.read,
    "K0sWorkerConfig": k0s.read,
}


def kubelet_settings(config: Resource | None, hardware: Hardware, version: str = "") -> KubeletSettings:
    if config and (reader := _READERS.get(config.kind.removesuffix("Template"))):
        return reader(config, hardware, version)
    settings = eks.managed_node_group(hardware) if hardware.managed_image else KubeletSettings()
    if config:
        message = f"the kubelet settings of a {config.kind} are not read; annotate the group with its taints"
        settings.findings.append(info(Code.BOOTSTRAP_NOT_READ, message, Place("spec.template.spec.bootstrap")))
    return settings
