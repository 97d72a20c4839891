"""The Experiment planner's input and output."""

from collections.abc import Sequence
from datetime import datetime
from typing import ClassVar

from msgspec import Struct, field

from rollwise.api.analysis import AnalysisRun
from rollwise.api.core import ReplicaSet, Service
from rollwise.api.experiment import Experiment
from rollwise.api.rollout import Rollout
from rollwise.plan.analysis.limits import Memo
from rollwise.plan.analysis.templates import Templates
from rollwise.plan.stop_delay import HasService
from rollwise.plan.wait import Wait
from rollwise.plan.writes import Action, Event, Refusals, RequestKey, Write

# A read can be refused too; this is its key in `Snapshot.refusals`.
READ_TEMPLATES = RequestKey(Action.READ, aspect="the analysis templates")


class Snapshot(Struct, frozen=True):
    """Everything that the planner knows of one Experiment."""

    experiment: Experiment
    replica_sets: Sequence[ReplicaSet] = ()
    """The ReplicaSets that the Experiment owns. `services` and `runs` are likewise its own."""
    services: Sequence[Service] = ()
    runs: Sequence[AnalysisRun] = ()
    namesakes: Sequence[Service] = ()
    """The Services, whoever owns them, that have a name which one of the templates needs."""
    templates: Templates = field(default_factory=dict)
    rollout: Rollout | None = None
    """The Rollout that owns the Experiment, if one does."""
    refusals: Refusals = field(default_factory=dict)
    """The requests that were refused. The planner goes on without them, and says why in the status."""
    memo: Memo = field(default_factory=Memo)
    has_service: HasService = lambda _: False


class Plan(Struct, frozen=True):
    """What the controller is to do for one Experiment."""

    writes: tuple[Write, ...] = ()
    """The writes in order. It is safe to stop after any of them, and the status comes last."""
    waits: tuple[Wait, ...] = ()
    rollout_events: tuple[Event, ...] = ()
    """Events to record on the owning Rollout, for its subscribers, once all the writes are made."""
    ends_reconcile: ClassVar[bool] = False
    """Its writes are always followed by another plan."""

    @property
    def wake_at(self) -> datetime | None:
        """When to plan again even if nothing changes."""
        return min((wait.until for wait in self.waits if wait.until), default=None)
