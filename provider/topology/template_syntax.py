"""Parses the Go templates of a ClusterClass's patches."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

MAX_NESTING = 30
_ACTION = re.compile(
    r"""\{\{(-\s)?\s*+(/\*.*?\*/|(?:"(?:[^"\\]|\\.)*+"|`[^`]*+`|(?!\s-\}\}|\}\})[^"`])*+)(\s-)?\}\}""", re.DOTALL
)
_TOKEN = re.compile(r"""("(?:[^"\\]|\\.)*+"|`[^`]*+`|\)[.\w]*|:=|[-+$.\w]+|\S)""")
_TERM = re.compile(r"(\$\w*|\)|)((?:\.[^\W\d]\w*)*)")
_DECLARATION = re.compile(r"(\$\w+)(?:\s*,\s*(\$\w+))?\s*(:?=)")
_CONSTANTS = {"true": True, "false": False, "nil": None}
_SPACE = " \t\r\n"


class NotUnderstoodError(Exception):
    """The result cannot be told from files. The text completes "the patch ..."."""


class Literal(NamedTuple):
    value: Any


class Function(NamedTuple):
    name: str


class Lookup(NamedTuple):
    start: "str | Pipeline"
    """A variable, a dot, or a pipeline in parentheses."""
    fields: tuple[str, ...]


class Pipeline(NamedTuple):
    commands: list[list[Literal | Function | Lookup]]
    variables: tuple[str, ...] = ()
    declares: bool = False


class Block(NamedTuple):
    keyword: str
    """if, with or range."""
    pipeline: Pipeline
    body: "list[Node]"
    otherwise: "list[Node]"


Node = str | Pipeline | Block


@lru_cache(maxsize=1024)
def parse(template: str) -> list[Node]:
    nodes, closer = _nodes(_pieces(template), 0)
    if closer:
        raise _unparsed(closer)
    return nodes


def _pieces(template: str) -> Iterator[tuple[str, str | None]]:
    """Each action with the text before it, and then the last text."""
    position, trim = 0, ""
    while (start := template.find("{{", position)) >= 0:
        if not (action := _ACTION.match(template, start)):
            raise _unparsed(template[start + 2 :])
        yield template[position:start].lstrip(trim).rstrip(_SPACE if action[1] else ""), action[2].strip()
        position, trim = action.end(), _SPACE if action[3] else ""
    yield template[position:].lstrip(trim), None


def _nodes(pieces: Iterator[tuple[str, str | None]], depth: int) -> tuple[list[Node], str]:
    """Parses up to the next `end` or `else`, and returns that action too."""
    nodes: list[Node] = []
    for text, action in pieces:
        nodes.append(text)
        if action is None or action.startswith("/*"):
            continue
        keyword = _keyword(action)
        if keyword in ("end", "else"):
            return nodes, action
        nodes.append(_block(action, pieces, depth + 1) if keyword in ("if", "with", "range") else _action(action))
    return nodes, ""


def _block(action: str, pieces: Iterator[tuple[str, str | None]], depth: int) -> Block:
    if depth > MAX_NESTING:
        raise NotUnderstoodError(f"has a template that is nested more than {MAX_NESTING} levels deep")
    keyword = _keyword(action)
    body, closer = _nodes(pieces, depth)
    otherwise: list[Node] = []
    if closer == "else":
        otherwise, closer = _nodes(pieces, depth)
    elif _keyword(closer) == "else" and _keyword(chained := closer[4:].strip()) == keyword != "range":
        otherwise, closer = [_block(chained, pieces, depth + 1)], "end"
    if closer != "end":
        raise _unparsed(closer or action)
    return Block(keyword, _action(action[len(keyword) :].strip()), body, otherwise)


def _action(action: str) -> Pipeline:
    declaration = _DECLARATION.match(action)
    try:
        pipeline, closer = _pipeline(iter(_TOKEN.findall(action, declaration.end() if declaration else 0)), 0)
    except ValueError:
        raise _unparsed(action) from None
    if closer:
        raise _unparsed(action)
    if declaration:
        return Pipeline(pipeline.commands, tuple(filter(None, declaration.group(1, 2))), declaration[3] == ":=")
    return pipeline


def _pipeline(tokens: Iterator[str], depth: int) -> tuple[Pipeline, str]:
    """Parses up to the closing parenthesis, and returns that too, with the fields that follow it."""
    commands: list[list[Literal | Function | Lookup]] = [[]]
    closer = ""
    for token in tokens:
        if token.startswith(")"):
            closer = token
            break
        if token == "|":
            commands.append([])
        elif token == "(" and depth < MAX_NESTING:
            inner, its_closer = _pipeline(tokens, depth + 1)
            if not (term := _TERM.fullmatch(its_closer)) or not its_closer:
                raise ValueError
            commands[-1].append(Lookup(inner, tuple(term[2].split(".")[1:])))
        else:
            commands[-1].append(_operand(token))
    if not all(commands):
        raise ValueError
    return Pipeline(commands), closer


def _operand(token: str) -> Literal | Function | Lookup:
    if token in _CONSTANTS:
        return Literal(_CONSTANTS[token])
    if token.isidentifier():
        return Function(token)
    if token == ".":
        return Lookup(".", ())
    if term := _TERM.fullmatch(token):
        return Lookup(term[1] or ".", tuple(term[2].split(".")[1:]))
    return Literal(token[1:-1] if token.startswith("`") else json.loads(token))


def _keyword(action: str) -> str:
    return re.split(r"\W", action, maxsplit=1)[0]


def _unparsed(action: str) -> NotUnderstoodError:
    return NotUnderstoodError(f"has a template that is not understood at {{{{ {action[:60]} }}}}")
