"""The docs say what the product does."""

import re
import shlex

import pytest

from provider.cli.serve import serve
from provider.model.findings import Code
from tests.support.commands import ROOT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TRANSCRIPTS = [
    found
    for page in PAGES
    for found in re.findall(r"```console\n\$ capi-provider (.*?)\n(.*?)```", page.read_text(), re.DOTALL)
]


@pytest.mark.parametrize(("command", "output"), TRANSCRIPTS, ids=[command for command, _ in TRANSCRIPTS])
def test_a_transcript_is_what_the_command_prints(monkeypatch, command, output):
    monkeypatch.chdir(ROOT)

    assert run(*shlex.split(command), COLUMNS="80").out == output


def test_the_reference_lists_every_finding_and_flag():
    text = (ROOT / "docs/reference.md").read_text()

    assert set(re.findall(r"^\| `([a-z-]+)` \| (?:error|warning|info) \|", text, re.MULTILINE)) == set(Code)
    assert [option.opts for option in serve.params if f"`{option.opts[0]}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
