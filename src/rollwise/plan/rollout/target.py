"""`Target`: where a Rollout's pods and traffic should be.

A strategy returns one, and `move` goes toward it. Scaling, a new template, an abort and a rollback differ only in this
value. This module also has the target of an update that is held.
"""

from collections.abc import Mapping
from datetime import datetime

from msgspec import Struct, field

from rollwise.api.rollout import Rollout, RolloutSpec
from rollwise.api.status import WeightDestination
from rollwise.api.steps import SetHeaderRoute, SetMirrorRoute
from rollwise.plan.rollout.state import RolloutState
from rollwise.plan.rollout.traffic import model
from rollwise.plan.rollout.traffic.routers import Selector
from rollwise.plan.rollout.workloads.revision import Revision


class SelectorTarget(Struct, frozen=True):
    """A Service or a router's own selector, and the revision that it should select."""

    selector: Selector
    revision_name: str
    needs: int
    """The available pods that the revision must have first. The guard asks for more if the selector has traffic."""


class TrafficSplit(Struct, frozen=True):
    """How routers should divide the traffic. Stable gets the weight that is left."""

    canary: int
    header_routes: tuple[SetHeaderRoute, ...] = ()
    mirror_routes: tuple[SetMirrorRoute, ...] = ()
    experiments: tuple[WeightDestination, ...] = ()


class Target(Struct, frozen=True):
    """The goal, and not the next move: the guard and the driver say how much of it one plan can reach."""

    sizes: Mapping[str, int]
    """Pods by revision name. A revision that is left out stays as it is."""
    selectors: tuple[SelectorTarget, ...] = ()
    scale_down_at: Mapping[str, datetime | None] = field(default_factory=dict)
    """When a revision's scale-down delay ends, by name. None takes its deadline away."""
    split: TrafficSplit | None = None
    """None leaves the routers' weights as they are."""
    canary_cap: int | None = None
    """The size that a `setCanaryScale` gives the new revision, whatever its weight."""
    is_rolling: bool = False
    """Whether every pod gets traffic, so that the driver must replace them a few at a time, as in a rolling update."""


def pods_to_proceed(spec: RolloutSpec, wanted: int) -> int:
    """Returns how many of `wanted` new pods must be available for the update to go on.

    That is all of them, unless a `replicaProgressThreshold` asks for fewer: 90% of 15 pods is 14.
    """
    threshold = spec.strategy.canary and spec.strategy.canary.replica_progress_threshold
    if not threshold or threshold.value < 0:
        return wanted
    return min(wanted, -(-wanted * threshold.value // 100) if threshold.type == "Percent" else threshold.value)


def held_target(state: RolloutState) -> Target:
    """Returns the target while the spec is not taken up: all stays, but traffic leaves a canary that cannot serve."""
    if state.stable and model.has_stranded_canary(state):
        return Target(held_sizes(state) | {state.stable.name: state.replicas}, split=TrafficSplit(0))
    return Target(held_sizes(state))


def held_sizes(state: RolloutState) -> dict[str, int]:
    """Returns the sizes for an update that may not go on: the present shares, following only a change of `replicas`.

    With 2 canary and 6 stable pods, going from 8 replicas to 12 gives 3 and 9. Stable takes whatever the others leave,
    so that rounding does not pile up as an autoscaler goes back and forth. It keeps at least its own share: the
    others may be past `replicas` by a surge, with pods that never get ready.
    """
    stable, new, replicas = state.stable or state.new, state.new, state.replicas
    sizes = {revision.name: revision.desired if replicas else 0 for revision in state.old if revision.desired}
    if new is not stable:
        sizes[new.name] = new.desired if _has_followed_replicas(state.rollout) else _rescale(new, replicas)
    size, before = stable.desired, stable.marks.sized_for
    if not any(sizes.values()) and state.stored.condition("Healthy"):
        size = replicas  # It runs alone, whatever its mark says. A policy may keep that from changing.
    elif before not in (None, replicas):
        was_full = size >= (before or 0)
        own_share = max(size * replicas // (before or 1), min(1, size, replicas))
        size = replicas if was_full else max(replicas - sum(sizes.values()), own_share)
    return sizes | {stable.name: size}


def _has_followed_replicas(rollout: Rollout) -> bool:
    """Tells whether a plan has acted on this `replicas` already.

    The revision's `sized_for` mark cannot tell: if a policy keeps it from changing, every plan would scale once more.
    """
    return bool(rollout.spec.replicas) and rollout.status.observed_generation == str(rollout.metadata.generation)


def _rescale(revision: Revision, replicas: int) -> int:
    """Returns the size that is nearest to the share which the revision had of the former `replicas`."""
    size, before = revision.desired, revision.marks.sized_for
    if not size or not before or before == replicas:
        return size
    nearest = (2 * size * replicas + before) // (2 * before)
    return max(min(nearest, max(size, replicas)), min(1, replicas))
