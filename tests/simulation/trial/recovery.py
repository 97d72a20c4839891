"""The end of a trial: the check under a lasting policy, and then the recovery once all faults are over.

While a policy still blocks one kind of write, that must start no loop, be named in the status, block only what depends
on it, and keep no abort from getting through. In the recovery, a person ends each wait until the Rollout is done.
"""

from collections.abc import Callable

import msgspec

from rollwise.offline.cluster.objects import Json, get_in
from tests.simulation.referee import Rule, Violation
from tests.simulation.referee.approvals import FAILING_IMAGE
from tests.simulation.referee.facts import available, is_basic, is_invalid, status
from tests.simulation.referee.steady_state import BROKEN_IMAGE, NotSteady, SteadyState, SteadyStateCheck
from tests.simulation.trial.faults import INJECTED, Policies, Policy
from tests.simulation.trial.story import Move
from tests.simulation.trial.tenant import Tenant

STEADY_WITHIN = 150
"""Seconds within which a Rollout that nothing disturbs must reach a steady state, beside those that its pods take."""
QUIET = 35
"""Seconds for which it must then write nothing. That outlasts every back-off, delay and deadline that is drawn."""

_MOST_WAITS = 16


class Recovery:
    """Takes one Rollout from the end of the faults to Healthy, as a patient person would."""

    def __init__(self, tenant: Tenant, wait: Callable[[float], None], *, more_time: float = 0) -> None:
        """`wait` advances the clock, and `more_time` is added to `STEADY_WITHIN`."""
        self._tenant, self._facts, self._story, self._wait = tenant, tenant.facts, tenant.story, wait
        self._more_time = more_time
        self._has_aborted = False

    def run(self) -> None:
        """Ends each wait until the Rollout is done. Raises Violation if it gets stuck."""
        state = self._wait_until_steady(QUIET)
        if state is SteadyState.DONE:
            return
        if state in (SteadyState.PAUSED, SteadyState.HELD):
            state = self._after_one_more_change()
        for _ in range(_MOST_WAITS):
            self._tenant.make(self._next_move(state))
            if (state := self._wait_until_steady(1)) is SteadyState.DONE and (
                state := self._wait_until_steady(QUIET)
            ) is SteadyState.DONE:
                return
        raise Violation(Rule.REST, f"it is not done after a person has ended {_MOST_WAITS} waits")

    def _after_one_more_change(self) -> SteadyState:
        """Reverts the routers or scales a paused Rollout, and waits for it to follow.

        GitOps and autoscalers do not stop for a pause, and now nothing else would wake the controller.
        """
        if self._story.mesh:
            self._tenant.make(Move(0, "revert", ("routers",)))
        else:
            self._tenant.make(Move(0, "set_paused", (True,)))
            self._tenant.make(Move(0, "scale", (2 * get_in(self._facts.rollout, "spec", "replicas") + 3,)))
        return self._wait_until_steady(1)

    def expect_steady_under_policy(self) -> None:
        """Raises Violation unless the Rollout reaches a steady state while its housekeeping is refused."""
        self._wait_until_steady(0, Rule.BLOCKED)

    def _wait_until_steady(self, quiet: float, rule: Rule = Rule.REST) -> SteadyState:
        """Waits for a steady state with no write for `quiet` seconds. Raises a Violation of `rule` if none comes."""
        facts, tenant, clock, story = self._facts, self._tenant, self._facts.clock, self._story
        # Pods may be replaced one at a time, and each may have to drain.
        for_each = 1.5 * story.pod_start + 1 + story.drain_delay
        for_pods = get_in(facts.rollout, "spec", "replicas", default=0) * for_each
        deadline = clock.now + STEADY_WITHIN + self._more_time + for_pods + quiet + facts.record.clock_spread
        while True:
            self._wait(max(1, tenant.changed_at + quiet - clock.now) if quiet > 1 else 1)
            try:
                if clock.now - tenant.changed_at < quiet - 1e-6 or not (rollout := facts.rollout):
                    raise NotSteady("the writes do not stop")
                return SteadyStateCheck(tenant.referee, rollout).steady_state(has_lasting_policy=rule is Rule.BLOCKED)
            except NotSteady as unrest:
                if clock.now > deadline:
                    raise Violation(rule, str(unrest)) from None

    def _next_move(self, state: SteadyState) -> Move:
        """Returns what a person does to get the Rollout out of this state."""
        facts, ending = self._facts, self._story.ending
        rollout = facts.rollout or {}
        if state is SteadyState.INVALID:
            return Move(0, "set_invalid", (False,))
        if state is SteadyState.HELD or rollout["spec"].get("paused"):
            return Move(0, "set_paused", (False,))
        if state is SteadyState.PAUSED and (ending != "abort" or not self._has_aborted):
            self._has_aborted = ending == "abort"
            return Move(0, ending)
        if facts.wanted_image(rollout).startswith((BROKEN_IMAGE, FAILING_IMAGE)):
            return Move(0, "set_image", ("mended",))
        stable = facts.image(status(rollout).get("stableRS"))
        if state is SteadyState.NO_STABLE and ending == "abort":
            return Move(0, "set_image", (stable,))
        if state in (SteadyState.TIMED_OUT, SteadyState.NO_STABLE) or stable.startswith(BROKEN_IMAGE):
            return Move(0, "promote_full")
        return Move(0, "retry" if state is SteadyState.ABORTED else "promote")


