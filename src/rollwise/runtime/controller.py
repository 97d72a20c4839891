"""A controller: a reconciler for one kind, and the workers that run it over a queue of keys."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Protocol

from rollwise.api.kinds import Kind
from rollwise.kube.election import LeaseLost
from rollwise.kube.errors import KubeError
from rollwise.kube.queue import QueueObserver, WorkQueue
from rollwise.kube.resources import Key
from rollwise.kube.work import Priority, Work
from rollwise.runtime.logs import object_fields

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReconcileResult:
    """Says when a key is to be reconciled again, if nothing changes first."""

    failed: bool = False
    """Whether to try again after the queue's back-off."""
    requeue_after: float | None = None
    """The seconds until a wait ends."""
    retry_after: float | None = None
    """The seconds until a refused write is due."""
    is_emergency: bool = False
    """Whether its timers go ahead of all other work, as in an abort. Otherwise its retries come last."""


def object_queue(workers: int, observer: QueueObserver | None = None) -> WorkQueue[Key]:
    """Returns a queue of objects' keys, in which the namespaces take turns."""
    return WorkQueue(observer, workers=workers, namespace_of=itemgetter(0))


async def run_workers(
    queue: WorkQueue[Key], reconcile: Callable[[Key], Awaitable[ReconcileResult]], *, title: str, kind: str = ""
) -> None:
    """Reconciles the queue's keys until cancelled, or the Lease is lost. One key's error stops no other.

    `title` and `kind` are for `log_failure`.
    """

    async def handle(key: Key, _: Work) -> None:
        try:
            result = await reconcile(key)
        except LeaseLost:
            raise
        except Exception as error:
            log_failure(key, error, title=title, kind=kind)
            result = ReconcileResult(failed=True)
        _schedule(queue, key, result)

    await queue.serve(handle)


def log_failure(key: Key, error: Exception, *, title: str, kind: str) -> None:
    """Logs a failed request as a warning, and any other error with its traceback.

    `title` precedes the key in the message. If the key is an object's, `kind` names the log field that holds it.
    """
    extra = object_fields(kind, key) if kind else None
    if isinstance(error, KubeError):
        log.warning("%s %s/%s: %s", title, *key, error, extra=extra)
    else:
        log.error("%s %s/%s: unexpected error", title, *key, exc_info=error, extra=extra)


def _schedule(queue: WorkQueue[Key], key: Key, result: ReconcileResult) -> None:
    """Sets the key's timers and back-off as the result says."""
    wait_priority = Priority.EMERGENCY if result.is_emergency else Priority.CHANGE
    retry_priority = Priority.EMERGENCY if result.is_emergency else Priority.RETRY
    if result.failed:
        queue.retry(key, retry_priority)
    else:
        queue.forget(key)
        queue.cancel_timers(key)
    if result.retry_after is not None:
        queue.retry(key, retry_priority, after=result.retry_after)
    if result.requeue_after is not None:
        queue.add_after(key, result.requeue_after, wait_priority)


class Reconciler(Protocol):
    """Brings the objects of one kind to their desired state."""

    def reconcile(self, key: Key) -> Awaitable[ReconcileResult]:
        """Reconciles one object from its present state. It may be gone."""

    def run(self) -> Coroutine[Any, Any, None]:
        """Does the reconciler's background work, for the length of a term."""


class OnDemand:
    """A `Reconciler` that is made when its first object is queued, so that an unused kind's code is never imported."""

    def __init__(self, make: Callable[[], Reconciler]) -> None:
        self._make = make
        self._reconciler: Reconciler | None = None
        self._is_needed, self._is_running = asyncio.Event(), asyncio.Event()

    async def reconcile(self, key: Key) -> ReconcileResult:
        """Reconciles one object, once the reconciler's term has begun."""
        self._is_needed.set()
        await self._is_running.wait()
        assert self._reconciler is not None
        return await self._reconciler.reconcile(key)

    async def run(self) -> None:
        """Waits until the reconciler is needed, and then does its background work."""
        await self._is_needed.wait()
        self._reconciler = self._reconciler or self._make()
        self._is_running.set()
        await self._reconciler.run()


@dataclass(frozen=True)
class Controller:
    """A reconciler, the kind that it is for, and how many objects it may reconcile at once."""

    kind: Kind
    reconciler: Reconciler
    workers: int
