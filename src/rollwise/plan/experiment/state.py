"""What the Experiment planner works on: the draft of its plan, and what each template has in the cluster."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import TypeVar

from msgspec import Struct

from rollwise.api import names
from rollwise.api.core import ReplicaSet, Service
from rollwise.api.experiment import ExperimentTemplate, TemplateStatus
from rollwise.api.values import parse_duration
from rollwise.plan.analysis.phases import is_finished, was_cancelled
from rollwise.plan.draft import Draft
from rollwise.plan.experiment import manifests
from rollwise.plan.experiment.snapshot import Snapshot
from rollwise.plan.replica_set_editor import ReplicaSetEditor
from rollwise.plan.wait import Wait
from rollwise.plan.writes import Write

Child = TypeVar("Child", ReplicaSet, Service)


class ExperimentDraft(Draft[Write]):
    """Collects one plan's writes and waits, and derives times from the Experiment's spec and stored status."""

    def __init__(self, snapshot: Snapshot, now: datetime) -> None:
        super().__init__(snapshot.refusals)
        self.editor = ReplicaSetEditor()
        self.snapshot, self.now = snapshot, now
        self.metadata, self.spec = snapshot.experiment.metadata, snapshot.experiment.spec
        self.stored = snapshot.experiment.status
        self.waits: list[Wait] = []

    @property
    def timestamp(self) -> datetime:
        """The present time as objects store it, in whole seconds."""
        return self.now.replace(microsecond=0)

    @property
    def is_stopping(self) -> bool:
        """Whether the stored Experiment is terminated, cancelled or finished. Only a stored end is acted on."""
        return self.spec.terminate or was_cancelled(self.metadata) or is_finished(self.stored.phase)

    @property
    def ends_at(self) -> datetime | None:
        """When `spec.duration` is over, or None without a duration or before the pods are available."""
        if not self.spec.duration or not self.stored.available_at:
            return None
        return self.stored.available_at + timedelta(seconds=parse_duration(self.spec.duration))

    @property
    def is_duration_over(self) -> bool:
        return self.ends_at is not None and self.ends_at <= self.now

    def deadline_from(self, start: datetime) -> datetime:
        """Returns when `progressDeadlineSeconds` have passed since `start`.

        One second is added, because stored times are rounded down to whole seconds.
        """
        return start + timedelta(seconds=self.spec.progress_deadline_seconds + 1)


class TemplateState(Struct, frozen=True):
    """One of the Experiment's templates, with its stored status, its ReplicaSet and its Service."""

    template: ExperimentTemplate
    stored: TemplateStatus
    rs: ReplicaSet | None
    service: Service | None
    service_name: str
    """The name of its Service or, if there is none yet, of the one that it should have. Otherwise ""."""

    @property
    def name(self) -> str:
        return self.template.name

    @property
    def is_finished(self) -> bool:
        """Whether the template's stored status is final."""
        return self.stored.status in ("Successful", "Failed", "Error")


def templates_in_spec(snapshot: Snapshot) -> list[TemplateState]:
    """Returns the state of each template in the Experiment's spec."""
    return _template_states(snapshot, snapshot.experiment.spec.templates)


def templates_in_cluster(snapshot: Snapshot) -> list[TemplateState]:
    """Returns the state of each template that has a ReplicaSet or a Service, even if the spec no longer has it."""
    given = {template.name: template for template in snapshot.experiment.spec.templates}
    found = dict.fromkeys([*_by_template(snapshot.replica_sets), *_by_template(snapshot.services)])
    return _template_states(snapshot, (given.get(name) or ExperimentTemplate(name=name) for name in found))


def _template_states(snapshot: Snapshot, templates: Iterable[ExperimentTemplate]) -> list[TemplateState]:
    replica_sets, services = _by_template(snapshot.replica_sets), _by_template(snapshot.services)
    statuses = {status.name: status for status in snapshot.experiment.status.template_statuses}

    def state_of(template: ExperimentTemplate) -> TemplateState:
        name, service = template.name, services.get(template.name)
        service_name = (
            service.metadata.name if service else manifests.service_name(snapshot.experiment.metadata, template)
        )
        return TemplateState(
            template, statuses.get(name, TemplateStatus(name=name)), replica_sets.get(name), service, service_name
        )

    return [state_of(template) for template in templates]


def _by_template(children: Iterable[Child]) -> dict[str, Child]:
    """Indexes ReplicaSets or Services by the name of the template that they were made for."""
    return {name: child for child in children if (name := child.metadata.annotations.get(names.EXPERIMENT_TEMPLATE))}
