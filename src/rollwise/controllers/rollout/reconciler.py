"""The Rollout controller: gathers the snapshot for `plan/rollout`, sends the plan's writes, and starts slow work."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING

from msgspec import structs

from rollwise.api import kinds
from rollwise.api.core import decode_pod
from rollwise.api.rollout import Rollout
from rollwise.api.tracked_config import asks_for_config, recorded_copies
from rollwise.controllers.orphans import has_left_an_update
from rollwise.controllers.rollout.freezes import FreezeWatcher
from rollwise.controllers.rollout.live_reads import LiveReads, is_untouched
from rollwise.controllers.rollout.snapshot import RolloutReads
from rollwise.controllers.rollout.status_debouncer import StatusDebouncer
from rollwise.controllers.rollout.traffic import Routers, RouterWriter
from rollwise.controllers.routing.load_balancers import LoadBalancers
from rollwise.controllers.routing.objects import RouterObjects
from rollwise.controllers.routing.release import ClaimReleaser
from rollwise.controllers.routing.versions import ServedVersions
from rollwise.kube.errors import Interrupted, KubeError
from rollwise.kube.resources import Key, key_of
from rollwise.kube.work import Work
from rollwise.plan.reconcile.loop import AnyWrite, NoPlan, Planned
from rollwise.plan.reconcile.refusals import Accepted, Failure, WriteResult
from rollwise.plan.reconcile.timeouts import WriteTimeout
from rollwise.plan.release import is_set_abandoned
from rollwise.plan.rollout.planner import plan_rollout
from rollwise.plan.rollout.snapshot import LIST_PODS, Plan, Snapshot
from rollwise.plan.validation import with_effective_template
from rollwise.plan.wait import Awaited
from rollwise.plan.writes import UPDATE_STATUS, Event, Refusals, RouterWrite, Verb, Write
from rollwise.plugins.extensions import Extensions
from rollwise.plugins.step_runner import StepPluginRunner
from rollwise.runtime import priority
from rollwise.runtime.context import ControllerContext
from rollwise.runtime.controller import ReconcileResult
from rollwise.runtime.reconciler import CANNOT_RECONCILE, ClusterReconciliation, ObjectReconciler
from rollwise.runtime.writer import Writer

if TYPE_CHECKING:
    from rollwise.controllers.rollout.config.tracker import ConfigTracker

log = logging.getLogger(__name__)

_LIVE_READ_SECONDS_IN_AN_ABORT = 2.0


class RolloutReconciler(ObjectReconciler[Rollout]):
    """Reconciles Rollouts, and holds what all their reconciles share: routers, plugins and background work."""

    def __init__(self, context: ControllerContext, extensions: Extensions, tasks: asyncio.TaskGroup) -> None:
        """`tasks` outlives every term, and runs the watches."""
        super().__init__(context, kinds.ROLLOUT, context.caches.rollouts)
        self._caches, enqueue = context.caches, partial(context.caches.enqueue, kinds.ROLLOUT)
        flags, plugins = context.options.router_flags, extensions.routers
        self._namespace = namespace = context.reader.namespace if context.options.namespaced else ""
        objects = RouterObjects(context.reader, tasks, namespace, enqueue, home=context.options.namespace)
        versions = ServedVersions(partial(objects.cluster_of, final=False), flags)
        load_balancers = LoadBalancers(context.reader, flags, self._on_check_result)
        self.routers = Routers(versions, plugins, objects, load_balancers, extensions.router_sync(context))
        self.step_plugins = StepPluginRunner(enqueue, extensions.steps, extensions.external_steps(context))
        self.live_reads = LiveReads(context.client, self._caches)
        self.freezes = FreezeWatcher(context.reader, self._enqueue_updates)
        self._config: ConfigTracker | None = None
        self._extensions = extensions
        self.debouncer = StatusDebouncer()
        self._warned: dict[Key, tuple[str, ...]] = {}
        has_orphans = partial(has_left_an_update, context.client, self._caches)
        self._claims = ClaimReleaser(objects, context.client, self._caches.rollouts, versions, plugins, has_orphans)

    @property
    def config(self) -> "ConfigTracker":
        """The tracker of ConfigMaps and Secrets, which is made for the first Rollout that needs it."""
        from rollwise.controllers.rollout.config.tracker import ConfigTracker

        if self._config is None:
            self._config = ConfigTracker(self.context.reader, self._caches, self._namespace, self.context.now)
        return self._config

    async def run_background(self) -> None:
        """Runs the release of routers' objects, the watch of Freezes, plugins' calls and load balancers' checks."""
        self.live_reads.begin_term()
        if self._config:
            self._config.begin_term()
        self.debouncer.clear()
        self._warned.clear()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._claims.run())
            tasks.create_task(self.freezes.run())
            tasks.create_task(self.step_plugins.run())
            tasks.create_task(self.routers.load_balancers.run())
            if self.routers.router_sync:
                tasks.create_task(self.routers.router_sync.run())

    def reconciliation(
        self, latest: Callable[[], Rollout | None], seen: Rollout, work: Work
    ) -> "_RolloutReconciliation":
        return _RolloutReconciliation(self, latest, seen, work)

    def forget(self, key: Key) -> None:
        self.live_reads.mark_stale(key)
        if self._config:
            self._config.forget(key)
        self.debouncer.drop(key)
        self._warned.pop(key, None)
        self.routers.load_balancers.set_checks(key, ())
        self.step_plugins.set_calls(key, None, ())

    async def reconcile(self, key: Key) -> ReconcileResult:
        """Runs the loop, and then releases what the Rollout no longer uses and updates its router plugins."""
        try:
            return await super().reconcile(key)
        finally:
            self._release_unused(key)
            self.routers.deliver(key)

    async def snapshot(self, rollout: Rollout, reads: RolloutReads, refusals: Refusals) -> Snapshot:
        """Gathers all that the planner reads, except for the pods."""
        snapshot = await self.routers.add_to_snapshot(await reads.snapshot(rollout, refusals))
        if self._config or _involves_config(snapshot):
            snapshot = await self.config.add_to_snapshot(snapshot, reads)
        if snapshot.templates:
            snapshot = structs.replace(snapshot, inspect_metric=self._extensions.providers.first_error)
        return structs.replace(
            snapshot,
            default_max_restarts=self.context.options.max_restarts,
            step_plugins=self.step_plugins.installed,
            go_steps=self.step_plugins.external_names,
            answers=self.step_plugins.answers(key_of(rollout.metadata)),
            freezes=self.freezes.current(),
            dependency_errors=self.dependency_errors(rollout),
        )

    def dependency_errors(self, rollout: Rollout) -> list[str]:
        """Lists what holds the Rollout up from outside its plan."""
        notifications = self.context.notifier
        return self.context.dependency_errors.of_rollout(rollout, notifications.forbidden() if notifications else None)

    async def plan(self, snapshot: Snapshot, reads: RolloutReads) -> tuple[Snapshot, Plan]:
        """Plans, and writes nothing. If the planner asks for pods, it lists them and plans again with that snapshot."""
        snapshot, plan = await self.memos.plan(
            key_of(snapshot.rollout.metadata), plan_rollout, snapshot, self.context.now()
        )
        if plan.wants_pods is None:
            return snapshot, plan
        namespace, pods = snapshot.rollout.metadata.namespace, None
        async with reads.refusable(LIST_PODS, is_harmless=True):
            pods = (await reads.client.list(kinds.POD, namespace, decode_pod, labels=plan.wants_pods)).items
        snapshot = structs.replace(snapshot, pods=pods, refusals={**snapshot.refusals, **reads.refused})
        return snapshot, plan_rollout(snapshot, self.context.now())

    async def have_freezes_changed(self, snapshot: Snapshot, plan: Plan) -> bool:
        """Finds out about Freezes if one could hold this update, and tells whether the snapshot had them wrong."""
        if not plan.depends_on_freezes:
            return False
        await self.freezes.refresh()
        return self.freezes.current() != snapshot.freezes

    def _enqueue_updates(self) -> None:
        """Queues every Rollout that is being updated, since a Freeze has changed."""
        for rollout in self._caches.rollouts.values():
            if rollout.status.stable_rs != rollout.status.current_pod_hash:
                self._caches.enqueue(kinds.ROLLOUT, key_of(rollout.metadata))

    def warn_once(self, rollout: Rollout, warnings: tuple[str, ...]) -> None:
        """Gives each of the validator's warnings an Event, when it first appears in this term."""
        key = key_of(rollout.metadata)
        warned = self._warned.pop(key, ())
        for message in (message for message in warnings if message not in warned):
            self.context.record_event(kinds.ROLLOUT, rollout.metadata, Event("SpecWarning", message, warning=True))
        if warnings:
            self._warned[key] = warnings

    def _release_unused(self, key: Key) -> None:
        """Queues the release of Services, StatefulSets and routers' objects that the Rollout no longer names.

        That comes after its reconcile, so that whatever takes their place has been set up.
        """
        self._claims.after_reconcile(key)
        rollout = self._caches.rollouts.get(*key)
        for service in self._caches.services.indexed("manager", key):
            if rollout is None or service.metadata.name not in rollout.spec.service_names:
                self._caches.enqueue(kinds.SERVICE, key_of(service.metadata))
        for stateful_set in self._caches.claimed_stateful_sets(key):
            if is_set_abandoned(stateful_set, rollout):
                self._caches.enqueue(kinds.STATEFUL_SET, key_of(stateful_set.metadata))

    def _on_check_result(self, key: Key) -> None:
        """Records the Events for a load balancer's answers, and queues the Rollout."""
        rollout = self._caches.rollouts.get(*key)
        for verdict in self.routers.load_balancers.results(key).values():
            if rollout and verdict.reason:
                event = Event(verdict.reason, verdict.message, warning=not verdict.verified)
                self.context.record_event(kinds.ROLLOUT, rollout.metadata, event)
        self._caches.enqueue(kinds.ROLLOUT, key)


