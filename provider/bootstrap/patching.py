"""Applies patches to a document that the host generates, and whose original is therefore not known here.

A JSON Patch library would refuse a path whose parents are missing. Here they are taken to exist.
"""

import re
from typing import Any

MAX_PATH_STEPS = 32
_OPERATIONS = ("add", "replace", "remove", "copy", "move", "test")


def patched(document: dict[str, Any], patch: Any, *, append_lists: bool = False) -> dict[str, Any]:
    """A copy with a merge patch, or a list of JSON Patch operations, applied."""
    if isinstance(patch, dict):
        return dict(_merged(document, patch, append_lists))
    for operation in patch if isinstance(patch, list) else ():
        if isinstance(operation, dict) and operation.get("op") in ("add", "replace", "remove"):
            changed = _changed(document, _steps(operation), operation)
            document = changed if isinstance(changed, dict) else document
    return document


def check_operation(document: dict[str, Any], operation: Any, generated: re.Pattern[str]) -> None:
    """Raises ValueError for a JSON Patch operation that kubeadm rejects. It allows replacing a key that is absent.

    `generated` matches the top-level keys that the original has, and whose content is not known.
    """
    if not (isinstance(operation, dict) and operation.get("op") in _OPERATIONS and "path" in operation):
        raise ValueError(f"each operation needs a path, and an op that is one of {', '.join(_OPERATIONS)}")
    steps, target = _steps(operation), document
    if generated.fullmatch(steps[0]):
        return
    for depth, step in enumerate(steps if operation["op"] == "remove" else steps[:-1]):
        if not isinstance(target, dict):
            return
        if step not in target:
            missing = "/".join(steps[: depth + 1])
            raise ValueError(f"kubeadm's file has no /{missing}; add it as a whole, or use a strategic patch")
        target = target[step]


def _steps(operation: dict[str, Any]) -> list[str]:
    steps = str(operation.get("path")).lstrip("/").split("/")[:MAX_PATH_STEPS]
    return [step.replace("~1", "/").replace("~0", "~") for step in steps]


def _merged(target: Any, patch: Any, append_lists: bool) -> Any:
    if not isinstance(patch, dict):
        return target + patch if append_lists and isinstance(target, list) and isinstance(patch, list) else patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None or (isinstance(value, dict) and value.get("$patch") == "delete"):
            result.pop(key, None)
        else:
            result[key] = _merged(result.get(key), value, append_lists)
    return result


def _changed(target: Any, steps: list[str], operation: dict[str, Any]) -> Any:
    """`target` after the operation, or None if the operation removes it."""
    if not steps:
        return None if operation["op"] == "remove" else operation.get("value")
    step, rest = steps[0], steps[1:]
    if step == "-" or isinstance(target, list):
        items = target if isinstance(target, list) else []
        start = int(step) if step.isdecimal() and len(step) < 10 else len(items)
        end = start if operation["op"] == "add" and not rest else start + 1
        item = _changed(next(iter(items[start:end]), None), rest, operation)
        return [*items[:start], *([] if item is None else [item]), *items[end:]]
    fields = target if isinstance(target, dict) else {}
    changed = fields | {step: _changed(fields.get(step), rest, operation)}
    return {key: value for key, value in changed.items() if value is not None}
