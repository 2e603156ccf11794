"""examples/pool: each edit of the quarter changes the members that it should, and nothing else."""

import pytest

from provider.capi.resources import resource_kind
from tests.support.commands import EXAMPLES, run
from tests.support.in_process import snapshot_of
from tests.support.rendering import QUARTER, example, rendered


def members(objects):
    """What each group's Machines are made from, and whether the group is vacated."""
    snapshot, found = snapshot_of(objects), {}
    for group in (each.state.group for each in snapshot.fleet.groups.values()):
        references = (group.template.infrastructure, group.template.bootstrap)
        image, label = (snapshot.source.manifest(resource_kind(r), "pool", r.name)["spec"] for r in references)
        retire = "capi-provider.cluster.x-k8s.io/vacate" in group.annotations
        found[group.id.name] = {"upgrade": group.template.version, "image": image, "label": label, "retire": retire}
    return found


def templates(objects):
    return {(d["kind"], d["metadata"]["name"]): d["spec"] for d in rendered(objects) if d["kind"].endswith("Template")}


@pytest.mark.parametrize("name", ["plain", "class"])
@pytest.mark.parametrize("edit", QUARTER)
def test_one_edit(name, edit):
    old, new = members(example(name)), members(example(name, edit))

    changed = {(group, part) for group in old for part in old[group] if old[group][part] != new[group][part]}
    expected = {"zone": [], "retire": [group for group in old if "-m5-" in group]}.get(edit, old)
    assert changed == {(group, edit) for group in expected}
    assert (len(old), len(new)) == (10, 15 if edit == "zone" else 10)
    before, after = templates(example(name)), templates(example(name, edit))
    assert all(before[key] == after[key] for key in before.keys() & after.keys())
    assert QUARTER[edit][1].partition("\n")[0] in (EXAMPLES / "pool/README.md").read_text()


def test_the_example_is_clean():
    result = run("check", "--strict", "-f", EXAMPLES / "pool")

    assert (result.status, result.out.splitlines()[-1]) == (0, "20 groups, 0 errors, 0 warnings")
