"""What can come of sending a write, and the memory of an object's refused writes.

The memory lasts from reconcile to reconcile, but not beyond a term of leadership. For each refused write it holds why,
since when, and when it is to be tried again. `loop.py` has the whole story of a refusal.
"""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct, structs

from rollwise.plan.writes import UPDATE_STATUS, Refusal, RequestKey, RouterWrite, Write


class Accepted(Struct, frozen=True):
    """The API server has stored the write."""

    unkept: tuple[str, ...] = ()
    """The fields that are not as they were sent, in the object that the API server responded with."""


class Outdated(Struct, frozen=True):
    """The write's precondition failed: the object has changed since the plan saw it.

    This is no refusal. It is what the loop is given when the runtime's writer raises `Stale`.
    """


class FailureCause(Enum):
    """Why a write failed. It decides the back-off."""

    DENIED = auto()  # By a policy, a role or validation, which will say the same until someone changes it.
    FAILED = auto()  # By an error or overload of the server.
    UNANSWERED = auto()  # The connection broke, or we gave the write up when its time was over.
    INTERRUPTED = auto()  # We gave it up for something more pressing.
    DROPPED = auto()  # It was accepted, but did not have its effect.


class Failure(Struct, frozen=True):
    """The write failed. The loop treats every cause as a refusal, so that it reaches the status."""

    refusal: Refusal
    cause: FailureCause = FailureCause.DENIED
    was_slow: bool = False
    """Whether the request had stalled before it failed."""
    may_have_landed: bool = False
    """Whether it may be stored all the same, as after a server error or a lost response."""


WriteResult = Accepted | Outdated | Failure


class _Backoff(NamedTuple):
    """A delay in seconds that doubles with each failure: (2.5, 10) gives 2.5, 5, 10, 10, and so on."""

    first: float
    longest: float


_BACKOFFS = {
    # Keyed by whether anything waits for the write, and by the cause; None stands for all other causes.
    # A dropped write backs off further, since it is stored and so makes work for every watcher.
    (True, FailureCause.DROPPED): _Backoff(2.5, 10),
    (True, None): _Backoff(0.1, 10),
    (False, FailureCause.DROPPED): _Backoff(30, 300),
    (False, FailureCause.DENIED): _Backoff(2.5, 300),
    (False, None): _Backoff(2.5, 10),
}
_REPEAT_EVENT_SECONDS = 600  # The API server keeps an Event for an hour, and `explain` goes by it.


@dataclass(slots=True)
class RefusedWrite:
    """What is remembered of one refused write."""

    write: Write | RouterWrite
    refusal: Refusal
    cause: FailureCause
    is_slow: bool
    """Whether it hung. It is then tried again only when nothing else is left to do."""
    delay: float
    """The present back-off, in seconds."""
    due_at: float
    timeout: float
    """The seconds that its last attempt was given."""
    interruptions: int
    """How many attempts in a row were interrupted."""
    reported: str
    """The message of its last Event."""
    quiet_until: float
    """Until then, the same message gets no further Event."""


class RefusalMemory:
    """One object's refused writes. Its times are those of a monotonic clock, except for `Refusal.since`."""

    def __init__(self) -> None:
        self.refused: dict[RequestKey, RefusedWrite] = {}
        self.intent: object = None
        """The object's last `Reconciliation.intent`, by which the loop notices a user's edit or command."""

    def for_snapshot(self, due: Container[RequestKey] = ()) -> dict[RequestKey, Refusal]:
        """Returns the refusals as a planner sees them, with those in `due` marked to be tried again.

        A dropped status that is due is left out, since it says nothing of the next status.
        """
        return {
            key: structs.replace(entry.refusal, retry_due=True) if key in due else entry.refusal
            for key, entry in self.refused.items()
            if not (key in due and key == UPDATE_STATUS and entry.cause is FailureCause.DROPPED)
        }

    def record(self, write: Write | RouterWrite, failure: Failure, timeout: float, now: datetime, clock: float) -> None:
        """Notes a failed attempt, and doubles the write's back-off."""
        last = self.refused.get(write.key)
        refusal, cause = _most_informative(failure, last)
        # A dropped status holds back only itself, so nothing waits for it.
        is_awaited = not (write.housekeeping or (write.key == UPDATE_STATUS and cause is FailureCause.DROPPED))
        backoff = _BACKOFFS.get((is_awaited, cause)) or _BACKOFFS[is_awaited, None]
        delay = min(max(backoff.first, 2 * last.delay if last else 0), backoff.longest)
        self.refused[write.key] = RefusedWrite(
            write,
            structs.replace(refusal, since=last.refusal.since if last else now),
            cause,
            is_slow=failure.was_slow,
            delay=delay,
            due_at=clock + delay,
            timeout=timeout,
            interruptions=(last.interruptions if last else 0) + 1 if cause is FailureCause.INTERRUPTED else 0,
            reported=last.reported if last else "",
            quiet_until=last.quiet_until if last else 0,
        )

    def note_event_if_due(self, key: RequestKey, clock: float) -> bool:
        """Returns whether the refusal deserves an Event now, and if so notes that it has had one.

        It does for a new message, or after ten minutes. One Event stands for all housekeeping with the same action and
        kind.
        """
        entry = self.refused[key]
        if entry.refusal.name_taken or entry.cause is FailureCause.INTERRUPTED:
            return False
        if entry.reported == entry.refusal.message and clock < entry.quiet_until:
            return False
        alike = (other for peer, other in self.refused.items() if peer[:2] == key[:2] and peer != key)
        if entry.write.housekeeping and any(other.write.housekeeping and clock < other.quiet_until for other in alike):
            return False
        entry.reported, entry.quiet_until = entry.refusal.message, clock + _REPEAT_EVENT_SECONDS
        return True

    def forget(self, keys: Iterable[RequestKey]) -> None:
        """Drops these refusals, and their back-offs."""
        for key in keys:
            self.refused.pop(key, None)


def _most_informative(failure: Failure, last: RefusedWrite | None) -> tuple[Refusal, FailureCause]:
    """Returns the refusal and cause to keep. Where the last says more than the new one, it stays in the status."""
    if (
        last
        and last.is_slow
        and failure.was_slow
        and failure.cause in (FailureCause.UNANSWERED, FailureCause.INTERRUPTED)
    ):
        return last.refusal, failure.cause
    if last and last.cause is FailureCause.DROPPED and failure.refusal.name_taken:
        return last.refusal, last.cause  # Our own creation took the name. Another would fare the same.
    return failure.refusal, failure.cause
