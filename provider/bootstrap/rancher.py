"""RKE2 and K3s, whose agent configurations differ only in the field that holds the kubelet's flags."""

from provider.bootstrap.files import File, apply_drop_ins, apply_named_config
from provider.bootstrap.kubelet import Kubelet, split_flags
from provider.capi.resources import Resource
from provider.kube.objects import Fields
from provider.model.machine import Hardware, KubeletSettings


class _Component(Fields, frozen=True):
    extra_args: tuple[str, ...] = ()


class _Agent(Fields, frozen=True):
    node_labels: tuple[str, ...] = ()
    node_taints: tuple[str, ...] = ()
    kubelet: _Component = _Component()  # RKE2
    kubelet_args: tuple[str, ...] = ()  # K3s


class _Spec(Fields, frozen=True):
    agent_config: _Agent = _Agent()
    files: tuple[File, ...] = ()


def read(config: Resource, hardware: Hardware, version: str = "") -> KubeletSettings:
    spec = config.spec(_Spec, host_variables=True)
    agent = spec.agent_config
    flags = split_flags(agent.kubelet_args or agent.kubelet.extra_args)
    kubelet = Kubelet()
    apply_named_config(kubelet, flags, spec.files, config.source("files"))
    apply_drop_ins(kubelet, flags, spec.files, config.source("files"))
    kubelet.add_labels(agent.node_labels, config.source("agentConfig.nodeLabels"))
    kubelet.add_taints(agent.node_taints, config.source("agentConfig.nodeTaints"))
    field = "kubeletArgs" if agent.kubelet_args else "kubelet.extraArgs"
    kubelet.apply_flags(flags, config.source(f"agentConfig.{field}"))
    return kubelet.finish(hardware, version)
