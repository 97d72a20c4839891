"""Creates, deletes and watches the Jobs of `job` metrics, which may run in another namespace or cluster."""

import asyncio
import os
from collections.abc import Hashable, Iterator
from contextlib import AsyncExitStack
from dataclasses import dataclass

from msgspec import structs

from rollwise.api import kinds
from rollwise.api.core import RUN_NAME, RUN_NAMESPACE, RUN_UID_LABEL, Job, JobPod, decode_job, decode_job_pod
from rollwise.api.meta import ObjectMeta
from rollwise.kube.client import Client
from rollwise.kube.config import ConnectionOptions
from rollwise.kube.errors import ApiError, KubeError, is_lasting
from rollwise.kube.informer import Informer
from rollwise.kube.resources import Key, key_of
from rollwise.kube.throttling import RateLimiter
from rollwise.plan.analysis.jobs import running_jobs
from rollwise.plan.analysis.snapshot import WATCH_JOBS, JobLocation, Snapshot
from rollwise.plan.writes import Action, Refusal, RequestKey, Verb, Write
from rollwise.runtime.context import ControllerContext
from rollwise.runtime.writer import Stale

NAMESPACE_VARIABLE = "ARGO_ROLLOUTS_ANALYSIS_JOB_NAMESPACE"
KUBECONFIG_VARIABLE = "ARGO_ROLLOUTS_ANALYSIS_JOB_KUBECONFIG"

_RECONNECT_SECONDS = 10
_WATCH_PODS = RequestKey(Action.WATCH, aspect="the pods of its Jobs")


@dataclass(frozen=True)
class _Connection:
    """The client for the Jobs' cluster, and the informers of our Jobs and their pods."""

    client: Client
    jobs: Informer[Job]
    pods: Informer[JobPod]


