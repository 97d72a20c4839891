"""Defines the Rollout kind and its strategies. The docstrings of the types and fields are the CRD's descriptions."""

import msgspec
from msgspec import Raw, field
from msgspec.structs import replace

from rollwise.api.analysis import BackgroundAnalysis, RolloutAnalysis
from rollwise.api.decoding import detach_template
from rollwise.api.meta import LabelSelector, PodMetadata, Resource, decode_resource
from rollwise.api.routing import TrafficRouting, within_limit
from rollwise.api.status import RolloutStatus
from rollwise.api.steps import CanaryStep
from rollwise.api.wire import (
    NO_TEMPLATE,
    ApiStruct,
    ApiStructWithTimes,
    Int32,
    StrictStruct,
    Time,
    required,
    share_texts,
)


class RequiredAntiAffinity(StrictStruct, frozen=True, kw_only=True):
    """Never schedules a new pod on a node that runs a stable pod. Write it as `{}`."""


class PreferredAntiAffinity(StrictStruct, frozen=True, kw_only=True):
    """Schedules new pods on nodes without stable pods where that is possible."""

    weight: Int32 = required(0)
    """How much this preference counts against others, from 1 to 100."""


class AntiAffinity(StrictStruct, frozen=True, kw_only=True):
    """Keeps new pods off the nodes that run stable pods. Set one field."""

    required: RequiredAntiAffinity | None = field(default=None, name="requiredDuringSchedulingIgnoredDuringExecution")
    preferred: PreferredAntiAffinity | None = field(
        default=None, name="preferredDuringSchedulingIgnoredDuringExecution"
    )


class PingPong(StrictStruct, frozen=True, kw_only=True):
    """Two Services that take turns at being stable, so that the one with traffic never changes its selector."""

    ping_service: str = required("")
    """The name of one of the two Services."""
    pong_service: str = required("")
    """The name of the other Service."""


class ReplicaProgressThreshold(StrictStruct, frozen=True, kw_only=True):
    """How many new pods must be available for a step to end. By default all of them must."""

    type: str = required("")
    """The unit of `value`: `Percent` or `Pods`."""
    value: Int32 = required(0)
    """The percentage or the number of pods."""


class CanaryStrategy(StrictStruct, frozen=True, kw_only=True):
    """Moves to a new revision in steps. Without steps, this is a rolling update."""

    steps: tuple[CanaryStep, ...] = ()
    """The steps of each update, in order. After the last one, the new revision becomes stable."""
    canary_service: str = ""
    """The name of a Service that is made to select only the new revision's pods."""
    stable_service: str = ""
    """The name of a Service that is made to select only the stable revision's pods."""
    ping_pong: PingPong | None = None
    traffic_routing: TrafficRouting | None = None
    max_surge: Int32 | str = "25%"
    """How many pods may exist beyond `replicas` during an update without traffic routing: a number or a percentage. The
    default is 25%.
    """
    max_unavailable: Int32 | str = "25%"
    """How many of `replicas` may be unavailable during an update: a number or a percentage. The default is 25%."""
    analysis: BackgroundAnalysis | None = None
    anti_affinity: AntiAffinity | None = None
    canary_metadata: PodMetadata | None = None
    """Labels and annotations that pods have while they are the canary."""
    stable_metadata: PodMetadata | None = None
    """Labels and annotations that pods have while they are stable."""
    scale_down_delay_seconds: Int32 | None = None
    """How long the former stable pods stay after a promotion. It needs traffic routing. The default is 30."""
    scale_down_delay_revision_limit: Int32 | None = None
    """How many old revisions may keep their pods for `scaleDownDelaySeconds` at the same time."""
    abort_scale_down_delay_seconds: Int32 | None = None
    """How long the canary's pods stay after an abort, with traffic routing. The default is 30, and 0 keeps them."""
    dynamic_stable_scale: bool = False
    """Scales the stable revision down as its traffic falls, where it otherwise keeps all its pods. It needs traffic
    routing.
    """
    min_pods_per_replica_set: Int32 = 0
    """The fewest pods for a revision that has any, with traffic routing."""
    replica_progress_threshold: ReplicaProgressThreshold | None = None


