"""Pauses between retries."""

import random


class Backoff:
    def __init__(self, first: float, longest: float) -> None:
        self._first = first
        self._longest = longest
        self._next = first

    def pause(self) -> float:
        """Seconds to wait: doubling, and jittered so that replicas do not retry in step."""
        pause = self._next * random.uniform(0.5, 1)
        self._next = min(self._next * 2, self._longest)
        return pause

    def reset(self) -> None:
        self._next = self._first
