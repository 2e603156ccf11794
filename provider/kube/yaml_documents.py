"""Reads users' YAML and JSON within limits, and writes YAML that Kubernetes reads back unchanged."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec
import yaml

from provider.kube.documents import MAX_ALIASED_VALUES as MAX_ALIASED_VALUES
from provider.kube.documents import MAX_DEPTH as MAX_DEPTH
from provider.kube.documents import MERGE_KEY, Document, DocumentBuilder, LineError
from provider.model.errors import FileError

_TAG = "tag:yaml.org,2002:"
_TEXT_TAGS = ("str", "timestamp", "value", "binary", "yaml")
_TYPED_TAGS = ("null", "bool", "int", "float")
_GO_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)[eE][-+]?[0-9]+")
# Numbers to Kubernetes that YAML 1.1 takes for text. Helm and kustomize print a million as 1e+06.
_GO_PRINTED_FLOAT = re.compile(r"-?[0-9]e[-+][0-9]{2,3}")
_GO_OCTAL = re.compile(r"0o[0-7]+")
_JSON_START = re.compile(r"\s*[\[{]")
_SPACE = re.compile(r"[ \t\r\n]*")
_TOKEN = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"|[\n{}\[\]]|[-+.\w]+')
_WORDS = {"true": True, "false": False, "null": None}
# Checks the grammar only: its hooks throw the values away.
_VALIDATOR = json.JSONDecoder(object_pairs_hook=len, parse_int=len, parse_float=len)
# What Go's or Python's parser may take for a boolean, a number or a date. Both ignore underscores in a number.
_AMBIGUOUS = re.compile(
    r"[yYnN]|[-+]?0[oOxXbB]\w+|[-+]?(?=[0-9.])[0-9_]*+(:[0-5]?[0-9])*(\.[0-9_]*)?([eE][-+0-9_]+)?"
    r"|[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}([Tt ].*)?"
)
_UNICODE_LINE_BREAK = re.compile("[\x85\u2028\u2029]")
_MAPPING = yaml.MappingStartEvent(None, None, True, flow_style=False), yaml.MappingEndEvent()
_SEQUENCE = yaml.SequenceStartEvent(None, None, True, flow_style=False), yaml.SequenceEndEvent()
_RESOLVER, _CONSTRUCTOR = yaml.resolver.Resolver(), yaml.constructor.SafeConstructor()


class _WithUnquoted(Document):
    """A document in which text such as y or 1e3 never has quotes. Printed with quotes, it could change its meaning."""

    unquoted: frozenset[str]

    @classmethod
    def of(cls, document: Document, unquoted: frozenset[str]) -> Document:
        marked = cls(*document)
        marked.unquoted = unquoted
        return marked

    def members(self) -> Iterator[Document]:
        return (self.of(each, self.unquoted) for each in super().members())

    def fields(self) -> dict[str, Document]:
        return {key: self.of(each, self.unquoted) for key, each in super().fields().items()}


def dump_documents(documents: list[Any]) -> str:
    """Takes values, or Documents that were read. It is much faster than PyYAML's representer."""
    events: list[yaml.Event] = [yaml.StreamStartEvent()]
    for document in documents:
        events.append(yaml.DocumentStartEvent())
        value = msgspec.json.decode(document.json) if isinstance(document, Document) else document
        _add_events(value, document.unquoted if isinstance(document, _WithUnquoted) else frozenset(), events)
        events.append(yaml.DocumentEndEvent())
    events.append(yaml.StreamEndEvent())
    return str(yaml.emit(events, Dumper=yaml.CSafeDumper, width=2**31 - 1, allow_unicode=True))


def _add_events(value: Any, unquoted: frozenset[str], events: list[yaml.Event]) -> None:
    if isinstance(value, dict | list | tuple):
        start, end = _MAPPING if isinstance(value, dict) else _SEQUENCE
        events.append(start)
        for item in chain.from_iterable(value.items()) if isinstance(value, dict) else value:
            _add_events(item, unquoted, events)
        events.append(end)
    else:
        events.append(_scalar_event(value, value in unquoted))


