"""The common functions of Go templates and of Sprig. Each raises TypeError or ValueError outside what is modelled.

A variable's number is a float, as in the controller, and a literal is an int. What is missing is None.
"""

import base64
import json
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from functools import partial, reduce
from typing import Any, NamedTuple

from provider.topology.template_syntax import NotUnderstoodError

MAX_TEXT = 2**20
_VERBS = {"s": str, "d": int, "t": bool, "q": str, "v": object}
_JSON_ESCAPES = {ord(c): f"\\u{ord(c):04x}" for c in "<>&\u2028\u2029"}
_GENERATED = re.compile("\u27e6(builtin[.\\w]+)\u27e7")
_VERSION = re.compile(r"v?(\d+)\.(\d+)\.(\d+)(\+[\w.-]+)?")
_CONDITION = re.compile(r"\s*(>=|<=|!=|[=<>~^]?)\s*v?(\d+(?:\.\d+){0,2})(?:\.[xX*])*(-0)?(?:\s*,|\s+|$)")


def satisfies(constraint: str, version: str) -> bool:
    """Raises ValueError for what is not modelled: pre-releases, ranges with a hyphen, and major version 0."""
    if not (match := _VERSION.fullmatch(version)):
        raise ValueError(version)
    if any(_CONDITION.sub("", alternative) or not alternative for alternative in constraint.split("||")):
        raise ValueError(constraint)
    actual = tuple(map(int, match.group(1, 2, 3)))
    return any(
        all(_meets(actual, *condition) for condition in _CONDITION.findall(alternative))
        for alternative in constraint.split("||")
    )


def _meets(actual: tuple[int, ...], comparison: str, written: str, pre_release: str) -> bool:
    """A part that the condition leaves out is not compared."""
    wanted = tuple(map(int, written.split(".")))
    if not wanted[0] or (pre_release and comparison not in ("<", ">=")):
        raise ValueError(written)
    if fixed := {"^": 1, "~": min(2, len(wanted))}.get(comparison):
        return actual >= wanted and actual[:fixed] == wanted[:fixed]
    actual = actual[: len(wanted)]
    if actual == wanted:
        return comparison in ("", "=", ">=", "<=")
    return comparison == "!=" or comparison.startswith("<" if actual < wanted else ">")


class SetLater(NamedTuple):
    """Stands for a built-in variable that only a live cluster knows."""

    name: str


def generated(variable: str) -> str:
    """A placeholder for a name that the controller generates. It is not valid as a label, a type or an amount."""
    return f"\u27e6{variable}\u27e7"


def generated_in(value: Any) -> str | None:
    """The first built-in variable whose generated name is in the value."""
    found = _GENERATED.search(str(value))
    return found[1] if found else None


def require_value(value: Any) -> Any:
    """Returns the value, unless it is a placeholder for one that only a live cluster knows."""
    if isinstance(value, SetLater):
        raise NotUnderstoodError(f"uses {value.name}, which only a live cluster knows")
    return value


def plain(value: Any) -> Any:
    """Converts a template's value back to JSON's types, in which a whole number is an int."""
    if isinstance(require_value(value), dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**63 else value


def printed(value: Any) -> str:
    """Go's %v."""
    if isinstance(require_value(value), dict):
        return f"map[{' '.join(f'{key}:{printed(value[key])}' for key in sorted(value))}]"
    if isinstance(value, list):
        return f"[{' '.join(map(printed, value))}]"
    if isinstance(value, float):
        number = Decimal(repr(value)).normalize()
        return f"{number:f}" if -4 <= number.adjusted() < 6 else f"{value:.{len(number.as_tuple().digits) - 1}e}"
    if value is None:
        return "<nil>"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _typed(function: Callable[..., Any], *types: type) -> Callable[..., Any]:
    """Makes the function accept only arguments of exactly these types. `object` stands for any type."""

    def checked(*arguments: Any) -> Any:
        if any(wanted not in (object, type(each)) for wanted, each in zip(types, arguments, strict=True)):
            raise TypeError
        return function(*arguments)

    return checked


def _equal(first: Any, second: Any, *others: Any) -> bool:
    if first is not None and second is not None and (type(first) is not type(second) or isinstance(first, dict | list)):
        raise TypeError
    return bool(first == second or (others and _equal(first, *others)))


def _ordered(compare: Callable[[Any, Any], bool], first: Any, second: Any) -> bool:
    if type(first) is not type(second) or type(first) not in (int, float, str):
        raise TypeError
    return compare(first, second)


def _index(holder: Any, key: Any) -> Any:
    if isinstance(holder, dict) and isinstance(key, str):
        return require_value(holder.get(key))
    if isinstance(holder, list) and type(key) is int and 0 <= key < len(holder):
        return holder[key]
    raise TypeError


def _quoted(value: Any) -> str:
    if not (text := printed(value)).replace("\n", "").replace("\t", "").isprintable():
        raise ValueError
    return json.dumps(text, ensure_ascii=False)


def _printf(form: str, *arguments: Any) -> str:
    left = list(arguments)

    def fill(match: re.Match[str]) -> str:
        if match[1] == "%":
            return "%"
        if not left or match[1] not in _VERBS or _VERBS[match[1]] not in (object, type(left[0])):
            raise ValueError
        return (_quoted if match[1] == "q" else printed)(left.pop(0))

    text = re.sub(r"%(.?)", fill, form)
    if left:
        raise ValueError
    return text


def _print(*values: Any) -> str:
    """Go puts a space between two arguments if neither is a string."""
    texts = []
    for position, value in enumerate(values):
        if position and not isinstance(value, str) and not isinstance(values[position - 1], str):
            texts.append(" ")
        texts.append(printed(value))
    return "".join(texts)


def _whole(value: Any) -> int:
    if isinstance(value, str) and not re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value):
        raise ValueError
    if abs(number := int(value or 0)) >= 2**63:
        raise ValueError
    return number


