"""Enforces `rollwise.dev/max-restarts`, which stops an update whose pods keep restarting, with no metrics at all.

Until promotion, a new pod is *failing* if a container has restarted more often than that in this attempt.

    Failing pods           Stable restarts less    Stable restarts about as much
    two, or the only one   abort                   pause: the update may be the fix
    one of several         pause                   pause

A promote ends the pause, and excuses the pods that it was for.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec import structs

from rollwise.api.core import ContainerStatus, Pod
from rollwise.api.rollout import Rollout
from rollwise.plan.rollout import annotations, commands, holds, promotion, standing
from rollwise.plan.rollout.draft import RolloutDraft
from rollwise.plan.rollout.holds import POD_RESTARTS, Blocked
from rollwise.plan.rollout.snapshot import LIST_PODS
from rollwise.plan.rollout.state import RolloutState
from rollwise.plan.rollout.workloads.marks import RESTARTS, Restarts
from rollwise.plan.rollout.workloads.revision import Revision
from rollwise.plan.wait import Awaited, Topic, Wait

# Pods are not watched, and a container can restart without a change to its revision's counts.
_RECHECK = timedelta(seconds=15)
# Stable restarts about as much if its share of failing pods is at least this part of the new revision's.
_ABOUT_AS_MUCH = 0.5
_PODS_NAMED = 2


class _FailingPod(NamedTuple):
    """A pod, with the container that has restarted most in this attempt. Its text goes into the status message."""

    name: str
    container: ContainerStatus
    restarts: int

    def __str__(self) -> str:
        ended = self.container.last_termination
        how = f" ({ended.reason or 'Error'}, exit code {ended.exit_code})" if ended else ""
        times = "once" if self.restarts == 1 else f"{self.restarts} times"
        return f"container {self.container.name} of pod {self.name} has restarted {times}{how}"


def enforce(draft: RolloutDraft, state: RolloutState) -> RolloutState:
    """Aborts or pauses the update if its pods restart too often, and ends that pause once they no longer do."""
    limit = _limit(state, draft.snapshot.default_max_restarts)
    if limit is None:
        return _without_pause(state)
    if draft.snapshot.pods is None:
        return state.with_hold(holds.PODS_UNKNOWN) if draft.refusal_of(LIST_PODS) else state
    pods, record = _live_pods(state.new), _record_of(state.new, _attempt(state))
    if record.paused_for and commands.is_promote_given(state.status):
        record = structs.replace(record, excused=(*record.excused, *record.paused_for))
    failing = [failure for pod in pods if (failure := _as_failing(pod, record, limit))]
    state = _abort_or_pause(state, failing, record.attempt, limit) if failing else _without_pause(state)

    is_paused = promotion.pause_condition(state.status, POD_RESTARTS) or holds.has_failed(state.status)
    paused_for = tuple(pod.name for pod in failing) if is_paused else ()
    # An abort that never reached the status is followed by a new attempt, but by no retry that forgives restarts.
    attempt = standing.of_this_attempt(state).attempt
    record = structs.replace(record, attempt=attempt, paused_for=paused_for, limit=limit if paused_for else None)
    has_news = record != Restarts(attempt=record.attempt)
    if has_news or state.new.marks.restarts or _created_before(pods, record.attempt):
        draft.mark(state.new, "the restarts", {RESTARTS: str(record)})
    return draft.apply_to(state)


def needs_pods(rollout: Rollout, revisions: Iterable[Revision], default: int | None) -> bool:
    """Tells whether a limit applies to an update that has pods. `default` is the controller's limit."""
    status = rollout.status
    if status.stable_rs in ("", status.current_pod_hash) or status.abort or status.promote_full:
        return False
    has_pods = any(revision.pod_hash == status.current_pod_hash and revision.desired for revision in revisions)
    return has_pods and annotations.max_restarts(rollout, default) is not None


def timers(state: RolloutState, default: int | None) -> list[Wait]:
    """Returns the timer for counting the restarts again, while a limit applies."""
    if _limit(state, default) is None:
        return []
    return [Wait(Awaited.TIME, "its pods' restarts are counted again", state.now + _RECHECK, Topic.RECHECK)]


def limit_in_force(revisions: Iterable[Revision]) -> int | None:
    """Returns the limit for which the update is paused, if it is. A client cannot see the controller's otherwise."""
    latest = max(revisions, key=lambda revision: revision.number, default=None)
    return record.limit if latest and (record := latest.marks.restarts) else None


