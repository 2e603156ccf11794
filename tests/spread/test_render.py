"""render, on plain groups and MachinePools."""

import copy
import re
from textwrap import indent

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from provider.model.labels import check_label
from provider.sandbox.controllers.nodes import aws_template_status
from provider.spread.annotation import Member
from provider.spread.members import member_name, template_name
from provider.spread.pool_plan import CAPACITY_TYPE, Offer
from tests.support.builders import MAX_SIZE, MIN_SIZE, ZONES, Builder, manifest, merged
from tests.support.commands import ROOT, run, run_on
from tests.support.in_process import snapshot_of
from tests.support.predictions import OURS, TYPE, ZONE, other_cloud
from tests.support.rendering import SPREAD, annotations, groups, inner, named, rendered, spread_of

BUILD = Builder()
A, B, C = ZONES
POOL = {"zones": [A, B], "types": ["m6i.xlarge", "m5.xlarge"], "markets": ["spot", "on-demand"]}
INFRASTRUCTURE = "infrastructure.cluster.x-k8s.io/v1beta2"


def source(min_size=3, replicas=None, more=None, build=BUILD, **keys):
    return build.aws(min_size=min_size, replicas=replicas, annotations=spread_of(POOL | keys) | (more or {}))


def sizes(documents):
    """The min, the max and whether it is vacated, by name."""
    return {
        name: (int(notes[MIN_SIZE]), int(notes[MAX_SIZE]), OURS + "vacate" in notes)
        for name, notes in ((name, annotations(group)) for name, group in groups(documents).items())
    }


@pytest.mark.parametrize("version", ["v1beta2", "v1beta1"])
def test_a_pool_is_added_and_the_original_stays_with_its_machines(version):
    other = manifest("v1", "ConfigMap", "other", None, {"data": {"script": "a\n b\n", "on": "no"}})
    objects = [*source(replicas=7, build=Builder(version=version)), other | {"status": None}]

    result = run_on(objects, "render")

    assert (result.status, result.err) == (0, "")
    assert sizes(result.documents) == {
        "workers": (0, 10, True),
        **{f"workers-{name}-xlarge-{zone}-spot": (0, 10, False) for name in ("m6i", "m5") for zone in (A, B)},
        f"workers-{A}-on-demand": (2, 10, False),
        f"workers-{B}-on-demand": (1, 10, False),
    }
    original, *members = groups(result.documents).values()
    assert original["spec"] == objects[4]["spec"]
    assert all(each in result.documents for each in objects if each["kind"] != "MachineDeployment")
    assert {annotations(each)[OURS + "shared-max"] for each in (original, *members)} == {"workers=10"}
    for member in members:
        template = named(result.documents, inner(member)["infrastructureRef"])
        market = member["spec"]["template"]["metadata"]["labels"][CAPACITY_TYPE]
        assert ("spotMarketOptions" in inner(template)) == (market == "spot") == (member not in members[-2:])
        assert "replicas" not in member["spec"]
        assert SPREAD not in annotations(member)
        for kept in (template, named(result.documents, inner(member)["bootstrap"]["configRef"])):
            assert annotations(kept)["helm.sh/resource-policy"] == "keep"
            assert annotations(kept)["argocd.argoproj.io/sync-options"] == "Prune=false"
            assert annotations(kept)["kustomize.toolkit.fluxcd.io/prune"] == "disabled"
    assert run("render", "-f", "-", stdin=result.out.encode()).out == result.out


def test_other_objects_keep_their_meaning():
    text = "apiVersion: v1\nkind: X\nspec: {a: 1e+06, b: 0o644, c: 0644, d: '1e+06', f: 1.5, g: [], h: ''}"

    (printed,) = run("render", "-f", "-", stdin=text.encode()).documents

    assert list(printed["spec"].values()) == [1000000, 420, 420, "1e+06", 1.5, [], ""]


@pytest.mark.parametrize("quote", ["", "'"])
def test_what_parsers_disagree_on_is_printed_as_it_was_written(quote):
    values = ["y", "N", "1e3", "1e-3", "1.5e3", "-.5", "08", "0X1F", "+0o7", "1e_3", "1:30", "2026-1-1"]
    text = "apiVersion: v1\nkind: X\nspec:\n" + "".join(f"- {quote}{each}{quote}\n" for each in values) + "- café\n"
    in_a_list = "apiVersion: v1\nkind: List\nitems:\n-\n" + indent(text, "  ")

    assert run("render", "-f", "-", stdin=f"{text}---\n{in_a_list}".encode()).out == f"{text}---\n{text}"


