"""The formats of annotations' values, and a reader that turns a bad one into a finding."""

import math
import re
from collections.abc import Callable
from datetime import timedelta
from typing import TypeVar

import durationpy

from provider.kube.objects import unfilled_variable
from provider.model.findings import Code, Finding, error
from provider.model.labels import check_label, comma_separated
from provider.model.places import annotation_place, cite

T = TypeVar("T")

_GO_DURATION = re.compile(r"\+?(0|((\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h))+)")


class Reader:
    def __init__(self, annotations: dict[str, str]) -> None:
        self.annotations = annotations
        self.findings: list[Finding] = []

    def value(self, key: str, parse: Callable[[str], T]) -> T | None:
        text = self.annotations.get(key, "").strip()
        return self._parse(key, text, parse) if text else None

    def items(self, key: str, parse: Callable[[str], T]) -> list[T]:
        parsed = (self._parse(key, item, parse) for item in comma_separated(self.annotations.get(key, "")))
        return [item for item in parsed if item is not None]

    def reject(self, key: str, why: object) -> None:
        message = f"annotation {key}: {why}. It is ignored until fixed"
        self.findings.append(error(Code.BAD_ANNOTATION, message, annotation_place(key)))

    def _parse(self, key: str, text: str, parse: Callable[[str], T]) -> T | None:
        try:
            return parse(text)
        except ValueError as failure:
            self.reject(key, unfilled_variable(text) or failure)
            return None


def annotation_source(key: str) -> str:
    return cite(f"annotation {key}", annotation_place(key))


def parse_integer(text: str) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,18}", text):
        raise ValueError(f"{text!r} is not a whole number")
    return int(text)


def parse_count(text: str) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,18}", text):
        raise ValueError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def parse_positive_count(text: str) -> int:
    if not (count := parse_count(text)):
        raise ValueError("it must be 1 or more")
    return count


def parse_number(text: str) -> float:
    number = float(text) if re.fullmatch(r"\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?", text) else math.nan
    if not math.isfinite(number):
        raise ValueError(f"{text!r} is not a number such as 0.5")
    return number


def parse_price(text: str) -> float:
    if not (price := parse_number(text)):
        raise ValueError("a price must be above 0")
    return price


def parse_duration(text: str) -> int:
    if len(text) > 40 or not _GO_DURATION.fullmatch(text.lower()):
        raise ValueError(f"{text!r} is not a duration such as 10m or 1h30m")
    try:
        nanoseconds = durationpy.from_str(text.lower()) // timedelta(microseconds=1) * 1000
    except OverflowError:
        nanoseconds = 2**63
    if nanoseconds >= 2**63:
        raise ValueError(f"{text!r} is too long")
    return int(nanoseconds)


def parse_resource_name(text: str) -> str:
    check_label(text)
    return text
