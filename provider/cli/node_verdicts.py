"""What `why --node` and `why --nodes` print."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from provider.cli import text
from provider.drain.obstacles import Obstacle, ObstacleCode
from provider.drain.verdicts import NodeVerdict
from provider.model.words import counted, listed
from provider.predict.prices import HOURS_PER_MONTH, PriceKind

_MOST_CAUSES = 20
_MOST_CAVEATS = 3
_FIXED_IN_TEMPLATE = (ObstacleCode.LOCAL_STORAGE, ObstacleCode.NOT_SAFE_TO_EVICT)


def print_json(verdicts: Sequence[NodeVerdict]) -> None:
    def reason(obstacle: Obstacle) -> dict[str, str]:
        fix = f". Fix: {obstacle.fix}" if obstacle.fix else ""
        return {"code": obstacle.code, "message": obstacle.message + fix}

    text.print_json(
        [
            {
                "node": each.node.name,
                "group": each.group and each.group.id,
                "removable": each.removable,
                "reasons": [reason(obstacle) for obstacle in (*each.obstacles, *each.waits)],
            }
            | ({"move": each.move} if each.move else {})
            for each in verdicts
        ]
    )


def print_each(verdicts: Sequence[NodeVerdict], group_names: dict[str, str]) -> None:
    for number, verdict in enumerate(verdicts):
        if number:
            text.line()
        about = f" ({group_names[verdict.group.id]}, {_money([verdict], decimals=2)})" if verdict.group else ""
        outcome, colour = _outcome(verdict)
        text.line(f"{verdict.node.name}{about}: {outcome}", colour=colour, bold=True)
        for obstacle in verdict.obstacles:
            _print_obstacle(obstacle)
        if passed := _passed_tests(verdict):
            text.paragraph(passed, 2, 4)
        for obstacle in verdict.waits:
            _print_obstacle(obstacle)
        for remark in verdict.remarks:
            text.paragraph(remark, 2, 4)
        if verdict.move:
            text.paragraph(text.printable(verdict.move), 2, 4)


def _outcome(verdict: NodeVerdict) -> tuple[str, str]:
    if verdict.stays:
        return "stays", "red"
    if verdict.is_leaving:
        return "is being removed", "green"
    if verdict.removable:
        return ("is unneeded, but its pods hold it up", "yellow") if verdict.waits else ("can go", "green")
    return "may go", "yellow"


def _print_obstacle(obstacle: Obstacle) -> None:
    text.paragraph(text.printable(obstacle.message), 2, 4)
    if obstacle.fix:
        text.paragraph(text.printable(f"fix: {obstacle.fix}"), 4, 6)


def _passed_tests(verdict: NodeVerdict) -> str:
    found, count = verdict.utilization, verdict.pods_to_move
    passed = [f"it is {found.percent} full"] if found and not found.keeps_node else []
    if count is not None:
        fit = "its pod fits on another node" if count == 1 else f"its {count} pods fit on other nodes"
        passed.append(fit if count else "it has no pod to move")
    prefix = "otherwise it could go: " if verdict.stays and len(passed) > 1 else ""
    return prefix + ", and ".join(passed)


def print_summary(verdicts: Sequence[NodeVerdict]) -> None:
    """Lists each cause with the Nodes that it keeps, the most expensive first. A Node counts under all its causes."""
    by_cause: dict[str, list[NodeVerdict]] = defaultdict(list)
    examples: dict[str, Obstacle] = {}
    others: dict[str, list[NodeVerdict]] = defaultdict(list)
    for verdict in verdicts:
        if description := _category(verdict):
            others[description].append(verdict)
            continue
        for cause, obstacle in _causes(verdict).items():
            by_cause[cause].append(verdict)
            examples.setdefault(cause, obstacle)
    ranked = sorted(by_cause, key=lambda cause: (-_monthly(by_cause[cause]), -len(by_cause[cause]), cause))
    for cause in ranked[:_MOST_CAUSES]:
        kept = by_cause[cause]
        _print_headline(kept, f"kept by {cause}")
        shared = sum(len(_causes(each)) > 1 for each in kept)
        also = f"; other causes keep {shared} of them too" if len(kept) > 1 else "; another cause keeps it too"
        text.paragraph(_names(kept) + (also if shared else ""), 2, 4)
        if fix := examples[cause].fix:
            where = ", in the pod template" if examples[cause].code in _FIXED_IN_TEMPLATE else ""
            text.paragraph(text.printable(f"fix{where}: {fix}"), 2, 4)
    if rest := ranked[_MOST_CAUSES:]:
        kept = list({each.node.name: each for cause in rest for each in by_cause[cause]}.values())
        _print_headline(kept, f"kept by {counted(len(rest), 'smaller cause')}; -o json has them all")
    if ranked and others:
        text.line()
    for description, nodes in sorted(others.items(), key=lambda item: (-_monthly(item[1]), item[0])):
        if nodes[0].stays:  # these are routine, so their count is enough
            _print_headline(nodes, description, bold=False)
            continue
        _print_headline(nodes, f"{description}: {_names(nodes)}", bold=False)
        for line in _caveats(nodes):
            text.paragraph(text.printable(line), 2, 4)


def _caveats(verdicts: Sequence[NodeVerdict]) -> list[str]:
    """Why Nodes that do not stay may still not go: what was not judged, pods that hold them up, and groups' mins."""
    obstacles = (each for verdict in verdicts if not verdict.is_leaving for each in verdict.obstacles + verdict.waits)
    lines = list(dict.fromkeys(each.message for each in obstacles))
    if len(lines) > _MOST_CAVEATS:
        lines[_MOST_CAVEATS:] = [f"and {len(lines) - _MOST_CAVEATS} more; -o json has them all"]
    spare = {each.group.id: each.group.target - each.group.min_size for each in verdicts if each.group}
    unneeded = Counter(each.group.id for each in verdicts if each.group and each.removable)
    if kept := sum(max(0, count - spare[group]) for group, count in unneeded.items()):
        lines.append(f"the mins of their groups will keep {kept} of them")
    return lines


