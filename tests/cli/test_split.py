"""split."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from provider.capi.annotations import Bounds
from provider.kube.yaml_documents import dump_documents, load_documents
from provider.model.labels import check_label
from provider.spread.zonal_copies import plan
from tests.support.builders import MAX_SIZE, MIN_SIZE, ZONES, Builder, node, subnet
from tests.support.commands import run, run_on
from tests.support.predictions import CAPACITY, OURS, POD_SUBNET, SIZED, ZONE, aws, other_cloud
from tests.support.waiting import eventually

BUILD = Builder()
ENTRY = {"class": "default", "name": "md-0", "replicas": 2, "metadata": {"annotations": {MIN_SIZE: "1", MAX_SIZE: "5"}}}
TOPOLOGY = {"topology": {"workers": {"machineDeployments": [ENTRY]}}}


@given(st.integers(1, 100), st.integers(1, 9), st.integers(0, 50), st.integers(0, 50))
def test_the_sums_hold_and_the_names_are_valid(length, count, low, spare):
    bounds = Bounds(low, max(low, count) + spare)
    parts = plan("n" * length, [f"Zone_{n}" for n in range(count)], bounds)

    assert tuple(map(sum, zip(*(part.bounds for part in parts), strict=True))) == bounds
    assert max(part.bounds.max for part in parts) - min(part.bounds.max for part in parts) <= 1
    for part in parts:
        assert part.bounds.max >= max(part.bounds.min, 1)
        check_label("name", part.name)


@given(st.dictionaries(st.text(), st.text()))
def test_text_stays_text_in_yaml(mapping):
    assert load_documents(dump_documents([{"a": mapping}]), "output") == [{"a": mapping}]


@pytest.mark.parametrize("text", ["y", "N", "1e3", "0o7", "08", "1", "on", "null"])
def test_what_kubectl_would_take_for_another_type_is_quoted(text):
    assert dump_documents([{"a": text}]) == f"a: '{text}'\n"


@pytest.mark.parametrize("flavour", ["v1beta2", "v1beta1"])
def test_the_output_of_a_live_group_applies_as_it_is(world, build, plane, controllers, serve):
    subnets = [subnet(ZONES[0]), subnet(ZONES[1]), subnet(ZONES[2], tags=POD_SUBNET)]
    annotations = {CAPACITY + "labels": f"{ZONE}={ZONES[0]},team=ml", OURS + "hourly-price": "1"}
    pinned = {"subnet": {"id": f"subnet-{ZONES[0]}"}}
    world.create(
        aws(build, pinned, subnets=subnets, zone=None, replicas=1, min_size=1, max_size=5, annotations=annotations)
    )
    controllers.settle()
    client = serve().client
    eventually(lambda: OURS + "observed-node" in world.get("MachineDeployment", "workers")["metadata"]["annotations"])

    result = run("split", "workers", "--kubeconfig", plane.kubeconfig(), "-n", world.namespace)

    template, *groups = result.documents
    assert "subnet" not in template["spec"]["template"]["spec"]
    for word in ("replicas", "uid", "resourceVersion", "managedFields", "status", "observed-node", "revision"):
        assert word not in result.out
    assert [(g["metadata"]["annotations"][MIN_SIZE], g["metadata"]["annotations"][MAX_SIZE]) for g in groups] == [
        ("1", "3"),
        ("0", "2"),
    ]
    assert all(g["metadata"]["annotations"][OURS + "hourly-price"] == "1" for g in groups)
    assert "kubectl delete machinedeployment workers" in result.err
    world.create(result.documents)
    controllers.settle()
    for zone in ZONES[:2]:
        group = build.id(f"workers-{zone}")
        labels = eventually(
            lambda g=group: client.refresh() or client.template_node_info(g), ignoring=(Exception,)
        ).metadata.labels
        assert (labels[ZONE], labels["team"]) == (zone, "ml")
    assert [len(world.machines(name)) for name in ("workers", f"workers-{ZONES[0]}", f"workers-{ZONES[1]}")] == [
        1,
        1,
        0,
    ]


@pytest.mark.parametrize(("name", "copied"), [("tag:tier", False), ("availability-zone", True)])
def test_only_filters_that_name_one_place_are_dropped(name, copied):
    objects = aws(BUILD, {"subnet": {"filters": [{"name": name, "values": [ZONES[0]]}]}})

    assert len(run_on(objects, "split", "workers").documents) == 3 + copied


def test_a_size_that_only_a_node_told_is_written_down_and_the_old_place_is_not():
    labels = {CAPACITY + "labels": "topology.kubernetes.io/region=fsn1,csi.hetzner.cloud/location=fsn1,team=ml"}
    *objects, deployment = other_cloud(BUILD, "HCloud", {}, zone="fsn1", annotations=labels)
    owner = {"ownerReferences": [{"kind": "MachineDeployment", "name": "workers"}]}
    machine_set = deployment | {"kind": "MachineSet", "metadata": {"name": "set", **owner}}
    running = [
        machine_set,
        BUILD.machine("m", machine_set, provider_id="hcloud://1", node="n"),
        node("n", "hcloud://1"),
    ]

    (group,) = run_on([*objects, deployment, *running], "split", "workers", "--zones", "nbg1").documents

    assert group["metadata"]["annotations"].items() >= (SIZED | {CAPACITY + "labels": "team=ml"}).items()


def test_azure_zones_come_from_the_cluster_and_stay_strings():
    cluster = {"spec": {"location": "eastus"}, "status": {"failureDomains": {"2": {}, "1": {}}}}
    template, *groups = run_on(
        other_cloud(BUILD, "Azure", {"failureDomain": "1"}, cluster=cluster), "split", "workers"
    ).documents

    assert template["spec"]["template"]["spec"] == {}
    assert [group["spec"]["template"]["spec"]["failureDomain"] for group in groups] == ["1", "2"]


@pytest.mark.parametrize(
    ("objects", "flags", "status", "words"),
    [
        (aws(BUILD, subnets=[]), [], 2, "name them with --zones"),
        (aws(BUILD), ["--zones", "us-east-1a,us-east-1z"], 2, "cannot use us-east-1z"),
        (aws(BUILD, subnets=[]), ["--zones", "us-east-1a,eu-west-1a"], 2, "no zone of the region"),
        (aws(BUILD), ["--zones", "us-east-1a,us-east-1a"], 2, "name each zone once"),
        (aws(BUILD, max_size=2), [], 2, "a max of 2 cannot be shared among 3"),
        (BUILD.aws({"workers": {}, "workers-us-east-1b": {}}), [], 1, "exists already"),
        ([BUILD.machine_set()], [], 2, "only a MachineDeployment"),
    ],
)
def test_refusals_print_no_yaml(objects, flags, status, words):
    result = run_on(objects, "split", "workers", *flags)

    assert (result.status, result.out) == (status, "")
    assert words in result.err


@pytest.mark.parametrize("made", [False, True], ids=["entry alone", "its MachineDeployment"])
def test_a_cluster_class_group_gives_topology_entries(made):
    owned = aws(BUILD, min_size=1, max_size=5, labels={"topology.cluster.x-k8s.io/deployment-name": "md-0"})[1:]
    objects = [BUILD.cluster(spec=TOPOLOGY), *(owned if made else [])]
    result = run_on(objects, "split", "workers" if made else "md-0", "--zones", ",".join(ZONES[:2]))

    assert yaml.safe_load(result.out) == [
        {
            "class": "default",
            "name": f"md-0-{zone}",
            "failureDomain": zone,
            "metadata": {"annotations": {MIN_SIZE: low, MAX_SIZE: high}},
        }
        for zone, low, high in ((ZONES[0], "1", "3"), (ZONES[1], "0", "2"))
    ]
