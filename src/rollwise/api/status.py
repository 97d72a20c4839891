"""Defines a Rollout's status. The docstrings of the types and fields are the CRD's descriptions.

The status is input as well as output: promote, abort and retry are patches to it.
"""

from msgspec import field

from rollwise.api.wire import EPOCH, ApiStruct, ApiStructWithTimes, Int32, Opaque, Seconds64, Time, required


class Condition(ApiStructWithTimes, frozen=True, kw_only=True):
    """One aspect of the object's state."""

    type: str = required("")
    """Which aspect, such as `Progressing` or `InvalidSpec`."""
    status: str = required("")
    """`True`, `False` or `Unknown`."""
    reason: str = required("")
    """The cause in one word, for programs."""
    message: str = required("")
    """The cause in a sentence, for people."""
    last_update_time: Time = required(EPOCH)
    """When the condition was last written."""
    last_transition_time: Time = required(EPOCH)
    """When `status` last changed."""


class PauseCondition(ApiStructWithTimes, frozen=True, kw_only=True):
    """A reason for which the controller has paused the update. To remove them all is to promote."""

    reason: str = required("")
    """What caused the pause, such as `CanaryPauseStep` or `BlueGreenPause`."""
    start_time: Time = required(EPOCH)
    """When the pause began."""


class RunStatus(ApiStruct, frozen=True, kw_only=True):
    """The name and phase of an AnalysisRun that the Rollout started."""

    name: str = required("")
    """The AnalysisRun's name."""
    status: str = required("")
    """The AnalysisRun's phase."""
    message: str = ""
    """The AnalysisRun's message."""


class BlueGreenStatus(ApiStruct, frozen=True, kw_only=True):
    """The state of a blue-green update."""

    active_selector: str = ""
    """The pod hash of the revision that the active Service selects."""
    preview_selector: str = ""
    """The pod hash of the revision that the preview Service selects."""
    scale_up_preview_check_point: bool = False
    """Whether the new revision is approved, and so gets all its pods."""
    pre_promotion_analysis_run_status: RunStatus | None = None
    """The AnalysisRun of `prePromotionAnalysis`."""
    post_promotion_analysis_run_status: RunStatus | None = None
    """The AnalysisRun of `postPromotionAnalysis`."""


class WeightDestination(ApiStruct, frozen=True, kw_only=True):
    """A set of pods and its share of traffic."""

    weight: Int32 = required(0)
    """The share of traffic."""
    service_name: str = ""
    """The Service through which the pods are reached."""
    pod_template_hash: str = ""
    """The pod hash of their revision."""


class TrafficWeights(ApiStruct, frozen=True, kw_only=True):
    """The weights last given to the routers."""

    canary: WeightDestination = required(WeightDestination())
    """The new revision's share."""
    stable: WeightDestination = required(WeightDestination())
    """The stable revision's share."""
    additional: tuple[WeightDestination, ...] = ()
    """The shares of an Experiment's pods."""
    verified: bool | None = None
    """Whether the routers have confirmed these weights. It is absent if none of them can."""


class StepPluginStatus(ApiStructWithTimes, frozen=True, kw_only=True):
    """The state of one operation of a step plugin."""

    index: Int32 = required(0)
    """The step's index, from 0."""
    name: str = required("")
    """The plugin's name."""
    operation: str = required("")
    """`Run`, `Terminate` or `Abort`."""
    phase: str = ""
    """`Running`, `Successful`, `Failed` or `Error`."""
    message: str = ""
    """What the plugin last said."""
    started_at: Time | None = None
    """When the plugin was first called."""
    updated_at: Time | None = None
    """When the plugin last responded."""
    finished_at: Time | None = None
    """When the operation ended."""
    backoff: str = ""
    """How long to wait before the next call, such as `30s`."""
    executions: Int32 = 0
    """How many times the plugin has been called."""
    disabled: bool = False
    """Whether the step was skipped because the plugin is disabled."""
    status: Opaque | None = None
    """What the plugin keeps from one call to the next."""


class CanaryStatus(ApiStruct, frozen=True, kw_only=True):
    """The state of a canary update."""

    current_step_analysis_run_status: RunStatus | None = None
    """The AnalysisRun of the current step."""
    current_background_analysis_run_status: RunStatus | None = None
    """The AnalysisRun that runs beside the steps."""
    current_experiment: str = ""
    """The name of the current step's Experiment."""
    weights: TrafficWeights | None = None
    stable_ping_pong: str = ""
    """Which of the ping-pong Services is stable: `ping` or `pong`."""
    step_plugin_statuses: tuple[StepPluginStatus, ...] = ()


