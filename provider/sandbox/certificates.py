"""Throw-away certificates for loopback."""

from dataclasses import dataclass
from pathlib import Path

from provider.model.errors import ProviderError
from provider.sandbox.process import LOOPBACK


@dataclass(frozen=True)
class Certificates:
    """PEM files: an authority, and a server and a client that it signed."""

    ca: Path
    server_cert: Path
    server_key: Path
    client_cert: Path
    client_key: Path


def issue(folder: Path) -> Certificates:
    """Writes a new authority and its certificates into `folder`, over any that are there."""
    try:
        import trustme
    except ImportError as error:
        raise ProviderError("The sandbox needs the demo extra: pip install 'capi-provider[demo]'.") from error

    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    files = Certificates(
        *(folder / name for name in ("ca.crt", "server.crt", "server.key", "client.crt", "client.key"))
    )
    authority = trustme.CA()
    authority.cert_pem.write_to_path(files.ca)
    for names, cert, key in (
        ((LOOPBACK, "localhost"), files.server_cert, files.server_key),
        (("cluster-autoscaler",), files.client_cert, files.client_key),
    ):
        leaf = authority.issue_cert(*names)
        leaf.cert_chain_pems[0].write_to_path(cert)
        leaf.private_key_pem.write_to_path(key)
    return files
