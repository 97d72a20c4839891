"""Rebuilds a status that was lost, as when a Rollout is restored from a backup or re-created over its revisions.

1. What was stable stays stable. The latest revision's standing says which that is, or else a Service or the pods do.
2. An update that was aborted stays aborted.
3. An update that was under way begins its steps again, since the approvals that it had are lost with the status. One
   that had passed them all and waited only for its last pods is stable: see `Standing.has_all_pods`.
"""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime

from msgspec import structs

from rollwise.api.core import Service
from rollwise.api.experiment import Experiment
from rollwise.api.hashing import step_hash
from rollwise.api.rollout import CanaryStrategy, Rollout, RolloutSpec
from rollwise.api.status import CanaryStatus, Condition, RolloutStatus, TrafficWeights, WeightDestination
from rollwise.plan.rollout.snapshot import Snapshot
from rollwise.plan.rollout.traffic.routers import RouterState, Side
from rollwise.plan.rollout.workloads.driver import WorkloadDriver
from rollwise.plan.rollout.workloads.marks import UpdateOutcome
from rollwise.plan.rollout.workloads.revision import Revision, runs_alone
from rollwise.plan.writes import Event


def recover_status(snapshot: Snapshot, rollout: Rollout, driver: WorkloadDriver, now: datetime) -> RolloutStatus:
    """Returns a rebuilt status if the Rollout has revisions, but its status names no stable or no current one.

    Otherwise it returns the very status that the Rollout has.
    """
    status, canary, revisions = rollout.status, rollout.spec.strategy.canary, driver.revisions().values()
    if (status.stable_rs and status.current_pod_hash) or not revisions:
        return status
    if not status.stable_rs and driver.is_first_deploy(rollout):
        return status
    latest = max(revisions, key=lambda revision: (revision.number, revision.name))
    update = latest.standing
    if update and (update.outcome is UpdateOutcome.PROMOTED or (update.has_all_pods and runs_alone(latest, revisions))):
        update, stable = None, latest.pod_hash
    else:
        known = (update and update.replaces) or driver.serving_hash()
        stable = known or _serving_hash(rollout.spec, snapshot.services, revisions)
    status = structs.replace(status, stable_rs=status.stable_rs or stable)
    if status.current_pod_hash:
        return status
    has_served = any(revision.pod_hash == status.stable_rs and revision.reported_available for revision in revisions)
    healthy = (_once_healthy(now),) if has_served and not status.condition("Healthy") else ()
    return structs.replace(
        status,
        current_pod_hash=latest.pod_hash,
        current_step_hash=update.step_hash if update else step_hash(canary.steps) if canary else "",
        current_step_index=0 if canary and canary.steps else None,
        abort=status.abort or latest.is_rejected,
        canary=_canary_status(snapshot, canary, status.stable_rs) if canary else status.canary,
        conditions=(*status.conditions, *healthy),
    )


def recovery_event(status: RolloutStatus, kind: str) -> Event:
    """Returns the Event that announces a rebuilt status. `kind` is that of the revisions."""
    return Event("StatusRecovered", f"Rebuilt the lost status from the {kind}s; {status.stable_rs} is stable")


def has_swapped_ping_pong(rollout: Rollout, routers: Iterable[RouterState], services: Mapping[str, Service]) -> bool:
    """Tells whether a rebuilt status takes the one of ping and pong that has the traffic for the idle one.

    That can happen where neither selects a pod hash. The Service would be pointed at the new revision, ahead of its
    pods, while the proxy still sends it everything.
    """
    canary = rollout.spec.strategy.canary
    if canary is None or canary.ping_pong is None:
        return False
    both = canary.ping_pong.ping_service, canary.ping_pong.pong_service
    is_pinned = any(services[name].pod_hash for name in both if name in services)
    return not is_pinned and any(router.weight(Side.CANARY) > router.weight(Side.STABLE) for router in routers)


def swap_ping_pong(rollout: Rollout) -> Rollout:
    """Returns the Rollout with the other of ping and pong as its stable Service."""
    canary = rollout.status.canary
    swapped = structs.replace(canary, stable_ping_pong="pong" if canary.stable_ping_pong == "ping" else "ping")
    return structs.replace(rollout, status=structs.replace(rollout.status, canary=swapped))


def _serving_hash(spec: RolloutSpec, services: Mapping[str, Service], revisions: Collection[Revision]) -> str:
    """Returns the pod hash of the revision that serves, where no standing tells: by its Service, or by its pods."""
    canary, blue_green = spec.strategy.canary, spec.strategy.blue_green
    service = services.get(blue_green.active_service if blue_green else canary.stable_service if canary else "")
    latest = max(revisions, key=lambda revision: revision.number)
    selected = next((revision for revision in revisions if service and revision.pod_hash == service.pod_hash), None)
    # The active Service selects the latest revision ahead of a post-promotion verdict, so then it proves nothing.
    if selected and not (selected is latest and blue_green and blue_green.post_promotion_analysis):
        return selected.pod_hash
    # A restore may bring an Experiment's pods back without their owner too.
    running = [revision for revision in revisions if revision.desired and not revision.marks.is_of_experiment]

    def rank(revision: Revision) -> tuple[bool, int]:
        # One with a scale-down deadline has been replaced or aborted. Of the others, the younger are the update.
        return revision.marks.scale_down_at is not None, _running_since(revision, spec.replicas or 0)

    return min(running, key=rank, default=latest).pod_hash


def _running_since(revision: Revision, replicas: int) -> int:
    """Returns the revision number since which it has had pods, as far as can be told.

    Numbers order revisions by age even after a restore, but a revision that is used again gets a new one. With all its
    pods, it is the stable one to which an update has turned back. With fewer, it is the canary of an undo.
    """
    first = revision.marks.first_number
    has_all_pods = revision.desired >= (revision.marks.sized_for or replicas)
    return first if has_all_pods and first is not None else revision.number


def _canary_status(snapshot: Snapshot, canary: CanaryStrategy, stable_hash: str) -> CanaryStatus:
    shares = _experiment_shares(snapshot.experiments) if canary.traffic_routing else ()
    return CanaryStatus(
        weights=TrafficWeights(additional=shares) if shares else None,
        stable_ping_pong=_stable_ping_pong(canary, snapshot.services, stable_hash),
    )


def _stable_ping_pong(canary: CanaryStrategy, services: Mapping[str, Service], stable_hash: str) -> str:
    """Returns which of "ping" and "pong" is the stable Service, by the pod hashes that they select."""
    if canary.ping_pong is None:
        return ""
    ping, pong = (
        services[name].pod_hash if name in services else ""
        for name in (canary.ping_pong.ping_service, canary.ping_pong.pong_service)
    )
    return "ping" if pong != stable_hash and (pong or ping == stable_hash) else "pong"


def _experiment_shares(experiments: Iterable[Experiment]) -> tuple[WeightDestination, ...]:
    """Lists every Experiment's Service that a router may still send to. It keeps its pods while it is listed."""
    templates = (template for experiment in experiments for template in experiment.status.template_statuses)
    return tuple(
        WeightDestination(service_name=template.service_name, pod_template_hash=template.pod_template_hash)
        for template in templates
        if template.service_name and template.replicas
    )


def _once_healthy(now: datetime) -> Condition:
    """Returns the condition that only a Rollout past its first deploy has. Without it, Services wait for all pods."""
    timestamp = now.replace(microsecond=0)
    return Condition(
        type="Healthy",
        status="False",
        reason="RolloutHealthy",
        message="Rollout is not healthy",
        last_update_time=timestamp,
        last_transition_time=timestamp,
    )
