"""The holds that come into force between two steps: those of freezes and windows, and those of a group.

Each names the first step that may not begin, in `Hold.from_step`. The status counts the steps that have begun, so the
one under way can finish, even under a new leader. With `from_step` 2:

    The update is                           What happens
    at index 0 or 1, under way              it goes on
    at index 1, and that step has ended     the index stays, and the hold is reported. A promote has ended a pause
    at index 2 or later, moved by a user    the hold blocks that step, as any other hold would. So for a full promotion

Never held here: a first deploy, an abort, a return to stable and a fast rollback. None of them is an update that takes
steps. Scaling, a restart and background analysis go on, as under every hold.
"""

from collections.abc import Iterator

from msgspec import structs

from rollwise.api import release
from rollwise.api.release import StepProgress
from rollwise.plan.rollout import commands, freezes, holds
from rollwise.plan.rollout.holds import Blocked, Hold
from rollwise.plan.rollout.snapshot import Snapshot
from rollwise.plan.rollout.state import RolloutState
from rollwise.plan.rollout.status.conditions import with_condition
from rollwise.plan.rollout.strategies.strategy import Strategy
from rollwise.plan.wait import Wait
from rollwise.plan.writes import Event

ROLLOUT_HELD = "RolloutHeld"


def takes_steps(state: RolloutState, strategy: Strategy) -> bool:
    """Tells whether this is an update that a freeze or a group can stop."""
    return state.is_updating and not state.status.abort and not strategy.is_fast_rollback(state)


# Before anything moves.


def with_progress(snapshot: Snapshot, state: RolloutState, strategy: Strategy) -> RolloutState:
    """Sets `state.progress`, if a freeze, a window or a group applies. The step index must be as users have left it."""
    applies = release.group_of(state.rollout) or freezes.applies(state.rollout, snapshot.freezes, state.now)
    stored = release.step_progress(state.stored)
    if not (applies or stored) or not state.is_updating or state.status.abort:
        return state
    step = strategy.step_index(state)
    if commands.begins_update(state) or commands.is_retry(state.stored, state.status):
        progress = StepProgress()
    elif stored is None:
        progress = StepProgress(step + strategy.has_step_begun(state), step)
    elif max(stored) > step + 1:
        progress = StepProgress(step, step)  # A user has moved the index back.
    else:
        progress = stored
    return structs.replace(state, progress=progress)


def impose(snapshot: Snapshot, state: RolloutState, strategy: Strategy) -> RolloutState:
    """Works out the holds on the steps to come, and imposes those that block the current one."""
    if state.progress is None or not takes_steps(state, strategy):
        return structs.replace(state, progress=None) if state.progress else state
    step, (begun, ended) = strategy.step_index(state), state.progress
    # Readiness for promotion is shown anew by each plan, so that no peer is promoted beside pods that have failed.
    progress = StepProgress(begun, min(max(ended, step), strategy.step_count))
    upcoming = (*_freeze_holds(snapshot, state, begun, strategy.step_count), *_group_holds(snapshot, state, begun))
    return structs.replace(state, progress=progress, upcoming_holds=upcoming).with_holds_on_step(step)


def _freeze_holds(snapshot: Snapshot, state: RolloutState, begun: int, step_count: int) -> Iterator[Hold]:
    """Yields the holds of freezes. Once the last pods are on their way, only the promotion is left, which adds none."""
    if begun <= step_count and not freezes.is_overridden(state.rollout, state.new):
        yield from (holds.frozen(wait, begun) for wait in freezes.waits(state.rollout, snapshot.freezes, state.now))


def _group_holds(snapshot: Snapshot, state: RolloutState, begun: int) -> Iterator[Hold]:
    if not release.group_of(state.rollout):
        return
    from rollwise.plan.rollout import groups

    if (group := groups.read_group(snapshot, state)) and not groups.is_over(state, group):
        yield from groups.step_holds(state, group, begun)


def abort_with_group(snapshot: Snapshot, state: RolloutState, strategy: Strategy) -> RolloutState:
    """Aborts the update if another member of its group has failed."""
    if not release.group_of(state.rollout) or not state.is_updating or strategy.is_fast_rollback(state):
        return state
    from rollwise.plan.rollout import groups

    group = groups.read_group(snapshot, state)
    return groups.abort_for_failure(state, group) if group and not groups.is_over(state, group) else state


