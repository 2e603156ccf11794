"""The JSON that `why` prints. It can hold a million answers, so it is written a pod at a time, each on one line."""

import json
import sys
from collections.abc import Sequence
from functools import lru_cache
from operator import add

import msgspec

from provider.fit.demands import Demands, demands_of
from provider.fit.judge import Column, Judge
from provider.fit.pods import Pod, is_placed, pod_id
from provider.fit.reasons import Reason, ReasonCode
from provider.fit.workload_objects import WorkloadObjects
from provider.kube.objects import Broken

_CACHE_SIZE = 256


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
    """Returns whether some pod is stuck."""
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
