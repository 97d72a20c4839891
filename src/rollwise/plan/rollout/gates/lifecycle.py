"""The life of a gate's run. Each plan takes the verdicts before anything moves, then starts runs, and last cleans up.

The gate's run          What follows
there is none           one is created, if the gate may start, and the status names it
Pending, Running        a step or a promotion waits for it. A background analysis holds nothing up
Successful              the strategy may go on
Failed, Error           the update is aborted, or under `on-failure: hold` paused as for Inconclusive
Inconclusive            the update pauses. A promote asks for a fresh run
its gate is gone        it is cancelled, and later deleted beyond the history limits
"""

from collections.abc import Container, Iterable, Iterator, Sequence, Set
from itertools import count

import msgspec
from msgspec import structs

from rollwise.api import kinds, names
from rollwise.api.analysis import decode_analysis_run
from rollwise.api.experiment import Experiment, decode_experiment
from rollwise.api.rollout import RolloutSpec
from rollwise.api.status import RunStatus
from rollwise.plan.analysis.phases import cancel, is_finished
from rollwise.plan.analysis.templates import TemplateProblem
from rollwise.plan.rollout import annotations, commands, holds, promotion
from rollwise.plan.rollout.draft import RolloutDraft
from rollwise.plan.rollout.gates import manifests
from rollwise.plan.rollout.gates.gate import (
    Gate,
    GateKind,
    GateRun,
    message_of,
    named_run,
    named_runs,
    run_of,
    with_run_in_status,
)
from rollwise.plan.rollout.state import RolloutState
from rollwise.plan.writes import Action, Event, Refusal, RequestKey, Verb, Write

_FAILURES = ("Failed", "Error")


# Verdicts.


def take_verdicts(state: RolloutState, gates: Sequence[Gate]) -> RolloutState:
    """Shows the runs' phases in the status, aborts for one that has failed, and pauses for an inconclusive one."""
    runs, named = {gate.kind: _run_in_force(state, gate) for gate in gates}, named_runs(state.status)
    for kind in GateKind if runs or named else ():
        # Blue-green goes on showing a run after its gate has been passed.
        run = runs[kind] if kind in runs else named_run(state, kind) if kind.section == "blue_green" else None
        shown = kind.named_in(state.status)
        if run or shown:
            state = with_run_in_status(state.with_status(*_phase_events(kind, shown, run)), kind, run)
    for kind, run in runs.items():
        if run and run.status.phase in _FAILURES:
            return commands.abort(state, ": ".join(filter(None, [f"{kind.cause} error/failed", message_of(run)])))
    reasons = {
        holds.INCONCLUSIVE_EXPERIMENT if kind is GateKind.EXPERIMENT else holds.INCONCLUSIVE_ANALYSIS
        for kind, run in runs.items()
        if run and run.status.phase == "Inconclusive"
    }
    return _with_inconclusive_pauses(state, reasons)


def _run_in_force(state: RolloutState, gate: Gate) -> GateRun | None:
    """Returns the gate's run, unless the update was paused for its verdict and a user has promoted since."""
    run, entry = run_of(state, gate), gate.kind.named_in(state.stored)
    pausing = ("Inconclusive", *(_FAILURES if state.stored.condition(holds.UPDATE_FAILED) else ()))
    was_reported = entry is not None and (gate.kind is GateKind.EXPERIMENT or entry.status in pausing)
    has_paused = run is not None and run.status.phase in pausing
    return None if has_paused and was_reported and commands.is_promote_given(state.status) else run


def _with_inconclusive_pauses(state: RolloutState, reasons: Container[str]) -> RolloutState:
    """Adds the pause conditions for `reasons`, and removes those of runs that are no longer inconclusive."""
    for reason in holds.INCONCLUSIVE:
        is_paused = promotion.pause_condition(state.status, reason) is not None
        if (reason in reasons) != is_paused:
            state = promotion.without_pause(state, reason) if is_paused else promotion.pause(state, reason)
    return state


def _phase_events(kind: GateKind, shown: RunStatus | None, run: GateRun | None) -> list[Event]:
    """Returns the Event for an AnalysisRun whose phase is not the one that the status shows."""
    if kind is GateKind.EXPERIMENT or not run or not shown or run.status.phase in ("", shown.status):
        return []
    phase, previous = run.status.phase, shown.status or "NoPreviousStatus"
    message = f"{kind.label} Analysis Run '{run.metadata.name}' Status New: '{phase}' Previous: '{previous}'"
    return [Event(f"AnalysisRun{phase}", message, warning=phase in _FAILURES)]


# Starting.


def start_runs(draft: RolloutDraft, state: RolloutState, gates: Sequence[Gate]) -> RolloutState:
    """Creates a run for each gate that may start and has none, and has the status name it."""
    for gate in gates:
        if gate.may_start and run_of(state, gate) is None:
            state = _start_run(draft, state, gate)
    return state


