"""The `replacing` annotation: a group's moves that are under way or were lately given up.

A move that buys a node is recorded on the group that grows, in the same write as the increase. A move that buys none is
recorded on the old group. docs/reference/annotations.md has the format.
"""

from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct, field

from provider.capi.annotations import REPLACING
from provider.capi.scalables import Scalable
from provider.capi.state import FORMAT_VERSION, read_versioned, write_json

_Text = Annotated[str, Meta(max_length=1000)]
_Time = Annotated[int, Meta(ge=0, lt=2**37)]
_Count = Annotated[int, Meta(ge=0, lt=2**31)]


class MoveCause(StrEnum):
    PRICE = "price"
    VACATE = "vacate"


class Ending(StrEnum):
    """Why a move was given up."""

    TIMEOUT = "timeout"
    CAUSE_ENDED = "cause-ended"
    NO_LAUNCH = "no-launch"
    """The cloud refused the new node, or its replica was taken back."""
    NO_ROOM = "no-room"
    """Nothing was bought since the pods fitted elsewhere, and now they do not."""


class Move(Struct, frozen=True, rename="camel", omit_defaults=True):
    """Times are in seconds since 1970."""

    node: _Text
    """The Node that the move was planned for. The autoscaler may remove another Node of the same group."""
    source: _Text = field(name="from")
    cause: MoveCause
    started: _Time
    deadline: _Time
    from_nodes: _Count
    """How many Nodes the old group had at the start."""
    done_at: _Count
    """The move is done once the old group's target size is this or less."""
    destination: _Text = field(name="to", default="")
    """The group that grew. It is empty if nothing was bought, and `to_size` and `to_ready` are then 0."""
    to_size: _Count = 0
    """That group's target size after the increase."""
    to_ready: _Count = 0
    """How many ready Nodes that group has once the new one is among them."""
    saving: float | None = None
    """In US dollars an hour, if both prices are known. Vacating may cost more than it saves."""
    ended: _Time = 0
    ending: Ending | None = None

    @property
    def holder(self) -> str:
        """The id of the group on which it is recorded."""
        return self.destination or self.source

    @property
    def where_to(self) -> str:
        where = f"to a new node of {self.destination}" if self.destination else "to the Nodes that are there"
        if self.saving is None:
            return where
        return f"{where}, which {'saves' if self.saving >= 0 else 'adds'} ${abs(self.saving):.3f} an hour"

    def __str__(self) -> str:
        vacated = "vacated " if self.cause is MoveCause.VACATE else ""
        return f"Node {self.node} of {vacated}{self.source} {self.where_to}"


class _Format(Struct, frozen=True):
    version: int
    moves: tuple[Move, ...]


def read_moves(group: Scalable) -> list[Move]:
    """Leaves out moves that belong to another group, which a copied manifest may hold. Raises ValueError."""
    text = group.annotations.get(REPLACING)
    moves = read_versioned(text, _Format).moves if text is not None else ()
    return [move for move in moves if move.holder == str(group.id)]


def write_moves(moves: Sequence[Move]) -> str | None:
    return write_json(_Format(FORMAT_VERSION, tuple(moves))) if moves else None
