"""What EC2 adds to the manifests, against moto's server."""

import secrets

import pytest

from provider.sandbox.crds import BOOTSTRAP
from tests.support.aws import moto_ec2
from tests.support.builders import Builder, subnet
from tests.support.commands import run_on
from tests.support.predictions import ARCH, BUILD, GIB, MIB, OURS, POD_SUBNET, ZONE, aws, prediction

A, B = "us-east-1a", "us-east-1b"
ZONE_ID = "topology.k8s.aws/zone-id"
NO_STATUS = {"status": None}


@pytest.fixture(scope="module", autouse=True)
def ec2():
    with moto_ec2() as ec2:
        yield ec2


@pytest.fixture(scope="module")
def module_environment(ec2):
    return ec2.environment


def nodeadm(build, **kubelet):
    return build.template(f"{BOOTSTRAP}/v1beta2", "NodeadmConfigTemplate", "workers", {"kubelet": kubelet})


def tagged(tier):
    return {"subnet": {"filters": [{"name": "tag:tier", "values": [tier]}]}}


@pytest.mark.parametrize(
    ("instance_type", "cpus", "gib", "arch", "devices"),
    [
        ("m5.xlarge", 4, 16, "amd64", {}),
        ("m6g.large", 2, 8, "arm64", {}),
        ("g4dn.12xlarge", 48, 192, "amd64", {"nvidia.com/gpu": 4}),
        ("g6f.large", 2, 8, "amd64", {"nvidia.com/gpu": 1}),
        ("trn2u.48xlarge", 192, 2048, "amd64", {"aws.amazon.com/neuron": 16, "aws.amazon.com/neuroncore": 128}),
        ("inf2.xlarge", 4, 16, "amd64", {"aws.amazon.com/neuron": 1, "aws.amazon.com/neuroncore": 2}),
    ],
)
def test_ec2_gives_the_size(instance_type, cpus, gib, arch, devices):
    seen = prediction(aws(BUILD, {"instanceType": instance_type}, template=NO_STATUS))

    assert (seen.capacity["cpu"], seen.labels[ARCH]) == (cpus * 1000, arch)
    assert seen.group.template.resources["cpu"].start.source.startswith("EC2")
    assert 0.9 * gib * GIB < seen.capacity["memory"] < gib * GIB
    assert {name: count for name, count in seen.allocatable.items() if "/" in name} == devices
    assert ("gpu-label-missing" in seen.codes) == bool(devices)


def test_an_unknown_type_spoils_no_other(predict, build):
    groups = build.aws({"bad": {"instance_type": "m99.huge"}, "workers": {"instance_type": "r5.large"}})
    for each in groups:
        each.pop("status", None)

    assert predict(groups).capacity["cpu"] == 2000
    bad = predict(name="bad")
    assert (bad.labels, bad.codes - {"arch-assumed"}) == (None, {"unknown-instance-type", "unknown-size"})
    assert "the nearest known name is m" in bad.message("unknown-instance-type")


def test_eks_reserves_by_the_interfaces_whatever_max_pods_is():
    seen = prediction(aws(BUILD, {"instanceType": "m5.xlarge"}, bootstrap=nodeadm(BUILD, flags=["--max-pods=110"])))

    assert (seen.capacity["pods"], seen.withheld("cpu")) == (110, 80)
    assert seen.withheld("memory") == (255 + 11 * 58 + 100) * MIB


def test_eks_pods_count_only_the_default_network_card():
    inner = {"instanceType": "p4d.24xlarge", "networkInterfaceType": "efa"}
    seen = prediction(aws(BUILD, inner, template=NO_STATUS, bootstrap=nodeadm(BUILD)))

    assert (seen.capacity["pods"], seen.withheld("cpu"), seen.capacity["vpc.amazonaws.com/efa"]) == (737, 310, 1)


@pytest.mark.parametrize(("use_max_pods", "pods"), [(None, 29), (False, 110)])
def test_amazon_linux_2_may_keep_the_kubelets_max_pods(use_max_pods, pods):
    config = BUILD.template(f"{BOOTSTRAP}/v1beta2", "EKSConfigTemplate", "workers", {"useMaxPods": use_max_pods})

    assert prediction(aws(BUILD, {"instanceType": "m5.large"}, bootstrap=config)).capacity["pods"] == pods


def test_an_unlisted_subnet_id_is_resolved_with_its_zone_id(ec2):
    subnet_id = ec2.subnet(ec2.vpc(), B, "10.0.0.0/24")
    seen = prediction(aws(BUILD, {"subnet": {"id": subnet_id}}, zone=None))

    zone_id = ec2.client.describe_subnets(SubnetIds=[subnet_id])["Subnets"][0]["AvailabilityZoneId"]
    assert (seen.labels[ZONE], seen.labels[ZONE_ID], seen.codes) == (B, zone_id, set())


