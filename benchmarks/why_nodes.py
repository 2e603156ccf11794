"""Times `capi-provider why --nodes` on a large cluster: python -m benchmarks.why_nodes"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
import uuid
from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from itertools import islice
from urllib.parse import urlsplit

import click

from benchmarks import objects
from provider.sandbox import crds
from provider.sandbox.api import Json
from provider.sandbox.control_plane import ControlPlane
from provider.sandbox.process import isolated_environment

_GROUP_SIZE = 50
_DAEMON_SETS = 4
_REPLICAS = 40
_BATCH = 100
_ETCD_FOLDERS = {"Node": "minions", "Machine": f"{crds.GROUP}/machines"}
_CONDITIONS = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
_RUNNING = {"phase": "Running", "conditions": [{"type": each, "status": "True"} for each in _CONDITIONS]}
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def nodes(count: int, create: Callable[[Json], Json]) -> Iterator[Json]:
    """Yields the Machines and Nodes. Their owners go to `create` first, which returns them with their uids."""
    for each in objects.cluster():
        create(each)
    for number, first in enumerate(range(0, count, _GROUP_SIZE)):
        name, members = f"group-{number:03}", range(first, min(count, first + _GROUP_SIZE))
        for each in objects.templates(name):
            create(each)
        owner = create(objects.machine_set(create(objects.deployment(name, number, len(members)))))
        for member in members:
            yield from objects.member(owner, f"node-{member:04}")


def workloads(node_count: int, pod_count: int) -> Iterator[Json]:
    """Each Deployment has its own requests. A tenth each have anti-affinity, a zone spread, or a budget."""
    rng = random.Random(1)
    names = [f"node-{number:04}" for number in range(node_count)]
    for number in range(_DAEMON_SETS):
        yield from _workload("DaemonSet", f"agent-{number}", _spec("20m", "64Mi"), names)
    slots = [names[each % node_count] for each in range(max(0, pod_count - _DAEMON_SETS * node_count))]
    rng.shuffle(slots)
    for number, first in enumerate(range(0, len(slots), _REPLICAS)):
        name = f"app-{number}"
        spec, selector = _spec(f"{rng.randint(20, 190)}m", f"{100 + number % 400}Mi"), {"matchLabels": {"app": name}}
        if number % 10 == 1:
            term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": selector}
            spec["affinity"] = {"podAntiAffinity": {_REQUIRED: [term]}}
        elif number % 10 == 2:
            rule = {"topologyKey": "topology.kubernetes.io/zone", "maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule"}
            spec["topologySpreadConstraints"] = [rule | {"labelSelector": selector}]
        elif number % 10 == 3:
            budget = {"spec": {"maxUnavailable": 20, "selector": selector}, "status": {"disruptionsAllowed": 20}}
            yield _object("policy/v1", "PodDisruptionBudget", name) | budget
        elif number % 100 == 4:
            spec["volumes"] += [{"name": "scratch", "emptyDir": {}}]
        yield from _workload("ReplicaSet", name, spec, slots[first : first + _REPLICAS])


def _object(api_version: str, kind: str, name: str, **metadata: object) -> Json:
    metadata = {"name": name, "namespace": objects.NAMESPACE, **metadata}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata}


def _spec(cpu: str, memory: str) -> Json:
    container = {
        "name": "main",
        "image": "registry.example.com/app:v1",
        "env": [{"name": f"SETTING_{number}", "value": "x" * 30} for number in range(10)],
        "ports": [{"containerPort": 8080}],
        "resources": {"requests": {"cpu": cpu, "memory": memory}, "limits": {"memory": memory}},
    }
    tolerations = [
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for key in ("not-ready", "unreachable")
    ]
    token = {"name": "kube-api-access", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}
    return {"containers": [container], "tolerations": tolerations, "volumes": [token]}


def _workload(kind: str, name: str, spec: Json, node_names: list[str]) -> Iterator[Json]:
    labels = {"app": name, "app.kubernetes.io/part-of": "shop", "pod-template-hash": "7d9f8c6b5"}
    template = {"metadata": {"labels": labels}, "spec": spec}
    yield _object("apps/v1", kind, name) | {"spec": {"selector": {"matchLabels": labels}, "template": template}}
    owners = [{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": True}]
    for number, node in enumerate(node_names):
        pod = _object("v1", "Pod", f"{name}-{number}", labels=labels, ownerReferences=owners)
        yield pod | {"spec": spec | {"nodeName": node}, "status": _RUNNING}


def measure(source: list[str], node_count: int) -> None:
    command = [sys.executable, "-m", "provider", "why", "--nodes", "-o", "json", *source]
    with tempfile.TemporaryFile() as out:
        start = time.monotonic()
        process = subprocess.Popen(command, stdout=out, env=isolated_environment())
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.monotonic() - start
        out.seek(0)
        rows = json.load(out) if status == 0 else []
    if len(rows) != node_count:
        raise click.ClickException(f"why should judge {node_count} Nodes, but judged {len(rows)}")
    first_reasons = Counter(row["reasons"][0]["code"] if row["reasons"] else "removable" for row in rows)
    cpu = usage.ru_utime + usage.ru_stime
    print(f"CPU {cpu:.1f} s  wall {wall:.1f} s  peak {usage.ru_maxrss / 1024:.0f} MiB  {dict(first_reasons)}")


def store_directly(plane: ControlPlane, manifests: list[Json]) -> None:
    """Writes the objects into the sandbox's etcd, in one transaction of at most 128."""

    def put(manifest: Json) -> Json:
        metadata = manifest["metadata"] | {"uid": str(uuid.uuid4()), "creationTimestamp": "2026-01-01T00:00:00Z"}
        folder = _ETCD_FOLDERS.get(manifest["kind"], f"{manifest['kind'].lower()}s")
        key = "/".join(filter(None, ("/registry", folder, metadata.get("namespace"), metadata["name"])))
        entry = {"key": key, "value": json.dumps(manifest | {"metadata": metadata})}
        return {"requestPut": {field: b64encode(text.encode()).decode() for field, text in entry.items()}}

    with closing(HTTPConnection(urlsplit(plane.etcd_url).netloc)) as connection:
        connection.request("POST", "/v3/kv/txn", json.dumps({"success": [put(each) for each in manifests]}))
        if (reply := connection.getresponse()).status != 200:
            raise click.ClickException(f"etcd answered {reply.status}: {reply.read().decode()}")


@click.command()
@click.option("--nodes", "node_count", default=2000, show_default=True)
@click.option("--pods", "pod_count", default=40000, show_default=True)
@click.option(
    "--quick",
    is_flag=True,
    help="Write the objects straight into etcd, which saves minutes. They are then stored as JSON, which the API "
    "server lists more slowly, so the wall time is too high.",
)
def main(node_count: int, pod_count: int, quick: bool) -> None:
    with ControlPlane() as plane, ThreadPoolExecutor(16) as pool:
        crds.install(plane.api)
        for manifests in (nodes(node_count, plane.api.create), workloads(node_count, pod_count)):
            while batch := list(islice(manifests, _BATCH)):  # a child's peak memory starts at that of its parent
                if quick:
                    store_directly(plane, batch)
                else:
                    list(pool.map(plane.api.create, batch))
        measure(["--kubeconfig", str(plane.kubeconfig())], node_count)


if __name__ == "__main__":
    main()
