"""From manifests to a group and to what `check` reports, with no server and no second process."""

import json
import tempfile
from pathlib import Path

from provider.fleet.settings import Settings
from provider.kube.manifests import Manifests
from provider.model.machine import plain
from provider.sandbox.crds import BOOTSTRAP, INFRASTRUCTURE
from provider.sources.snapshot import take_snapshot
from tests.support.builders import Builder
from tests.support.predictions import Prediction

BUILD = Builder()


def snapshot_of(objects, **environment):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "objects.json")).write_text(json.dumps(objects))
        settings = Settings.from_environment(environment, (), from_files=True)
        return take_snapshot(Manifests([str(path)], "default"), settings)


def predicted(objects, name="workers", **environment) -> Prediction:
    [group] = [g for g in snapshot_of(objects, **environment).fleet.groups.values() if g.state.group.id.name == name]
    template, taints = group.template, [str(taint) for taint, _ in group.template.taints]
    bounds = (group.min_size, group.max_size)
    return Prediction(group, bounds, plain(template.labels), taints, template.capacity, template.allocatable)


def reported(objects, **environment):
    return [each.finding for each in snapshot_of(objects, **environment).findings()]


def one_group(machine=None, config=None, *, name="workers", kind="AWS", bootstrap="Kubeadm", status=None, **group):
    """A group and its two templates, from their specs. On AWS it is an m6i.xlarge: 4 cpus and 16 GiB."""
    spec = ({"instanceType": "m6i.xlarge"} if kind == "AWS" else {}) | (machine or {})
    templates = [
        BUILD.template(f"{INFRASTRUCTURE}/v1beta2", f"{kind}MachineTemplate", name, spec, status=status),
        BUILD.template(f"{BOOTSTRAP}/v1beta2", f"{bootstrap}ConfigTemplate", name, config or {}),
    ]
    deployment = BUILD.machine_deployment(
        name, infrastructure=templates[0], bootstrap=templates[1], replicas=None, **group
    )
    return [BUILD.cluster(), BUILD.aws_cluster(), *templates, deployment]


def with_flags(flags=None, **registration):
    """A KubeadmConfig's spec."""
    return {"joinConfiguration": {"nodeRegistration": {"kubeletExtraArgs": flags, **registration}}}
