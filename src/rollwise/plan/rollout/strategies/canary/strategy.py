"""The canary strategy: walks the steps, and then promotes the new revision.

    The current step                         It ends when
    setWeight, setCanaryScale, or a route    the revisions have their pods, and the traffic has followed
    pause                                    a user promotes, or its duration has passed
    analysis, experiment                     its run has succeeded, and an Experiment's traffic has left it
    plugin                                   the plugin has succeeded, and pods and traffic are in place
    (none is left)                           the new revision has all its pods and traffic. It is then promoted

1. `target` reads the stored step and `advance` ends it, so a step's end is stored before pods move for the next.
2. While the update is held no step ends, except for a pause that a user has promoted.
3. A full promotion and a rollback within `rollbackWindow` skip to the end of the steps. An abort returns to the first.
4. A step that has ended stays the current one while a freeze or the group holds the next: see `step_holds.py`.

Behind a router, `routed.py` says what a step's target is. Without one the pods divide the traffic, so the weight is
only turned into numbers of pods: see `_rolling_target`.
"""

from collections.abc import Callable

from msgspec import Struct

from rollwise.api.rollout import CanaryStrategy
from rollwise.api.status import BlueGreenStatus
from rollwise.api.steps import CanaryStep
from rollwise.plan.rollout import commands, promotion, step_plugins
from rollwise.plan.rollout.gates.gate import Gate, is_passed, run_of, wait_at
from rollwise.plan.rollout.holds import Blocked
from rollwise.plan.rollout.state import RolloutState
from rollwise.plan.rollout.strategies import scale_down_delay
from rollwise.plan.rollout.strategies.canary import routed, selectors, steps, traffic_status
from rollwise.plan.rollout.target import Target, held_sizes, pods_to_proceed
from rollwise.plan.rollout.traffic import drain, limits, routing, verification
from rollwise.plan.rollout.workloads.revision import Revision
from rollwise.plan.wait import Awaited, Wait
from rollwise.plan.writes import Event
from rollwise.routers.checks import Check


