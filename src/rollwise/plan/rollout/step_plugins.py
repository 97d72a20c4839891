"""Plugin steps: which call is due, and what becomes of its answer.

A plan asks for a call, the controller makes it in the background, and a later snapshot has the answer.
`status.canary.stepPluginStatuses` has an entry for each step and operation:

    Run        stored before the first call, so that an abort knows of work whose first answer is still out
    Terminate  once, for an unfinished Run that the update has gone past
    Abort      once, for each Run that has not failed, the last first

1. Calls follow only what is stored. So a call stays due, and its answer stands, until that answer is stored in turn.
2. A Rollout has one call out at a time.
3. Argo Rollouts makes its calls before it writes the status, and tools count on that. So a Go plugin's Run has no
   phase until it has answered, and its Terminate or Abort comes before the Rollout's final phase.
4. A new revision and a retry each clear all the entries, in the write that begins them. Otherwise the success of an
   earlier attempt, which an Abort has since undone, would count for this one.
"""

from collections.abc import Container
from datetime import datetime, timedelta

import msgspec
from msgspec import structs

from rollwise.api.hashing import same_steps
from rollwise.api.rollout import CanaryStrategy, Rollout
from rollwise.api.status import RolloutStatus, StepPluginStatus
from rollwise.api.values import parse_duration
from rollwise.plan.rollout import commands, promotion
from rollwise.plan.rollout.holds import Blocked
from rollwise.plan.rollout.plugin_calls import StepAnswer, StepCall
from rollwise.plan.rollout.state import RolloutState
from rollwise.plan.rollout.workloads.revision import Revision
from rollwise.plan.wait import Awaited, Wait
from rollwise.plan.writes import Event
from rollwise.steps import Phase

RUN, TERMINATE, ABORT = "Run", "Terminate", "Abort"

_UNANSWERED = ""
_SHORTEST_POLL = timedelta(seconds=10)
_USUAL_BACKOFF = timedelta(seconds=30)
_LONGEST_POLL = timedelta(hours=24)
_TRANSITIONS = {RUN: "transitioned to {}", TERMINATE: "terminated ({})", ABORT: "aborted ({})"}


def due_calls(state: RolloutState, spec: CanaryStrategy) -> list[StepCall]:
    """Returns the call that is due now, if there is one. It is the same before and after `record_answers`."""
    stored = state.stored
    if not stored.canary.step_plugin_statuses:
        return []
    begins_attempt = commands.is_retry(state.stored, state.status) or commands.begins_update(state)
    if begins_attempt or not same_steps(stored.current_step_hash, spec.steps):
        return []
    runs = [
        entry
        for entry in stored.canary.step_plugin_statuses
        if entry.operation == RUN and not entry.disabled and _plugin_at(spec, entry.index) == entry.name
    ]
    if stored.abort and state.status.abort:
        to_undo = [run for run in runs if _may_have_effects(run) and not _entry(stored, run.index, ABORT)]
        return [_call(state.rollout, state.new, spec, ABORT, run) for run in to_undo[-1:]]
    for run in runs:
        if _entry(stored, run.index, TERMINATE) or _entry(stored, run.index, ABORT) or _is_finished(run):
            continue
        if _is_left_behind(run, stored):
            if _may_have_effects(run):
                return [_call(state.rollout, state.new, spec, TERMINATE, run)]
        elif _may_run(state) and not _next_poll(run, state.now):
            return [_call(state.rollout, state.new, spec, RUN, run)]
    return []


def record_answers(state: RolloutState, spec: CanaryStrategy) -> RolloutState:
    """Records the answer to the call that is due, and adds an entry for a plugin step that has just been reached."""
    for call in due_calls(state, spec):
        run = _entry(state.status, call.index, RUN)
        if run and (answer := state.step_answers.get(call)):
            state = _with_answer(state, call, run, answer)
    name = _plugin_to_begin(state, spec)
    if not name or name in state.missing_steps:
        return state
    index, phase = state.status.current_step_index or 0, _UNANSWERED if name in state.go_steps else Phase.RUNNING.value
    entry = StepPluginStatus(index=index, name=name, operation=RUN, phase=phase, started_at=state.timestamp)
    return _with_entry(state, entry)


