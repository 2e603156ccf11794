"""Rancher hears of a new size only through a write to /scale, so one follows each other write of `replicas`."""

import structlog

from provider.kube.errors import ApiError
from provider.model.errors import ProviderError, UnavailableError
from provider.scaling.live import ApiWriter, LiveGroup

log = structlog.get_logger()


class FollowUp:
    """Repeats a size to /scale. Which sizes were repeated is kept only in memory, so a new server does it again."""

    def __init__(self) -> None:
        self._restated: set[tuple[str, int]] = set()

    def restate(self, live: ApiWriter, read: LiveGroup) -> str:
        """Writes once for each generation of a Rancher group. Returns the problem if it must be tried again."""
        group = read.group
        if not group.of_rancher or group.terminating or (group.uid, group.generation) in self._restated:
            return ""
        try:
            live.restate_replicas(read)
        except ProviderError as failure:
            problem = f"Rancher has not heard the size of {group.id}: {failure}"
            if not (isinstance(failure, ApiError) and failure.status == 403):
                return problem
            # Waiting would not bring the permission.
            log.error("Rancher will put the old size back", group=str(group.id), reason=problem)
        self._restated.add((group.uid, group.generation))
        return ""


def check_is_no_echo(read: LiveGroup, tried: set[int]) -> None:
    """Rancher listens in a webhook, so it also hears a write that then conflicts, and sets that size itself.

    `tried` holds the `replicas` of a call's writes that conflicted. To count from one of them would double the change.
    """
    if read.group.of_rancher and read.size.replicas in tried:
        raise UnavailableError(
            f"{read.group.id} has {read.size.replicas} replicas now, which Rancher may have taken from this call. "
            "Read the target size before asking again"
        )
