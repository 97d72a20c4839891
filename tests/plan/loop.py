"""Runs the controller's own reconcile loop on a cluster in memory, with no event loop."""

from rollwise.plan.reconcile.loop import NoPlan, Planned, reconcile
from rollwise.plan.reconcile.refusals import Accepted, Failure, RefusalMemory


class Crash(Exception):
    """The controller's process dies."""


class InMemoryLoop:
    """Every back-off is over by the next reconcile. How they grow is tested on virtual time, in tests/simulation.

    `plan(refusals)` gives a plan, or None if the object is gone. `send(write)` applies the write, or gives a refusal.
    `follow(plan)` is told of each plan whose required writes have all been made.
    """

    def __init__(self, now, plan, send, follow=lambda plan: None):
        self.now, self._plan, self._send, self._follow = now, plan, send, follow
        self.memory, self.last_plan = RefusalMemory(), None
        self._clock = 0

    def reconcile(self):
        """Run the loop until it has nothing to do at once, or until a Crash. Tells whether it settled."""
        self._clock += 1000
        try:
            while (ending := _run(reconcile(self, self.memory))).retry_after == 0:
                pass
        except Crash:
            self.memory = RefusalMemory()
            raise
        return not ending.is_unsettled

    def clock(self):
        return self._clock

    def intent(self):
        return None

    def is_aborting(self):
        return False

    def has_changed(self):
        return False

    def may_hang(self):
        return True

    async def plan(self, refusals):
        self.last_plan = self._plan(refusals)
        return Planned(None, self.last_plan) if self.last_plan else NoPlan.GONE

    def replan(self, snapshot, refusals):
        return self._plan(refusals)

    async def send(self, planned, write, timeout):
        refusal = self._send(write)
        return Failure(refusal) if refusal else Accepted()

    def on_written(self, planned, write):
        pass

    def on_refused(self, planned, write, refusal):
        pass

    def on_required_written(self, planned):
        self._follow(planned.plan)

    def on_rest(self, planned):
        if planned.plan.ends_reconcile and planned.plan.wake_at is None and not self.memory.refused:
            following = self._plan({})
            assert (following.writes, following.waits) == ((), ()), "a plan with no timer has left work to the next"
        if all(write.housekeeping for write in planned.plan.writes):
            self._follow(planned.plan)


def _run(coroutine):
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise AssertionError("the loop has waited for something of its own")
