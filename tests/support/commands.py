"""Runs `capi-provider` as a user would."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import yaml

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def documents(self):
        return list(yaml.safe_load_all(self.out))

    @property
    def words(self) -> str:
        """Both streams, with line breaks and padding folded away."""
        return " ".join((self.out + self.err).split())


def run(*arguments, stdin: bytes = b"", **env: str) -> Result:
    """Fails on a traceback, which no input may cause."""
    command = [sys.executable, "-m", "provider", *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, env=os.environ | env, timeout=120, check=False)
    result = Result(done.returncode, done.stdout.decode(), done.stderr.decode())
    assert "Traceback" not in result.err, result.err
    return result


def run_on(manifests, *arguments, **env: str) -> Result:
    return run(*arguments, "-f", "-", stdin=yaml.safe_dump_all(manifests).encode(), **env)
