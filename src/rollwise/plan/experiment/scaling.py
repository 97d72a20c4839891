"""Creates and scales up each template's ReplicaSet and Service, and removes them again.

Pods and Services stay for as long as the owning Rollout may be sending them traffic.
"""

from datetime import datetime, timedelta

from msgspec import Struct

from rollwise.api import kinds, names
from rollwise.api.core import ReplicaSet
from rollwise.api.meta import format_time
from rollwise.api.rollout import Rollout
from rollwise.plan import stop_delay
from rollwise.plan.experiment import manifests
from rollwise.plan.experiment.snapshot import Snapshot
from rollwise.plan.experiment.state import ExperimentDraft, TemplateState
from rollwise.plan.rollout import annotations
from rollwise.plan.rollout.workloads.marks import Marks
from rollwise.plan.wait import Awaited, Wait
from rollwise.plan.writes import Action, Refusal, RequestKey, Verb, Write

_DEADLINE = "the scale-down deadline"
_NO_DEADLINE = {names.SCALE_DOWN_DEADLINE: None}


class ScalingResult(Struct, frozen=True):
    """What the writes planned for one template amount to, for its status."""

    service_name: str = ""
    """The name of the Service that exists after the writes, or ""."""
    resized: bool = False
    complete: bool = False
    """Whether all that the template asks for exists, its pods aside."""
    error: str = ""
    """The message of a refusal that no later try can overcome."""


def bring_up(draft: ExperimentDraft, state: TemplateState) -> ScalingResult:
    """Plans the writes that give a template its ReplicaSet, its replicas and its Service."""
    if state.rs is None:
        return _create_replica_set(draft, state)
    stop_delay.find_cause_of_denial(draft, draft.editor, [state.rs])
    size = state.template.replicas
    if may_have_traffic(draft.snapshot, state):
        size = max(size, state.rs.spec.replicas)
    elif size == 0:
        return take_down(draft, state)
    # After a retry, the deadline of the earlier attempt would cut short the delay of this one.
    resized = size != state.rs.spec.replicas and draft.editor.resize(draft, state.rs, size, _NO_DEADLINE)
    draft.editor.edit(draft, state.rs, _DEADLINE, _NO_DEADLINE)
    if state.service:
        return ScalingResult(
            _delete_service(draft, state, unwanted=state.template.service is None), resized, complete=True
        )
    if (creation := manifests.service(draft.metadata, state.template, state.rs)) is None:
        return ScalingResult("", resized, complete=True)
    refusal = draft.refusal_of(creation.key)
    if refusal and (cause := _permanent_service_error(draft, state, refusal)):
        return ScalingResult(
            error=f"Failed to create Service {state.service_name} for template '{state.name}': {cause}"
        )
    created = draft.add(creation)
    return ScalingResult(state.service_name if created else "", resized, complete=created)


def take_down(draft: ExperimentDraft, state: TemplateState) -> ScalingResult:
    """Plans a template's removal: traffic leaves, the scale-down delay passes, the pods go, and last the Service."""
    rs, resized = state.rs, False
    if rs and rs.spec.replicas:
        if may_have_traffic(draft.snapshot, state):
            draft.editor.edit(draft, rs, _DEADLINE, _NO_DEADLINE)
            draft.waits.append(Wait(Awaited.TRAFFIC, f"waiting for traffic to leave Service {state.service_name}"))
        else:
            resized = _scale_down(draft, state, rs)
    has_no_pods = rs is None or not rs.status.available_replicas
    return ScalingResult(_delete_service(draft, state, unwanted=has_no_pods), resized, complete=True)


def _create_replica_set(draft: ExperimentDraft, state: TemplateState) -> ScalingResult:
    creation = manifests.replica_set(draft.metadata, state.template, state.stored.collision_count)
    owner, has_service = draft.snapshot.rollout or draft.snapshot.experiment, draft.snapshot.has_service
    creation = stop_delay.for_experiment(
        creation, owner.metadata, has_service, has_own_service=bool(state.service_name)
    )
    service_name = state.service_name if state.service else ""
    if (refusal := draft.refusal_of(creation.key)) and refusal.invalid_field:
        return ScalingResult(
            service_name, error=f"Failed to create ReplicaSet for template '{state.name}': {refusal.message}"
        )
    return ScalingResult(service_name, resized=draft.add(creation))