def _involves_config(snapshot: Snapshot) -> bool:
    """Tells whether the Rollout asks for tracked config, or has a revision that was made with it."""
    rollout = with_effective_template(snapshot.rollout, snapshot.workload)
    return asks_for_config(rollout.metadata, rollout.spec.template) or any(map(recorded_copies, snapshot.replica_sets))


class _RolloutReconciliation(ClusterReconciliation[Rollout, Snapshot, Plan]):
    """One reconcile of a Rollout."""

    kind = kinds.ROLLOUT

    def __init__(
        self, reconciler: RolloutReconciler, latest: Callable[[], Rollout | None], seen: Rollout, work: Work
    ) -> None:
        super().__init__(reconciler.context, latest, seen, work)
        self._reconciler, self._live_reads, self._routers = reconciler, reconciler.live_reads, reconciler.routers
        self._reads = RolloutReads(self.context.client, self.context.caches, self.refused_reads)
        self._writers: tuple[Writer, RouterWriter] | None = None
        self._skips_live_reads = self._has_read_live = False
        self._awaited: Awaited | None = None
        self._has_dependency_errors = False

    def intent(self) -> object:
        """Returns the generation and the commands, which change when a user edits, promotes or aborts."""
        rollout = self.latest()
        return rollout and (rollout.metadata.generation, priority.commands_of(rollout), self.is_aborting())

    def is_aborting(self) -> bool:
        rollout = self.latest()
        return rollout is not None and priority.is_aborting(rollout, self.context.caches.get)

    async def read_and_plan(self, obj: Rollout, refusals: Refusals) -> Planned[Snapshot, Plan] | NoPlan:
        """Plans from the caches. If the plan would act on what may be stale, it reads live and starts over."""
        self._reads.is_aborting, router_sync = self.is_aborting(), self._routers.router_sync
        if router_sync and router_sync.needs_live_status(obj) and not (is_untouched(obj) or self._has_read_live):
            return await self._read_live(obj)
        was_due = self._live_reads.is_due(obj)  # The caches may catch up while the snapshot waits for a read.
        snapshot = await self._reconciler.snapshot(obj, self._reads, refusals)
        latest = self.latest()
        if latest is None or latest.metadata.uid != obj.metadata.uid or (snapshot.deleted_stable and latest is not obj):
            return NoPlan.STALE  # It has gone, or may be going, and its ReplicaSets with it.
        snapshot, plan = await self._reconciler.plan(snapshot, self._reads)
        if await self._reconciler.have_freezes_changed(snapshot, plan):
            return NoPlan.STALE
        plan = self._debounce(plan)
        if (plan.writes or plan.calls) and (was_due or self._live_reads.is_due(obj)) and not self._skips_live_reads:
            return await self._read_live(obj)
        self._writers, self._has_dependency_errors = None, bool(snapshot.dependency_errors)
        return Planned(snapshot, plan)

    def replan(self, snapshot: Snapshot, refusals: Refusals) -> Plan:
        return plan_rollout(structs.replace(snapshot, refusals={**refusals, **self.refused_reads}), self.now())

    async def send(self, planned: Planned[Snapshot, Plan], write: AnyWrite, timeout: WriteTimeout) -> WriteResult:
        """Sends the write, and keeps track of whether the caches still hold all that has been written."""
        rollout = planned.snapshot.rollout
        was_fresh = self._live_reads.is_fresh(rollout)
        self._live_reads.mark_stale(self.key)
        result = await super().send(planned, write, timeout)
        if isinstance(result, Accepted):
            is_fresh = was_fresh or is_untouched(rollout)
        else:
            may_have_landed = isinstance(result, Failure) and result.may_have_landed and not write.housekeeping
            is_fresh = was_fresh and not may_have_landed
        if is_fresh:
            self._live_reads.mark_fresh(rollout)
        return result

    async def write(self, snapshot: Snapshot, write: AnyWrite) -> tuple[str, ...]:
        """Sends a write through the present plan's writer for routers, that for copies of config, or the usual one."""
        if isinstance(write, Write) and write.kind in (kinds.CONFIG_MAP, kinds.SECRET):
            from rollwise.controllers.rollout.config.writer import CopyWriter

            config = self._reconciler.config
            return await CopyWriter(self.context.client, self.context.caches, config, self.metadata).apply(write)
        if self._writers is None:
            client, caches = self.context.client, self.context.caches
            seen = {
                child.metadata.uid
                for children in (snapshot.replica_sets, snapshot.runs, snapshot.experiments)
                for child in children
            }
            self._writers = (
                Writer(client, caches, kinds.ROLLOUT, self.metadata, seen=seen, pods=snapshot.pods or ()),
                RouterWriter(client, self._routers, snapshot),
            )
        writer, router_writer = self._writers
        return await (router_writer.apply(write) if isinstance(write, RouterWrite) else writer.apply(write))

    def on_written(self, planned: Planned[Snapshot, Plan], write: AnyWrite) -> None:
        """Records the write's Events and, once the status has them, the durations of finished updates."""
        rollout = planned.snapshot.rollout
        self.context.record_write(kinds.ROLLOUT, rollout.metadata, write, rollout)
        if write.key == UPDATE_STATUS:
            self._reconciler.debouncer.drop(self.key)
            for duration in planned.plan.finished:
                self.context.metrics.observe_update(duration)

    def on_rest(self, planned: Planned[Snapshot, Plan]) -> None:
        """Starts the plan's load balancer checks and plugin calls, now that the decisions behind them are stored."""
        rollout, plan = self.context.caches.with_template(planned.snapshot.rollout), planned.plan
        self._routers.load_balancers.set_checks(self.key, plan.checks)
        self._reconciler.step_plugins.set_calls(self.key, rollout, plan.calls)
        self._routers.deliver(self.key)
        self._reconciler.warn_once(rollout, plan.warnings)
        self._awaited = next((wait.awaited for wait in plan.waits), None)

    def on_end(self, problems: list[str]) -> bool:
        """Sets the gauge of what the Rollout waits for.

        No event ends a dependency's error, so one calls for a retry.
        """
        if self.latest():
            is_retrying = problems or self._has_dependency_errors
            self.context.metrics.set_awaited(*self.key, Awaited.RETRY if is_retrying else self._awaited)
        return self._has_dependency_errors

    def failure_write(self, obj: Rollout, message: str) -> Write | None:
        """Returns the write for an error.

        A Rollout that cannot be reconciled is not Healthy, so it becomes Progressing. Paused and Degraded stay, with
        their message first.
        """
        status = obj.status
        phase = status.phase if status.phase in ("Paused", "Degraded") else "Progressing"
        earlier = status.message.partition(CANNOT_RECONCILE)[0].removesuffix(": ") if phase != "Progressing" else ""
        message = ": ".join(filter(None, [earlier, message]))
        if (phase, message) == (status.phase, status.message):
            return None
        body = {"status": {"phase": phase, "message": message}}
        return Write(UPDATE_STATUS, Verb.PATCH_STATUS, kinds.ROLLOUT, obj.metadata, body)

    async def _read_live(self, rollout: Rollout) -> NoPlan:
        """Reads the Rollout and its dependents from the API server, for the next snapshot.

        An abort needs a current Rollout, but goes on from the caches if the rest cannot be read.
        """
        await self._live_reads.read_rollout(self.key)
        self._routers.objects.mark_stale(self.key)
        self._has_read_live, is_aborting = True, self.is_aborting()
        try:
            async with self.work.limited(_LIVE_READ_SECONDS_IN_AN_ABORT) if is_aborting else nullcontext():
                await self._live_reads.read_dependents(self.key)
        except KubeError as error:
            if isinstance(error, Interrupted) or not is_aborting:
                raise
            log.warning("Rollout %s/%s: aborting from what is cached: %s", *self.key, error)
            self._skips_live_reads = True
        else:
            self._live_reads.mark_fresh(rollout)
        return NoPlan.STALE

    def _debounce(self, plan: Plan) -> Plan:
        """Returns the plan without a status write that can wait, and sets a timer for that."""
        debouncer, self.requeue_after = self._reconciler.debouncer, None
        if not plan.report_can_wait:
            debouncer.drop(self.key)
        elif seconds := debouncer.seconds_left(self.key):
            self.requeue_after = seconds
            return structs.replace(plan, writes=tuple(write for write in plan.writes if write.key != UPDATE_STATUS))
        return plan
