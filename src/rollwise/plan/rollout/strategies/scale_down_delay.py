"""Scale-down delays: a revision that has lost its traffic stays up a while, for a quick way back.

    Revision   Its delay                      It begins when
    old        `scaleDownDelaySeconds`        it has no traffic
    aborted    `abortScaleDownDelaySeconds`   it has no traffic, and stable has all its pods

The end of a delay is stored on the revision, as its scale-down deadline. It is never sooner than a drain would end.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta

from msgspec import Struct

from rollwise.api.meta import format_time
from rollwise.plan.rollout.state import RolloutState
from rollwise.plan.rollout.traffic import drain, model
from rollwise.plan.rollout.workloads.revision import Revision, available_pods
from rollwise.plan.wait import Awaited, Wait

_DEFAULT_DELAY_SECONDS = 30


class ScaleDown(Struct, frozen=True):
    """The size that a revision on its way out should have now, and the deadline that it should carry."""

    size: int
    deadline: datetime | None


def for_old(state: RolloutState, idle: list[Revision], delay: int | None, limit: int | None) -> dict[str, ScaleDown]:
    """Returns the scale-downs of old revisions that have pods and no traffic, by name.

    `idle` has the highest number first. Those past `limit`, which is `scaleDownDelayRevisionLimit`, get only a drain.
    """
    scale_downs = {}
    for place, revision in enumerate(idle):
        if delay == 0 and state.new.is_inherited and not revision.marks.scale_down_at:
            continue
        deadline = _deadline(state, revision, delay)
        if limit is not None and place >= limit and deadline > _drain_end(state, state.now):
            # Its delay began when its traffic had left, which is usually more than a drain ago.
            traffic_left = min(state.now, deadline - _length(delay) + timedelta(seconds=1))
            deadline = min(deadline, _drain_end(state, traffic_left))
        size = 0 if deadline <= state.now else _standby_size(revision, state.replicas)
        scale_downs[revision.name] = ScaleDown(size, deadline if size else None)
    return scale_downs


def for_aborted(state: RolloutState, delay: int | None) -> ScaleDown | None:
    """Returns the scale-down of the aborted revision, or None if its pods are to stay, as a delay of 0 asks.

    Its deadline stays on it for as long as the abort does.
    """
    new = state.new
    size, deadline = new.desired, new.marks.scale_down_at
    if model.traffic_of(state).weights[new.pod_hash]:
        return ScaleDown(min(size, state.replicas), None)
    if delay == 0:
        return None
    if size and (deadline or available_pods(state.stable) >= state.replicas):
        deadline = _deadline(state, new, delay)
    return ScaleDown(0 if deadline and deadline <= state.now else size, deadline)


def waits(revisions: Iterable[Revision], now: datetime) -> list[Wait]:
    """Returns a wait for each revision whose delay is running."""
    return [
        Wait(Awaited.TIME, f"revision {revision.number} scales down at {format_time(deadline)}", deadline)
        for revision in revisions
        if revision.desired and (deadline := revision.marks.scale_down_at) and deadline > now
    ]


def _deadline(state: RolloutState, revision: Revision, delay: int | None) -> datetime:
    """Returns the revision's deadline. A new one allows for a drain, which also covers a preview Service's requests.

    A scale-down removes the deadline. If a policy has let that through and dropped the size, no new delay begins.
    """
    if revision.name in state.refused_scale_downs and not revision.marks.scale_down_at:
        return state.timestamp
    return revision.marks.scale_down_at or max(_drain_end(state, state.now), state.timestamp + _length(delay))


def _drain_end(state: RolloutState, traffic_left: datetime) -> datetime:
    """Returns when a drain from that time ends, rounded up, since deadlines have whole seconds."""
    return (traffic_left + drain.delay_of(state) + timedelta(microseconds=999_999)).replace(microsecond=0)


def _length(delay: int | None) -> timedelta:
    return timedelta(seconds=_DEFAULT_DELAY_SECONDS if delay is None else delay)


def _standby_size(revision: Revision, replicas: int) -> int:
    """Returns a revision's size during its delay.

    One that ran at full size follows `replicas`, to be ready for a rollback. A preview is never grown.
    """
    was_full = revision.desired >= (revision.marks.sized_for or 0)
    return replicas if was_full else min(revision.desired, replicas)
