"""The memory model, by its properties and against real nodes."""

import csv
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provider.bootstrap.eks import managed_node_group
from provider.model.machine import Hardware, KubeletSettings, Sourced
from provider.predict.allocatable import estimate
from tests.support.commands import ROOT

MIB = 2**20
REAL_NODES = ROOT.parent / "shared" / "real-nodes.csv"


def hardware(mib, network_pods=None):
    advertised = {"cpu": Sourced(4000, ""), "memory": Sourced(mib * MIB, "")}
    return Hardware(advertised=advertised, network_pods=network_pods and Sourced(network_pods, ""))


@given(st.integers(1, 2**25), st.integers(1, 2**10), st.integers(0, 2**45))
def test_more_memory_never_gives_less_and_nothing_is_negative(mib, more, reserved):
    kubelet = KubeletSettings(kube_reserved={"memory": Sourced(reserved, "")})
    small, large = (estimate(hardware(size), kubelet)["memory"] for size in (mib, mib + more))

    assert 0 <= small.allocatable <= small.capacity <= mib * MIB
    assert small.capacity >= 0.9 * mib * MIB
    assert small.allocatable <= large.allocatable


@pytest.mark.skipif(not REAL_NODES.exists(), reason="the sample of real nodes is not beside the checkout")
def test_allocatable_memory_against_real_eks_nodes():
    errors = []
    for row in csv.DictReader(REAL_NODES.read_text().splitlines()):
        if row["stock_eks"] == "yes":
            machine = hardware(int(row["advertised_mib"]), int(row["eni_pods"]))
            predicted = estimate(machine, managed_node_group(machine))["memory"].allocatable
            errors.append(predicted / 1024 / int(row["allocatable_kib"]) - 1)

    median = statistics.median(map(abs, errors))
    print(f"{len(errors)} nodes: median {median:.1%}, from {min(errors):+.1%} to {max(errors):+.1%}")  # noqa: T201
    assert median < 0.03
    assert max(errors) < 0.01
