"""The template and bounds of MachinePools."""

import time
from functools import partial

import pytest

from provider.sandbox.crds import BOOTSTRAP, INFRASTRUCTURE
from tests.support.aws import moto_ec2
from tests.support.builders import manifest, merged, node
from tests.support.predictions import ARCH, GIB, MIB, OS, OURS, POD_SUBNET, REGION, SIZED, TYPE, ZONE, MemoryWorld

A, B = "us-east-1a", "us-east-1b"
AZURE_KINDS = ("AzureMachinePool", "AzureManagedMachinePool")
GROUP = {"minSize": 0, "maxSize": 10, "awsLaunchTemplate": {"instanceType": "m5.xlarge"}}


@pytest.fixture(scope="module", autouse=True)
def ec2():
    with moto_ec2() as ec2:
        yield ec2


@pytest.fixture(scope="module")
def module_environment(ec2):
    return ec2.environment


def create_pool(predict, build, kind, spec, *, config=None, domains=None, ids=None, zone=None, **group):
    version = "v1beta1" if kind in AZURE_KINDS else "v1beta2"
    infrastructure = manifest(f"{INFRASTRUCTURE}/{version}", kind, "workers", build.namespace, {"spec": spec})
    objects = [build.cluster(), build.aws_cluster(), infrastructure]
    if config:
        objects.append(manifest(f"{BOOTSTRAP}/v1beta2", "KubeadmConfig", "workers", build.namespace, {"spec": config}))
    made = build.scalable(
        "MachinePool", "workers", zone=zone, infrastructure=infrastructure, bootstrap=objects[-1], **group
    )
    bootstrap = {} if config else {"bootstrap": {"configRef": None, "dataSecretName": ""}}
    changes = {"failureDomains": domains, "providerIDList": ids, "template": {"spec": bootstrap}}
    return predict(objects, merged(made, {"spec": changes}), kind="MachinePool")


@pytest.fixture
def memory():
    return MemoryWorld()


@pytest.fixture
def pool(memory):
    return partial(create_pool, memory.predict, memory.build)


@pytest.fixture
def served_pool(predict, build):
    return partial(create_pool, predict, build)


@pytest.mark.parametrize(
    ("spec", "domains", "zone"),
    [
        ({"subnets": [{"id": f"subnet-{B}"}], "availabilityZones": [A]}, None, B),
        ({"subnets": [{"id": f"subnet-{A}"}, {"id": f"subnet-{B}"}]}, None, None),
        ({"subnets": [{"id": f"subnet-{A}"}, {"id": "subnet-unknown"}]}, None, None),
        ({"availabilityZones": [B]}, [A], B),
        ({"availabilityZones": [A, B]}, None, None),
        ({}, [B], B),
        ({}, [A, B], None),
        ({}, None, None),
    ],
)
def test_an_auto_scaling_group_has_a_zone_only_if_it_has_one(pool, spec, domains, zone):
    seen = pool("AWSMachinePool", GROUP | spec, domains=domains)

    assert (seen.labels.get(ZONE), seen.labels[TYPE], seen.capacity["cpu"]) == (zone, "m5.xlarge", 4000)
    assert ("no-single-zone" in seen.codes) == (zone is None)


def test_the_filters_of_all_a_pools_subnets_must_hold_together(pool, ec2):
    vpc = ec2.vpc()
    ec2.subnet(vpc, A, "10.0.1.0/24", {"tier": "nodes"})
    ec2.subnet(vpc, A, "10.0.2.0/24", {"tier": "nodes", "team": "ml"} | POD_SUBNET)
    ec2.subnet(vpc, B, "10.0.3.0/24", {"tier": "nodes", "team": "ml"})
    filters = [{"name": "tag:tier", "values": ["nodes"]}], [{"name": "tag:team", "values": ["ml"]}]
    subnets = [{"filters": each} for each in filters]
    subnets.append({"id": f"subnet-{B}", "filters": [{"name": "tag:team", "values": ["lost"]}]})

    assert pool("AWSMachinePool", GROUP | {"subnets": subnets}).labels[ZONE] == B


def test_an_aks_pool_wakes_unaided_with_its_taints(pool):
    taints = [{"key": "team", "value": "ml", "effect": "NoSchedule"}]
    seen = pool("AzureManagedMachinePool", {"sku": "Standard_E8-4ds_v5", "taints": taints})

    assert (seen.capacity["cpu"], seen.withheld("cpu"), seen.taints) == (4000, 140, ["team=ml:NoSchedule"])


