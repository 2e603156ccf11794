"""YAML and JSON from users, read within limits, and YAML that Kubernetes reads back unchanged."""

import json
import re
from typing import Any

import yaml

from provider.model.errors import InputError

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000


class _Loader(yaml.CSafeLoader):
    """Reads scalars as Kubernetes does: timestamps, and a lone `=`, stay text."""

    def construct_document(self, node: yaml.Node) -> Any:
        _check_keys(node, set())
        return super().construct_document(node)


for _tag in ("timestamp", "value", "binary"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


class _Dumper(yaml.SafeDumper):
    """Also quotes the texts that only Go's parser takes for a boolean or a number, such as y and 1e3."""

    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_implicit_resolver("!not-text", re.compile(r"([yYnN]|[-+]?[0-9._]+([eE][-+]?[0-9]+)?|0[oOXB]\w+)$"), None)


def dump_documents(documents: list[Any]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, width=2**31)


def load_documents(content: bytes | str, origin: str) -> list[Any]:
    """The non-empty documents, as JSON's types."""
    try:
        _check_limits(content)
        documents = [document for document in yaml.load_all(content, _Loader) if document is not None]
        return list(json.loads(json.dumps(documents, allow_nan=False)))
    except yaml.MarkedYAMLError as failure:
        line = f" line {failure.problem_mark.line + 1}:" if failure.problem_mark else ""
        start = failure.context_mark
        context = f" ({failure.context}, from line {start.line + 1})" if failure.context and start else ""
        raise InputError(f"{origin}:{line} {failure.problem}{context}") from None
    except yaml.reader.ReaderError as failure:
        raise InputError(f"{origin}: byte {failure.position}: {failure.reason}; save it as UTF-8") from None
    except (TypeError, ValueError, RecursionError) as failure:
        raise InputError(f"{origin}: holds a value that Kubernetes cannot store: {failure}") from None


def _check_limits(content: bytes | str) -> None:
    """Runs on the event stream, before anything is built: deep nesting would overflow libyaml's stack."""
    sizes: dict[str, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    values = aliased = 0
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            size = 1 + len(event.value) // 64
            values += size
            if event.anchor:
                sizes[event.anchor] = size
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_collections.pop()
            if anchor:
                sizes[anchor] = values - before
        elif isinstance(event, yaml.AliasEvent):
            size = sizes.get(event.anchor or "", 0)
            values += size
            aliased += size
        if len(open_collections) > MAX_DEPTH:
            problem = f"nested more than {MAX_DEPTH} levels deep"
        elif aliased > MAX_ALIASED_VALUES:
            problem = f"aliases expand to more than {MAX_ALIASED_VALUES:,} values"
        else:
            continue
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)  # type: ignore[arg-type]


def _check_keys(node: yaml.Node, checked: set[int]) -> None:
    """A repeated key is most often a missing `---`, which would silently drop an object."""
    if isinstance(node, yaml.ScalarNode) or id(node) in checked:
        return
    checked.add(id(node))
    seen: dict[str, yaml.Node] = {}
    for item in node.value:
        key, value = item if isinstance(node, yaml.MappingNode) else (None, item)
        if (
            isinstance(key, yaml.ScalarNode)
            and key.value != "<<"
            and seen.setdefault(key.value, value).value != value.value
        ):
            problem = f"the key {key.value!r} stands twice; remove one, or add the missing ---"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        _check_keys(value, checked)
