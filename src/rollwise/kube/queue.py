"""Hands out keys, each to one worker at a time: by priority, and within a priority to the namespaces in turn.

A key starts when fewer than `workers` runs are active. Four rules keep one namespace from holding up another:

1. A run that has stalled is not active, so requests that hang take up no worker.
2. A namespace with no active run gets a worker of its own, unless `workers` others have active runs.
3. Each urgent priority has a worker of its own, since all the others may be waiting for the rate limiter.
4. A namespace has at most `workers` runs of one priority, stalled ones included. That bounds what hangs.

Only failures back off.
"""

import asyncio
import sys
from collections import Counter, OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from rollwise.kube.work import Priority, Work

K = TypeVar("K", bound=Hashable)

FIRST_RETRY = 0.05
LONGEST_RETRY = 10.0
_PUT_OFF_SECONDS_EACH = 0.25
_LONGEST_PUT_OFF = 5.0


def seconds_to_put_off(others: int) -> float:
    """Returns how long work that can wait does so: 0.25 s if it is alone, and up to 5 s if much else waits too."""
    return min(_LONGEST_PUT_OFF, _PUT_OFF_SECONDS_EACH * (others + 1))


class QueueObserver(Protocol):
    """Receives what client-go's `workqueue_*` metrics count."""

    def attach(self, queue: "WorkQueue[Any]") -> None:
        """Is given the queue, to read its gauges from."""

    def added(self) -> None:
        """Is called when a key begins to wait."""

    def retried(self) -> None:
        """Is called when a key is set to run again after a failure."""

    def started(self, waited: float) -> None:
        """Is called with the seconds that a key waited for a worker."""

    def finished(self, took: float) -> None:
        """Is called with the seconds that a worker had a key."""