RETRIED_WITHIN = 11
"""Seconds, for a write that was refused."""
LONGEST_BACK_OFF = 301
"""Seconds, for housekeeping that the API server has denied or dropped."""
ABORTED_WITHIN = 60
"""Seconds, beside those that pods take."""

_MOST_TRIES = 30  # A run that measures every second has that many statuses to write.
_TRIES_PER_CHANGE = 6
_DEADLINE = "metadata.annotations.scale-down-deadline"


def check_lasting_policy(tenant: Tenant, policies: Policies, events: list[Json], wait: Callable[[float], None]) -> None:
    """Checks two rounds of retries under the lasting policy, if there is one, and then an abort."""
    if (policy := policies.lasting) is None:
        return
    facts, changes = tenant.facts, tenant.changes_by_others
    seconds = LONGEST_BACK_OFF if policy.is_of_housekeeping and policy.effect != "fail" else RETRIED_WITHIN
    policies.met.clear()
    policies.resized.clear()
    wait(seconds)
    first_round, is_named = policies.met - policies.resized, _is_named(tenant, policy, events)
    for _ in range(RETRIED_WITHIN):
        wait(seconds / RETRIED_WITHIN)
        is_named |= _is_named(tenant, policy, events)
    for (namespace, name), tries in policies.met.items():
        if namespace == tenant.store.namespace:
            most = _MOST_TRIES + _TRIES_PER_CHANGE * (tenant.changes_by_others - changes)
            facts.require(tries <= most, Rule.LOOP, f"{name} is written {tries} times in {2 * seconds} s")
            goes_on = 0 < first_round[namespace, name] < tries - policies.resized[namespace, name]
            said = status(facts.rollout).get("message", "")
            facts.require(
                is_named or not goes_on, Rule.NAMED, f"{policy.field} of {name} fails; the status says {said!r}"
            )
    if policy.is_of_housekeeping:
        Recovery(tenant, wait).expect_steady_under_policy()
    _abort(tenant, policy, wait)


def _is_named(tenant: Tenant, policy: Policy, events: list[Json]) -> bool:
    """Returns whether the status names the failing write.

    Where the status itself cannot be written, an Event has to do.
    """
    is_status = (policy.kind, policy.field) == ("rollouts", "status")
    said = msgspec.json.encode(events if is_status else status(tenant.facts.rollout)).decode()
    return (INJECTED if policy.is_reported else "cannot ") in said


def _abort(tenant: Tenant, policy: Policy, wait: Callable[[float], None]) -> None:
    """Aborts the update, and requires that all traffic returns to stable in time."""
    facts = tenant.facts
    if (rollout := facts.rollout) is None or not _has_update_to_abort(tenant) or _abort_needs_write(policy, tenant):
        return
    tenant.make(Move(0, "abort"))
    story = tenant.story
    for_pods = get_in(rollout, "spec", "replicas", default=0) * (1.5 * story.pod_start + 1)
    deadline = facts.clock.now + ABORTED_WITHIN + for_pods + facts.record.clock_spread
    while status(facts.rollout).get("abort"):  # A new template or a promotion may have got there first.
        try:
            SteadyStateCheck(tenant.referee, facts.rollout or {}).expect_abort_through()
        except NotSteady as unrest:
            facts.require(facts.clock.now < deadline, Rule.ABORT, str(unrest))
            wait(1)
        else:
            return


def _has_update_to_abort(tenant: Tenant) -> bool:
    """Returns whether an update is under way. Without a status, a recorded promotion or stable's template ends it."""
    facts, ledger = tenant.facts, tenant.referee.approvals.ledger
    is_back = facts.wanted_image(facts.rollout or {}) == facts.image(ledger.stable)
    has_ended = "stableRS" not in status(facts.rollout) and (ledger.attempt.is_promotion_on_record or is_back)
    return ledger.attempt.pod_hash != ledger.stable and not has_ended


def _abort_needs_write(policy: Policy, tenant: Tenant) -> bool:
    """Returns whether traffic has no way back but by the very write that the policy blocks."""
    rollout, stable = tenant.facts.rollout or {}, tenant.facts.with_hash(tenant.referee.approvals.ledger.stable)
    if (policy.kind, policy.field) == ("replicasets", "spec.replicas"):
        return is_basic(rollout) or available(stable) < rollout["spec"].get("replicas", 0)
    if policy.kind == "replicasets" and policy.field in ("metadata.annotations", _DEADLINE):
        # An invalid spec claims no Service. One without a pod hash reaches the aborted pods until their deadline.
        is_unpinned = any(share[""] for share in tenant.referee.routing.written.values())
        return is_invalid(rollout) and is_unpinned
    return policy.kind in ("routers", "services") and not is_basic(rollout)
