"""`capi-provider cost`."""

from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any

import click

from provider.cli import text
from provider.cli.source import CLASS_HINT, SourceOptions, open_source, read_settings, with_source
from provider.model.labels import INSTANCE_TYPE
from provider.model.quantity import CPU, MEMORY, accelerators, parse_amounts
from provider.model.words import counted, listed

if TYPE_CHECKING:
    from provider.compare.cost import Monthly
    from provider.fleet.node_group import NodeGroup
    from provider.sources.snapshot import LiveSource, Snapshot

_PRICE_SOURCES = {
    "annotation": "the group's hourly-price annotation, as written.",
    "live": "AWS's current price in the group's region.",
    "list": "the on-demand Linux list price in {regions}. Other regions often cost more.",
    "spot-estimate": "the on-demand price less an assumed discount of {discount:.0%}. The real one varies widely.",
    "unknown": "there is no price for this machine. Set the annotation {annotation}.",
}


@click.command()
@click.option("-o", "--output", type=click.Choice(["json"]), help="Print JSON instead of a table.")
@with_source
def cost(options: SourceOptions, output: str | None) -> None:
    """Show what each group costs, by list prices.

    A month is 730 hours. On a cluster it also shows how much of each group's cpu and memory the pods request.

    \b
    Example:
      capi-provider cost -f examples/aws.yaml
    """
    from provider.cli.moves import print_moves
    from provider.sources.snapshot import LiveSource, take_snapshot

    settings = read_settings(options)
    snapshot = take_snapshot(open_source(options, settings), settings, priced=lambda fleet: fleet.groups)
    groups = list(snapshot.fleet.groups.values())
    names = text.short_names_by_id(snapshot.fleet.groups)
    if output:
        text.print_json([_as_json(group) for group in groups])
    elif groups:
        _print_table(groups, names)
        if isinstance(snapshot.source, LiveSource):
            _print_requested(snapshot.source, groups, names)
        print_moves(snapshot)
        _print_cheaper_types(groups, names)
        _print_sources(groups)
    else:
        text.note("No node group found.")
    _note_omissions(snapshot)


def _as_json(group: "NodeGroup") -> dict[str, Any]:
    from provider.capi.annotations import HOURLY_PRICE
    from provider.compare.cost import monthly

    return {
        "id": group.id,
        "hourly": group.hourly and round(group.hourly, 10),
        "source": f"unknown; set the annotation {HOURLY_PRICE}" if group.hourly is None else group.price.source,
        "monthly": {key: amount and round(amount, 4) for key, amount in monthly(group)._asdict().items()},
    }


def _kind(group: "NodeGroup") -> str:
    return "unknown" if group.hourly is None else str(group.price_kind)


def _print_table(groups: list["NodeGroup"], names: dict[str, str]) -> None:
    from provider.compare.cost import monthly, size_range, total

    def amounts(month: "Monthly") -> list[str]:
        return ["-" if amount is None else f"{amount:,.2f}" for amount in month]

    rows = []
    for group in groups:
        low, high = size_range(group)
        hourly = "-" if group.hourly is None else f"{group.hourly:.4f}"
        machine, nodes = group.template.label(INSTANCE_TYPE) or "-", f"{low}/{group.target}/{high}"
        rows.append([names[group.id], machine, hourly, _kind(group), nodes, *amounts(monthly(group))])
    whole = total(groups)
    label = "Total of the priced" if whole.unpriced and len(whole.unpriced) < len(groups) else "Total"
    text.table(
        ["NAME", "TYPE", "HOURLY", "SOURCE", "NODES", "MIN", "NOW", "MAX"],
        [*rows, [label, "", "", "", "", *amounts(whole.monthly)]],
    )
    text.line()
    text.paragraph("MIN, NOW and MAX are US dollars for a month of 730 hours, at the sizes under NODES.")
    if sets := sorted({group.state.share.set_id.name for group in groups if group.state.share}):
        text.paragraph(f"At max, the groups of {listed(sets)} have the dearest mix of nodes that shared-max allows.")
    if whole.unpriced:
        unpriced = listed([names[key] for key in whole.unpriced])
        text.paragraph(f"The total leaves out {counted(len(whole.unpriced), 'group')} of unknown price: {unpriced}.")


