"""The groups that are worked out from a Cluster and its ClusterClass, and what is said about them."""

import copy
import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from provider.capi.annotations import CAPACITY
from provider.model.labels import ARCH, INSTANCE_TYPE, REGION, ZONE
from tests.support.builders import MAX_SIZE, MIN_SIZE
from tests.support.classes import REGISTRATION, SPEC, elaborate, entry, offline, operation, patch, repository, variable
from tests.support.commands import EXAMPLES, run, run_on
from tests.support.pods import pod

A = "MachineDeployment/default/shop-a"
MACHINE, KUBEADM = "AWSMachineTemplate", "KubeadmConfigTemplate"
ARGUMENTS = f"{REGISTRATION}/kubeletExtraArgs"
EXTERNAL = {"name": "theirs", "external": {"generatePatchesExtension": "generate.example"}}
UNKNOWN = "{{ sha256sum .type }}"
TIER = "node.cluster.x-k8s.io/tier"


def without(objects, *kinds):
    return [each for each in objects if each["kind"] not in kinds]


@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
def test_the_class_and_the_entry_combine(version, tmp_path):
    snapshot = offline(elaborate(version), tmp_path)
    big, plain, pool = snapshot.fleet.groups.values()

    def summary(group):
        template = group.template
        labels = [template.label(key) for key in (INSTANCE_TYPE, ZONE, REGION, "pool", "of", "class")]
        return group.id, group.min_size, group.max_size, labels, [taint.key for taint, _ in template.taints]

    assert [summary(group) for group in (big, plain, pool)] == [
        (f"{A[:-1]}big", 2, 9, ["c7g.4xlarge", "us-east-1b", "us-east-1", "big", "shop", None], ["entry"]),
        (f"{A[:-1]}plain", 0, 9, ["m6i.xlarge", "us-east-1c", "us-east-1", "plain", "shop", None], ["class"]),
        (
            "MachinePool/default/shop-pool",
            0,
            9,
            ["r6i.2xlarge", "us-east-1a", "us-east-1", None, None, "general"],
            ["class"],
        ),
    ]
    assert [group.template.label(TIER) for group in (big, plain)] == ["entry", "class"]
    assert [group.template.resources["ephemeral-storage"].start.value >> 30 for group in (big, plain)] == [200, 50]
    assert [(g.template.allocatable["cpu"], g.template.allocatable["pods"]) for g in (big, plain)] == [
        (15500, 110),
        (4000, 50),
    ]
    assert not snapshot.uncertain


def test_ids_are_distinct_and_a_dumped_group_is_not_made_again(tmp_path):
    objects = repository(entry("a"), entry("b"))
    labels = {"topology.cluster.x-k8s.io/deployment-name": "b"}
    for name, more in (("shop-a", {}), ("shop-b-x7k2p", {"labels": labels})):
        metadata = {"name": name, "annotations": {MAX_SIZE: "1"}} | more
        objects.append(
            objects[6] | {"kind": "MachineDeployment", "metadata": metadata, "spec": {"clusterName": "shop"}}
        )
    maxima = {
        key.rpartition("/")[2][:7]: group.max_size for key, group in offline(objects, tmp_path).fleet.groups.items()
    }

    assert maxima == {"shop-a": 1, "shop-a-": 9, "shop-b-": 1}


def test_a_class_in_another_namespace(tmp_path):
    objects = repository()
    for each in objects[:-1]:
        each["metadata"]["namespace"] = "classes"
    objects[-1]["spec"]["topology"]["classRef"]["namespace"] = "classes"

    assert offline(objects, tmp_path).fleet.groups[A].template.label(INSTANCE_TYPE) == "m6i.xlarge"


def test_a_patch_of_one_worker_class_does_not_reach_another_through_a_shared_value(tmp_path):
    everyone, gpu = ({"key": key, "effect": "NoSchedule"} for key in ("everyone", "gpu"))
    patches = [
        patch("all", KUBEADM, operation(f"{REGISTRATION}/taints", value=[everyone])),
        patch("gpu", KUBEADM, operation(f"{REGISTRATION}/taints/-", value=gpu), classes=["gpu"]),
    ]
    objects = repository(entry("a"), entry("b", **{"class": "gpu"}), patches=patches, others=["gpu"])

    assert [taint.key for taint, _ in offline(objects, tmp_path).fleet.groups[A].template.taints] == ["everyone"]


