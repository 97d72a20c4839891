"""The AnalysisRun controller: gathers a run's snapshot for `plan/analysis`, and starts the plan's measurements.

No worker waits for a provider. A measurement runs in the background, and its result queues the run again.
"""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial

from msgspec import structs

from rollwise.api import kinds
from rollwise.api.analysis import AnalysisRun
from rollwise.controllers.analysis_run.job_cluster import JobCluster
from rollwise.controllers.analysis_run.measurements import MeasurementRunner, PendingMeasurements
from rollwise.controllers.analysis_run.result_sizes import ResultSizes
from rollwise.kube.client import Client
from rollwise.kube.errors import ApiError, Unreachable
from rollwise.kube.resources import Key
from rollwise.kube.work import Work
from rollwise.plan.analysis.arguments import UnresolvedArgument, secret_refs
from rollwise.plan.analysis.jobs import uses_jobs
from rollwise.plan.analysis.limits import MAX_SECRET_BYTES
from rollwise.plan.analysis.phases import is_finished
from rollwise.plan.analysis.planner import plan_run
from rollwise.plan.analysis.snapshot import READ_SECRETS, Plan, Snapshot
from rollwise.plan.reconcile.loop import AnyWrite, Planned
from rollwise.plan.reconcile.refusals import Failure, FailureCause, WriteResult
from rollwise.plan.reconcile.timeouts import WriteTimeout
from rollwise.plan.writes import UPDATE_STATUS, Refusal, Refusals, Verb, Write
from rollwise.providers.outcomes import MAX_MESSAGE_LENGTH
from rollwise.providers.redaction import redact
from rollwise.providers.registry import Providers
from rollwise.runtime.context import ControllerContext
from rollwise.runtime.reads import read_secret
from rollwise.runtime.reconciler import ClusterReconciliation, ObjectReconciler
from rollwise.runtime.writer import Writer


