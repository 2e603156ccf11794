"""CAPA's subnet choice, from the manifests alone."""

import pytest

from tests.support.builders import subnet
from tests.support.predictions import BUILD, OLD_ZONE, POD_SUBNET, REGION, ZONE, aws, prediction

A, B, C = "us-east-1a", "us-east-1b", "us-east-1c"
EBS = "topology.ebs.csi.aws.com/zone"
EDGE = "us-east-1-bos-1a"
PODS_A = subnet(A, id="subnet-pods", tags=POD_SUBNET)
PUBLIC_C = subnet(C, id="subnet-public", isPublic=True)
LOCAL = subnet(EDGE, zoneType="local-zone")


@pytest.mark.parametrize(
    ("domain", "inner", "subnets", "zone", "chosen"),
    [
        pytest.param(B, {}, [subnet(A), subnet(B)], B, f"subnet-{B}", id="zone alone"),
        pytest.param(A, {}, [PODS_A, subnet(A)], A, f"subnet-{A}", id="pod subnet first"),
        pytest.param(A, {}, [subnet(A), PODS_A], A, f"subnet-{A}", id="pod subnet last"),
        pytest.param(None, {}, [PODS_A, PUBLIC_C, LOCAL, subnet(B), subnet(A)], B, f"subnet-{B}", id="nothing"),
        pytest.param(None, {"publicIP": True}, [subnet(A), PUBLIC_C], C, "subnet-public", id="public"),
        pytest.param(None, {"subnet": {"id": f"subnet-{B}"}}, [subnet(A), subnet(B)], B, f"subnet-{B}", id="id"),
        pytest.param(
            None,
            {"subnet": {"id": "subnet-1"}},
            [subnet(B, id="name", resourceID="subnet-1")],
            B,
            "subnet-1",
            id="real id",
        ),
        pytest.param(None, {"subnet": {"id": LOCAL["id"]}}, [subnet(A), LOCAL], EDGE, LOCAL["id"], id="edge by id"),
        pytest.param(B, {}, [], B, None, id="no subnets yet"),
        pytest.param(B, {}, [{"id": "subnet-1"}], B, None, id="no zones yet"),
        pytest.param(B, {}, [subnet(A), {"id": "subnet-1"}], B, None, id="some zones yet"),
        pytest.param(B, {"subnet": {"id": "subnet-unlisted"}}, [subnet(A)], B, None, id="unlisted id"),
        pytest.param(B, {"publicIP": True}, [subnet(B, isPublic=None)], B, None, id="not known to be public yet"),
        pytest.param(B, {"networkInterfaces": ["eni-1"]}, [subnet(A)], B, None, id="own interface"),
        pytest.param(
            None, {"subnet": {"filters": [{"name": "availability-zone", "values": [C]}]}}, [], C, None, id="zone filter"
        ),
    ],
)
def test_the_zone_is_where_capa_launches(domain, inner, subnets, zone, chosen):
    seen = prediction(aws(BUILD, inner, subnets=subnets, zone=domain))

    assert [seen.labels[key] for key in (ZONE, OLD_ZONE, EBS)] == [zone] * 3
    placement = seen.group.state.blueprint.launch.placement
    assert (placement.subnet and placement.subnet.value) == chosen
    assert (seen.codes, seen.bounds) == (set(), (0, 10))


@pytest.mark.parametrize(
    ("domain", "inner", "subnets", "code", "zone"),
    [
        (A, {"subnet": {"id": f"subnet-{B}"}}, [subnet(A), subnet(B)], "zone-subnet-conflict", None),
        (A, {}, [PODS_A, subnet(A, isPublic=True), subnet(B)], "pod-subnets-only", A),
        (None, {"subnet": {"id": "subnet-pods"}}, [PODS_A], "pod-subnets-only", None),
        (C, {}, [subnet(A), PUBLIC_C], "no-usable-subnet", C),
        (A, {"publicIP": True}, [subnet(A), PUBLIC_C], "no-usable-subnet", A),
        (None, {"publicIP": True, "subnet": {"id": f"subnet-{A}"}}, [subnet(A)], "no-usable-subnet", None),
        (EDGE, {}, [subnet(A), LOCAL], "no-usable-subnet", EDGE),
        (A, {"subnet": {"filters": [{"name": "availability-zone", "values": [B]}]}}, [], "zone-subnet-conflict", None),
        ("1", {}, [], "invalid-zone", None),
        ("us-east-1", {}, [subnet(A)], "invalid-zone", None),
        ("eu-west-1a", {}, [subnet(A)], "invalid-zone", None),
    ],
)
def test_a_group_that_cannot_launch_is_capped_at_its_size(domain, inner, subnets, code, zone):
    seen = prediction(aws(BUILD, inner, subnets=subnets, zone=domain, replicas=2))

    assert seen.codes == {code, "max-capped"}
    assert seen.labels.get(ZONE) == seen.labels.get(EBS) == zone
    assert seen.bounds == (0, 2)


def test_a_cap_never_goes_below_min():
    assert prediction(aws(BUILD, zone="1", min_size=3, replicas=1)).bounds == (3, 3)


@pytest.mark.parametrize(
    "inner",
    [{}, {"subnet": {"id": "subnet-unlisted"}}, {"subnet": {"filters": [{"name": "tag:tier", "values": ["nodes"]}]}}],
)
def test_a_zone_that_only_the_cloud_knows_stays_out(inner):
    seen = prediction(aws(BUILD, inner, subnets=[], zone=None))

    assert not [key for key in seen.labels if "zone" in key]
    assert (seen.codes, seen.bounds) == ({"zone-not-known-yet"}, (0, 10))


def test_on_eks_the_network_is_the_control_planes():
    spec = {"region": "eu-west-1", "network": {"subnets": [subnet("eu-west-1b")]}}
    seen = prediction(aws(BUILD, cluster=BUILD.aws_managed_control_plane(spec=spec), zone=None))

    assert (seen.labels[REGION], seen.labels[ZONE]) == ("eu-west-1", "eu-west-1b")


def test_without_the_cluster_object_the_region_stays_out():
    seen = prediction(each for each in aws(BUILD) if each["kind"] != "AWSCluster")

    assert (seen.labels[ZONE], REGION in seen.labels, seen.codes) == (A, False, {"missing-cluster"})


def test_a_failure_domain_on_the_machine_template_is_not_the_zone():
    seen = prediction(aws(BUILD, {"failureDomain": C}, zone=None))

    assert (seen.labels[ZONE], seen.codes) == (A, {"misplaced-failure-domain"})


@pytest.mark.parametrize(("inner", "labelled"), [({"spotMarketOptions": {}}, True), ({"marketType": "Spot"}, False)])
def test_only_spot_options_give_the_interruptible_label(inner, labelled):
    seen = prediction(aws(BUILD, inner))

    assert ("cluster.x-k8s.io/interruptible" in seen.labels) == labelled
    assert seen.group.state.blueprint.launch.hardware.spot