DISK = variable("disk", type="object", required=False, properties={"size": {"type": "integer", "minimum": 8}})
BAD_ARGUMENT = {"name": "kube-reserved", "value": "cpu=lots"}
IP_FAMILY = patch("p", MACHINE, operation(f"{SPEC}/family", variable="builtin.cluster.network.ipFamily"))


def disabled(*operations):
    return repository(patches=[patch("p", KUBEADM, *operations, enabledIf="{{ false }}")])


FINDINGS = {
    "clean": (repository(), []),
    "unknown worker class": (
        repository(entry(**{"class": "genral"})),
        [("unknown-worker-class", "error", "class: genral")],
    ),
    "required variable": (
        repository(variables=[variable("team", required=True, type="string")]),
        [("bad-variable", "error", "variables:")],
    ),
    "undefined variable": (repository(entry(overrides={"tpye": "x"})), [("bad-variable", "error", "- name: tpye")]),
    "wrong type": (repository(entry(overrides={"disk": 5}), variables=[DISK]), [("bad-variable", "error", "value: 5")]),
    "below the minimum": (
        repository(entry(overrides={"disk": {"size": 1}}), variables=[DISK]),
        [("bad-variable", "error", "size: 1")],
    ),
    "unknown property": (
        repository(entry(overrides={"disk": {"sise": 9}}), variables=[DISK]),
        [("bad-variable", "error", "sise: 9")],
    ),
    "unset variable in a patch": (
        repository(variables=[DISK], patches=[patch("p", MACHINE, operation(f"{SPEC}/rootVolume", variable="disk"))]),
        [("bad-variable", "error", "variable: disk")],
    ),
    "path that is not there": (
        repository(patches=[patch("p", MACHINE, operation(f"{SPEC}/rootVolume/size", value=9))]),
        [("bad-patch", "warning", f"path: {SPEC}/rootVolume/size")],
    ),
    "path that a provider's webhook fills in": (
        repository(patches=[patch("p", "AWSClusterTemplate", operation(f"{SPEC}/bastion/enabled", value=True))]),
        [],
    ),
    "mistyped class in a selector": (
        repository(patches=[patch("p", MACHINE, operation(f"{SPEC}/ami", value={"id": "a"}), classes=["genral"])]),
        [("bad-patch", "error", "- genral")],
    ),
    "selector of a kind that the class does not use": (
        repository(patches=[patch("p", "KubeadmControlPlaneTemplate", operation(f"{SPEC}/a", value=1))]),
        [("bad-patch", "error", "kind: KubeadmControlPlaneTemplate")] * 2,
    ),
    "index in a replace": (
        disabled(operation(f"{ARGUMENTS}/0/value", "replace", value="1")),
        [("bad-patch", "error", f"path: {ARGUMENTS}/0/value")],
    ),
    "index other than 0 in an add": (
        disabled(operation(f"{ARGUMENTS}/1", value=BAD_ARGUMENT)),
        [("bad-patch", "error", f"path: {ARGUMENTS}/1")],
    ),
    "unknown op": (disabled(operation(f"{SPEC}/a", "move")), [("bad-patch", "error", "- op: move")]),
    "no value": (disabled(operation(f"{SPEC}/a")), [("bad-patch", "error", "- op: add")]),
    "path outside the spec": (disabled(operation("/status", value=1)), [("bad-patch", "error", "path: /status")]),
    "undefined variable in a patch": (
        disabled(operation(f"{SPEC}/a", variable="tpye.a")),
        [("bad-patch", "error", "variable: tpye.a")],
    ),
    "undefined built-in variable": (
        disabled(operation(f"{SPEC}/a", variable="builtin.cluster.region")),
        [("bad-patch", "error", "variable: builtin.cluster.region")],
    ),
    "template that does not parse, reported once though it is applied": (
        repository(patches=[patch("p", KUBEADM, operation(f"{ARGUMENTS}/-", template='a{{ "\\ud800" }}'))]),
        [("bad-patch", "error", 'template: a{{ "\\ud800" }}')],
    ),
    "template whose result is not YAML": (
        repository(patches=[patch("p", MACHINE, operation(f"{SPEC}/a", template="a {{ .type }}: b: c"))]),
        [("bad-patch", "warning", "template: 'a {{ .type }}: b: c'")],
    ),
    "template that repeats a key, as Go allows": (
        repository(patches=[patch("p", MACHINE, operation(f"{SPEC}/a", template="{b: 1, b: 2}"))]),
        [],
    ),
    "enabledIf that does not parse": (
        repository(patches=[patch("p", MACHINE, operation(f"{SPEC}/a", value=1), enabledIf="a{{ if .type }}")]),
        [("bad-patch", "error", "enabledIf: a{{ if .type }}")],
    ),
    "two patches of one name": (
        repository(patches=[patch("type", MACHINE, operation(f"{SPEC}/a", value=1))]),
        [("bad-patch", "error", "- name: type")],
    ),
    "two worker classes of one name": (repository(others=["general"]), [("bad-object", "error", "- class: general")]),
    "variable with a dot": (
        repository(variables=[variable("a.b", type="string")]),
        [("bad-variable", "error", "- name: a.b")],
    ),
    "variable of no valid type": (
        repository(variables=[variable("a", type="int")]),
        [("bad-variable", "error", "type: int")],
    ),
    "default that breaks its schema": (
        repository(variables=[variable("a", type="string", maxLength=2, default="abc")]),
        [("bad-variable", "error", "default: abc")],
    ),
    "ipFamily in the version that has it": (repository(patches=[IP_FAMILY], version="v1beta1"), []),
    "ipFamily after its removal": (
        repository(patches=[IP_FAMILY]),
        [("bad-patch", "warning", "variable: builtin.cluster.network.ipFamily")],
    ),
    "annotations outside an entry's metadata": (
        repository(entry() | {"annotations": {MAX_SIZE: "3"}}),
        [("misplaced-annotation", "warning", f"{MAX_SIZE}: '3'")],
    ),
    "annotation on the ClusterClass itself": (
        [repository()[0] | {"metadata": {"name": "standard", "annotations": {MAX_SIZE: "3"}}}, *repository()[1:]],
        [("misplaced-annotation", "warning", f"{MAX_SIZE}: '3'")],
    ),
    "annotation on a template that two groups share": (
        [
            each | {"metadata": {"name": "base", "annotations": {MAX_SIZE: "3"}}} if each["kind"] == MACHINE else each
            for each in repository(entry(), entry("b"))
        ],
        [("misplaced-annotation", "warning", f"{MAX_SIZE}: '3'")],
    ),
    "replicas beside the class's bounds": (
        repository(entry(replicas=2)),
        [("replicas-pinned", "warning", "replicas: 2")],
    ),
    "the same entry twice": (repository(entry(), entry(zone="us-east-1b")), [("bad-object", "error", "- name: a")]),
    "a class with only a max": (
        repository(worker={"metadata": {"annotations": {MAX_SIZE: "3"}}}),
        [("one-bound", "warning", f"{MAX_SIZE}: '3'")],
    ),
    "annotation of the class": (
        repository(worker={"metadata": {"annotations": {MIN_SIZE: "0", MAX_SIZE: "3", CAPACITY + "cpu": "x"}}}),
        [("bad-annotation", "error", f"{CAPACITY}cpu: x")],
    ),
    "bounds of the entry": (
        repository(entry(annotations={MIN_SIZE: "x"})),
        [("bad-annotation", "error", f"{MIN_SIZE}: x")],
    ),
    "type from an override": (
        repository(entry(overrides={"type": "m6i.xlrage"})),
        [("unknown-instance-type", "warning", "value: m6i.xlrage")],
    ),
    "variable through a template": (
        repository(
            entry(overrides={"type": "m6i.xlrage"}),
            patches=[patch("p", MACHINE, operation(f"{SPEC}/instanceType", template="{{ .type }}"))],
        ),
        [("unknown-instance-type", "warning", "value: m6i.xlrage")],
    ),
    "item of a patch, moved by a later one": (
        repository(
            patches=[
                patch("p", KUBEADM, operation(f"{ARGUMENTS}/-", value=BAD_ARGUMENT)),
                patch("q", KUBEADM, operation(f"{ARGUMENTS}/0", value={"name": "v", "value": "2"})),
            ]
        ),
        [("bad-node-setting", "error", "value: cpu=lots")],
    ),
    "zone outside the region": (
        repository(entry(zone="eu-west-1a")),
        [("invalid-zone", "error", "failureDomain: eu-west-1a")],
    ),
    "zone of the class": (
        repository(entry(zone=None), worker={"failureDomain": "eu-west-1a"}),
        [("invalid-zone", "error", "failureDomain: eu-west-1a")],
    ),
    "zone without templates": (
        without(repository(entry(zone="eu-west-1a")), MACHINE, KUBEADM, "AWSClusterTemplate"),
        [("invalid-zone", "error", "failureDomain: eu-west-1a")],
    ),
    "zone without the class": (
        repository(entry(zone="eu-west-1a"), entry("b"))[-1:],
        [("invalid-zone", "error", "failureDomain: eu-west-1a")],
    ),
    "no class, which may hold the max": (repository(entry(annotations={MIN_SIZE: "2"}))[-1:], []),
    "near miss without the class": (
        repository(entry(annotations={CAPACITY + "taint": "a:NoSchedule"}))[-1:],
        [("unknown-annotation", "warning", f"{CAPACITY}taint: a:NoSchedule")],
    ),
    "no templates": (without(repository(), MACHINE, KUBEADM, "AWSClusterTemplate"), []),
    "a placeholder that an external patch may replace": (
        repository(entry(overrides={"type": "REPLACEME"}), patches=[EXTERNAL]),
        [],
    ),
}