def _start_run(draft: RolloutDraft, state: RolloutState, gate: Gate) -> RolloutState:
    """Creates the gate's run under the first free name, unless it finds that an earlier plan has created it."""
    is_experiment = gate.kind is GateKind.EXPERIMENT
    kind = kinds.EXPERIMENT if is_experiment else kinds.ANALYSIS_RUN
    try:
        manifest = manifests.for_gate(state, gate, draft.driver)
    except TemplateProblem as problem:
        draft.refused[RequestKey(Action.CREATE, aspect=f"its {kind.kind}")] = Refusal(str(problem))
        return state
    for name in _names(manifest["metadata"]["name"], "-" if is_experiment else ".", state.rollout.metadata.name):
        body = manifest | {"metadata": manifest["metadata"] | {"name": name}}
        fresh: GateRun = (decode_experiment if is_experiment else decode_analysis_run)(msgspec.json.encode(body))
        key = RequestKey(Action.CREATE, kind.kind, name)
        if namesake := (state.experiments if is_experiment else state.runs).get(name):
            is_tried_again = namesake.status.phase in _FAILURES and annotations.holds_on_failure(state.rollout)
            if _is_same_attempt(namesake, fresh) and not is_tried_again:
                return with_run_in_status(state, gate.kind, namesake)
        elif not ((refusal := draft.last_refusal_of(key)) and refusal.name_taken):
            events = (Event("ExperimentCreated", f"Created Experiment '{name}'"),) if is_experiment else ()
            is_created = draft.add(Write(key, Verb.CREATE, kind, fresh.metadata, body, events))
            return with_run_in_status(_with_run(state, fresh), gate.kind, fresh) if is_created else state
    raise AssertionError("names never run out")


def _names(first: str, separator: str, rollout_name: str) -> Iterator[str]:
    """Yields `first`, and then that with a counter, without end."""
    yield names.fit_child_name(first, rollout_name)
    yield from (names.fit_child_name(f"{first}{separator}{number}", rollout_name) for number in count(1))


def _with_run(state: RolloutState, run: GateRun) -> RolloutState:
    if isinstance(run, Experiment):
        return structs.replace(state, experiments={**state.experiments, run.metadata.name: run})
    return structs.replace(state, runs={**state.runs, run.metadata.name: run})


def _is_same_attempt(namesake: GateRun, fresh: GateRun) -> bool:
    """Tells whether an existing run was created for this very gate and attempt, so that its verdict stands.

    That happens when a controller dies after creating it, and before the status names it.
    """
    if namesake.spec.terminate or namesake.metadata.deletion_timestamp or namesake.status.phase == "Inconclusive":
        return False
    if attempt := namesake.metadata.annotations.get(manifests.ATTEMPT):
        return attempt == fresh.metadata.annotations.get(manifests.ATTEMPT)
    return not is_finished(namesake.status.phase) and namesake.spec == fresh.spec


# Cleaning up.


def clean_up(draft: RolloutDraft, state: RolloutState, gates: Sequence[Gate]) -> None:
    """Cancels the runs that no gate wants, and deletes finished ones beyond the history limits."""
    if not (state.runs or state.experiments):
        return
    wanted, shown = [run for gate in gates if (run := run_of(state, gate))], named_runs(state.status).values()
    pod_hashes = {revision.pod_hash for revision in state.revisions.values()}
    for kind, runs in ((kinds.ANALYSIS_RUN, state.runs), (kinds.EXPERIMENT, state.experiments)):
        others: list[GateRun] = [
            run for run in runs.values() if run not in wanted and not run.metadata.deletion_timestamp
        ]
        for run in others:
            if not is_finished(run.status.phase) and not run.spec.terminate:
                draft.add(cancel(kind, run.metadata))
        past = [run for run in others if is_finished(run.status.phase) and run.metadata.name not in shown]
        for run in _beyond_history(past, state.spec, pod_hashes):
            key = RequestKey(Action.DELETE, kind.kind, run.metadata.name)
            draft.add(Write(key, Verb.DELETE, kind, run.metadata, housekeeping=True))


def _beyond_history(past: Iterable[GateRun], spec: RolloutSpec, pod_hashes: Set[str]) -> Iterator[GateRun]:
    """Yields the runs whose revision is gone, and those beyond the newest so many successful and unsuccessful ones."""
    left = {True: spec.analysis.successful_run_history_limit, False: spec.analysis.unsuccessful_run_history_limit}
    for run in sorted(past, key=lambda run: (run.metadata.creation_timestamp, run.metadata.name), reverse=True):
        succeeded = run.status.phase == "Successful"
        has_revision = run.metadata.labels.get(names.HASH_LABEL) in pod_hashes
        left[succeeded] -= has_revision
        if (left[succeeded] < 0 or not has_revision) and not _may_have_traffic(run):
            yield run


def _may_have_traffic(run: GateRun) -> bool:
    statuses = run.status.template_statuses if isinstance(run, Experiment) else ()
    return any(template.service_name and template.replicas for template in statuses)
