"""The picture of all node groups at one moment."""

import math
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct, structs

from provider.capi.machines import provider_key
from provider.fleet.members import parse_placeholder
from provider.fleet.node_group import NodeGroup, name_key
from provider.fleet.rules import GroupSet, LeftOut, SetId
from provider.model.errors import NotFoundError

if TYPE_CHECKING:
    from provider.capi.replacing import Ending, Move


class Phase(StrEnum):
    LAUNCHING = "launching"
    """The new Node is not ready yet."""
    WAITING = "waiting"
    """The old group cannot be steered at the moment."""
    STEERING = "steering"
    DONE = "done"
    GIVEN_UP = "given-up"


class TrackedMove(NamedTuple):
    move: "Move"
    phase: Phase
    detail: str
    ending: "Ending | None" = None
    """Why it is given up, which may not be recorded in `move` yet."""

    @property
    def is_under_way(self) -> bool:
        return self.phase not in (Phase.DONE, Phase.GIVEN_UP)


class Fleet(Struct, frozen=True):
    groups: dict[str, NodeGroup] = {}
    left_out: dict[str, LeftOut] = {}
    node_keys: dict[str, str] = {}
    """Group ids by provider key and by Node name."""
    sets: dict[SetId, GroupSet] = {}
    expires: float = math.inf
    """When it is out of date even if no object changes, in seconds since 1970."""
    moves: tuple[TrackedMove, ...] = ()
    """The moves that are under way or were recently given up."""

    def group(self, group_id: str) -> NodeGroup:
        if group := self.groups.get(group_id):
            return group
        if left_out := self.left_out.get(group_id):
            raise NotFoundError(f"{group_id} is not a node group: {left_out.reason}")
        raise NotFoundError(f"there is no node group {group_id[:300]!r}; ids are <Kind>/<namespace>/<name>")

    def group_id_for_node(self, provider_id: str, name: str) -> str | None:
        """Node names are reused, so the name is matched only for a node with no provider id."""
        if not provider_id:
            return self.node_keys.get(name_key(name))
        if group_id := self.node_keys.get(provider_key(provider_id)):
            return group_id
        placeholder = parse_placeholder(provider_id)
        return placeholder.group if placeholder else None

    def showing_write(self, newer: NodeGroup) -> "Fleet":
        """A copy in which one group has its new size and instances. Its min and max stay as they were."""
        old = self.groups[newer.id]
        group = structs.replace(newer, min_size=old.min_size, max_size=old.max_size)
        return structs.replace(self, groups=self.groups | {group.id: group}, node_keys=self.node_keys | group.node_keys)
