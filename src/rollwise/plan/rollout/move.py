"""Moves pods and traffic toward a target, as far as is safe now. Every size, selector and weight is set from here.

Pods are added, then selectors point at them, then weight shifts, and only then do the other pods go. That order is not
spelled out. Each kind of write is tried in turn, and the guard (`traffic/limits.py`) holds it back until its time has
come: no traffic without available pods, and no scale-down of pods that have traffic or are still draining.
"""

from collections.abc import Mapping
from functools import partial

from msgspec import structs

from rollwise.api import names
from rollwise.api.meta import format_time
from rollwise.plan.rollout import journal
from rollwise.plan.rollout.draft import RolloutDraft
from rollwise.plan.rollout.state import RolloutState
from rollwise.plan.rollout.target import Target
from rollwise.plan.rollout.traffic import drain, limits, routing
from rollwise.plan.rollout.workloads.marks import DRAINING, SHRUNK
from rollwise.plan.rollout.workloads.revision import Revision
from rollwise.plan.writes import AnnotationChanges

# What a refusal's message calls each mark that may be written without a change of size.
_ASPECTS = {
    names.DESIRED_REPLICAS: "the desired replicas",
    names.SCALE_DOWN_DEADLINE: "the scale-down deadline",
    SHRUNK: "the shrunk mark",
}


def move(draft: RolloutDraft, state: RolloutState, target: Target) -> RolloutState:
    """Plans the writes toward `target` that are safe now, and returns the state after them.

    It goes no further than the first write that takes traffic from pods.
    """
    state = routing.move_traffic(draft, state, target)
    if draft.lowers_weight:
        return state
    state = drain.start_timers(draft, state)

    sizes_before = {name: revision.desired for name, revision in state.revisions.items()}
    # One resize may make room for the next, or let a selector move, so look again after each.
    while any(_resize(draft, state, target, revision) for revision in _in_order(state, target)):
        state = routing.move_traffic(draft, draft.apply_to(state), structs.replace(target, split=None))
        if draft.lowers_weight:
            return state
    if draft.driver.remove_surplus(draft, state, target, partial(_marks_for_size, state, target)):
        state = draft.apply_to(state)

    _mark_unresized(draft, state, target, sizes_before)
    return draft.apply_to(state)


def _in_order(state: RolloutState, target: Target) -> list[Revision]:
    """Lists the revisions that the target sizes: stable, then the new one, then the old ones."""
    in_use = [state.stable, state.new] if state.is_updating else [state.new]
    return [revision for revision in (*in_use, *state.old) if revision and revision.name in target.sizes]


def _resize(draft: RolloutDraft, state: RolloutState, target: Target, revision: Revision) -> bool:
    """Scales one revision as far as the driver and the guard allow, and tells whether a write is planned."""
    size = draft.driver.next_size(state, target, revision)
    if size < revision.desired:
        size = min(revision.desired, max(size, limits.pods_to_keep(state, target, revision)))
    if size == revision.desired:
        return False
    return journal.resize(draft, state, revision, size, _marks_for_size(state, target, revision, size))


def _mark_unresized(draft: RolloutDraft, state: RolloutState, target: Target, sizes_before: Mapping[str, int]) -> None:
    """Updates the marks of the revisions that were at their target size already. Any other gets them with a resize."""
    for revision in _in_order(state, target):
        if sizes_before[revision.name] == revision.desired == target.sizes[revision.name]:
            for key, value in _marks_for_size(state, target, revision, revision.desired).items():
                draft.mark(revision, _ASPECTS[key], {key: value})


def _marks_for_size(state: RolloutState, target: Target, revision: Revision, size: int) -> AnnotationChanges:
    """Returns the marks that a revision should have, or lose, when it has `size`."""
    is_resized, is_stable = size != revision.desired, revision is state.stable
    marks: dict[str, str | None] = {}
    if is_resized or is_stable or revision is state.new:
        marks[names.DESIRED_REPLICAS] = str(state.replicas)
    if is_resized and not (size and drain.former_weight(state, revision)):
        marks[DRAINING] = None
    if is_stable and state.routers and size < min(revision.desired, state.replicas):
        marks[SHRUNK] = "true"
    elif is_stable and revision.available >= state.replicas:
        marks[SHRUNK] = None
    if revision.name in target.scale_down_at and size <= target.sizes[revision.name]:
        deadline = target.scale_down_at[revision.name]
        marks[names.SCALE_DOWN_DEADLINE] = format_time(deadline) if deadline else None
    return marks
