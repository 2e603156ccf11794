"""A YAML or JSON document, held as compact JSON with the line of every key, and the builder that parsers feed."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Raw, Struct
from msgspec.json import decode, encode

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000
MERGE_KEY = object()
"""YAML's `<<`."""

Keys = tuple[str | int, ...]
# The depth of a List's items. Each is kept as JSON once it ends, since Python's objects need many times the memory.
_ITEM_DEPTH = 2
_STEP = re.compile(r"\[([^\]]*)\]|([^.\[]+)")


class LineError(Exception):
    def __init__(self, line: int, problem: str) -> None:
        self.line, self.problem = line, problem


class Document(NamedTuple):
    json: Raw
    lines: Raw
    """For a scalar, its line. For a collection, a list of its own line and then the `lines` of each member in order.
    The line of a mapping's member is that of its key."""

    def members(self) -> Iterator["Document"]:
        """The items of a document that is a sequence."""
        return map(Document, decode(self.json, type=list[Raw]), decode(self.lines, type=list[Raw])[1:])

    def fields(self) -> dict[str, "Document"]:
        """The values of a document that is a mapping, by key."""
        values = decode(self.json, type=dict[str, Raw])
        return dict(zip(values, map(Document, values.values(), decode(self.lines, type=list[Raw])[1:]), strict=True))

    def starts_with(self, bracket: bytes) -> bool:
        return memoryview(self.json)[:1] == bracket


def line_of(keys: Keys, value: Any, lines: Any) -> int:
    """The line of the deepest of these nested keys that exists. `value` and `lines` are a decoded Document."""
    for key in keys:
        # Readers do not see nulls, so a position does not count them.
        present = [n for n, item in enumerate(value) if item is not None] if isinstance(value, list) else []
        if isinstance(value, dict) and key in value:
            value, lines = value[key], lines[list(value).index(key) + 1]
        elif isinstance(key, int) and key < len(present):
            value, lines = value[present[key]], lines[present[key] + 1]
        else:
            break
    return int(lines[0] if isinstance(lines, list) else lines)


def keys_of(path: str, value: Any) -> Keys:
    """Splits a Place's path. `value` shows which dots are part of a key, as in `capacity.nvidia.com/gpu`."""
    steps = [bracketed or plain for bracketed, plain in _STEP.findall(path)]
    keys: list[str | int] = []
    while steps:
        if isinstance(value, list) and steps[0].isdecimal():
            position = int(steps.pop(0))
            keys.append(position)
            value = value[position] if position < len(value) else None
            continue
        mapping = value if isinstance(value, dict) else {}
        length = next((n for n in range(1, len(steps) + 1) if ".".join(steps[:n]) in mapping), 1)
        key = ".".join(steps[:length])
        keys.append(key)
        value, steps = mapping.get(key), steps[length:]
    return tuple(keys)


class _Anchored(NamedTuple):
    value: Any
    lines: Any
    size: int
    depth: int


class _Open(Struct):
    """A collection whose end has not come yet."""

    values: Any
    lines: Any
    anchor: str | None
    size_before: int
    deepest: int
    key: Any = None
    """In a mapping, the key whose value comes next."""
    key_line: int = 0
    merged: list[tuple[Any, Any]] = []


