"""Gives the value of a patch's Go template, as the topology controller would, or says that it cannot."""

import re
from collections import ChainMap
from typing import Any

from provider.kube.yaml_documents import load_documents
from provider.model.errors import FileError
from provider.topology.objects import children
from provider.topology.template_functions import (
    FUNCTIONS,
    MAX_TEXT,
    generated,
    generated_in,
    plain,
    printed,
    require_value,
)
from provider.topology.template_syntax import (
    Block,
    Function,
    Literal,
    Lookup,
    Node,
    NotUnderstoodError,
    Pipeline,
    parse,
)

MAX_STEPS = 200_000
# _COPIES_NAMES pass a generated name on without looking into it. _RESHAPES_NAMES turn it into other unknown text.
_COPYING = "print printf quote squote toString toJson indent nindent join list append first last dict default coalesce"
_COPIES_NAMES = {*_COPYING.split(), "not", "empty", "ternary"}
_RESHAPES_NAMES = {"upper", "lower", "trim", "trimAll", "trimPrefix", "trimSuffix", "trunc", "replace"}
Scope = ChainMap[str, Any]


class NotYamlError(NotUnderstoodError):
    """The template renders, but its result cannot be read."""


def evaluate(template: str, variables: dict[str, Any]) -> Any:
    """The rendered text, read as YAML. Raises NotUnderstoodError."""
    try:
        documents = load_documents(render(template, variables), "", go_scalars=True)
    except FileError as failure:
        is_repeated_key = "twice" in failure.problem  # Go accepts that, and keeps the last value.
        kind = NotUnderstoodError if is_repeated_key else NotYamlError
        raise kind(f"has a template whose result is not YAML ({failure.problem})") from None
    return plain(documents[0]) if documents else None


def render(template: str, variables: dict[str, Any]) -> str:
    run = _Run()
    try:
        run.nodes(parse(template), ChainMap({".": variables, "$": variables}))
    except RecursionError:
        raise NotUnderstoodError("has a template that builds too deep a value") from None
    return "".join(run.output)


def as_template_data(value: Any) -> Any:
    """The controller hands every number to a template as a float."""
    if isinstance(value, dict):
        return {key: as_template_data(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_template_data(item) for item in value]
    return float(value) if type(value) is int else value


class _Run:
    def __init__(self) -> None:
        self.output: list[str] = []
        self._steps = 0

    def nodes(self, nodes: list[Node], scope: Scope) -> None:
        for node in nodes:
            if isinstance(node, Block):
                self._block(node, scope.new_child())
                continue
            value = node if isinstance(node, str) else self._pipeline(node, scope)
            if isinstance(node, Pipeline) and node.variables:
                _assign(node, scope, value)
            else:
                self.output.append("<no value>" if self._counted(value) is None else printed(value))

    def _block(self, block: Block, scope: Scope) -> None:
        value = self._pipeline(block.pipeline, scope)
        if block.keyword != "range":
            _assign(block.pipeline, scope, value)
            inside = {".": value} if value and block.keyword == "with" else {}
            self.nodes(block.body if value else block.otherwise, scope.new_child(inside))
            return
        if not isinstance(value, dict | list | None):
            raise NotUnderstoodError("has a template that ranges over something other than a list or a map")
        for key, item in sorted(value.items()) if isinstance(value, dict) else enumerate(value or ()):
            _assign(block.pipeline, scope, key, item)
            self.nodes(block.body, scope.new_child({".": item}))
        if not value:
            self.nodes(block.otherwise, scope)

    def _pipeline(self, pipeline: Pipeline, scope: Scope) -> Any:
        piped: list[Literal] = []
        for first, *arguments in pipeline.commands:
            if isinstance(first, Function):
                piped = [Literal(self._call(first.name, [*arguments, *piped], scope))]
            elif arguments or piped:
                raise NotUnderstoodError("has a template that gives arguments to something other than a function")
            else:
                piped = [Literal(self._operand(first, scope))]
        return piped[0].value

    def _call(self, name: str, operands: list[Literal | Function | Lookup], scope: Scope) -> Any:
        values = (self._operand(operand, scope) for operand in operands)
        if name in ("and", "or") and operands:
            for value in values:
                if bool(value) == (name == "or"):
                    break
            return value
        if name not in FUNCTIONS:
            raise NotUnderstoodError(f"has a template with {name[:60]}, which is not understood")
        arguments = list(map(self._counted, values))
        # A look-up in a map reads only the key.
        inspected = arguments[1:] if name in ("index", "get", "hasKey") else arguments
        if name not in _COPIES_NAMES and (variable := generated_in(inspected)):
            if name == "b64enc" or (name in _RESHAPES_NAMES and _is_one_word(arguments[-1])):
                return generated(variable)
            raise NotUnderstoodError(f"uses {variable}, which only a live cluster knows")
        try:
            return FUNCTIONS[name](*arguments)
        except (TypeError, ValueError, OverflowError):
            raise NotUnderstoodError(f"has a template whose arguments to {name} are not understood") from None

    def _operand(self, operand: Literal | Function | Lookup, scope: Scope) -> Any:
        self._counted(None)
        if isinstance(operand, Literal):
            return operand.value
        if isinstance(operand, Function):
            return self._call(operand.name, [], scope)
        start = operand.start
        value = self._pipeline(start, scope) if isinstance(start, Pipeline) else _holder(scope, start)[start]
        for field in operand.fields:
            if not isinstance(require_value(value), dict | None):
                raise NotUnderstoodError(f"has a template that reads .{field} of something other than an object")
            value = value.get(field) if value else None
        return require_value(value)

    def _counted(self, value: Any) -> Any:
        """Counts a value's whole size as steps, so that neither a loop nor repeated doubling can run without end."""
        self._steps += 1 + (len(value) // 16 if isinstance(value, str) else 0)
        if self._steps > MAX_STEPS or (isinstance(value, str) and len(value) > MAX_TEXT):
            raise NotUnderstoodError(f"has a template that takes more than {MAX_STEPS:,} steps")
        for _, item in children(value):
            self._counted(item)
        return value


def _is_one_word(value: Any) -> bool:
    return isinstance(value, str) and not re.search(r"[\s/]", value)


def _assign(pipeline: Pipeline, scope: Scope, *values: Any) -> None:
    for name, value in zip(reversed(pipeline.variables), reversed(values), strict=False):
        (scope if pipeline.declares else _holder(scope, name))[name] = value


def _holder(scope: Scope, name: str) -> Any:
    for variables in scope.maps:
        if name in variables:
            return variables
    raise NotUnderstoodError(f"has a template that uses {name} without declaring it")
