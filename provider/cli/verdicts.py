"""What `why` prints about pods. As text, the stuck pods come first, and each lists only its nearest groups."""

import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import lru_cache
from operator import add
from typing import NamedTuple

import msgspec

from provider.cli import text
from provider.fit.demands import Demands, demands_of
from provider.fit.judge import Column, Judge, Verdict
from provider.fit.pods import Pod, is_placed, pod_id
from provider.fit.reasons import Reason, ReasonCode
from provider.fit.workload_objects import WorkloadObjects
from provider.kube.objects import Broken
from provider.model.words import counted, listed

_ROWS = 4
_WIDEST_NAME = 24
_CACHE_SIZE = 256


class _Outcome(IntEnum):
    STUCK = 0
    UNCERTAIN = 1
    WAKES = 2


_COLOURS = {_Outcome.STUCK: "red", _Outcome.UNCERTAIN: "yellow", _Outcome.WAKES: "green"}
_TOTALS = {_Outcome.STUCK: "would wake no group", _Outcome.UNCERTAIN: "may wake one", _Outcome.WAKES: "would wake one"}


class _Row(NamedTuple):
    group: str
    """Empty if the lines are not about one group."""
    lines: tuple[str, ...]


class _Answer(NamedTuple):
    outcome: _Outcome
    headline: str
    rows: tuple[_Row, ...] = ()


def print_verdicts(pods: Sequence[Pod | Broken], objects: WorkloadObjects, judge: Judge) -> bool:
    """Returns whether some pod is stuck."""
    names = text.short_names([group.id for group in judge.groups])
    answers: dict[Demands, _Answer] = {}
    alike: dict[_Answer, list[Pod | Broken]] = {}
    for pod in pods:
        if (demands := demands_of(pod, objects)) not in answers:
            answer = _answer(judge.verdict(demands), names)
            notes = (_Row("", (each.message,)) for each in demands.notes)
            answers[demands] = answer._replace(rows=(*answer.rows, *notes))
        alike.setdefault(_with_pod_state(pod, answers[demands]), []).append(pod)
    for number, answer in enumerate(sorted(alike, key=lambda answer: (answer.outcome, -len(alike[answer])))):
        if number:
            text.line()
        _print(answer, alike[answer])
    totals = Counter(answer.outcome for answer, pods in alike.items() for _ in pods)
    if len(alike) > 1:
        text.line()
        text.line(f"{len(pods)} pods: " + ", ".join(f"{totals[key]} {_TOTALS[key]}" for key in sorted(totals)))
    return _Outcome.STUCK in totals


def _with_pod_state(pod: Pod | Broken, answer: _Answer) -> _Answer:
    if isinstance(pod, Broken):
        return _Answer(_Outcome.STUCK, "cannot be judged", (_Row("", (pod.problem,)),))
    if is_placed(pod):
        aside = _Row("", (f"for another pod like it: {answer.headline}",))
        return _Answer(_Outcome.WAKES, f"has a node already, {pod.spec.node_name}", (aside, *answer.rows))
    if pod.stored and not (pod.unschedulable or pod.spec.scheduling_gates):
        aside = _Row("", ("the autoscaler acts only once the scheduler has marked the pod unschedulable",))
        return answer._replace(rows=(*answer.rows, aside))
    return answer


def _answer(verdict: Verdict, names: list[str]) -> _Answer:
    if not (waking := verdict.waking()):
        return _Answer(_Outcome.STUCK, "no group would wake", tuple(_obstacles(verdict, names)))
    certain = [at for at in waking if verdict.is_certain(at)]
    shown = certain or waking
    rows = [_Row(names[at], (_starting(verdict, at),)) for at in shown if verdict.groups[at].starting][:_ROWS]
    headline = f"{'would' if certain else 'may'} wake {listed([names[at] for at in shown], 'or', most=3)}"
    if not certain:
        doubts = {at: _lines(verdict.reasons(at)) for at in waking[:_ROWS]}
        if len(set(doubts.values())) == 1:
            rows.append(_Row("", doubts[waking[0]]))
        else:
            rows += (_Row(names[at], lines) for at, lines in doubts.items())
    elif len(certain) < len(waking):
        doubtful = [at for at in waking if not verdict.is_certain(at)]
        headline += f", and may wake {listed([names[at] for at in doubtful], 'or', most=2)}"
        rows.append(_Row(names[doubtful[0]], _lines(verdict.reasons(doubtful[0]))))
    rows += _refused(verdict, names, said={line for row in rows for line in row.lines})
    return _Answer(_Outcome.WAKES if certain else _Outcome.UNCERTAIN, headline, tuple(rows))


def _refused(verdict: Verdict, names: list[str], said: set[str]) -> Iterator[_Row]:
    """The cloud's recent refusals for the groups that the pod fits, since it may have been meant for one of them."""
    alike: dict[str, list[str]] = {}
    for name, group, fits in zip(names, verdict.groups, verdict.fits(), strict=True):
        if fits and group.refusals and group.refusals[0].message not in said:
            alike.setdefault(group.refusals[0].message, []).append(name)
    for message, (first, *others) in list(alike.items())[:_ROWS]:
        yield _Row(first, (message, f"likewise {listed(others, most=3)}") if others else (message,))


