"""Sizes ReplicaSets within `maxSurge` and `maxUnavailable`, for a canary whose pods divide the traffic.

`divide_pods` turns a weight into pods, and `next_size` says how far a ReplicaSet can go toward those at once. Behind a
router, or under blue-green, the limits do not apply: there the guard alone holds a scale-down back.
"""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from rollwise.api.rollout import CanaryStrategy, Rollout, RolloutSpec
from rollwise.api.values import scaled_value
from rollwise.plan.rollout.state import RolloutState
from rollwise.plan.rollout.target import Target
from rollwise.plan.rollout.workloads.revision import Revision

_FULL_WEIGHT = 100


class SurgeLimits(NamedTuple):
    """How many pods there may be above `replicas`, and how many of `replicas` may be unavailable."""

    surge: int
    unavailable: int


def surge_limits(canary: CanaryStrategy, replicas: int) -> SurgeLimits:
    """Returns `maxSurge` and `maxUnavailable` in pods. With 25% of 10 replicas for each, they are 3 and 2."""
    surge = scaled_value(canary.max_surge, replicas, round_up=True)
    unavailable = scaled_value(canary.max_unavailable, replicas, round_up=False)
    # With neither, no pod could ever be replaced.
    return SurgeLimits(surge, min(replicas, unavailable if surge else max(1, unavailable)))


def limits_of(spec: RolloutSpec, replicas: int) -> SurgeLimits:
    """Returns the limits of a Rollout that has the canary strategy."""
    return surge_limits(spec.strategy.canary or CanaryStrategy(), replicas)


@lru_cache(maxsize=1024)
def divide_pods(replicas: int, weight: int, *, surge: bool, inherited: bool = False) -> tuple[int, int]:
    """Returns the canary and stable pods whose ratio is nearest to `weight`.

    One surge pod is used where it comes closer: 25% of 10 is 3 of 11 (27%), not 3 of 10. Between 0 and 100% neither
    side is left empty, unless there can be only one pod. `inherited` is `Revision.is_inherited` of the canary.
    """
    if not replicas:
        return 0, 0
    below, above = replicas * weight // _FULL_WEIGHT, -(-replicas * weight // _FULL_WEIGHT)
    may_be_empty = weight in (0, _FULL_WEIGHT) or (replicas == 1 and not surge)
    candidates = [
        (canary, total)
        for total in ((replicas, replicas + 1) if surge else (replicas,))
        for canary in ((above,) if _is_halfway(total, weight) else (above, below))
        if may_be_empty or 0 < canary < total
    ]
    if not candidates:
        # 75% of 2 without surge: rounding up would leave stable empty. Argo Rollouts gives the canary nothing here.
        canary = 0 if inherited else below
        return canary, replicas - canary
    canary, total = min(candidates, key=lambda option: abs(Fraction(option[0] * _FULL_WEIGHT, option[1]) - weight))
    return canary, total - canary


def next_size(state: RolloutState, target: Target, revision: Revision) -> int:
    """Returns how far the revision can go toward its size in `target` now."""
    size, wanted = revision.desired, target.sizes[revision.name]
    if wanted < size:
        return min(size, max(wanted, _fewest_pods(state, revision) if target.is_rolling else 0))
    if wanted == size or _is_still_shrinking(revision):
        return size
    return min(wanted, _most_pods(state, target, revision)) if target.is_rolling else wanted


def new_size_within_surge(state: RolloutState) -> int:
    """Returns the new revision's size once all pods are within the surge again. It gives up only unavailable pods.

    When `replicas` falls in mid-update, stable may be unable to shrink because the new pods are not ready.
    """
    return max(state.new.available, state.new.desired - max(0, -_spare_room(state.spec, state.revisions)))


def running_size(rollout: Rollout, revisions: Iterable[Revision]) -> int | None:
    """Returns the `replicas` for which the Rollout's revisions are running, or None if it has none.

    Their `sized_for` marks say so. A policy may keep those from being written, and then their sizes have to tell.
    """
    status, canary = rollout.status, rollout.spec.strategy.canary
    by_hash = {revision.pod_hash: revision for revision in revisions}
    hashes = dict.fromkeys((status.current_pod_hash, status.stable_rs))
    in_use = [by_hash[pod_hash] for pod_hash in hashes if pod_hash in by_hash]
    if not in_use:  # They have been deleted, or the status has yet to name the first.
        latest = max(by_hash.values(), key=lambda revision: revision.number, default=None)
        return latest.marks.sized_for if latest else None
    stable_size = in_use[-1].desired
    if recorded := [size for revision in in_use if (size := revision.marks.sized_for) is not None]:
        return max(recorded[0], stable_size)
    stable_shrinks = canary is not None and (canary.traffic_routing is None or canary.dynamic_stable_scale)
    return sum(revision.desired for revision in in_use) if stable_shrinks else stable_size


def _spare_room(spec: RolloutSpec, revisions: Mapping[str, Revision]) -> int:
    """Returns how many more pods the surge allows. It is negative if there are too many."""
    asked_for = sum(revision.desired for revision in revisions.values())
    replicas = spec.replicas or 0
    return replicas + limits_of(spec, replicas).surge - asked_for


def _most_pods(state: RolloutState, target: Target, revision: Revision) -> int:
    """Returns how far the revision may grow now. Stable has the first claim on spare room."""
    room, stable = _spare_room(state.spec, state.revisions), state.stable
    if stable and revision is not stable and not stable.is_missing:
        room -= max(0, target.sizes[stable.name] - stable.desired)
    return revision.desired + max(0, room)


def _fewest_pods(state: RolloutState, revision: Revision) -> int:
    """Returns how far the revision may shrink now.

    Say 10 replicas with 2 unavailable, so 8 must serve, and the canary has 3 available. Stable may go down to 5,
    whether or not all of its own pods are available: a ReplicaSet removes unavailable ones first, so that a sick
    stable revision does not hold up its replacement.
    """
    elsewhere = sum(other.available for other in state.revisions.values() if other is not revision)
    needed = max(0, state.replicas - limits_of(state.spec, state.replicas).unavailable - elsewhere)
    is_abandoned = state.status.abort if revision is state.new else revision is not state.stable
    if is_abandoned:
        return min(needed, revision.available)
    # Old revisions give up their available pods before the stable or the new one does.
    return max(needed, revision.available) if any(old.desired for old in state.old) else needed


def _is_still_shrinking(revision: Revision) -> bool:
    """Tells whether it has pods yet to delete. Grown again now, it would seem to have those available."""
    cannot_delete = revision.failure is not None and revision.failure.reason == "FailedDelete"
    return revision.reported_available > revision.desired and not cannot_delete


def _is_halfway(total: int, weight: int) -> bool:
    """Tells whether `weight` percent of `total` lies halfway between two whole numbers.

    It uses floating point on purpose: another result than Argo Rollouts' would resize pods at a takeover.
    """
    return total * (weight / _FULL_WEIGHT) % 1 == 0.5
