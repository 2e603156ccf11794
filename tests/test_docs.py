"""The manual says what the product does."""

import re
import shlex
import subprocess

import pytest

from provider.cli.main import commands
from provider.cli.serve import serve
from provider.model.findings import Code
from tests.support.commands import ROOT, run

MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PAGES = [*MANUAL, *sorted((ROOT / "examples").rglob("*.md"))]


def blocks(language, pages=MANUAL):
    pattern = rf"^ *```{language}\n(.*?)^ *```"
    return [block for page in pages for block in re.findall(pattern, page.read_text(), re.DOTALL | re.MULTILINE)]


def stages(line):
    """The words of each command in a pipeline."""
    return [shlex.split(stage, comments=True) for stage in line.split(" | ")]


def shell_commands(pages):
    """The words of each `capi-provider` command that is shown without its output."""
    lines = [line for block in blocks("sh", pages) for line in block.replace("\\\n", " ").splitlines()]
    lines += re.findall(r"^[ -]*(?:run: )?(capi-provider .*)", "".join(blocks("yaml", pages)), re.MULTILINE)
    return [words for line in lines for words in stages(line) if words[:1] == ["capi-provider"]]


TRANSCRIPTS = [tuple(block.removeprefix("$ ").split("\n", 1)) for block in blocks("console")]


@pytest.mark.parametrize(("command", "output"), TRANSCRIPTS, ids=[command for command, _ in TRANSCRIPTS])
def test_a_transcript_is_what_the_command_prints(monkeypatch, command, output):
    monkeypatch.chdir(ROOT)
    printed = ""
    for program, *arguments in stages(command):
        if program == "capi-provider":
            # A variable that Python reads at its start gets a fresh interpreter, where a missing lazy import shows.
            printed = run(*arguments, stdin=printed.encode(), COLUMNS="80", PYTHONHASHSEED="7").out
        else:
            printed = subprocess.run([program, *arguments], input=printed, capture_output=True, text=True).stdout

    assert output
    assert printed == output


def test_every_command_on_the_examples_is_shown_with_its_output():
    assert [words for words in shell_commands(MANUAL) if any("examples/" in word for word in words)] == []


def test_every_command_that_is_shown_has_those_flags():
    def is_known(name, *arguments):
        command = commands.commands.get(name)
        flags = {word.partition("=")[0] for word in arguments if re.match(r"-+\w", word)}
        return command and flags <= {flag for option in command.params for flag in option.opts}

    shown = shell_commands(PAGES)
    assert shown
    assert [words for words in shown if not is_known(*words[1:])] == []


def test_the_reference_lists_every_finding_and_flag():
    leads = re.findall(r"^- (`.*?`): ", (ROOT / "docs/reference/findings.md").read_text(), re.MULTILINE)
    assert sorted(re.findall(r"`([a-z-]+)`", " ".join(leads))) == sorted(Code)

    text = (ROOT / "docs/reference/server.md").read_text()
    assert [option.opts for option in serve.params if f"`{option.opts[0]}`" not in text] == []


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links(page):
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def exists(target, anchor):
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    assert [link for link in links(page) if not exists(*link)] == []


def test_the_readme_links_to_every_page():
    readme, *others = MANUAL
    assert set(others) - {target for target, _ in links(readme)} == set()


def test_the_pages_that_the_code_and_the_chart_name_exist():
    files = [*ROOT.glob("provider/**/*.py"), *ROOT.glob("benchmarks/*.py"), *ROOT.glob("deploy/**/*.*")]
    named = {path for file in files for path in re.findall(r"(?<![\w/])docs/[\w/-]+\.md", file.read_text())}
    assert named
    assert [path for path in named if not (ROOT / path).exists()] == []