@lru_cache(maxsize=4096, typed=True)
def _scalar_event(value: Any, unquoted: bool) -> yaml.ScalarEvent:
    """Text is quoted where a parser would take it for something else, unless the user wrote it without quotes."""
    if not isinstance(value, str):
        text = yaml.representer.SafeRepresenter().represent_data(value).value
        return yaml.ScalarEvent(None, None, (True, False), text)
    tag = _RESOLVER.resolve(yaml.ScalarNode, value, (True, False))  # type: ignore[no-untyped-call]
    plain = unquoted or (tag == _TAG + "str" and not _AMBIGUOUS.fullmatch(value))
    # The emitter falls back to quotes where a block would change the text, except for these line breaks.
    style = '"' if _UNICODE_LINE_BREAK.search(value) else "|" if "\n" in value else None
    return yaml.ScalarEvent(None, None, (plain, True), str(value), style=style)


def load_documents(content: bytes | str, origin: str, *, go_scalars: bool = False) -> list[Any]:
    """The non-empty documents, as JSON's types. With `go_scalars`, an unquoted y, n or 1e3 is not a string."""
    return [msgspec.json.decode(each.json) for each in read_documents(content, origin, go_scalars=go_scalars)]


def read_documents(content: bytes | str, origin: str, *, go_scalars: bool = False) -> list[Document]:
    as_json = LineError(0, "")
    try:
        try:
            if (documents := _read_if_json(content)) is not None:
                return documents
        except json.JSONDecodeError as failure:
            as_json = LineError(failure.lineno, f"it is not valid JSON: {failure.msg}")
        return _read_yaml(content, go_scalars)
    except LineError as as_yaml:
        # The parser that got further is more likely the one that the file was written for.
        furthest = max(as_yaml, as_json, key=lambda failure: failure.line)
        raise FileError(origin, furthest.line, furthest.problem) from None


def _read_if_json(content: bytes | str) -> list[Document] | None:
    try:
        text = content if isinstance(content, str) else content.decode(json.detect_encoding(content))
        return read_json(text) if _JSON_START.match(text) else None
    except (UnicodeDecodeError, RecursionError):  # the YAML reader names the line
        return None


def _read_yaml(content: bytes | str, go_scalars: bool) -> list[Document]:
    """Builds documents from parser events, since libyaml's own composer overflows the stack on deep nesting."""
    builder = DocumentBuilder()
    unquoted: dict[str, bool] = {}
    try:
        event: Any
        for event in iter(yaml.CSafeLoader(content).get_event, None):
            kind, line = type(event), event.start_mark.line + 1
            if kind is yaml.ScalarEvent:
                value = _scalar(event, line, go_scalars)
                builder.scalar(value, line, event.anchor)
                if type(value) is str and _AMBIGUOUS.fullmatch(value):
                    unquoted[value] = unquoted.get(value, True) and event.implicit[0] and not event.tag
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                is_mapping = kind is yaml.MappingStartEvent
                if event.tag not in (None, "!", _TAG + ("map" if is_mapping else "seq")):
                    raise _unknown_tag(event.tag, line)
                builder.start({} if is_mapping else [], line, event.anchor)
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                builder.end()
            elif kind is yaml.AliasEvent:
                builder.alias(event.anchor, line)
            elif kind is yaml.DocumentEndEvent and unquoted:
                never_quoted = frozenset(filter(unquoted.get, unquoted))
                builder.documents[-1] = _WithUnquoted.of(builder.documents[-1], never_quoted)
                unquoted.clear()
    except yaml.MarkedYAMLError as failure:
        start, mark = failure.context_mark, failure.problem_mark
        context = f" ({failure.context}, from line {start.line + 1})" if failure.context and start else ""
        raise LineError(mark.line + 1 if mark else 1, f"{failure.problem}{context}") from None
    except yaml.reader.ReaderError as failure:
        line = (content.encode() if isinstance(content, str) else content).count(b"\n", 0, failure.position) + 1
        raise LineError(line, f"byte {failure.position}: {failure.reason}; save it as UTF-8") from None
    return builder.documents


