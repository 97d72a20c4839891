"""Reconciles one object: plans, sends the required writes, and plans again until there are none.

A plan can say that none need follow it at once. Housekeeping, which nothing waits for, comes last.
Rollouts, Experiments and AnalysisRuns all run this loop. It gets its I/O and both clocks from a `Reconciliation`, so
the tests of the planners run it too.

When a write is refused:

1. `send` in `runtime/reconciler.py` turns the error into a `Failure`. If the plan was only out of date, the loop
   plans again instead.
2. If the write was required, the later required ones are not sent, since they counted on it. `refusals.py` remembers
   the refusal with a back-off, and a new one gets a warning Event (`on_refused`).
3. The next plan finds the refusal in its snapshot. `plan/draft.py` leaves the write out, so that what depends on it
   waits and all else goes on, and has the status say "cannot <write>: <reason>". A few refusals stop a Rollout's whole
   update, such as that of its status: see `plan/rollout/holds.py`.
4. The write is planned again once its back-off is over, or at once if a user edits or commands the object.
5. The refusal is forgotten when its write succeeds, or when no plan asks for that write any more.

Special cases:

- A write that is stored otherwise than it was sent ends its plan too. If the next plan asks for it again, it was
  dropped, which counts as a refusal. If not, it did what mattered.
- A write that hung is tried again last of all, one in each reconcile, and yields to changes, as housekeeping does.
- A refused status holds back no different status.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from enum import Enum, auto
from typing import Generic, Protocol, TypeVar

from msgspec import Struct

from rollwise.plan.reconcile.alterations import change_of
from rollwise.plan.reconcile.refusals import (
    Accepted,
    Failure,
    FailureCause,
    Outdated,
    RefusalMemory,
    RefusedWrite,
    WriteResult,
)
from rollwise.plan.reconcile.timeouts import WriteTimeout, timeout_for
from rollwise.plan.writes import UPDATE_STATUS, Action, Refusal, Refusals, RequestKey, RouterWrite, Write

AnyWrite = Write | RouterWrite

# Plans that end in a refusal or in housekeeping are not counted: the status must be reached to report them all.
MOST_PLANS = 16
_MOST_HOUSEKEEPING = 50  # Writes in one reconcile. The rest waits behind other objects' work.
_MOST_REPEATS = 2  # A write that is accepted so often, and is still planned, has no effect.


class Plan(Protocol):
    """What the loop needs of a planner's result."""

    @property
    def writes(self) -> Sequence[AnyWrite]:
        """The writes, in the order in which to send them."""

    @property
    def wake_at(self) -> datetime | None:
        """When to plan again even if nothing changes."""

    @property
    def ends_reconcile(self) -> bool:
        """Whether the next plan can wait for a change or for `wake_at`, once these writes have been made."""


S = TypeVar("S")
P = TypeVar("P", bound=Plan)


class Planned(Struct, Generic[S, P], frozen=True):
    """A plan, with the snapshot that it was made from."""

    snapshot: S
    plan: P


class NoPlan(Enum):
    """Why no plan was made."""

    GONE = auto()  # The object has been deleted.
    STALE = auto()  # The snapshot may have been stale. The caches have caught up: take another.


class Reconciliation(Protocol[S, P]):
    """One object during one reconcile: the loop's clocks, reads and writes, and the hooks that it calls."""

    def now(self) -> datetime:
        """Returns the wall-clock time."""

    def clock(self) -> float:
        """Returns seconds on a monotonic clock."""

    def intent(self) -> object:
        """Returns a value that changes when a user edits or commands the object."""

    def is_aborting(self) -> bool:
        """Returns whether an abort is under way, in which writes get less time."""

    def has_changed(self) -> bool:
        """Returns whether anything has happened that the last snapshot may lack."""

    def may_hang(self) -> bool:
        """Returns whether this reconcile may wait for a write that has hung before."""

    async def plan(self, refusals: Refusals) -> Planned[S, P] | NoPlan:
        """Takes a snapshot with these refusals, and plans."""

    def replan(self, snapshot: S, refusals: Refusals) -> P:
        """Plans again from the same snapshot, with these refusals in place of its own. It does no I/O."""

    async def send(self, planned: Planned[S, P], write: AnyWrite, timeout: WriteTimeout) -> WriteResult:
        """Sends one write, and returns what came of it."""

    def on_written(self, planned: Planned[S, P], write: AnyWrite) -> None:
        """Is called for each write that has had its effect."""

    def on_refused(self, planned: Planned[S, P], write: AnyWrite, refusal: Refusal) -> None:
        """Is called for a refusal that deserves an Event, and so not at every retry."""

    def on_required_written(self, planned: Planned[S, P]) -> None:
        """Is called when a plan's last required write has succeeded."""

    def on_rest(self, planned: Planned[S, P]) -> None:
        """Is called for each plan with no required write left that can be sent, ahead of its housekeeping."""


