import json

import pytest

from provider.kube import credentials
from provider.sandbox.certificates import issue
from tests.kube.mocks import ApiHandler, listening


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return issue(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def server(files, monkeypatch):
    monkeypatch.setattr(credentials, "_RETRY_SECONDS", 0)
    with listening(ApiHandler, files) as server:
        yield server


@pytest.fixture
def other_server(files):
    with listening(ApiHandler, files) as server:
        yield server


@pytest.fixture
def plain_server():
    with listening(ApiHandler) as server:
        yield server


@pytest.fixture
def write(server, files, tmp_path):
    """Writes a kubeconfig for `server`, as a Windows editor would save it."""

    def write(user, /, **cluster):
        where = {"server": f"{server.url}/", "certificate-authority": str(files.ca)}
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "unused", "cluster": {"server": "::"}}, {"name": "c", "cluster": where | cluster}],
            "users": [{"name": "u", "user": user}],
        }
        (tmp_path / "config").write_text("\ufeff" + json.dumps(config, indent=1).replace("\n", "\r\n"))
        return str(tmp_path / "config")

    return write
