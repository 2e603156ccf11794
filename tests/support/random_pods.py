"""Groups that differ in every way that decides a fit, and seeded random pods that are often near their limits."""

import random

from tests.support.builders import PAUSED, ZONES, manifest
from tests.support.pods import (
    CAPACITY,
    ZONE,
    affinity,
    bound,
    claim,
    container,
    expression,
    mounts,
    sized,
    spec,
    spread,
    storage_class,
    terms,
    volume,
    workload,
)

GPU = "nvidia.com/gpu"
_RESOURCES = "capi-provider.cluster.x-k8s.io/resources"
_DROPPED = "node.kubernetes.io/disk-pressure:NoSchedule,status-taint.cluster-autoscaler.kubernetes.io/x:NoSchedule"
_GPU_NODE = sized("8", "32Gi", labels="pool=gpu,tier=3", taints="gpu=yes:NoSchedule")
_BATCH_NODE = sized("8", "16Gi", labels="pool=batch,tier=x", taints="batch:NoExecute,soft=yes:PreferNoSchedule")
GROUPS = {
    "small": {"zone": ZONES[0], "annotations": sized("2", "4Gi", labels="pool=web,tier=1")},
    "estimated": {"zone": ZONES[1], "instance_type": "m6i.xlarge", "annotations": {}},
    "arm": {"zone": ZONES[2], "instance_type": "m7g.large", "annotations": sized("2", "8Gi", taints=_DROPPED)},
    "gpu": {"zone": ZONES[0], "annotations": _GPU_NODE | {_RESOURCES: f"{GPU}=2,hugepages-2Mi=1Gi"}},
    "batch": {"zone": ZONES[1], "annotations": _BATCH_NODE | {CAPACITY + "ephemeral-disk": "20Gi"}},
    "zoneless": {"zone": None, "annotations": sized("4", "8Gi", labels="pool=web,tier=10")},
    "crowded": {"zone": ZONES[2], "annotations": sized("16", "64Gi", labels="pool=crowded", maxPods="3")},
    "paused": {"zone": ZONES[2], "annotations": sized("64", "256Gi") | {PAUSED: ""}},
    "running": {"zone": ZONES[2], "replicas": 1, "annotations": sized("64", "256Gi", labels="pool=stale")},
}
_LABELS = {
    ZONE: ZONES,
    "failure-domain.beta.kubernetes.io/zone": ZONES,
    "kubernetes.io/arch": ("amd64", "arm64"),
    "node.kubernetes.io/instance-type": ("m6i.xlarge", "m7g.large"),
    "kubernetes.io/hostname": ("some-node", "other-node"),
    "pool": ("web", "gpu", "batch", "crowded", "running", "stale"),
    "tier": ("1", "3", "10"),
    "absent": ("a", "b"),
}
_TOLERATIONS = [
    {"operator": "Exists"},
    {"operator": "Exists", "effect": "NoSchedule"},
    {"key": "gpu", "value": "yes"},
    {"key": "gpu", "value": "no"},
    {"key": "gpu", "operator": "Exists", "effect": "NoExecute"},
    {"key": "gpu", "operator": "Equal", "value": "yes", "effect": "NoSchedule"},
    {"key": "batch"},
    {"key": "batch", "operator": "Exists", "effect": "NoSchedule"},
    {"key": "by-hand", "operator": "Exists"},
]
# Several are just what some group has left, or one unit more.
_AMOUNTS = {
    "cpu": ("0", "100m", "0.25", "500m", "1", "1850m", "1851m", "3", "3850m", "7700m", "7851m"),
    "memory": ("64Mi", "500M", "1Gi", "2Gi", "3496Mi", "3497Mi", "7592Mi", "14709Mi", "14710Mi", "30Gi"),
}
_DEVICES = {GPU: ("1", "2", "3"), "hugepages-2Mi": ("512Mi", "2Gi"), "ephemeral-storage": ("1Gi", "21Gi")}
_SMALL = {"cpu": "50m", "memory": "32Mi"}
CLAIMS = ("in-a", "in-b-or-c", "local", "unpinned", "labelled", "not-in-a", "zonal", "any-zone", "static", "too-large")
LIVE_ONLY_CLAIMS = ("missing", "immediate", "static-none")
"""The cluster refuses these for what is not there, which files cannot show."""


def cluster(build, names=tuple(GROUPS)):
    """A subnet that the cluster does not list leaves the group `zoneless` with no zone label."""
    elsewhere = build.aws_machine_template("zoneless", inner={"subnet": {"id": "subnet-elsewhere"}})
    objects = build.aws({name: GROUPS[name] for name in names}, max_size=1000)
    return [elsewhere if each == build.aws_machine_template("zoneless") else each for each in objects]


