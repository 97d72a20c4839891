"""The target of a canary behind traffic routers: a weight, and the pods that go with it.

The canary's weight comes about in four stages:

1. `steps.weight` is what the steps ask for: the latest `setWeight` up to `status.currentStepIndex`. `step_weight`,
   here, makes that 0 for a canary that is scaled to no pods, or that has no steps and is promoted by a switch.
2. `_wanted_weight`, here, is what the routers should have now. The first row that applies decides:

       No update, an abort, no available canary pod, or a canary Service on other pods    0
       The update is held                                                                 the present weight
       The canary has the pods for the step                                               the step's weight
       Its pods are still coming, and stable shrinks as they do (see `_weight_so_far`)    what they are worth
       Its pods are still coming                                                          the present weight

   In the last two rows it is never above the step's weight. The planner skips this stage, and the weight stays, while
   a change of course has yet to be stored. So it does while a hold such as an invalid spec blocks START, except that an
   abort goes ahead, and that `held_target` takes the traffic from a canary that cannot serve.
3. `traffic.limits.next_weight` is what is written to each router. It lags while the side that would gain traffic lacks
   the pods for it, as stable may after an abort, or does not lead to its revision yet. If the write is refused, the
   router keeps its former weight, and the status message says why.
4. `traffic_status.record_weights` copies the routers' weight into `status.canary.weights`. That keeps its former value
   while the routers disagree or cannot be read, or while it is the only record of a drain.

Sizes follow the step's weight, rounded up: with 10 replicas, `setWeight: 25` gives the canary 3 pods. Stable keeps all
10, or 8 with `dynamicStableScale`.
"""

from datetime import datetime

from msgspec import structs

from rollwise.api.memo import for_latest
from rollwise.api.rollout import CanaryStrategy, Rollout
from rollwise.api.status import RolloutStatus
from rollwise.api.values import scaled_value
from rollwise.plan.rollout import annotations, promotion
from rollwise.plan.rollout.state import RolloutState, total_weight
from rollwise.plan.rollout.strategies import scale_down_delay
from rollwise.plan.rollout.strategies.canary import selectors, steps, traffic_status
from rollwise.plan.rollout.strategies.scale_down_delay import ScaleDown
from rollwise.plan.rollout.target import Target, held_sizes, pods_to_proceed
from rollwise.plan.rollout.traffic import model, room, verification
from rollwise.plan.rollout.traffic.routers import Side
from rollwise.routers.checks import Check


@for_latest
def target(state: RolloutState, spec: CanaryStrategy) -> Target:
    """Returns the weight, the sizes and the selectors that the current step calls for."""
    weight = _wanted_weight(state, spec)
    sizes = {state.new_name: _canary_size_now(state, spec) if state.is_updating else _promoted_size(state, spec)}
    if state.stable and state.is_updating:
        sizes[state.stable.name] = _stable_size_now(state, spec, weight)
    deadlines: dict[str, datetime | None] = dict.fromkeys(sizes)
    for name, scale_down in _scale_downs(state, spec).items():
        sizes[name], deadlines[name] = scale_down.size, scale_down.deadline
    sized = room.make_room(state, Target(sizes, scale_down_at=deadlines))
    return structs.replace(
        sized,
        selectors=selectors.targets(state, spec, sized.sizes),
        # A first deploy has nothing to divide until it is stable, which it is from the next plan on.
        split=traffic_status.split_at(state, spec, weight) if state.stable else None,
        canary_cap=canary_size(spec, state.status, state.replicas) if steps.canary_scale(spec, state.status) else None,
    )


# The weight.


def step_weight(state: RolloutState, spec: CanaryStrategy) -> int:
    """Returns the weight at which the current step, or the last of all, is complete."""
    if not state.is_updating or not canary_size(spec, state.status, state.replicas):
        return 0
    # Without steps the stable Service is simply switched, unless stable is to shrink or its Service is to stay put.
    is_switched = not spec.steps and not spec.dynamic_stable_scale and spec.ping_pong is None
    return 0 if is_switched else steps.weight(spec, state.status)


def _wanted_weight(state: RolloutState, spec: CanaryStrategy) -> int:
    """Returns the weight that the routers should have now, by the table at the top of this module."""
    if not _may_have_traffic(state):
        return 0
    of_step = step_weight(state, spec)
    present = _present_weight(state, of_step)
    if steps.are_stopped(state, spec):
        return present
    if state.new.available >= pods_to_proceed(state.spec, canary_size(spec, state.status, state.replicas)):
        return of_step
    return min(of_step, max(present, _weight_so_far(state, spec)))


def _may_have_traffic(state: RolloutState) -> bool:
    """Tells whether an update is under way, and the routers' canary side leads to at least one of its pods."""
    canary_side = (selector for router in state.routers for selector in router.selectors(Side.CANARY))
    is_under_way = state.is_updating and not state.status.abort and state.new.available > 0
    return is_under_way and all(state.selected_by(selector) is state.new for selector in canary_side)


def _present_weight(state: RolloutState, of_step: int) -> int:
    """Returns the weight that this revision has been given so far.

    The routers may be ahead of the status, but only up to the step's weight. Anything higher was set by someone else.
    """
    recorded = state.stored.canary.weights
    in_status = recorded.canary.weight if recorded and recorded.canary.pod_template_hash == state.new.pod_hash else 0
    in_routers = max((router.seen.canary for router in state.routers), default=0)
    return min(state.total_weight, max(in_status, in_routers if in_routers <= of_step else 0))


