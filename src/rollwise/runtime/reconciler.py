"""Connects the reconcile loop to the cluster, for Rollouts, Experiments and AnalysisRuns alike.

`ObjectReconciler` lives as long as the process. For each key from the queue it makes a `ClusterReconciliation`, and
runs `plan/reconcile/loop.py` on that. Each kind subclasses both, under `controllers`.

A write that fails becomes a refusal, which the planner puts into the status, unless its plan was out of date or the
Lease is lost. The top of `plan/reconcile/loop.py` says what follows. Any other error leaves no plan to report it, so it
is written to the status from here, and the next plan that succeeds overwrites it.
"""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar, Generic, TypeVar

from msgspec import structs

from rollwise.api.kinds import Kind
from rollwise.api.meta import Resource
from rollwise.kube.election import LeaseLost
from rollwise.kube.errors import ApiError, Interrupted, KubeError, Unreachable, is_lasting
from rollwise.kube.informer import Informer
from rollwise.kube.resources import Key
from rollwise.kube.work import Priority, Work, current_work
from rollwise.plan.reconcile.loop import AnyWrite, LoopResult, NoPlan, P, Planned, S, reconcile
from rollwise.plan.reconcile.refusals import Accepted, Failure, FailureCause, Outdated, RefusalMemory, WriteResult
from rollwise.plan.reconcile.timeouts import WriteTimeout
from rollwise.plan.writes import Event, Refusal, Refusals, RequestKey, RouterWrite, Verb, Write
from rollwise.routers.contract import RouteError
from rollwise.runtime.context import ControllerContext
from rollwise.runtime.controller import ReconcileResult, log_failure
from rollwise.runtime.memos import Memos
from rollwise.runtime.writer import Stale, Writer

log = logging.getLogger(__name__)

R = TypeVar("R", bound=Resource)

RECONCILIATION_ERROR = "ReconciliationError"
CANNOT_RECONCILE = "cannot reconcile: "

_READ_SECONDS = 30.0
_REPORT_SECONDS = 5.0
# A request that fails once is tried again within 50 ms, and is not worth a change of phase.
_GRACE_SECONDS = 1.0
_LONGEST_REASON = 1000


class Unsettled(KubeError):
    """Every plan of a reconcile was overtaken by a change to what it was about to write."""


