"""Findings on the annotations that the server writes, when one cannot be used."""

from collections.abc import Iterator

from provider.capi.last_failure import LAST_FAILURE, Refusal, timestamp
from provider.capi.scalables import REMOVING, Scalable
from provider.capi.state import OBSERVED_NODE, NewerFormatError, removals_problem
from provider.model.findings import Code, Finding, error, warning
from provider.model.places import annotation_place


def check_removing(group: Scalable) -> Iterator[Finding]:
    try:
        problem = removals_problem(group.annotations)
        outcome = "That is ignored, and the server or `finish` removes it"
    except NewerFormatError as failure:
        problem, outcome = str(failure), "The group keeps its size until that release has finished"
    if problem:
        yield error(Code.BAD_ANNOTATION, f"annotation {REMOVING}: {problem}. {outcome}", annotation_place(REMOVING))


def ignored_observed_node(failure: ValueError) -> Finding:
    fix = "" if isinstance(failure, NewerFormatError) else ". Remove it, or the group's next Node will replace it"
    message = f"annotation {OBSERVED_NODE} is ignored: {failure}{fix}"
    return warning(Code.BAD_ANNOTATION, message, annotation_place(OBSERVED_NODE))


def ignored_last_failure(why: object) -> Finding:
    return warning(Code.BAD_ANNOTATION, f"annotation {LAST_FAILURE} is ignored: {why}", annotation_place(LAST_FAILURE))


def premature_refusal(refusal: Refusal, *, is_stored: bool) -> Finding:
    when = timestamp(refusal.time)
    if is_stored:
        return ignored_last_failure(f"its time, {when}, is in the future; check the clocks, or remove it")
    message = (
        f"a launch was refused with {refusal.code} at {when}, which is in the future by our clock, so it caps no "
        "group; check the clocks of this host and of the management cluster"
    )
    return warning(Code.CLOCK_SKEW, message)
