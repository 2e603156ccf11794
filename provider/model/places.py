"""Which key of which object a value or a finding is about, so that it can be traced to a file and a line."""

from typing import NamedTuple


class Place(NamedTuple):
    path: str
    """Such as `spec.subnets[0].id` or `metadata.annotations[KEY]`. For an absent key, its nearest parent counts."""
    kind: str = ""
    name: str = ""
    """Without a kind and a name, the group's own object is meant."""
    namespace: str = ""
    """Set only if it differs from the group's namespace."""


class Cited(str):
    """A string that names a value's source and also carries its Place. Strings derived from it lose the Place."""

    __slots__ = ("place",)
    place: Place


def cite(text: str, at: Place | str | None) -> str:
    """Attaches a Place to `text`: the one given, or that of another source."""
    if (place := place_of(at)) is None:
        return text
    cited = Cited(text)
    cited.place = place
    return cited


def field_source(kind: str, name: str, path: str) -> str:
    return cite(f"{kind}/{name} {path}", Place(path, kind, name))


def within(place: Place, *keys: str | int) -> Place:
    return place._replace(path=place.path + "".join(f"[{key}]" for key in keys))


def annotation_place(key: str) -> Place:
    """The Place of an annotation on the group's own object."""
    return Place(f"metadata.annotations[{key}]")


def place_of(at: Place | str | None) -> Place | None:
    """None for a source that is not a field of an object, such as a default or a cloud's answer."""
    if isinstance(at, Cited):
        return at.place
    return at if isinstance(at, Place) else None