class ClusterReconciliation(ABC, Generic[R, S, P]):
    """The loop's `Reconciliation` for an object in the cluster.

    Each kind fills in how it is read, planned and followed up. `R` is its type, `S` its snapshot and `P` its plan.
    """

    kind: ClassVar[Kind]

    def __init__(self, context: ControllerContext, latest: Callable[[], R | None], seen: R, work: Work) -> None:
        """`seen` is the object as the reconcile began, and `latest` returns it as the cache has it now."""
        self.context, self.latest, self.work = context, latest, work
        self.metadata = seen.metadata
        self.key: Key = seen.metadata.namespace, seen.metadata.name
        self.refused_reads: dict[RequestKey, Refusal] = {}
        """The reads that were refused. Unlike writes they are not remembered: the next reconcile reads again."""
        self.requeue_after: float | None = None
        """The seconds until a timer that is not the plan's."""
        self._is_retry = work.priority is Priority.RETRY

    # What each kind provides.

    @abstractmethod
    def intent(self) -> object:
        """Returns a value that changes when a user edits or commands the object."""

    @abstractmethod
    async def read_and_plan(self, obj: R, refusals: Refusals) -> Planned[S, P] | NoPlan:
        """Takes the kind's snapshot, and runs its planner."""

    @abstractmethod
    def replan(self, snapshot: S, refusals: Refusals) -> P:
        """Runs the planner again on a snapshot, with these refusals."""

    @abstractmethod
    async def write(self, snapshot: S, write: AnyWrite) -> tuple[str, ...]:
        """Sends a write, and returns the fields that were not kept. Raises Stale, or why it failed."""

    @abstractmethod
    def failure_write(self, obj: R, message: str) -> Write | None:
        """Returns the write that puts an error into the status.

        That is None if the message is there already, or if no later plan would take it out again.
        """

    @abstractmethod
    def on_end(self, problems: list[str]) -> bool:
        """Is given the reconcile's refusals and errors, and returns whether anything else calls for a retry."""

    def is_aborting(self) -> bool:
        """Returns whether an abort is under way, which only a Rollout can have."""
        return False

    def on_required_written(self, planned: Planned[S, P]) -> None:
        """Follows up a plan whose required writes have all succeeded. By default it does nothing."""

    def on_rest(self, planned: Planned[S, P]) -> None:
        """Follows up a plan that has no required write left to send. By default it does nothing."""

    # What is the same for all kinds.

    def now(self) -> datetime:
        """Returns the wall-clock time."""
        return self.context.now()

    def clock(self) -> float:
        """Returns the event loop's time."""
        return asyncio.get_running_loop().time()

    def has_changed(self) -> bool:
        """Returns whether the object's key has been queued again since the last snapshot."""
        return self.work.again is not None

    def may_hang(self) -> bool:
        """Returns whether this is a retry or an abort, the two that may wait for a write that has hung before.

        Retries have a share of the workers of their own, so those that hang take none from changes.
        """
        return self._is_retry or self.is_aborting()

    async def plan(self, refusals: Refusals) -> Planned[S, P] | NoPlan:
        """Plans for the object as the cache has it now, with a time limit on each read."""
        async with self.work.limited(_READ_SECONDS):
            if await self.context.caches.wait_for_relists():
                return NoPlan.STALE
            # A change may have made something readable, which only a new reconcile finds out.
            if not self.refused_reads:
                self.work.clear_changes()
            obj = self.latest()
            if obj is None or obj.metadata.uid != self.metadata.uid:
                self.work.note_change()
                return NoPlan.GONE
            if self.is_aborting():
                self.work.priority = Priority.EMERGENCY
            return await self.read_and_plan(obj, refusals)

    async def send(self, planned: Planned[S, P], write: AnyWrite, timeout: WriteTimeout) -> WriteResult:
        """Sends a write within its timeout, and turns any error but the loss of the Lease into a result."""
        loop, seconds = asyncio.get_running_loop(), timeout.next_change
        timer = None if seconds is None else loop.call_later(seconds, self.work.note_change)
        try:
            async with self.work.limited(timeout.seconds, yields_after=timeout.yields_after):
                return Accepted(await self.write(planned.snapshot, write))
        except Stale:
            log.debug("%s %s/%s: planned to %s on a stale view", self.kind.kind, *self.key, write.key)
            return Outdated()
        except LeaseLost:
            raise
        except Exception as error:
            if (failure := _failure_from(write, error)) is None:
                log_failure(self.key, error, title=self.kind.kind, kind=self.kind.kind)
                failure = Failure(Refusal(_safe_description(error)), FailureCause.FAILED)
            return structs.replace(failure, was_slow=self.work.is_stalled)
        finally:
            if timer:
                timer.cancel()

    def on_written(self, planned: Planned[S, P], write: AnyWrite) -> None:
        """Records the write's Events, and logs it."""
        self.context.record_write(self.kind, self.metadata, write)

    def on_refused(self, planned: Planned[S, P], write: AnyWrite, refusal: Refusal) -> None:
        """Records a warning Event that names the write and the reason."""
        reason = "TrafficRoutingError" if isinstance(write, RouterWrite) else RECONCILIATION_ERROR
        event = Event(reason, f"cannot {write.key}: {refusal.message}", warning=True, refused=write.key)
        self.context.record_event(self.kind, self.metadata, event)


@dataclass(slots=True)
class _ProblemState:
    """What is remembered of an object for as long as anything goes wrong with it."""

    uid: str
    memory: RefusalMemory = field(default_factory=RefusalMemory)
    failing_since: float | None = None
    """When the first of the present run of errors happened. Refusals do not count."""
    reported: list[str] = field(default_factory=list)
    """The messages of the error and of the refused reads that have had their Events."""


