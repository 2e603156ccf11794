"""Quantities, labels and taints."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provider.model.labels import Taint, parse_taint
from provider.model.quantity import format_amount, parse_amount


@pytest.mark.parametrize(
    ("resource", "text", "amount"),
    [
        ("cpu", "4", 4000),
        ("cpu", "0.5", 500),
        ("cpu", "100u", 1),
        ("memory", "1.5Gi", 3 * 2**29),
        ("memory", "128974848000m", 128974848),
        ("memory", "129e6", 129_000_000),
        ("memory", "1E", 10**18),
        ("memory", "+.5k", 500),
    ],
)
def test_quantities(resource, text, amount):
    assert parse_amount(resource, text) == amount


@pytest.mark.parametrize("text", ["", "-1", "1K", "1_0", "NaN", "Infinity", "1 Gi", "1gi", "1e999", "9Ei", "٣", "1\n"])
def test_what_is_no_quantity(text):
    with pytest.raises(ValueError, match=r"quantity|too large"):
        parse_amount("memory", text)


@given(
    st.sampled_from(["cpu", "memory", "pods", "hugepages-2Mi"]),
    st.integers(0, 2**22),
    st.sampled_from([1, 1000, 2**10, 2**40]),
)
def test_formatting_loses_nothing(resource, number, scale):
    assert parse_amount(resource, format_amount(resource, number * scale)) == number * scale


NAMES = st.from_regex(r"[a-z0-9]([-_.a-z0-9]{0,8}[a-z0-9])?", fullmatch=True)


@given(NAMES, st.just("") | NAMES, st.sampled_from(["NoSchedule", "PreferNoSchedule", "NoExecute"]))
def test_a_taint_reads_back(key, value, effect):
    taint = Taint(f"example.com/{key}", value, effect)

    assert parse_taint(str(taint)) == taint