def _obstacles(verdict: Verdict, names: list[str]) -> Iterator[_Row]:
    if everywhere := verdict.everywhere():
        yield _Row("", _lines(everywhere, in_full=True))
        return
    if not names:
        yield _Row("", ("there is no node group; `capi-provider check` says why",))
    ranked = verdict.nearest_first()
    said: set[str] = set()
    for number, (first, *others) in enumerate(ranked[:_ROWS]):
        is_nearest = number == 0
        reasons = verdict.reasons(first, with_fixes=is_nearest)
        if is_nearest:
            said = {each.message for each in reasons if each.code is ReasonCode.RESOURCES}
            lines = _lines(reasons, in_full=True)
            lines = (f"nearest: {lines[0]}", *lines[1:])
            if (model := verdict.groups[first].node.copy_of) and not verdict.fits()[first]:
                lines += (f"judged on Node/{model}, which the autoscaler copies in place of the group's template",)
        else:
            lines = _lines([each for each in reasons if each.code is not ReasonCode.NOT_JUDGED])
            # If several groups lack the same resource, only the closest match says so.
            lines = tuple(each for each in lines if each not in said) or lines
        if verdict.fits()[first] and verdict.groups[first].starting:
            lines += (_starting(verdict, first),)
        if others:
            lines += (f"likewise {listed([names[at] for at in others], most=3)}",)
        yield _Row(names[first], lines)
    if rest := sum(map(len, ranked[_ROWS:])):
        yield _Row("", (f"and {counted(rest, 'more group')}, further off; -o json has them all",))


def _starting(verdict: Verdict, group: int) -> str:
    return f"has {counted(verdict.groups[group].starting, 'node')} on the way already, which may be for this pod"


def _lines(reasons: list[Reason], *, in_full: bool = False) -> tuple[str, ...]:
    lines: list[str] = []
    for each in reasons:
        if each.code is not ReasonCode.NOT_JUDGED:
            fix = f"fix: {each.fix}" if each.fix else ""
            lines += (each.message, each.detail, fix) if in_full else (each.message,)
    if doubts := [each.message for each in reasons if each.code is ReasonCode.NOT_JUDGED]:
        lines.append(f"not judged: {'; '.join(doubts)}")
    return tuple(filter(None, lines))


def _print(answer: _Answer, pods: list[Pod | Broken]) -> None:
    subject = pod_id(pods[0]) if len(pods) == 1 else f"{len(pods)} pods like {pod_id(pods[0])}"
    for each in text.wrapped(text.printable(f"{subject}: {answer.headline}"), hanging=4):
        text.line(each, colour=_COLOURS[answer.outcome], bold=True)
    width = max((len(row.group) for row in answer.rows if len(row.group) <= _WIDEST_NAME), default=2)
    lines = [each for row in answer.rows for each in _laid_out(row, width)]
    if others := {_workload(pod): pod_id(pod) for pod in pods if _workload(pod) != _workload(pods[0])}:
        lines += _laid_out(_Row("", (f"the same goes for {listed(list(others.values()), most=5)}",)), width)
    for each in lines:
        text.line(each)


def _workload(pod: Pod | Broken) -> tuple[str, ...]:
    owners = pod.metadata.owner_references
    return (pod.metadata.namespace, owners[0].name) if owners else (pod_id(pod),)


@lru_cache(4096)
def _laid_out(row: _Row, width: int) -> list[str]:
    """Wrapped lines are indented, so that each reason stands out. A long group name gets a line of its own."""
    indent = 4 + width if row.group else 2
    lines = [each for line in row.lines for each in text.wrapped(text.printable(line), indent, indent + 2)]
    if len(row.group) > width:
        return [f"  {row.group}", *lines]
    return [f"  {row.group}".ljust(indent) + lines[0].lstrip(), *lines[1:]]


class _Reason(msgspec.Struct, gc=False):
    code: str
    message: str


class _Group(msgspec.Struct, rename="camel", gc=False):
    id: str
    fits: bool
    can_grow: bool
    reasons: tuple[_Reason, ...]


def _to_json(reason: Reason) -> _Reason:
    if reason.code is ReasonCode.NOT_JUDGED:
        return _Reason(reason.code, f"not judged: {reason.message}")
    return _Reason(reason.code, f"{reason.message}: {reason.detail}" if reason.detail else reason.message)


def print_rows(pods: Sequence[Pod | Broken], objects: WorkloadObjects, judge: Judge) -> bool:
    """Prints JSON, and returns whether some pod is stuck.

    The JSON can hold a million answers, so it is written a pod at a time, each on one line.
    """
    ids = [group.id for group in judge.groups]
    own = [tuple(map(_to_json, (*group.own_reasons, *group.doubts))) for group in judge.groups]

    @lru_cache(_CACHE_SIZE)
    def reasons_of(column: Column) -> list[tuple[_Reason, ...]]:
        return column.reasons(_to_json)

    @lru_cache(_CACHE_SIZE)
    def answer(demands: Demands) -> tuple[bytes, bool]:
        verdict = judge.verdict(demands)
        reasons = [tuple(map(_to_json, (*demands.ignored, *demands.notes)))] * len(ids)
        for more in (*map(reasons_of, verdict.columns), own):
            reasons = list(map(add, reasons, more))
        groups = list(map(_Group, ids, verdict.fits(), verdict.can_grow(), reasons))
        encoded = msgspec.json.encode(groups)
        if not encoded.isascii():  # escape the rest, since it could hold a control sequence
            encoded = json.dumps(msgspec.to_builtins(groups), separators=(",", ":")).encode()
        return encoded, bool(verdict.waking())

    stuck, out = False, sys.stdout.buffer
    out.write(b"[")
    for number, pod in enumerate(pods):
        groups, wakes = answer(demands_of(pod, objects))
        stuck |= not (wakes or is_placed(pod))
        out.writelines(
            (b",\n" if number else b"\n", b'{"pod":%b,"groups":' % json.dumps(pod_id(pod)).encode(), groups, b"}")
        )
    out.write(b"\n]\n" if pods else b"]\n")
    out.flush()
    return stuck
