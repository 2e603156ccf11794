"""The `resources` annotation, and HyperShift's."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provider.capi.annotations import read_overrides
from tests.support.in_process import one_group, predicted, with_flags
from tests.support.predictions import CAPACITY, GIB, MIB, OURS

RESOURCES, GPU, OPENSHIFT = OURS + "resources", "nvidia.com/gpu", "machine.openshift.io/"


def with_resources(text, machine=None, status=None, **others):
    annotations = {RESOURCES: text} | {CAPACITY + name.replace("_", "-"): value for name, value in others.items()}
    return predicted(one_group(machine, status=status, annotations=annotations))


def test_any_resource_is_both_capacity_and_allocatable_and_huge_pages_come_off_memory():
    plain, seen = (
        with_resources(""),
        with_resources(" example.com/fpga = 2, hugepages-1Gi=4Gi,hugepages-2Mi=1Gi,pods=9"),
    )
    added = {"example.com/fpga": 2, "hugepages-1Gi": 4 * GIB, "hugepages-2Mi": GIB, "pods": 9}

    assert (seen.capacity, seen.codes) == (plain.capacity | added, set())
    assert seen.allocatable == plain.allocatable | added | {"memory": plain.allocatable["memory"] - 5 * GIB}
    assert with_resources("hugepages-1Gi=4Gi", memory="16Gi").allocatable["memory"] == 12 * GIB


@pytest.mark.parametrize(
    ("text", "gib"), [("", 2), ("hugepages-1Gi=2Gi", 2), ("hugepages-1Gi=3Gi", 3), ("hugepages-1Gi=0", 0)]
)
def test_huge_pages_that_the_machine_has_come_off_only_once(text, gib):
    seen = with_resources(text, status={"capacity": {"hugepages-1Gi": "2Gi"}})

    assert (seen.withheld("memory"), seen.capacity.get("hugepages-1Gi")) == (gib * GIB + 100 * MIB, gib * GIB or None)


def test_zero_removes_a_resource_even_one_that_an_in_tree_annotation_gives():
    seen = with_resources(
        f"{GPU}=0,nvidia.com/mig-1g.5gb=7", {"instanceType": "g5.xlarge"}, gpu_count="1", gpu_type=GPU
    )

    assert (GPU in seen.capacity, GPU in seen.allocatable, seen.allocatable["nvidia.com/mig-1g.5gb"]) == (
        False,
        False,
        7,
    )


@pytest.mark.parametrize(
    "item",
    [
        "a.io/x",
        "a.io/x=",
        "a.io/x=-1",
        "a.io/x=1.5",
        "a b/x=1",
        "a..io/x=1",
        "gpu=1",
        "cpu=0",
        "hugepages-1Gi=4",
        "hugepages-x=1Gi",
        "hugepages-0=1",
        "good.io/x=2",
    ],
)
def test_a_bad_item_is_an_error_and_spoils_no_other(item):
    seen = with_resources(f"good.io/x=1,{item}")

    assert seen.capacity == with_resources("").capacity | {"good.io/x": 1}
    assert RESOURCES in seen.message("bad-annotation")


def test_huge_pages_that_leave_no_memory_are_an_error():
    [finding] = with_resources("hugepages-1Gi=16Gi").group.findings

    assert (finding.code, finding.severity) == ("annotation-contradicts", "error")


@given(st.lists(st.sampled_from(["cpu", "hugepages-", "2Mi", "a.io/", "x", "=", ",", "0", "1", ".5", "m", "E", " "])))
def test_any_text_gives_positive_amounts_or_a_finding(parts):
    text = "".join(parts)
    overrides = read_overrides({RESOURCES: text}, "cluster.x-k8s.io")

    assert all(amount.value > 0 for amount in overrides.resources.values())
    assert bool(overrides.resources or overrides.removed_resources or overrides.findings) == bool(text.strip(", "))


def hypershift(memory="32768", gpus="1", machine=None, kind="Agent", **others):
    annotations = {OPENSHIFT + "vCPU": "8", OPENSHIFT + "memoryMb": memory, OPENSHIFT + "GPU": gpus}
    annotations |= {CAPACITY + name.replace("_", "-"): value for name, value in others.items()}
    return predicted(one_group(machine, kind=kind, annotations=annotations))


@pytest.mark.parametrize("memory", ["32768", "32Gi", "32768Mi", "32768.0"])
def test_hypershifts_size_is_the_advertised_one(memory):
    seen = hypershift(memory)

    assert seen.group.template.resources["memory"].start.value == 32 * GIB
    assert (seen.allocatable["cpu"], seen.allocatable["memory"], seen.allocatable[GPU]) == (8000, 31038 * MIB, 1)


def test_hypershifts_annotations_beside_others():
    assert GPU not in hypershift(gpus="0").capacity
    assert hypershift(cpu="7").capacity["cpu"] == 7000
    assert "bad-annotation" in hypershift("lots").codes
    assert "m6i.xlarge" in hypershift(kind="AWS").message("annotation-contradicts")
    for seen in (hypershift(gpu_type="amd.com/gpu"), hypershift(machine={"instanceType": "g4ad.2xlarge"}, kind="AWS")):
        assert (seen.capacity["amd.com/gpu"], GPU in seen.capacity, "bad-annotation" in seen.codes) == (1, False, False)


def test_a_label_that_hints_at_shared_gpus_is_noted_until_their_number_is_given():
    def seen(label, **annotations):
        config = with_flags({"node-labels": f"cluster-api/accelerator=t4,{label}"})
        return predicted(one_group({"instanceType": "g4dn.xlarge"}, config, annotations=annotations))

    [note] = seen("nvidia.com/device-plugin.config=halves").group.findings
    assert (note.severity, f'{RESOURCES}: "{GPU}=' in note.message) == ("info", True)
    assert seen("nvidia.com/device-plugin.config=halves", **{RESOURCES: f"{GPU}=2"}).codes == set()
    assert seen("nvidia.com/gpu.sharing-strategy=none").codes == set()