def objects(namespace):
    def daemon_set(name, pod_spec):
        return workload("DaemonSet", name, pod_spec, namespace)

    def listening(*ports, **fields):
        return {"containers": [container({"cpu": "50m", "memory": "200Mi"}, ports=list(ports))], **fields}

    everywhere = {"tolerations": [{"operator": "Exists"}]}
    in_c = terms([expression(ZONE, "In", ZONES[2])])
    overhead = {"handler": "kata", "overhead": {"podFixed": {"cpu": "250m", "memory": "160Mi"}}}
    return [
        daemon_set("cni", spec({"cpu": "100m", "memory": "400Mi"}, **everywhere)),
        daemon_set("logs", listening({"containerPort": 80, "hostPort": 2020})),
        daemon_set("limits-only", spec(limits={"memory": "1Gi"})),
        daemon_set(
            "driver",
            listening({"containerPort": 53, "hostPort": 53, "protocol": "UDP", "hostIP": "127.0.0.1"})
            | {"nodeSelector": {"pool": "gpu"}, "initContainers": [container({"cpu": "200m"}, name="init")]}
            | everywhere,
        ),
        daemon_set("implied-port", listening({"containerPort": 9100}, hostNetwork=True, affinity=affinity(in_c))),
        daemon_set(
            "critical", spec({"cpu": "150m"}, priorityClassName="system-node-critical", nodeSelector={"x": "y"})
        ),
        *bound("in-a", terms([expression("topology.ebs.csi.aws.com/zone", "In", ZONES[0])]), namespace),
        *bound("in-b-or-c", terms(*([expression(ZONE, "In", zone)] for zone in ZONES[1:])), namespace),
        *bound("local", terms([expression("kubernetes.io/hostname", "In", "some-node")]), namespace),
        *bound("unpinned", None, namespace),
        *bound("labelled", None, namespace, labels={"failure-domain.beta.kubernetes.io/zone": "__".join(ZONES[:2])}),
        *bound("not-in-a", terms([expression(ZONE, "NotIn", ZONES[0]), expression("pool", "Exists")]), namespace),
        storage_class("zonal", *ZONES[1:]),
        storage_class("any-zone"),
        storage_class("immediate", volumeBindingMode="Immediate"),
        storage_class("static", provisioner="kubernetes.io/no-provisioner"),
        volume("small", terms([expression(ZONE, "In", ZONES[0])]), storageClassName="static")
        | {"status": {"phase": "Available"}},
        volume("large", in_c, "10Gi", storageClassName="static") | {"status": {"phase": "Available"}},
        *(claim(name, namespace, storageClassName=name) for name in ("zonal", "any-zone", "immediate", "static")),
        claim("too-large", namespace, "5Gi", storageClassName="static"),
        claim("static-none", namespace, "50Gi", storageClassName="static"),
        manifest("node.k8s.io/v1", "RuntimeClass", "kata", None, overhead),
        manifest("scheduling.k8s.io/v1", "PriorityClass", "expendable", None, {"value": -11}),
        manifest("scheduling.k8s.io/v1", "PriorityClass", "lowest", None, {"value": -10}),
    ]


def random_spec(seed):
    rng = random.Random(seed)

    def chance(share):
        return rng.random() < share

    fields = _resources(rng)
    if chance(0.3):
        fields["nodeSelector"] = {
            key: rng.choice(_LABELS[key]) for key in rng.sample([*_LABELS], rng.choice((1, 1, 2)))
        }
    if chance(0.4):
        fields["affinity"] = affinity({"nodeSelectorTerms": [_term(rng) for _ in range(rng.randint(1, 2))]})
    fields["tolerations"] = rng.sample(_TOLERATIONS, rng.randint(0, 3))
    if chance(0.25):
        number, protocol = rng.choice((2020, 53, 9100, 8080)), rng.choice(("TCP", "TCP", "UDP"))
        port = {"containerPort": number, "protocol": protocol, "hostIP": rng.choice(("", "127.0.0.1", "127.0.0.2"))}
        fields["hostNetwork"] = chance(0.4)
        holder = rng.choice(fields["containers"] + fields["initContainers"])
        holder["ports"] = [port if fields["hostNetwork"] else port | {"hostPort": number}]
    if chance(0.2):
        when = rng.choice(("DoNotSchedule", "DoNotSchedule", "ScheduleAnyway"))
        fields["topologySpreadConstraints"] = [spread(rng.choice([*_LABELS]), when)]
    if chance(0.3):
        fields["volumes"] = mounts(rng.choice(CLAIMS * 2 + LIVE_ONLY_CLAIMS))
    if chance(0.1):
        fields["runtimeClassName"] = "kata"
    if chance(0.06):
        fields["priorityClassName"] = rng.choice(("expendable", "lowest"))
    return fields


def _resources(rng):
    def some_container(name, **fields):
        amounts = {resource: rng.choice(choices) for resource, choices in _AMOUNTS.items() if rng.random() < 0.5}
        devices = {resource: rng.choice(choices) for resource, choices in _DEVICES.items() if rng.random() < 0.06}
        if "hugepages-2Mi" in devices:
            amounts.setdefault("memory", "64Mi")
        if rng.random() < 0.3:
            return container(None, amounts | devices, name, **fields)
        return container(amounts, devices | ({"memory": "99Gi"} if "memory" in amounts else {}), name, **fields)

    if rng.random() < 0.15:
        own = {resource: rng.choice(choices[1:]) for resource, choices in _AMOUNTS.items()}
        asked = {resource: amount for resource, amount in _SMALL.items() if rng.random() < 0.5}
        return {
            "containers": [container(asked)],
            "initContainers": [],
            "resources": {rng.choice(("requests", "limits")): own},
        }
    policies = [rng.choice(({}, {"restartPolicy": "Always"})) for _ in range(rng.choice((0, 0, 0, 1, 2, 3)))]
    return {
        "containers": [some_container(f"main-{number}") for number in range(rng.choice((1, 1, 2)))],
        "initContainers": [some_container(f"init-{number}", **policy) for number, policy in enumerate(policies)],
    }


def _term(rng):
    def some_expression():
        operator = rng.choice(("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"))
        if operator in ("Gt", "Lt"):
            return expression("tier", operator, rng.choice(("1", "2", "03", "10", "x")))
        key = rng.choice([*_LABELS])
        return expression(key, operator, *rng.sample(_LABELS[key], rng.randint(1, 2) * operator.endswith("In")))

    if rng.random() < 0.1:
        return {"matchFields": [expression("metadata.name", rng.choice(("In", "NotIn")), "some-node")]}
    return {"matchExpressions": [some_expression() for _ in range(rng.choice((0, 1, 1, 1, 1, 2, 2)))]}
