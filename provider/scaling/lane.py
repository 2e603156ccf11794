"""A queue in which this server's calls for one group take turns, since writing at once would only cause conflicts."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from provider.scaling.deadline import Deadline
from provider.scaling.reservation import NamedNode


@dataclass
class Deletion:
    nodes: Sequence[NamedNode]
    deadline: Deadline
    decided: bool = False
    error: Exception | None = None


class Lane:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._taken = False
        self._deletions: list[Deletion] = []

    @contextmanager
    def turn(self, deadline: Deadline) -> Iterator[None]:
        self._take(deadline, lambda: False)
        try:
            yield
        finally:
            self._give_back()

    def delete(self, call: Deletion, decide_waiting: Callable[[], None]) -> None:
        """Returns once the call is decided, either by the caller that has the turn, or else by `decide_waiting`."""
        with self._changed:
            self._deletions.append(call)
        if self._take(call.deadline, lambda: call.decided):
            try:
                decide_waiting()
            finally:
                self._give_back()

    def take_deletions(self) -> list[Deletion]:
        with self._changed:
            waiting, self._deletions = self._deletions, []
            return waiting

    def _take(self, deadline: Deadline, needless: Callable[[], bool]) -> bool:
        """Waits for the turn. Returns False if it has become needless, and raises once the deadline has passed."""
        with self._changed:
            while not needless():
                seconds = deadline.remaining()
                if not self._taken:
                    self._taken = True
                    return True
                self._changed.wait(seconds)
            return False

    def _give_back(self) -> None:
        with self._changed:
            self._taken = False
            self._changed.notify_all()
