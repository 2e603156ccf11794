"""What a change does to the Machines that are running, by the rules of Cluster API's controllers and webhooks."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from provider.capi.annotations import Bounds
from provider.capi.resources import digest
from provider.capi.scalables import DEPLOYMENT, POOL
from provider.compare.differences import Difference, Effect, Part

_MOST_FIELDS = 5
_LONGEST_VALUE = 100
_NAME_KEYS = {"machine": "infrastructureRef", "bootstrap": "bootstrap.configRef"}


class TemplateContent(NamedTuple):
    kind: str
    name: str
    spec: Mapping[str, Any] | None
    """None if it cannot be read."""


class MachineInputs(NamedTuple):
    """All that one side of a comparison says about how a group's Machines are made, and how many there are."""

    id: str
    kind: str
    fields: Mapping[str, Any]
    """The group's own fields whose change starts a rollout. One that is not known is absent."""
    templates: Mapping[str, TemplateContent] = {}
    """Under "machine" and "bootstrap"."""
    market: str = ""
    """Empty if it is not known."""
    replicas: int | None = None
    bounds: Bounds | None = None
    """None unless both are annotated, since Cluster API ignores one alone."""
    is_live: bool = False
    """It was read from a cluster or a dump of one. So `replicas` is its size, and defaults are filled in."""
    replaces_on_delete: bool = False
    vacated: bool = False
    topology: Mapping[str, Any] | None = None
    """For a ClusterClass's group: its classes and variables."""
    unknown_effect: Mapping[str, Any] = {}
    """The variables, classes and patches whose effect on the templates the files cannot tell."""
    has_placeholders: bool = False
    """An external patch may overwrite any field of its templates, so they cannot be compared with live ones."""


class _Change(NamedTuple):
    effect: Effect
    key: str
    before: Any
    after: Any


def machine_differences(old: MachineInputs, new: MachineInputs | None) -> Iterator[Difference]:
    if new is None:
        if not (old.is_live and old.replicas == 0):
            size = str(old.replicas) if old.is_live else "all"
            yield Difference(old.id, Part.MACHINES, "removed", size, None, True, Effect.REMOVED)
        return
    if not (old.fields and new.fields):  # one side does not decode, which a note says
        return
    for effect, key, before, after in (*_size_changes(old, new), *_template_changes(old, new)):
        part = Part.TEMPLATE if effect in (Effect.REJECTED, Effect.NEW_MACHINES_ONLY) else Part.MACHINES
        yield Difference(new.id, part, key, _shown(before), _shown(after), effect is Effect.REMOVED, effect)


def _size_changes(old: MachineInputs, new: MachineInputs) -> Iterator[_Change]:
    if new.vacated and not old.vacated:
        yield _Change(Effect.VACATED, "vacated", "false", "true")
    size, why = new.replicas, ""
    if old.replicas is None:
        if size is not None and old.bounds and size < old.bounds.max and not new.is_live:
            yield _Change(Effect.REMOVED, "replicas", f"up to {old.bounds.max}", size)
        return
    # Once `replicas` is removed, Cluster API's webhook chooses the size. A live group always has `replicas`.
    if size is None and not new.bounds:
        size, why = 1, ", since it lacks a min or a max"
    elif size is None and new.bounds and not old.is_live:
        size, why = new.bounds.max, ", its max"
    if size is not None and size < old.replicas:
        yield _Change(Effect.REMOVED, "replicas", old.replicas, f"{size}{why}")


def _template_changes(old: MachineInputs, new: MachineInputs) -> Iterator[_Change]:
    """A MachineDeployment replaces its Machines when its own template changes, whatever that refers to."""
    rolling = [(key, was, new.fields[key]) for key, was in old.fields.items() if new.fields.get(key, was) != was]
    rolling = [(key, was, now) for key, was, now in rolling if now or key != "rolloutAfter"]
    edits = {}
    for role, name_key in _NAME_KEYS.items():
        was, now = old.templates.get(role), new.templates.get(role)
        if not (was and now):
            continue
        found = _template_fields(old, new, role)
        if new.topology is not None and old.topology is not None:  # its controller copies a changed template
            rolling += found
        elif (was.kind, was.name) != (now.kind, now.name):
            rolling += [*found, (name_key, was.name, now.name)]
        else:
            edits[role] = found

    if new.kind == POOL:
        rolls = Effect.PROVIDER_DECIDES
    elif new.kind != DEPLOYMENT:
        rolls = Effect.NEW_MACHINES_ONLY
    else:
        rolls = Effect.REPLACED_ON_DELETE if new.replaces_on_delete else Effect.REPLACED
    if old.market and new.market and old.market != new.market and _are_comparable(old, new):
        edits.get("machine", rolling).insert(0, ("market", old.market, new.market))
    effects = {"machine": Effect.REJECTED, "bootstrap": rolls if rolling else Effect.NEW_MACHINES_ONLY}
    yield from (_Change(rolls, *each) for each in rolling)
    for role, found in edits.items():
        yield from (_Change(rolls if new.kind == POOL else effects[role], *each) for each in found)
    yield from (_Change(Effect.UNKNOWN, *each) for each in _changes_of_unknown_effect(old, new))


