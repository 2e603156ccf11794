"""Applies a ClusterClass's patches to one template. What cannot be worked out puts a doubt on what it could change."""

import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import cached_property
from typing import Any

import jsonpatch
from jsonpointer import JsonPointer, JsonPointerException

from provider.kube.documents import MAX_DEPTH, Keys, dig, keys_of
from provider.model.findings import Code, error, info, warning
from provider.model.places import Place, within
from provider.topology.classes import ClusterClass, Operation, Patch, Targets
from provider.topology.objects import INNER_SPEC, Doubt, ExpandedObject, Write, children
from provider.topology.template_functions import SetLater, generated_in, plain
from provider.topology.template_syntax import NotUnderstoodError
from provider.topology.templates import NotYamlError, as_template_data, evaluate
from provider.topology.validation import operation_problems
from provider.topology.variables import IP_FAMILY, Variables, class_place


class _NotSetError(Exception):
    """A patch needs a variable that is not set. The message names it."""


class Patcher:
    """Patches the templates of one worker, of the control plane, or of the infrastructure cluster."""

    def __init__(self, cluster_class: ClusterClass, variables: Variables, selected: Callable[[Targets], bool]) -> None:
        self._class = cluster_class
        self._variables = variables
        self._selected = selected

    def patch(self, expanded: ExpandedObject) -> None:
        identity = (expanded.content["apiVersion"], expanded.content["kind"])
        for position, patch in enumerate(self._class.spec.patches):
            at = within(class_place(self._class), "patches", position)
            external = patch.external.generate_patches_extension or patch.external.generate_extension
            if external and not patch.definitions:
                why = f"is external ({external}), so only a live cluster can run it"
                _doubt(expanded, INNER_SPEC, self._unknown(patch, why, within(at, "external")))
            operations = [
                (operation, within(at, "definitions", d, "jsonPatches", n))
                for d, definition in enumerate(patch.definitions)
                if (definition.selector.api_version, definition.selector.kind) == identity
                and self._selected(definition.selector.match_resources)
                for n, operation in enumerate(definition.json_patches)
            ]
            try:
                enabled = bool(operations) and self._is_enabled(patch)
            except NotUnderstoodError as failure:
                doubt = self._unknown(patch, f"{failure}, in enabledIf", within(at, "enabledIf"))
                for operation, _ in operations:
                    _doubt(expanded, _keys(expanded, operation), doubt)
                continue
            for operation, place in operations if enabled else ():
                self._apply(expanded, patch, operation, place)

    @cached_property
    def _data(self) -> dict[str, Any]:
        return {name: as_template_data(given.value) for name, given in self._variables.items()}

    def _is_enabled(self, patch: Patch) -> bool:
        return patch.enabled_if == "" or evaluate(str(patch.enabled_if), self._data) is True

    def _apply(self, expanded: ExpandedObject, patch: Patch, operation: Operation, at: Place) -> None:
        keys, named = _keys(expanded, operation), self._named(patch)
        if keys[:1] != ("spec",) or any(operation_problems(self._class, operation, at)):
            doubt = self._unknown(patch, "is not valid, so it is not applied", at)
            _doubt(expanded, keys if keys[:1] == ("spec",) else INNER_SPEC, doubt)
            return
        try:
            value, write = (None, Write(keys, at)) if operation.op == "remove" else self._value(operation, keys, at)
        except NotYamlError as failure:
            message = f"{named} {failure}. If Cluster API cannot read it either, it will create no group"
            finding = warning(Code.BAD_PATCH, message, within(at, "valueFrom", "template"))
            _doubt(expanded, keys, Doubt(f"patch {patch.name}", finding), overwritten=True)
            return
        except NotUnderstoodError as failure:
            _doubt(expanded, keys, self._unknown(patch, str(failure), within(at, "valueFrom")), overwritten=True)
            return
        except _NotSetError as failure:
            message = f"{named} needs {failure}, which is not set; set it, or give the patch an enabledIf"
            finding = error(Code.BAD_VARIABLE, message, within(at, "valueFrom", "variable"))
            _doubt(expanded, keys, Doubt(f"patch {patch.name}", finding), overwritten=True)
            return
        if not _write(expanded, operation, value, write):
            message = (
                f"{named} cannot {operation.op} {operation.path}, since {expanded.writes[0].origin.name} has no such "
                "path. Unless the API server fills it in, Cluster API will make no group; correct the path, or add "
                "it to the template"
            )
            # Providers' webhooks fill in many fields of these kinds, and their stock classes rely on that.
            report = info if expanded.kind.endswith(("Cluster", "ControlPlane")) else warning
            _doubt(expanded, keys, Doubt(f"patch {patch.name}", report(Code.BAD_PATCH, message, within(at, "path"))))
            return
        for inner, variable in _generated_names(value):
            doubt = self._unknown(patch, f"uses {variable}, which only a live cluster knows", within(at, "valueFrom"))
            expanded.writes.append(Write((*keys, *inner), at, doubt._replace(only_a_name=True)))

    def _value(self, operation: Operation, keys: Keys, at: Place) -> tuple[Any, Write]:
        source = operation.value_from
        if source.template:
            used = [self._variables[name] for name in re.findall(r"\w+", source.template) if name in self._variables]
            inputs = tuple(leaf for given in used if given.origin.path for leaf in _texts(*given))
            write = Write(keys, within(at, "valueFrom", "template"), inputs=inputs)
            return evaluate(source.template, self._data), write
        if operation.value is not None:
            # Other workers get this value too, and older releases of jsonpatch insert it without a copy.
            return deepcopy(operation.value), Write(keys, within(at, "value"))
        name, *rest = keys_of(source.variable, self._data) or ("a value",)
        given = self._variables.get(str(name))
        value = given.value if given else None
        for key in rest:
            value = value if isinstance(value, SetLater) else dig(value, (key,))
        if value is None and source.variable == IP_FAMILY:
            raise NotUnderstoodError(f"uses {IP_FAMILY}, which is not set")
        if given is None or value is None:
            raise _NotSetError(f"the variable {source.variable}")
        return plain(value), Write(keys, within(given.origin, *rest) if given.origin.path else within(at, "valueFrom"))

    def _named(self, patch: Patch) -> str:
        return f"the patch {patch.name} of ClusterClass/{self._class.metadata.name}"

    def _unknown(self, patch: Patch, why: str, at: Place) -> Doubt:
        return Doubt(f"patch {patch.name}", info(Code.UNCERTAIN_PATCH, f"{self._named(patch)} {why}", at))


