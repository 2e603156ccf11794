"""The benchmark works. Its figures are not judged here."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from benchmarks import report
from tests.support.commands import ROOT


@pytest.mark.api_server
def test_a_tiny_run_measures_everything(tmp_path):
    arguments = ["--groups=2", "--loops=1", "--soak=3", "--neighbours=15", f"--json={tmp_path / 'figures.json'}"]
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks", *arguments], cwd=ROOT, capture_output=True, text=True, check=False
    )

    assert done.returncode == 0, done.stderr
    (figures,) = json.loads((tmp_path / "figures.json").read_text())
    assert (figures["nodes"], figures["api_requests"]) == (20, 0)
    assert min(figures[key] for key in ("loop_s", "floor_s", "start_s", "ten_deletes_s", "soak_end_mib")) > 0
    assert min(figures[key] for key in ("ready_s", "help_s", "check_s", "tls_mib", "crowded_mib")) > 0
    assert figures["plain_mib"] < figures["searched_mib"] < figures["aws_mib"]
    assert "against the floor" in done.stdout


def test_the_chart_has_a_line_for_each_server():
    results = [
        {"nodes": nodes, "real_loop_s": nodes / 9, "real_floor_s": nodes / 10, "real_in_tree_s": nodes / 5}
        for nodes in (20, 100)
    ]

    assert len(ElementTree.fromstring(report.chart(results)).findall("{*}polyline")) == 3