def test_a_group_that_was_spread_is_not_told_to_get_a_zone():
    objects = other_cloud(
        BUILD, "GCP", {"instanceType": "n2-standard-4"}, zone=None, annotations=spread_of({"zones": ["us-east1-b"]})
    )

    assert "no-single-zone" not in run_on(objects, "check").out


def test_names_and_hashes_are_those_that_were_released():
    """Another name for any of these would replace every node of a user's pool."""
    spot, fallback = (Member(Offer("Standard_D4s_v5", s, "1"), fallback=not s, retired=False) for s in (True, False))
    machine = {"kind": "K", "spec": {"template": {"spec": {"b": [1.5, True, "é"], "a": {}}}}}

    assert [member_name("web.v2", each) for each in (spot, fallback, fallback._replace(fallback=False))] == [
        "web-v2-standard-d4s-v5-1-spot",
        "web-v2-1-on-demand",
        "web-v2-standard-d4s-v5-1-on-demand",
    ]
    assert member_name("w" * 45, spot) == "w" * 45 + "-stand-af6a77-spot"
    assert member_name("workers", spot, "a-cluster-with-a-long-name") == "workers-standard-d4s-v5-1-spot"
    assert template_name("web", machine, spot.offer) == "web-standard-d4s-v5-spot-5d39c4a533"
    assert [each["metadata"]["name"] for each in rendered(source()) if "spread-of" in str(each)][:4] == [
        "workers-m6i-xlarge-spot-e0061f6e30",
        "workers-c9aff64ba7",
        "workers-m5-xlarge-spot-b87d3b97f3",
        "workers-m6i-xlarge-on-demand-06db80e878",
    ]


@given(*[st.text("aZ0._-", min_size=1, max_size=70).map("g{}".format)] * 3, st.booleans(), st.integers(0, 32))
def test_names_are_valid_and_keep_their_market(group, instance_type, zone, spot, cluster):
    member = Member(Offer(instance_type, spot, zone), fallback=False, retired=False)
    name = member_name(group, member, "c" * cluster)
    made = f"{'c' * cluster}-{name}-x7k2p" if cluster else name

    for each in (made, template_name(group, {"kind": "K", "spec": {}}, member.offer)):
        check_label("name", each)
        assert re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", each)
    assert bool(re.search(r"-spot(-[a-z0-9]{5})?$", made)) == spot


def subsets(*items):
    return st.lists(st.sampled_from(items), min_size=1, unique=True)


CHOICES = st.fixed_dictionaries(
    {"zones": subsets(*ZONES), "types": subsets("m5.large", "c5.large"), "markets": subsets("spot", "on-demand")}
)


@settings(max_examples=8)
@given(CHOICES, CHOICES)
def test_an_edit_of_the_output_drops_no_group_and_gives_what_the_source_would(before, after):
    output = rendered(source(**before))
    edited = copy.deepcopy(output)
    annotations(groups(edited)["workers"]).update(spread_of(after))

    again, fresh = rendered(edited), rendered(source(**after))

    assert groups(again).items() >= groups(fresh).items()
    left = groups(output).keys() - groups(fresh).keys()
    assert {name: sizes(again)[name] for name in left} == dict.fromkeys(left, (0, 10, True))
    assert rendered(again) == again


def test_new_bounds_in_the_output_reach_the_members():
    output = rendered(source())
    annotations(groups(output)["workers"]).update({MIN_SIZE: "6", MAX_SIZE: "20"})

    assert groups(rendered(output))[f"workers-{A}-on-demand"]["metadata"]["annotations"] == {
        MIN_SIZE: "3",
        MAX_SIZE: "20",
        OURS + "shared-max": "workers=20",
        OURS + "spread-of": "workers",
    }


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"retire": {"types": ["m5.xlarge"]}}),
        ({}, {"types": ["m5.xlarge"], "retire": {"types": ["m6i.xlarge"]}}),
        ({}, {"zones": [B], "retire": {"zones": [A]}}),
        ({}, {"retire": {"markets": ["spot"]}}),
        ({"markets": ["on-demand"]}, {"markets": ["spot"], "retire": {"markets": ["on-demand"]}}),
    ],
)
def test_what_is_retired_stays_vacated_and_the_others_take_its_min(before, after):
    old, new = (sizes(rendered(source(**keys, keepOriginal=False))) for keys in (before, after))

    assert new.keys() >= old.keys()
    assert {size for size in new.values() if size[2]} == {(0, 10, True)}
    assert sum(low for low, _, _ in new.values()) == 3


