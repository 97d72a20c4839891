"""`Draft` collects the writes of one plan, and leaves out those that the API server is refusing.

`reconcile/loop.py` has the whole story of a refusal. This is the planner's part in it:

- `Draft.add` leaves out a write whose `RequestKey` has a `Refusal` in the snapshot, unless that is marked `retry_due`.
- The planner's view of the object then stays as it was, so whatever relied on the write finds its condition unmet, and
  all else goes on. If scaling the canary up is refused, for example, it has no pods and gets no traffic, but an abort
  still works. There is no list of dependencies between writes to keep right.
- `Draft.failures` has a wait for it, which the status message shows as "cannot <request>: <the server's reason>".

A few refusals also stop a Rollout's whole update, such as that of its status. `rollout/holds.py` lists them.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from msgspec import structs

from rollwise.plan.wait import Awaited, Wait
from rollwise.plan.writes import Json, Refusal, Refusals, RequestKey, RouterWrite, Verb, Write, merged

W = TypeVar("W", bound=Write | RouterWrite)


class Draft(Generic[W]):
    """The writes of a plan that is being made. `W` is a further type of write that it may hold, beside `Write`."""

    def __init__(self, refusals: Refusals) -> None:
        self.refused: dict[RequestKey, Refusal] = {}
        """The refusals that this plan has run into, and that the status must name."""
        self._refusals = refusals
        self._required: list[Write | W] = []
        self._housekeeping: list[Write | W] = []

    @property
    def writes(self) -> tuple[Write | W, ...]:
        """The required writes in the order in which they were added, and then the housekeeping."""
        return *self._required, *self._housekeeping

    @property
    def failures(self) -> list[Wait]:
        """One wait for each refusal that this plan has run into."""
        return [Wait(Awaited.RETRY, f"cannot {key}: {refusal.message}") for key, refusal in self.refused.items()]

    def add(self, write: Write | W) -> bool:
        """Plans the write unless it is being refused, and tells whether it is planned."""
        if self.report_refusal(write.key):
            return False
        if write.housekeeping and write.key in self._refusals:
            # The status is written ahead of this retry, so it must not yet say that all is well.
            self.refused[write.key] = self._refusals[write.key]
        (self._housekeeping if write.housekeeping else self._required).append(write)
        return True

    def refusal_of(self, key: RequestKey) -> Refusal | None:
        """Returns the refusal that keeps this request out of the plan. There is none once a retry is due."""
        refusal = self._refusals.get(key)
        return refusal if refusal and not refusal.retry_due else None

    def last_refusal_of(self, key: RequestKey) -> Refusal | None:
        """Returns the request's latest refusal, even if a retry is due."""
        return self._refusals.get(key)

    def report_refusal(self, key: RequestKey) -> bool:
        """Tells whether the request is being refused, and if so has the status name it."""
        if refusal := self.refusal_of(key):
            self.refused[key] = refusal
        return refusal is not None

    def join_creation(self, write: Write, patch: Json) -> bool:
        """Folds `write` into the last required write if that creates the same object, and tells whether it did.

        `patch` is the same change as a merge patch. Creating a ReplicaSet and scaling it up is thus one request.
        """
        last = self._required[-1] if self._required else None
        if not (isinstance(last, Write) and last.verb is Verb.CREATE and isinstance(last.body, dict)):
            return False
        if (last.kind, last.seen.name) != (write.kind, write.seen.name):
            return False
        self._required[-1] = structs.replace(last, body=merged(last.body, patch), events=last.events + write.events)
        return True

    def log_with_last_write(self, lines: Iterable[str]) -> None:
        """Has these lines logged once the last required write so far has succeeded."""
        if self._required and isinstance(last := self._required[-1], Write):
            self._required[-1] = structs.replace(last, log=(*last.log, *lines))

    @property
    def position(self) -> int:
        """How many required writes there are so far."""
        return len(self._required)

    @contextmanager
    def inserting_at(self, position: int) -> Iterator[None]:
        """Puts the writes that are added inside the `with` block ahead of those added since `position`."""
        self._required, later = self._required[:position], self._required[position:]
        try:
            yield
        finally:
            self._required += later
