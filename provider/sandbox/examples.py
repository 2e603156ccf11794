"""The example manifests, wherever the package is installed."""

from pathlib import Path

import yaml

from provider.sandbox.api import Json

_PACKAGE = Path(__file__).parents[1]


def load(name: str) -> list[Json]:
    # A wheel has them inside the package; a checkout, beside it.
    folder = _PACKAGE / "examples" if (_PACKAGE / "examples").is_dir() else _PACKAGE.parent / "examples"
    return [manifest for manifest in yaml.safe_load_all((folder / name).read_text()) if manifest]
