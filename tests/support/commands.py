"""Runs `capi-provider` as a user would."""

import json
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import yaml

from tests.support import forks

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
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("in", "out", "err")]
        streams[0].write_bytes(stdin)
        child = forks.start(arguments, os.environ | env, *streams)
        try:
            result = Result(child.wait(120), *(stream.read_bytes().decode() for stream in streams[1:]))
        finally:
            child.kill()
    assert "Traceback" not in result.err, result.err
    return result


def run_on(manifests, *arguments, **env: str) -> Result:
    return run(*arguments, "-f", "-", stdin=yaml.safe_dump_all(manifests).encode(), **env)