class WorkQueue(Generic[K]):
    """A queue of keys with timers and back-off. A key that is added several times waits only once."""

    def __init__(
        self,
        observer: QueueObserver | None = None,
        *,
        workers: int = sys.maxsize,
        namespace_of: Callable[[K], str] = lambda _: "",
    ) -> None:
        self._workers, self._namespace_of = workers, namespace_of
        self._buckets: dict[Priority, OrderedDict[str, OrderedDict[K, float]]] = {
            priority: OrderedDict() for priority in Priority
        }
        """The waiting keys with the time of their arrival, by priority and namespace."""
        self._waiting: dict[K, Priority] = {}
        self._in_work: dict[K, Work] = {}
        self._wakeup = asyncio.Event()
        self._timers: dict[tuple[K, Priority], asyncio.TimerHandle] = {}
        self._put_off: dict[K, asyncio.TimerHandle] = {}
        """The timers of `add_soon`. They outlast a run that is under way, since that may miss the change."""
        self._last_retry: dict[K, float] = {}
        self._observer = observer
        if observer:
            observer.attach(self)

    def __len__(self) -> int:
        """Returns how many keys wait for a worker."""
        return len(self._waiting)

    def add(self, key: K, priority: Priority = Priority.CHANGE) -> None:
        """Runs the key as soon as a worker is free, whatever its timers. If it is running, it runs again afterwards."""
        if work := self._in_work.get(key):
            work.note_change(priority)
            return
        present = self._waiting.get(key)
        if present is not None and present <= priority:
            return
        added_at = _now() if present is None else self._remove(key)
        self._buckets[priority].setdefault(self._namespace_of(key), OrderedDict())[key] = added_at
        self._waiting[key] = priority
        self._wakeup.set()
        if present is None and self._observer:
            self._observer.added()

    def add_soon(self, key: K) -> None:
        """Adds the key after `seconds_to_put_off`, unless a run of it begins before that. Further calls add no time."""
        if key not in self._put_off:
            seconds = seconds_to_put_off(len(self._put_off))
            self._put_off[key] = asyncio.get_running_loop().call_later(seconds, self._add_put_off, key)

    def add_after(self, key: K, seconds: float, priority: Priority = Priority.CHANGE) -> None:
        """Sets the key's timer of that priority, unless that is set to fire earlier.

        A key that is due already is added at once. Its timer could otherwise fire in the very run that it asks for,
        which would take that for a change and ask for another.
        """
        if seconds <= 0:
            self.add(key, priority)
            return
        due, timer = _now() + seconds, self._timers.get((key, priority))
        if timer is None or due < timer.when():
            if timer:
                timer.cancel()
            self._timers[key, priority] = asyncio.get_running_loop().call_at(due, self._timer_fired, key, priority)

    async def serve(self, handle: Callable[[K, Work], Awaitable[None]]) -> None:
        """Runs `handle` for each key in a task of its own, until cancelled.

        A key whose run is cancelled waits again.
        """
        async with asyncio.TaskGroup() as tasks:
            while True:
                key = await self.get()
                tasks.create_task(self._run(key, handle)).add_done_callback(partial(self._ended, key))
                await asyncio.sleep(0)  # A long run of keys that need no request would otherwise starve the watches.

    async def get(self) -> K:
        """Waits for the next key that may start. It is the caller's alone until that calls `done`."""
        while (bucket := self._next_bucket()) is None:
            self._wakeup.clear()
            await self._wakeup.wait()
        priority, namespace = bucket
        self._buckets[priority].move_to_end(namespace)
        key = next(iter(self._buckets[priority][namespace]))
        added_at = self._remove(key)
        if timer := self._put_off.pop(key, None):
            timer.cancel()
        self._in_work[key] = Work(priority, on_stall=self._wakeup.set)
        if self._observer:
            self._observer.started(_now() - added_at)
        return key

    def work_on(self, key: K) -> Work | None:
        """Returns the key's present run, if it has one."""
        return self._in_work.get(key)

    def done(self, key: K) -> None:
        """Ends the key's run, and queues it again if it was added meanwhile."""
        work = self._in_work.pop(key)
        self._wakeup.set()
        if self._observer:
            self._observer.finished(_now() - work.began)
        if work.again:
            self.add(key, work.again)

    def retry(self, key: K, priority: Priority = Priority.RETRY, *, after: float | None = None) -> None:
        """Runs a key that failed again: after so many seconds, or else after twice as long as last time."""
        if after is None:
            after = self._last_retry[key] = min(self._last_retry.get(key, 0) * 2 or FIRST_RETRY, LONGEST_RETRY)
        self.add_after(key, after, priority)
        if self._observer:
            self._observer.retried()

    def forget(self, key: K) -> None:
        """Resets the back-off of a key that succeeded or is gone."""
        self._last_retry.pop(key, None)

    def cancel_timers(self, key: K) -> None:
        """Cancels the key's timers of all priorities."""
        for priority in self._buckets:
            if timer := self._timers.pop((key, priority), None):
                timer.cancel()

    def close(self) -> None:
        """Drops all timers, back-offs and waiting keys. The queue can be filled again."""
        for timer in (*self._timers.values(), *self._put_off.values()):
            timer.cancel()
        for state in (self._timers, self._put_off, self._last_retry, self._waiting):
            state.clear()
        for by_namespace in self._buckets.values():
            by_namespace.clear()
        for work in self._in_work.values():
            work.clear_changes()

    def seconds_in_work(self) -> list[float]:
        """Lists, for each key that a worker has now, how long it has had it."""
        return [_now() - work.began for work in self._in_work.values()]

    def _next_bucket(self) -> tuple[Priority, str] | None:
        """Returns the priority and namespace whose first key may start, by the rules at the top of this file."""
        if not self._waiting:
            return None
        if len(self._in_work) < self._workers:  # No rule holds anything back.
            return next((priority, next(iter(waiting))) for priority, waiting in self._buckets.items() if waiting)
        runs = [(work, self._namespace_of(key)) for key, work in self._in_work.items()]
        counts = Counter((work.priority, namespace) for work, namespace in runs)
        active = [(work.priority, namespace) for work, namespace in runs if not work.is_stalled]
        busy_priorities = {priority for priority, _ in active}
        busy_namespaces = {namespace for _, namespace in active}
        for priority, by_namespace in self._buckets.items():
            has_worker = len(active) < self._workers or (priority.is_urgent and priority not in busy_priorities)
            if not has_worker and len(busy_namespaces) >= self._workers:
                continue
            for namespace in by_namespace:
                if (has_worker or namespace not in busy_namespaces) and counts[priority, namespace] < self._workers:
                    return priority, namespace
        return None

    def _remove(self, key: K) -> float:
        """Removes a waiting key, and returns when it arrived."""
        by_namespace, namespace = self._buckets[self._waiting.pop(key)], self._namespace_of(key)
        added_at = by_namespace[namespace].pop(key)
        if not by_namespace[namespace]:
            del by_namespace[namespace]
        return added_at

    async def _run(self, key: K, handle: Callable[[K, Work], Awaitable[None]]) -> None:
        work = self._in_work[key]
        with work.running():
            await handle(key, work)

    def _ended(self, key: K, task: asyncio.Task[None]) -> None:
        if task.cancelled():
            self.add(key)
        self.done(key)

    def _timer_fired(self, key: K, priority: Priority) -> None:
        del self._timers[key, priority]
        self.add(key, priority)

    def _add_put_off(self, key: K) -> None:
        del self._put_off[key]
        self.add(key)


def _now() -> float:
    return asyncio.get_running_loop().time()
