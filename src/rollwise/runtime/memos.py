"""Computes what depends only on an object's spec once, and off the event loop if it takes long."""

from collections.abc import Callable
from contextlib import nullcontext
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple, TypeVar

from msgspec import structs

from rollwise.isolation.fairness import Tenant
from rollwise.isolation.worker import Worker
from rollwise.kube.resources import Key
from rollwise.kube.work import current_work
from rollwise.plan.analysis.limits import MAX_SPEC_BYTES, Arguments, Memo, WorkBudget

T = TypeVar("T")
S = TypeVar("S", bound=Any)

_WORKER_SECONDS = 600  # Replaces the limit for reads, which would blame the API server for the wait.
_STEPS_IN_PLACE = 40_000  # About 20 ms, and enough for a dozen ordinary metrics, which so need no worker process.


class _Entry(NamedTuple):
    """One remembered call, and its result."""

    call: tuple[Any, ...]
    """The function, then its arguments."""
    result: Any


class _OutOfSteps(Exception):
    """The steps that one plan may take on the event loop have run out."""


class _PlanMemo(Memo):
    """The memo of one plan. It reuses known results, computes others within `steps`, and notes which were used."""

    def __init__(self, known: list[_Entry], steps: WorkBudget) -> None:
        self._known, self._steps = known, steps
        self.used: list[_Entry] = []
        self.unfinished: tuple[Any, ...] = ()
        """The call that was under way when the steps ran out."""

    def result(self, function: Callable[[*Arguments, WorkBudget], T], *arguments: *Arguments) -> T:
        self.unfinished = call = (function, *arguments)
        entry = next((known for known in self._known if known.call == call), None)
        result: T = entry.result if entry else function(*arguments, self._steps)
        self.used.append(_Entry(call, result))  # These arguments are the cache's, so no older copy is kept alive.
        return result


class Memos:
    """Keeps, for each object of one kind, the results that its latest plan used."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._known: dict[Key, list[_Entry]] = {}

    async def plan(self, key: Key, planner: Callable[[S, datetime], T], snapshot: S, now: datetime) -> tuple[S, T]:
        """Runs the planner, and returns the snapshot and the plan. Raises WorkerError.

        When a call runs out of steps, the plan is abandoned, the worker process makes that call, and planning starts
        again. The snapshot comes back with all results, so that planning it again computes none anew.
        """
        while True:
            memo = _PlanMemo(known := self._known.get(key, []), WorkBudget(_STEPS_IN_PLACE, _OutOfSteps()))
            try:
                plan = planner(structs.replace(snapshot, memo=memo), now)
            except _OutOfSteps:
                function, *arguments = memo.unfinished
                call = partial(function, *arguments, WorkBudget())
                async with work.limited(_WORKER_SECONDS) if (work := current_work()) else nullcontext():
                    result = await self._worker.run(Tenant(*key), call, size=MAX_SPEC_BYTES)  # Small jobs go first.
                self._known[key] = [*memo.used, _Entry(memo.unfinished, result), *known[len(memo.used) + 1 :]]
                continue
            if memo.used:
                self._known[key] = memo.used
            else:
                self.forget(key)
            return structs.replace(snapshot, memo=_PlanMemo(memo.used, WorkBudget())), plan

    def forget(self, key: Key) -> None:
        """Drops the results of one object."""
        self._known.pop(key, None)

    def clear(self) -> None:
        """Drops all results."""
        self._known.clear()
