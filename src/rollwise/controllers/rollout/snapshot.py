"""Gathers what the Rollout planner reads.

It comes from the caches. What they lack is read live before it counts as missing, since a missing Service makes the
Rollout Degraded, and a missing stable ReplicaSet is made again.
"""

from functools import partial

from msgspec import Raw

from rollwise.api import kinds, names
from rollwise.api.core import ReplicaSet
from rollwise.api.rollout import Rollout
from rollwise.api.validation import refers_to_stateful_set
from rollwise.kube.client import Client
from rollwise.kube.errors import ApiError
from rollwise.kube.resources import key_of
from rollwise.plan.analysis.templates import Templates
from rollwise.plan.rollout.gates.gate import named_runs
from rollwise.plan.rollout.snapshot import READ_ANALYSIS, READ_SERVICES, READ_STABLE, READ_WORKLOAD, Snapshot
from rollwise.plan.validation import workload_reference
from rollwise.plan.writes import Refusal, Refusals, RequestKey
from rollwise.runtime import handlers
from rollwise.runtime.caches import Caches, get_if_exists
from rollwise.runtime.priority import kind_of
from rollwise.runtime.reads import Reads


class RolloutReads(Reads):
    """The reads of one reconcile of a Rollout."""

    def __init__(self, client: Client, caches: Caches, refused: dict[RequestKey, Refusal]) -> None:
        super().__init__(client, caches, refused)
        self._absent_stable = ""

    async def snapshot(self, rollout: Rollout, refusals: Refusals) -> Snapshot:
        """Returns the Rollout's snapshot, without the routers, the plugins and the pods."""
        caches, namespace = self.caches, rollout.metadata.namespace
        await self._confirm_services(rollout)
        await self._confirm_workload(rollout)
        await self._wait_for_revisions(rollout)
        await self._confirm_stable(rollout)
        templates = await self._read_analysis(rollout)
        owner, workload = (namespace, rollout.metadata.uid), caches.workload_of(rollout)
        return Snapshot(
            rollout,
            caches.replica_sets_for(caches.with_template(rollout)),
            {name: service for name in rollout.spec.service_names if (service := caches.services.get(namespace, name))},
            workload,
            refusals={**refusals, **self.refused},
            deleted_stable=self._deleted_stable(rollout),
            controller_revisions=caches.revisions_of(workload),
            runs=caches.runs.indexed("owner", owner),
            experiments=caches.experiments.indexed("owner", owner),
            templates=templates,
            peers=handlers.peers_of(caches.rollouts, rollout),
            has_service=partial(handlers.has_service, caches.services, namespace),
        )

    async def _confirm_services(self, rollout: Rollout) -> None:
        for key in ((rollout.metadata.namespace, name) for name in rollout.spec.service_names):
            if READ_SERVICES not in self.refused and self.is_unconfirmed(kinds.SERVICE, key):
                async with self.refusable(READ_SERVICES):
                    await self.confirm(kinds.SERVICE, key)

    async def _confirm_workload(self, rollout: Rollout) -> None:
        if (ref := workload_reference(rollout)) is None or READ_WORKLOAD in self.refused:
            return
        kind, key = ref.kind, (ref.namespace, ref.name)
        workloads = self.caches.workloads(kind)
        if workloads.get(*key) or (kind, key) in self._absent:
            return
        async with self.refusable(READ_WORKLOAD):
            await workloads.wait_for_sync()
            # Not through `confirm`: ReplicaSets that are workloads have a cache of their own.
            if workloads.get(*key) is None and (response := await get_if_exists(self.client, kind, key)):
                workloads.remember(workloads.decode(Raw(response)))
            self._absent.add((kind, key))

    async def _wait_for_revisions(self, rollout: Rollout) -> None:
        """Waits for the first list of ControllerRevisions, if the Rollout has a StatefulSet."""
        if refers_to_stateful_set(rollout.spec) and READ_WORKLOAD not in self.refused:
            async with self.refusable(READ_WORKLOAD):
                await self.caches.on_demand(kinds.CONTROLLER_REVISION).wait_for_sync()

    async def _confirm_stable(self, rollout: Rollout) -> None:
        """Lists the stable ReplicaSet live if the cache lacks it."""
        stable, caches = rollout.status.stable_rs, self.caches
        if not stable.isalnum() or stable == self._absent_stable or READ_STABLE in self.refused:
            return
        if any(rs.pod_hash == stable for rs in caches.replica_sets_for(caches.with_template(rollout))):
            return
        async with self.refusable(READ_STABLE):
            await list_replica_sets(self.client, caches, rollout, f"{names.HASH_LABEL}={stable}")
            if caches.deleted_replica_sets.stable_of(rollout):
                # The garbage collector may have taken it because the Rollout is gone.
                await caches.read(self.client, kinds.ROLLOUT, key_of(rollout.metadata))
            self._absent_stable = stable

    def _deleted_stable(self, rollout: Rollout) -> ReplicaSet | None:
        """Returns the last state of the stable ReplicaSet, once a live list has confirmed that it is gone."""
        is_confirmed = self._absent_stable == rollout.status.stable_rs
        return self.caches.deleted_replica_sets.stable_of(rollout) if is_confirmed else None

    async def _read_analysis(self, rollout: Rollout) -> Templates:
        """Returns the Rollout's templates, and makes sure that its runs and Experiments are cached."""
        canary, refs, namespace = rollout.spec.strategy.canary, rollout.spec.template_refs, rollout.metadata.namespace
        has_experiments = canary is not None and any(step.experiment for step in canary.steps)
        named = named_runs(rollout.status)
        if READ_ANALYSIS in self.refused or not (has_experiments or refs or named):
            return {}
        async with self.refusable(READ_ANALYSIS):
            if has_experiments:
                await self.caches.experiments.wait_for_sync()
            if refs:
                await self.caches.runs.wait_for_sync()
            for gate, name in named.items():
                await self.confirm(kind_of(gate), (namespace, name))
            return await self.templates(namespace, refs)
        return {}


async def list_replica_sets(client: Client, caches: Caches, rollout: Rollout, labels: str) -> str:
    """Brings the ReplicaSets with these labels into the cache, and returns the list's resourceVersion."""
    try:
        found = await client.list(kinds.REPLICA_SET, rollout.metadata.namespace, bytes, labels=labels)
    except ApiError as error:
        if error.code != 400:  # No object has such labels, and the planner reports a bad selector.
            raise
        return ""
    for rs in found.items:
        caches.remember(kinds.REPLICA_SET, rs)
    return found.resource_version
