"""The `spread` annotation that users write for `render`, and those that `render` adds."""

from msgspec import Struct

from provider.capi.annotations import OURS

SPREAD = OURS + "spread"
SPREAD_OF = OURS + "spread-of"
"""On what was written for a group that has `spread`. It holds that group's name."""
RENDERED = OURS + "rendered"
"""On the original group, once it has been rendered. It holds a `Rendered` as JSON."""
ACCEPT = OURS + "accept"


class Rendered(Struct, rename="camel"):
    """What rendering overwrote on the original, so that the output can be rendered again."""

    version: int = 1
    min: int = 0
    added_shared_max: bool = False
