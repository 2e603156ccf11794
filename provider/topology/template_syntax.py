"""Parses the Go templates of a ClusterClass's patches, and rejects those that Go's text/template cannot parse."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

MAX_NESTING = 30
_QUOTED = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|`[^`]*+`"""
_ACTION = re.compile(rf"""\{{\{{(-\s)?+(/\*(?s:.*?)\*/|(?:{_QUOTED}|(?!\s-\}}\}}|\}}\}})[^"'`])*+)(\s-)?\}}\}}""")
# An operand must be followed by a space, a pipe or a closing parenthesis. Anything else makes the token invalid.
_TOKEN = re.compile(rf"""(?:{_QUOTED}|\)[.\w]*+|[-+$.\w]++)[^\s|)]*+|\S""")
_TERM = re.compile(r"(\$\w*|\)|[^\W\d]\w*|)((?:\.[^\W\d]\w*)*)")
_DECLARATION = re.compile(r"(\$\w*)(?:\s*,\s*(\$\w*))?(?:\s*(:=)|\s+=)")
_DECIMAL = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_OTHER_NUMBER = re.compile(r"[-+]?(0[xX][\w.+-]+|0[oObB][0-7_]+|\.?[0-9][0-9_.eEi+-]*)")
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|[0-3][0-7]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)")
_SHORT_ESCAPES = dict(zip('abfnrtv\\"', '\a\b\f\n\r\t\v\\"', strict=True))
_CONSTANTS = {"true": True, "false": False, "nil": None}
_SPACE = " \t\r\n"

# Go's own functions, and those of Sprig 3.3 that Cluster API offers: all but the ones for time, chance and the host.
_FUNCTIONS = """
    and call eq ge gt html index js le len lt ne not or print printf println slice urlquery
    abbrev abbrevboth add add1 add1f addf adler32sum ago all any append atoi b32dec b32enc b64dec b64enc base bcrypt
    biggest buildCustomCert camelcase cat ceil chunk clean coalesce compact concat contains decryptAES deepCopy
    deepEqual default derivePassword dict dig dir div divf duration durationRound empty encryptAES ext fail first
    float64 floor fromJson genCA genCAWithKey genPrivateKey genSelfSignedCert genSelfSignedCertWithKey genSignedCert
    genSignedCertWithKey get has hasKey hasPrefix hasSuffix hello htpasswd indent initial initials int int64 isAbs join
    kebabcase keys kindIs kindOf last list lower max maxf merge mergeOverwrite min minf mod mul mulf mustAppend
    mustChunk mustCompact mustDateModify mustDeepCopy mustFirst mustFromJson mustHas mustInitial mustLast mustMerge
    mustMergeOverwrite mustPrepend mustPush mustRegexFind mustRegexFindAll mustRegexMatch mustRegexReplaceAll
    mustRegexReplaceAllLiteral mustRegexSplit mustRest mustReverse mustSlice mustToDate mustToJson mustToPrettyJson
    mustToRawJson mustUniq mustWithout must_date_modify nindent nospace omit osBase osClean osDir osExt osIsAbs pick
    pluck plural prepend push quote randInt regexFind regexFindAll regexMatch regexQuoteMeta regexReplaceAll
    regexReplaceAllLiteral regexSplit repeat replace rest reverse round semver semverCompare seq set sha1sum sha256sum
    sha512sum shuffle snakecase sortAlpha split splitList splitn squote sub subf substr swapcase ternary title toDate
    toDecimal toJson toPrettyJson toRawJson toString toStrings trim trimAll trimPrefix trimSuffix trimall trunc tuple
    typeIs typeIsLike typeOf uniq unixEpoch unset until untilStep untitle upper urlJoin urlParse values without wrap
    wrapWith
"""
_FUNCTION_NAMES = frozenset(_FUNCTIONS.split())


class NotUnderstoodError(Exception):
    """The result cannot be told from files. The text completes "the patch ..."."""


class InvalidTemplateError(NotUnderstoodError):
    """Go cannot parse the template either, so Cluster API rejects the ClusterClass."""

    def __init__(self, action: str, cause: str) -> None:
        super().__init__(f"has a template that does not parse at {{{{ {action[:60].strip()} }}}}: {cause}")


