"""Lists the objects that `drain` needs. Pods are never watched, since there are many and they change all the time."""

from typing import TYPE_CHECKING, Any

from provider.drain.workloads import ALL_PODS, Workloads
from provider.kube.objects import Kind, Record

if TYPE_CHECKING:
    from provider.kube.api import Api

_UNFINISHED = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}


def list_everywhere(api: "Api", kind: Kind[Any]) -> list[Record[Any]]:
    return api.list(kind, "", query=_UNFINISHED if kind.name == ALL_PODS.name else None)[0]


def read_workloads(api: "Api") -> Workloads:
    """A kind that may not be listed is named in the result's `problems`. Raises UnavailableError."""
    return Workloads.from_records(lambda kind: list_everywhere(api, kind))