def _keys(expanded: ExpandedObject, operation: Operation) -> Keys:
    """Empty for a path that is no JSON pointer. The `-` that ends a list becomes the list's length."""
    try:
        parts = JsonPointer(operation.path).parts
    except JsonPointerException:
        return ()
    if len(parts) >= MAX_DEPTH:
        return ()
    keys: Keys = ()
    for part in parts:
        holder = dig(expanded.content, keys)
        if isinstance(holder, dict) or not re.fullmatch(r"-|[0-9]{1,9}", part):
            keys += (part,)
        elif part == "-":
            keys += (len(holder) if isinstance(holder, list) else 0,)
        else:
            keys += (int(part),)
    return keys


def _write(expanded: ExpandedObject, operation: Operation, value: Any, write: Write) -> bool:
    """Returns False if the path does not exist. A path that an earlier, doubtful patch may have added is created."""
    keys, op = write.keys, operation.op
    absent = next((keys[:n] for n in range(1, len(keys) + 1) if dig(expanded.content, keys[:n]) is None), None)
    if absent and (absent != keys or op != "add") and expanded.doubts(absent):
        if op == "remove" or any(isinstance(key, int) and key for key in keys[len(absent) - 1 :]):
            return True
        for key in reversed(keys[len(absent) :]):
            value = [value] if isinstance(key, int) else {key: value}
        op, keys = "add", absent
    try:
        path = JsonPointer.from_parts(keys).path
        jsonpatch.apply_patch(expanded.content, [{"op": op, "path": path, "value": value}], in_place=True)
    except (jsonpatch.JsonPatchException, JsonPointerException, TypeError):
        return False
    shift = {"add": 1, "remove": -1}.get(op, 0) if isinstance(write.keys[-1], int) else 0
    expanded.writes.append(write._replace(shift=shift))
    return True


def _doubt(expanded: ExpandedObject, keys: Keys, doubt: Doubt, *, overwritten: bool = False) -> None:
    """Marks the value at `keys` as uncertain, or its whole list if it is an item of one.

    With `overwritten`, the patch surely replaces the template's value, so that value is removed.
    """
    if keys and isinstance(keys[-1], int):
        keys = keys[:-1]
    elif overwritten and isinstance(holder := dig(expanded.content, keys[:-1]), dict):
        holder.pop(keys[-1], None)
    expanded.writes.append(Write(keys, expanded.writes[0].origin, doubt))


def _generated_names(value: Any) -> Iterator[tuple[Keys, str]]:
    """The keys within the value at which a generated name stands, each with its built-in variable."""
    own_text = list(value) if isinstance(value, dict) else value  # of a map, only its keys
    if isinstance(value, dict | str) and (variable := generated_in(own_text)):
        yield (), variable
    for key, item in children(value):
        yield from (((key, *inner), variable) for inner, variable in _generated_names(item))


def _texts(value: Any, at: Place) -> Iterator[tuple[str, Place]]:
    if isinstance(value, str):
        yield value, at
    for key, item in children(value):
        yield from _texts(item, within(at, key))
