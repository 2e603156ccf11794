"""Typed objects for the tests of pure logic, decoded from the manifests that the other tests use."""

import json

from hypothesis import strategies as st
from msgspec import structs

from provider.capi.machines import decode_machine
from provider.capi.nodes import NODES
from provider.capi.scalables import decode_scalable
from provider.capi.state import Removal
from provider.fleet.members import Member
from provider.model.machine import LaunchFailure
from provider.scaling.decisions import Size
from tests.support import builders

_BUILD = builders.Builder()
GROUP = decode_scalable(json.dumps(_BUILD.machine_deployment()).encode())[1]
_MACHINE = decode_machine(json.dumps(_BUILD.machine("m", _BUILD.machine_set())).encode())[1]
_NODE = NODES.read(json.dumps(builders.node("n")).encode()).value

STATES = ("running", "pending", "failed", "reserved", "terminating", "draining", "drained")
"""Of the last three, Cluster API has yet to acknowledge the first, and only the second still has a Node."""
groups = st.tuples(st.lists(st.sampled_from(STATES), max_size=6), st.integers(0, 3))
"""The states of a group's Machines, and how many more replicas it has."""


def sketch(states, without_machine=0) -> tuple[list[Member], Size]:
    members = [_member(f"m{number}", state) for number, state in enumerate(states)]
    removals = {member.machine.uid: Removal(member.machine.name, 0) for member in members if member.reserved}
    return members, Size(len(members) + without_machine, removals)


def has_node(machine) -> bool:
    return bool(machine.node_name)


def _member(name: str, state: str) -> Member:
    joined = state in ("running", "reserved", "draining")
    provider_id = f"aws:///us-east-1a/i-{name}" if joined else ""
    machine = structs.replace(
        _MACHINE,
        name=name,
        uid=name,
        created=name,
        provider_id=provider_id,
        node_name=name if joined else "",
        terminating=state in ("terminating", "draining", "drained"),
        acknowledged=state in ("draining", "drained"),
    )
    node = structs.replace(_NODE, name=name, provider_id=provider_id) if joined else None
    failure = LaunchFailure("SoldOut", "sold out", True) if state == "failed" else None
    return Member(machine, node, provider_id, state == "reserved", failure)
