"""Holds back a status that nothing waits for, so that the update's next decision can carry it.

A lone update's counts are a moment late. The more updates there are, the longer each waits, since the API server and
`--qps` then have better things to do.
"""

import asyncio

from rollwise.kube.queue import seconds_to_put_off
from rollwise.kube.resources import Key


class StatusDebouncer:
    """The times at which the held-back statuses are due: after 0.25 s for one Rollout, and 5 s for twenty or more."""

    def __init__(self) -> None:
        self._due: dict[Key, float] = {}

    def seconds_left(self, key: Key) -> float:
        """Returns how long the status may still wait.

        The time runs from the first call since `drop`, so that pods which keep changing cannot put it off.
        """
        now = asyncio.get_running_loop().time()
        return max(0, self._due.setdefault(key, now + seconds_to_put_off(len(self._due))) - now)

    def drop(self, key: Key) -> None:
        """Notes that the Rollout has no status that is held back."""
        self._due.pop(key, None)

    def clear(self) -> None:
        """Forgets all Rollouts."""
        self._due.clear()
