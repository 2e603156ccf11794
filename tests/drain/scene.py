"""A cluster of Nodes and pods as manifests, which can be judged in this process or created in an API server."""

import json
import tempfile
import time
from datetime import UTC, datetime

from provider.drain.verdicts import judge_nodes
from provider.fleet.settings import Settings
from provider.kube.manifests import Manifests
from provider.sources.nodes import nodes_in_files
from provider.sources.snapshot import take_snapshot
from tests.support import builders, pods
from tests.support.builders import Builder, manifest, merged

HOSTNAME = "kubernetes.io/hostname"
PREFIX = "cluster-autoscaler.kubernetes.io/"
SAFE = f"{PREFIX}safe-to-evict"
SCRATCH = {"name": "scratch", "emptyDir": {}}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_VERSIONS = {"Job": "batch/v1", "ReplicationController": "v1", "Rollout": "argoproj.io/v1alpha1"}


def ago(seconds):
    return datetime.fromtimestamp(time.time() - seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def owner(kind, name, **fields):
    reference = {"apiVersion": _VERSIONS.get(kind, "apps/v1"), "kind": kind, "name": name, "uid": name}
    return reference | {"controller": True} | fields


def term(app, key=HOSTNAME, **fields):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **fields}


def avoiding(app, key=HOSTNAME, **fields):
    return {"podAntiAffinity": {REQUIRED: [term(app, key, **fields)]}}


def beside(app, key=HOSTNAME, **fields):
    return {"podAffinity": {REQUIRED: [term(app, key, **fields)]}}


def spreading(app, key=HOSTNAME, **fields):
    return [term(app, key, **{"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"} | fields)]


class Scene:
    """Every Node has 4 cpus and 16Gi unless it says otherwise. A group's size is the number of its Nodes."""

    def __init__(self, build=None):
        self.build = build or Builder("shop")
        self.namespace = self.build.namespace
        self.groups = {}
        self.members = {}
        self.objects = {}

    def add(self, *manifests):
        for each in manifests:
            self.objects[each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]] = each

    def node(self, name, group="workers", *, size=None, labels=None, age=86400, **overrides):
        if group:
            self.members.setdefault(group, []).append(name)
        node = builders.node(name, f"test:///{name}", labels={HOSTNAME: name, **(labels or {})}, **overrides)
        status = {"capacity": size or {}, "allocatable": size or {}}
        self.add(merged(node, {"metadata": {"creationTimestamp": ago(age)}, "status": status}))

    def controller(self, kind, name, replicas=3, namespace=None, **overrides):
        restart = {"restartPolicy": "Never"} if kind == "Job" else {}
        template = {"metadata": {"labels": {"app": name}}, "spec": pods.spec(**restart)}
        selector = {"Job": None, "ReplicationController": {"app": name}}.get(kind, {"matchLabels": {"app": name}})
        count = None if kind in ("Job", "DaemonSet") else replicas
        body = {"spec": {"template": template, "selector": selector, "replicas": count}}
        self.add(manifest(_VERSIONS.get(kind, "apps/v1"), kind, name, namespace or self.namespace, body, **overrides))

    def pod(self, name, node, cpu="100m", *, kind="ReplicaSet", app=None, namespace=None, metadata=None, **fields):
        """Its controller is named after its app, and is added too. `fields` go into its spec, with a few exceptions."""
        app, namespace = app or name, namespace or self.namespace
        if kind and kind != "Rollout" and (kind, namespace, app) not in self.objects:
            self.controller(kind, app, namespace=namespace)
        own = {
            "labels": {"app": app},
            "annotations": fields.pop("annotations", None),
            "ownerReferences": kind and [owner(kind, app)],
            "creationTimestamp": ago(fields.pop("age", 60)),
        }
        status = {"phase": fields.pop("phase", "Running")}
        limits = fields.pop("limits", None)
        container = pods.container({"cpu": cpu} | fields.pop("requests", {}), limits, ports=fields.pop("ports", []))
        spec = {"containers": [container], "nodeName": node, **fields}
        self.add(pods.pod(name, spec, namespace, metadata=merged(own, metadata or {}), status=status))

    def budget(self, name, allowed, selector=None, namespace=None):
        spec = {"maxUnavailable": allowed, "selector": {"matchLabels": {"app": name}} if selector is None else selector}
        body = {"spec": spec, "status": {"disruptionsAllowed": allowed}}
        self.add(manifest("policy/v1", "PodDisruptionBudget", name, namespace or self.namespace, body))

    def attach_limit(self, node, count):
        driver = {"name": "disk.example.com", "nodeID": node, "allocatable": {"count": count}}
        self.add(manifest("storage.k8s.io/v1", "CSINode", node, None, {"spec": {"drivers": [driver]}}))

    def group_manifests(self):
        build = self.build
        yield from (build.cluster(), build.aws_cluster())
        for group in self.members | self.groups:
            arguments = {"replicas": len(self.members.get(group, ())), "max_size": 1000} | self.groups.get(group, {})
            yield build.aws_machine_template(group, arguments.pop("instance_type", "m6i.xlarge"))
            yield build.kubeadm_config_template(group)
            yield build.machine_set(group, **arguments)

    def machines(self, groups):
        for group in (each for each in groups if each["kind"] == "MachineSet"):
            for name in self.members.get(group["metadata"]["name"], ()):
                yield self.build.machine(name, group, provider_id=f"test:///{name}", node=name)

    def manifests(self):
        groups = list(self.group_manifests())
        return [*groups, *self.machines(groups), *self.objects.values()]

    def read(self, *arguments):
        with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
            json.dump({"apiVersion": "v1", "kind": "List", "items": self.manifests()}, file)
            file.flush()
            files = Manifests([file.name], "default")
        fleet = take_snapshot(files, Settings(from_files=True)).fleet
        workloads = nodes_in_files(files, fleet, arguments).workloads
        workloads.objects.from_files = False  # the scene is the whole cluster
        return workloads, fleet

    def verdicts(self, *arguments, only=()):
        workloads, fleet = self.read(*arguments)
        found = judge_nodes(workloads, fleet, workloads.objects.flags, time.time(), only)
        return {each.node.name: each for each in found}

    def codes(self, *arguments):
        """Of the Nodes that are in a group."""
        verdicts = self.verdicts(*arguments).items()
        return {name: [str(o.code) for o in each.obstacles] for name, each in verdicts if each.group}
