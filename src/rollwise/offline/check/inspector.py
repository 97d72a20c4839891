"""Finds out what the controller would do with one object. Nothing is measured, and no Secret of a run is read."""

import asyncio
import dataclasses
from collections.abc import Iterator

from msgspec import structs

from rollwise.api import kinds
from rollwise.api.analysis import AnalysisRun
from rollwise.api.core import Service
from rollwise.api.experiment import Experiment
from rollwise.api.freeze import decode_freeze
from rollwise.api.kinds import Kind
from rollwise.api.meta import ObjectMeta
from rollwise.api.rollout import Rollout
from rollwise.api.wire import EPOCH
from rollwise.controllers.analysis_run.job_cluster import JobCluster
from rollwise.controllers.experiment import take_snapshot
from rollwise.controllers.rollout.reconciler import RolloutReconciler
from rollwise.controllers.rollout.snapshot import RolloutReads
from rollwise.controllers.service import ServiceReconciler
from rollwise.kube.informer import Identity
from rollwise.kube.resources import Key, key_of
from rollwise.kube.work import Priority
from rollwise.offline.check.dry_run import dry_run
from rollwise.offline.check.read_only import WriteBlocked, read_errors
from rollwise.offline.check.report import ObjectReport, PlannedWrite, object_report
from rollwise.offline.reader import TolerantReader
from rollwise.plan.analysis import snapshot as runs
from rollwise.plan.analysis.arguments import secret_refs
from rollwise.plan.analysis.jobs import uses_jobs
from rollwise.plan.analysis.limits import WorkBudget
from rollwise.plan.analysis.phases import is_finished
from rollwise.plan.analysis.planner import plan_run
from rollwise.plan.analysis.quoting import MASK
from rollwise.plan.experiment import snapshot as experiments
from rollwise.plan.experiment.planner import plan_experiment
from rollwise.plan.rollout import snapshot as rollouts
from rollwise.plan.rollout.freezes import Freezes
from rollwise.plan.rollout.holds import INVALID_SPEC
from rollwise.plan.rollout.inputs import lookups_of
from rollwise.plan.rollout.tracked_config import reported_outcome
from rollwise.plan.validation import Validation, validate
from rollwise.plan.validation.analysis import run_problem
from rollwise.plugins.extensions import Extensions
from rollwise.plugins.go.router_adapter import RECORD
from rollwise.runtime.context import ControllerContext
from rollwise.runtime.reads import Reads