class Literal(NamedTuple):
    value: Any


class Function(NamedTuple):
    """Also stands for valid Go that is not modelled, such as `break`, which is then not understood if it is reached."""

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
    """Raises InvalidTemplateError, or NotUnderstoodError for a template that is nested too deeply."""
    nodes, closer = _Parser(template).nodes(0, in_range=False)
    if closer:
        raise InvalidTemplateError(closer, "there is no if, with or range for it")
    return nodes


def _pieces(template: str) -> Iterator[tuple[str, str | None]]:
    """Each action with the text before it, and then the last text. A comment counts as no action."""
    position, trim = 0, ""
    while (start := template.find("{{", position)) >= 0:
        if not (action := _ACTION.match(template, start)):
            raise InvalidTemplateError(template[start + 2 :].partition("}}")[0], "a quote or the action is not closed")
        is_comment = action[2].startswith("/*") and action[2].find("*/", 2) == len(action[2]) - 2
        text = template[position:start].lstrip(trim).rstrip(_SPACE if action[1] else "")
        yield text, None if is_comment else action[2].strip()
        position, trim = action.end(), _SPACE if action[3] else ""
    yield template[position:].lstrip(trim), None


class _Parser:
    def __init__(self, template: str) -> None:
        self._pieces = _pieces(template)
        self._declared = dict.fromkeys("$")
        """The variables in scope, in the order of their declaration."""

    def nodes(self, depth: int, *, in_range: bool) -> tuple[list[Node], str]:
        """Parses up to the next `end` or `else`, and returns that action too."""
        _check_depth(depth)
        nodes: list[Node] = []
        for text, action in self._pieces:
            nodes.append(text)
            if action is None:
                continue
            keyword = _keyword(action)
            if keyword in ("end", "else"):
                return nodes, action
            if keyword in ("if", "with", "range"):
                nodes.append(self._block(action, depth + 1, in_range=in_range))
            elif keyword in ("define", "block", "template"):
                self._named_template(action, depth + 1)
                nodes.append(Pipeline([[Function(keyword)]]))
            elif action in ("break", "continue") and in_range:
                nodes.append(Pipeline([[Function(action)]]))
            else:
                nodes.append(self._action(action))
        return nodes, ""

    def _block(self, action: str, depth: int, *, in_range: bool) -> Block:
        keyword, outside = _keyword(action), len(self._declared)
        pipeline = self._action(action, skip=len(keyword))
        body, closer = self.nodes(depth, in_range=in_range or keyword == "range")
        otherwise: list[Node] = []
        if closer == "else":
            otherwise, closer = self.nodes(depth, in_range=in_range)
        elif _keyword(closer) == "else" and _keyword(chained := closer[4:].strip()) == keyword != "range":
            otherwise, closer = [self._block(chained, depth + 1, in_range=in_range)], "end"
        _check_end(action, closer)
        while len(self._declared) > outside:
            self._declared.popitem()
        return Block(keyword, pipeline, body, otherwise)

    def _named_template(self, action: str, depth: int) -> None:
        """Checks the syntax only."""
        if not (head := re.match(rf"(\w+)\s*(?:{_QUOTED})", action)):
            raise InvalidTemplateError(action, "it needs a name in quotes")
        if head.end() < len(action):
            self._action(action, skip=head.end())
        if head[1] != "template":
            outside, self._declared = self._declared, dict.fromkeys("$")
            _check_end(action, self.nodes(depth, in_range=False)[1])
            self._declared = outside

    def _action(self, action: str, skip: int = 0) -> Pipeline:
        """`skip` is the length of the keyword that the pipeline follows."""
        text, variables = action[skip:].strip(), tuple[str, ...]()
        if declaration := _DECLARATION.match(text):
            text, variables = text[declaration.end() :], tuple(filter(None, declaration.group(1, 2)))
            self._declared |= dict.fromkeys(variables)
        try:
            if len(variables) > 1 and _keyword(action) != "range":
                raise ValueError("only range declares two variables")
            pipeline, closer = self._pipeline(iter(_TOKEN.findall(text)), 0)
            if closer:
                raise ValueError("a parenthesis is closed that was not opened")
        except ValueError as failure:
            if re.search(r"\(\s*\$\w*\s*:?=", text):
                raise NotUnderstoodError("has a template that sets a variable inside parentheses") from None
            raise InvalidTemplateError(action, str(failure)) from None
        return Pipeline(pipeline.commands, variables, bool(declaration and declaration[3]))

    def _pipeline(self, tokens: Iterator[str], depth: int) -> tuple[Pipeline, str]:
        """Parses up to the closing parenthesis, and returns that too, with the fields that follow it."""
        _check_depth(depth)
        commands: list[list[Literal | Function | Lookup]] = [[]]
        closer = ""
        for token in tokens:
            if token.startswith(")"):
                closer = token
                break
            if token == "|":
                commands.append([])
            elif token == "(":
                inner, its_closer = self._pipeline(tokens, depth + 1)
                if not (term := _TERM.fullmatch(its_closer)) or not its_closer:
                    raise ValueError("a parenthesis is not closed")
                commands[-1].append(Lookup(inner, tuple(term[2].split(".")[1:])))
            else:
                commands[-1].append(self._operand(token))
        if len(commands) > 1 and not commands[-1]:  # Go allows a pipe at the end.
            commands.pop()
        if not all(commands):
            raise ValueError("a value is missing")
        if any(isinstance(first, Literal) or first == Lookup(".", ()) for first, *_ in commands[1:]):
            raise ValueError("only a function can follow a pipe")
        return Pipeline(commands), closer

    def _operand(self, token: str) -> Literal | Function | Lookup:
        if token in _CONSTANTS:
            return Literal(_CONSTANTS[token])
        if token == ".":
            return Lookup(".", ())
        if not (term := _TERM.fullmatch(token)):
            return _literal(token)
        start, fields = term[1], tuple(term[2].split(".")[1:])
        if start.startswith("$") and start not in self._declared:
            raise ValueError(f"it uses {start} without declaring it")
        if not start or start.startswith("$"):
            return Lookup(start or ".", fields)
        if start not in _FUNCTION_NAMES:
            raise ValueError(f"Cluster API has no function {start}")
        return Function(token)


