"""Fakes that the planner is given in place of objects that the controller may read, but the user may not."""

from collections.abc import Iterable, Mapping
from functools import partial

from msgspec import structs

from rollwise.api.analysis import AnalysisTemplate, AnalysisTemplateSpec, Metric
from rollwise.api.kinds import Kind
from rollwise.api.meta import ObjectMeta
from rollwise.api.providers import Provider
from rollwise.api.routing import TrafficRouting
from rollwise.api.status import TrafficWeights
from rollwise.plan.rollout.snapshot import Snapshot
from rollwise.routers.contract import Flags, Json, Objects, Observed, Ref, Router, Routing, Traffic

_ROUTER = "its router"


def template(kind: Kind, name: str) -> AnalysisTemplate:
    """Returns a template with one fake metric. No wait depends on the real ones, since a run has its own copy."""
    metric = Metric(name=f"{kind.kind}/{name}", provider=Provider(plugin={"unread": {}}))
    return AnalysisTemplate(metadata=ObjectMeta(name=name), spec=AnalysisTemplateSpec(metrics=(metric,)))


def with_recorded_traffic(snapshot: Snapshot) -> Snapshot | None:
    """Returns the snapshot with a fake router in place of the Rollout's own, or None if it has no router."""
    rollout, canary = snapshot.rollout, snapshot.rollout.spec.strategy.canary
    if not canary or not (routing := canary.traffic_routing):
        return None
    fake_routing = TrafficRouting(
        plugins={_ROUTER: {}}, managed_routes=routing.managed_routes, max_traffic_weight=routing.max_traffic_weight
    )
    strategy = structs.replace(rollout.spec.strategy, canary=structs.replace(canary, traffic_routing=fake_routing))
    return structs.replace(
        snapshot,
        rollout=structs.replace(rollout, spec=structs.replace(rollout.spec, strategy=strategy)),
        router_plugins={_ROUTER: partial(_RecordedWeightsRouter, rollout.status.canary.weights)},
    )


class _RecordedWeightsRouter(Router):
    """A router that needs no object, and reports the weights that the Rollout's status records."""

    def __init__(self, weights: TrafficWeights | None, routing: Routing, flags: Flags) -> None:
        super().__init__(routing, flags)
        self._weights = weights or TrafficWeights()

    def needs(self, objects: Objects) -> Iterable[Ref]:
        return ()

    def observe(self, objects: Objects) -> Observed:
        stable, canary = self._weights.stable, self._weights.canary
        return Observed(
            stable=self.routing.total_weight - canary.weight,
            canary=canary.weight,
            pins=None if self.routing.stable_service else (stable.pod_template_hash, canary.pod_template_hash),
            accepted=self._weights.verified,
        )

    def shift(self, objects: Objects, traffic: Traffic) -> Mapping[Ref, Json | None]:
        return {}

    def release(self, ref: Ref, live: Json) -> Json | None:
        return live
