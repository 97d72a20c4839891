"""Defines slim views of Kubernetes' own kinds. Thousands of these sit in memory, so they hold only what is read."""

from datetime import datetime

import msgspec
from msgspec import Raw, field
from msgspec.structs import replace

from rollwise.api.decoding import decode, detach_template
from rollwise.api.meta import LabelSelector, ObjectMeta, shrink
from rollwise.api.names import EXPERIMENT_TEMPLATE, HASH_LABEL, MANAGED_BY, REVISION
from rollwise.api.values import parse_int
from rollwise.api.wire import NO_TEMPLATE, ApiStruct, ApiStructWithTimes, Time


class ReplicaSetSpec(ApiStruct, frozen=True, kw_only=True):
    """The fields of a ReplicaSet's spec that Rollwise reads."""

    replicas: int = 1
    min_ready_seconds: int = 0
    selector: LabelSelector = field(default_factory=LabelSelector)
    template: Raw = NO_TEMPLATE


class _Condition(ApiStructWithTimes, frozen=True, kw_only=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: Time | None = None


class ReplicaSetCondition(_Condition, frozen=True):
    """A condition of a ReplicaSet, such as `ReplicaFailure`."""


class ReplicaSetStatus(ApiStruct, frozen=True, kw_only=True):
    """A ReplicaSet's counts of pods, and its conditions."""

    replicas: int = 0
    ready_replicas: int = 0
    available_replicas: int = 0
    observed_generation: int = 0
    conditions: tuple[ReplicaSetCondition, ...] = ()


class ReplicaSet(ApiStruct, frozen=True, kw_only=True):
    """A ReplicaSet. Its pod template stays JSON, since it is seldom looked into."""

    metadata: ObjectMeta
    spec: ReplicaSetSpec = ReplicaSetSpec()
    status: ReplicaSetStatus = ReplicaSetStatus()

    @property
    def pod_hash(self) -> str:
        """Returns the pod hash that names its revision, or "" if it has none."""
        return self.metadata.labels.get(HASH_LABEL, "")

    @property
    def revision(self) -> int:
        """Returns the revision number, or 0 if it has none."""
        return max(0, parse_int(self.metadata.annotations.get(REVISION, "")) or 0)


class ServiceSpec(ApiStruct, frozen=True, kw_only=True):
    """A Service's spec, of which only the selector is read."""

    selector: dict[str, str] = field(default_factory=dict)


class Service(ApiStruct, frozen=True, kw_only=True):
    """A Service, as far as its selector and the Rollout that manages it go."""

    metadata: ObjectMeta
    spec: ServiceSpec = ServiceSpec()

    @property
    def pod_hash(self) -> str:
        """Returns the pod hash of the revision that it selects, or "" if it selects no single one."""
        return self.spec.selector.get(HASH_LABEL, "")

    @property
    def managed_by(self) -> str:
        """Returns the name of the Rollout that has claimed it, or ""."""
        return self.metadata.annotations.get(MANAGED_BY, "")


class PodCondition(_Condition, frozen=True):
    """A condition of a pod, such as `Ready` or `PodScheduled`."""


class ContainerStateDetail(ApiStruct, frozen=True, kw_only=True):
    """The fields of a container's `waiting` or `terminated` state."""

    reason: str = ""
    exit_code: int = 0
    finished_at: Time | None = None


class ContainerState(ApiStruct, frozen=True, kw_only=True):
    """Why a container is not running. Both fields are None while it is."""

    waiting: ContainerStateDetail | None = None
    terminated: ContainerStateDetail | None = None


class ContainerStatus(ApiStruct, frozen=True, kw_only=True):
    """The fields of a container's status that Rollwise reads."""

    name: str = ""
    restart_count: int = 0
    state: ContainerState = ContainerState()
    last_state: ContainerState = ContainerState()

    @property
    def last_termination(self) -> ContainerStateDetail | None:
        """Returns the container's latest exit that called for a restart, or else its successful one, or None.

        An init container that crashed and has completed since is known by the crash.
        """
        ended = self.state.terminated
        return ended if ended and ended.exit_code else self.last_state.terminated or ended


class PodStatus(ApiStruct, frozen=True, kw_only=True):
    """The fields of a pod's status that Rollwise reads."""

    phase: str = ""
    conditions: tuple[PodCondition, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()

    @property
    def containers(self) -> tuple[ContainerStatus, ...]:
        """Returns the statuses of all containers, init containers and sidecars included."""
        return self.init_container_statuses + self.container_statuses


class Pod(ApiStruct, frozen=True, kw_only=True):
    """A pod of a Rollout."""

    metadata: ObjectMeta
    status: PodStatus = PodStatus()
    raw: Raw = NO_TEMPLATE
    """The whole object, to send back with changes: Argo Rollouts' role may update pods but not patch them."""

    @property
    def is_leaving(self) -> bool:
        """Returns whether the pod is being deleted or evicted, or has ended."""
        true_conditions = (condition.type for condition in self.status.conditions if condition.status == "True")
        disrupted = "DisruptionTarget" in true_conditions
        return bool(self.metadata.deletion_timestamp) or disrupted or self.status.phase in ("Failed", "Succeeded")

    @property
    def ready_since(self) -> datetime | None:
        """Returns when the pod last became ready, or None if it is not ready."""
        for condition in self.status.conditions:
            if condition.type == "Ready" and condition.status == "True":
                return condition.last_transition_time or self.metadata.creation_timestamp
        return None


class Workload(ApiStruct, frozen=True, kw_only=True):
    """What a `workloadRef` points at. A PodTemplate has neither replicas nor a selector."""

    metadata: ObjectMeta
    replicas: int | None = None
    selector: LabelSelector | None = None
    template: Raw = NO_TEMPLATE


class _WorkloadSpec(ApiStruct, frozen=True, kw_only=True):
    replicas: int | None = None
    selector: LabelSelector | None = None
    template: Raw = NO_TEMPLATE


class _StoredWorkload(ApiStruct, frozen=True, kw_only=True):
    """Any of the three kinds of workload. A PodTemplate has its `template` at the top, and the others in `spec`."""

    metadata: ObjectMeta
    spec: _WorkloadSpec = _WorkloadSpec()
    template: Raw = NO_TEMPLATE


_REPLICA_SET = msgspec.json.Decoder(ReplicaSet)
_SERVICE = msgspec.json.Decoder(Service)
_POD = msgspec.json.Decoder(Pod)
_WORKLOAD = msgspec.json.Decoder(_StoredWorkload)


def decode_replica_set(data: bytes | Raw) -> ReplicaSet:
    """Decodes a ReplicaSet, without the copy of it that `kubectl apply` keeps in an annotation."""
    replica_set = decode(_REPLICA_SET, data)
    shrink(replica_set.metadata)
    return replace(replica_set, spec=replace(replica_set.spec, template=detach_template(replica_set.spec.template)))


def decode_service(data: bytes | Raw) -> Service:
    """Decodes a Service, without its labels and with only the two annotations that are read."""
    service = decode(_SERVICE, data)
    found = service.metadata.annotations
    annotations = {key: found[key] for key in (MANAGED_BY, EXPERIMENT_TEMPLATE) if key in found}
    return replace(service, metadata=replace(service.metadata, labels={}, annotations=annotations))


def decode_pod(data: bytes | Raw) -> Pod:
    """Decodes a pod, and keeps its JSON in `raw`."""
    pod = decode(_POD, data)
    shrink(pod.metadata)
    return replace(pod, raw=Raw(bytes(data)))


def decode_workload(data: bytes | Raw) -> Workload:
    """Decodes a Deployment, a ReplicaSet or a PodTemplate."""
    stored = decode(_WORKLOAD, data)
    shrink(stored.metadata)
    spec = stored.spec
    template = detach_template(spec.template or stored.template)
    return Workload(metadata=stored.metadata, replicas=spec.replicas, selector=spec.selector, template=template)


RUN_UID_LABEL = "analysisrun.argoproj.io/uid"
"""This label and the three keys below tie a Job to the AnalysisRun and the metric that it measures for."""
RUN_NAME = "analysisrun.argoproj.io/name"
RUN_NAMESPACE = "analysisrun.argoproj.io/namespace"
METRIC_NAME = "analysisrun.argoproj.io/metric-name"


class JobCondition(ApiStruct, frozen=True, kw_only=True):
    """A condition of a Job, such as `Complete` or `Failed`."""

    type: str = ""
    status: str = ""


class JobStatus(ApiStruct, frozen=True, kw_only=True):
    """A Job's status, of which only the conditions are read."""

    conditions: tuple[JobCondition, ...] = ()


class Job(ApiStruct, frozen=True, kw_only=True):
    """A Job that takes a measurement."""

    metadata: ObjectMeta
    status: JobStatus = JobStatus()

    @property
    def ending(self) -> str:
        """Returns `Complete` or `Failed`, or "" while the Job runs."""
        true = (condition.type for condition in self.status.conditions if condition.status == "True")
        return next((type for type in true if type in ("Complete", "Failed")), "")


class ContainerStateWaiting(ApiStruct, frozen=True, kw_only=True):
    """Why a container has not started, such as `ErrImagePull`."""

    reason: str = ""
    message: str = ""


class JobContainerState(ApiStruct, frozen=True, kw_only=True):
    """The state of a Job's container, of which only `waiting` is read."""

    waiting: ContainerStateWaiting = ContainerStateWaiting()


class JobContainerStatus(ApiStruct, frozen=True, kw_only=True):
    """The name and state of a Job's container."""

    name: str = ""
    state: JobContainerState = JobContainerState()


class JobPodStatus(ApiStruct, frozen=True, kw_only=True):
    """The statuses of the containers of a Job's pod."""

    init_container_statuses: tuple[JobContainerStatus, ...] = ()
    container_statuses: tuple[JobContainerStatus, ...] = ()


class JobPod(ApiStruct, frozen=True, kw_only=True):
    """A pod of a measurement's Job, read only to learn why its containers do not start."""

    metadata: ObjectMeta
    status: JobPodStatus = JobPodStatus()


_JOB = msgspec.json.Decoder(Job)
_JOB_POD = msgspec.json.Decoder(JobPod)


def decode_job(data: bytes | Raw) -> Job:
    """Decodes a Job. Raises FieldDecodeError."""
    return decode(_JOB, data)


def decode_job_pod(data: bytes | Raw) -> JobPod:
    """Decodes a Job's pod. Raises FieldDecodeError."""
    return decode(_JOB_POD, data)


class ConfigMap(ApiStruct, frozen=True, kw_only=True):
    """A ConfigMap with its text entries."""

    metadata: ObjectMeta = field(default_factory=ObjectMeta)
    data: dict[str, str] = field(default_factory=dict)


class Secret(ApiStruct, frozen=True, kw_only=True):
    """A Secret, whose values are decoded from base64."""

    metadata: ObjectMeta = field(default_factory=ObjectMeta)
    data: dict[str, bytes] = field(default_factory=dict)


def decode_config_map(data: bytes | Raw) -> ConfigMap:
    """Decodes a ConfigMap."""
    return msgspec.json.decode(data, type=ConfigMap)


def decode_secret(data: bytes | Raw) -> Secret:
    """Decodes a Secret."""
    return msgspec.json.decode(data, type=Secret)
