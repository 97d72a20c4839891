"""Puts an explanation together: picks the waits to show, and adds the headline and the notes."""

import asyncio
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from msgspec import structs

from rollwise.api.kinds import ROLLOUT
from rollwise.api.names import CONFIG_DIFFERS
from rollwise.api.phase import Phase, is_observed, reported_phase
from rollwise.api.release import FREEZES_READ
from rollwise.api.tracked_config import changed_sources
from rollwise.api.wire import EPOCH
from rollwise.kube.client import Client
from rollwise.offline.autoscalers import find_runaway
from rollwise.offline.explain import leases
from rollwise.offline.explain.cluster_state import ClusterState, read_cluster_state
from rollwise.offline.explain.models import Cause, Explanation, Remedy, Waiting
from rollwise.offline.explain.planning import PlannerView, consult_planner
from rollwise.offline.explain.pods import latest_warning
from rollwise.offline.explain.waits import describe, describe_from_status, is_inconclusive_gate, last_progress
from rollwise.plan.rollout.inputs import lookups_of
from rollwise.plan.rollout.tracked_config import reported_outcome
from rollwise.plan.validation import validate
from rollwise.plan.wait import Topic

_SECOND_READ_DELAY = 0.5
_CONTROLLER_REMEDIES = {
    "NoController": "Start a controller, or fix the one that has stopped",
    "OtherInstance": "Change the Rollout's label, or start a controller whose --instance-id matches it",
}


async def explain_rollout(kube: Client, name: str) -> Explanation:
    """Reads the cluster and explains one Rollout.

    A controller is a moment behind after every change. So before blaming it, this waits briefly and reads again.
    """
    explanation = await _read_and_explain(kube, name)
    if any(wait.kind == "Controller" for wait in explanation.waits):
        await asyncio.sleep(_SECOND_READ_DELAY)
        return await _read_and_explain(kube, name)
    return explanation


async def _read_and_explain(kube: Client, name: str) -> Explanation:
    state = await read_cluster_state(kube, await kube.get(ROLLOUT, kube.namespace, name))
    return explain(state, datetime.now(UTC))


def explain(state: ClusterState, now: datetime) -> Explanation:
    """Returns the explanation for what was read. It does no I/O and reads no clock."""
    (phase, message), planned_view = reported_phase(state.rollout), consult_planner(state, now)
    waits = _without_repeats(state, [*_waits(state, phase, message, planned_view, now)])
    done = phase is Phase.HEALTHY and all(wait.until for wait in waits)
    deadline = next((wait.until for wait in planned_view.waits or () if wait.topic is Topic.DEADLINE), None)
    return Explanation(
        name=state.rollout.metadata.name,
        namespace=state.rollout.metadata.namespace,
        phase=phase,
        message=message,
        done=done,
        headline="the update is complete" if done else _headline(waits[0]),
        waits=tuple(waits),
        deadline=None if done or waits[0].kind == "Controller" else deadline,
        notes=tuple(_notes(state, planned_view, waits, now)),
    )


def _waits(
    state: ClusterState, phase: Phase, message: str, planned_view: PlannerView, now: datetime
) -> Iterator[Waiting]:
    """Lists what the Rollout waits for. The first of these cases that applies decides:

    1. No controller has seen the latest spec: it waits for that, and for any fix that the spec needs.
    2. The planner cannot tell, as when objects may not be read: the status's message is the wait.
    3. The planner has a step to take that the controller has not taken: it waits for the controller.
    4. The planner finds nothing to wait for, but the Rollout is not Healthy: the status's message again.
    5. Otherwise, the planner's waits.
    """
    planned = [wait for wait in planned_view.waits or () if not wait.is_timer and not is_inconclusive_gate(state, wait)]
    unfinished = phase is not Phase.HEALTHY
    if not is_observed(state.rollout):
        yield _wait_for_controller(state, f"see generation {state.rollout.metadata.generation}", state.edited_at, now)
        # The other waits lie beyond what the controller has yet to do.
        yield from (describe(state, wait) for wait in planned if wait.topic is Topic.INVALID_SPEC)
    elif planned_view.waits is None:
        yield from [describe_from_status(state, message or phase)] if unfinished else []
    elif planned_view.due and (unfinished or planned):
        yield _wait_for_controller(state, planned_view.due, state.written_at, now)
    elif unfinished and not planned:
        yield describe_from_status(state, message or phase)
    else:
        yield from (describe(state, wait) for wait in planned)