class BlueGreenStrategy(StrictStruct, frozen=True, kw_only=True):
    """Brings up a new revision beside the old one, then switches the active Service to it."""

    active_service: str = required("")
    """The name of the Service that takes production traffic. It is switched at the promotion."""
    preview_service: str = ""
    """The name of a Service that selects the new revision before the promotion, for testing it."""
    preview_replica_count: Int32 | None = None
    """How many pods the new revision has until it is approved. The default is `replicas`."""
    auto_promotion_enabled: bool = True
    """Whether to promote once the new pods are available. If false, the update pauses until someone promotes it. The
    default is true.
    """
    auto_promotion_seconds: Int32 = 0
    """How long to pause before an automatic promotion."""
    max_unavailable: Int32 | str = "25%"
    """How many pods a restart may make unavailable at once: a number or a percentage. The default is 25%."""
    pre_promotion_analysis: RolloutAnalysis | None = None
    """Analysis that must succeed before the active Service is switched."""
    post_promotion_analysis: RolloutAnalysis | None = None
    """Analysis that runs after the active Service is switched. If it fails, the Service is switched back."""
    anti_affinity: AntiAffinity | None = None
    preview_metadata: PodMetadata | None = None
    """Labels and annotations that pods have while they are the preview."""
    active_metadata: PodMetadata | None = None
    """Labels and annotations that pods have while they are active."""
    scale_down_delay_seconds: Int32 | None = None
    """How long the old pods stay after the active Service is switched. The default is 30."""
    scale_down_delay_revision_limit: Int32 | None = None
    """How many old revisions may keep their pods for `scaleDownDelaySeconds` at the same time."""
    abort_scale_down_delay_seconds: Int32 | None = None
    """How long the new pods stay after an abort. The default is 30, and 0 keeps them."""


class RolloutStrategy(StrictStruct, frozen=True, kw_only=True):
    """How a new revision replaces the stable one. Set one field."""

    canary: CanaryStrategy | None = None
    blue_green: BlueGreenStrategy | None = None


class WorkloadRef(ApiStruct, frozen=True, kw_only=True):
    """A Deployment, ReplicaSet or PodTemplate to take the pod template from, or a StatefulSet to update in place."""

    api_version: str = ""
    """The workload's API version, such as `apps/v1`."""
    kind: str = ""
    """`Deployment`, `ReplicaSet`, `PodTemplate` or `StatefulSet`, in the same namespace."""
    name: str = ""
    """The workload's name."""
    scale_down: str = "never"
    """When to scale the Deployment down: `never` (the default), `onsuccess` once the Rollout is Healthy, or
    `progressively` as its pods become available.
    """


class RollbackWindow(ApiStruct, frozen=True, kw_only=True):
    """Lets a return to a recent stable revision skip steps and analysis."""

    revisions: Int32 = 0
    """How many revisions back that reaches."""


class RunHistory(ApiStruct, frozen=True, kw_only=True):
    """How many finished AnalysisRuns to keep, and likewise how many Experiments."""

    successful_run_history_limit: Int32 = 5
    """How many successful ones to keep. The default is 5."""
    unsuccessful_run_history_limit: Int32 = 5
    """How many to keep that ended Failed, Error or Inconclusive. The default is 5."""