class LoopResult(Struct, frozen=True):
    """How the loop ended, and when it is to run again."""

    wake_at: datetime | None = None
    """The last plan's timer."""
    retry_after: float | None = None
    """The seconds until a refused write is due, or 0 if housekeeping is left."""
    is_unsettled: bool = False
    """Whether it used up `MOST_PLANS` and still had writes to send."""
    contested: RequestKey | None = None
    """The write on which it used them up, if that one kept meeting conflicts or being altered."""


async def reconcile(reconciliation: Reconciliation[S, P], memory: RefusalMemory) -> LoopResult:
    """Runs the loop for one object. `memory` outlasts the call. Whatever `reconciliation` raises is passed on."""
    return await _Loop(reconciliation, memory).run()


class _Loop(Generic[S, P]):
    """The state of one call of `reconcile`."""

    def __init__(self, reconciliation: Reconciliation[S, P], memory: RefusalMemory) -> None:
        self._reconciliation, self._memory, self._refused = reconciliation, memory, memory.refused
        clock = reconciliation.clock()
        self._due = {key for key, entry in self._refused.items() if not entry.is_slow and entry.due_at <= clock}
        """The refused writes that are to be tried again, and that plans may therefore include."""
        self._unconfirmed: list[tuple[Planned[S, P], AnyWrite, tuple[str, ...]]] = []
        """Accepted writes that may not have had their effect, with their unkept fields. The next plan shows it."""
        self._accepted: list[AnyWrite] = []
        self._plans_left, self._housekeeping_left = MOST_PLANS, _MOST_HOUSEKEEPING
        self._may_hang = True
        self._contested: RequestKey | None = None

    async def run(self) -> LoopResult:
        """Plans and acts until a plan leaves nothing to do now, or the plans are used up."""
        try:
            while self._plans_left > 0:
                self._retry_on_new_intent()
                planned = await self._reconciliation.plan(self._memory.for_snapshot(self._due))
                if planned is NoPlan.GONE:
                    return LoopResult()
                if isinstance(planned, Planned) and (result := await self._act_on(planned)):
                    return result
            return LoopResult(is_unsettled=True, contested=self._contested)
        finally:
            self._confirm_writes(())  # No further plan will check them, and their Events are still owed.

    async def _act_on(self, planned: Planned[S, P]) -> LoopResult | None:
        """Does the most pressing thing that the plan allows. Returns None if another plan is needed."""
        if self._confirm_writes(planned.plan.writes) or self._allow_changed_status(planned):
            return None
        if required := self._sendable(write for write in planned.plan.writes if not write.housekeeping):
            is_last = planned.plan.ends_reconcile and not self._refused
            has_succeeded = await self._send_required(planned, required)
            if not (is_last and has_succeeded) or self._reconciliation.has_changed():
                return None
        self._reconciliation.on_rest(planned)
        if self._allow_slow_retry(housekeeping=False):
            return None
        housekeeping = self._sendable(write for write in planned.plan.writes if write.housekeeping)
        if housekeeping and self._housekeeping_left > 0:
            await self._send_housekeeping(planned, housekeeping)
            return None
        if not housekeeping and self._allow_slow_retry(housekeeping=True):
            return None
        self._forget_unplanned(planned)
        retry_after = 0.0 if housekeeping else self._seconds_until_due(self._refused.values())
        return LoopResult(planned.plan.wake_at, retry_after)

    # Which writes may be sent.

    def _retry_on_new_intent(self) -> None:
        """After a user's edit or command, makes all refused writes due, except those that hung."""
        intent, self._memory.intent = self._memory.intent, self._reconciliation.intent()
        if intent != self._memory.intent:
            self._due = {key for key, entry in self._refused.items() if not entry.is_slow}

    def _sendable(self, writes: Iterable[AnyWrite]) -> list[AnyWrite]:
        """Returns the writes up to the first that is refused and not due.

        Planners mostly leave such a write out, but one that cannot do without it still includes it.
        """
        sendable = []
        for write in writes:
            if write.key in self._refused and write.key not in self._due:
                break
            sendable.append(write)
        return sendable

    def _allow_changed_status(self, planned: Planned[S, P]) -> bool:
        """Makes a refused status due if it would now have other content, and returns whether it did so."""
        refused = self._refused.get(UPDATE_STATUS)
        if refused is None or refused.is_slow or UPDATE_STATUS in self._due:
            return False
        writes = self._reconciliation.replan(
            planned.snapshot, self._memory.for_snapshot({*self._due, UPDATE_STATUS})
        ).writes
        if not any(write.key == UPDATE_STATUS and not _is_repeat(write, refused.write) for write in writes):
            return False
        self._due.add(UPDATE_STATUS)
        self._plans_left -= 1
        return True

    def _allow_slow_retry(self, *, housekeeping: bool) -> bool:
        """Makes due the write that hung and has waited longest, and returns whether there was one."""
        clock = self._reconciliation.clock()
        waiting = [
            entry
            for key, entry in self._refused.items()
            if entry.is_slow
            and entry.write.housekeeping is housekeeping
            and entry.due_at <= clock
            and key not in self._due
        ]
        if not (waiting and self._may_hang and self._reconciliation.may_hang()) or self._reconciliation.has_changed():
            return False
        self._due.add(min(waiting, key=lambda entry: entry.due_at).write.key)
        return True

    # Sending.

    async def _send_required(self, planned: Planned[S, P], writes: list[AnyWrite]) -> bool:
        """Sends the writes in order, and returns whether all are known to have had their effect.

        It stops at the first that is not, since the rest were planned on that effect.
        """
        self._contested = None
        for write in writes:
            result = await self._send(planned, write)
            if isinstance(result, Failure):
                return False
            if isinstance(result, Outdated) or self._unconfirmed:
                self._contested = write.key
                break
        self._plans_left -= 1
        return self._contested is None

    async def _send_housekeeping(self, planned: Planned[S, P], writes: list[AnyWrite]) -> None:
        """Sends the writes, past any that fail, until the object changes or this reconcile's share is used up."""
        for write in writes:
            if not self._sendable([write]):
                continue  # Several pods share a key.
            self._housekeeping_left -= 1
            result = await self._send(planned, write)
            if isinstance(result, Failure) and result.was_slow:
                self._housekeeping_left = 0
            if isinstance(result, Outdated) or self._housekeeping_left <= 0 or self._reconciliation.has_changed():
                return

    async def _send(self, planned: Planned[S, P], write: AnyWrite) -> WriteResult:
        """Sends one write, and notes it as refused, unconfirmed or successful."""
        timeout, last = self._timeout(planned, write), self._refused.get(write.key)
        result = await self._reconciliation.send(planned, write, timeout)
        if isinstance(result, Failure):
            self._may_hang &= not result.was_slow
            # Housekeeping that a change has cut short at its first try has not failed at anything.
            if last or not (write.housekeeping and result.cause is FailureCause.INTERRUPTED):
                self._refuse(planned, write, result, timeout.seconds)
        elif isinstance(result, Accepted):
            repeats = sum(_is_repeat(write, earlier) for earlier in self._accepted)
            self._accepted.append(write)
            if result.unkept or repeats >= _MOST_REPEATS or (last and last.cause is FailureCause.DROPPED):
                self._unconfirmed.append((planned, write, result.unkept))
            else:
                self._memory.forget([write.key])
                self._succeed(planned, write)
        return result

    def _timeout(self, planned: Planned[S, P], write: AnyWrite) -> WriteTimeout:
        return timeout_for(
            write,
            self._refused.get(write.key),
            is_aborting=self._reconciliation.is_aborting(),
            any_has_hung=any(entry.is_slow for entry in self._refused.values()),
            next_change=self._seconds_until_next_change(planned),
        )

    def _seconds_until_next_change(self, planned: Planned[S, P]) -> float | None:
        """Returns the time to the plan's timer, or to the next retry of a required write that does not hang."""
        wake_at = planned.plan.wake_at
        prompt = (entry for entry in self._refused.values() if not (entry.is_slow or entry.write.housekeeping))
        timers = (
            (wake_at - self._reconciliation.now()).total_seconds() if wake_at else None,
            self._seconds_until_due(entry for entry in prompt if entry.write.key not in self._due),
        )
        return min((seconds for seconds in timers if seconds is not None), default=None)

    def _seconds_until_due(self, refused: Iterable[RefusedWrite]) -> float | None:
        due_at = min((entry.due_at for entry in refused), default=None)
        return None if due_at is None else max(0.0, due_at - self._reconciliation.clock())

    # What came of a write.

    def _succeed(self, planned: Planned[S, P], write: AnyWrite) -> None:
        self._reconciliation.on_written(planned, write)
        if write is next((last for last in reversed(planned.plan.writes) if not last.housekeeping), None):
            self._reconciliation.on_required_written(planned)

    def _refuse(self, planned: Planned[S, P], write: AnyWrite, failure: Failure, timeout: float = 0) -> None:
        """Remembers the refusal, starts its back-off, and reports it if it is new."""
        self._memory.record(write, failure, timeout, self._reconciliation.now(), self._reconciliation.clock())
        self._due.discard(write.key)
        if self._memory.note_event_if_due(write.key, self._reconciliation.clock()):
            self._reconciliation.on_refused(planned, write, self._refused[write.key].refusal)

    def _confirm_writes(self, planned_writes: Sequence[AnyWrite]) -> bool:
        """Settles the unconfirmed writes by the next plan, and returns whether any was dropped.

        One that is planned again was dropped, and is refused. So was a scale-down whose size was not kept, since the
        marks that went with it may keep the next plan from asking again. The others have succeeded.
        """
        unconfirmed, self._unconfirmed, dropped = self._unconfirmed, [], set()
        for planned, write, unkept in unconfirmed:
            if write.key in dropped:
                continue
            # A status may be missing a field and still be news; only the very same one again is in vain.
            is_same = _is_for_same_object if unkept and write.key != UPDATE_STATUS else _is_repeat
            is_again = any(is_same(write, new) or (unkept and _releases_created(new, write)) for new in planned_writes)
            if is_again or (unkept and write.key.action is Action.SCALE_DOWN):
                self._refuse(planned, write, Failure(_not_kept(unkept), FailureCause.DROPPED))
                dropped.add(write.key)
                continue
            if not (unkept and write.key == UPDATE_STATUS and self._was_dropped(UPDATE_STATUS)):
                self._memory.forget([write.key])
            self._succeed(planned, write)
        return bool(dropped)

    def _was_dropped(self, key: RequestKey) -> bool:
        return key in self._refused and self._refused[key].cause is FailureCause.DROPPED

    def _forget_unplanned(self, planned: Planned[S, P]) -> None:
        """Forgets the refused writes that no plan would include even if they were due.

        Finding those takes several plans where a write is wanted only because another is refused.
        """
        planned_keys = {write.key for write in planned.plan.writes}
        unplanned = self._refused.keys() - planned_keys
        while unplanned:
            writes = self._reconciliation.replan(planned.snapshot, self._memory.for_snapshot(unplanned)).writes
            if not (found := unplanned.intersection(write.key for write in writes)):
                break
            unplanned -= found
        self._memory.forget(unplanned)
        for key in (
            self._due.intersection(self._refused) - planned_keys
        ):  # It follows another write, which is still refused.
            self._refused[key].due_at = self._reconciliation.clock() + self._refused[key].delay


def _is_for_same_object(write: AnyWrite, other: AnyWrite) -> bool:
    return write.key == other.key and _name(write) == _name(other)


def _releases_created(write: AnyWrite, creation: AnyWrite) -> bool:
    """Returns whether `write` releases the object just created. Another would take its place and fare the same."""
    return creation.key.action is Action.CREATE and write.key == creation.key._replace(action=Action.RELEASE)


def _is_repeat(write: AnyWrite, other: AnyWrite) -> bool:
    """Returns whether two writes make the same change to the same object."""
    return _is_for_same_object(write, other) and change_of(write) == change_of(other)


def _name(write: AnyWrite) -> str:
    return write.seen.name if isinstance(write, Write) else write.ref.name


def _not_kept(unkept: Sequence[str]) -> Refusal:
    """Returns the refusal for a dropped write, which names up to three fields."""
    what = ", ".join(unkept[:3]) + (" and more" if len(unkept) > 3 else "") if unkept else "the change"
    return Refusal(f"the API server did not keep {what}; a webhook or an old CRD may alter it")