def _scalar(event: yaml.ScalarEvent, line: int, go_scalars: bool) -> Any:
    text, tag = event.value, event.tag
    try:
        if tag is None:
            return _plain(text, go_scalars) if event.implicit[0] else text
        if (name := tag.removeprefix(_TAG)) in (*_TEXT_TAGS, "!"):
            return text
        if name not in _TYPED_TAGS:
            raise _unknown_tag(tag, line)
        value = _plain(text, go_scalars=True)
    except (OverflowError, ValueError):
        raise unstorable(text, line) from None
    if type(value) not in {"null": (type(None),), "bool": (bool,), "int": (int,), "float": (int, float)}[name]:
        raise LineError(line, f"{text[:40]!r} is no !!{name}; correct it, or remove the tag")
    return value


@lru_cache(maxsize=4096)
def _plain(text: str, go_scalars: bool) -> Any:
    """As in Kubernetes, timestamps, a lone `=` and 1:30 stay text."""
    if go_scalars and text in ("y", "Y", "n", "N"):
        return text in "yY"
    if go_scalars and _GO_FLOAT.fullmatch(text):
        return storable(float(text))
    if _GO_PRINTED_FLOAT.fullmatch(text):
        number = storable(float(text))
        return storable(int(number)) if number == int(number) else number
    if _GO_OCTAL.fullmatch(text):
        return storable(int(text, 8))
    if ":" in text:
        return text
    tag = _RESOLVER.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
    if (name := tag.removeprefix(_TAG)) not in _TYPED_TAGS:
        return MERGE_KEY if name == "merge" else text
    value = _CONSTRUCTOR.yaml_constructors[tag](_CONSTRUCTOR, yaml.ScalarNode(tag, text))
    return storable(value) if name in ("int", "float") else value


def _unknown_tag(tag: str, line: int) -> LineError:
    return LineError(line, f"the tag {tag.replace(_TAG, '!!')[:40]} has no meaning in a manifest; remove it")


def read_json(text: str) -> list[Document]:
    """Reads one JSON value, or several in a row as `jq` prints them. Raises JSONDecodeError for other text.

    The `json` module checks the grammar. It gives no line numbers, so the tokens are then read again here.
    """
    position = 0
    while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        position = _VALIDATOR.raw_decode(text, position)[1]
    builder, line = DocumentBuilder(), 1
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token[0] == '"':
            builder.scalar(_unescaped(token) if "\\" in token else token[1:-1], line)
        elif token == "\n":
            line += 1
        elif token in "{[":
            builder.start({} if token == "{" else [], line)
        elif token in "}]":
            builder.end()
        else:
            builder.scalar(_WORDS[token] if token in _WORDS else _number(token, line), line)
    return builder.documents


def storable(number: int | float) -> int | float:
    """Kubernetes holds a whole number past 64 bits as a float. Raises OverflowError if too large or NaN."""
    if not abs(number) < 2**1023:
        raise OverflowError
    return number if -(2**63) <= number < 2**63 else float(number)


def unstorable(text: str, line: int) -> LineError:
    shown = text if len(text) < 30 else f"{text[:20]}..."
    return LineError(line, f"Kubernetes cannot store the number {shown}; quote it")


def _number(token: str, line: int) -> int | float:
    try:
        return storable(int(token) if token.lstrip("-").isdecimal() else float(token))
    except (OverflowError, ValueError):
        raise unstorable(token, line) from None


def _unescaped(token: str) -> str:
    """Half a surrogate pair becomes U+FFFD, as in Kubernetes."""
    return str(json.loads(token).encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
