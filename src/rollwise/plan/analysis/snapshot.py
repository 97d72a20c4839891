"""The AnalysisRun planner's input and output."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar, NamedTuple

from msgspec import Struct, field

from rollwise.api.analysis import AnalysisRun, Measurement, Metric
from rollwise.api.core import Job, JobPod
from rollwise.plan.analysis.limits import MAX_RESULT_BYTES, Memo
from rollwise.plan.wait import Wait
from rollwise.plan.writes import Action, Refusals, RequestKey, Write

# Reads can be refused too. These are their keys in `Snapshot.refusals`.
READ_SECRETS = RequestKey(Action.READ, aspect="the arguments' Secrets")
WATCH_JOBS = RequestKey(Action.WATCH, "Jobs")


class MeasurementKey(NamedTuple):
    """Identifies one call to a provider.

    It is derived from the status, so it changes once the call's result is stored, and no result is counted twice.
    """

    metric: str
    number: int
    resume_at: datetime | None = None


@dataclass(frozen=True, slots=True, repr=False)
class MeasurementRequest:
    """Asks the controller to call a metric's provider. It has no repr, since it holds secrets."""

    key: MeasurementKey
    metric: Metric
    """The metric with its placeholders. They are substituted only when the call starts, so a waiting one is small."""
    values: Mapping[str, str]
    secrets: frozenset[str]
    secret_conditions: tuple[str, ...]
    run_started_at: datetime
    earlier: tuple[Measurement, ...]
    in_flight: Measurement | None
    retention: int


class MeasurementResult(Struct, frozen=True):
    """The result of a `MeasurementRequest`, with its secrets masked."""

    measurement: Measurement
    final: bool = False
    """Whether the metric ends with this measurement's phase, whatever its count and limits."""
    metric_metadata: Mapping[str, str] = field(default_factory=dict)
    unresolved: str = ""
    """Why a secret's value cannot be used where the metric has it. That ends the whole run."""


class JobLocation(Struct, frozen=True):
    """Where Jobs run, if not in the namespace and cluster of their run."""

    namespace: str = ""
    other_cluster: bool = False


class Snapshot(Struct, frozen=True):
    """Everything that the planner knows of one AnalysisRun."""

    run: AnalysisRun
    measuring: Collection[MeasurementKey] = ()
    """The calls to providers that are under way."""
    results: Mapping[MeasurementKey, MeasurementResult] = field(default_factory=dict)
    secrets: Mapping[str, str] | None = None
    """The values from Secrets, by argument. None until a plan has asked for them with `wants_secrets`."""
    jobs: Sequence[Job] | None = None
    """The Jobs with the run's label, or None while they are not known."""
    pods: Sequence[JobPod] = ()
    job_location: JobLocation = JobLocation()
    refusals: Refusals = field(default_factory=dict)
    memo: Memo = field(default_factory=Memo)
    room: int = MAX_RESULT_BYTES
    """The bytes that the run's results may take."""

    def __repr__(self) -> str:
        """Names only the run, since the snapshot holds secrets."""
        return f"Snapshot({self.run.metadata.name!r})"


class Plan(Struct, frozen=True):
    """What the controller is to do for one AnalysisRun."""

    writes: tuple[Write, ...] = ()
    """The writes in order. It is safe to stop after any of them, and the status comes last."""
    requests: tuple[MeasurementRequest, ...] = ()
    """The measurements to start once the writes have succeeded."""
    awaited: frozenset[MeasurementKey] = frozenset()
    """The measurements that are then still open. Any other is to be cancelled, and its result dropped."""
    waits: tuple[Wait, ...] = ()
    wants_secrets: bool = False
    """Whether to plan again with the arguments' Secrets in the snapshot."""
    abandoned: tuple[MeasurementRequest, ...] = ()
    """Measurements that a plugin has in flight and that the writes give up. The plugin is told to stop them."""
    ends_reconcile: ClassVar[bool] = False
    """Its writes are always followed by another plan."""

    @property
    def wake_at(self) -> datetime | None:
        """When to plan again even if nothing changes."""
        return min((wait.until for wait in self.waits if wait.until), default=None)