def _weight_so_far(state: RolloutState, spec: CanaryStrategy) -> int:
    """Returns the weight that the canary's available pods are worth, where weight follows them as they come, or 0.

    It does under `dynamicStableScale`, so that stable makes room as it goes, with `honor-max-surge` or when the steps
    are skipped.
    """
    pods, replicas, total = state.new.available, max(1, state.replicas), state.total_weight
    if _honors_max_surge(state.rollout, state.status, spec):
        # Rounded up, or stable would never free a pod: 1 of 3 is 34%, which leaves stable 2, where 33% leaves it 3.
        return min(-(-total * pods // replicas), ((pods + 1) * total - 1) // replicas)
    return total * pods // replicas if spec.dynamic_stable_scale and promotion.skip_reason(state) else 0


# The sizes.


def canary_size(spec: CanaryStrategy, status: RolloutStatus, replicas: int) -> int:
    """Returns the canary's size at which the current step is complete."""
    scale = steps.canary_scale(spec, status)
    if scale and scale.replicas is not None:
        return _at_least_min_pods(spec, replicas, scale.replicas) if spec.dynamic_stable_scale else scale.replicas
    return _pods_for(spec, replicas, (scale.weight or 0) if scale else steps.weight(spec, status))


def stable_size(spec: CanaryStrategy, status: RolloutStatus, replicas: int, canary_weight: int) -> int:
    """Returns stable's size beside a canary of that weight. Only `dynamicStableScale` makes it less than `replicas`."""
    scale = steps.canary_scale(spec, status)
    if not spec.dynamic_stable_scale or (scale and scale.replicas is not None):
        return replicas
    given_up = min(canary_weight, scale.weight or 0) if scale else canary_weight
    return _pods_for(spec, replicas, total_weight(spec) - given_up)


def _canary_size_now(state: RolloutState, spec: CanaryStrategy) -> int:
    """Returns the canary's size during an update: the step's, unless it is aborted, held or limited by the surge."""
    replicas, total, present = state.replicas, state.total_weight, state.new.desired
    if state.status.abort:
        return min(present, replicas)
    if steps.are_stopped(state, spec):
        return held_sizes(state)[state.new_name]
    of_step = canary_size(spec, state.status, replicas)
    if not _honors_max_surge(state.rollout, state.status, spec) or state.stable is None:
        return of_step
    # One unit of weight may be worth several pods, and stable cannot go below its minimum.
    unit = replicas // total + 2 if replicas > total else 1
    surge = max(scaled_value(spec.max_surge, replicas, round_up=True), unit, spec.min_pods_per_replica_set)
    return min(of_step, max(present, replicas + surge - state.stable.desired))


def _stable_size_now(state: RolloutState, spec: CanaryStrategy, wanted_weight: int) -> int:
    """Returns stable's size during an update: enough for the traffic that it has, and for what it is about to get."""
    recorded = state.stored.canary.weights
    lower = min(wanted_weight, state.total_weight - recorded.stable.weight) if recorded else wanted_weight
    return stable_size(spec, state.status, state.replicas, lower if state.routers else step_weight(state, spec))


def _promoted_size(state: RolloutState, spec: CanaryStrategy) -> int:
    """Returns the size outside an update, which is `replicas` unless a first deploy is held before it has any pod."""
    never_started = not any(revision.desired for revision in state.revisions.values())
    return held_sizes(state)[state.new_name] if never_started and steps.are_stopped(state, spec) else state.replicas


def _honors_max_surge(rollout: Rollout, status: RolloutStatus, spec: CanaryStrategy) -> bool:
    is_asked = spec.dynamic_stable_scale and annotations.honors_max_surge(rollout)
    return is_asked and not steps.canary_scale(spec, status)


def _pods_for(spec: CanaryStrategy, replicas: int, weight: int) -> int:
    return _at_least_min_pods(spec, replicas, -(-replicas * weight // total_weight(spec)))


def _at_least_min_pods(spec: CanaryStrategy, replicas: int, size: int) -> int:
    return max(size, min(spec.min_pods_per_replica_set, replicas)) if size else 0


# Revisions on their way out.


def targets_checks(state: RolloutState, spec: CanaryStrategy) -> list[Check]:
    """Lists the check that an ALB has the promoted revision's pods, until the former one has its deadline."""
    is_behind_alb = spec.traffic_routing is not None and spec.traffic_routing.alb is not None
    is_due = (
        is_behind_alb
        and state.is_promoted
        and any(old.desired and not old.marks.scale_down_at for old in state.old)
        and not room.is_needed_by(state.stable)
    )
    return verification.targets_checks(state, selectors.stable_service(spec, state.status)) if is_due else []


def _scale_downs(state: RolloutState, spec: CanaryStrategy) -> dict[str, ScaleDown]:
    """Returns the scale-downs of the old revisions, and of an aborted one.

    A size of 0 is only the goal: the guard keeps whatever the traffic still needs.
    """
    weights, at_once = model.traffic_of(state).weights, ScaleDown(0, None)
    is_unverified = verification.targets_wait(state, targets_checks(state, spec))
    scale_downs, idle = {}, []
    for revision in (old for old in state.old if old.desired and not is_unverified):
        is_superseded_canary = state.is_updating and not revision.marks.scale_down_at
        if spec.dynamic_stable_scale or is_superseded_canary:
            scale_downs[revision.name] = at_once
        elif weights[revision.pod_hash]:
            scale_downs[revision.name] = ScaleDown(revision.desired, None)
        else:
            idle.append(revision)
    scale_downs |= scale_down_delay.for_old(
        state, idle, spec.scale_down_delay_seconds, spec.scale_down_delay_revision_limit
    )
    if state.status.abort:
        delay = spec.abort_scale_down_delay_seconds
        aborted = at_once if spec.dynamic_stable_scale and delay is None else scale_down_delay.for_aborted(state, delay)
        scale_downs |= {state.new_name: aborted} if aborted else {}
    return scale_downs