@pytest.mark.parametrize("case", FINDINGS)
def test_a_mistake_is_reported_where_it_must_be_edited(case, tmp_path):
    objects, expected = FINDINGS[case]
    snapshot = offline(objects, tmp_path)
    lines = (tmp_path / "all.yaml").read_text().splitlines()

    assert [
        (finding.code, finding.severity, lines[snapshot.locate(group, finding).line - 1].strip())
        for group, finding in snapshot.findings()
        if finding.severity != "info" and finding.code != "max-capped"
    ] == expected


def test_a_value_that_is_surely_overwritten_is_left_out(tmp_path):
    mine = patch("mine", MACHINE, operation(f"{SPEC}/instanceType", template=UNKNOWN))
    snapshot = offline(repository(patches=[mine]), tmp_path)
    template, uncertain = snapshot.fleet.groups[A].template, snapshot.uncertain[A]
    (finding,) = [finding for _, finding in snapshot.findings() if finding.code == "uncertain-patch"]

    assert (template.label(INSTANCE_TYPE), template.has_size) == (None, False)
    assert ({ARCH, "*"} <= uncertain.labels, ZONE in uncertain.labels, uncertain.taints) == (True, False, set())
    assert "patch mine" in finding.message
    assert "sha256sum" in finding.message
    assert {finding.severity for _, finding in snapshot.findings()} == {"info"}


