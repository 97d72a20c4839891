"""The Experiment controller: gathers an Experiment's snapshot for `plan/experiment`, and sends the plan's writes."""

from collections.abc import Callable
from functools import partial

from msgspec import structs

from rollwise.api import kinds
from rollwise.api.experiment import Experiment
from rollwise.api.meta import ObjectMeta
from rollwise.api.rollout import Rollout, decode_rollout
from rollwise.kube.errors import ApiError
from rollwise.kube.resources import Key, key_of
from rollwise.kube.work import Work
from rollwise.plan.analysis.phases import is_finished
from rollwise.plan.analysis.templates import Templates
from rollwise.plan.experiment import manifests
from rollwise.plan.experiment.analyses import needed_templates
from rollwise.plan.experiment.planner import plan_experiment
from rollwise.plan.experiment.snapshot import READ_TEMPLATES, Plan, Snapshot
from rollwise.plan.reconcile.loop import AnyWrite, NoPlan, Planned
from rollwise.plan.writes import UPDATE_STATUS, Refusals, Verb, Write
from rollwise.runtime import handlers
from rollwise.runtime.context import ControllerContext
from rollwise.runtime.memos import Memos
from rollwise.runtime.reads import Reads, reread
from rollwise.runtime.reconciler import ClusterReconciliation, ObjectReconciler
from rollwise.runtime.writer import Writer


class ExperimentReconciler(ObjectReconciler[Experiment]):
    """Reconciles Experiments."""

    def __init__(self, context: ControllerContext) -> None:
        super().__init__(context, kinds.EXPERIMENT, context.caches.experiments)
        self._fresh: set[Key] = set()
        """The Experiments whose Rollout has been read live in this term."""

    async def run_background(self) -> None:
        """Marks every owning Rollout as unread in this term. There is no other background work."""
        self._fresh.clear()

    def reconciliation(
        self, latest: Callable[[], Experiment | None], seen: Experiment, work: Work
    ) -> "_ExperimentReconciliation":
        return _ExperimentReconciliation(self.context, latest, seen, work, self._fresh, self.memos)

    def forget(self, key: Key) -> None:
        self._fresh.discard(key)
        self.context.dependency_errors.record(kinds.EXPERIMENT, key, [])


class _ExperimentReconciliation(ClusterReconciliation[Experiment, Snapshot, Plan]):
    """One reconcile of an Experiment."""

    kind = kinds.EXPERIMENT

    def __init__(
        self,
        context: ControllerContext,
        latest: Callable[[], Experiment | None],
        seen: Experiment,
        work: Work,
        fresh: set[Key],
        memos: Memos,
    ) -> None:
        super().__init__(context, latest, seen, work)
        self._fresh, self._reads = fresh, Reads(context.client, context.caches, self.refused_reads)
        self._memos = memos
        self._writer: Writer | None = None

    def intent(self) -> object:
        experiment = self.latest()
        return experiment and experiment.spec

    async def read_and_plan(self, obj: Experiment, refusals: Refusals) -> Planned[Snapshot, Plan] | NoPlan:
        """Plans the Experiment. Before the first write of a term, it reads the owning Rollout live and starts over."""
        snapshot = await take_snapshot(self._reads, obj, refusals)
        snapshot, plan = await self._memos.plan(self.key, plan_experiment, snapshot, self.now())
        if plan.writes and snapshot.rollout and self.key not in self._fresh:
            # The last leader may have sent traffic to its pods, which only the Rollout's status tells.
            await reread(self.context.client, self.context.caches, kinds.ROLLOUT, key_of(snapshot.rollout.metadata))
            self._fresh.add(self.key)
            return NoPlan.STALE
        self._writer = None
        return Planned(snapshot, plan)

    def replan(self, snapshot: Snapshot, refusals: Refusals) -> Plan:
        return plan_experiment(structs.replace(snapshot, refusals={**refusals, **self.refused_reads}), self.now())

    async def write(self, snapshot: Snapshot, write: AnyWrite) -> tuple[str, ...]:
        assert isinstance(write, Write)
        if self._writer is None:
            seen = {
                child.metadata.uid
                for children in (snapshot.replica_sets, snapshot.services, snapshot.runs)
                for child in children
            }
            self._writer = Writer(self.context.client, self.context.caches, self.kind, self.metadata, seen=seen)
        return await self._writer.apply(write)

    def on_required_written(self, planned: Planned[Snapshot, Plan]) -> None:
        """Records the plan's Events on the owning Rollout."""
        if rollout := planned.snapshot.rollout:
            for event in planned.plan.rollout_events:
                self.context.record_event(kinds.ROLLOUT, rollout.metadata, event)

    def on_end(self, problems: list[str]) -> bool:
        """Passes the problems on to the owning Rollout's status."""
        self.context.dependency_errors.record(self.kind, self.key, problems)
        return False

    def failure_write(self, obj: Experiment, message: str) -> Write | None:
        """Returns the write for an error, unless the Experiment has ended: its message then gives its result, and
        stays.
        """
        if is_finished(obj.status.phase) or obj.status.message == message:
            return None
        return Write(UPDATE_STATUS, Verb.PATCH, self.kind, obj.metadata, {"status": {"message": message}})


async def take_snapshot(reads: Reads, experiment: Experiment, refusals: Refusals) -> Snapshot:
    """Gathers the Experiment's children, templates and owning Rollout."""
    caches, metadata = reads.caches, experiment.metadata
    await _confirm_runs(reads, experiment)
    templates: Templates = {}
    async with reads.refusable(READ_TEMPLATES):
        templates = await reads.templates(metadata.namespace, needed_templates(experiment))
    rollout = await _owner(reads, metadata)
    owned = ("owner", (metadata.namespace, metadata.uid))
    names = (manifests.service_name(metadata, template) for template in experiment.spec.templates)
    return Snapshot(
        experiment,
        replica_sets=caches.replica_sets.indexed(*owned),
        services=caches.services.indexed(*owned),
        runs=caches.runs.indexed(*owned),
        namesakes=[service for name in names if (service := caches.services.get(metadata.namespace, name))],
        templates=templates,
        rollout=rollout,
        has_service=partial(handlers.has_service, caches.services, metadata.namespace),
        refusals={**refusals, **reads.refused},
    )


async def _confirm_runs(reads: Reads, experiment: Experiment) -> None:
    """Reads live the unfinished runs that the cache lacks, since a run that is gone ends the Experiment."""
    if is_finished(experiment.status.phase):
        return
    for entry in experiment.status.analysis_runs:
        if entry.analysis_run and not is_finished(entry.phase):
            await reads.confirm(kinds.ANALYSIS_RUN, (experiment.metadata.namespace, entry.analysis_run))


async def _owner(reads: Reads, experiment: ObjectMeta) -> Rollout | None:
    """Returns the Rollout that owns the Experiment.

    It is read live if the cache lacks it, since pods that no Rollout routes to may be scaled down.
    """
    owner = experiment.controller
    if owner is None or owner.kind != kinds.ROLLOUT.kind:
        return None
    if (rollout := reads.caches.rollouts.get(experiment.namespace, owner.name)) is None:
        try:
            rollout = decode_rollout(await reads.client.get(kinds.ROLLOUT, experiment.namespace, owner.name))
        except ApiError as error:
            if error.code != 404:
                raise
    return rollout if rollout and rollout.metadata.uid == owner.uid else None
