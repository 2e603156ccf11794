"""Annotation formats and provider ids."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provider.capi import state
from provider.capi.annotations import CAPACITY, OURS, bounds_keys, read_bounds, read_overrides
from provider.capi.machines import provider_key

GROUP = "cluster.x-k8s.io"
KEYS = [
    *(CAPACITY + name for name in ("cpu", "memory", "maxPods", "gpu-count", "gpu-type", "labels", "taints")),
    *(OURS + name for name in ("hourly-price", "addresses-per-node", "pool-scale-down")),
    *(f"{GROUP}/autoscaling-options-{name}" for name in ("scaledownunneededtime", "scaledownutilizationthreshold")),
]


def bounds(low, high):
    return read_bounds(
        {key: text for key, text in zip(bounds_keys(GROUP), (low, high), strict=True) if text is not None}, GROUP
    )


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(None, "5", (0, 5)), ("+1", "007", (1, 7)), ("0", "0", None), (None, None, None), ("0", "9" * 12, (0, 2**31 - 1))],
)
def test_bounds(low, high, expected):
    assert bounds(low, high) == expected


@pytest.mark.parametrize(("low", "high"), [("-1", "5"), ("1.0", "5"), (" 1", "5"), ("", "5"), ("3", "2"), ("1", None)])
def test_bad_bounds_name_the_annotation(low, high):
    with pytest.raises(ValueError, match="cluster-api-autoscaler-node-group-m"):
        bounds(low, high)


@given(st.dictionaries(st.sampled_from(KEYS), st.text() | st.text("0123456789.,=:ehms+-/Gi$", max_size=30)))
def test_any_text_is_either_used_or_reported(annotations):
    overrides = read_overrides(annotations, GROUP)

    assert all(amount.value > 0 for amount in overrides.resources.values())
    assert overrides.hourly_price is None or overrides.hourly_price > 0
    assert overrides.addresses_per_node >= 1
    for finding in overrides.findings:
        assert finding.code != "bad-annotation" or any(key in finding.message for key in annotations)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("1.5M", 90), ("1h30m", 5400), ("0", 0), ("1d", None), ("10", None), ("-1s", None), ("9" * 20 + "h", None)],
)
def test_durations_are_gos(text, seconds):
    options = read_overrides({f"{GROUP}/autoscaling-options-scaledownunneededtime": text}, GROUP).options

    assert (options and options.unneeded_time // 10**9) == seconds


def test_format_1_of_the_servers_annotations():
    """These texts are on users' objects. Every later release must read them."""
    removing = (
        '{"version":1,"machines":{"u1":{"name":"m","time":5,"onlyWithoutNode":true},'
        '"u2":{"name":"n","time":6,"subtracted":true}}}'
    )
    observed = (
        '{"allocatable":{"cpu":"3"},"capacity":{"cpu":"4"},"fingerprint":"f","labels":{"a":"b"},"node":"n",'
        '"particular":["x"],"placement":"p","version":1}'
    )
    annotations = {OURS + "removing": removing, OURS + "observed-node": observed}

    removals, observation = state.read_removals(annotations), state.read_observation(annotations)
    assert removals == {
        "u1": state.Removal("m", 5, only_without_node=True),
        "u2": state.Removal("n", 6, subtracted=True),
    }
    assert observation == state.Observation("f", "p", "n", {"cpu": "4"}, {"cpu": "3"}, {"a": "b"}, ("x",))
    assert (state.write_removals(removals), state.write_observation(observation)) == (removing, observed)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("azure:///subscriptions/s/resourceGroups/RG/vm/a", "azure:////subscriptions/s/resourcegroups/rg/vm/a", True),
        ("azure:///s/virtualMachineScaleSets/a/vm/1", "azure:///s/virtualMachineScaleSets/b/vm/1", False),
        ("aws:///us-east-1a/i-1", "aws:////i-1", True),
        ("openstack:///uuid", "openstack://RegionOne/uuid", True),
        ("gce://project/zone-a/node", "gce://project/zone-b/node", False),
        ("hcloud://1", "hrobot://1", False),
    ],
)
def test_spellings_of_a_provider_id(one, other, same):
    assert (provider_key(one) == provider_key(other)) == same