class Canary(Struct, frozen=True):
    """The `Strategy` for `spec.strategy.canary`. That protocol says what each public method is for."""

    spec: CanaryStrategy
    divide_pods: Callable[[RolloutState, int], tuple[int, int]]
    """`WorkloadDriver.divide_pods`: the canary and stable pods for a weight. For ReplicaSets, see `surge.py`."""

    @property
    def step_count(self) -> int:
        return len(self.spec.steps)

    def step_index(self, state: RolloutState) -> int:
        return steps.index(self.spec, state.status)

    def has_step_begun(self, state: RolloutState) -> bool:
        """It has if it has added pods, or if it needs no more and is a pause, a plugin or has its run."""
        at, step, gate = self.step_index(state), steps.current(self.spec, state.status), steps.gate(state, self.spec)
        if state.new.desired > (self._size_at(state, at - 1) if at else 0):
            return True
        is_running = (step and (step.pause or step.plugin)) or (gate and run_of(state, gate))
        return bool(is_running) and state.new.desired >= self._size_at(state, at)

    def normalize_status(self, state: RolloutState) -> RolloutState:
        """Puts the step index where the commands leave it (rule 3), and takes in the step plugins' answers."""
        count = len(self.spec.steps)
        if state.status.abort or (state.is_updating and not promotion.skip_reason(state)):
            state = state.with_status(current_step_index=steps.index(self.spec, state.status) if count else None)
        else:
            events = _skip_events(state) if count else []
            state = commands.clear_pauses(state).with_status(*events, current_step_index=count or None)
        state = step_plugins.record_answers(state, self.spec)
        return commands.abort(state, cause) if (cause := step_plugins.abort_cause(state, self.spec)) else state

    def gates(self, state: RolloutState) -> list[Gate]:
        return [gate for gate in (steps.gate(state, self.spec), steps.background_gate(state, self.spec)) if gate]

    def target(self, state: RolloutState) -> Target:
        return routed.target(state, self.spec) if self._is_routed else self._rolling_target(state)

    def record_traffic(self, state: RolloutState) -> RolloutState:
        return traffic_status.record_weights(state.with_status(blue_green=BlueGreenStatus()), self.spec)

    def advance(self, state: RolloutState) -> RolloutState:
        if state.stable is None:
            return state if state.is_held(Blocked.PROMOTION) else self._promote(state, promotion.INITIAL_DEPLOY)
        if state.is_promoted or state.status.abort:
            return state
        had_a_step = steps.current(self.spec, state.status) is not None
        while (step := steps.current(self.spec, state.status)) and self._is_over(state, step):
            following = self.step_index(state) + 1
            state = state.with_steps_ended(following)
            if state.is_step_held(following):
                return promotion.resume(state)
            state = self._end_step(state, step)
        if step:
            return self._pause_if_due(state, step)
        # The last step's end is stored first, so that stable begins to shrink before it is replaced.
        if had_a_step or steps.are_stopped(state, self.spec) or not self._is_ready_for_promotion(state):
            return state
        state = state.with_steps_ended(self.step_count + 1)
        if state.is_step_held(self.step_count + 1):
            return state
        why = promotion.skip_reason(state) or f"Completed all {len(self.spec.steps)} canary steps"
        return self._promote(state, why)

    def active_revision(self, state: RolloutState) -> Revision | None:
        return None

    def is_healthy(self, state: RolloutState) -> bool:
        return state.is_promoted and state.status.replicas == state.replicas

    def is_available(self, state: RolloutState) -> bool:
        return state.status.available_replicas >= state.replicas

    def waits(self, state: RolloutState) -> list[Wait]:
        target = self.target(state)
        for_step, draining = self._step_wait(state, target), drain.waits(state)
        # A drain holds pods up on purpose, and so says more than that they are still there.
        has_pods = state.new.available >= target.sizes[state.new_name]
        waits = [
            *step_plugins.waits(state, self.spec),
            *([*draining, for_step] if has_pods else [for_step, *draining]),
            traffic_status.traffic_wait(state, target),
            verification.targets_wait(state, routed.targets_checks(state, self.spec)),
            *scale_down_delay.waits(state.revisions.values(), state.now),
            *traffic_status.router_timers(state.routers, state.now),
        ]
        return [wait for wait in waits if wait]

    def is_fast_rollback(self, state: RolloutState) -> bool:
        return promotion.is_within_rollback_window(state)

    def checks(self, state: RolloutState) -> list[Check]:
        return verification.weight_checks(state) + routed.targets_checks(state, self.spec)

    @property
    def _is_routed(self) -> bool:
        return self.spec.traffic_routing is not None

    def _size_at(self, state: RolloutState, index: int) -> int:
        """Returns the pods that the new revision has once the step with that index has ended."""
        status = state.with_status(current_step_index=index).status
        if self._is_routed:
            return routed.canary_size(self.spec, status, state.replicas)
        return self.divide_pods(state, steps.weight(self.spec, status))[0]

    def _rolling_target(self, state: RolloutState) -> Target:
        """Returns the target without a router: the step's weight divides the pods, and old revisions get none."""
        if steps.are_stopped(state, self.spec) and not state.waits_for_first_step:
            sizes = held_sizes(state)
            return Target(sizes, selectors.targets(state, self.spec, sizes))
        sizes = {old.name: 0 for old in state.old if old.desired} | {state.new_name: state.replicas}
        if state.stable and state.is_updating:
            weight = 0 if state.waits_for_first_step else steps.weight(self.spec, state.status)
            sizes[state.new_name], sizes[state.stable.name] = self.divide_pods(state, weight)
        wanted_selectors = selectors.targets(state, self.spec, sizes)
        return Target(sizes, wanted_selectors, scale_down_at=dict.fromkeys(sizes), is_rolling=True)

    # Ending steps.

    def _is_over(self, state: RolloutState, step: CanaryStep) -> bool:
        """Tells whether the current step has ended, by the table at the top of this module."""
        if step.pause and commands.is_promote_given(state.status):
            return True  # Also under `spec.paused`, or a promote that arrives just before the unpause would be lost.
        if step.pause and state.progress and state.progress.ended > self.step_index(state):
            return not state.status.pause_conditions  # It ended while the next step was held.
        if steps.are_stopped(state, self.spec):
            return False
        if step.pause:
            condition = promotion.pause_condition(state.status, promotion.STEP_PAUSE)
            end = promotion.pause_end(condition, step.pause.seconds) if condition else None
            return end is not None and end <= state.now
        if step.plugin and not step_plugins.is_done(state.status, steps.index(self.spec, state.status)):
            return False
        if gate := steps.gate(state, self.spec):
            weights = state.status.canary.weights
            return is_passed(state, gate) and not (weights and weights.additional)
        return self._is_at_target(state)

    def _end_step(self, state: RolloutState, step: CanaryStep) -> RolloutState:
        ended = steps.index(self.spec, state.status) + 1
        event = Event("RolloutStepCompleted", f"Rollout step {ended}/{len(self.spec.steps)} completed ({step})")
        return promotion.resume(state.with_status(event, current_step_index=ended))

    def _pause_if_due(self, state: RolloutState, step: CanaryStep) -> RolloutState:
        """Sets the pause condition if the current step is a pause, and removes it if not."""
        if step.pause is None:
            # A user may have moved the index off a pause step, or promoted where there was no pause to end.
            return promotion.without_pause(state, promotion.STEP_PAUSE)
        # The end of the last pause is stored first. Until then the standing must go on naming that pause's step.
        stored, status = state.stored, state.status
        has_moved_on = stored.current_step_index != status.current_step_index or commands.is_promote_given(stored)
        follows_a_pause = stored.controller_pause and has_moved_on
        if status.pause_conditions or follows_a_pause or steps.are_stopped(state, self.spec):
            return state
        return promotion.pause(state, promotion.STEP_PAUSE)

    def _is_ready_for_promotion(self, state: RolloutState) -> bool:
        if state.new.is_promoted_by_workload:
            return False
        if self._is_routed:
            return self._is_at_target(state)
        return state.new.available >= pods_to_proceed(state.spec, state.replicas)

    def _promote(self, state: RolloutState, why: str) -> RolloutState:
        if self.spec.ping_pong:
            other = "pong" if state.status.canary.stable_ping_pong == "ping" else "ping"
            state = state.with_canary_status(stable_ping_pong=other)
        return promotion.promote(state, why)

    # Whether pods and traffic have arrived.

    def _is_at_target(self, state: RolloutState) -> bool:
        target = self.target(state)
        return self._has_its_traffic(state, target) and self._pods_wait(state, target) is None

    def _has_its_traffic(self, state: RolloutState, target: Target) -> bool:
        """Tells whether the selectors are switched, and every router has the step's weight and routes."""
        if not state.routers:
            return not any(routing.is_switch_due(state, target, wanted) for wanted in target.selectors)
        split = target.split
        if split is None or split.canary != routed.step_weight(state, self.spec):
            return False
        wants_routes = (split.header_routes or split.mirror_routes) and target.sizes[state.new_name]
        if wants_routes and not all(limits.may_route(state, router) for router in state.routers):
            return False
        return traffic_status.traffic_wait(state, target) is None

    def _step_wait(self, state: RolloutState, target: Target) -> Wait | None:
        """Returns what will end the current step: its pause, its run, or pods."""
        if state.is_between_steps:
            return None
        step = steps.current(self.spec, state.status)
        condition = promotion.pause_condition(state.status, promotion.STEP_PAUSE)
        if condition and step and step.pause:
            return promotion.pause_wait(promotion.pause_end(condition, step.pause.seconds))
        if (gate := steps.gate(state, self.spec)) and not is_passed(state, gate):
            return wait_at(state, gate)
        return self._pods_wait(state, target)

    def _pods_wait(self, state: RolloutState, target: Target) -> Wait | None:
        """Returns the wait for the new revision's pods to be available, or else for any revision to have its size."""
        if not state.status.abort:
            # Behind a router the target may be only a part of the step, as under `honor-max-surge`.
            by_step = self._is_routed and state.is_updating and not steps.are_stopped(state, self.spec)
            wanted = target.sizes[state.new_name]
            if by_step:
                wanted = routed.canary_size(self.spec, state.status, state.replicas)
            if state.new.available < pods_to_proceed(state.spec, wanted):
                return promotion.pods_wait(state.new, wanted)
        if self._is_routed:
            return self._stable_shrink_wait(state)
        waits = (
            _rolling_wait(revision, target.sizes.get(name, 0), is_stable=revision is state.stable)
            for name, revision in state.revisions.items()
        )
        return next(filter(None, waits), None)

    def _stable_shrink_wait(self, state: RolloutState) -> Wait | None:
        """Returns the wait for `dynamicStableScale` to shrink stable, the only other size that a routed step awaits.

        Routers keep traffic off pods that are left over, and a stable revision that is short of pods is no reason to
        hold up its replacement.
        """
        if not (state.stable and self.spec.dynamic_stable_scale and state.is_updating):
            return None
        wanted = routed.stable_size(self.spec, state.status, state.replicas, routed.step_weight(state, self.spec))
        return _scale_down_wait(state.stable, wanted) if state.stable.desired > wanted else None


def _rolling_wait(revision: Revision, wanted: int, *, is_stable: bool) -> Wait | None:
    """Returns the wait for a revision to have its size, where every pod gets traffic."""
    # A stable revision whose pods cannot be created must not hold up its replacement.
    can_grow = revision.failure is None and not revision.is_missing
    if is_stable and can_grow and min(revision.desired, revision.current) < wanted:
        return promotion.pods_wait(revision, wanted)
    present = max(revision.desired, revision.current if is_stable else revision.reported_available)
    return _scale_down_wait(revision, wanted) if present > wanted else None


def _scale_down_wait(revision: Revision, wanted: int) -> Wait:
    return Wait(Awaited.PODS, f"waiting for revision {revision.number} to scale down to {wanted}")


def _skip_events(state: RolloutState) -> list[Event]:
    """Returns the Event for a rollback that skips the steps, in the plan that begins it."""
    if not commands.begins_update(state):
        return []
    if state.is_promoted:
        return [Event("SkipSteps", "Rollback to stable ReplicaSets")]
    if state.is_updating and state.new.desired:
        return [Event("SkipSteps", "Rollback to active ReplicaSets within RollbackWindow")]
    return []