@pytest.mark.parametrize(
    ("patches", "doubted", "sure"),
    [
        ([EXTERNAL], {INSTANCE_TYPE, REGION, "memory", "pods"}, {ZONE, "cpu"}),
        (
            [patch("p", MACHINE, operation(f"{SPEC}/instanceType", value="t3.nano"), enabledIf=UNKNOWN)],
            {INSTANCE_TYPE, ARCH, "memory"},
            {ZONE, REGION, "pods", "cpu"},
        ),
        (
            [patch("p", KUBEADM, operation(f"{ARGUMENTS}/-", template=UNKNOWN))],
            {"memory", "pods"},
            {INSTANCE_TYPE, ARCH},
        ),
        ([patch("p", KUBEADM, operation(f"{REGISTRATION}/taints", template=UNKNOWN))], {"*"}, {"memory", "pods"}),
        (
            [EXTERNAL, patch("p", MACHINE, operation(f"{SPEC}/instanceType", variable="type"))],
            {REGION},
            {INSTANCE_TYPE},
        ),
    ],
)
def test_only_what_a_patch_could_change_is_uncertain(patches, doubted, sure, tmp_path):
    snapshot = offline(repository(entry(annotations={CAPACITY + "cpu": "4"}), patches=patches), tmp_path)
    keys = set().union(*snapshot.uncertain[A][1:])

    assert (doubted - keys, sure & keys) == (set(), set())


def test_a_patch_of_a_field_that_is_not_read_is_named_and_marks_nothing(tmp_path):
    named = patch("names", MACHINE, operation(f"{SPEC}/sshKeyName", variable="builtin.machineDeployment.name"))
    snapshot = offline(repository(patches=[named]), tmp_path)

    assert ([finding.code for _, finding in snapshot.findings()], snapshot.uncertain) == (["uncertain-patch"], {})