def is_done(status: RolloutStatus, index: int) -> bool:
    """Tells whether the plugin of that step has succeeded, or is disabled."""
    run = _entry(status, index, RUN)
    return run is not None and (run.disabled or run.phase == Phase.SUCCESSFUL)


def abort_cause(state: RolloutState, spec: CanaryStrategy) -> str:
    """Returns why the update is to be aborted if the present step's plugin has failed, and otherwise ""."""
    run = _current_run(state.status)
    if run and run.phase == Phase.FAILED and _plugin_at(spec, run.index) == run.name and _takes_steps(state):
        return f"Step Plugin {run.index + 1} ({run.name}) failed: {run.message}"
    return ""


def waits(state: RolloutState, spec: CanaryStrategy) -> list[Wait]:
    """Returns the waits for plugins. One without a time is ended by an answer."""
    undoing = [Wait(Awaited.TIME, _awaiting(call)) for call in due_calls(state, spec) if call.operation != RUN]
    if message := _missing_plugin_message(state, spec):
        return [*undoing, Wait(Awaited.RETRY, message)]
    run = _current_run(state.status)
    if run is None or run.disabled or _is_finished(run) or not _may_run(state):
        return undoing
    if run.phase == Phase.ERROR:
        awaited, message = Awaited.RETRY, f"step plugin {run.name} will be called again after an error"
    else:
        awaited, message = Awaited.TIME, f"waiting for step plugin {run.name}"
    return [*undoing, Wait(awaited, ": ".join(filter(None, [message, run.message])), _next_poll(run, state.now))]


def missing_plugin_events(state: RolloutState, spec: CanaryStrategy) -> list[Event]:
    """Returns a Warning for the write that first says that the present step's plugin is not installed."""
    message = _missing_plugin_message(state, spec)
    return [Event("ReconciliationError", message, warning=True)] if message not in state.stored.message else []


def pending_cleanup(state: RolloutState, spec: CanaryStrategy) -> str:
    """Returns a message for the Terminate or Abort that a Go plugin will be due once this status is stored (rule 3)."""
    if state.is_held(Blocked.START) or not state.go_steps:
        return ""
    once_stored = structs.replace(state, rollout=structs.replace(state.rollout, status=state.status))
    calls = due_calls(once_stored, spec)
    return next((_awaiting(call) for call in calls if call.operation != RUN and call.name in state.go_steps), "")


def not_installed(spec: CanaryStrategy | None, installed: Container[str]) -> frozenset[str]:
    """Returns the plugins that the steps name, and that the controller does not have."""
    named = (step.plugin.name for step in (spec.steps if spec else ()) if step.plugin)
    return frozenset(name for name in named if name not in installed)


# Which call is due.


def _takes_steps(state: RolloutState) -> bool:
    is_stopped = state.is_held(Blocked.START) or state.status.abort
    return state.is_updating and not (is_stopped or promotion.skip_reason(state))


def _may_run(state: RolloutState) -> bool:
    return _takes_steps(state) and not state.is_held(Blocked.STEPS) and not state.status.pause_conditions


def _plugin_to_begin(state: RolloutState, spec: CanaryStrategy) -> str:
    """Returns the plugin of a step that the update has reached, and that has no entry yet."""
    name = _plugin_at(spec, state.status.current_step_index or 0)
    return name if name and _may_run(state) and not _current_run(state.status) else ""


def _missing_plugin_message(state: RolloutState, spec: CanaryStrategy) -> str:
    name = _plugin_to_begin(state, spec)
    if not name or name not in state.missing_steps:
        return ""
    return f"step plugin {name} is neither listed in argo-rollouts-config nor installed in the controller"


def _awaiting(call: StepCall) -> str:
    return f"waiting for step plugin {call.name} to {call.operation.lower()}"


def _plugin_at(spec: CanaryStrategy, index: int) -> str:
    plugin = spec.steps[index].plugin if 0 <= index < len(spec.steps) else None
    return plugin.name if plugin else ""


def _entry(status: RolloutStatus, index: int, operation: str) -> StepPluginStatus | None:
    entries = status.canary.step_plugin_statuses
    return next((entry for entry in entries if (entry.index, entry.operation) == (index, operation)), None)


def _current_run(status: RolloutStatus) -> StepPluginStatus | None:
    return _entry(status, status.current_step_index or 0, RUN)