def _category(verdict: NodeVerdict) -> str:
    """The heading under which the summary counts a Node. Empty for a Node that is listed under its causes instead."""
    codes = {each.code for each in verdict.obstacles}
    if ObstacleCode.NO_GROUP in codes:
        return "in no node group"
    if ObstacleCode.UTILIZATION in codes:
        return "too full to be considered"
    if verdict.is_leaving:
        return "being removed"
    if verdict.removable:
        return "unneeded, but held up by pods" if verdict.waits else "free to go"
    return "" if verdict.stays else "not fully judged"


def _causes(verdict: NodeVerdict) -> dict[str, Obstacle]:
    return {each.cause: each for each in verdict.obstacles if each.cause}


def _names(verdicts: Sequence[NodeVerdict]) -> str:
    return listed([each.node.name for each in verdicts])


def _print_headline(verdicts: Sequence[NodeVerdict], description: str, *, bold: bool = True) -> None:
    money = f", {_money(verdicts)}," if any(each.group for each in verdicts) else ""
    for line in text.wrapped(text.printable(f"{counted(len(verdicts), 'node')}{money} {description}"), hanging=4):
        text.line(line, bold=bold)


def _monthly(verdicts: Sequence[NodeVerdict]) -> float:
    """The monthly cost of the Nodes whose price is known."""
    return sum(each.group.hourly for each in verdicts if each.group and each.group.hourly) * HOURS_PER_MONTH


def _money(verdicts: Sequence[NodeVerdict], decimals: int = 0) -> str:
    priced = [each.group for each in verdicts if each.group and each.group.hourly is not None]
    if not priced:
        return "price unknown"
    about = "about " if any(group.price_kind is PriceKind.SPOT_ESTIMATE for group in priced) else ""
    unpriced = f" plus {len(verdicts) - len(priced)} of unknown price" if len(priced) < len(verdicts) else ""
    return f"{about}{_monthly(verdicts):,.{decimals}f} a month{unpriced}"