class JobCluster:
    """The Jobs' cluster during one term. Nothing is watched until a run has a Job."""

    def __init__(self, context: ControllerContext) -> None:
        self._context = context
        self._kubeconfig = os.environ.get(KUBECONFIG_VARIABLE, "")
        self._site = JobLocation(os.environ.get(NAMESPACE_VARIABLE, ""), other_cluster=bool(self._kubeconfig))
        self._needed = asyncio.Event()
        self._connection: _Connection | None = None
        self._error: KubeError | None = None
        self._waiting: set[Key] = set()
        """The runs to queue once the Jobs have been listed."""
        self._deleted_jobs: dict[Key, list[Job]] = {}
        """By run, the Jobs that finished and were deleted before its status recorded how they ended."""

    async def run(self) -> None:
        """Waits until a run needs Jobs, and then watches them until cancelled."""
        await self._needed.wait()
        async with AsyncExitStack() as stack:
            connection = self._connection = await self._connect(stack)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(connection.jobs.run())
                tasks.create_task(connection.pods.run())
                await connection.jobs.wait_for_first_attempt()
                self._wake_waiting()

    async def add_to_snapshot(self, snapshot: Snapshot) -> Snapshot:
        """Returns the snapshot with the run's Jobs and their pods, or with why they cannot be read.

        It does not wait for the watch to begin: the snapshot comes back unchanged, and the run is queued again later.
        """
        self._needed.set()
        run, connection = snapshot.run.metadata, self._connection
        if connection is None or not connection.jobs.is_synced:
            if error := connection.jobs.error if connection else self._error:
                return structs.replace(snapshot, refusals={**snapshot.refusals, WATCH_JOBS: Refusal(str(error))})
            self._waiting.add(key_of(run))
            return snapshot
        known = (*self._deleted_jobs.get(key_of(run), ()), *connection.jobs.indexed("run", run.uid))
        jobs = {key_of(job.metadata): job for job in known}
        for key in running_jobs(snapshot.run):
            # A cache that lags behind another leader's write must not pass for a deletion.
            try:
                if key not in jobs and (job := await self._read(connection, key)):
                    jobs[key] = job
            except ApiError as read_error:
                if not is_lasting(read_error):
                    raise
                return structs.replace(snapshot, refusals={**snapshot.refusals, WATCH_JOBS: Refusal(str(read_error))})
        # Whoever may edit the run may name any Job in its status.
        own = [job for job in jobs.values() if job.metadata.labels.get(RUN_UID_LABEL) == run.uid]
        if forbidden := connection.pods.forbidden:
            snapshot = structs.replace(snapshot, refusals={**snapshot.refusals, _WATCH_PODS: Refusal(str(forbidden))})
        return structs.replace(
            snapshot, jobs=own, pods=connection.pods.indexed("run", run.uid), job_location=self._site
        )

    def forget_deleted(self, key: Key, snapshot: Snapshot | None) -> None:
        """Drops the deleted Jobs that were in a snapshot whose plan is stored.

        With no snapshot, it drops all the run's.
        """
        seen = snapshot.jobs if snapshot else None
        deleted = self._deleted_jobs.pop(key, [])
        if seen is not None and (left := [job for job in deleted if job not in seen]):
            self._deleted_jobs[key] = left

    async def apply(self, write: Write) -> None:
        """Creates or deletes a Job. Raises Stale or KubeError."""
        assert self._connection is not None
        await (self._create if write.verb is Verb.CREATE else self._delete)(self._connection, write)

    async def _create(self, connection: _Connection, write: Write) -> None:
        """Creates the Job. Raises Stale if this run has made it already, or if the one in its way has just gone."""
        try:
            connection.jobs.remember(
                decode_job(await connection.client.create(kinds.JOB, write.seen.namespace, write.body))
            )
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
            job = await self._read(connection, key_of(write.seen))
            if job and not write.seen.name.startswith(f"{job.metadata.labels.get(RUN_UID_LABEL)}."):
                raise
            if job:
                connection.jobs.remember(job)
            raise Stale from None

    async def _delete(self, connection: _Connection, write: Write) -> None:
        try:
            await connection.client.delete(kinds.JOB, *key_of(write.seen), uid=write.seen.uid)
        except ApiError as error:
            if error.code not in (404, 409):
                raise
        connection.jobs.forget(Job(metadata=write.seen))

    async def _read(self, connection: _Connection, key: Key) -> Job | None:
        try:
            return decode_job(await connection.client.get(kinds.JOB, *key))
        except ApiError as error:
            if error.code not in (400, 404):
                raise
        return None

    async def _connect(self, stack: AsyncExitStack) -> _Connection:
        context, options = self._context, self._context.options
        reader, writer = context.reader, context.client
        if self._kubeconfig:
            reader = await self._other_cluster(stack)
            limiter = RateLimiter(options.qps, options.burst)
            writer = reader.with_options(
                limiter=limiter, before_write=writer.before_write, field_manager=writer.field_manager
            )
        namespace = self._site.namespace or (context.reader.namespace if options.namespaced else "")
        jobs = Informer(
            reader,
            kinds.JOB,
            decode_job,
            namespace=namespace,
            labels=RUN_UID_LABEL,
            on_change=self._job_changed,
            indexes={"run": _run_uid},
        )
        pods = Informer(
            reader,
            kinds.POD,
            decode_job_pod,
            namespace=namespace,
            labels=RUN_UID_LABEL,
            on_change=self._pod_changed,
            indexes={"run": _run_uid},
        )
        return _Connection(writer, jobs, pods)

    async def _other_cluster(self, stack: AsyncExitStack) -> Client:
        """Connects by the kubeconfig that the environment names, and tries again until that works."""
        from rollwise.kube.connect import connect

        # With an empty kubeconfig, the pod's service account is used.
        options = ConnectionOptions(kubeconfig=os.devnull if self._kubeconfig == "in-cluster" else self._kubeconfig)
        while True:
            try:
                return await stack.enter_async_context(connect(options))
            except KubeError as error:
                self._error = KubeError(f"{KUBECONFIG_VARIABLE}: {error}")
                self._wake_waiting()
            await asyncio.sleep(_RECONNECT_SECONDS)

    def _wake_waiting(self) -> None:
        while self._waiting:
            self._context.caches.enqueue(kinds.ANALYSIS_RUN, self._waiting.pop())

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if job := new or old:
            key = _run_of(job.metadata)
            if new is None and job.ending and self._context.caches.runs.get(*key):
                # With `ttlSecondsAfterFinished: 0` it is gone before any plan has seen how it ended.
                self._deleted_jobs.setdefault(key, []).append(job)
            self._context.caches.enqueue(kinds.ANALYSIS_RUN, key)

    def _pod_changed(self, _: JobPod | None, pod: JobPod | None) -> None:
        owner = pod.metadata.controller if pod else None
        if (
            pod
            and owner
            and self._connection
            and (job := self._connection.jobs.get(pod.metadata.namespace, owner.name))
        ):
            self._context.caches.enqueue(kinds.ANALYSIS_RUN, _run_of(job.metadata))


def _run_of(job: ObjectMeta) -> Key:
    """Returns the key of the run that a Job belongs to."""
    return job.annotations.get(RUN_NAMESPACE) or job.namespace, job.annotations.get(RUN_NAME, "")


def _run_uid(obj: Job | JobPod) -> Iterator[Hashable]:
    yield obj.metadata.labels.get(RUN_UID_LABEL)
