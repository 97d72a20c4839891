"""Where requests go, for every strategy: which revisions each entry point reaches, through what, and at which weight.

An *entry point* is a router, or blue-green's active Service, which has all the weight on one side. A canary without a
router has none, since its pods divide the traffic. At `setWeight: 25` behind one router, the model is:

    entry point  side    selectors       revisions  weight
    router 0     stable  Service stable  6cf78c     75
    router 0     canary  Service canary  84d5b9     25
"""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from rollwise.api.memo import for_latest
from rollwise.api.rollout import Rollout
from rollwise.plan.rollout.state import RolloutState
from rollwise.plan.rollout.traffic.routers import RouterState, Selector, Side
from rollwise.plan.rollout.workloads.revision import available_pods

Weights = Counter[str]
"""Weights by pod hash, out of the total weight."""

_ACTIVE_SERVICE = -1


class EntryPointSide(NamedTuple):
    """One row of the model."""

    entry_point: int
    """The index of the router, or -1 for the active Service."""
    side: Side
    selectors: Sequence[Selector]
    pod_hashes: Sequence[str]
    """The revisions that they select. A side without a hash is counted for the revision that it is meant for."""
    weight: int


class TrafficModel(Struct, frozen=True):
    """The rows of the model, and what they add up to."""

    sides: Sequence[EntryPointSide]
    by_entry_point: dict[int, Weights]
    weights: Weights
    """Each revision's effective weight: the highest that any entry point gives it."""
    left_by_stable: int
    """The weight that reaches every revision for want of a hash, and that stable lacks the pods for."""

    def through(self, selector: Selector) -> int:
        """Returns the highest weight that any entry point sends through the selector."""
        return max((side.weight for side in self.sides if selector in side.selectors), default=0)


@for_latest
def traffic_of(state: RolloutState) -> TrafficModel:
    """Returns the traffic as the objects stand. An entry point that cannot be read counts as last recorded."""
    sides = list(_sides(state))
    by_entry_point: dict[int, Weights] = {}
    unpinned: Counter[int] = Counter()
    for side in sides:
        by_entry_point.setdefault(side.entry_point, Weights()).update(dict.fromkeys(side.pod_hashes, side.weight))
        unpinned[side.entry_point] += 0 if any(map(state.selected_hash, side.selectors)) else side.weight
    weights, most_left = Weights() if state.sees_all_entry_points else recorded_weights(state), 0
    for entry_point, of_entry_point in by_entry_point.items():
        if left := _left_by_stable(state, unpinned[entry_point]):
            of_entry_point |= Weights({revision.pod_hash: left for revision in state.old if revision.available})
        weights, most_left = weights | of_entry_point, max(most_left, left)
    return TrafficModel(sides, by_entry_point, weights, most_left)


def recorded_weights(state: RolloutState) -> Weights:
    """Returns the weights that the stored status gives."""
    weights, strategy, stored = Weights(), state.spec.strategy, state.stored
    is_unseen = not state.sees_all_entry_points
    if (strategy.blue_green or is_unseen) and stored.blue_green.active_selector:
        weights[stored.blue_green.active_selector] = state.total_weight
    if ((strategy.canary and strategy.canary.traffic_routing) or is_unseen) and (recorded := stored.canary.weights):
        for destination in (recorded.stable, recorded.canary):
            weights[destination.pod_template_hash] += destination.weight
    return weights


def is_recordable(state: RolloutState) -> bool:
    """Tells whether the status can say where the traffic goes. It has one weight, so all routers must agree."""
    if not state.sees_all_entry_points or state.has_unknown_weights:
        return False
    if blue_green := state.spec.strategy.blue_green:
        return bool(state.selected_hash(blue_green.active_service))
    return len({router.seen.canary for router in state.routers}) == 1


def has_lost_entry_point(rollout: Rollout, routers: Sequence[RouterState], services: Container[str]) -> bool:
    """Tells whether the status records traffic through an entry point that the spec does not lead to."""
    blue_green, status = rollout.spec.strategy.blue_green, rollout.status
    has_active = blue_green is not None and blue_green.active_service in services
    return bool((status.canary.weights and not routers) or (status.blue_green.active_selector and not has_active))


def has_stranded_canary(state: RolloutState) -> bool:
    """Tells whether a router sends traffic to a canary side that has no available pod, or whose Service is gone."""
    return any(
        not services_exist(row.selectors, state.services)
        or not all(available_pods(state.revision_with(pod_hash)) for pod_hash in row.pod_hashes)
        for row in _sides(state)
        if row.side is Side.CANARY and row.weight
    )


def services_exist(selectors: Sequence[Selector], services: Container[str]) -> bool:
    """Tells whether all those of the selectors that are Services exist."""
    return all(selector in services for selector in selectors if isinstance(selector, str))


def hashes_behind(state: RolloutState, selectors: Sequence[Selector], side: Side) -> list[str]:
    """Returns the pod hashes that the selectors have or, if they have none, that of the revision the side is for."""
    pinned = [pod_hash for selector in selectors if (pod_hash := state.selected_hash(selector))]
    return pinned or [(state.new if side is Side.CANARY else state.stable or state.new).pod_hash]


def _sides(state: RolloutState) -> Iterator[EntryPointSide]:
    def row(entry_point: int, side: Side, selectors: Sequence[Selector], weight: int) -> EntryPointSide:
        return EntryPointSide(entry_point, side, selectors, hashes_behind(state, selectors, side), weight)

    if (blue_green := state.spec.strategy.blue_green) and blue_green.active_service in state.services:
        yield row(_ACTIVE_SERVICE, Side.STABLE, [blue_green.active_service], state.total_weight)
    for router in state.routers:
        for side in Side:
            yield row(router.index, side, router.selectors(side), router.weight(side))


def _left_by_stable(state: RolloutState, unpinned: int) -> int:
    """Returns the part of a weight without a hash that other revisions serve, because stable lacks the pods for it.

    With 100 unpinned, and 3 of stable's 4 pods available, that is 25.
    """
    if not state.replicas or not unpinned:
        return 0
    missing = max(0, state.replicas - (state.stable or state.new).available)
    return -(-min(unpinned, state.total_weight) * missing // state.replicas)