class DocumentBuilder:
    """Takes a parser's events. It does not recurse, and it checks the limits before anything has grown past them."""

    def __init__(self) -> None:
        self.documents: list[Document] = []
        self._open: list[_Open] = []
        self._anchors: dict[str, _Anchored] = {}
        self._size = self._aliased = 0

    def scalar(self, value: Any, line: int, anchor: str | None = None) -> None:
        size = 1 + len(value) // 64 if isinstance(value, str) else 1
        self._size += size
        if anchor:
            self._anchors[anchor] = _Anchored(value, line, size, 0)
        self._add(value, line, line)

    def start(self, empty: dict[str, Any] | list[Any], line: int, anchor: str | None = None) -> None:
        line = self._line_of_collection(line, depth=1)
        self._open.append(_Open(empty, [line], anchor, self._size, len(self._open) + 1))
        self._size += 1

    def end(self) -> None:
        done = self._open.pop()
        for merged in done.merged:
            _merge(done, *decode(encode(merged)))
        value, lines, depth = done.values, done.lines, len(self._open)
        if done.merged:  # merged keys end up one or two levels higher than they were written
            done.deepest = depth + _depth(decode(encode(lines)))
        if depth <= _ITEM_DEPTH or done.anchor:
            value, lines = Raw(encode(value)), Raw(encode(lines))
        if done.anchor:
            self._anchors[done.anchor] = _Anchored(value, lines, self._size - done.size_before, done.deepest - depth)
        if depth and done.deepest > self._open[-1].deepest:
            self._open[-1].deepest = done.deepest
        self._add(value, lines, done.lines[0])

    def alias(self, anchor: str, line: int) -> None:
        """The keys inside keep the anchor's lines, since that is where they can be edited."""
        if (found := self._anchors.get(anchor)) is None:
            raise LineError(line, f"the alias *{anchor} has no finished anchor &{anchor} before it")
        self._size += found.size
        self._aliased += found.size
        if self._aliased > MAX_ALIASED_VALUES:
            raise LineError(line, f"aliases expand to more than {MAX_ALIASED_VALUES:,} values")
        lines: Any = line
        if found.depth:
            lines = [self._line_of_collection(line, found.depth), *decode(found.lines, type=list[Raw])[1:]]
            self._open[-1].deepest = max(self._open[-1].deepest, len(self._open) + found.depth)
        self._add(found.value, lines, line)

    def _line_of_collection(self, line: int, depth: int) -> int:
        if len(self._open) + depth > MAX_DEPTH:
            raise LineError(line, f"nested more than {MAX_DEPTH} levels deep")
        if not self._open or isinstance(self._open[-1].values, list):
            return line
        if self._open[-1].key is None:
            raise LineError(line, "a list or a mapping stands where a key should; quote it")
        return self._open[-1].key_line

    def _add(self, value: Any, lines: Any, line: int) -> None:
        parent = self._open[-1] if self._open else None
        if parent and parent.key is None and isinstance(parent.values, dict):
            parent.key = value if isinstance(value, str) or value is MERGE_KEY else encode(value).decode()
            parent.key_line = line
            return
        value = "<<" if value is MERGE_KEY else value
        if parent is None:
            self._anchors.clear()
            if value is not None:
                whole = (value, lines) if isinstance(value, Raw) else (Raw(encode(value)), Raw(encode(lines)))
                self.documents.append(Document(*whole))
        elif (key := parent.key) is None:
            parent.values.append(value)
            parent.lines.append(lines)
        else:
            parent.key = None
            if isinstance(lines, int):
                lines = parent.key_line
            if key is MERGE_KEY:
                parent.merged.append((value, lines))
            elif key not in parent.values:
                parent.values[key] = value
                parent.lines.append(lines)
            elif encode(parent.values[key]) != encode(value):
                # Most often a missing `---`, which would silently drop an object.
                raise LineError(parent.key_line, f"the key {key!r} stands twice; remove one, or add the missing ---")


def _depth(lines: Any) -> int:
    return 1 + max(map(_depth, lines)) if isinstance(lines, list) else 0


def _merge(into: _Open, value: Any, lines: Any) -> None:
    """A mapping's own keys win, and then those that were merged first."""
    mappings = zip(value, lines[1:], strict=True) if isinstance(value, list) else [(value, lines)]
    for mapping, its_lines in mappings:
        if not isinstance(mapping, dict):
            raise LineError(lines[0] if isinstance(lines, list) else lines, "<< takes a mapping, or a list of them")
        for (key, item), item_lines in zip(mapping.items(), its_lines[1:], strict=True):
            if key not in into.values:
                into.values[key] = item
                into.lines.append(item_lines)


def dig(value: Any, keys: Keys) -> Any:
    for key in keys:
        if isinstance(value, list):
            value = value[key] if isinstance(key, int) and key < len(value) else None
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value
