import pytest
import yaml

from tests.support.commands import run_on


@pytest.fixture
def diff(tmp_path):
    def between(old, new, *flags):
        (tmp_path / "old.yaml").write_text(yaml.safe_dump_all(old))
        return run_on(new, "diff", "--base", tmp_path / "old.yaml", *flags)

    return between
