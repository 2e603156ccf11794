"""References from Cluster API's objects to its providers' objects."""

from typing import NamedTuple

from provider.kube.objects import Fields


class Reference(NamedTuple):
    """Always within the referrer's namespace."""

    group: str
    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"


class ReferenceFields(Fields, frozen=True):
    api_version: str = ""  # v1beta1
    api_group: str = ""  # v1beta2
    kind: str = ""
    name: str = ""

    def resolve(self) -> Reference | None:
        group = self.api_group or self.api_version.partition("/")[0]
        return Reference(group, self.kind, self.name) if self.kind and self.name else None