class ObjectReconciler(ABC, Generic[R]):
    """A `Reconciler` that runs the reconcile loop for the objects of one kind, and reports what goes wrong."""

    def __init__(self, context: ControllerContext, kind: Kind, informer: Informer[R]) -> None:
        self.context, self._kind, self._informer = context, kind, informer
        self.memos = Memos(context.worker)
        self._problems: dict[Key, _ProblemState] = {}

    @abstractmethod
    def reconciliation(self, latest: Callable[[], R | None], seen: R, work: Work) -> ClusterReconciliation[R, Any, Any]:
        """Returns the kind's `ClusterReconciliation` for one reconcile of `seen`."""

    @abstractmethod
    def forget(self, key: Key) -> None:
        """Drops all that is kept for an object that is gone."""

    @abstractmethod
    async def run_background(self) -> None:
        """Does the kind's background work until it is cancelled at the end of the term."""

    async def run(self) -> None:
        """Forgets the last term, and does the background work of this one."""
        self._problems.clear()
        self.memos.clear()
        await self.run_background()

    async def reconcile(self, key: Key) -> ReconcileResult:
        """Runs the loop for one object, and returns when to run it again. Raises only LeaseLost."""
        state, seen = self._problems.pop(key, None), self._informer.get(*key)
        if seen is None:
            self.memos.forget(key)
            self.forget(key)
            return ReconcileResult()
        if state is None or state.uid != seen.metadata.uid:
            state = _ProblemState(seen.metadata.uid)
        reconciliation = self.reconciliation(
            lambda: self._informer.get(*key), seen, current_work() or Work(Priority.CHANGE)
        )
        began = reconciliation.clock()
        try:
            result = await reconcile(reconciliation, state.memory)
            if result.contested:
                raise Unsettled(f"cannot {result.contested}: something else keeps changing it")
            failure, state.failing_since = "", None
        except LeaseLost:
            raise
        except Interrupted:  # By an abort, for which the key runs again at once.
            self._problems[key] = state
            return ReconcileResult()
        except Exception as error:
            result = LoopResult(is_unsettled=True)
            failure = await self._report_error(reconciliation, state, error, began)
        reconciled = self._finish(reconciliation, state, result, failure)
        has_failed = reconciled.failed or bool(state.memory.refused)
        self.context.metrics.count_reconcile(*key, reconciliation.clock() - began, failed=has_failed, kind=self._kind)
        if has_failed:
            self._problems[key] = state
        return reconciled

    def _finish(
        self, reconciliation: ClusterReconciliation[R, Any, Any], state: _ProblemState, result: LoopResult, failure: str
    ) -> ReconcileResult:
        """Records an Event for each new error or refused read, and turns the loop's result into the queue's."""
        problems = [*filter(None, [failure]), *_refusal_messages(reconciliation.refused_reads)]
        for message in problems:
            if message not in state.reported:
                self.context.record_event(
                    self._kind, reconciliation.metadata, Event(RECONCILIATION_ERROR, message, warning=True)
                )
        state.reported = problems
        must_retry = reconciliation.on_end([*problems, *_refusal_messages(state.memory.for_snapshot())])
        timers = (self.context.seconds_until(result.wake_at), reconciliation.requeue_after)
        return ReconcileResult(
            failed=result.is_unsettled or must_retry or bool(problems),
            requeue_after=min((seconds for seconds in timers if seconds is not None), default=None),
            retry_after=result.retry_after,
            is_emergency=reconciliation.is_aborting(),
        )

    async def _report_error(
        self, reconciliation: ClusterReconciliation[R, Any, Any], state: _ProblemState, error: Exception, began: float
    ) -> str:
        """Logs an error, puts it into the status, and returns its message.

        A failed request is only logged, and "" returned, until requests have been failing for a second.
        """
        log_failure(reconciliation.key, error, title=self._kind.kind, kind=self._kind.kind)
        if state.failing_since is None:
            state.failing_since = began
        if isinstance(error, KubeError) and reconciliation.clock() < state.failing_since + _GRACE_SECONDS:
            return ""
        message, obj = CANNOT_RECONCILE + _safe_description(error), reconciliation.latest()
        if obj and not obj.metadata.deletion_timestamp and (write := reconciliation.failure_write(obj, message)):
            with suppress(KubeError, Stale):  # The Event still reports it, and the next retry writes again.
                async with reconciliation.work.limited(_REPORT_SECONDS):
                    await Writer(self.context.client, self.context.caches, self._kind, obj.metadata).apply(write)
        return message


def _refusal_messages(refusals: Refusals) -> list[str]:
    return [f"cannot {key}: {refusal.message}" for key, refusal in refusals.items() if not refusal.name_taken]


def _safe_description(error: Exception) -> str:
    """Returns a text for the status. Only our own errors are quoted, since they are known to hold no secret."""
    if isinstance(error, KubeError):
        return str(error)[:_LONGEST_REASON]
    return f"unexpected {type(error).__name__} in the controller, whose log has the details"


def _failure_from(write: Write | RouterWrite, error: Exception) -> Failure | None:
    """Returns what an error means for the write, or None if it is not one that a request is expected to end in."""
    if isinstance(error, Unreachable):
        cause = FailureCause.INTERRUPTED if isinstance(error, Interrupted) else FailureCause.UNANSWERED
        return Failure(Refusal(str(error)), cause, may_have_landed=True)
    if isinstance(error, ApiError):
        cause = FailureCause.DENIED if is_lasting(error) else FailureCause.FAILED
        return Failure(_refusal_from(write, error), cause, may_have_landed=error.code >= 500)
    return Failure(Refusal(str(error)), FailureCause.FAILED) if isinstance(error, KubeError | RouteError) else None


def _refusal_from(write: Write | RouterWrite, error: ApiError) -> Refusal:
    """Returns the refusal for a response. For a creation, it also says if the name is taken or a field invalid."""
    if isinstance(write, RouterWrite) or write.verb is not Verb.CREATE:
        return Refusal(str(error))
    # Admission policies answer 422 too, but name no field.
    invalid = [f"{cause.field}: {cause.message}" for cause in error.causes if cause.field and error.code == 422]
    return Refusal(str(error), name_taken=error.reason == "AlreadyExists", invalid_field=next(iter(invalid), ""))
