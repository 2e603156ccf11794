"""The autoscaler's own account of its groups, from its status ConfigMap."""

import re
from datetime import datetime
from typing import NamedTuple

import msgspec

from provider.kube.objects import Fields, Kind, Metadata, plain_kind
from provider.kube.yaml_documents import load_documents
from provider.model.errors import InputError

STATUS_NAME = "cluster-autoscaler-status"
_STALE_SECONDS = 600
# Up to 1.29 the status is text, not YAML.
_TEXT_GROUP = re.compile(r"^ +Name: +(\S+)\n +Health: +(\w+)(?:.*\n){1,9}? +ScaleUp: +(\w+)", re.MULTILINE)
_TEXT_CLUSTER = re.compile(r"Cluster-autoscaler status at (.*):\n(?:Cluster-wide:\n +Health: +(\w+))?")


class _Data(Fields, frozen=True):
    status: str = ""


class StatusMap(Fields, frozen=True):
    metadata: Metadata
    data: _Data = _Data()


STATUS_MAPS: Kind[StatusMap] = plain_kind("", "ConfigMap", StatusMap)


class _Backoff(Fields, frozen=True):
    error_code: str = ""
    error_message: str = ""


class _Condition(Fields, frozen=True):
    status: str = ""
    backoff_info: _Backoff = _Backoff()
    last_transition_time: str | None = None


class GroupStatus(Fields, frozen=True):
    name: str = ""
    health: _Condition = _Condition()
    scale_up: _Condition = _Condition()

    @property
    def unhealthy(self) -> bool:
        return "Unhealthy" in (self.health.status, self.scale_up.status)


class _Document(Fields, frozen=True):
    time: str = ""
    cluster_wide: GroupStatus = GroupStatus()
    node_groups: tuple[GroupStatus, ...] = ()


class AutoscalerStatus(NamedTuple):
    time: str
    """As written, without the fraction of a second: `2026-01-02 03:04:05 +0000 UTC`."""
    cluster: GroupStatus
    groups: dict[str, GroupStatus]

    def is_stale(self, now: float) -> bool:
        """Whether the autoscaler seems to have stopped, since a running one writes the status in every loop."""
        try:
            written = datetime.strptime(self.time.rpartition(" ")[0], "%Y-%m-%d %H:%M:%S %z")
        except ValueError:
            return False
        return now - written.timestamp() > _STALE_SECONDS


def parse_status(config_map: StatusMap) -> AutoscalerStatus:
    """Raises InputError if the status is in neither the text format nor the YAML format."""
    text, origin = config_map.data.status, f"ConfigMap {config_map.metadata.namespace}/{config_map.metadata.name}"
    if header := _TEXT_CLUSTER.match(text):
        groups = (GroupStatus(name, *map(_Condition, states)) for name, *states in _TEXT_GROUP.findall(text))
        document = _Document(header[1], GroupStatus(health=_Condition(header[2] or "")), tuple(groups))
    else:
        try:
            (document,) = msgspec.convert(load_documents(text, origin), tuple[_Document])
        except msgspec.ValidationError as failure:
            raise InputError(f"{origin} holds no status that is understood ({failure})") from None
    by_id = {group.name: group for group in document.node_groups}
    return AutoscalerStatus(re.sub(r"\.\d+", "", document.time), document.cluster_wide, by_id)
