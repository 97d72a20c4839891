"""Runs controllers on shared caches, for as long as this process is the leader.

The manager is given its connection, clock and identity, and opens no port, so the simulator runs it as the process
does. `controllers/setup.py` says which controllers it has. They import aiohttp only where they use it, since that would
otherwise be a third of the time of a preview.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from rollwise.api import kinds, names
from rollwise.api.kinds import Kind
from rollwise.api.meta import ObjectMeta
from rollwise.api.rollout import Rollout
from rollwise.isolation.worker import Worker
from rollwise.kube.cache import T
from rollwise.kube.client import Client
from rollwise.kube.election import Elector
from rollwise.kube.informer import Identity, Informer
from rollwise.kube.resources import Key, key_of
from rollwise.kube.throttling import RateLimiter
from rollwise.kube.work import Priority
from rollwise.plan.writes import Event
from rollwise.runtime.caches import Caches
from rollwise.runtime.context import ControllerContext, DependencyErrors, Notifier
from rollwise.runtime.controller import Controller, object_queue, run_workers
from rollwise.runtime.events import EventRecorder
from rollwise.runtime.metrics import Metrics
from rollwise.runtime.options import Options
from rollwise.runtime.priority import has_pending_command, is_aborting
from rollwise.runtime.reconciler import RECONCILIATION_ERROR

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Host:
    """What a manager takes from the process that it runs in."""

    release: str
    """The version of Rollwise."""
    identity: str
    """This process's name in the Lease."""
    now: Callable[[], datetime]
    worker: Worker = field(default_factory=Worker)
    predecessors: tuple[str, ...] = ()
    """The identities of dead processes that ran here before."""


class Manager:
    """Owns the caches, clients, metrics and leader election that the controllers share."""

    def __init__(self, connected: Client, tasks: asyncio.TaskGroup, options: Options, host: Host) -> None:
        """`tasks` runs the watches, and must outlive `run`."""
        self._options, self._host = options, host
        self.metrics = Metrics(host.release, lambda: self._reported(self._caches.rollouts))
        self.metrics.set_sources(
            runs=lambda: self._reported(self._caches.runs),
            experiments=lambda: self._reported(self._caches.experiments),
            templates=lambda: self._reported(self._caches.templates),
            cluster_templates=lambda: self._reported(self._caches.cluster_templates),
        )
        self.metrics.report_leadership(options.instance_id, self._is_active)
        self.is_ready = False
        """True once the caches are filled. A standby is ready too, or the controller's own update would never end."""
        client = connected.with_options(field_manager=names.FIELD_MANAGER, observer=self.metrics.count_request)
        self._elector = _elector(client, options, host)
        self._namespace = client.namespace if options.namespaced else ""
        self._caches = Caches(client, tasks, self._namespace, options.instance_id)
        # Events have a budget of their own, so that they never use up what a traffic write needs.
        recorder = EventRecorder(self._write_client(client), host.now)
        self._controllers: list[Controller] = []
        self.context = ControllerContext(
            client=self._write_client(client),
            reader=client,
            caches=self._caches,
            recorder=recorder,
            metrics=self.metrics,
            options=options,
            now=host.now,
            worker=host.worker,
            dependency_errors=DependencyErrors(self._caches),
        )

    def context_with_own_budget(self) -> ControllerContext:
        """Returns the context with a client that has a `--qps` budget of its own."""
        return replace(self.context, client=self._write_client(self.context.reader))

    def set_notifier(self, notifier: Notifier) -> None:
        """Puts the notifier into the context. Call it before the controllers take that."""
        self.context = replace(self.context, notifier=notifier)

    def add(self, controller: Controller) -> None:
        """Has the controller run in each term. Call it before `run`."""
        self._controllers.append(controller)

    async def run(self) -> None:
        """Fills the caches, and then runs the controllers in each term, until cancelled.

        Raises KubeError if it cannot start.
        """
        await self._caches.start(analysis_only=self._options.analysis_only)
        if self.context.notifier:
            await self.context.notifier.start()
        self.is_ready = True
        where = self._namespace or "all namespaces"
        log.info("Rollwise %s sees %d Rollouts in %s", self._host.release, len(self._caches.rollouts), where)
        await (self._elector.run(self._lead) if self._elector else self._lead())

    async def _lead(self) -> None:
        await Term(self.context, self._controllers, self._may_write).run()

    def _may_write(self) -> bool:
        return self._elector is None or self._elector.is_leader

    def _is_active(self) -> bool:
        """Returns whether a term is running and may still write."""
        return self._caches.listener is not None and self._may_write()

    def _reported(self, informer: Informer[T]) -> Iterable[T]:
        """Returns the objects for /metrics. A standby reports none, or it would double every dashboard's counts."""
        return informer.values() if self._is_active() else ()

    def _write_client(self, client: Client) -> Client:
        """Returns a client with a new `--qps` budget, which checks the Lease before each write."""
        limiter = RateLimiter(self._options.qps, self._options.burst)
        return client.with_options(limiter=limiter, before_write=self._elector.check if self._elector else None)


