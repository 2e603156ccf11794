"""The text that `explain` prints."""

from collections import defaultdict
from collections.abc import Iterable

from provider.cli import text
from provider.cli.check import Locate, print_findings
from provider.fleet.node_group import NodeGroup
from provider.fleet.settings import Settings
from provider.model.labels import HOSTNAME
from provider.model.machine import Placement
from provider.model.quantity import readable_amount
from provider.predict.allocatable import Budget
from provider.predict.export import differences
from provider.predict.template import Evidence, predict


def print_explanation(group: NodeGroup, settings: Settings, locate: Locate | None = None) -> None:
    template = group.template
    text.line(group.id, bold=True)
    summary = [f"size {group.target}", f"min {group.min_size}", f"max {group.max_size}", *group.status]
    text.line("  " + ", ".join(summary))
    text.heading("Labels")
    _print_by_source((f"{key}={value}", source) for key, (value, source) in template.labels.items() if key != HOSTNAME)
    if template.taints:
        text.heading("Taints")
        _print_by_source((str(taint), source) for taint, source in template.taints)
    text.heading("Resources")
    if not template.has_size:
        text.paragraph("The size is not known, so the autoscaler gets no template.", indent=2)
    for resource, budget in template.resources.items():
        _print_budget(resource, budget)
    _print_subnets(group.state.blueprint.launch.placement)
    text.heading("Price")
    text.line(f"  {group.price.value:.4f} an hour, {group.state.launches.offering.market}")
    _print_source(group.price.source)
    print_limits(group)
    _print_real_node(group, settings)
    if group.findings:
        text.heading("Findings")
        print_findings(group.findings, locate)


def _print_by_source(items: Iterable[tuple[str, str]]) -> None:
    by_source = defaultdict(list)
    for item, source in items:
        by_source[source].append(item)
    for source, alike in by_source.items():
        for item in alike:
            text.line(f"  {item}")
        _print_source(source)


def _print_source(source: str) -> None:
    text.paragraph(f"from {source}", indent=6, hanging=11, dim=True)


def _print_budget(resource: str, budget: Budget) -> None:
    def row(sign: str, amount: int, what: str) -> None:
        first, *rest = text.wrapped(what, indent=17)
        for each in (f"    {sign} {readable_amount(resource, amount):>9}  {first.lstrip()}", *rest):
            text.line(each)

    text.line(f"  {resource}: {readable_amount(resource, budget.allocatable)}")
    if not (budget.overhead or budget.withheld):
        _print_source(budget.start.source)
        return
    row(" ", budget.start.value, f"from {budget.start.source}")
    if budget.overhead:
        row("-", budget.overhead.amount, f"{budget.overhead.what} ({budget.overhead.source})")
        row("=", budget.capacity, "capacity")
    for step in budget.withheld:
        row("-", step.amount, f"{step.what} ({step.source})")
    row("=", budget.allocatable, "allocatable")


def _print_subnets(placement: Placement) -> None:
    if not (placement.subnet or placement.passed_over):
        return
    text.heading("Subnet")
    if placement.subnet:
        free = "" if placement.free_addresses is None else f", {placement.free_addresses} free addresses"
        text.line(f"  {placement.subnet.value}: chosen{free}")
        _print_source(placement.subnet.source)
    for subnet, reason in placement.passed_over:
        text.paragraph(f"{subnet}: passed over, {reason}", indent=2, hanging=6)


def _print_real_node(group: NodeGroup, settings: Settings) -> None:
    """Compares a Node with what the manifests alone predict. The group's template may have learned from that Node."""
    state = group.state
    nodes = [member.node for member in state.members if member.node]
    if not nodes:
        return
    learned_from = state.observed_nodes.live.observation.node if state.observed_nodes.live else None
    node = next((node for node in nodes if node.name == learned_from), nodes[0])
    predicted = predict(state.group, state.overrides, state.blueprint, Evidence(), settings.default_arch)
    text.heading(f"Where Node/{node.name} differs from the manifests' prediction")
    rows = [[what, *("-" if side is None else side for side in sides)] for what, *sides in differences(predicted, node)]
    if rows:
        text.table(["", "PREDICTED", "NODE"], rows, indent=2)
    else:
        text.line("  Nowhere.")
    if not learned_from:
        text.paragraph("The template does not learn from it: it is not ready, or is of an older revision.", indent=2)


def print_limits(group: NodeGroup) -> None:
    """Prints the shared limit and the last failure. Other caps are shown as findings."""
    for cap in group.caps:
        if cap.is_shared_limit:
            text.heading("Shared limit")
            text.paragraph(f"max is lowered from {group.own_max} to {cap.max}, since {cap.reason}", indent=2)
    if group.last_failure:
        text.heading("Last failure")
        text.paragraph(str(group.last_failure), indent=2)
