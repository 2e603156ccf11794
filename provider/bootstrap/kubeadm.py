"""KubeadmConfigTemplate and KubeadmConfig, v1beta1 and v1beta2."""

from provider.bootstrap.files import File, apply_named_config, apply_patches
from provider.bootstrap.kubelet import Kubelet
from provider.capi.resources import Resource
from provider.kube.objects import Fields
from provider.model.labels import Taint
from provider.model.machine import Hardware, KubeletSettings


class _Argument(Fields, frozen=True):
    name: str
    value: str = ""


class _Registration(Fields, frozen=True):
    kubelet_extra_args: dict[str, str] | tuple[_Argument, ...] = ()
    taints: tuple[Taint, ...] = ()


class _Patches(Fields, frozen=True):
    directory: str = ""


class _Join(Fields, frozen=True):
    node_registration: _Registration = _Registration()
    patches: _Patches = _Patches()


class _Spec(Fields, frozen=True):
    join_configuration: _Join = _Join()
    files: tuple[File, ...] = ()


def read(config: Resource, hardware: Hardware) -> KubeletSettings:
    spec = config.spec(_Spec, host_variables=True)
    join, files = spec.join_configuration, config.source("files")
    arguments = join.node_registration.kubelet_extra_args
    flags = list(arguments.items()) if isinstance(arguments, dict) else [(a.name, a.value) for a in arguments]
    kubelet = Kubelet()
    # Patches change the file that kubeadm writes, which a kubelet with a file of its own does not read.
    if not apply_named_config(kubelet, flags, spec.files, files) and join.patches.directory:
        apply_patches(kubelet, join.patches.directory, spec.files, files)
    registration = config.source("joinConfiguration.nodeRegistration")
    kubelet.add_taints(map(str, join.node_registration.taints), f"{registration}.taints")
    kubelet.apply_flags(flags, f"{registration}.kubeletExtraArgs")
    return kubelet.settings