def test_the_failure_domain_in_a_pools_template_places_nothing(pool):
    assert ZONE not in pool("AWSMachinePool", GROUP, zone=B).labels


def test_max_never_passes_the_pools_own(pool):
    assert pool(
        "AWSMachinePool",
        GROUP | {"maxSize": 2},
        min_size=3,
        replicas=2,
        annotations={OURS + "pool-scale-down": "any-node"},
    ).bounds == (2, 2)


def test_a_rotated_join_token_is_no_new_revision(served_pool, predict, world):
    served_pool("AWSMachinePool", GROUP, config={"files": []}, ids=["aws:///a/i-1"], replicas=1)
    world.create(node("member", "aws:///a/i-1", labels={"daemon": "yes"}))
    time.sleep(1)  # Kubernetes' timestamps are whole seconds
    token = {"spec": {"joinConfiguration": {"discovery": {"bootstrapToken": {"token": "new"}}}}}
    path = world.api.path("KubeadmConfig", world.namespace, "workers") + "?fieldManager=manager"
    world.api.request("PATCH", path, token, "application/merge-patch+json")

    assert predict(kind="MachinePool").group.state.observed_nodes.live.observation.labels == {"daemon": "yes"}


def test_a_pools_bootstrap_config_is_not_a_template(pool):
    flags = [{"name": "node-labels", "value": "team=ml"}]
    seen = pool(
        "AWSMachinePool", GROUP, config={"joinConfiguration": {"nodeRegistration": {"kubeletExtraArgs": flags}}}
    )

    assert seen.labels["team"] == "ml"


def test_mixed_instances_promise_only_the_smallest_and_no_type(pool, memory):
    memory.create(node("member", "aws:///a/i-1", labels={TYPE: "c5.2xlarge"}))
    overrides = [{"instanceType": "c5.2xlarge"}, {"instanceType": "r5.xlarge"}]
    seen = pool("AWSMachinePool", GROUP | {"mixedInstancesPolicy": {"overrides": overrides}}, ids=["aws:///a/i-1"])

    assert (TYPE in seen.labels, seen.capacity["cpu"]) == (False, 4000)
    assert seen.capacity["memory"] < 16 * GIB


def test_the_pools_own_bounds_narrow_the_groups(pool):
    seen = pool("AWSMachinePool", GROUP | {"minSize": 2, "maxSize": 4}, replicas=2)

    assert seen.bounds == (2, 4)
    assert "spec.maxSize is 4" in seen.message("pool-bounds")


def test_a_managed_node_group_needs_no_bootstrap_config(pool):
    spec = {
        "instanceType": "m6g.4xlarge",
        "amiType": "AL2023_ARM_64_STANDARD",
        "capacityType": "spot",
        "diskSize": 50,
        "subnetIDs": [f"subnet-{B}"],
        "scaling": {"maxSize": 7},
        "labels": {"team": "ml"},
        "taints": [{"key": "team", "value": "ml", "effect": "no-schedule"}],
    }
    seen = pool("AWSManagedMachinePool", spec)

    wanted = {ZONE: B, ARCH: "arm64", "team": "ml", "eks.amazonaws.com/capacityType": "SPOT"}
    assert wanted.items() <= seen.labels.items()
    assert (seen.taints, seen.bounds, seen.capacity["pods"]) == (["team=ml:NoSchedule"], (0, 7), 110)
    assert seen.withheld("memory") == (255 + 11 * 234 + 100) * MIB


@pytest.mark.parametrize(("domains", "zone"), [(["2"], "eastus-2"), (["1", "2"], None)])
def test_an_azure_scale_set(pool, domains, zone):
    spec = {"location": "eastus", "template": {"vmSize": "Standard_D4s_v5", "osDisk": {"osType": "Windows"}}}
    seen = pool("AzureMachinePool", spec, domains=domains, annotations=SIZED)

    assert (seen.labels.get(ZONE), seen.labels[REGION], seen.labels[OS]) == (zone, "eastus", "windows")


def test_the_only_node_of_a_pool_that_spans_zones_teaches_no_zone(served_pool, world, module_server):
    member = node("member", f"aws:///{A}/i-1", labels={ZONE: A, "daemon": "yes"})
    world.create(member)
    seen = served_pool("AWSMachinePool", GROUP, ids=[f"aws:///{A}/i-1"], replicas=1)

    assert (seen.labels["daemon"], ZONE in seen.labels) == ("yes", False)
    assert module_server.client.node_group_for_node(member).id == seen.group.id
