"""Every public Python name that was released stays where it was, and takes the calls that it took."""

import ast
import importlib
import inspect
import re
from operator import attrgetter
from pathlib import Path

import pytest

from provider.moved import MOVED
from tests.support.commands import ROOT

RELEASES = sorted(Path(__file__).with_name("released").glob("*.txt"))


def renamed_arguments(found):
    found = getattr(found, "struct", found)
    module, name = getattr(found, "__module__", ""), getattr(found, "__qualname__", "")
    prefix = f"{module.removeprefix('provider.')}:{name}("
    return {key.removeprefix(prefix)[:-1]: new for key, new in MOVED.items() if key.startswith(prefix)}


def complaint(module, entry):
    name, bracket, listed = entry.removesuffix(")").partition("(")
    try:
        found = attrgetter(name)(module)
        if bracket:
            signature, parameters = (
                inspect.signature(getattr(found, "struct", found)),
                listed.split(",") if listed else [],
            )
            renamed = renamed_arguments(found)
            for given in (parameters, [each for each in parameters if not each.endswith("=")]):
                names = {each: renamed.get(each.strip("*="), each.strip("*=")) for each in given}
                positional = [names[each] for each in given if not each.startswith("*")]
                keywords = [names[each] for each in given if each.startswith("*")]
                bound = signature.bind(*positional, **{each: each for each in keywords})
                named = ((key, was) for key, was in bound.arguments.items() if was not in ("_", "self"))
                if moved := [key for key, was in named if isinstance(was, str) and key != was]:
                    return f"{entry}: {moved} stand in the place of others"
    except (AttributeError, TypeError) as failure:
        return f"{entry}: {failure}"
    return None


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_released_names_keep_their_place_and_arguments(release):
    rows = map(str.split, release.read_text().splitlines()[1:])
    lines = ((importlib.import_module(module), entries) for module, *entries in rows)

    assert [(m.__name__, found) for m, entries in lines for entry in entries if (found := complaint(m, entry))] == []


def test_renamed_arguments_and_fields_work_under_their_old_names():
    group, survey, refusals = (
        importlib.import_module(f"provider.fleet.{name}") for name in ("group", "survey", "refusals")
    )
    fields = "group cluster bounds overrides blueprint set_names hold shrinks_by_mark domain_labels waiting findings"
    overrides = importlib.import_module("provider.capi.annotations").Overrides()
    state = survey.Survey(
        **dict.fromkeys(fields.split()) | {"overrides": overrides}, members=[], target=2, witnesses="seen"
    )

    assert isinstance(state, survey.Survey)
    assert state.witnesses == state.observed_nodes == "seen"
    assert group.promised_addresses(survey=state) == 2 * overrides.addresses_per_node
    assert group.Neighbours(witness="node", promised_addresses=0).witness == "node"
    assert refusals.Refusals(surveys=[], now=0).last == {}
    assert not hasattr(group, "never_released")


def test_the_project_imports_no_old_name():
    imported = {
        (file.name, f"{node.module.removeprefix('provider.')}{suffix}")
        for folder in ("provider", "tests", "benchmarks")
        for file in (ROOT / folder).rglob("*.py")
        for statement in re.findall(r"^ *(from provider\.\S+ import (?:\([^)]*\)|.*))", file.read_text(), re.MULTILINE)
        for node in ast.parse(statement).body
        for alias in node.names
        for suffix in (f":{alias.name}", f".{alias.name}", "")
    }
    packages = {key for key in MOVED if (ROOT / "provider" / key.replace(".", "/")).is_dir()}

    assert ("main.py", "cli.check:check") in imported
    assert sorted(each for each in imported if each[1] in MOVED.keys() - packages) == []
