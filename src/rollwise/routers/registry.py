"""Builds the routers that a Rollout's `trafficRouting` configures. A built-in router is imported on first use."""

from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta
from functools import cache
from pkgutil import resolve_name
from typing import Any, cast

from rollwise.api.kinds import Kind
from rollwise.api.memo import for_latest
from rollwise.api.names import experiment_service_name
from rollwise.api.rollout import CanaryStrategy, Rollout
from rollwise.api.routing import GATEWAY_API, TrafficRouting
from rollwise.api.status import CanaryStatus
from rollwise.api.validation.errors import Key, format_value
from rollwise.routers import kinds
from rollwise.routers.common.json_nodes import deep_copy
from rollwise.routers.common.settings import field_error, invalid_field
from rollwise.routers.contract import Flags, Json, Ref, RouteError, Router, Routing

Factory = Callable[[Routing, Flags], Router]
Plugins = Mapping[str, Factory]
"""The installed router plugins, by their key under `trafficRouting.plugins`."""


_BY_FIELD = {
    "istio": "istio.router:Istio",
    "nginx": "nginx:Nginx",
    "alb": "alb.router:Alb",
    "smi": "smi:Smi",
    "ambassador": "ambassador:Ambassador",
    "appMesh": "appmesh:AppMesh",
    "traefik": "traefik:Traefik",
    "apisix": "apisix:Apisix",
}
"""The module and class of each router that has a field of its own under `trafficRouting`."""
_BUILT_IN = _BY_FIELD | {GATEWAY_API: "gateway.router:Gateway"}


class PluginNotInstalled(RouteError):
    """The Rollout names a router plugin that the controller does not have."""


def routers_for(rollout: Rollout, flags: Flags, plugins: Plugins) -> list[Router]:
    """Returns all of the Rollout's routers. Raises RouteError if the block of any is invalid."""
    routers, errors = valid_routers(rollout, flags, plugins)
    if errors:
        raise errors[0]
    return routers


@for_latest
def valid_routers(rollout: Rollout, flags: Flags, plugins: Plugins) -> tuple[list[Router], list[RouteError]]:
    """Returns the routers whose blocks are valid, and an error for each of the others."""
    canary = rollout.spec.strategy.canary
    if canary is None or canary.traffic_routing is None:
        return [], []
    routers, errors = [], []
    for name, block, is_plugin in _blocks(canary.traffic_routing):
        stable_service, canary_service = _stable_and_canary_services(name, canary, rollout.status.canary)
        try:
            routing = Routing(
                router=name,
                config=_plugin_config(name, block) if is_plugin else block,
                namespace=rollout.metadata.namespace,
                rollout=rollout.metadata.name,
                rollout_uid=rollout.metadata.uid,
                stable_service=stable_service,
                canary_service=canary_service,
                total_weight=canary.traffic_routing.total_weight,
                managed_routes=tuple(route.name for route in canary.traffic_routing.managed_routes),
                mirror_routes=tuple(
                    dict.fromkeys(step.set_mirror_route.name for step in canary.steps if step.set_mirror_route)
                ),
                experiment_services=tuple(sorted(set(_experiment_services(canary, rollout.status.canary)))),
            )
            routers.append(build_router(routing, flags, plugins))
        except RouteError as error:
            errors.append(error)
    return routers, errors


def build_router(routing: Routing, flags: Flags, plugins: Plugins) -> Router:
    """Returns the router that `routing` names. Raises RouteError if its block is invalid or it is not installed.

    An installed plugin takes the place of the built-in Gateway API router, but of no other.
    """
    name = routing.router
    if name in _BY_FIELD:
        return _import_router(_BY_FIELD[name])(routing, flags)
    if name in plugins:
        return plugins[name](routing, flags)
    if name == GATEWAY_API:
        return _import_router(_BUILT_IN[name])(routing, flags)
    installed = ", ".join(map(format_value, sorted({GATEWAY_API, *plugins})))
    detail = f"no such traffic router plugin is installed; installed are {installed}"
    raise PluginNotInstalled(invalid_field(("plugins",), name, detail))


