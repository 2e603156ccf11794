"""What `check` finds between groups: drift in a set, sets' names, images, and spot with no health check."""

import tempfile

import pytest

from provider.fleet.settings import Settings
from provider.kube.manifests import Manifests
from provider.kube.yaml_documents import dump_documents
from provider.sandbox.crds import GROUP
from provider.sources.snapshot import take_snapshot
from tests.support import classes
from tests.support.builders import Builder, manifest
from tests.support.commands import run_on
from tests.support.pools import SHARED_MAX

BUILD = Builder()


def member(name, instance_type="m6i.xlarge", image="ami-1", version="v1.34.3", shared="web=9", **inner):
    inner |= {"ami": {"id": image}} if image else {}
    changes = {"template": {"spec": {"version": version}}}
    return [
        BUILD.aws_machine_template(name, instance_type, inner, status=None),
        BUILD.kubeadm_config_template(name),
        BUILD.machine_deployment(name, replicas=None, annotations={SHARED_MAX: shared}, spec=changes),
    ]


def found(code, *objects):
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        file.write(dump_documents([each for some in (BUILD.aws({}), *objects) for each in some]))
        file.flush()
        reported = take_snapshot(Manifests([file.name], "default"), Settings(from_files=True, offline=True)).findings()
    return {key.rpartition("/")[2]: finding for key, finding in reported if finding.code == code}


def test_the_member_that_an_edit_missed_is_named_at_its_field():
    drift = found(
        "set-drift",
        member("a", version="v1.33.9"),
        member("b", image="ami-0"),
        member("c"),
        member("gpu", "g5.xlarge", "ami-gpu"),
        member("arm", "m7g.xlarge", "ami-arm"),
        member("apart", image="ami-2", version="v1.32.0", shared=None),
    )

    assert {name: (each.severity, each.place.path) for name, each in drift.items()} == {
        "a": ("info", "spec.template.spec.version"),
        "b": ("info", "spec.template.spec.ami.id"),
    }
    assert "ami.id is ami-0 here and ami-1 there" in drift["b"].message


def test_drift_passes_strict_but_can_be_made_to_fail():
    objects = [*BUILD.aws({}), *member("a"), *member("b", image="ami-0")]

    assert [run_on(objects, "check", *flags).status for flags in (["--strict"], ["--fail-on", "set-drift"])] == [0, 1]


def test_of_two_versions_the_older_was_missed():
    assert found("set-drift", member("a", version="v1.34.9"), member("b", version="v1.34.10")).keys() == {"a"}


@pytest.mark.parametrize(
    ("name", "other", "similar"),
    [
        *(("workers", other, True) for other in ("worker", "wokrers", "workerz", "Workers", "work-ers")),
        ("web-spot", "web_spot", True),
        ("web-spot", "wbe-spot", True),
        *((name, other, False) for name, other in (("pool-a", "pool-b"), ("web1", "web2"), ("cpu-pool", "gpu-pool"))),
        *((name, other, False) for name, other in (("east", "west"), ("m6i", "m6id"), ("web", "web-a"))),
    ],
)
def test_a_set_name_that_is_a_slip_away_from_a_larger_set(name, other, similar):
    members = member("a", shared=f"{name}=9"), member("b", shared=f"{other}=9"), member("c", shared=f"{name}=9")

    assert list(found("similar-set-name", *members)) == (["b"] if similar else [])


def test_an_arm_type_on_the_image_of_an_x86_group_is_a_warning_unless_the_image_is_looked_up():
    lookup = {"image": None, "imageLookupBaseOS": "ubuntu-24.04", "shared": None}
    wrong = found(
        "image-architecture",
        member("x86", shared=None),
        member("arm", "m7g.xlarge", shared=None),
        member("own", "m7g.xlarge", "ami-arm", shared=None),
        member("x86-lookup", **lookup),
        member("arm-lookup", "m7g.xlarge", **lookup),
    )

    assert {name: each.severity for name, each in wrong.items()} == {"arm": "warning"}


def health_check(selector, cluster=BUILD.cluster_name, name="check"):
    body = {"spec": {"clusterName": cluster, "selector": selector}}
    return manifest(f"{GROUP}/v1beta2", "MachineHealthCheck", name, BUILD.namespace, body)


@pytest.mark.parametrize(
    ("checks", "unchecked"),
    [
        ([], "ab"),
        ([health_check({})], ""),
        ([health_check({}, "other")], "ab"),
        ([health_check({"matchLabels": {f"{GROUP}/deployment-name": "a"}})], "b"),
        ([health_check({"matchExpressions": [{"key": f"{GROUP}/control-plane", "operator": "Exists"}]})], "ab"),
        ([health_check({"matchExpressions": [{"key": f"{GROUP}/control-plane", "operator": "DoesNotExist"}]})], ""),
    ],
)
def test_a_spot_group_needs_a_health_check_that_selects_it(checks, unchecked):
    groups = (member(name, spotMarketOptions={}) for name in "ab")

    assert "".join(found("no-health-check", *groups, member("on-demand"), checks)) == unchecked


@pytest.mark.parametrize("checks", [[health_check("all")], [health_check({}), health_check({}, "other")]])
def test_a_health_check_that_cannot_be_read_fails_nothing(checks):
    result = run_on([*BUILD.aws({}), *member("a", spotMarketOptions={}), *checks], "check", "--strict")

    assert (result.status, "not known whether the spot groups have" in result.words) == (0, True)


@pytest.mark.parametrize(
    ("version", "key", "switch"), [("v1beta2", "healthCheck", "enabled"), ("v1beta1", "machineHealthCheck", "enable")]
)
def test_a_topology_has_its_health_check_from_the_entry_or_the_class(version, key, switch):
    defined = {"checks": {"nodeStartupTimeoutSeconds": 600}} if version == "v1beta2" else {"nodeStartupTimeout": "10m"}
    spot = classes.patch("spot", "AWSMachineTemplate", classes.operation(f"{classes.SPEC}/marketType", value="Spot"))
    entries = (
        classes.entry("plain"),
        classes.entry("own", **{key: defined}),
        classes.entry("off", **{key: {switch: False}}),
    )
    without, within = (
        found("no-health-check", classes.repository(*entries, patches=[spot], version=version, worker=worker))
        for worker in ({}, {key: defined})
    )

    assert (set(without), set(within)) == ({"shop-plain", "shop-off"}, {"shop-off"})