class RolloutSpec(ApiStructWithTimes, frozen=True, kw_only=True):
    """The pods to run, and how to update them."""

    replicas: Int32 | None = None
    """The number of pods. Leave it out if an autoscaler sets it. A new Rollout then starts with 1."""
    selector: LabelSelector | None = None
    """Selects the Rollout's pods. It must match the template's labels, and cannot be changed."""
    template: Raw = NO_TEMPLATE
    """The pods to run. Changing it starts an update. `kubectl explain deployment.spec.template` describes its fields.
    """
    workload_ref: WorkloadRef | None = None
    strategy: RolloutStrategy = RolloutStrategy()
    min_ready_seconds: Int32 = 0
    """How long a new pod must be ready before it counts as available. The default is 0."""
    revision_history_limit: Int32 = 10
    """How many old ReplicaSets to keep for rollbacks. The default is 10."""
    paused: bool = False
    """Stops an update where it is until this is set to false. Scaling goes on."""
    progress_deadline_seconds: Int32 = 600
    """How long an update may make no progress before the Rollout is Degraded. Pauses do not count. The default is 600.
    """
    progress_deadline_abort: bool = False
    """Aborts an update that passes its progress deadline."""
    restart_at: Time | None = None
    """Once this time has come, pods that are older than it are replaced a few at a time, with no update."""
    rollback_window: RollbackWindow | None = None
    analysis: RunHistory = RunHistory()

    @property
    def service_fields(self) -> dict[str, str]:
        """Returns the names of the Services that the strategy manages, by the path of the field under `strategy`."""
        fields = {}
        if blue_green := self.strategy.blue_green:
            fields["blueGreen.activeService"] = blue_green.active_service
            fields["blueGreen.previewService"] = blue_green.preview_service
        if canary := self.strategy.canary:
            fields["canary.stableService"] = canary.stable_service
            fields["canary.canaryService"] = canary.canary_service
            if canary.ping_pong:
                fields["canary.pingPong.pingService"] = canary.ping_pong.ping_service
                fields["canary.pingPong.pongService"] = canary.ping_pong.pong_service
        return {path: name for path, name in fields.items() if name}

    @property
    def service_names(self) -> tuple[str, ...]:
        """Returns the names of the Services that the strategy manages, each once."""
        return tuple(dict.fromkeys(self.service_fields.values()))

    @property
    def template_refs(self) -> set[tuple[bool, str]]:
        """Returns every analysis template that the strategy names, as whether it is cluster-wide and its name."""
        canary, blue_green = self.strategy.canary, self.strategy.blue_green
        steps = canary.steps if canary else ()
        blocks = [canary.analysis if canary else None, *(step.analysis for step in steps)]
        if blue_green:
            blocks += [blue_green.pre_promotion_analysis, blue_green.post_promotion_analysis]
        analyses = (analysis for step in steps if step.experiment for analysis in step.experiment.analyses)
        references = (reference for block in blocks if block for reference in block.templates)
        in_blocks = {(bool(reference.cluster_scope), reference.template_name) for reference in references}
        return in_blocks | {(bool(analysis.cluster_scope), analysis.template_name) for analysis in analyses}


class Rollout(Resource, frozen=True, kw_only=True):
    """A set of pods, like a Deployment, that is updated by a canary or blue-green strategy."""

    spec: RolloutSpec = required(RolloutSpec())
    status: RolloutStatus = RolloutStatus()


_ROLLOUT = msgspec.json.Decoder(Rollout)


def decode_rollout(data: bytes | Raw) -> Rollout:
    """Decodes a Rollout. What is unreadable or past a limit in its spec is left out, and named in `unread`."""
    rollout = decode_resource(_ROLLOUT, data, limited=True)
    share_texts(rollout.status, "phase")
    for condition in rollout.status.conditions:
        share_texts(condition, "type", "status", "reason", "message")
    rollout = replace(rollout, spec=replace(rollout.spec, template=detach_template(rollout.spec.template)))
    canary = rollout.spec.strategy.canary
    if canary is None or canary.traffic_routing is None:
        return rollout
    routing, unread = within_limit(canary.traffic_routing)
    if not unread:
        return rollout
    strategy = replace(rollout.spec.strategy, canary=replace(canary, traffic_routing=routing))
    return replace(rollout, spec=replace(rollout.spec, strategy=strategy), unread=(*unread, *rollout.unread))