class TakeoverInspector:
    """Takes snapshots and plans with the controller's own reconcilers, and has a method for each kind.

    It never starts their background work, which is what calls plugins and load balancers. If a read is refused, the
    report leaves the plan out: that would show this user's permissions, and not what a takeover does.
    """

    def __init__(self, context: ControllerContext, extensions: Extensions, tasks: asyncio.TaskGroup) -> None:
        self._context, self._providers = context, extensions.providers
        self._rollouts = RolloutReconciler(context, extensions, tasks)
        self._services = ServiceReconciler(context.client, context.caches)
        self._jobs = JobCluster(context)
        self._listener = context.caches.listener = _EnqueueListener()
        tasks.create_task(self._jobs.run())
        self._freezes: Freezes | None = None

    async def rollout(self, rollout: Rollout) -> ObjectReport:
        """Returns the writes and calls that a Rollout would get, and what Rollwise finds wrong with its spec."""
        key = key_of(rollout.metadata)
        reads = RolloutReads(self._context.client, self._context.caches, {})
        snapshot = await self._rollouts.snapshot(rollout, reads, {})
        snapshot = structs.replace(snapshot, freezes=await self._read_freezes())
        if snapshot.config:  # A takeover's first five quiet seconds would hide what follows them.
            snapshot = structs.replace(snapshot, config=structs.replace(snapshot.config, changed_at=EPOCH))
        result = await dry_run(snapshot, lambda current: self._rollouts.plan(current, reads))
        if unread := [*read_errors(result.snapshot.refusals), *snapshot.dependency_errors]:
            return object_report(kinds.ROLLOUT.kind, key, problems=unread)
        validation = validate(result.snapshot.rollout, lookups_of(result.snapshot))
        return object_report(
            kinds.ROLLOUT.kind,
            key,
            problems=[_new_spec_problem(rollout, result.snapshot.rollout, validation)],
            warnings=[*validation.warnings, *filter(None, [reported_outcome(result.snapshot.rollout.status).message])],
            writes=result.changes,
            calls=_outside_calls(snapshot, result.last_plan),
        )

    async def experiment(self, experiment: Experiment) -> ObjectReport:
        """Returns the writes that an Experiment would get, and the error in which it would end, if any."""

        async def plan(snapshot: experiments.Snapshot) -> tuple[experiments.Snapshot, experiments.Plan]:
            return snapshot, plan_experiment(snapshot, self._context.now())

        reads = Reads(self._context.client, self._context.caches, {})
        key, snapshot = key_of(experiment.metadata), await take_snapshot(reads, experiment, {})
        if unread := read_errors(snapshot.refusals):
            return object_report(kinds.EXPERIMENT.kind, key, problems=unread)
        result = await dry_run(snapshot, plan)
        status = result.snapshot.experiment.status
        problem = status.message if status.phase == "Error" and experiment.status.phase != "Error" else ""
        return object_report(kinds.EXPERIMENT.kind, key, problems=[problem], writes=result.changes)

    async def run(self, run: AnalysisRun) -> ObjectReport:
        """Returns the writes that an AnalysisRun would get, and the metrics that would be measured next."""

        async def plan(snapshot: runs.Snapshot) -> tuple[runs.Snapshot, runs.Plan]:
            return snapshot, plan_run(snapshot, self._context.now())

        key, snapshot = key_of(run.metadata), await self._run_snapshot(run)
        if unread := read_errors(snapshot.refusals):
            return object_report(kinds.ANALYSIS_RUN.kind, key, problems=unread)
        result = await dry_run(snapshot, plan)
        calls = (f"measure {request.key.metric}" for request in result.last_plan.requests)
        return object_report(
            kinds.ANALYSIS_RUN.kind, key, problems=[self._run_problem(run)], writes=result.changes, calls=calls
        )

    async def service(self, service: Service) -> ObjectReport:
        """Returns whether a Service would be released from its Rollout.

        Its reconciler has one write and no plan, so this runs it and sees whether it tries to write.
        """
        key, writes = key_of(service.metadata), []
        try:
            await self._services.reconcile(key)
        except WriteBlocked:
            action = f"release Service {key[1]} from Rollout {service.managed_by}"
            writes.append(PlannedWrite(action, kinds.SERVICE.kind, key[1]))
        return object_report(kinds.SERVICE.kind, key, writes=writes)

    async def _read_freezes(self) -> Freezes:
        """Lists the Freezes once. If this user may not, there are none: the controller may have the permission."""
        if self._freezes is None:
            self._freezes = Freezes(await TolerantReader(self._context.client).list(kinds.FREEZE, "", decode_freeze))
        return self._freezes

    async def _run_snapshot(self, run: AnalysisRun) -> runs.Snapshot:
        """Returns a run's snapshot, with masks for its Secrets. If it has Jobs, waits until they are listed."""
        bare = runs.Snapshot(run, secrets=dict.fromkeys(secret_refs(run.spec.args), MASK))
        while uses_jobs(run) and not is_finished(run.status.phase):
            enqueued = self._listener.next
            snapshot = await self._jobs.add_to_snapshot(bare)
            if snapshot.jobs is not None or snapshot.refusals:
                return snapshot
            await enqueued.wait()
        return bare

    def _run_problem(self, run: AnalysisRun) -> str:
        """Returns why a running run's spec is invalid, or ""."""
        if is_finished(run.status.phase):
            return ""
        inspect = self._providers.first_error
        return run.decode_error or run_problem(run.spec, inspect, WorkBudget(), finite=False)


@dataclasses.dataclass
class _EnqueueListener:
    """Listens to the caches in place of a leader's queues, to learn when the Jobs have been listed."""

    next: asyncio.Event = dataclasses.field(default_factory=asyncio.Event)

    def enqueue(self, kind: Kind, key: Key, priority: Priority = Priority.CHANGE) -> None:
        self.next.set()
        self.next = asyncio.Event()

    def enqueue_soon(self, rollout: Key) -> None:
        """Does nothing: only ReplicaSets lead to it."""

    def unreadable(self, kind: Kind, identity: Identity, why: str) -> None:
        """Does nothing: the informer has logged it."""

    def rollout_added(self, rollout: Rollout) -> None:
        """Does nothing: a check is of the objects that were there when it began."""

    def measured(self, run: ObjectMeta) -> None:
        """Does nothing: a check sends no notifications."""

    def removed(self, kind: Kind, metadata: ObjectMeta) -> None:
        """Does nothing, since a check plans each object once."""


def _new_spec_problem(before: Rollout, after: Rollout, validation: Validation) -> str:
    """Returns what Rollwise would call an InvalidSpec, now or at the next update, unless it is one already."""
    if invalid := after.status.condition(INVALID_SPEC):
        return "" if before.status.condition(INVALID_SPEC) else invalid.message
    return "" if before.metadata.deletion_timestamp else validation.next_update_error


def _outside_calls(snapshot: rollouts.Snapshot, plan: rollouts.Plan) -> Iterator[str]:
    """Lists the calls to plugins and to AWS that would follow from the plan."""
    records = (ref for ref in snapshot.router_objects if ref.kind is RECORD)
    yield from (f"send its weights to the router plugin {ref.name}" for ref in records)
    yield from (f"call {call.operation} of the step plugin {call.name}" for call in plan.calls)
    if plan.checks:
        yield "ask AWS to confirm weights or targets"
