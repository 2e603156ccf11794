import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from provider.sandbox.process import LOOPBACK, Process, fetch

DEMO = [sys.executable, "-m", "provider", "demo"]
pytestmark = pytest.mark.api_server


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The demo's temporary files go here."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setenv("COLUMNS", "200")
    return folder


@pytest.fixture
def kept(scratch, tmp_path):
    demo = Process("the demo", [*DEMO, "--keep"], tmp_path / "output")
    demo.start()
    yield demo
    demo.terminate()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, int(port))) == 0


def check_story(story):
    assert "Simulated" in story
    assert re.search(r"workers-c +0 +0 to 10 +us-east-1c +m7g.xlarge +arm64", story)
    assert re.search(r"failure-domain.beta.kubernetes.io/zone +us-east-1c", story)
    sizes = re.findall(r"replicas: +workers-a (\d) +workers-b (\d) +workers-c (\d)", story)
    assert sizes == [("0", "0", "1"), ("0", "0", "0")]
    assert re.search(r"shop/api: no group would wake *\n +workers-b +nearest: needs 14.5Gi of memory", story)
    assert re.search(r"a month\): stays(?s:.*)pod default/report has the emptyDir \"scratch\"", story)
    assert "volume data-api is in us-east-1b" in story
    assert re.search(r"Event: on-demand m6i.xlarge in us-east-1a was refused", story)
    assert re.search(r"workers-a +0 +0 *\n +workers-b +0 +10 (?s:.*) the pod can run in us-east-1b", story)
    assert re.search(r"NodeGroupGetOptions workers-b +threshold 2(?s:.*)the move is done", story)
    assert max(map(len, story.splitlines())) <= 80


def test_it_tells_its_story_and_with_keep_stays_until_a_signal(kept, scratch):
    """tests/deploy/test_installing.py runs it without --keep."""
    kept.wait_until(lambda: "Ctrl-C" in kept.output(), timeout=400)
    check_story(kept.output().partition("Look around")[0])
    kubeconfig = Path(re.search(r"KUBECONFIG=(\S+)", kept.output())[1])
    ports = re.findall(rf"{LOOPBACK}:(\d+)", kept.output() + kubeconfig.read_text())
    assert list(map(listens, ports)) == [True] * 3
    assert fetch(re.search(r"curl (\S+)", kept.output())[1])[0] == 200

    assert kept.terminate() == 0
    assert not any(map(listens, ports))
    assert list(scratch.iterdir()) == []


def test_ctrl_c_during_start_up_leaves_nothing(kept, scratch):
    kept.wait_until(lambda: "ok etcd" in kept.output(), timeout=400)
    (log,) = scratch.glob("*/apiserver.log")
    port = re.search(rf"Serving securely on {LOOPBACK}:(\d+)", log.read_text())[1]
    os.kill(kept.pid, signal.SIGINT)
    assert kept.wait() == 130
    assert "Traceback" not in kept.output()
    assert not listens(port)
    assert list(scratch.iterdir()) == []


def test_missing_programs_get_one_line(scratch, monkeypatch):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(scratch))
    result = subprocess.run(DEMO, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert "KUBEBUILDER_ASSETS" in line
