"""The `spread` annotation: its keys, and the members that it asks for."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

from provider.kube.objects import unfilled_variable
from provider.kube.yaml_documents import load_documents
from provider.model.errors import FileError, InputError
from provider.spread.pool_copies import check_type_name
from provider.spread.pool_plan import ON_DEMAND, SPOT, Offer, list_offers

MAX_MEMBERS = 2000
CLASS_KEYS = ("typeVariable", "spotVariable", "spotClass")
_LISTS = ("types", "zones", "markets")


class Choices(NamedTuple):
    types: Sequence[str] = ()
    zones: Sequence[str] = ()
    markets: Sequence[str] = ()


class ClassKeys(NamedTuple):
    """How a topology entry tells its ClusterClass the type and the market."""

    type_variable: str = ""
    spot_variable: str = ""
    spot_class: str = ""


class Spread(NamedTuple):
    listed: Choices
    """A list is empty where its key is absent."""
    retire: Choices
    keep_original: bool
    class_keys: ClassKeys


class Member(NamedTuple):
    offer: Offer
    fallback: bool
    """It is an on-demand member beside spot ones, so its name has no type."""
    retired: bool


def read_spread(text: str) -> Spread:
    """Raises an InputError that names the key."""
    if problem := unfilled_variable(text):
        raise InputError(f"it {problem}")
    try:
        documents = load_documents(text, "spread")
    except FileError as failure:
        raise InputError(f"its line {failure.line} is not valid YAML: {failure.problem}") from None
    written: Any = documents[0] if len(documents) == 1 else documents or {}
    keys = _mapping(written, "", (*_LISTS, "keepOriginal", "retire", *CLASS_KEYS))
    retire = _mapping(keys.get("retire", {}), "retire", _LISTS)
    if not isinstance(keep := keys.get("keepOriginal", True), bool):
        raise InputError("keepOriginal: write true or false, without quotes")
    for key in CLASS_KEYS:
        if key in keys and not (keys[key] and isinstance(keys[key], str)):
            raise InputError(f"{key}: write a name from the ClusterClass")
    if "spotVariable" in keys and "spotClass" in keys:
        raise InputError("spotVariable and spotClass do the same job; remove one")
    if empty := [key for key in _LISTS if key in written and not written[key]]:
        raise InputError(f"{empty[0]}: the list is empty; name at least one, or remove the key")
    return Spread(
        Choices(*(_names(keys.get(key, []), key) for key in _LISTS)),
        Choices(*(_names(retire.get(key, []), f"retire.{key}") for key in _LISTS)),
        keep,
        ClassKeys(*(keys.get(key, "") for key in CLASS_KEYS)),
    )


def _mapping(value: Any, name: str, allowed: Sequence[str]) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{name or 'it'} must be one mapping, with the keys {', '.join(allowed)}")
    for key in value:
        if key not in allowed:
            near = get_close_matches(key[:60], allowed, n=1)
            fix = f"did you mean {near[0]}?" if near else f"use {', '.join(allowed)}"
            raise InputError(f"{f'{name}.{key[:60]}'.lstrip('.')} is not a known key; {fix}")
    return {key: item for key, item in value.items() if item is not None}


def _names(value: Any, key: str) -> list[str]:
    """A whole number counts as a name, since Azure's zones are 1, 2 and 3."""
    if not isinstance(value, list) or any(type(item) not in (str, int) or item == "" for item in value):
        raise InputError(f"{key}: write a list of names, as [a, b]")
    names: dict[str, None] = {}
    for name in map(str, value):
        if name in names:
            raise InputError(f"{key}: {name[:100]} is listed twice; remove one")
        if key.endswith("markets") and name not in (SPOT, ON_DEMAND):
            raise InputError(f"{key}: {name[:100]!r} is neither {SPOT} nor {ON_DEMAND}")
        if key.endswith("types"):
            check_type_name(name, key)
        names[name] = None
    return list(names)


def list_members(spread: Spread, defaults: Choices) -> list[Member]:
    """The members in use, then the retired ones. What is both listed and retired is retired."""
    active, every = [], []
    for key, listed, default, retired in zip(_LISTS, spread.listed, defaults, spread.retire, strict=True):
        leaving = set(retired)
        if not (kept := [name for name in listed or default if name not in leaving]):
            raise InputError(f"retire.{key} leaves none in use; list another under {key}")
        active.append(kept)
        every.append([*kept, *retired])
    in_use, with_retired = Choices(*active), Choices(*every)
    if len(with_retired.types) * len(with_retired.zones) > MAX_MEMBERS:
        raise InputError(f"types and zones make more than {MAX_MEMBERS} pairs; list fewer")
    # An on-demand member's name depends on whether spot is beside it, so a retired market keeps both sets of names.
    market_lists = (in_use.markets, with_retired.markets, spread.retire.markets)
    rounds = [in_use, *(with_retired._replace(markets=markets) for markets in market_lists if markets)]
    members: dict[tuple[Offer, bool], Member] = {}
    for position, (types, zones, markets) in enumerate(rounds):
        spot = SPOT in markets
        for offer in list_offers(types, zones, spot=spot, fallback=ON_DEMAND in markets, not_offered=()):
            fallback = spot and not offer.spot
            members.setdefault((offer, fallback), Member(offer, fallback, retired=position > 0))
    return list(members.values())