def test_a_listed_subnet_is_trusted_where_ec2_does_not_return_it():
    seen = prediction(aws(BUILD, {"subnet": {"id": f"subnet-{B}"}}, zone=None))

    assert (seen.labels[ZONE], seen.codes, seen.bounds) == (B, set(), (0, 10))


def test_a_subnet_that_nobody_knows_is_a_finding_but_no_cap():
    seen = prediction(aws(BUILD, {"subnet": {"id": "subnet-typo"}}))

    assert (seen.codes, seen.bounds) == ({"subnet-not-found"}, (0, 10))


@pytest.mark.parametrize(("domain", "zone", "codes"), [(None, None, {"no-single-zone"}), (B, B, set())])
def test_filters_that_span_zones_need_a_failure_domain(ec2, domain, zone, codes):
    vpc, tier = ec2.vpc(), secrets.token_hex(4)
    ec2.subnet(vpc, A, "10.0.0.0/24", {"tier": tier})
    ec2.subnet(vpc, B, "10.0.1.0/24", {"tier": tier})
    seen = prediction(aws(BUILD, tagged(tier), zone=domain))

    assert (seen.labels.get(ZONE), seen.codes) == (zone, codes)
    assert seen.group.state.blueprint.launch.placement.failure_domains == (A, B)


def test_filters_skip_pod_subnets_and_prefer_the_clusters_vpc(ec2):
    vpc, tier = ec2.vpc(), secrets.token_hex(4)
    ec2.subnet(ec2.vpc(), A, "10.0.0.0/24", {"tier": tier})
    ec2.subnet(vpc, A, "10.0.0.0/24", {"tier": tier} | POD_SUBNET)
    ec2.subnet(vpc, B, "10.0.1.0/24", {"tier": tier})
    cluster = BUILD.aws_cluster(spec={"network": {"vpc": {"id": vpc}}})

    assert prediction(aws(BUILD, tagged(tier), cluster=cluster, zone=None)).labels[ZONE] == B


@pytest.mark.parametrize(("per_node", "replicas", "cap"), [(None, 0, 11), (None, 4, 11), ("3", 1, 3), ("20", 2, 2)])
def test_max_is_lowered_to_what_the_subnet_has_addresses_for(ec2, per_node, replicas, cap):
    small = subnet(A, id=ec2.subnet(ec2.vpc(), A, "10.0.0.0/28"))  # 11 free
    annotations = {OURS + "addresses-per-node": per_node}
    seen = prediction(aws(BUILD, subnets=[small], max_size=50, replicas=replicas, annotations=annotations))

    assert seen.bounds == (0, cap)
    assert "11 free addresses" in seen.message("subnet-too-small")


def test_pending_machines_of_another_group_count_against_the_subnet(ec2):
    small = subnet(A, id=ec2.subnet(ec2.vpc(), A, "10.0.0.0/28"))
    other = BUILD.machine_deployment(
        "other", replicas=8, infrastructure=BUILD.aws_machine_template(), bootstrap=BUILD.kubeadm_config_template()
    )

    assert prediction(aws(BUILD, subnets=[small]), other).bounds == (0, 3)


def test_on_eks_a_finding_says_what_the_vpc_cni_takes(ec2):
    subnets = [subnet(A, id=ec2.subnet(ec2.vpc(), A, "10.0.0.0/24"))]
    cluster = BUILD.aws_managed_control_plane(spec={"network": {"subnets": subnets}})
    seen = prediction(aws(BUILD, {"instanceType": "m5.xlarge"}, cluster=cluster))

    message = seen.message("vpc-cni-addresses")
    assert all(part in message for part in ("about 30 ", "60 when full", "251 free", "8 more nodes", "4 full"))
    assert seen.bounds == (0, 10)


@pytest.mark.parametrize(("identity", "cap"), [(None, 1), ("AWSClusterRoleIdentity", 10)])
def test_a_zone_that_does_not_offer_the_type_is_capped_unless_the_account_may_differ(identity, cap):
    cluster = BUILD.aws_cluster(spec={"identityRef": {"kind": identity}, "network": {"subnets": []}})
    seen = prediction(aws(BUILD, cluster=cluster, zone="us-east-1e", replicas=1))

    assert seen.bounds == (0, cap)
    assert ("type-not-offered" in seen.codes, ZONE_ID in seen.labels) == (identity is None,) * 2


def test_split_skips_a_type_that_a_zone_does_not_offer(ec2):
    flags = ("--instance-types", "m5.large,m4.large", "--zones", f"{A},us-east-1e", "--spot", "--on-demand-fallback")
    result = run_on(aws(Builder(), subnets=[]), "split", "workers", *flags)

    assert [each["metadata"]["name"] for each in result.documents if each["kind"] == "MachineDeployment"] == [
        "workers-m5-large-us-east-1a-spot",
        "workers-m4-large-us-east-1a-spot",
        "workers-m4-large-us-east-1e-spot",
        "workers-m5-large-us-east-1a-on-demand",
        "workers-m4-large-us-east-1e-on-demand",
    ]
    assert "us-east-1e does not offer m5.large" in result.words