def _wait_for_controller(state: ClusterState, task: str, since: datetime | None, now: datetime) -> Waiting:
    """Returns the wait for a controller to do `task`, with the reason why none has."""
    causes = [leases.why_controller_is_behind(state.rollout, state.leases, now)]
    # Argo Rollouts reports most of its failures only in Events.
    warning = latest_warning(state.warnings, state.rollout.metadata)
    if (
        warning
        and warning.reason.endswith("Error")
        and (warning.last_timestamp or EPOCH) >= (last_progress(state.rollout) or EPOCH)
    ):
        causes.insert(0, Cause(kind="ControllerError", message=f"{warning.reason}: {warning.message}"))
    remedy = _CONTROLLER_REMEDIES.get(causes[0].kind, "It goes on once the controller has done so")
    return Waiting(
        kind="Controller",
        message=f"waiting for a controller to {task}",
        since=since,
        causes=tuple(causes),
        remedies=(Remedy(description=remedy),),
    )


def _without_repeats(state: ClusterState, waits: Sequence[Waiting]) -> list[Waiting]:
    """Returns the waits without duplicates.

    A refusal to create pods is both a wait of its own and the cause of the wait for those pods. Only the cause is kept.
    """
    failure = state.rollout.status.condition("ReplicaFailure")
    is_reported = any(cause.kind in ("Quota", "PodRefused") for wait in waits for cause in wait.causes)
    return [wait for wait in dict.fromkeys(waits) if not (failure and is_reported and wait.message == failure.message)]


def _headline(wait: Waiting) -> str:
    """Returns a wait and its first cause as one line."""
    return " ".join(": ".join([wait.message, *(cause.message for cause in wait.causes[:1])]).split())


def _notes(state: ClusterState, planned_view: PlannerView, waits: Sequence[Waiting], now: datetime) -> Iterator[str]:
    """Lists what limits the answer, and the warnings that are no reason to wait."""
    if state.forbidden and waits:
        lacking = "this is only what its status says" if planned_view.waits is None else "a cause may be missing"
        yield f"You may not read {', '.join(sorted(state.forbidden))} here, so {lacking}."
    if planned_view.note and waits:
        yield planned_view.note
    if unread := state.rollout.status.condition(FREEZES_READ):
        yield f"Warning: {unread.message}"
    yield from _config_notes(state)
    yield from _spec_notes(state, waits)
    for autoscaler in state.autoscalers:
        if runaway := find_runaway(state.rollout, autoscaler):
            yield f"Warning: {runaway.message}"
    is_reported = any(wait.kind == "Controller" for wait in waits)
    if not is_reported and (cause := leases.abandoned_lease(state.rollout, state.leases, now)):
        yield f"Nothing will move while {cause.message}."


def _config_notes(state: ClusterState) -> Iterator[str]:
    """Lists which tracked config started the latest revision, and how that revision differs from its sources."""
    latest = sorted(state.snapshot.replica_sets, key=lambda rs: rs.revision)[-2:]
    if len(latest) == 2 and (changed := changed_sources(*latest)):
        yield f"Revision {latest[1].revision} was started by a change to {', '.join(map(str, changed))}."
    if (outcome := reported_outcome(state.rollout.status)).reason == CONFIG_DIFFERS:
        yield f"Warning: {outcome.message}"


def _spec_notes(state: ClusterState, waits: Sequence[Waiting]) -> Iterator[str]:
    """Lists what the validator finds that does not stop the Rollout now."""
    validation = validate(state.rollout, structs.replace(lookups_of(state.snapshot), complete=False))
    is_reported = any(cause.kind == "InvalidSpec" for wait in waits for cause in wait.causes)
    at_rest = state.rollout.status.stable_rs == state.rollout.status.current_pod_hash
    if at_rest and not (is_reported or state.forbidden) and (error := validation.next_update_error):
        yield f"Under Rollwise {error}"
    yield from (f"Warning: {warning}" for warning in validation.warnings)
