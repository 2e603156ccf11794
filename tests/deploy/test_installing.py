"""The package outside the checkout: in the image, from a wheel and from a git URL. Needs a package index."""

import json
import os
import re
import shutil
import stat
import subprocess
import sys
import venv
from importlib.util import cache_from_source
from pathlib import Path

import pytest

from provider.sandbox.client import Client, RpcError
from provider.sandbox.control_plane import PROVIDER
from provider.sandbox.process import LOOPBACK, Process, fetch, free_port
from tests.deploy.chart import ROOT, container, pod_spec, render
from tests.support.builders import ZONES
from tests.support.waiting import eventually

TOOLS = Path(sys.executable).parent
INSTALLERS_NOTES = ("RECORD", "direct_url.json", "uv_build.json", "uv_cache.json")


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(autouse=True)
def _outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(("PYTHON", "VIRTUAL_ENV", "GIT_DIR", "GIT_INDEX"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def source(tmp_path):
    """What a commit of the work tree would hold."""
    folder = tmp_path / "source"
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            copy(ROOT / name, folder / name)
    return folder


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
    else:
        shutil.copy(source, target)


def zones_served_by(command, world, env=None):
    world.create(world.build.aws())
    address, http_address = (f"{LOOPBACK}:{free_port()}" for _ in range(2))
    flags = [f"--kubeconfig={world.plane.kubeconfig(PROVIDER)}", f"--address={address}", "--insecure"]
    process = Process("serve", [*command, *flags, f"--http-address={http_address}"], Path("serve.log"), env)
    world.callback(process.kill)
    process.start()
    process.wait_until(lambda: fetch(f"http://{http_address}/readyz")[0] == 200)
    with Client(address, deadline=60) as client:

        def zones():
            nodes = [client.template_node_info(group.id) for group in client.node_groups()]
            return [node.metadata.labels["topology.kubernetes.io/zone"] for node in nodes]

        found = eventually(zones, ignoring=(RpcError,))
    assert process.terminate() == 0
    return found


def instructions():
    lines = (ROOT / "Dockerfile").read_text().replace("\\\n", " ").splitlines()
    return [line.split(maxsplit=1) for line in lines if line and not line.startswith("#")]


class Replay:
    """Follows the Dockerfile with a folder for each stage's file system, and this Python for the base image."""

    def __init__(self, source, folder):
        self._folder = folder
        self._context = folder / "context"
        # Every stage is built at this one path, since a virtual environment cannot be moved.
        self.root = folder / "stage"
        self.settings = {}
        venv.create(folder / "base", with_pip=True, symlinks=True)
        first, *patterns = (line for line in (source / ".dockerignore").read_text().splitlines() if line[0] != "#")
        assert first == "*"
        for name in (pattern[1:] for pattern in patterns if pattern.startswith("!")):
            copy(source / name, self._context / name)
        for word, arguments in instructions():
            if word in ("USER", "EXPOSE", "ENTRYPOINT", "CMD"):
                self.settings[word] = arguments
            else:
                getattr(self, f"_{word.lower()}")(arguments)

    def _from(self, arguments):
        if self.root.exists():
            self.root.rename(self._folder / f"stage-{self._stage}")
        self.root.mkdir()
        self._stage = arguments.partition(" AS ")[2]
        self._directory = self.root
        self.environment = {"PATH": f"{self._folder}/base/bin:{os.defpath}"}

    def _env(self, arguments):
        for name, _, value in (pair.partition("=") for pair in arguments.split()):
            self.environment[name] = self._rooted(value).replace("$PATH", self.environment["PATH"])

    def _workdir(self, arguments):
        self._directory /= self._rooted(arguments)
        self._directory.mkdir(parents=True)

    def _copy(self, arguments):
        *names, target = arguments.split()
        origin = self._context
        if names[0].startswith("--from="):
            origin = self._folder / f"stage-{names.pop(0).removeprefix('--from=')}"
        for path in (origin / name.lstrip("/") for name in names):
            file_name = path.name if path.is_file() and target.endswith("/") else ""
            copy(path, self._directory / self._rooted(target) / file_name)

    def _run(self, arguments):
        run("sh", "-c", self._rooted(arguments), cwd=self._directory, env=os.environ | self.environment)

    def _rooted(self, text):
        return re.sub(r"(?<!\S)/", f"{self.root}/", text)


def test_hadolint_finds_nothing():
    assert run(TOOLS / "hadolint", "--failure-threshold=style", ROOT / "Dockerfile") == ""


def test_the_dockerfiles_steps_give_a_pinned_compiled_server(source, tmp_path, world):
    image = Replay(source, tmp_path)
    entry_point = json.loads(image.settings["ENTRYPOINT"])
    assert Path(shutil.which(entry_point[0], path=image.environment["PATH"])).is_relative_to(image.root)

    (packages,) = image.root.glob("**/site-packages")
    installed = {path.stem.lower().replace("-", "==").replace("_", "-") for path in packages.glob("*.dist-info")}
    pins = {line.split()[0] for line in (ROOT / "requirements" / "runtime.txt").read_text().splitlines()}
    assert [each.partition("==")[0] for each in installed - pins] == ["capi-provider"]
    # Byte 4 of a bytecode file holds its flags, and 1 means that it is used without a look at its source.
    assert {Path(cache_from_source(path)).read_bytes()[4] for path in packages.rglob("*.py")} == {1}
    assert [path for path in packages.rglob("*") if not path.stat().st_mode & stat.S_IROTH] == []

    command = [*entry_point, *json.loads(image.settings["CMD"])]
    assert zones_served_by(command, world, image.environment) == [ZONES[0]]

    assert [name for name in ("aiohttp", "kubernetes/aio", "botocore/data/s3") if (packages / name).exists()] == []
    clients = "import boto3; [boto3.client(name, 'us-east-1') for name in ('ec2', 'pricing', 'sts')]"
    clients += "; from kubernetes import client, config; client.ApiClient()"  # for a kubeconfig's auth-provider
    run("python", "-c", clients, env=os.environ | image.environment)
    assert "workers-a" in run(
        *entry_point, "groups", "-f", source / "examples/aws.yaml", env=os.environ | image.environment
    )

    manifests = render()
    assert image.settings["USER"] == "{runAsUser}:{runAsGroup}".format_map(pod_spec(manifests)["securityContext"])
    assert image.settings["EXPOSE"].split() == [str(port["containerPort"]) for port in container(manifests)["ports"]]


def wheel(source):
    run(TOOLS / "uv", "build", "--wheel", "--python", sys.executable, "--out-dir=dist", source)
    (built,) = Path("dist").glob("*.whl")
    return built.absolute().as_uri()


def git_url(source):
    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com")
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message=Test")
    return f"git+{source.as_uri()}"


def installed_files(url, folder):
    options = ("-p", sys.executable, "--no-deps", "--target", folder)
    run(TOOLS / "uv", "pip", "install", *options, f"capi-provider @ {url}")
    files = (path for path in folder.rglob("*") if path.is_file() and path.name not in INSTALLERS_NOTES)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def test_a_git_url_installs_the_wheels_files_and_serve_and_demo_run(source, tmp_path, world):
    url = git_url(source)
    from_git = installed_files(url, tmp_path / "from-git")
    assert {"bin/capi-provider", "provider/examples/aws.yaml"} <= from_git.keys()
    assert from_git == installed_files(wheel(source), tmp_path / "from-wheel")

    environment = tmp_path / "environment"
    venv.create(environment, symlinks=True)
    pins = source / "requirements" / "demo.txt"
    run(TOOLS / "uv", "pip", "install", "-p", environment, "-c", pins, f"capi-provider[demo] @ {url}")
    shutil.rmtree(source)

    program = environment / "bin" / "capi-provider"
    assert zones_served_by([program, "serve"], world) == [ZONES[0]]
    (scratch := tmp_path / "scratch").mkdir()
    story = run(program, "demo", env=os.environ | {"TMPDIR": str(scratch)})
    assert re.findall(r"replicas: .* workers-c (\d)", story) == ["1", "0"]
    assert max(map(len, story.splitlines())) <= 80
    assert list(scratch.iterdir()) == []
