"""Minimal CRDs for Cluster API and its providers: the real names and subresources, with no schema."""

from collections.abc import Iterable, Mapping

from provider.sandbox.api import Api, Json

GROUP = "cluster.x-k8s.io"
INFRASTRUCTURE = f"infrastructure.{GROUP}"
BOOTSTRAP = f"bootstrap.{GROUP}"
CONTROL_PLANE = f"controlplane.{GROUP}"

_SCALABLE = ("MachineDeployment", "MachineSet", "MachinePool")
_MACHINES = ("Cluster", "Machine", "MachineTemplate")
_CONFIGS = ("Config", "ConfigTemplate")

# Group, version, prefix and suffixes of the kinds. No version means Cluster API's own.
_PROVIDERS = (
    (INFRASTRUCTURE, "v1beta2", "AWS", (*_MACHINES, "ManagedCluster", "MachinePool", "ManagedMachinePool")),
    (CONTROL_PLANE, "v1beta2", "AWS", ("ManagedControlPlane",)),
    (INFRASTRUCTURE, "v1beta1", "Azure", _MACHINES),
    (INFRASTRUCTURE, "v1beta1", "GCP", _MACHINES),
    (INFRASTRUCTURE, "v1beta1", "OpenStack", _MACHINES),
    (CONTROL_PLANE, None, "Kubeadm", ("ControlPlane",)),
    (BOOTSTRAP, None, "Kubeadm", _CONFIGS),
    (BOOTSTRAP, "v1beta2", "EKS", _CONFIGS),
    (BOOTSTRAP, "v1beta2", "Nodeadm", _CONFIGS),
    (BOOTSTRAP, "v1beta1", "RKE2", _CONFIGS),
    (BOOTSTRAP, "v1beta2", "KThrees", _CONFIGS),
)


def definition(kind: str, group: str, version: str, labels: Mapping[str, str] | None = None) -> Json:
    plural = f"{kind.lower()}s"
    subresources: Json = {"status": {}}
    if kind in _SCALABLE:
        subresources["scale"] = {
            "specReplicasPath": ".spec.replicas",
            "statusReplicasPath": ".status.replicas",
            "labelSelectorPath": ".status.selector",
        }
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "labels": dict(labels or {})},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [
                {
                    "name": version,
                    "served": True,
                    "storage": True,
                    "schema": schema,
                    "subresources": subresources,
                }
            ],
        },
    }


def core(version: str = "v1beta2", group: str = GROUP) -> list[Json]:
    return [definition(kind, group, version) for kind in ("Cluster", "Machine", *_SCALABLE)]


def providers(version: str = "v1beta2") -> list[Json]:
    """The providers' kinds. The label says which version of a kind fulfils which Cluster API contract."""
    return [
        definition(
            prefix + suffix,
            group,
            own or version,
            {f"{GROUP}/{'v1beta1' if own else version}": own or version},
        )
        for group, own, prefix, suffixes in _PROVIDERS
        for suffix in suffixes
    ]


def install(api: Api, version: str = "v1beta2", group: str = GROUP) -> None:
    """Installs Cluster API in one version, under `group`, and all the providers."""
    install_definitions(api, core(version, group) + providers(version))


def install_kind(api: Api, kind: str, group: str = INFRASTRUCTURE, version: str = "v1beta1") -> None:
    """Installs one more provider kind."""
    install_definitions(api, [definition(kind, group, version, {f"{GROUP}/v1beta1": version})])


def install_definitions(api: Api, definitions: Iterable[Json]) -> None:
    """Returns once every kind is served."""
    for spec in [api.apply(crd)["spec"] for crd in definitions]:
        api.api_version(f"{spec['names']['kind']}.{spec['group']}")