def _is_finished(run: StepPluginStatus) -> bool:
    return run.phase in (Phase.SUCCESSFUL, Phase.FAILED)


def _is_left_behind(run: StepPluginStatus, stored: RolloutStatus) -> bool:
    """Tells whether the update has gone past the Run's step."""
    return stored.promote_full or stored.stable_rs == stored.current_pod_hash or stored.current_step_index != run.index


def _may_have_effects(run: StepPluginStatus) -> bool:
    """Tells whether the Run may have done something to undo.

    A status beside an Error shows that work had begun, and that only a later poll went wrong.
    """
    return run.status is not None if run.phase == Phase.ERROR else run.phase != Phase.FAILED


def _next_poll(run: StepPluginStatus, now: datetime) -> datetime | None:
    """Returns when the Run is to be called again, or None if that is due now."""
    try:
        backoff = min(timedelta(seconds=parse_duration(run.backoff)), _LONGEST_POLL)
    except ValueError:
        backoff = _USUAL_BACKOFF
    return run.updated_at + backoff if run.updated_at and now - run.updated_at < backoff else None


def _call(rollout: Rollout, new: Revision, spec: CanaryStrategy, operation: str, run: StepPluginStatus) -> StepCall:
    attempt = (rollout.metadata.uid, new.number, rollout.status.current_step_hash, run.started_at)
    plugin = spec.steps[run.index].plugin
    config = msgspec.json.encode((plugin and plugin.config) or {}, order="sorted")
    status = msgspec.json.encode(run.status or {}, order="sorted")
    return StepCall(operation, run.name, run.index, attempt, run.executions, config, status)


# Answers.


def _with_answer(state: RolloutState, call: StepCall, run: StepPluginStatus, answer: StepAnswer) -> RolloutState:
    """Records an answer, with an Event if it is news."""
    if answer.disabled:
        entry = StepPluginStatus(index=call.index, name=call.name, operation=call.operation, disabled=True)
        return _with_entry(state, entry)
    if call.operation == RUN:
        entry = _run_entry(run, answer, state.timestamp)
        # The end of a step has its own Event.
        if entry.phase == Phase.SUCCESSFUL or (run.executions and entry.phase == run.phase):
            return _with_entry(state, entry)
    else:
        entry = _cleanup_entry(call, answer, state.timestamp)
    message = f"Step plugin {call.name} (step {call.index + 1}) {_TRANSITIONS[call.operation].format(entry.phase)}"
    event = Event("StepPluginTransition", message, warning=entry.phase in (Phase.FAILED, Phase.ERROR))
    return _with_entry(state, entry, event)


def _run_entry(run: StepPluginStatus, answer: StepAnswer, now: datetime) -> StepPluginStatus:
    """Returns a Run's entry after one more answer, with the time until the next poll if it is unfinished."""
    run = structs.replace(
        run, phase=answer.phase.value, message=answer.message, updated_at=now, executions=run.executions + 1
    )
    if _is_finished(run):
        return structs.replace(run, status=answer.status, backoff="", finished_at=now)
    backoff, asked = _USUAL_BACKOFF, answer.requeue_after
    if answer.phase is Phase.RUNNING:
        run = structs.replace(run, status=answer.status)
        backoff = min(asked, _LONGEST_POLL) if asked and asked > _SHORTEST_POLL else backoff
    return structs.replace(run, backoff=f"{backoff.total_seconds():.0f}s")


def _cleanup_entry(call: StepCall, answer: StepAnswer, now: datetime) -> StepPluginStatus:
    """Returns the entry of a Terminate or an Abort. There is no second call, so one that is unfinished has failed."""
    phase = Phase.FAILED if answer.phase is Phase.RUNNING else answer.phase
    entry = StepPluginStatus(index=call.index, name=call.name, operation=call.operation, phase=phase.value)
    return structs.replace(entry, message=answer.message, started_at=now, finished_at=now)


def _with_entry(state: RolloutState, entry: StepPluginStatus, *events: Event) -> RolloutState:
    """Adds the entry, in place of any for the same step and operation."""
    entries = {(each.index, each.operation): each for each in (*state.status.canary.step_plugin_statuses, entry)}
    return state.with_canary_status(*events, step_plugin_statuses=tuple(entries.values()))
