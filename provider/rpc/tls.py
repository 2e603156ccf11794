"""The server's certificate and the clients' CA, read again for each new connection."""

import re
import threading
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import grpc
import structlog

from provider.model.errors import InputError

if TYPE_CHECKING:  # a server without TLS never loads it
    from cryptography import x509

log = structlog.get_logger()

_UNFINISHED_BLOCK = re.compile(rb"^-", re.MULTILINE)
_END_LINE = re.compile(rb"^-----END [A-Z0-9 ]+-----", re.MULTILINE)


class _Material(NamedTuple):
    certificate: bytes
    key: bytes
    client_ca: bytes


class Certificates:
    def __init__(self, certificate: Path, key: Path, client_ca: Path) -> None:
        self._paths = (certificate, key, client_ca)
        self._lock = threading.Lock()
        self._material = self._served = self._read()
        self._expiries = self._check(self._material)
        self._problem = ""

    def server_credentials(self) -> grpc.ServerCredentials:
        return grpc.dynamic_ssl_server_credentials(
            _configuration(self._material),
            self._changed_configuration,  # type: ignore[arg-type]  # None means unchanged
            require_client_authentication=True,
        )

    def expiries(self) -> dict[str, float]:
        """When each certificate in use expires, in seconds since 1970."""
        self._reload()
        return self._expiries

    def _changed_configuration(self) -> grpc.ServerCertificateConfiguration | None:
        material = self._reload()
        if material is self._served:
            return None
        self._served = material
        return _configuration(material)

    def _reload(self) -> _Material:
        """Files that are half written, or that do not belong together yet, leave the old ones in use."""
        with self._lock:
            try:
                material = self._read()
                if material != self._material:
                    self._expiries, self._material = self._check(material), material
                    log.info("certificates reloaded")
                self._problem = ""
            except InputError as failure:
                if self._problem != str(failure):
                    log.warning("keeping the old certificates", reason=str(failure))
                self._problem = str(failure)
            return self._material

    def _read(self) -> _Material:
        try:
            return _Material(*(path.read_bytes() for path in self._paths))
        except OSError as failure:
            raise InputError(f"cannot read {failure.filename}: {failure.strerror}") from None

    def _check(self, material: _Material) -> dict[str, float]:
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives.serialization import load_pem_private_key

        certificate_path, key_path, ca_path = self._paths
        leaf = _certificates(material.certificate, certificate_path)[0]
        authorities = _certificates(material.client_ca, ca_path)
        try:
            key = load_pem_private_key(material.key, password=None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise InputError(f"{key_path} is not a whole, unencrypted PEM private key") from None
        if key.public_key() != leaf.public_key():
            raise InputError(f"{key_path} is not the key of {certificate_path}")
        return {
            "server": leaf.not_valid_after_utc.timestamp(),
            # During a rotation the bundle also holds the old CA, whose expiry does not matter.
            "client-ca": max(authority.not_valid_after_utc.timestamp() for authority in authorities),
        }


def _certificates(pem: bytes, path: Path) -> "list[x509.Certificate]":
    from cryptography import x509

    try:
        certificates = x509.load_pem_x509_certificates(pem)
    except ValueError:
        certificates = []
    # The parser skips a last block that is cut short, even within its first line.
    if not certificates or _UNFINISHED_BLOCK.search(_END_LINE.split(pem)[-1]):
        raise InputError(f"{path} is not a whole PEM certificate file")
    return certificates


def _configuration(material: _Material) -> grpc.ServerCertificateConfiguration:
    return grpc.ssl_server_certificate_configuration([(material.key, material.certificate)], material.client_ca)
