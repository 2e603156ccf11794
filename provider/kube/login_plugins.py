"""Credentials that another program issues: a kubeconfig's `exec` and `auth-provider`."""

import base64
import functools
import math
import os
import shutil
import signal
import ssl
import subprocess
import sys
import time
from datetime import datetime
from typing import Any, TextIO

import msgspec

from provider.kube.kubeconfig import Cluster, Context, Exec
from provider.kube.objects import Fields, without_nulls
from provider.kube.yaml_documents import load_documents
from provider.model.errors import FileError, ProviderError

LOGIN_SECONDS = 20.0


class Issued(Fields, frozen=True):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _ExecCredential(Fields, frozen=True):
    status: Issued


def run_exec(plugin: Exec, context: Context, authority: bytes, *, interactive: bool) -> Issued:
    """With `interactive`, a user is watching: the plugin's messages are shown, and it has no time limit."""
    may_ask = interactive and _is_terminal(sys.stdin) and plugin.interactive_mode != "Never"
    spec: dict[str, Any] = {"interactive": may_ask}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(context.cluster, authority)
    request = msgspec.json.encode({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec})
    variables = {each.name: each.value for each in plugin.env} | {"KUBERNETES_EXEC_INFO": request.decode()}
    what = f"the kubeconfig's login plugin {plugin.command}"
    # As for kubectl, a path starts at the kubeconfig, and a bare name is found by our PATH, not by the plugin's own.
    program = str(context.user_folder / plugin.command) if "/" in plugin.command else shutil.which(plugin.command)
    if not program:
        raise ProviderError(f"cannot run {what}: it is not on the PATH. {plugin.install_hint}".strip())
    try:
        with subprocess.Popen(
            [program, *plugin.args],
            env=os.environ | variables,
            stdin=None if may_ask else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if interactive else subprocess.PIPE,
            start_new_session=not interactive,
        ) as process:
            streams = _collect(process, math.inf if interactive else LOGIN_SECONDS)
            if streams is None:
                os.killpg(process.pid, signal.SIGKILL)
                raise ProviderError(f"{what} did not answer in {LOGIN_SECONDS:.0f} s")
    except OSError as failure:
        raise ProviderError(f"cannot run {what}: {failure.strerror}. {plugin.install_hint}".strip()) from None
    output, complaint = streams
    if process.returncode:
        cause = (complaint or b"").decode(errors="replace").strip()[-500:]
        raise ProviderError(f"{what} failed with status {process.returncode}. {cause}".strip())
    try:
        document = next(iter(load_documents(output or b"", "its output")), None)
        issued = msgspec.convert(without_nulls(document), _ExecCredential).status
    except (FileError, msgspec.ValidationError) as failure:
        raise ProviderError(f"{what} did not print an ExecCredential: {failure}") from None
    if not (issued.token or issued.client_key_data):
        raise ProviderError(f"{what} gave neither a token nor a client key")
    return issued


def _cluster_info(cluster: Cluster, authority: bytes) -> dict[str, Any]:
    config = {each.name: each.extension for each in cluster.extensions}.get("client.authentication.k8s.io/exec")
    data = base64.b64encode(authority).decode()
    told = msgspec.structs.replace(cluster, certificate_authority="", certificate_authority_data=data, extensions=())
    return {**msgspec.to_builtins(told), "config": config}


def _collect(process: "subprocess.Popen[bytes]", seconds: float) -> tuple[bytes | None, bytes | None] | None:
    """The plugin's stdout and stderr, or None after `seconds`.

    The end of the streams is not waited for, since an agent that the plugin leaves running keeps them open.
    """
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        has_exited = process.poll() is not None
        try:
            return process.communicate(timeout=0.1)
        except subprocess.TimeoutExpired as so_far:
            if has_exited and (so_far.stdout or process.returncode):
                return so_far.stdout, so_far.stderr
    return None


def at_terminal() -> bool:
    return _is_terminal(sys.stdin) or _is_terminal(sys.stderr)


def _is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def ask_auth_provider(provider: dict[str, Any]) -> Issued:
    """Left to the `kubernetes` package, which renews the token when it has expired."""
    try:
        settings = _configuration(msgspec.json.encode(provider)).auth_settings()
    except Exception as failure:  # the package raises whatever the entry's shape happens to cause
        raise ProviderError(f"the kubeconfig's auth-provider {provider.get('name')} failed: {failure}") from None
    return Issued(token=next((entry["value"].removeprefix("Bearer ") for entry in settings.values()), ""))


@functools.lru_cache(maxsize=4)  # it holds the latest refresh token, which the file does not
def _configuration(provider: bytes) -> Any:
    from kubernetes import client, config

    # Without these defaults the package would need a client secret, and would not verify the identity provider.
    trusted = ssl.get_default_verify_paths()
    defaults = {"client-secret": "", "idp-certificate-authority": trusted.cafile or trusted.openssl_cafile}
    entry = msgspec.json.decode(provider)
    entry["config"] = defaults | entry.get("config", {})
    document = {
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": {}}],
        "users": [{"name": "only", "user": {"auth-provider": entry}}],
    }
    configuration = client.Configuration()
    config.load_kube_config_from_dict(document, "only", configuration, persist_config=False)
    return configuration