class AwsResource(ApiStruct, frozen=True, kw_only=True):
    """A load balancer or a target group in AWS."""

    name: str = required("")
    """Its name."""
    arn: str = required("")
    """Its Amazon Resource Name."""
    full_name: str = ""
    """The end of its ARN, by which CloudWatch knows it."""


class AlbStatus(ApiStruct, frozen=True, kw_only=True):
    """The AWS resources behind an Ingress, for use as arguments of an analysis."""

    ingress: str = ""
    """The Ingress's name."""
    load_balancer: AwsResource | None = None
    """The load balancer."""
    canary_target_group: AwsResource | None = None
    """The target group of the canary Service."""
    stable_target_group: AwsResource | None = None
    """The target group of the stable Service."""


class DurationStatus(ApiStructWithTimes, frozen=True, kw_only=True):
    """When the latest update began and ended, and how long it waited for people."""

    rollout_started_at: Time | None = None
    """When the update began."""
    manual_pause_started_at: Time | None = None
    """When the present wait for a person began."""
    total_manual_pause_duration_seconds: Seconds64 | None = None
    """How long the earlier waits for a person took in all."""
    finished_at: Time | None = None
    """When the update ended."""
    completion_status: str = ""
    """How the update ended."""


class RolloutStatus(ApiStructWithTimes, frozen=True, kw_only=True):
    """What the controller has observed and decided. Promote, abort and retry are patches to it."""

    observed_generation: str = ""
    """The `metadata.generation` for which this status was written."""
    workload_observed_generation: str = ""
    """The generation of the `workloadRef`'s workload for which this status was written."""
    phase: str = ""
    """`Healthy`, `Progressing`, `Paused` or `Degraded`."""
    message: str = ""
    """What the Rollout waits for, or why it is Degraded."""
    conditions: tuple[Condition, ...] = ()

    replicas: Int32 = 0
    """The number of pods of all revisions."""
    updated_replicas: Int32 = 0
    """The number of pods that have the current template."""
    ready_replicas: Int32 = 0
    """The number of pods that are ready."""
    available_replicas: Int32 = 0
    """The number of pods that have been ready for `minReadySeconds`."""
    hpa_replicas: Int32 = field(default=0, name="HPAReplicas")
    """The number of pods that the scale subresource reports to an autoscaler."""
    selector: str = ""
    """The label selector by which an autoscaler finds the pods."""

    current_pod_hash: str = ""
    """The pod hash of the revision that has the current template."""
    stable_rs: str = field(default="", name="stableRS")
    """The pod hash of the stable revision, to which an abort returns."""
    collision_count: Int32 | None = None
    """How often a new ReplicaSet's name was taken. It goes into the pod hash, to give another name."""
    current_step_index: Int32 | None = None
    """The index of the current step, from 0. It equals the number of steps once all are done."""
    current_step_hash: str = ""
    """A hash of the steps, by which a change to them is noticed."""

    pause_conditions: tuple[PauseCondition, ...] = ()
    controller_pause: bool = False
    """Whether the controller has paused the update. With `pauseConditions` empty, it means that someone has promoted.
    """
    abort: bool = False
    """Set it to true to abort the update, and to false to retry."""
    aborted_at: Time | None = None
    """When the update was aborted."""
    promote_full: bool = False
    """Set it to true to skip the remaining steps, pauses and analysis."""
    restarted_at: Time | None = None
    """The `spec.restartAt` of the latest restart that is complete."""

    blue_green: BlueGreenStatus = field(default_factory=BlueGreenStatus)
    canary: CanaryStatus = field(default_factory=CanaryStatus)
    alb: AlbStatus | None = None
    albs: tuple[AlbStatus, ...] = ()
    """The AWS resources behind each of several Ingresses."""
    duration: DurationStatus | None = None

    def condition(self, type: str) -> Condition | None:
        """Returns the condition of that type, or None."""
        for condition in self.conditions:
            if condition.type == type:
                return condition
        return None

    @property
    def promoted_at(self) -> Time | None:
        """Returns when the current revision became stable, or None if it has not."""
        completed = self.condition("Completed")
        return completed.last_transition_time if completed and completed.status == "True" else None
