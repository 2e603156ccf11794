"""A real etcd and kube-apiserver on loopback, with no controller manager, scheduler or kubelet."""

import json
import secrets
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from provider.sandbox import binaries, certificates
from provider.sandbox.api import Api, ApiError
from provider.sandbox.process import LOOPBACK, Process, free_port

ADMIN = "admin"
PROVIDER = "capi-provider"
AUTOSCALER = "cluster-autoscaler"

_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    # One line per request, written before it is served.
    "omitStages": ["ResponseStarted", "ResponseComplete", "Panic"],
    "rules": [{"level": "None", "users": [ADMIN, "system:apiserver"]}, {"level": "Metadata"}],
}


class ControlPlane:
    """A context manager; its processes and its folder are gone afterwards.

    Each of the three users may do anything. They differ so that their requests can be told apart.
    """

    def __init__(self) -> None:
        self.tokens = {user: secrets.token_hex(16) for user in (ADMIN, PROVIDER, AUTOSCALER)}
        self._port = free_port()
        self.url = f"https://{LOOPBACK}:{self._port}"

    def __enter__(self) -> Self:
        etcd, apiserver = binaries.control_plane()
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="capi-provider-")))
            self.certificates = certificates.issue(self.folder / "pki")
            self.api = Api(self.url, self.certificates.ca, self.tokens[ADMIN])
            self.etcd_url = etcd_url = f"http://{LOOPBACK}:{free_port()}"
            store = Process("etcd", [etcd, *self._etcd_flags(etcd_url)], self.folder / "etcd.log")
            self._apiserver = Process(
                "kube-apiserver", [apiserver, *self._apiserver_flags(etcd_url)], self.folder / "apiserver.log"
            )
            stack.callback(store.kill)
            stack.callback(self.stop_apiserver)
            store.start()
            store.wait_until(lambda: "ready to serve client requests" in store.output())
            self.start_apiserver()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def start_apiserver(self) -> None:
        self._apiserver.start()
        self._apiserver.wait_until(self._ready)

    def stop_apiserver(self) -> None:
        """Abruptly, as a crash would. The objects stay in etcd."""
        self._apiserver.kill()

    def restart_apiserver(self) -> None:
        self.stop_apiserver()
        self.start_apiserver()

    def kubeconfig(self, user: str = ADMIN, *, token: str | None = None, url: str | None = None) -> Path:
        """Writes a new kubeconfig. Another `url` must serve this control plane's certificate."""
        cluster = {"server": url or self.url, "certificate-authority": str(self.certificates.ca)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token or self.tokens[user]}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": user}}],
        }
        path = self.folder / f"{user}-{secrets.token_hex(3)}.kubeconfig"
        path.write_text(json.dumps(config, indent=2))
        return path

    def requests(self, user: str = PROVIDER) -> list[tuple[str, str]]:
        """The verb and URI of every request so far by a user other than the admin. A watch counts once."""
        *lines, _unfinished = (self.folder / "audit.log").read_text().split("\n")
        events = map(json.loads, lines)
        return [(event["verb"], event["requestURI"]) for event in events if event["user"].get("username") == user]

    def _ready(self) -> bool:
        try:
            self.api.request("GET", "/readyz")
            self.api.request("GET", "/api/v1/namespaces/default")
        except ApiError:
            return False
        return True

    def _etcd_flags(self, url: str) -> list[str]:
        peer = f"http://{LOOPBACK}:{free_port()}"
        return [
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
        ]

    def _apiserver_flags(self, etcd_url: str) -> list[str]:
        tokens, policy = self.folder / "tokens.csv", self.folder / "audit-policy.json"
        tokens.write_text("".join(f"{token},{user},{user},system:masters\n" for user, token in self.tokens.items()))
        policy.write_text(json.dumps(_AUDIT_POLICY))
        (self.folder / "audit.log").touch()
        signing_key = self.certificates.client_key
        return [
            f"--etcd-servers={etcd_url}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={self._port}",
            f"--tls-cert-file={self.certificates.server_cert}",
            f"--tls-private-key-file={self.certificates.server_key}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            f"--service-account-issuer={self.url}",
            f"--service-account-key-file={signing_key}",
            f"--service-account-signing-key-file={signing_key}",
            "--service-cluster-ip-range=10.96.0.0/24",
            # The default reconciler refuses a loopback address.
            "--endpoint-reconciler-type=none",
            # These two plugins wait for work that only the controller manager does.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            # This etcd is too old for streaming lists; a watch with no resourceVersion would fail.
            "--feature-gates=WatchList=false",
            f"--audit-policy-file={policy}",
            f"--audit-log-path={self.folder / 'audit.log'}",
        ]