def _literal(token: str) -> Literal | Function:
    quote = token[0] if re.fullmatch(_QUOTED, token) else ""
    if quote == "`":
        return Literal(token[1:-1].replace("\r", ""))
    if quote == '"':
        if re.search(r"\\(x[89a-fA-F]|[23][0-7]{2})", token):  # A raw byte, which Python's text cannot hold.
            return Function(token)
        return Literal(_ESCAPE.sub(_unescaped, token[1:-1]))
    if (number := _DECIMAL.fullmatch(token)) and math.isfinite(float(token)):
        return Literal(float(token) if number[2] or number[3] else int(token))
    if (quote and (len(token) == 3 or token[1] == "\\")) or _OTHER_NUMBER.fullmatch(token):
        return Function(token)
    if quote:
        raise ValueError("a string needs double quotes")
    if re.match(r"[$.].*-", token):
        raise ValueError(f"{token[:40]} has a hyphen, and such a name can only be read with index")
    raise ValueError(f"{token[:40]} is not expected there")


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    if code in _SHORT_ESCAPES:
        return _SHORT_ESCAPES[code]
    if len(code) > 1:
        number = int(code, 8) if code.isdecimal() else int(code[1:], 16)
        if number <= 0x10FFFF and not 0xD800 <= number <= 0xDFFF:
            return chr(number)
    raise ValueError(f"{escape[0]} is not a valid escape")


def _keyword(action: str) -> str:
    return re.split(r"\W", action, maxsplit=1)[0]


def _check_end(action: str, closer: str) -> None:
    if not closer:
        raise InvalidTemplateError(action, "it has no {{ end }}")
    if closer != "end":
        raise InvalidTemplateError(closer, "{{ end }} is expected there")


def _check_depth(depth: int) -> None:
    if depth > MAX_NESTING:
        raise NotUnderstoodError(f"has a template that is nested more than {MAX_NESTING} levels deep")
