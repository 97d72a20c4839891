"""`Snapshot` and `Plan`: all that the Rollout planner is given, and all that it gives back."""

from collections.abc import Callable, Container, Mapping, Sequence
from datetime import datetime

from msgspec import Struct, field

from rollwise.api.analysis import AnalysisRun, Metric
from rollwise.api.core import Pod, ReplicaSet, Service, Workload
from rollwise.api.experiment import Experiment
from rollwise.api.rollout import Rollout
from rollwise.api.stateful_set import ControllerRevision
from rollwise.api.status import DurationStatus
from rollwise.plan.analysis.limits import Memo
from rollwise.plan.analysis.templates import Templates
from rollwise.plan.rollout.freezes import Freezes
from rollwise.plan.rollout.plugin_calls import StepAnswer, StepCall
from rollwise.plan.rollout.tracked_config import ConfigState
from rollwise.plan.stop_delay import HasService
from rollwise.plan.wait import Wait
from rollwise.plan.writes import Action, Refusals, RequestKey, RouterWrite, Write
from rollwise.routers.checks import Check, CheckResult
from rollwise.routers.contract import Flags, Objects
from rollwise.routers.registry import Plugins

# Reads can be refused too; these are their keys in `Snapshot.refusals`.
LIST_PODS = RequestKey(Action.LIST, "pods")
READ_WORKLOAD = RequestKey(Action.READ, aspect="the referenced workload")
READ_SERVICES = RequestKey(Action.READ, aspect="its Services")
READ_STABLE = RequestKey(Action.READ, aspect="the stable ReplicaSet")
READ_ANALYSIS = RequestKey(Action.READ, aspect="its analysis")


class Snapshot(Struct, frozen=True):
    """One Rollout, the objects around it, and what the controller knows of earlier plans' requests."""

    rollout: Rollout
    replica_sets: Sequence[ReplicaSet] = ()
    """Those that the Rollout owns, and any ownerless ones that could concern it."""
    services: Mapping[str, Service] = field(default_factory=dict)
    """Those of the named Services that exist."""
    workload: Workload | None = None
    """What `workloadRef` points at."""
    pods: Sequence[Pod] | None = None
    """None unless a plan has asked for them with `Plan.wants_pods`."""
    refusals: Refusals = field(default_factory=dict)
    """The requests that have failed. The planner goes on without them, and says why in the status."""
    deleted_stable: ReplicaSet | None = None
    """The stable ReplicaSet as it was last seen, if it has been deleted since."""
    controller_revisions: Sequence[ControllerRevision] = ()
    """Those of the workload, if that is a StatefulSet."""
    runs: Sequence[AnalysisRun] = ()
    experiments: Sequence[Experiment] = ()
    """Like `runs`, those that the Rollout owns."""
    templates: Templates = field(default_factory=dict)
    memo: Memo = field(default_factory=Memo)
    """Keeps the results of costly validation from plan to plan."""
    inspect_metric: Callable[[Metric], str] = lambda _: ""
    """Returns what a metric's provider can tell to be wrong with it, without measuring."""
    has_service: HasService = lambda _: False
    config: ConfigState | None = None
    """The ConfigMaps and Secrets that it tracks, and its copies of them."""
    default_max_restarts: int | None = None
    """The controller's limit, for Rollouts without `rollwise.dev/max-restarts`."""
    step_plugins: Container[str] = ()
    """The names of the step plugins that the controller has."""
    go_steps: frozenset[str] = frozenset()
    """Those of `step_plugins` that are Go programs."""
    answers: Mapping[StepCall, StepAnswer] = field(default_factory=dict)
    """What step plugins have answered to the calls of earlier plans."""
    router_flags: Flags = field(default_factory=Flags)
    router_plugins: Plugins = field(default_factory=dict)
    router_objects: Objects = field(default_factory=dict)
    router_errors: Mapping[str, str] = field(default_factory=dict)
    """By router: why one of its objects could not be read."""
    verdicts: Mapping[Check, CheckResult] = field(default_factory=dict)
    """What load balancers have answered to the checks of earlier plans."""
    freezes: Freezes = field(default_factory=Freezes)
    peers: Sequence[Rollout] = ()
    """The other members of its group."""
    dependency_errors: Sequence[str] = ()
    """The failed requests of its runs, Experiments and watches. They only show in the status."""


class Plan(Struct, frozen=True):
    """What the controller is to do for a Rollout now."""

    writes: tuple[Write | RouterWrite, ...] = ()
    """In order. Any prefix is safe to stop at, and only housekeeping comes after the status."""
    waits: tuple[Wait, ...] = ()
    """What the Rollout waits for after these writes, the most pressing first."""
    finished: tuple[DurationStatus, ...] = ()
    """The updates whose end the status write records, for the metrics."""
    checks: tuple[Check, ...] = ()
    """What load balancers are to be asked."""
    calls: tuple[StepCall, ...] = ()
    """The calls that step plugins are to get."""
    wants_pods: str | None = None
    """A label selector. If it is set, the controller lists those pods and plans again with them in the snapshot."""
    warnings: tuple[str, ...] = ()
    """What the validator finds that does not stop the Rollout now."""
    depends_on_freezes: bool = False
    """Whether a Freeze could hold this update, so that the controller must know them before it acts."""
    report_can_wait: bool = False
    """Whether nothing waits for the status write. See `status/deferral.py`."""
    ends_reconcile: bool = False
    """Whether the next plan can wait for a change or for `wake_at`, once these writes have been made."""
    recheck_at: datetime | None = None
    """When to plan again if Kubernetes has not acted on a resize by then."""

    @property
    def wake_at(self) -> datetime | None:
        """When to plan again even if nothing changes."""
        return min(filter(None, [self.recheck_at, *(wait.until for wait in self.waits)]), default=None)
