"""Finds the programs that the sandbox runs, downloading them from conda-forge when needed."""

import asyncio
import fcntl
import os
import platform
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from provider.model.errors import ProviderError

CONTROL_PLANE = {"etcd": "3.4.16", "kubernetes-server": "1.34.3"}
_SUPPLY = "set KUBEBUILDER_ASSETS to a folder that holds etcd and kube-apiserver (setup-envtest makes one)"


def control_plane() -> tuple[Path, Path]:
    """The paths of etcd and kube-apiserver."""
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        folder = Path(assets).absolute()
        for name in ("etcd", "kube-apiserver"):
            if not os.access(folder / name, os.X_OK):
                raise ProviderError(f"There is no executable {name} in {folder}: {_SUPPLY}, or unset it.")
    else:
        folder = _install(CONTROL_PLANE, _SUPPLY)
    return folder / "etcd", folder / "kube-apiserver"


def program(name: str, package: str, version: str) -> Path:
    """The path of one program of a pinned conda-forge package."""
    path = _install({package: version}, f"run {name} {version} yourself") / name
    if not path.exists():
        raise ProviderError(f"The conda-forge package {package} {version} has no program {name}.")
    return path


def _install(pins: Mapping[str, str], otherwise: str) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "capi-provider"
    name = "_".join(f"{package}-{version}" for package, version in pins.items())
    prefix = cache / f"{name}_{sys.platform}-{platform.machine()}"
    # Written last, so that an interrupted download is begun again.
    complete = prefix / ".complete"
    if not complete.exists():
        try:
            cache.mkdir(parents=True, exist_ok=True)
            with (cache / ".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not complete.exists():
                    shutil.rmtree(prefix, ignore_errors=True)
                    asyncio.run(_download(pins, prefix, cache, otherwise))
                    complete.touch()
        except OSError as error:
            raise ProviderError(f"Cannot write to {cache} ({error}): set XDG_CACHE_HOME.") from error
    return prefix / "bin"


async def _download(pins: Mapping[str, str], prefix: Path, cache: Path, otherwise: str) -> None:
    wanted = " and ".join(f"{package} {version}" for package, version in pins.items())
    try:
        import rattler
        from rattler.exceptions import SolverError
    except ImportError as error:
        raise ProviderError(
            f"Downloading {wanted} needs the demo extra: pip install 'capi-provider[demo]', or {otherwise}."
        ) from error

    sys.stderr.write(f"Downloading {wanted} from conda-forge into {cache} (first run only)\n")
    try:
        records = await rattler.solve(
            ["conda-forge"],
            [f"{package}=={version}" for package, version in pins.items()],
            gateway=rattler.Gateway(cache_dir=cache / "index", show_progress=True),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=True)
    except SolverError as error:
        system = f"{platform.system()} {platform.machine()}"
        raise ProviderError(f"conda-forge has no build of {wanted} for {system}: {otherwise}.") from error
    except Exception as error:  # rattler's errors share no base class
        cause = " ".join(str(error).split())
        raise ProviderError(f"Cannot download {wanted} ({cause}): try again, or {otherwise}.") from error
