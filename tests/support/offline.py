"""From manifests to a group as the commands see it with `-f`, in this process and with no cloud to ask."""

import json
import tempfile
from unittest import mock

from provider.fleet.settings import Settings
from provider.kube.manifests import Manifests
from provider.model.machine import plain
from provider.sandbox.crds import CONTROL_PLANE, INFRASTRUCTURE
from provider.sources.snapshot import take_snapshot
from provider.sync.aws import Aws, NoCredentialsError
from tests.support.builders import Builder, manifest, merged
from tests.support.predictions import Prediction

BUILD = Builder()


def from_files(objects) -> Prediction:
    """Unlike one from the wire, it has labels even without a size."""
    with (
        tempfile.NamedTemporaryFile("w", suffix=".json") as file,
        mock.patch.object(Aws, "answer", side_effect=NoCredentialsError),
    ):
        json.dump({"apiVersion": "v1", "kind": "List", "items": objects}, file)
        file.flush()
        snapshot = take_snapshot(Manifests([file.name], "default"), Settings(from_files=True))
    (group,) = snapshot.fleet.groups.values()
    template = group.template
    taints = [str(taint) for taint, _ in template.taints]
    bounds = (group.min_size, group.max_size)
    return Prediction(group, bounds, plain(template.labels), taints, template.capacity, template.allocatable)


def offline(kind, spec, *, cluster=None, status=None, api_group=INFRASTRUCTURE, zones=(), version="v1.34.3", **group):
    """One group of a machine template or a pool of this kind. `cluster` maps kinds to their objects' bodies."""
    is_pool = kind.endswith("Pool")
    body = {"spec": spec if is_pool else {"template": {"spec": spec}}, "status": status}
    machine = manifest(f"{api_group}/v1beta1", kind, "workers", "default", body)
    shared = {
        each.endswith("ControlPlane"): manifest(
            f"{CONTROL_PLANE if each.startswith(('ROSA', 'AWSManaged')) else INFRASTRUCTURE}/v1beta1",
            each,
            "test",
            "default",
            body,
        )
        for each, body in (cluster or {}).items()
    }
    unread = manifest(f"{INFRASTRUCTURE}/v1beta1", "OtherCluster", "test", "default", {})
    scalable = BUILD.scalable(
        "MachinePool" if is_pool else "MachineDeployment",
        "workers",
        infrastructure=machine,
        zone=zones[0] if zones and not is_pool else None,
        replicas=None,
        **group,
    )
    changes = {
        "failureDomains": list(zones) if is_pool else None,
        "template": {"spec": {"version": version, "bootstrap": {"configRef": None, "dataSecretName": ""}}},
    }
    owner = BUILD.cluster(shared.get(False, unread), shared.get(True))
    return from_files([owner, *shared.values(), machine, merged(scalable, {"spec": changes})])


def devices(seen: Prediction) -> dict[str, int]:
    return {resource: count for resource, count in seen.allocatable.items() if "/" in resource}


def advertised(seen: Prediction) -> tuple[float | None, ...]:
    """vCPUs, and GiB of memory and of disk, before overhead."""
    resources = seen.group.template.resources
    units = {"cpu": 1000, "memory": 2**30, "ephemeral-storage": 2**30}
    return tuple(resources[name].start.value / unit if name in resources else None for name, unit in units.items())


def severity(seen: Prediction, code: str) -> str | None:
    return next((finding.severity for finding in seen.group.findings if finding.code == code), None)
