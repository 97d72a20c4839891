"""Asks the planner what the Rollout waits for, and reconciles that with what its controller has reported."""

from dataclasses import dataclass
from datetime import datetime

import msgspec
from msgspec import structs

from rollwise.api import kinds
from rollwise.api.core import decode_pod
from rollwise.api.phase import is_observed
from rollwise.api.release import FREEZES_READ, frozen_condition
from rollwise.api.validation import workload_kind
from rollwise.offline.explain.cluster_state import ClusterState, is_owned
from rollwise.offline.explain.fakes import with_recorded_traffic
from rollwise.offline.explain.pods import WarningEvent
from rollwise.plan.rollout.freezes import Freezes
from rollwise.plan.rollout.holds import spec_wait
from rollwise.plan.rollout.planner import plan_rollout
from rollwise.plan.rollout.restart_limit import limit_in_force
from rollwise.plan.rollout.snapshot import LIST_PODS, Plan, Snapshot
from rollwise.plan.rollout.workloads.replica_sets.finding import as_revision
from rollwise.plan.wait import Awaited, Topic, Wait
from rollwise.plan.writes import REFUSED_REQUEST, Refusal, RequestKey, RouterWrite, Verb, Write

_KINDS_NEEDED_TO_PLAN = (
    kinds.REPLICA_SET,
    kinds.CONTROLLER_REVISION,
    kinds.SERVICE,
    kinds.ANALYSIS_RUN,
    kinds.EXPERIMENT,
    kinds.ROLLOUT,
)
_STATUS_DECISIONS = {"currentPodHash", "currentStepIndex", "stableRS", "abortedAt", "pauseConditions"}


@dataclass(frozen=True)
class PlannerView:
    """What the planner makes of the Rollout."""

    waits: tuple[Wait, ...] | None
    """None if the planner cannot tell."""
    due: str = ""
    """What the controller should do now. It completes "waiting for the controller to ..."."""
    note: str = ""


def consult_planner(state: ClusterState, now: datetime) -> PlannerView:
    """Plans for the Rollout as its controller would, and returns the waits and anything that is overdue."""
    rollout = state.rollout
    if rollout.metadata.deletion_timestamp:
        return PlannerView((Wait(Awaited.TIME, "it is being deleted, and waits for its finalizers"),))
    # The controller knows more than a client does: its plugins, its flags and its own permissions.
    if is_observed(rollout) and (condition := rollout.status.condition("InvalidSpec")):
        return PlannerView(
            (spec_wait(condition.message.removeprefix(f'The Rollout "{rollout.metadata.name}" is invalid: ')),)
        )
    if is_observed(rollout) and not state.knows_freezes and (held := frozen_condition(rollout.status)):
        return PlannerView((Wait(Awaited.FREEZE, held.message, topic=Topic.FREEZE),))
    workload = rollout.spec.workload_ref and workload_kind(rollout.spec.workload_ref)
    if any(kind and kind.plural in state.forbidden for kind in (*_KINDS_NEEDED_TO_PLAN, workload)):
        return PlannerView(None)
    plan, note = _plan(state, state.snapshot, now), ""
    if _spec_error(plan) and (snapshot := with_recorded_traffic(state.snapshot)):
        plan, note = (
            _plan(state, snapshot, now),
            "Its router could not be read, so the weights are those of its status.",
        )
    if is_observed(rollout) and (error := _spec_error(plan)):
        note = f"Its controller has reported no fault in the spec, but Rollwise finds one: {error}"
        return PlannerView(None, note=note)
    waits = tuple(wait for wait in plan.waits if str(LIST_PODS) not in wait.message)
    return PlannerView(waits, _overdue_action(plan), note)


def _plan(state: ClusterState, snapshot: Snapshot, now: datetime) -> Plan:
    """Plans as the controller does: without the writes that it was refused, and with pods if they are asked for."""
    snapshot = structs.replace(snapshot, refusals={**snapshot.refusals, **_refusals_from_events(state)})
    own = (rs for rs in state.replica_sets if is_owned(rs.metadata, state.rollout.metadata))
    snapshot = structs.replace(snapshot, default_max_restarts=limit_in_force(map(as_revision, own)))
    if unread := state.rollout.status.condition(FREEZES_READ):
        known = snapshot.freezes.items if frozen_condition(state.rollout.status) else ()
        snapshot = structs.replace(snapshot, freezes=Freezes(known, forbidden=unread.message))
    plan = plan_rollout(snapshot, now)
    if plan.wants_pods is None:
        return plan
    if kinds.POD.plural in state.forbidden:
        return plan_rollout(
            structs.replace(snapshot, refusals={**snapshot.refusals, LIST_PODS: Refusal("forbidden")}), now
        )
    return plan_rollout(structs.replace(snapshot, pods=[decode_pod(pod) for pod in state.pods]), now)


def _refusals_from_events(state: ClusterState) -> dict[RequestKey, Refusal]:
    """Returns the refusals that the controller's Events have named, as long as the status still repeats them."""
    rollout, refusals = state.rollout, {}
    for warning in state.warnings:
        is_current = warning.involved_object.uid == rollout.metadata.uid and warning.message in rollout.status.message
        if is_current and (key := _refused_request(warning)):
            refusals[key] = Refusal(warning.message.removeprefix(f"cannot {key}: "))
    return refusals


def _refused_request(warning: WarningEvent) -> RequestKey | None:
    """Returns the request that an Event's annotation names as refused, or None if it names none."""
    try:
        fields = msgspec.json.decode(warning.metadata.annotations.get(REFUSED_REQUEST, ""), type=dict[str, str])
        return msgspec.convert([fields.get(name, "") for name in RequestKey._fields], RequestKey)
    except msgspec.DecodeError:
        return None


def _spec_error(plan: Plan) -> str:
    """Returns why the plan calls the spec invalid, or ""."""
    return next((wait.cause for wait in plan.waits if wait.topic is Topic.INVALID_SPEC), "")


def _overdue_action(plan: Plan) -> str:
    """Returns what the plan would do that shows the controller to be behind, or "".

    Bookkeeping does not count, and neither does a move of pods while something else holds the update. Argo Rollouts
    differs from Rollwise in both, and would be blamed for nothing.
    """
    if any(not wait.is_timer for wait in plan.waits):
        return next(filter(None, map(_action_started_by, plan.writes)), "")
    return next((_action_started_by(write) or str(write.key) for write in plan.writes if write.events), "")


def _action_started_by(write: Write | RouterWrite) -> str:
    """Returns what a write starts, if it creates an object or stores a decision, and otherwise "".

    The plan's waits are then about the time after that write, and do not describe the present.
    """
    if isinstance(write, RouterWrite):
        return ""
    if write.verb is Verb.CREATE:
        return str(write.key)
    if (
        write.verb is Verb.PATCH_STATUS
        and isinstance(write.body, dict)
        and _STATUS_DECISIONS & write.body["status"].keys()
    ):
        return f"move on ({write.events[0].message})" if write.events else "move on"
    return ""