def built_in_drain_delay(rollout: Rollout) -> timedelta:
    """Returns the longest drain delay of the Rollout's built-in routers, even if their blocks are invalid."""
    canary = rollout.spec.strategy.canary
    names = [name for name, _, _ in _blocks(canary.traffic_routing)] if canary and canary.traffic_routing else []
    classes = (_import_router(_BUILT_IN[name]) for name in names if name in _BUILT_IN)
    return max((router.drain_delay for router in classes), default=Router.drain_delay)


def claimable_kinds(flags: Flags) -> list[Kind]:
    """Lists the kinds that the built-in routers write, and on which a claim may therefore be left."""
    return [
        kinds.INGRESS,
        kinds.istio_kind(flags, "VirtualService"),
        kinds.istio_kind(flags, "DestinationRule"),
        kinds.traffic_split_kind(flags),
        kinds.mapping_kind(flags),
        kinds.app_mesh_kind(flags, "VirtualRouter"),
        kinds.app_mesh_kind(flags, "VirtualNode"),
        kinds.traefik_service_kind(flags),
        kinds.served_version(flags, kinds.APISIX_ROUTE),
        kinds.served_version(flags, kinds.HTTP_ROUTE),
        kinds.served_version(flags, kinds.GRPC_ROUTE),
        kinds.served_version(flags, kinds.TCP_ROUTE),
        kinds.served_version(flags, kinds.TLS_ROUTE),
    ]


def events_for(router: Router, ref: Ref, before: Json | None, after: Json | None) -> list[tuple[str, str]]:
    """Returns the reason and message of each Event for a write. One that fixes a malformed object may have none."""
    try:
        return list(router.events(ref, before, after))
    except RouteError:
        return []


@cache
def _import_router(name: str) -> type[Router]:
    return cast(type[Router], resolve_name(f"{__package__}.{name}"))


def _blocks(routing: TrafficRouting) -> Iterator[tuple[str, Any, bool]]:
    """Yields each router's name, its block, and whether that block is under `plugins`."""
    blocks = deep_copy(routing)
    yield from ((name, blocks[name], False) for name in _BY_FIELD if name in blocks)
    yield from ((name, block, True) for name, block in sorted(blocks.get("plugins", {}).items()))


def _plugin_config(name: str, block: object) -> Json:
    """Returns a block under `plugins`, or raises RouteError if it cannot be a plugin's."""
    if name in _BY_FIELD:
        raise invalid_field(("plugins",), name, "is not a plugin; its block goes directly under trafficRouting")
    if not isinstance(block, dict | None):
        raise field_error(("plugins", Key(name)), "must be an object")
    return block or {}


def _stable_and_canary_services(router: str, canary: CanaryStrategy, status: CanaryStatus) -> tuple[str, str]:
    """Returns the names of the Services that are stable and canary for this router now.

    If the Rollout has both ping-pong and `stableService` or `canaryService`, only ALB uses ping and pong.
    """
    pair = canary.ping_pong
    if pair is None or (router != "alb" and (canary.stable_service or canary.canary_service)):
        return canary.stable_service, canary.canary_service
    if status.stable_ping_pong == "ping":
        return pair.ping_service, pair.pong_service
    return pair.pong_service, pair.ping_service


def _experiment_services(canary: CanaryStrategy, status: CanaryStatus) -> Iterator[str]:
    """Yields the experiments' Services that have a weight in the status, or that a step will give one."""
    if status.weights:
        yield from (destination.service_name for destination in status.weights.additional)
    templates = (template for step in canary.steps if step.experiment for template in step.experiment.templates or ())
    for template in templates:
        if template.weight is None:
            continue
        if template.service and template.service.name:
            yield template.service.name
        elif status.current_experiment:
            yield experiment_service_name(status.current_experiment, template.name)
