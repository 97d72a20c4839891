"""Says which revision each of a canary's Services, and each subset in a router's object, should select.

1. Each selects its own revision while that has pods, and borrows the other's while it has none, because some proxies
   fail on a Service without endpoints.
2. One that carries traffic stays until the traffic has left it, so that no revision inherits another's share.
3. Of ping and pong, the idle one selects the new revision before its pods exist. They swap at each promotion.
"""

from collections.abc import Mapping

from rollwise.api.rollout import CanaryStrategy
from rollwise.api.status import RolloutStatus
from rollwise.plan.rollout.state import RolloutState
from rollwise.plan.rollout.strategies.canary import steps
from rollwise.plan.rollout.target import SelectorTarget, pods_to_proceed
from rollwise.plan.rollout.traffic import drain, model
from rollwise.plan.rollout.traffic.routers import Selector, Side, SubsetSelector
from rollwise.plan.rollout.workloads.revision import Revision, available_pods

Sizes = Mapping[str, int]
"""The target's sizes, by revision name."""


def targets(state: RolloutState, spec: CanaryStrategy, sizes: Sizes) -> tuple[SelectorTarget, ...]:
    """Returns the target of every selector. There is none while a router cannot be read, so that all stay."""
    if not state.sees_all_entry_points:
        return ()
    stable = [_stable_target(state, selector, sizes) for selector in _selectors(state, spec, Side.STABLE)]
    canary = [_canary_target(state, spec, selector, sizes) for selector in _selectors(state, spec, Side.CANARY)]
    return tuple(filter(None, [*stable, *canary, *_ping_pong_targets(state, spec, sizes)]))


def stable_service(spec: CanaryStrategy, status: RolloutStatus) -> str:
    """Returns the name of the Service that is the stable one now."""
    return _ping_pong(spec, status)[0] or spec.stable_service


def _selectors(state: RolloutState, spec: CanaryStrategy, side: Side) -> list[Selector]:
    """Lists a side's Service and subsets. A Service that is ping or pong as well is treated only as that."""
    service = spec.canary_service if side is Side.CANARY else spec.stable_service
    services = [service] if service and service not in _ping_pong(spec, state.status) else []
    return [*services, *(SubsetSelector(router.index, side) for router in state.routers if router.seen.pins)]


def _stable_target(state: RolloutState, selector: Selector, sizes: Sizes) -> SelectorTarget:
    stable = state.stable or state.new
    borrows = not _size(stable, sizes) and sizes[state.new_name] and not model.traffic_of(state).through(selector)
    revision = state.new if borrows else stable
    # Without weights, it moves no sooner than the pods that it gets can carry as much as those that it leaves.
    needs = 1 if state.routers else min(available_pods(state.selected_by(selector)), _size(revision, sizes))
    return _target(state, selector, revision, sizes, max(1, needs))


def _canary_target(
    state: RolloutState, spec: CanaryStrategy, selector: Selector, sizes: Sizes
) -> SelectorTarget | None:
    if weight := model.traffic_of(state).through(selector):
        return _weighted_canary_target(state, spec, selector, sizes, weight)
    new, is_aborted = state.new, state.status.abort
    is_wanted = sizes[new.name] and not is_aborted
    if is_wanted and (state.selected_by(selector) is new or (new.available and not _any_is_draining(state))):
        return _target(state, selector, new, sizes, 1)
    # An abort does not wait: with readiness gates, stable pods may become ready only once this Service selects them.
    return _target(state, selector, state.stable or new, sizes, 0 if is_aborted and state.routers else 1)


def _weighted_canary_target(
    state: RolloutState, spec: CanaryStrategy, selector: Selector, sizes: Sizes, weight: int
) -> SelectorTarget | None:
    """Returns the target of a canary selector that has traffic: it stays until that has gone back to stable.

    But a stable revision that is too sick to take it must not hold up its replacement, which may have the traffic
    directly if it has the pods and has come to that weight by its own steps.
    """
    is_stepping = state.is_updating and not state.status.abort and not steps.are_stopped(state, spec)
    if is_stepping and available_pods(state.stable) < state.replicas:
        has_pods = state.new.available >= max(1, pods_to_proceed(state.spec, sizes[state.new_name]))
        if has_pods and weight <= steps.weight(spec, state.status) and not _others_are_draining(state):
            return _target(state, selector, state.new, sizes, 1)
    present = state.selected_by(selector)
    return SelectorTarget(selector, present.name, 0) if present else None


def _ping_pong_targets(state: RolloutState, spec: CanaryStrategy, sizes: Sizes) -> list[SelectorTarget | None]:
    """Returns the targets of ping and pong. The idle one needs no pods, as load balancers with readiness gates ask."""
    stable, idle = _ping_pong(spec, state.status)
    if not idle:
        return []
    # On a first deploy the two are about to swap.
    wanted: list[SelectorTarget | None] = [_stable_target(state, stable, sizes)] if state.stable else []
    if weight := model.traffic_of(state).through(idle):
        wanted.append(_weighted_canary_target(state, spec, idle, sizes, weight))
    elif not state.is_promoted and not _others_are_draining(state) and (state.stable or not state.routers):
        wanted.append(SelectorTarget(idle, state.new_name, 0))
    return wanted


def _ping_pong(spec: CanaryStrategy, status: RolloutStatus) -> tuple[str, str]:
    """Returns the names of the stable one of ping and pong and of the other, or two empty names without `pingPong`."""
    if spec.ping_pong is None:
        return "", ""
    ping, pong = spec.ping_pong.ping_service, spec.ping_pong.pong_service
    return (ping, pong) if status.canary.stable_ping_pong == "ping" else (pong, ping)


def _any_is_draining(state: RolloutState) -> bool:
    """Tells whether a proxy may still be sending a former canary's share, or that of this one's last attempt."""
    return _others_are_draining(state) or (state.is_updating and bool(drain.former_weight(state, state.new)))


def _others_are_draining(state: RolloutState) -> bool:
    """Tells whether a proxy may still be sending a former canary's share, which would go to whatever is selected."""
    draining = (old.desired and drain.former_weight(state, old) for old in state.old)
    return state.is_updating and (state.has_unknown_weights or any(draining))


def _size(revision: Revision, sizes: Sizes) -> int:
    return sizes.get(revision.name, revision.desired)


def _target(state: RolloutState, selector: Selector, revision: Revision, sizes: Sizes, needs: int) -> SelectorTarget:
    """Returns a target that needs so many available pods, or all of them if the selector has never had a pod hash.

    Such a selector may be serving other pods, such as a Deployment's.
    """
    if state.selected_hash(selector) or (state.is_updating and state.stored.condition("Healthy")):
        return SelectorTarget(selector, revision.name, min(needs, max(state.replicas, _size(revision, sizes))))
    return SelectorTarget(selector, revision.name, max(1, _size(revision, sizes)))
