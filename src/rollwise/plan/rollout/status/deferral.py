"""Says what of a finished plan can be put off, so that an update takes fewer writes and fewer plans.

    What is put off                                  Until
    a status that only counts pods                   the next decision, or 5 s at most
    a promotion that leaves only old pods to stop    they have stopped, or 5 s at most
    the plan after one that only resizes             the pods change, which they do within moments, or 15 s
    the plan after the first of a first deploy       likewise
    the plan after one that only reports Healthy     anything changes

A promotion that is held back has not happened: a new template or an abort in that time finds the update under way.
An abort waits for nothing.
"""

from collections.abc import Sequence
from datetime import timedelta

from msgspec import structs

from rollwise.api import release
from rollwise.api.command_record import record_in_status
from rollwise.api.status import RolloutStatus
from rollwise.plan.rollout.snapshot import Plan
from rollwise.plan.rollout.state import RolloutState
from rollwise.plan.rollout.workloads.revision import runs_alone
from rollwise.plan.writes import UPDATE_STATUS, Event, RouterWrite, Verb, Write

_COUNTS = ("replicas", "updated_replicas", "hpa_replicas", "ready_replicas", "available_replicas")
_REPORTS = (*_COUNTS, "phase", "message", "conditions", "duration")
"""The fields of the status that say how things stand, and decide nothing."""
_RESIZE_RECHECK = timedelta(seconds=15)


def can_status_wait(state: RolloutState, status: RolloutStatus, events: Sequence[Event]) -> bool:
    """Tells whether `status` may be held back, in the hope that the next one carries its changes too."""
    stored = state.stored
    if status.phase != "Progressing" or record_in_status(stored):
        return False
    if release.step_progress(stored) != release.step_progress(status):
        return False
    if not events:
        return _only_counts_differ(stored, status)
    is_promotion = len(events) == 1 and status.stable_rs == status.current_pod_hash != stored.stable_rs
    return is_promotion and _differs_only_in(stored, status, (*_REPORTS, "stable_rs")) and _only_old_pods_remain(state)


def with_next_plan_put_off(plan: Plan, state: RolloutState, status: RolloutStatus, *, resized: bool) -> Plan:
    """Has the plan end the reconcile if no other need follow it at once. `resized` says that it scales pods."""
    if status.abort or not plan.writes:
        return plan
    others = [write for write in plan.writes if write.key != UPDATE_STATUS]
    decides = bool(state.events) or not _differs_only_in(state.stored, status, _REPORTS)
    if not (others or decides or plan.waits) and status.phase == "Healthy":
        return structs.replace(plan, ends_reconcile=True)
    is_first_deploy = not state.stored.current_pod_hash and not state.new.is_stored
    if resized and (is_first_deploy or (not decides and all(map(_edits_revision, others)))):
        return structs.replace(plan, ends_reconcile=True, recheck_at=state.now + _RESIZE_RECHECK)
    return plan


def _only_counts_differ(stored: RolloutStatus, status: RolloutStatus) -> bool:
    """Tells whether the status has new counts and decides nothing.

    With the counts may change the message, the time of the last progress, and whether all pods are available.
    """
    if all(getattr(stored, name) == getattr(status, name) for name in _COUNTS):
        return False
    before, after = (
        {condition.type: condition.status for condition in each.conditions if condition.type != "Available"}
        for each in (stored, status)
    )
    return before == after and _differs_only_in(stored, status, (*_COUNTS, "message", "conditions"))


def _only_old_pods_remain(state: RolloutState) -> bool:
    """Tells whether nothing follows from the promotion: no Service to switch, no run to end and no pod to change."""
    canary = state.spec.strategy.canary
    if canary is None or canary.traffic_routing or canary.analysis or state.spec.service_names:
        return False
    has_all_pods = state.new.available >= state.replicas and runs_alone(state.new, state.revisions.values())
    return has_all_pods and any(old.current for old in state.old) and not state.new.pods


def _differs_only_in(stored: RolloutStatus, status: RolloutStatus, fields: Sequence[str]) -> bool:
    return status == structs.replace(stored, **{name: getattr(status, name) for name in fields})


def _edits_revision(write: Write | RouterWrite) -> bool:
    return isinstance(write, Write) and write.verb is Verb.PATCH_SPEC and not write.housekeeping