def _template_fields(old: MachineInputs, new: MachineInputs, role: str) -> list[tuple[str, Any, Any]]:
    was, now = old.templates[role], new.templates[role]
    if was.kind != now.kind:
        return [(f"{role} template kind", was.kind, now.kind)]
    if was.spec is None or now.spec is None or not _are_comparable(old, new):
        return []
    found = [(f"{now.kind} {path}", a, b) for path, a, b in _changed(old, new, was.spec, now.spec)]
    if role == "bootstrap":  # its files and commands may hold secrets, and this goes into pull requests
        found = [
            (key, a, b) if "kubeletExtraArgs" in key else (key, _hidden(a, "old"), _hidden(b, "new"))
            for key, a, b in found
        ]
    if len(found) > _MOST_FIELDS:
        found[_MOST_FIELDS:] = [(f"{now.kind}, {len(found) - _MOST_FIELDS} more", "old content", "new content")]
    return found


def _changes_of_unknown_effect(old: MachineInputs, new: MachineInputs) -> Iterator[tuple[str, Any, Any]]:
    """A live group has no doubts, so it can be compared by its classes and variables, but not by patches."""
    if old.topology is None or new.topology is None:
        return
    keys = {*old.unknown_effect, *new.unknown_effect}
    if old.is_live or new.is_live:
        keys = {key for key in keys if not key.startswith("patch ")}
    was, now = {**old.unknown_effect, **old.topology}, {**new.unknown_effect, **new.topology}
    yield from _changed(old, new, {key: was.get(key) for key in keys}, {key: now.get(key) for key in keys})


def _are_comparable(old: MachineInputs, new: MachineInputs) -> bool:
    return old.is_live == new.is_live or not (old.has_placeholders or new.has_placeholders)


def _changed(old: MachineInputs, new: MachineInputs, was: Any, now: Any) -> Iterator[tuple[str, Any, Any]]:
    """Between files and a cluster, defaults are skipped: fields that only the cluster has, and empty ones it lacks."""
    for path, before, after in _leaves("", was, now):
        live, written = (before, after) if old.is_live else (after, before)
        defaulted = old.is_live != new.is_live and (written is None or (live is None and not written))
        if not defaulted:
            yield path, before, after


def _leaves(path: str, was: Any, now: Any) -> Iterator[tuple[str, Any, Any]]:
    if was == now:
        return
    if isinstance(was or now, dict) and all(isinstance(each, dict | None) for each in (was, now)):
        for key in sorted({*(was or {}), *(now or {})}):
            yield from _leaves(f"{path}.{key}" if path else key, (was or {}).get(key), (now or {}).get(key))
    elif (named_was := _by_name(was)) is not None and (named_now := _by_name(now)) is not None:
        yield from _leaves(path, named_was, named_now)
    elif isinstance(was, list) and isinstance(now, list) and len(was) == len(now):
        for position, pair in enumerate(zip(was, now, strict=True)):
            yield from _leaves(f"{path}[{position}]", *pair)
    else:
        yield path, was, now


def _by_name(value: Any) -> dict[str, Any] | None:
    """Flags are a map in v1beta1, and a list of names and values in v1beta2. Both forms mean the same."""
    if isinstance(value, list) and all(isinstance(each, dict) and each.keys() == {"name", "value"} for each in value):
        named = {str(each["name"]): each["value"] for each in value}
        return named if len(named) == len(value) else None
    return value if isinstance(value, dict) and value else None


def _hidden(value: Any, age: str) -> str | None:
    return None if value is None else f"{age} content"


def _shown(value: Any) -> str | None:
    if value is None:
        return None
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    if len(text) <= _LONGEST_VALUE and "\n" not in text:
        return text
    return f"{len(text)} characters, hash {digest(text)[:8]}"
