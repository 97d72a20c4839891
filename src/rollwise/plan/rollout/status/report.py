"""Finishes a plan: works out the counts, conditions, waits and phase, and plans the one status write.

Every wait reaches users from here. In order, the most pressing first:

    refused writes and other failures   `_failures`
    a restart                           `commands.restart_waits`
    the holds                           `Hold.wait`
    an abort                            `_update_waits`
    the current step or stage           `Strategy.waits`
    freezes to come, and the group      `step_holds`
    timers, which hold nothing up       the progress deadline, and the count of pods' restarts
"""

from collections.abc import Sequence
from datetime import datetime

import msgspec
from msgspec import structs

from rollwise.api import kinds, names
from rollwise.api.meta import format_time
from rollwise.api.rollout import Rollout, RolloutSpec
from rollwise.api.status import DurationStatus, RolloutStatus
from rollwise.plan.rollout import commands, journal, restart_limit, standing, step_holds, step_plugins
from rollwise.plan.rollout.draft import RolloutDraft
from rollwise.plan.rollout.holds import STABLE_MISSING, Blocked
from rollwise.plan.rollout.snapshot import Plan
from rollwise.plan.rollout.state import RolloutState
from rollwise.plan.rollout.status import conditions, deferral
from rollwise.plan.rollout.status.duration import with_duration
from rollwise.plan.rollout.status.phase import with_phase
from rollwise.plan.rollout.strategies import scale_down_delay
from rollwise.plan.rollout.strategies.strategy import Strategy
from rollwise.plan.rollout.traffic import drain
from rollwise.plan.rollout.workloads import workload_ref
from rollwise.plan.rollout.workloads.revision import Revision
from rollwise.plan.wait import Awaited, Topic, Wait
from rollwise.plan.writes import UPDATE_STATUS, Event, Json, Verb, Write, merge_patch


def report(draft: RolloutDraft, state: RolloutState, strategy: Strategy, *, resized: bool) -> Plan:
    """Returns the finished plan, with the status as its last required write. `resized` says that it scales pods."""
    follows_spec, canary = not state.is_held(Blocked.START), state.spec.strategy.canary
    state = _with_counts(state, strategy.active_revision(state))
    conditions.remember_best_progress(draft, state)
    state = step_holds.with_held_condition(step_holds.with_holds_reached(state))
    state = conditions.with_conditions(state, strategy, draft.driver.creation_refusal(draft, state.new))

    update_waits = _update_waits(state, strategy)
    state, timers = _with_deadline(state, update_waits, resized=resized)
    state, group_waits = step_holds.record(draft.snapshot, state, strategy)
    timers += restart_limit.timers(state, draft.snapshot.default_max_restarts)

    finished: list[DurationStatus] = []
    if follows_spec or commands.is_retry(state.stored, state.status):
        state, finished = with_duration(state, strategy, update_waits if follows_spec else ())
    if follows_spec:
        generation = draft.rollout_metadata.annotations.get(names.WORKLOAD_GENERATION, "")
        state = state.with_status(workload_observed_generation=generation)
    new_standing = standing.changed(state, workload_scaled_down=workload_ref.scale_down(draft, state))
    unstored_entries = journal.record(draft, state, new_standing)

    of_workload = draft.driver.waits(state)
    timers += [wait for wait in of_workload if wait.is_timer]
    failures = _failures(draft, state) + [wait for wait in of_workload if not wait.is_timer]
    restart_waits = commands.restart_waits(state.spec, state.status, state.now) if follows_spec else []
    waits, events = [*failures, *restart_waits, *update_waits, *group_waits], _events(state)
    status = structs.replace(state.status, observed_generation=str(state.rollout.metadata.generation))
    status = with_phase(state.spec, status, waits, step_plugins.pending_cleanup(state, canary) if canary else "")
    store_status(draft, status, *events, log=unstored_entries)
    plan = Plan(
        writes=draft.writes,
        waits=_without_past_times(waits + timers, state.now),
        finished=tuple(finished),
        checks=tuple(strategy.checks(state)),
        calls=tuple(step_plugins.due_calls(state, canary) if canary and follows_spec else ()),
        report_can_wait=not failures and deferral.can_status_wait(state, status, events),
    )
    return deferral.with_next_plan_put_off(plan, state, status, resized=resized)


def report_unstarted(draft: RolloutDraft, rollout: Rollout, wait: Wait, now: datetime) -> Plan:
    """Returns the finished plan of a Rollout that has never had a revision. `wait` says why, as for an invalid spec."""
    status = conditions.with_validity(rollout.status, rollout.metadata.name, wait.cause, now.replace(microsecond=0))
    status = structs.replace(status, observed_generation=str(rollout.metadata.generation))
    waits = (*draft.failures, wait)
    status = with_phase(rollout.spec, status)
    store_status(
        draft, status if wait.cause else structs.replace(status, phase="Progressing", message=waits[0].message)
    )
    return Plan(draft.writes, (wait,) if wait.cause else waits)


