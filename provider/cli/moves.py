"""How `groups`, `cost` and `why --node` show moves, and why a Node is not moved."""

import time
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from provider.capi.nodes import NODES
from provider.cli import text
from provider.fleet.fleet import Fleet
from provider.kube.manifests import Manifests
from provider.model.errors import ProviderError
from provider.model.words import listed
from provider.sources.snapshot import LiveSource, Snapshot

if TYPE_CHECKING:
    from provider.drain.workloads import Workloads


def explain_moves(snapshot: Snapshot, workloads: "Workloads | None" = None) -> dict[str, str]:
    """A sentence for each Node whose group asks for moves. It reads the pods only if some Node could move."""
    fleet = snapshot.fleet
    if not (fleet.moves or any(group.asks_for_moves for group in fleet.groups.values())):
        return {}
    from provider.replace.candidates import find_candidates
    from provider.replace.plan import explain_nodes

    now = time.time()
    if workloads is None and find_candidates(fleet, snapshot.settings, now).nodes:
        workloads = _read_workloads(snapshot)
    return explain_nodes(fleet, workloads, snapshot.settings, now)


def print_moves(snapshot: Snapshot) -> None:
    """The Nodes of one group that share a sentence are shown together."""
    fleet, sentences = snapshot.fleet, explain_moves(snapshot)
    given_up = [each for each in fleet.moves if each.ending]
    if not (sentences or given_up):
        return
    short = text.short_names_by_id(fleet.groups)
    text.heading("Moves")
    for group_id, nodes in _by_group(fleet, sentences).items():
        alike: dict[str, list[str]] = defaultdict(list)
        for node, sentence in nodes.items():
            alike[sentence].append(node)
        for sentence, names in alike.items():
            text.paragraph(text.printable(f"{short[group_id]}: {listed(names)}: {sentence}"), 2, 4)
    for each in given_up:
        source = short.get(each.move.source, each.move.source)
        text.paragraph(text.printable(f"{source}: {each.move.node}: given up: {each.detail}"), 2, 4)


def moves_as_json(snapshot: Snapshot) -> dict[str, dict[str, Any]]:
    """The "moves" key of each group's row, by group id. A group that asks for no move is absent."""
    moving = {each.move.node for each in snapshot.fleet.moves if each.is_under_way}
    return {
        group_id: {
            "moves": [{"node": n, "underWay": n in moving, "message": sentence} for n, sentence in nodes.items()]
        }
        for group_id, nodes in _by_group(snapshot.fleet, explain_moves(snapshot)).items()
    }


def _by_group(fleet: Fleet, sentences: dict[str, str]) -> dict[str, dict[str, str]]:
    """The Node of a move that is under way may be gone already, so the move itself tells that Node's group."""
    sources = {each.move.node: each.move.source for each in fleet.moves if each.is_under_way}
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for node in sorted(sentences):
        if group_id := sources.get(node) or fleet.group_id_for_node("", node):
            groups[group_id][node] = sentences[node]
    return dict(sorted(groups.items()))


def _read_workloads(snapshot: Snapshot) -> "Workloads | None":
    from provider.sources.nodes import nodes_in_cluster, nodes_in_files
    from provider.sources.pods import PartialSource

    try:
        if isinstance(snapshot.source, LiveSource):
            source = PartialSource(snapshot.source)
            source.records(NODES, "")  # fills `source.nodes`
            return nodes_in_cluster(source, snapshot.fleet, ()).workloads
        if isinstance(snapshot.source, Manifests):
            workloads = nodes_in_files(snapshot.source, snapshot.fleet, ()).workloads
            return workloads if workloads.pods else None
    except ProviderError as failure:
        text.note(f"note: the pods that a move depends on were not read: {text.printable(str(failure))}")
    return None