class RunReconciler(ObjectReconciler[AnalysisRun]):
    """Reconciles AnalysisRuns."""

    def __init__(self, context: ControllerContext, providers: Providers) -> None:
        super().__init__(context, kinds.ANALYSIS_RUN, context.caches.runs)
        self.runner = MeasurementRunner(context, providers)
        self.measurements = PendingMeasurements(
            self.runner.measure, partial(context.caches.enqueue, kinds.ANALYSIS_RUN), context.now
        )
        self.jobs = JobCluster(context)
        self.result_sizes = ResultSizes()

    async def run_background(self) -> None:
        """Runs the measurements and the watch of Jobs, and drops their state when the term ends."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self.measurements.run())
                tasks.create_task(self.jobs.run())
        finally:
            self.jobs, self.result_sizes = JobCluster(self.context), ResultSizes()
            await self.runner.close()

    def reconciliation(
        self, latest: Callable[[], AnalysisRun | None], seen: AnalysisRun, work: Work
    ) -> "_RunReconciliation":
        return _RunReconciliation(self, latest, seen, work)

    def forget(self, key: Key) -> None:
        self.context.dependency_errors.record(kinds.ANALYSIS_RUN, key, [])
        self.measurements.drop(key)
        self.result_sizes.forget(key)
        self.jobs.forget_deleted(key, None)


class _RunReconciliation(ClusterReconciliation[AnalysisRun, Snapshot, Plan]):
    """One reconcile of an AnalysisRun."""

    kind = kinds.ANALYSIS_RUN

    def __init__(
        self, reconciler: RunReconciler, latest: Callable[[], AnalysisRun | None], seen: AnalysisRun, work: Work
    ) -> None:
        super().__init__(reconciler.context, latest, seen, work)
        self._runner, self._measurements, self._jobs = reconciler.runner, reconciler.measurements, reconciler.jobs
        self._memos, self._result_sizes = reconciler.memos, reconciler.result_sizes

    def intent(self) -> object:
        run = self.latest()
        return run and run.spec

    async def read_and_plan(self, obj: AnalysisRun, refusals: Refusals) -> Planned[Snapshot, Plan]:
        """Plans the run from the caches, and again with its Secrets if the planner asks for those."""
        snapshot = Snapshot(obj, *self._measurements.of_run(obj.metadata), room=self._result_sizes.room_for(obj))
        if uses_jobs(obj):
            snapshot = await self._jobs.add_to_snapshot(snapshot)
            self.refused_reads = dict(snapshot.refusals)
        snapshot = self._with_refusals(snapshot, refusals)
        snapshot, plan = await self._memos.plan(self.key, plan_run, snapshot, self.now())
        if not plan.wants_secrets:
            return Planned(snapshot, plan)
        try:
            snapshot = structs.replace(snapshot, secrets=await secret_arguments(self.context.client, obj))
        except UnresolvedArgument as error:
            snapshot = structs.replace(snapshot, refusals={**snapshot.refusals, READ_SECRETS: Refusal(str(error))})
        return Planned(snapshot, plan_run(snapshot, self.now()))

    def replan(self, snapshot: Snapshot, refusals: Refusals) -> Plan:
        of_secrets = {key: refusal for key, refusal in snapshot.refusals.items() if key == READ_SECRETS}
        return plan_run(self._with_refusals(snapshot, {**refusals, **of_secrets}), self.now())

    async def send(self, planned: Planned[Snapshot, Plan], write: AnyWrite, timeout: WriteTimeout) -> WriteResult:
        """Sends the write, and takes the run's secrets out of the message if it is refused."""
        result = await super().send(planned, write, timeout)
        if not isinstance(result, Failure):
            return result
        message = redact(result.refusal.message, (planned.snapshot.secrets or {}).values())[:MAX_MESSAGE_LENGTH]
        if _creates_job(write) and result.cause is FailureCause.UNANSWERED and not result.was_slow:
            raise Unreachable(message)  # The Job may well exist, so this is not to cost a measurement.
        return structs.replace(result, refusal=Refusal(message))

    async def write(self, snapshot: Snapshot, write: AnyWrite) -> tuple[str, ...]:
        """Sends a write to the run, or to the Jobs' cluster."""
        assert isinstance(write, Write)
        if write.kind is not kinds.JOB:
            return await Writer(self.context.client, self.context.caches, self.kind, self.metadata).apply(write)
        await self._jobs.apply(write)
        return ()

    def on_refused(self, planned: Planned[Snapshot, Plan], write: AnyWrite, refusal: Refusal) -> None:
        """Records an Event, except for a Job that cannot be created."""
        if not _creates_job(write):  # That shows in the measurement.
            super().on_refused(planned, write, refusal)

    def on_required_written(self, planned: Planned[Snapshot, Plan]) -> None:
        """Starts the plan's measurements, and drops the results and Jobs that the status now accounts for."""
        self._measurements.start(self.metadata, planned.plan)
        for request in planned.plan.abandoned:
            self._runner.abandon(self.metadata, request)
        self._jobs.forget_deleted(self.key, planned.snapshot)

    def on_rest(self, planned: Planned[Snapshot, Plan]) -> None:
        """Starts the plan's measurements."""
        if planned.plan.writes:
            # Its status is refused. If an old CRD merely prunes a field of it, the run still has to go on.
            self._measurements.start(self.metadata, planned.plan, is_stored=False)
        else:
            self.on_required_written(planned)

    def on_end(self, problems: list[str]) -> bool:
        """Passes the problems on to the owning Rollout's status."""
        self.context.dependency_errors.record(self.kind, self.key, problems)
        return False

    def failure_write(self, obj: AnalysisRun, message: str) -> Write | None:
        """Returns the write for an error, unless the run has ended: its message then gives its verdict, and stays."""
        if is_finished(obj.status.phase) or obj.status.message == message:
            return None
        status = {"phase": obj.status.phase or "Pending", "message": message}  # The CRD requires a phase.
        return Write(UPDATE_STATUS, Verb.PATCH, self.kind, obj.metadata, {"status": status})

    def _with_refusals(self, snapshot: Snapshot, refusals: Refusals) -> Snapshot:
        """Returns the snapshot with the refusals that are not due.

        This planner takes all that it gets to be in force.
        """
        in_force = {key: refusal for key, refusal in refusals.items() if not refusal.retry_due}
        return structs.replace(snapshot, refusals=in_force | self.refused_reads)


def _creates_job(write: AnyWrite) -> bool:
    return isinstance(write, Write) and write.verb is Verb.CREATE


async def secret_arguments(client: Client, run: AnalysisRun) -> dict[str, str]:
    """Reads the values of the run's arguments that come from Secrets, by argument name.

    Raises Unresolved for what a person has to fix, and KubeError for what may pass.
    """
    refs = secret_refs(run.spec.args)
    values: dict[str, str] = {}
    for name in dict.fromkeys(ref.name for ref in refs.values()):  # One at a time, since each may take a MiB.
        secret = await _read_for_arguments(client, run.metadata.namespace, name)
        for argument, ref in refs.items():
            if ref.name == name:
                if ref.key not in secret:
                    raise UnresolvedArgument(f"key '{ref.key}' does not exist in secret '{ref.name}'")
                values[argument] = secret[ref.key]
        if sum(map(len, values.values())) > MAX_SECRET_BYTES:
            raise UnresolvedArgument(
                f"the arguments from Secrets may take at most {MAX_SECRET_BYTES >> 10} KiB together"
            )
    return values


async def _read_for_arguments(client: Client, namespace: str, name: str) -> Mapping[str, str]:
    try:
        return await read_secret(client, namespace, name)
    except ApiError as error:
        if error.code in (400, 403, 404):
            raise UnresolvedArgument(str(error)) from None
        raise