def store_status(draft: RolloutDraft, status: RolloutStatus, *events: Event, log: tuple[str, ...] = ()) -> None:
    """Plans the status write, if anything has changed. Only the changes are sent, since users write to it too."""
    rollout = draft.snapshot.rollout
    if status == rollout.status:
        return
    patch = merge_patch(msgspec.to_builtins(rollout.status), msgspec.to_builtins(status))
    # Tools expect these two even when empty, and decoding cannot tell an empty one from a missing one.
    always: Json = {"blueGreen": {}, "canary": {}}
    if not status.abort and not all(revision.is_stored for revision in draft.driver.revisions().values()):
        always["abort"] = None  # Nor a missing one from the `false` that a retry of the previous revision left.
    body = {"status": always | patch}
    draft.add(Write(UPDATE_STATUS, Verb.PATCH_STATUS, kinds.ROLLOUT, rollout.metadata, body, events, log=log))


# Counts.


def _with_counts(state: RolloutState, active: Revision | None) -> RolloutState:
    """Sets the counts of pods, and the selector for autoscalers. Under blue-green most are the active revision's."""
    revisions = list(state.revisions.values())
    counted = [active] if active else revisions
    selector = active.selector if active else state.spec.selector
    return state.with_status(
        replicas=sum(revision.current for revision in revisions),
        updated_replicas=state.new.current,
        hpa_replicas=_scale_replicas(state.spec, state.stable, sum(revision.current for revision in counted)),
        ready_replicas=sum(revision.ready for revision in counted),
        available_replicas=sum(revision.reported_available for revision in counted),
        selector=state.status.selector if state.spec_error else str(selector),
    )


def _scale_replicas(spec: RolloutSpec, stable: Revision | None, pods: int) -> int:
    """Returns the scale subresource's `status.replicas`: during a canary update, at most `spec.replicas`.

    While an `AverageValue` metric is within its tolerance of 10%, the HPA copies this number into `spec.replicas`.
    With 20 stable pods and 2 canary pods it would ask for 22, which makes 25 pods, and then go back to 20, for ever.
    """
    has_other_revisions = pods > (stable.current if stable else pods)
    return min(pods, spec.replicas or 0) if spec.strategy.canary and has_other_revisions else pods


# Waits and Events.


def _update_waits(state: RolloutState, strategy: Strategy) -> list[Wait]:
    """Lists what the update waits for, the holds first."""
    waits = [hold.wait for hold in state.holds if hold.wait]
    if state.is_held(Blocked.START):
        return [*waits, *scale_down_delay.waits(state.revisions.values(), state.now), *drain.waits(state)]
    if state.status.abort:
        waits.append(Wait(Awaited.PERSON, "waiting for a retry or a new template", topic=Topic.ABORT))
    return waits + strategy.waits(state) + step_holds.upcoming_waits(state)


def _failures(draft: RolloutDraft, state: RolloutState) -> list[Wait]:
    """Lists the waits for refused writes, for revisions that cannot get pods, and for the snapshot's errors."""
    in_use = {revision.name: revision for revision in (state.stable, state.new) if revision}
    messages = [
        f"{revision.kind} {name} is being deleted, and gets no pods until its finalizers let it go"
        for name, revision in in_use.items()
        if revision.is_being_deleted
    ]
    if failure := state.status.condition("ReplicaFailure"):
        messages.append(failure.message)
    return draft.failures + [Wait(Awaited.RETRY, message) for message in (*messages, *draft.snapshot.dependency_errors)]


def _with_deadline(state: RolloutState, waits: list[Wait], *, resized: bool) -> tuple[RolloutState, list[Wait]]:
    """Enforces the progress deadline unless it is suspended, and also returns its timer."""
    if any(hold.suspends_deadline for hold in state.holds) or any(_excuses_delay(state, wait) for wait in waits):
        return state, []
    state = conditions.with_deadline_enforced(state, resized=resized)
    if (deadline := conditions.next_deadline(state.spec, state.status)) is None:
        return state, []
    message = f"the progress deadline is at {format_time(deadline)}"
    return state, [Wait(Awaited.TIME, message, deadline, Topic.DEADLINE)]


def _excuses_delay(state: RolloutState, wait: Wait) -> bool:
    """Tells whether the time spent on this wait is intended, and so does not count against the progress deadline."""
    is_scale_down_delay = wait.awaited is Awaited.TIME and state.is_promoted and state.new.available >= state.replicas
    is_paused = bool(state.status.pause_conditions)
    return wait.awaited in (Awaited.VERDICT, Awaited.DRAIN) or is_scale_down_delay or is_paused


def _without_past_times(waits: Sequence[Wait], now: datetime) -> tuple[Wait, ...]:
    """Takes the time off waits that have run out while something else holds the update, so that they ring no more."""
    return tuple(structs.replace(wait, until=None) if wait.until and wait.until <= now else wait for wait in waits)


def _events(state: RolloutState) -> list[Event]:
    """Lists the Events of this plan's decisions, and a Warning for a missing stable revision or plugin that is news."""
    events = list(state.events)
    if (wait := state.wait_of(STABLE_MISSING)) and wait.message not in state.stored.message:
        events.append(Event(STABLE_MISSING, wait.message, warning=True))
    if canary := state.spec.strategy.canary:
        events += step_plugins.missing_plugin_events(state, canary)
    return events