def _print_requested(source: "LiveSource", groups: list["NodeGroup"], names: dict[str, str]) -> None:
    from provider.kube.errors import ApiError

    nodes = {group.id: [member.node for member in group.state.members if member.node] for group in groups}
    if not any(nodes.values()):
        return
    try:
        requests, unreadable = _requests_by_node(source)
    except ApiError as failure:
        text.note(f"note: cannot list Pod objects, so what they request is not shown: {failure}")
        return
    rows = []
    for key, of_group in nodes.items():
        if not of_group:
            continue
        room, used = Counter[str](), Counter[str]()
        try:
            for node in of_group:
                room.update(parse_amounts(node.allocatable))
                used.update(requests[node.name])
        except ValueError as failure:
            text.note(f"note: a Node of {names[key]} has an allocatable that cannot be read: {failure}")
            continue
        shares = (f"{used[each] / room[each]:.0%}" if room[each] else "-" for each in (CPU, MEMORY))
        rows.append([names[key], str(len(of_group)), *shares])
    text.heading("Requested by pods, as a share of allocatable")
    text.table(["NAME", "NODES", "CPU", "MEMORY"], rows, indent=2)
    if unreadable:
        text.note(f"note: the shares leave out pods that cannot be read, such as {unreadable[0]}")


def _requests_by_node(source: "LiveSource") -> tuple[dict[str, Counter[str]], list[str]]:
    """Returns what the pods on each Node request, and the ids of the pods that cannot be read."""
    from provider.fit.pods import PODS, Pod, pod_id

    running = {"fieldSelector": "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"}
    requests: dict[str, Counter[str]] = defaultdict(Counter)
    unreadable = []
    for pod in (record.value for record in source.workload.list(PODS, "", query=running)[0]):
        if isinstance(pod, Pod):
            requests[pod.spec.node_name].update(pod.spec.requests())
        else:
            unreadable.append(pod_id(pod))
    return requests, unreadable


def _print_cheaper_types(groups: list["NodeGroup"], names: dict[str, str]) -> None:
    users = defaultdict(list)
    for group in (each for each in groups if not each.state.overrides.vacate):
        blueprint = group.state.blueprint
        catalogue, labels = blueprint.cloud.catalogue, blueprint.launch.hardware.labels
        if catalogue and INSTANCE_TYPE in labels and not accelerators(group.template.capacity):
            users[catalogue, catalogue.spelling(labels[INSTANCE_TYPE].value)].append(names[group.id])
    rows = []
    for (catalogue, name), of_type in users.items():
        if (cheaper := catalogue.cheaper(name)) and (found := catalogue.find(cheaper[0])):
            size = f"{found.vcpus} vCPUs, {found.memory_mib / 1024:g} GiB"
            rows.append(f"{listed(of_type)}: {cheaper[0]} ({size}) costs {cheaper[1]:.0%} less than {name}.")
    if not rows:
        return
    text.heading("Cheaper types, by list price")
    for row in rows:
        text.paragraph(row, indent=2, hanging=4)
    text.paragraph(
        "Each has the same architecture, and at least the same vCPUs and memory. Speed, local disks and network "
        "may differ, and your zones may not offer it.",
        indent=2,
    )


def _print_sources(groups: list["NodeGroup"]) -> None:
    from provider.capi.annotations import HOURLY_PRICE
    from provider.predict.prices import SPOT_SHARE

    catalogues = (group.state.blueprint.cloud.catalogue for group in groups if _kind(group) == "list")
    regions = listed(sorted({each.prices.region for each in catalogues if each and each.prices}) or [""])
    used = set(map(_kind, groups))
    text.heading("Sources")
    for kind, meaning in _PRICE_SOURCES.items():
        if kind in used:
            sentence = meaning.format(regions=regions, discount=1 - SPOT_SHARE, annotation=HOURLY_PRICE)
            text.paragraph(f"{kind}: {sentence}", indent=2, hanging=4)
    text.paragraph(
        "These are list prices for the machines alone, and not a bill. They leave out your discounts, disks, traffic, "
        "licences and the control plane. `capi-provider explain GROUP` gives the region and date of a price.",
        indent=2,
    )


def _note_omissions(snapshot: "Snapshot") -> None:
    text.notes(snapshot.notes)
    if snapshot.fleet.left_out:
        names = listed(text.short_names(snapshot.fleet.left_out))
        text.note(f"note: not counted, since they are not node groups: {names}; `capi-provider groups` says why")
    if snapshot.without_class:
        text.note(f"note: some groups may be missing. {CLASS_HINT}")
    if snapshot.uncertain:
        names = listed(text.short_names(snapshot.uncertain))
        text.note(f"note: some values of {names} are uncertain; `capi-provider check` says why")
