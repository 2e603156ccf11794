"""Every public Python name that was released stays where it was, and takes the calls that it took."""

import importlib
import inspect
from operator import attrgetter
from pathlib import Path

import pytest

RELEASES = sorted(Path(__file__).with_name("released").glob("*.txt"))


def complaint(module, entry):
    name, bracket, listed = entry.removesuffix(")").partition("(")
    try:
        found = attrgetter(name)(module)
        if bracket:
            signature, parameters = inspect.signature(found), listed.split(",") if listed else []
            for given in (parameters, [each for each in parameters if not each.endswith("=")]):
                positional = [each.rstrip("=") for each in given if not each.startswith("*")]
                keywords = [each.strip("*=") for each in given if each.startswith("*")]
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
