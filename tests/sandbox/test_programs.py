"""Finding programs, and the environment that they run in."""

import os
import sys

import pytest
import rattler
from rattler.exceptions import SolverError

from provider.model.errors import ProviderError
from provider.sandbox import binaries
from provider.sandbox.process import Process, isolated_environment


@pytest.fixture
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_supplied_programs_are_used_and_a_missing_one_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    (tmp_path / "etcd").touch(0o755)
    with pytest.raises(ProviderError, match="no executable kube-apiserver"):
        binaries.control_plane()
    (tmp_path / "kube-apiserver").touch(0o755)
    assert binaries.control_plane() == (tmp_path / "etcd", tmp_path / "kube-apiserver")


def test_without_the_extra_it_names_both_ways_out(monkeypatch, empty_cache):
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(ProviderError, match=r"capi-provider\[demo\].*KUBEBUILDER_ASSETS"):
        binaries.control_plane()


def test_a_platform_without_a_build_is_told_how_to_supply_one(monkeypatch, empty_cache):
    async def solve(*_, **__):
        raise SolverError("no candidates")

    monkeypatch.setattr(rattler, "solve", solve)
    with pytest.raises(ProviderError, match=r"has no build of etcd.*KUBEBUILDER_ASSETS"):
        binaries.control_plane()


def test_a_broken_download_is_begun_again_and_a_whole_one_is_kept(monkeypatch, empty_cache):
    contents = ["half", "whole"]

    async def solve(*_, **__):
        return []

    async def install(_records, prefix, **_):
        (prefix / "bin").mkdir(parents=True)
        (prefix / "bin" / "tool").write_text(contents.pop(0))
        if contents:
            raise RuntimeError("connection reset")

    monkeypatch.setattr(rattler, "solve", solve)
    monkeypatch.setattr(rattler, "install", install)
    with pytest.raises(ProviderError, match="connection reset"):
        binaries.program("tool", "tools", "1.0")
    assert [binaries.program("tool", "tools", "1.0").read_text() for _ in range(2)] == ["whole", "whole"]
    with pytest.raises(ProviderError, match="has no program other"):
        binaries.program("other", "tools", "1.0")


def test_children_inherit_no_access_to_a_cloud_or_cluster(monkeypatch):
    inherited = ("AWS_PROFILE", "AWS_ACCESS_KEY_ID", "CAPI_GROUP", "KUBERNETES_SERVICE_HOST", "KUBECONFIG")
    for name in inherited:
        monkeypatch.setenv(name, "inherited")
    environment = isolated_environment()
    assert "inherited" not in {environment.get(name) for name in inherited}
    assert environment["AWS_EC2_METADATA_DISABLED"] == "true"
    assert environment["AWS_SHARED_CREDENTIALS_FILE"] == environment["KUBECONFIG"] == os.devnull


def test_credentials_need_an_endpoint_on_loopback():
    with pytest.raises(ProviderError, match="AWS_ENDPOINT_URL"):
        isolated_environment({"AWS_ACCESS_KEY_ID": "dummy"})
    given = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_ENDPOINT_URL": "http://127.0.0.1:1"}
    assert isolated_environment(given).items() >= given.items()


def test_a_program_that_exits_early_is_quoted(tmp_path):
    process = Process("child", [sys.executable, "-c", "raise SystemExit('no such flag')"], tmp_path / "log")
    process.start()
    with pytest.raises(ProviderError, match=r"child exited with 1.*no such flag"):
        process.wait_until(lambda: False)