def _permanent_service_error(draft: ExperimentDraft, state: TemplateState, refusal: Refusal) -> str:
    """Returns why the template's Service can never be created, or "" if it is worth waiting.

    A name that an earlier Experiment holds is waited for, since its Service goes soon after its pods.
    """
    if refusal.invalid_field:
        return refusal.message
    for namesake in draft.snapshot.namesakes:
        owner = namesake.metadata.controller
        is_going_away = namesake.metadata.deletion_timestamp or (owner and owner.kind == kinds.EXPERIMENT.kind)
        if namesake.metadata.name == state.service_name and not is_going_away:
            return f"service {state.service_name} already exists and is not owned by experiment template {state.name}"
    return ""


def _scale_down(draft: ExperimentDraft, state: TemplateState, rs: ReplicaSet) -> bool:
    """Scales the ReplicaSet to zero and returns True if its deadline has passed. Otherwise sets and awaits that."""
    marked = Marks(rs.metadata.annotations).scale_down_at
    deadline = marked or _new_deadline(draft, state)
    if deadline <= draft.now:
        return draft.editor.resize(draft, rs, 0, {})
    if not marked:
        draft.editor.edit(draft, rs, _DEADLINE, {names.SCALE_DOWN_DEADLINE: format_time(deadline)})
    draft.waits.append(Wait(Awaited.TIME, f"template '{state.name}' scales down at {format_time(deadline)}", deadline))
    return False


def _new_deadline(draft: ExperimentDraft, state: TemplateState) -> datetime:
    """Returns the later end of `scaleDownDelaySeconds` and of the drain delay, which is rounded up to a second."""
    configured = draft.timestamp + timedelta(seconds=draft.spec.scale_down_delay_seconds)
    if not (drain := drain_delay(draft.snapshot, state)):
        return configured
    return max(configured, (draft.now + drain + timedelta(microseconds=999_999)).replace(microsecond=0))


def _delete_service(draft: ExperimentDraft, state: TemplateState, *, unwanted: bool) -> str:
    """Deletes the Service if it is `unwanted` and can have no traffic. Returns its name if it stays, or ""."""
    if state.service is None:
        return ""
    if not unwanted or state.service.metadata.deletion_timestamp or may_have_traffic(draft.snapshot, state):
        return state.service_name
    deletion = Write(
        RequestKey(Action.DELETE, kinds.SERVICE.kind, state.service_name),
        Verb.DELETE,
        kinds.SERVICE,
        state.service.metadata,
    )
    return "" if draft.add(deletion) else state.service_name


def may_have_traffic(snapshot: Snapshot, state: TemplateState) -> bool:
    """Tells whether the owning Rollout may be sending traffic to the template's Service.

    The Rollout names its Experiment in its status before it gives a Service any weight, and lists that Service until
    the weight is gone. Together the two fields cover the whole time, wherever either planner is interrupted.
    """
    if (rollout := _routing_rollout(snapshot, state)) is None:
        return False
    canary = rollout.status.canary
    weighted = [destination.service_name for destination in canary.weights.additional] if canary.weights else []
    return canary.current_experiment == snapshot.experiment.metadata.name or state.service_name in weighted


def drain_delay(snapshot: Snapshot, state: TemplateState) -> timedelta:
    """Returns how long the template's pods must stay after their traffic has left."""
    rollout = _routing_rollout(snapshot, state)
    return annotations.drain_delay(rollout) if rollout else timedelta()


def _routing_rollout(snapshot: Snapshot, state: TemplateState) -> Rollout | None:
    """Returns the owning Rollout if it can route traffic to this template.

    One whose spec cannot be read counts too, since it has left its routes as they were.
    """
    if (rollout := snapshot.rollout) is None or not state.service_name:
        return None
    canary = rollout.spec.strategy.canary
    return rollout if rollout.decode_error or (canary and canary.traffic_routing) else None
