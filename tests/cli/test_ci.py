"""`check` as a step of CI."""

import json
import shlex
import shutil

import pytest
import yaml

from provider.capi.annotations import CAPACITY
from tests.support.builders import Builder
from tests.support.commands import EXAMPLES, ROOT, run

CPU = CAPACITY + "cpu"


def line_with(path, words):
    return next(number for number, line in enumerate(path.read_text().splitlines(), 1) if words in line)


@pytest.mark.parametrize("form", ["yaml", "json"])
def test_a_finding_names_the_line_of_its_key(tmp_path, form):
    objects = Builder().aws({"a": {"annotations": {CPU: "x"}, "instance_type": "${TYPE}", "replicas": None}})
    path = tmp_path / f"groups.{form}"
    listed = {"kind": "List", "items": objects}
    path.write_text(json.dumps(listed, indent=1) if form == "json" else yaml.safe_dump_all(objects), newline="\r\n")
    errors = [each for each in run("check", "-f", tmp_path, "-o", "json").json if each["severity"] == "error"]

    assert [(each["file"], each["line"]) for each in errors] == [
        (str(path), line_with(path, words)) for words in (CPU, "${TYPE}")
    ]
    assert f"{path}:{line_with(path, CPU)}\n" in run("check", "-f", path).out


def test_strict_fails_on_a_warning_and_github_gets_it_escaped(tmp_path):
    path = tmp_path / "a,b:c%.yaml"
    path.write_text(yaml.safe_dump_all(Builder().aws({"50%\n::error::x": {"replicas": 7}})))
    lenient, strict = (
        run("check", "-f", path, "-o", "github", *flags, GITHUB_WORKSPACE=str(tmp_path)) for flags in ([], ["--strict"])
    )
    (line,) = [line for line in strict.out.splitlines() if not line.startswith("::notice ")]

    assert (lenient.status, strict.status) == (0, 1)
    assert line.startswith(
        f"::warning file=a%2Cb%3Ac%25.yaml,line={line_with(path, 'replicas: 7')},title=replicas-pinned::"
        "MachineDeployment/default/50%25%0A::error::x: "
    )


def test_the_hook_stops_at_a_helm_template_and_its_advice_works(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES / "gitops", tmp_path, dirs_exist_ok=True)
    (tmp_path / "charts/app/templates").mkdir(parents=True)
    (tmp_path / "charts/app/templates/a.yaml").write_text("kind: Secret\nmetadata:\n  name: {{ .Release.Name }}\n")
    monkeypatch.chdir(tmp_path)
    hook, _ = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    command = shlex.split(hook["entry"])[1:]
    stopped = run(*command, "-o", "github")

    assert (stopped.status, stopped.out.partition(",title")[0]) == (
        2,
        "::error file=charts/app/templates/a.yaml,line=3",
    )
    assert "Helm template" in stopped.err
    assert run(*command, "--strict", "--exclude", stopped.err.split("--exclude")[1].strip()).status == 0
