"""How long the caller is still waiting."""

import time
from collections.abc import Callable

from provider.model.errors import DeadlineError

LONGEST_SECONDS = 30.0


class Deadline:
    def __init__(self, seconds: float | None = None, is_waiting: Callable[[], bool] = lambda: True) -> None:
        self.at = time.monotonic() + (LONGEST_SECONDS if seconds is None else min(seconds, LONGEST_SECONDS))
        self._is_waiting = is_waiting

    @property
    def passed(self) -> bool:
        return time.monotonic() >= self.at or not self._is_waiting()

    def remaining(self) -> float:
        """The seconds that are left. Raises DeadlineError once there are none, so that no new request starts."""
        if self.passed:
            raise DeadlineError("the caller stopped waiting, so nothing more was begun")
        return max(self.at - time.monotonic(), 0.001)
