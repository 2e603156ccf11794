"""k0smotron's K0sWorkerConfig, whose `args` a shell reads after `k0s install worker`."""

import re
import shlex

from provider.bootstrap.files import File, apply_drop_ins, apply_named_config
from provider.bootstrap.kubelet import Kubelet, last_flag, mask_host_expressions, split_command_line
from provider.capi.resources import Resource
from provider.kube.objects import Fields
from provider.model.labels import OS, comma_separated
from provider.model.machine import Hardware, KubeletSettings, Sourced
from provider.model.places import cite

_EXTRA_ARGUMENTS = re.compile(r"--kubelet-extra-args[= ](.*)", re.DOTALL)


class _Provisioner(Fields, frozen=True):
    platform: str = ""


class _Spec(Fields, frozen=True):
    args: tuple[str, ...] = ()
    files: tuple[File, ...] = ()
    provisioner: _Provisioner = _Provisioner()


def read(config: Resource, hardware: Hardware, version: str = "") -> KubeletSettings:
    spec, source = config.spec(_Spec, host_variables=True), config.source("args")
    kubelet = Kubelet()
    if spec.provisioner.platform == "windows":
        kubelet.settings.labels[OS] = Sourced("windows", config.source("provisioner.platform"))
    # k0smotron takes these items out and quotes them itself, so the user need not quote them.
    extra = [match[1].strip("\"'") for item in spec.args if (match := _EXTRA_ARGUMENTS.match(item))]
    own = " ".join(item for item in spec.args if not _EXTRA_ARGUMENTS.match(item))
    try:
        words = shlex.split(mask_host_expressions(own))
    except ValueError as failure:
        kubelet.ignore(source, f"a shell cannot read it: {failure}")
        return kubelet.settings
    labels: list[str] = []
    for word, following in zip(words, [*words[1:], ""], strict=False):
        name, equals, value = word.partition("=")
        value = value if equals else following
        match name:
            case "--labels":
                labels += comma_separated(value)
            case "--taints":
                kubelet.add_taints(comma_separated(value), source)
            case "--kubelet-extra-args":
                extra.append(value)
            case "--profile" if not value.startswith("default"):
                kubelet.note_unknown(source, f"the worker profile {value!r} is in the cluster's own configuration")
    flags = split_command_line(" ".join(extra))
    if labels and last_flag(flags, "node-labels"):
        kubelet.ignore(cite(f"{source} --labels", source), "the kubelet's --node-labels replaces it; use only --labels")
    else:
        kubelet.add_labels(labels, source)
    apply_named_config(kubelet, flags, spec.files, config.source("files"))
    apply_drop_ins(kubelet, flags, spec.files, config.source("files"))
    kubelet.apply_flags(flags, source)
    return kubelet.finish(hardware, version)