def _limit(state: RolloutState, default: int | None) -> int | None:
    """Returns the limit that applies now, or None where restarts stop nothing."""
    applies = state.is_updating and state.new.desired and not state.status.abort and not promotion.skip_reason(state)
    return annotations.max_restarts(state.rollout, default) if applies else None


def _abort_or_pause(state: RolloutState, failing: Sequence[_FailingPod], attempt: datetime, limit: int) -> RolloutState:
    """Applies the table at the top of this module."""
    more = f"; and so have {len(failing) - _PODS_NAMED} more pods" if len(failing) > _PODS_NAMED else ""
    cause = f"{'; '.join(map(str, failing[:_PODS_NAMED]))}{more}, and max-restarts is {limit}"
    new_pods, stable_pods = _live_pods(state.new), _live_pods(state.stable)
    stable_failing = sum(_keeps_restarting(pod, attempt, limit) for pod in stable_pods)
    if stable_failing and stable_failing / len(stable_pods) >= _ABOUT_AS_MUCH * len(failing) / len(new_pods):
        but = f"{stable_failing} of {len(stable_pods)} stable pods keep restarting too"
    elif len(failing) == 1 and max(len(new_pods), state.new.desired) > 1:
        but = "no other pod has"
    else:
        return commands.abort(state, cause)
    if state.is_held(Blocked.START):
        return state
    state = state.with_hold(holds.pod_restarts(f"{cause}, but {but}", state.new_name))
    return state if promotion.pause_condition(state.status, POD_RESTARTS) else promotion.pause(state, POD_RESTARTS)


def _without_pause(state: RolloutState) -> RolloutState:
    is_paused = promotion.pause_condition(state.status, POD_RESTARTS) is not None
    return promotion.without_pause(state, POD_RESTARTS) if is_paused else state


def _attempt(state: RolloutState) -> datetime:
    """Returns when the attempt began. An abort that has reached the standing but not the status has not ended it."""
    if (recorded := state.new.standing) and state.new.is_rejected and state.stored.aborted_at is None:
        return recorded.attempt
    return standing.of_this_attempt(state).attempt


def _record_of(revision: Revision, attempt: datetime) -> Restarts:
    """Returns this attempt's record. A new one notes the restarts of pods that an earlier attempt has left running."""
    if (record := revision.marks.restarts) and record.attempt == attempt:
        return record
    before = {
        _container_key(pod, container): container.restart_count
        for pod in _created_before(_live_pods(revision), attempt)
        for container in pod.status.containers
        if container.restart_count
    }
    return Restarts(attempt=attempt, before=before)


def _as_failing(pod: Pod, record: Restarts, limit: int) -> _FailingPod | None:
    """Returns the pod's failure, if it is past the limit and has not been excused."""
    name = pod.metadata.name
    by_container = (
        _FailingPod(name, container, container.restart_count - record.before.get(_container_key(pod, container), 0))
        for container in pod.status.containers
    )
    worst = max(by_container, key=lambda failure: failure.restarts, default=None)
    return worst if worst and worst.restarts > limit and name not in record.excused else None


def _keeps_restarting(pod: Pod, attempt: datetime, limit: int) -> bool:
    """Tells whether a stable pod is past the limit, and still restarting.

    Its restarts from before the attempt count if they go on, since by now it backs off for minutes at a time.
    """
    for container in pod.status.containers:
        ended, waiting = container.last_termination, container.state.waiting
        is_recent = ended is not None and (ended.finished_at or attempt) >= attempt
        if container.restart_count > limit and (is_recent or (waiting and waiting.reason == "CrashLoopBackOff")):
            return True
    return False


def _live_pods(revision: Revision | None) -> list[Pod]:
    """Lists a revision's pods by name, without those that are being evicted or deleted."""
    pods = revision.pods if revision else ()
    return sorted((pod for pod in pods if not pod.is_leaving), key=lambda pod: pod.metadata.name)


def _created_before(pods: Iterable[Pod], attempt: datetime) -> list[Pod]:
    return [pod for pod in pods if (pod.metadata.creation_timestamp or attempt) < attempt]


def _container_key(pod: Pod, container: ContainerStatus) -> str:
    """Returns the container's key in the record, without the part of the name that all of a revision's pods share."""
    return f"{pod.metadata.name.rpartition('-')[2]}/{container.name}"