def _arithmetic(operation: Callable[[int, int], int], *values: Any) -> int:
    return reduce(lambda left, right: _whole(operation(left, right)), map(_whole, values))


def _divide(dividend: Any, divisor: Any) -> int:
    if _whole(dividend) < 0 or _whole(divisor) <= 0:
        raise ValueError
    return _whole(dividend) // _whole(divisor)


def _replace(old: str, new: str, text: str) -> str:
    if text.count(old) * len(new) > MAX_TEXT:
        raise ValueError
    return text.replace(old, new)


def _indent(width: int, text: str) -> str:
    if not 0 <= width < 1000:
        raise ValueError
    return _replace("\n", "\n" + " " * width, "\n" + text)[1:]


def _join(separator: str, items: Any) -> str:
    texts = [printed(item) for item in (items if isinstance(items, list) else [items]) if item is not None]
    if len(texts) * len(separator) > MAX_TEXT:
        raise ValueError
    return str.join(separator, texts)


def _to_json(value: Any) -> str:
    return json.dumps(plain(value), sort_keys=True, separators=(",", ":"), ensure_ascii=False).translate(_JSON_ESCAPES)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "not": operator.not_,
    "eq": _equal,
    "ne": lambda first, second: not _equal(first, second),
    **{name: partial(_ordered, getattr(operator, name)) for name in ("lt", "le", "gt", "ge")},
    "len": lambda value: len(value.encode() if isinstance(value, str) else value),
    "index": lambda holder, *keys: reduce(_index, keys, holder),
    "print": _print,
    "printf": _printf,
    "default": lambda fallback, value=None: value or fallback,
    "empty": operator.not_,
    "coalesce": lambda *values: next(filter(None, values), None),
    "ternary": _typed(lambda yes, no, condition: yes if condition else no, object, object, bool),
    "quote": lambda *values: " ".join(_quoted(value) for value in values if value is not None),
    "squote": lambda *values: " ".join(f"'{printed(value)}'" for value in values if value is not None),
    "toString": printed,
    "toJson": _to_json,
    "b64enc": _typed(lambda text: base64.b64encode(text.encode()).decode(), str),
    "upper": _typed(str.upper, str),
    "lower": _typed(str.lower, str),
    "trim": _typed(str.strip, str),
    "trimAll": _typed(lambda cut, text: text.strip(cut), str, str),
    "trimPrefix": _typed(lambda prefix, text: text.removeprefix(prefix), str, str),
    "trimSuffix": _typed(lambda suffix, text: text.removesuffix(suffix), str, str),
    "trunc": _typed(lambda n, text: (text.encode()[:n] if n >= 0 else text.encode()[n:]).decode(), int, str),
    "replace": _typed(_replace, str, str, str),
    "contains": _typed(lambda part, text: part in text, str, str),
    "hasPrefix": _typed(lambda prefix, text: text.startswith(prefix), str, str),
    "hasSuffix": _typed(lambda suffix, text: text.endswith(suffix), str, str),
    "indent": _typed(_indent, int, str),
    "nindent": _typed(lambda width, text: "\n" + _indent(width, text), int, str),
    "splitList": _typed(lambda separator, text: text.split(separator), str, str),
    "join": _join,
    "list": lambda *items: list(items),
    "append": _typed(lambda items, item: [*items, item], list, object),
    "first": _typed(lambda items: items[0] if items else None, list),
    "last": _typed(lambda items: items[-1] if items else None, list),
    "has": lambda item, items: (type(item), item) in [(type(each), each) for each in list.copy(items or [])],
    "dict": lambda *pairs: dict(zip(map(printed, pairs[::2]), pairs[1::2], strict=True)),
    "get": _typed(lambda mapping, key: require_value(mapping.get(key, "")), dict, str),
    "hasKey": _typed(operator.contains, dict, str),
    "int": _whole,
    "int64": _whole,
    "add": partial(_arithmetic, operator.add),
    "sub": lambda first, second: _arithmetic(operator.sub, first, second),
    "mul": partial(_arithmetic, operator.mul),
    "div": _divide,
    "semverCompare": _typed(satisfies, str, str),
}
