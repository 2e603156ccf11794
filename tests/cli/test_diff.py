"""diff, between files and against a live cluster."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from provider.capi.annotations import Bounds
from provider.cli import comparisons, diff_output
from provider.cli.source import SourceOptions
from provider.compare.differences import Difference, Outline, Part, differences
from provider.kube.manifests import Manifests
from provider.model.errors import InputError
from provider.model.labels import Taint
from tests.support.builders import MAX_SIZE, PAUSED, ZONES, Builder, merged
from tests.support.classes import entry, repository
from tests.support.commands import EXAMPLES, run, run_on
from tests.support.predictions import CAPACITY, OURS, ZONE
from tests.support.waiting import eventually

BUILD = Builder()
WORDS = st.sampled_from("abc")
OUTLINES = st.dictionaries(
    WORDS,
    st.builds(
        Outline,
        st.just(""),
        st.builds(Bounds, st.integers(0, 1), st.integers(1, 2)),
        st.dictionaries(WORDS, WORDS),
        st.sets(st.builds(Taint, WORDS, WORDS, st.sampled_from(["NoSchedule", "NoExecute"])), max_size=2).map(tuple),
        st.dictionaries(WORDS, st.integers(1, 3)),
        monthly=st.none(),
    ),
).map(lambda outlines: {key: outline._replace(id=key) for key, outline in outlines.items()})


def rows(result):
    """Of the predicted node. test_diff_machines.py has the rest."""
    of_node = (r for r in result.json if r["part"] not in ("machines", "template", "cost"))
    return [(r["group"].rpartition("/")[2], r["part"], r["key"], r["before"], r["after"]) for r in of_node]


@given(OUTLINES, OUTLINES)
def test_going_back_is_the_mirror_and_losses_lead(old, new):
    there, back = differences(old, new), differences(new, old)

    assert {each[:5] for each in there} == {(*each[:3], each.after, each.before) for each in back}
    assert [each.loss for each in there] == sorted((each.loss for each in there), reverse=True)
    assert differences(old, old) == []
    assert not there or any(each.loss for each in there + back)


def test_every_part_of_a_group_is_compared_with_the_losses_first(diff):
    labels = CAPACITY + "labels"
    old = BUILD.aws({"a": {"annotations": {labels: "team=ml"}}, "gone": {}, "same": {}})
    taints = {CAPACITY + "taints": "gpu=yes:NoSchedule", CAPACITY + "cpu": "3", labels: "tier=web"}
    new = BUILD.aws({"a": {"annotations": taints, "min_size": 1, "max_size": 5}, "new": {}, "same": {}})

    result = diff(old, new, "-o", "json")

    assert result.status == 1
    summary = "m6i.xlarge, us-east-1a, min 0, max 10"
    assert rows(result) == [
        ("gone", "group", None, summary, None),
        ("a", "bounds", "max", "10", "5"),
        ("a", "label", "team", "ml", None),
        ("a", "taint", "gpu", None, "gpu=yes:NoSchedule"),
        ("a", "resource", "cpu", "4", "3"),
        ("new", "group", None, None, summary),
        ("a", "bounds", "min", "0", "1"),
        ("a", "label", "tier", None, "web"),
    ]


def test_a_lower_shared_limit_is_a_loss(diff):
    old, new = (BUILD.aws(annotations={OURS + "shared-max": f"pool={limit}"}) for limit in (9, 4))

    assert diff(old, new).words.startswith("Losses MachineDeployment/default/workers shared-max: pool=9 -> pool=4")


def test_a_change_to_the_yaml_alone_is_no_difference(diff):
    old = BUILD.aws()
    new = [merged(each, {"metadata": {"labels": {"team": "ml"}}}) for each in reversed(BUILD.aws(replicas=3))]

    result = diff(old, new)

    assert (result.status, result.out) == (0, "no differences\n")


def test_a_group_that_breaks_is_a_loss_with_its_reason(diff):
    result = diff(BUILD.aws(), BUILD.aws(max_size="ten"), "-o", "markdown")

    assert result.status == 1
    assert "'ten' is not a whole number" in result.out
    assert "### Losses\n" in result.out
    assert "| `MachineDeployment/default/workers` | `group removed` |" in result.out


def test_entries_without_their_class_are_compared_by_what_they_state_and_it_says_so(diff):
    old = repository(entry(annotations={MAX_SIZE: "9", CAPACITY + "labels": "team=ml"}))[-1:]
    new = repository(entry(zone=ZONES[1], annotations={MAX_SIZE: "4", CAPACITY + "taints": "a=b:NoSchedule"}))[-1:]

    result = diff(old, new, "-o", "json")

    assert [row[1:] for row in rows(result)] == [
        ("bounds", "max", "9", "4"),
        ("label", "team", "ml", None),
        ("label", ZONE, ZONES[0], ZONES[1]),
        ("taint", "a", None, "a=b:NoSchedule"),
    ]
    assert "Cluster/shop has no readable ClusterClass" in result.words


@pytest.mark.parametrize(("domains", "zone"), [([ZONES[1]], ZONES[1]), (list(ZONES), None), (7, None)])
def test_a_pools_entry_without_its_class_has_a_zone_only_if_it_has_one(diff, domains, zone):
    def cluster(domains):
        pool = {"class": "c", "name": "mp", "failureDomains": domains, "metadata": {"annotations": {MAX_SIZE: "9"}}}
        return [BUILD.cluster(spec={"topology": {"class": "far", "workers": {"machinePools": [pool]}}})]

    result = diff(cluster([ZONES[0]]), cluster(domains), "-o", "json")

    assert rows(result) == [("test-mp", "label", ZONE, ZONES[0], zone)]


def test_a_group_that_can_no_longer_launch_loses_its_max(diff):
    result = diff(BUILD.aws(), BUILD.aws(zone="eu-west-1a"), "-o", "json")

    assert rows(result)[0] == ("workers", "bounds", "max", "10", "0")


@pytest.fixture
def against(tmp_path, monkeypatch):
    """A dump stands for the cluster."""

    def compare(live, files):
        for name, objects in (("live.yaml", live), ("files.yaml", files)):
            (tmp_path / name).write_text(yaml.safe_dump_all(objects))
        dump = Manifests([str(tmp_path / "live.yaml")], "default")
        monkeypatch.setattr(comparisons, "open_source", lambda *_: dump)
        found, _ = comparisons.with_cluster(SourceOptions((str(tmp_path / "files.yaml"),)), files_are_old=False)
        return [each[1:5] for each in found if not each.effect and each.part is not Part.COST]

    return compare


def test_a_size_that_only_a_status_tells_outlives_a_new_image(against):
    *rest, template, config, _ = BUILD.aws()
    template = merged(template, {"spec": {"template": {"spec": {"instanceType": "x9.new"}}}})
    live = [*rest, template, config, BUILD.machine_deployment(infrastructure=template)]

    def with_template(**spec):
        new = merged(template, {"metadata": {"name": "v2"}, "status": None, "spec": {"template": {"spec": spec}}})
        return [new, BUILD.machine_deployment(infrastructure=new)]

    assert against(live, with_template(ami={"id": "ami-2"})) == []
    assert ("resource", "cpu", 4000, None) in against(live, with_template(instanceType="x9.other"))


def test_a_class_that_the_files_lack_comes_from_the_cluster(against):
    of_class = repository()[:-1]
    made = BUILD.aws(labels={"topology.cluster.x-k8s.io/deployment-name": "a"})
    cluster = repository(entry(overrides={"type": "m6i.2xlarge"}), entry("b"))[-1] | {"metadata": {"name": "test"}}

    assert ("resource", "cpu", 4000, 8000) in against([*of_class, *made], [cluster])


def test_an_entry_is_spread_by_a_class_that_only_the_cluster_has(against):
    made = BUILD.aws(labels={"topology.cluster.x-k8s.io/deployment-name": "a"})
    spread = {OURS + "spread": "{zones: [us-east-1b], types: [m5.large], typeVariable: type}"}
    cluster = repository(entry(annotations=spread))[-1] | {"metadata": {"name": "test"}}

    found = against([*repository()[:-1], *made], [cluster])

    assert ("group", None, None, "m5.large, us-east-1b, min 0, max 9") in found


def test_files_that_name_no_cluster_are_not_called_equal_to_it(against):
    with pytest.raises(InputError, match="no Cluster and no group"):
        against(BUILD.aws(), repository()[:-1])


@pytest.mark.parametrize("value", ["a|b", "`x`", "``", "@team [a](b) <img>", "two\nlines \x1b[31m"])
def test_text_stays_text_in_markdown(capsys, value):
    diff_output.print_markdown([Difference("g", Part.LABEL, "k", value, None, True)], [])

    row = capsys.readouterr().out.splitlines()[-1]
    cell = row.removeprefix("| `g` | `label k` | ").removesuffix(" | none |")
    fence = cell[: len(cell) - len(cell.lstrip("`"))]
    assert fence
    assert fence not in cell.removeprefix(fence).removesuffix(fence)
    assert row.replace("\\|", "").count("|") == 5
    assert row.isprintable()


def test_markdown_fits_a_comment_and_keeps_the_losses(capsys):
    notes = ["a note"] * 9000
    diff_output.print_markdown([Difference(f"g{n}", Part.BOUNDS, "max", 2, 1, True) for n in range(5000)], notes)

    out = capsys.readouterr().out
    assert len(out) < 65536
    assert "more lines would not fit" in out
    assert "`g0`" in out


@pytest.mark.parametrize(
    "flags", [(), ("--in-tree", "--base", EXAMPLES), ("--base", "-", "-f", "-"), ("--base", "absent", "-f", EXAMPLES)]
)
def test_bad_usage(flags):
    result = run("diff", *flags)

    assert (result.status, result.out) == (2, "")


def test_what_only_the_live_cluster_knows_is_no_difference(world, build, plane, controllers, serve):
    objects = build.aws({"a": {"replicas": 1}, "b": {"annotations": {PAUSED: ""}}}, instance_type="m6i.xlarge")
    other = Builder(world.namespace, cluster_name="other").aws({"theirs": {}})
    unlisted = merged(objects[5], {"spec": {"template": {"spec": {"instanceType": "x9.new"}}}})  # sized by its status
    world.create(objects[:5], unlisted, objects[6:], other)
    controllers.settle()
    serve()
    eventually(lambda: OURS + "observed-node" in world.get("MachineDeployment", "a")["metadata"]["annotations"])
    files = [merged(each, {"status": None}) for each in (*objects[:5], unlisted, *objects[6:])]
    files[1] = merged(files[1], {"spec": {"network": None}})  # CAPA fills the subnets in
    flags = ("diff", "-o", "json", "--kubeconfig", plane.kubeconfig(), "-n", world.namespace)

    same = run_on(files, *flags)
    moved = run_on([build.machine_deployment("a", zone=ZONES[1])], *flags)

    assert (same.status, same.json) == (0, [])
    assert f"not compared: {world.namespace}/other" in same.words
    assert rows(moved)[0][:2] == ("b", "group")
    assert ("a", "label", ZONE, ZONES[0], ZONES[1]) in rows(moved)
    assert "resource" not in moved.out


def test_the_switch_from_in_tree():
    sized = {CAPACITY + "cpu": "4", CAPACITY + "memory": "16Gi"}
    spaced = {CAPACITY + "labels": f"{ZONE}={ZONES[0]}, team=ml", CAPACITY + "taints": "bare"}
    objects = BUILD.aws({"status": {}, "written": {"annotations": sized | spaced}, "hidden": {}})
    objects[-3] = merged(objects[-3], {"status": None})

    result = run_on(objects, "diff", "--in-tree", "-o", "json")

    assert result.status == 1
    assert set(rows(result)) >= {
        ("hidden", "group", None, None, "m6i.xlarge, us-east-1a, min 0, max 10"),
        ("status", "label", ZONE, None, ZONES[0]),
        ("status", "resource", "memory", "16Gi", "15309Mi"),
        ("written", "label", " team", "ml", None),
        ("written", "label", "team", None, "ml"),
        ("written", "taint", "bare", "bare:", None),
    }
    unchanged = (ZONE, "failure-domain.beta.kubernetes.io/zone", "cpu", "memory", "pods", "min", "max")
    assert [row for row in rows(result) if row[0] == "written" and row[2] in unchanged] == []
