"""The committed stubs are what proto/ generates."""

import subprocess
import sys
from pathlib import Path

from tests.support.commands import ROOT


def test_regenerating_changes_nothing(tmp_path):
    venv = Path(sys.prefix)
    subprocess.run(["make", "stubs", f"STUBS={tmp_path}", f"VENV={venv}", "-o", f"{venv}/.dev"], cwd=ROOT, check=True)

    def contents(root):
        return {path.name: path.read_text() for path in (root / "provider/rpc/gen").glob("*_pb2.py*")}

    assert len(contents(tmp_path)) == 4
    assert contents(tmp_path) == contents(ROOT)