def _elector(client: Client, options: Options, host: Host) -> Elector | None:
    """Returns the elector for this instance's Lease, or None if leader election is off."""
    if options.election is None:
        return None
    return Elector(
        client,
        options.namespace,
        f"{names.LEASE_NAME}-{options.instance_id}" if options.instance_id else names.LEASE_NAME,
        host.identity,
        lease_duration=options.election.lease_duration,
        renew_deadline=options.election.renew_deadline,
        retry_period=options.election.retry_period,
        predecessors=host.predecessors,
        now=host.now,
    )


class Term:
    """One term of leadership, which is the only time at which there are queues, workers and writes.

    It is the caches' `Listener`, and passes their changes on to the controllers' queues.
    """

    def __init__(
        self, context: ControllerContext, controllers: Sequence[Controller], may_write: Callable[[], bool]
    ) -> None:
        self._context, self._controllers, self._may_write = context, controllers, may_write
        self._queues = {
            controller.kind: object_queue(
                controller.workers, context.metrics.queue_observer(f"{controller.kind.kind}s")
            )
            for controller in controllers
        }

    async def run(self) -> None:
        """Queues every object, and runs all workers and background work until cancelled or the Lease is lost."""
        context = self._context
        context.caches.listener = self
        if context.notifier:
            context.notifier.begin_term()
        self._queue_everything()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(context.recorder.run())
                for controller in self._controllers:
                    tasks.create_task(controller.reconciler.run())
                    queue, kind = self._queues[controller.kind], controller.kind.kind
                    tasks.create_task(run_workers(queue, controller.reconciler.reconcile, title=kind, kind=kind))
        finally:
            context.caches.listener = None
            for queue in self._queues.values():
                queue.close()
            context.dependency_errors.clear()
            if context.notifier:
                await context.notifier.end_term(may_write=self._may_write())
            if self._may_write():
                await context.recorder.flush()
            context.metrics.clear_objects()

    def enqueue(self, kind: Kind, key: Key, priority: Priority = Priority.CHANGE) -> None:
        """Adds the key to its kind's queue. A Rollout that is aborting always goes first."""
        caches = self._context.caches
        if kind is kinds.ROLLOUT and (rollout := caches.rollouts.get(*key)) and is_aborting(rollout, caches.get):
            priority = Priority.EMERGENCY
        if kind in self._queues:
            self._queues[kind].add(key, priority)
        if kind is kinds.ROLLOUT and self._context.notifier:
            self._context.notifier.rollout_changed(key)

    def enqueue_soon(self, rollout: Key) -> None:
        """Adds a Rollout to its queue after a short delay, unless it is reconciled before that."""
        self._queues[kinds.ROLLOUT].add_soon(rollout)

    def unreadable(self, kind: Kind, identity: Identity, why: str) -> None:
        """Records a warning Event on an object that cannot be decoded."""
        metadata = ObjectMeta(name=identity.name, namespace=identity.namespace, uid=identity.uid)
        message = f"the controller cannot read this {kind.kind}, and goes by what it last could: {why}"
        self._context.record_event(kind, metadata, Event(RECONCILIATION_ERROR, message, warning=True))

    def rollout_added(self, rollout: Rollout) -> None:
        """Records the Event that Argo Rollouts gives a new Rollout."""
        # Only for a new one, so that a restart of the controller costs the cluster no writes.
        if not rollout.status.observed_generation:
            message = "Rollout resource added to informer: {}/{}".format(*key_of(rollout.metadata))
            self._context.record_event(kinds.ROLLOUT, rollout.metadata, Event("RolloutAddedToInformer", message))

    def measured(self, run: ObjectMeta) -> None:
        """Tells the notifier of the run's Rollout, since a trigger's condition may read measurements."""
        owner = run.controller
        if self._context.notifier and owner and owner.kind == kinds.ROLLOUT.kind:
            self._context.notifier.rollout_changed((run.namespace, owner.name))

    def removed(self, kind: Kind, metadata: ObjectMeta) -> None:
        """Records the Event for a deleted Rollout, and lets the object's metrics expire."""
        if kind is kinds.ROLLOUT:
            message = "Rollout {}/{} is deleted.".format(*key_of(metadata))
            self._context.record_event(kind, metadata, Event("RolloutDeleted", message))
        self._context.metrics.object_deleted(kind, *key_of(metadata))

    def _queue_everything(self) -> None:
        """Queues all cached objects. Rollouts with a pending command come first, and those at rest last."""
        caches = self._context.caches
        for unreadable in caches.unreadable():
            self.unreadable(*unreadable)
        for rollout in sorted(caches.rollouts.values(), key=_is_at_rest):
            self.rollout_added(rollout)
            priority = Priority.URGENT if has_pending_command(rollout) else Priority.BACKLOG
            self.enqueue(kinds.ROLLOUT, key_of(rollout.metadata), priority)
        for run in caches.runs.values():
            self.enqueue(kinds.ANALYSIS_RUN, key_of(run.metadata), Priority.BACKLOG)
        for experiment in caches.experiments.values():
            self.enqueue(kinds.EXPERIMENT, key_of(experiment.metadata), Priority.BACKLOG)
        for service in caches.services.values():
            if service.managed_by:
                self.enqueue(kinds.SERVICE, key_of(service.metadata), Priority.BACKLOG)


def _is_at_rest(rollout: Rollout) -> bool:
    status = rollout.status
    return status.phase == "Healthy" and status.observed_generation == str(rollout.metadata.generation)