@pytest.mark.parametrize(
    ("path", "template", "uncertain"),
    [
        (f"{SPEC}/files", "- path: /etc/a.json\n  contentFrom:\n    secret:\n      name: NAME-a", False),
        (f"{SPEC}/files", "- path: /etc/motd\n  content: I am NAME", False),
        (f"{ARGUMENTS}/-", "name: node-labels\nvalue: tier=web,pool=NAME", True),
    ],
)
def test_a_generated_name_is_a_doubt_only_where_the_prediction_reads_it(path, template, uncertain, tmp_path):
    template = template.replace("NAME", "{{ .builtin.machineDeployment.infrastructureRef.name }}")
    snapshot = offline(repository(patches=[patch("p", KUBEADM, operation(path, template=template))]), tmp_path)
    group = snapshot.fleet.groups[A]

    assert (A in snapshot.uncertain, group.template.label("pool"), group.max_size) == (uncertain, None, 9)
    assert [(each.code, each.severity) for _, each in snapshot.findings()] == [("uncertain-patch", "info")]


def test_a_version_that_the_class_does_not_list_is_an_error(tmp_path):
    objects = repository()
    objects[0]["spec"]["kubernetesVersions"] = ["v1.33.1", "v1.34.2"]

    assert [(each.code, each.severity) for _, each in offline(objects, tmp_path).findings()] == [
        ("bad-object", "error")
    ]


def test_a_template_in_another_version_is_uncertain(tmp_path):
    objects = repository()
    next(each for each in objects if each["kind"] == MACHINE)["apiVersion"] = "infrastructure.cluster.x-k8s.io/v1beta1"

    assert INSTANCE_TYPE in offline(objects, tmp_path).uncertain[A].labels


def test_a_label_from_a_generated_name_is_left_out(tmp_path):
    objects = repository(pools=[entry("p", None)])
    objects = json.loads(json.dumps(objects).replace("AWSMachinePoolTemplate", "AzureManagedMachinePoolTemplate"))
    snapshot, pool = offline(objects, tmp_path), "MachinePool/default/shop-p"
    group = snapshot.fleet.groups[pool]

    assert (group.template.label("agentpool"), "agentpool" in snapshot.uncertain[pool].labels) == (None, True)
    assert "bad-node-setting" not in [finding.code for finding in group.findings]


def slots(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


ODD = [
    None,
    "",
    "x",
    "/",
    "/spec",
    "/spec/template/-",
    "/spec/template/spec/0/-",
    "a[1].b",
    "{{ . }}",
    0,
    -1.5,
    True,
    [],
    [[]],
    {},
    {"a": {}},
]


@settings(max_examples=25)
@given(st.randoms(use_true_random=False))
def test_no_damage_causes_a_fault_and_each_finding_has_a_line(tmp_path_factory, chance):
    objects = copy.deepcopy(elaborate(chance.choice(["v1beta1", "v1beta2"])))
    for holder, key in chance.sample([slot for each in objects for slot in slots(each["spec"])], 3):
        holder[key] = copy.deepcopy(chance.choice(ODD))
    snapshot = offline(objects, tmp_path_factory.getbasetemp())

    for group, finding in snapshot.findings():
        assert "internal error" not in finding.message
        assert not group or snapshot.locate(group, finding)


def test_the_commands_work_on_an_entry():
    objects = repository(patches=[EXTERNAL])
    sources = run_on(objects, "explain", "a", "-o", "json").json["sources"]["labels"]
    (entries,) = run_on(objects, "split", "a", "--zones", "us-east-1a,us-east-1b").documents

    assert ("uncertain (patch theirs)" in sources[INSTANCE_TYPE], "uncertain" in sources[ZONE]) == (True, False)
    assert [(each["failureDomain"], each["metadata"]["annotations"][MAX_SIZE]) for each in entries] == [
        ("us-east-1a", "5"),
        ("us-east-1b", "4"),
    ]


def test_why_says_that_the_class_would_be_rejected():
    result = run_on([*disabled(operation("/status", value=1)), pod("p")], "why")

    assert "may never be created: Cluster API will reject ClusterClass/standard" in " ".join(result.err.split())


def test_the_example_repository_passes_strictly():
    result = run("check", "--strict", "-f", EXAMPLES / "gitops")

    assert (result.status, result.out.splitlines()[-1]) == (0, "4 groups, 0 errors, 0 warnings")


def test_only_files_with_a_topology_load_this_package():
    code = "import provider.cli.main, provider.sync.once, provider.sync.keeper, sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()

    assert [name for name in loaded if name.startswith(("provider.topology", "jsonpatch"))] == []
