"""One run of a queue's key: its priority, whether it has stalled, and what has happened to its object meanwhile.

A run has stalled when it has waited half a second for anything but the rate limiter, such as a webhook that hangs.
It then no longer takes up a worker, and a request that it can do without may be interrupted.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import IntEnum, auto

from rollwise.kube.errors import Interrupted, Unreachable

STALL_SECONDS = 0.5

_NO_ANSWER = "the API server has not answered in time; an admission webhook may hang"


class Priority(IntEnum):
    """The order in which keys are handed out, from first to last."""

    EMERGENCY = auto()  # An abort, until its traffic is back.
    URGENT = auto()  # Another command of a user.
    CHANGE = auto()  # Any other change, or a timer.
    BACKLOG = auto()  # What was there when the term began.
    RETRY = auto()  # A reconcile or a write that has failed.

    @property
    def is_urgent(self) -> bool:
        """Whether it has a worker of its own, and may go ahead at the rate limiter."""
        return self <= Priority.URGENT


@dataclass(frozen=True, slots=True)
class _Limit:
    """The arguments of a `Work.limited` block, and the timeout that cancels it."""

    timeout: asyncio.Timeout
    seconds: float
    yields_after: float | None


class Work:
    """One run of a key. Its clock times the present request, and restarts after each wait for the rate limiter."""

    def __init__(self, priority: Priority, on_stall: Callable[[], None] = lambda: None) -> None:
        self.priority = priority
        self.began = _now()
        self.again: Priority | None = None
        """Set if the key was added since the run last read its object, and so must run once more."""
        self._is_preempted = False
        self.is_stalled = False
        self._on_stall = on_stall
        self._task: asyncio.Task[object] | None = None
        self._stall_timer: asyncio.TimerHandle | None = None
        self._limit: _Limit | None = None
        self._clock_began = self.began
        self._is_clock_running = False

    @contextmanager
    def running(self) -> Iterator[None]:
        """Makes this the `current_work` of the calling task during the block."""
        self._task, token = asyncio.current_task(), _current.set(self)
        self._restart_clock()
        try:
            yield
        finally:
            self._stop_clock()
            if self._stall_timer:
                self._stall_timer.cancel()
            self._task = self._stall_timer = None
            _current.reset(token)

    def note_change(self, priority: Priority = Priority.CHANGE) -> None:
        """Has the key run again. If that makes it an emergency, whatever request has stalled is interrupted."""
        self._is_preempted |= priority is Priority.EMERGENCY and self.priority is not Priority.EMERGENCY
        self.again = min(priority, self.again or priority)
        self.priority = min(priority, self.priority)
        self._enforce_limit()

    def clear_changes(self) -> None:
        """Notes that the run is about to read everything anew, so that no change up to now needs a further run."""
        self.again, self._is_preempted = None, False

    @contextmanager
    def throttled(self) -> Iterator[None]:
        """Stops the clock during a wait for the rate limiter, and starts it from zero afterwards."""
        self._stop_clock()
        try:
            yield
        finally:
            self._restart_clock()

    @asynccontextmanager
    async def limited(self, seconds: float, *, yields_after: float | None = None) -> AsyncIterator[None]:
        """Cancels the block when one of its requests takes `seconds`, and raises Unreachable.

        It is cancelled with Interrupted instead if it has stalled when an emergency comes up, or has waited for
        `yields_after` seconds when any change does. Cancelling closes the connection, upon which the API server gives
        the request up, unless it is being stored already. An inner limit suspends the outer one.
        """
        outer = self._limit
        self._stop_clock()
        try:
            async with asyncio.timeout(None) as timeout:
                limit = self._limit = _Limit(timeout, seconds, yields_after)
                self._restart_clock()
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
            is_early = self._seconds_allowed(limit) < seconds
            raise (Interrupted if is_early else Unreachable)(_NO_ANSWER) from None
        finally:
            self._limit = outer
            if outer:
                self._restart_clock()

    def _seconds_allowed(self, limit: _Limit) -> float:
        """Returns how long the request may wait, given what has come up so far."""
        if self._is_preempted:
            return 0
        return min(limit.seconds, limit.yields_after) if self.again and limit.yields_after else limit.seconds

    def _enforce_limit(self) -> None:
        """Sets the deadline of the present limit. Only a run that has stalled has one."""
        if self.is_stalled and self._limit:
            self._expire_at(self._clock_began + self._seconds_allowed(self._limit))

    def _expire_at(self, when: float | None) -> None:
        if self._limit and not self._limit.timeout.expired():
            self._limit.timeout.reschedule(when)

    def _stop_clock(self) -> None:
        self._is_clock_running = False
        if self.is_stalled:
            self.is_stalled = False
            self._expire_at(None)

    def _restart_clock(self) -> None:
        self._stop_clock()
        self._clock_began, self._is_clock_running = _now(), True
        if self._stall_timer is None:
            self._set_stall_timer()

    def _set_stall_timer(self) -> None:
        """Sets the timer for the clock's present start. A restart leaves it, since each request has several."""
        began = self._clock_began
        self._stall_timer = asyncio.get_running_loop().call_at(began + STALL_SECONDS, self._on_stall_timer, began)

    def _on_stall_timer(self, began: float) -> None:
        self._stall_timer = None
        if self._is_clock_running and self._clock_began != began:
            self._set_stall_timer()
        elif self._is_clock_running:
            self.is_stalled = True
            self._enforce_limit()
            self._on_stall()


_current: ContextVar[Work | None] = ContextVar("work", default=None)


def current_work() -> Work | None:
    """Returns the run that the calling task carries out. A task that a run has started is no part of it."""
    work = _current.get()
    return work if work and work._task is asyncio.current_task() else None


def _now() -> float:
    return asyncio.get_running_loop().time()