def test_the_templates_of_a_dropped_original_stay_only_if_something_uses_them():
    objects = source(keepOriginal=False)
    neighbour = BUILD.machine_deployment(
        "other", bootstrap=objects[3], infrastructure=BUILD.aws_machine_template("own")
    )

    assert [each["kind"] for each in rendered([*objects, neighbour]) if each["metadata"]["name"] == "workers"] == [
        "KubeadmConfigTemplate"
    ]


def test_the_defaults_are_the_groups_own_and_its_set_is_kept():
    objects = BUILD.aws(annotations={SPREAD: "", OURS + "shared-max": "all=30"})

    members = groups(rendered(objects))

    assert list(members) == ["workers", *(f"workers-m6i-xlarge-{zone}-on-demand" for zone in ZONES)]
    assert {annotations(each)[OURS + "shared-max"] for each in members.values()} == {"all=30"}


NAME = "cluster.x-k8s.io/deployment-name"
HEALTH_CHECK = manifest(
    "cluster.x-k8s.io/v1beta2",
    "MachineHealthCheck",
    "check",
    "default",
    {"spec": {"clusterName": "test", "selector": {"matchLabels": {NAME: "workers"}}}},
)


@pytest.mark.parametrize(
    ("cluster", "selector", "changed"),
    [
        ("test", {"matchLabels": {NAME: "workers", "tier": "web"}}, True),
        ("test", {"matchExpressions": [{"key": NAME, "operator": "In", "values": ["x", "workers"]}]}, True),
        ("test", {"matchExpressions": [{"key": NAME, "operator": "NotIn", "values": ["workers"]}]}, True),
        ("test", {"matchLabels": {NAME: "other"}}, False),
        ("test", {"matchLabels": {"tier": "web"}}, False),
        ("other", {"matchLabels": {NAME: "workers"}}, False),
    ],
)
def test_a_health_check_treats_the_members_as_it_did_the_group(cluster, selector, changed):
    check = HEALTH_CHECK | {"spec": {"clusterName": cluster, "selector": selector}}

    *output, new = rendered([*source(), check])

    if changed:
        assert set(new["spec"]["selector"]["matchExpressions"][0]["values"]) - {"x"} == groups(output).keys()
        assert new["spec"]["selector"].get("matchLabels") in (None, {"tier": "web"})
        assert rendered([*output, new])[-1] == new
    else:
        assert new == check


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        (source(zone=[A]), "zone is not a known key; did you mean zones?"),
        (source(retire={"type": ["m5.xlarge"]}), "retire.type is not a known key"),
        (source(zones=A), "zones: write a list"),
        (source(zones=[]), "zones: the list is empty"),
        (source(zones=["us-east-1z"]), "zones: workers cannot use us-east-1z"),
        (source(retire={"zones": ["eu-west-1a"]}), "retire.zones: 'eu-west-1a' is no zone"),
        (source(types=["m5.large", "m5.large"]), "types: m5.large is listed twice"),
        (source(types=["m5.larg"]), "types: m5.larg is not a known type; the nearest known one is m5.large"),
        (source(retire={"types": ["m5.larg"]}), "retire.types: m5.larg is not a known type"),
        (source(types=["m5.large", "m7g.large"]), "types: m5.large is amd64 and m7g.large is arm64"),
        (source(markets=["reserved"]), "markets: 'reserved' is neither"),
        (source(retire={"zones": [A, B]}), "retire.zones leaves none in use"),
        (source(keepOriginal="no"), "keepOriginal: write true or false"),
        (source(typeVariable="x"), "typeVariable is for a topology entry"),
        (source(more={SPREAD: "zones: [a"}), "is not valid YAML"),
        (source(more={SPREAD: {"zones": [A]}}), "write `|` after the key"),
        (source(more={MAX_SIZE: "0", MIN_SIZE: "0"}), "not autoscaled"),
        (source()[:2] + source()[3:], "AWSMachineTemplate/workers of the namespace default is not in the files"),
        ([*source(), BUILD.machine_deployment(f"workers-{A}-on-demand")], "is taken by something else"),
        (
            other_cloud(BUILD, "HCloud", {"type": "cx22"}, annotations=spread_of(POOL | {"zones": ["fsn1"]})),
            "markets: ",
        ),
        ([BUILD.machine_set(annotations=spread_of(POOL))], "move it there from this MachineSet"),
        (
            [*source()[:4], merged(source()[4], {"spec": {"template": {"metadata": source()[4]["metadata"]}}})],
            "move it",
        ),
        ([*source()[:4], source()[4] | {"metadata": {"name": "a", "annotations": {SPREAD: None}}}], "has no value"),
        ([*source(), HEALTH_CHECK | {"metadata": {"name": "a", "annotations": []}}], "must be mappings"),
        ([*source(), {"Kind": "MachineDeployment", "metadata": {}}], "apiVersion or kind is missing"),
        ([], "holds no manifest"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_printed(objects, words):
    result = run_on(objects, "render")

    assert (result.status, result.out) == (2, "")
    assert words in result.words
    assert ("error: standard input: line " in result.err) == bool(objects)


def test_a_type_that_the_catalogue_lacks_can_be_accepted():
    assert len(groups(rendered(source(types=["m99.large"], more={OURS + "accept": "unknown-instance-type"})))) == 5


def test_commands_see_the_members_and_point_at_the_source(tmp_path):
    broken = BUILD.aws({"bad": {}}, replicas=None, annotations=spread_of({"zones": 1}))[2:]
    text = yaml.safe_dump_all([*source(more={OURS + "hourly-price": "free"}), *broken])
    (path := tmp_path / "all.yaml").write_text(text)

    findings = [f for f in run("check", "-o", "json", "-f", path).json if f["code"] == "bad-annotation"]

    lines = {f["group"].rpartition("/")[2]: text.splitlines()[f["line"] - 1] for f in findings}
    assert "hourly-price: free" in lines[f"workers-{A}-on-demand"]
    assert SPREAD in lines["bad"]
    assert len(run("groups", "-o", "json", "-f", path).json) == 8


def test_a_cluster_that_got_the_source_and_not_the_output_is_warned_of(world, build, plane):
    def codes():
        findings = run("check", "-o", "json", "--kubeconfig", plane.kubeconfig(), "-n", world.namespace).json
        return [(f["code"], f["severity"]) for f in findings if f["severity"] != "info"]

    world.create(source(build=build))
    assert codes() == [("spread-not-rendered", "warning")]

    for each in rendered(source(build=build, types=["m6i.xlarge"], markets=["on-demand"])):
        world.api.apply(each | ({"status": aws_template_status("m6i.xlarge")} if "AWSMachine" in each["kind"] else {}))
    assert codes() == []


def test_a_committed_output_keeps_its_members_until_they_were_retired(tmp_path, monkeypatch):
    def write(**keys):
        (tmp_path / "source/pool.yaml").write_text(yaml.safe_dump_all(source(**keys)))
        return run(*hook["entry"].split()[1:], *hook["args"])

    _, hook = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    (tmp_path / "source").mkdir()
    monkeypatch.chdir(tmp_path)
    assert write()[:2] == (0, "")
    first = (tmp_path / "rendered.yaml").read_text()
    assert len(run("groups", "-o", "json", "-f", tmp_path).json) == 7
    assert "one of the inputs" in run("render", "-f", tmp_path, "--write", tmp_path / "rendered.yaml").words

    refused = write(types=["m6i.xlarge"])
    assert (refused.status, (tmp_path / "rendered.yaml").read_text()) == (1, first)
    assert f"would lose workers-m5-xlarge-{A}-spot" in refused.words
    assert [write(retire={"types": ["m5.xlarge"]}).status, write(types=["m6i.xlarge"]).status] == [0, 0]
    assert sorted(each.name for each in tmp_path.iterdir()) == ["rendered.yaml", "source"]


def test_a_committed_output_keeps_the_original_until_it_was_vacated(tmp_path):
    def write(objects):
        return run_on(objects, "render", "--write", tmp_path / "rendered.yaml")

    assert write(BUILD.aws()).status == 0
    assert "would lose workers, with all its Machines" in write(source(keepOriginal=False)).words
    assert [write(source()).status, write(source(keepOriginal=False)).status] == [0, 0]


def test_write_below_a_file_is_an_error_with_its_cause(tmp_path):
    (tmp_path / "plain").touch()
    target = tmp_path / "plain/rendered.yaml"

    result = run_on(BUILD.aws(), "render", "--write", target)

    assert result.status == 1
    assert f"error: cannot write {target}: Not a directory" in result.words


def machine_pool(kind, spec, zone, instance_type, control_plane):
    pool = manifest(INFRASTRUCTURE, kind, "workers", "default", {"spec": spec | {"providerIDList": ["running"]}})
    config = manifest("bootstrap.cluster.x-k8s.io/v1beta2", "EKSConfig", "workers", "default", {"spec": {}})
    notes = spread_of({"zones": [zone], "types": [instance_type], "markets": ["spot", "on-demand"]})
    group = BUILD.scalable(
        "MachinePool", "workers", infrastructure=pool, bootstrap=config, zone=None, annotations=notes
    )
    return [BUILD.cluster(control_plane, control_plane), control_plane, pool, config, group]


AKS = manifest(INFRASTRUCTURE, "AzureManagedControlPlane", "test", "default", {"spec": {"location": "westeurope"}})
GKE = manifest(INFRASTRUCTURE, "GCPManagedControlPlane", "test", "default", {"spec": {"location": "europe-west4"}})
ASO = {"resources": [{"kind": "ManagedClustersAgentPool", "spec": {"vmSize": "Standard_D2s_v5", "azureName": "w"}}]}
ASO_PLANE = AKS | {
    "kind": "AzureASOManagedControlPlane",
    "spec": {"resources": [{"kind": "ManagedCluster", "spec": {"location": "westeurope"}}]},
}
EKS = BUILD.aws_managed_control_plane()


@pytest.mark.parametrize(
    ("kind", "spec", "zone", "instance_type", "plane", "name"),
    [
        ("AWSManagedMachinePool", {"eksNodegroupName": "w", "subnetIDs": ["s"]}, B, "m5.large", EKS, "1b-spot"),
        ("AWSMachinePool", {"awsLaunchTemplate": {"instanceType": "c5.large"}}, B, "m5.large", EKS, "maxSize"),
        (
            "AzureManagedMachinePool",
            {"sku": "Standard_D2s_v5", "mode": "User"},
            2,
            "Standard_D4s_v5",
            AKS,
            "work463b8390",
        ),
        ("AzureASOManagedMachinePool", ASO, 2, "Standard_D4s_v5", ASO_PLANE, "work463b8390"),
        (
            "GCPManagedMachinePool",
            {"machineType": "e2-standard-2"},
            "europe-west4-b",
            "n2-standard-4",
            GKE,
            "standar573dbec7",
        ),
    ],
)
def test_each_member_of_a_machine_pool_has_its_own_objects(kind, spec, zone, instance_type, plane, name):
    output = rendered(machine_pool(kind, spec, zone, instance_type, plane))

    _, *members = groups(output).values()
    seen = {group.state.group.id.name: group for group in snapshot_of(output).fleet.groups.values()}
    pools = [named(output, inner(member)["infrastructureRef"]) for member in members]
    assert name in str(pools[0]["spec"])
    assert "running" not in str(pools)
    for member, spot in zip(members, (True, False), strict=True):
        own = member["metadata"]["name"]
        assert named(output, inner(member)["bootstrap"]["configRef"])["metadata"]["name"] == own
        assert (seen[own].template.label(TYPE), seen[own].state.blueprint.launch.hardware.spot) == (instance_type, spot)
        assert seen[own].template.label(ZONE).endswith(str(zone))
        assert seen[own].max_size == 10
    assert rendered(output) == output
    assert "no-single-zone" not in {finding.code for finding in seen["workers"].findings}


@pytest.mark.parametrize(
    ("kind", "spec", "zone", "plane", "words"),
    [
        ("AzureManagedMachinePool", {"sku": "Standard_D2s_v5", "mode": "System"}, 1, AKS, "System pool"),
        ("AWSMachinePool", {"mixedInstancesPolicy": {}}, A, EKS, "mixedInstancesPolicy chooses"),
        ("ROSAMachinePool", {"instanceType": "m5.large"}, A, EKS, "can be set only in AWSMachinePool, "),
    ],
)
def test_a_pool_that_cannot_be_spread_says_why(kind, spec, zone, plane, words):
    result = run_on(machine_pool(kind, spec, zone, "m5.large", plane), "render")

    assert (result.status, result.out, words in result.words) == (2, "", True), result.words