def without_holds_if_aborted(state: RolloutState) -> RolloutState:
    """Lifts these holds from an update that this plan has aborted."""
    if not state.status.abort or state.progress is None:
        return state
    others = tuple(hold for hold in state.imposed_holds if hold.from_step is None)
    return structs.replace(state, progress=None, upcoming_holds=(), imposed_holds=others)


# After the move.


def with_step_begun(state: RolloutState, strategy: Strategy) -> RolloutState:
    """Counts the current step as begun, if pods and traffic have been free to move for it."""
    if state.progress is None or state.is_held(Blocked.STEPS):
        return state
    begun = max(state.progress.begun, strategy.step_index(state) + 1)
    return structs.replace(state, progress=state.progress._replace(begun=begun))


def with_holds_reached(state: RolloutState) -> RolloutState:
    """Imposes the holds that the update has come to by ending a step, so that they are reported."""
    return state.with_holds_on_step(state.progress.ended) if state.progress else state


def upcoming_waits(state: RolloutState) -> list[Wait]:
    """Lists the waits for the freezes that will hold the update once the step under way has ended."""
    waits = (hold.wait for hold in state.upcoming_holds if hold.reason == release.FROZEN and hold.wait)
    return [structs.replace(wait, message=f"the next step is {wait.message}") for wait in waits]


def with_held_condition(state: RolloutState) -> RolloutState:
    """Brings the Held condition up to date, and announces a freeze or a window when it first stops the update."""
    hold = next((hold for hold in state.holds if hold.from_step is not None), None)
    if hold is None or hold.wait is None or state.status.abort:
        return with_condition(state, release.HELD, None)
    is_news = hold.reason == release.FROZEN and (
        not release.frozen_condition(state.stored) or commands.has_new_template(state)
    )
    if is_news:
        state = state.with_status(Event(ROLLOUT_HELD, f"Revision {state.new.number} is {hold.wait.message}"))
    return with_condition(state, release.HELD, ("True", hold.reason, hold.wait.message))


def record(snapshot: Snapshot, state: RolloutState, strategy: Strategy) -> tuple[RolloutState, list[Wait]]:
    """Brings the other conditions of `api/release.py` up to date. Also returns what an aborted member waits for."""
    is_stepping, forbidden = takes_steps(state, strategy), snapshot.freezes.forbidden
    if not is_stepping:
        state = with_condition(with_condition(state, release.HELD, None), release.STEPS, None)
    elif not state.is_held(Blocked.START):
        state = with_condition(state, release.STEPS, state.progress and ("True", "Counted", str(state.progress)))
    unread = ("False", "Forbidden", f"no new Freeze can hold it: {forbidden}") if forbidden and is_stepping else None
    state = with_condition(_with_override_event(state), release.FREEZES_READ, unread)
    if not release.group_of(state.rollout):
        return with_condition(state, release.RELEASE_CONDITION, None), []
    return _record_release(snapshot, state, strategy)


def _record_release(snapshot: Snapshot, state: RolloutState, strategy: Strategy) -> tuple[RolloutState, list[Wait]]:
    """Records where a member of a group stands in its release, and returns what it waits for if it is aborted."""
    from rollwise.plan.rollout import groups

    if (group := groups.read_group(snapshot, state)) is None:
        return with_condition(state, release.RELEASE_CONDITION, None), []
    now = groups.release_of(state, group, is_fast_rollback=state.is_updating and strategy.is_fast_rollback(state))
    state = state.with_status(*groups.failure_events(group, now, state.rollout.metadata.name))
    condition = str(now.state.is_at_rest), now.state.value, str(now)
    return with_condition(state, release.RELEASE_CONDITION, condition), groups.abort_waits(group, now)


def _with_override_event(state: RolloutState) -> RolloutState:
    """Announces that an override has lifted the hold of a freeze."""
    held = release.frozen_condition(state.stored)
    if not (held and state.progress and freezes.is_overridden(state.rollout, state.new)):
        return state
    message = f"Revision {state.new.number} goes on by an override, though it is {held.message}"
    return state.with_status(Event("FreezeOverridden", message, warning=True))
