"""Holds an informer for each kind that the controllers read, and queues the objects that a change affects.

`handlers.py` works out which those are.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Protocol

import msgspec

from rollwise.api import kinds, names
from rollwise.api.analysis import (
    AnalysisRun,
    AnalysisTemplate,
    decode_analysis_run,
    decode_analysis_template,
    decode_cluster_analysis_template,
)
from rollwise.api.core import ReplicaSet, Service, Workload, decode_replica_set, decode_service, decode_workload
from rollwise.api.experiment import Experiment, decode_experiment
from rollwise.api.kinds import Kind
from rollwise.api.meta import ObjectMeta
from rollwise.api.release import RELEASE
from rollwise.api.rollout import Rollout, decode_rollout
from rollwise.api.stateful_set import (
    REVISION_HASH_LABEL,
    ControllerRevision,
    StatefulSet,
    decode_controller_revision,
    decode_stateful_set,
)
from rollwise.api.validation import workload_kind
from rollwise.kube.cache import is_newer
from rollwise.kube.client import Client
from rollwise.kube.errors import ApiError
from rollwise.kube.informer import Identity, Informer
from rollwise.kube.resources import Key, key_of
from rollwise.kube.work import Priority
from rollwise.plan.validation import with_effective_template, workload_reference
from rollwise.runtime import handlers, priority
from rollwise.runtime.handlers import ObjectRef

log = logging.getLogger(__name__)

_DECODERS: dict[Kind, Callable[[bytes | msgspec.Raw], Any]] = {
    kinds.ROLLOUT: decode_rollout,
    kinds.ANALYSIS_RUN: decode_analysis_run,
    kinds.EXPERIMENT: decode_experiment,
    kinds.ANALYSIS_TEMPLATE: decode_analysis_template,
    kinds.CLUSTER_ANALYSIS_TEMPLATE: decode_cluster_analysis_template,
    kinds.REPLICA_SET: decode_replica_set,
    kinds.SERVICE: decode_service,
    kinds.STATEFUL_SET: decode_stateful_set,
    kinds.CONTROLLER_REVISION: decode_controller_revision,
}
_SELECTORS = {
    kinds.REPLICA_SET: names.HASH_LABEL,
    kinds.SERVICE: "",
    kinds.STATEFUL_SET: "",
    kinds.CONTROLLER_REVISION: REVISION_HASH_LABEL,
}
"""The label selectors of the kinds that are not watched by the controller's instance id."""


class Listener(Protocol):
    """Receives the caches' changes. The `Term` is one."""

    def enqueue(self, kind: Kind, key: Key, priority: Priority = Priority.CHANGE) -> None:
        """Has an object reconciled."""

    def enqueue_soon(self, rollout: Key) -> None:
        """Has a Rollout reconciled at its next change, or within a few seconds if none comes."""

    def unreadable(self, kind: Kind, identity: Identity, why: str) -> None:
        """Is called when an object cannot be decoded, once for each new reason."""

    def rollout_added(self, rollout: Rollout) -> None:
        """Is called when a Rollout enters the cache."""

    def measured(self, run: ObjectMeta) -> None:
        """Is called when an AnalysisRun has a new measurement and nothing else, for which its owner is not queued."""

    def removed(self, kind: Kind, metadata: ObjectMeta) -> None:
        """Is called when an object leaves the cache."""


async def get_if_exists(client: Client, kind: Kind, key: Key) -> bytes | None:
    """Gets an object, or returns None. Only a 404 says that there is none, or a 400 for an impossible name."""
    try:
        return await client.get(kind, *key)
    except ApiError as error:
        if error.code not in (400, 404):
            raise
        return None


def with_crd_advice(kind: Kind, error: ApiError) -> ApiError:
    """Returns the error of a list, with a 404 reworded to say how to install the missing CRD."""
    if error.code != 404:
        return error
    advice = f"the cluster has no {kind.kind} CRD; install it with `rollwise install --crds | kubectl apply -f -`"
    return ApiError(error.code, error.reason, advice)


class Caches:
    """The informers of one process.

    They run on a standby too, so that it can act as soon as it leads. Only a leader sets a listener.
    """

    def __init__(self, client: Client, tasks: asyncio.TaskGroup, namespace: str, instance_id: str) -> None:
        self.listener: Listener | None = None
        self._client, self._tasks, self._namespace, self._instance_id = client, tasks, namespace, instance_id
        self._of_kind: dict[Kind, Informer[Any]] = {}
        self._workloads: dict[Kind, Informer[Workload]] = {}
        self._running: list[Informer[Any]] = []
        self.restores = 0
        """How often the API server's versions have been found to have gone back."""
        self.rollouts: Informer[Rollout] = self._new_informer(kinds.ROLLOUT)
        self.runs: Informer[AnalysisRun] = self._new_informer(kinds.ANALYSIS_RUN)
        self.experiments: Informer[Experiment] = self._new_informer(kinds.EXPERIMENT)
        self.templates: Informer[AnalysisTemplate] = self._new_informer(kinds.ANALYSIS_TEMPLATE)
        self.cluster_templates: Informer[AnalysisTemplate] = self._new_informer(kinds.CLUSTER_ANALYSIS_TEMPLATE)
        self.replica_sets: Informer[ReplicaSet] = self._new_informer(kinds.REPLICA_SET)
        self.services: Informer[Service] = self._new_informer(kinds.SERVICE)
        self.deleted_replica_sets = DeletedReplicaSets(self.rollouts)

    async def start(self, *, analysis_only: bool) -> None:
        """Starts the informers, and returns once they have listed and are watching.

        Raises KubeError if a kind that all work needs cannot be watched. The others only get a warning.
        """
        required = [kinds.ANALYSIS_RUN] if analysis_only else [kinds.ROLLOUT, kinds.REPLICA_SET, kinds.SERVICE]
        # A namespaced controller may have no permission for cluster templates, so they wait for the first use of one.
        others = [kind for kind in self._of_kind if kind not in required and (kind.namespaced or not self._namespace)]
        informers = {
            kind: self.ensure_started(self._of_kind[kind]) for kind in required + ([] if analysis_only else others)
        }
        for kind, informer in informers.items():
            try:
                await informer.wait_for_watch()
            except ApiError as error:
                if kind in required:
                    raise with_crd_advice(kind, error) from None
                log.warning("Whatever needs %s has to wait: %s", kind.plural, with_crd_advice(kind, error))

    def ensure_started(self, informer: Informer[Any]) -> Informer[Any]:
        """Runs the informer for the life of the process, unless it runs already, and returns it."""
        if informer not in self._running:
            self._running.append(informer)
            self._tasks.create_task(informer.run())
        return informer

    def add(self, kind: Kind, informer: Informer[Any]) -> None:
        """Starts a further informer, and has it take in the responses to our writes."""
        self._of_kind[kind] = self.ensure_started(informer)

    def workloads(self, kind: Kind) -> Informer[Workload]:
        """Returns the informer for a kind that `workloadRef` can name, and starts it at its first use."""
        if kind is kinds.STATEFUL_SET:
            self.on_demand(kinds.CONTROLLER_REVISION)
            return self.on_demand(kind)
        if kind not in self._workloads:

            def changed(old: Workload | None, new: Workload | None) -> None:
                if (workload := new or old) and _relevant_fields(old) != _relevant_fields(new):
                    self._enqueue_all(handlers.referrers(self, kind, workload.metadata))

            informer = Informer(
                self._client,
                kind,
                decode_workload,
                namespace=self._namespace,
                on_change=changed,
                on_restore=self._on_restore,
                on_unreadable=partial(self._on_unreadable, kind),
            )
            self._workloads[kind] = self.ensure_started(informer)
            self._of_kind.setdefault(kind, informer)
        return self._workloads[kind]

    def on_demand(self, kind: Kind) -> Informer[Any]:
        """Returns the informer for a kind that few clusters need, and starts it at its first use."""
        return self._of_kind[kind] if kind in self._of_kind else self.ensure_started(self._new_informer(kind))

    def revisions_of(self, workload: Workload | None) -> list[ControllerRevision]:
        """Lists the ControllerRevisions of a workload that is a StatefulSet."""
        if not isinstance(workload, StatefulSet):
            return []
        named = self.on_demand(kinds.CONTROLLER_REVISION).indexed("set", key_of(workload.metadata))
        return [revision for revision in named if workload.has_revision(revision.metadata)]

    def claimed_stateful_sets(self, rollout: Key | None = None) -> list[StatefulSet]:
        """Lists the StatefulSets that one Rollout has claimed, or that any has. It starts no watch."""
        if (informer := self._of_kind.get(kinds.STATEFUL_SET)) is None:
            return []
        return (
            informer.indexed("manager", rollout) if rollout else [each for each in informer.values() if each.managed_by]
        )

    def workload_of(self, rollout: Rollout) -> Workload | None:
        """Returns the cached object that the Rollout's `workloadRef` names, if any."""
        ref = workload_reference(rollout)
        return self.workloads(ref.kind).get(ref.namespace, ref.name) if ref else None

    def with_template(self, rollout: Rollout) -> Rollout:
        """Returns the Rollout with the template and selector of its `workloadRef`."""
        return with_effective_template(rollout, self.workload_of(rollout))

    def enqueue(self, kind: Kind, key: Key) -> None:
        """Has an object reconciled. On a standby it does nothing."""
        if self.listener:
            self.listener.enqueue(kind, key)

    def get(self, kind: Kind, key: Key) -> Any:
        """Returns the cached object, or None."""
        return self._of_kind[kind].get(*key)

    def unreadable(self) -> list[tuple[Kind, Identity, str]]:
        """Lists the objects that cannot be decoded, and why."""
        return [(kind, *entry) for kind, informer in self._of_kind.items() for entry in informer.unreadable.values()]

    async def wait_for_relists(self) -> bool:
        """After a restore of etcd, waits until no cache shows what was lost. Returns whether it had to wait."""
        if not self.restores:
            return False
        outdated = [informer for informer in self._of_kind.values() if informer.is_outdated and not informer.forbidden]
        for informer in outdated:
            await informer.wait_for_relist()
        return bool(outdated)

    def has_predecessor(self, rollout: Rollout) -> bool:
        """Returns whether it has no stable revision, while an earlier Rollout of its name still owns ReplicaSets."""
        if rollout.status.stable_rs:
            return False
        earlier = self.replica_sets.indexed("owner name", key_of(rollout.metadata))
        return any((owner := rs.metadata.controller) and owner.uid != rollout.metadata.uid for rs in earlier)

    def replica_sets_for(self, rollout: Rollout) -> list[ReplicaSet]:
        """Lists the Rollout's ReplicaSets, and the ownerless ones that it may adopt or that hold one of its names.

        Pass a Rollout that has its selector, as from `with_template`.
        """
        owned = self.replica_sets.indexed("owner", (rollout.metadata.namespace, rollout.metadata.uid))
        return owned + handlers.orphans_for(self.replica_sets, rollout)

    def remember(self, kind: Kind, response: bytes, by: ObjectRef | None = None) -> ObjectMeta:
        """Caches the response to our own request, so that no later plan sees an older state. Returns its metadata.

        The watch's event for this version is dropped, so the affected objects are queued here, except for `by`, whose
        reconcile made the request.
        """
        informer = self._of_kind[kind]
        obj = informer.decode(msgspec.Raw(response))
        metadata: ObjectMeta = obj.metadata
        old = informer.get(*key_of(metadata))
        if not self._is_watched(kind, metadata):
            self.forget(kind, metadata)
        elif informer.remember(obj):
            self._note_deletions(kind, old, obj)
            self._enqueue_affected(kind, old, obj, by)
        return metadata

    async def read(self, client: Client, kind: Kind, key: Key, by: ObjectRef | None = None) -> ObjectMeta | None:
        """Gets an object from the API server, updates the cache, and returns its metadata, or None if it is gone."""
        cached = self.get(kind, key)
        if (response := await get_if_exists(client, kind, key)) is None:
            if cached:
                self.forget(kind, cached.metadata)
            return None
        live = self.remember(kind, response, by)
        if cached and is_newer(cached.metadata.resource_version, live.resource_version):
            self._on_restore()
        return live

    def forbidden(self, kind: Kind) -> ApiError | None:
        """Returns the 403 that keeps the kind's cache from being current, if there is one."""
        return self._of_kind[kind].forbidden if kind in self._of_kind else None

    def contains(self, kind: Kind, metadata: ObjectMeta) -> bool:
        """Returns whether an object of this namespace and name is cached."""
        return self._of_kind[kind].get(*key_of(metadata)) is not None

    def forget(self, kind: Kind, seen: ObjectMeta) -> None:
        """Drops an object that we have deleted or found gone, unless another has taken its name."""
        informer = self._of_kind[kind]
        if (obj := informer.get(*key_of(seen))) and obj.metadata.uid == seen.uid:
            informer.forget(obj)
            self._on_change(kind, obj, None)

    def _new_informer(self, kind: Kind) -> Informer[Any]:
        instance = f"{names.INSTANCE_LABEL}={self._instance_id}" if self._instance_id else f"!{names.INSTANCE_LABEL}"
        labels = _SELECTORS.get(kind, instance)
        informer = self._of_kind[kind] = Informer(
            self._client,
            kind,
            _DECODERS[kind],
            namespace=self._namespace,
            labels=labels,
            on_change=partial(self._on_change, kind),
            indexes=handlers.INDEXES.get(kind),
            on_restore=self._on_restore,
            on_unreadable=partial(self._on_unreadable, kind),
        )
        return informer

    def _is_watched(self, kind: Kind, metadata: ObjectMeta) -> bool:
        """Returns whether the object matches the label selector of its kind's informer."""
        if kind.api_version == kinds.ROLLOUT.api_version:
            return metadata.labels.get(names.INSTANCE_LABEL) == (self._instance_id or None)
        return kind is not kinds.REPLICA_SET or names.HASH_LABEL in metadata.labels

    def _on_restore(self) -> None:
        """Has all informers list again, since one has found that resourceVersions have gone back."""
        log.warning("The API server's resourceVersions have gone back, as after a restore of etcd; listing all again")
        self.restores += 1
        for informer in self._running:
            if informer.is_synced:
                informer.relist()

    def _on_unreadable(self, kind: Kind, identity: Identity, why: str) -> None:
        if self.listener:
            self.listener.unreadable(kind, identity, why)

    def _note_deletions(self, kind: Kind, old: Any, new: Any) -> None:
        if kind is kinds.REPLICA_SET:
            self.deleted_replica_sets.replica_set_changed(old, new)
        elif kind is kinds.ROLLOUT:
            self.deleted_replica_sets.rollout_changed(old, new)

    def _on_change(self, kind: Kind, old: Any, new: Any) -> None:
        """Handles an informer's change: starts the watch that it calls for, and queues the objects that it affects."""
        self._note_deletions(kind, old, new)
        if isinstance(new, Rollout) and new.spec.workload_ref and (wanted := workload_kind(new.spec.workload_ref)):
            self.workloads(wanted)
        if not self.listener or handlers.is_irrelevant_change(old, new):
            return
        if owner := handlers.owner_that_can_wait(self, old, new):
            self.listener.enqueue_soon(owner)
            return
        if isinstance(old, Rollout) and isinstance(new, Rollout) and priority.is_command(old, new):
            self.listener.enqueue(kind, key_of(new.metadata), Priority.URGENT)
        if not old or not new or old.metadata.uid != new.metadata.uid:
            if old:
                self.listener.removed(kind, old.metadata)
            if isinstance(new, Rollout):
                self.listener.rollout_added(new)
        self._enqueue_affected(kind, old, new)

    def _enqueue_affected(self, kind: Kind, old: Any, new: Any, except_for: ObjectRef | None = None) -> None:
        if handlers.has_only_measured(old, new):
            affected: Iterable[ObjectRef] = [(kind, key_of(new.metadata))]
            if self.listener:
                self.listener.measured(new.metadata)
        else:
            affected = handlers.affected_by_change(self, kind, old, new)
        self._enqueue_all(ref for ref in affected if ref != except_for)

    def _enqueue_all(self, refs: Iterable[ObjectRef]) -> None:
        for ref in dict.fromkeys(refs):
            self.enqueue(*ref)


def _relevant_fields(workload: Workload | None) -> object:
    """Returns what a Rollout depends on in its workload. A Deployment's status changes often, and is not in it."""
    token = workload and workload.metadata.annotations.get(RELEASE)
    return workload and (workload.metadata.uid, workload.metadata.generation, workload.template, token)


class DeletedReplicaSets:
    """Keeps the last state of a Rollout's stable ReplicaSet once that is deleted, so that it can be made again.

    A standby keeps them too. The current revision's is kept as well, since its promotion may not be cached yet.
    """

    def __init__(self, rollouts: Informer[Rollout]) -> None:
        self._rollouts = rollouts
        self._by_owner: dict[str, dict[str, ReplicaSet]] = {}
        """By the Rollout's UID and the pod hash."""

    def stable_of(self, rollout: Rollout) -> ReplicaSet | None:
        """Returns the Rollout's stable ReplicaSet as it last was, if this process has seen it deleted."""
        return self._by_owner.get(rollout.metadata.uid, {}).get(rollout.status.stable_rs)

    def replica_set_changed(self, old: ReplicaSet | None, new: ReplicaSet | None) -> None:
        """Keeps a ReplicaSet that has been deleted, and drops one that exists again."""
        rs = new or old
        if rs is None or (owner := rs.metadata.controller) is None:
            return
        if new:
            self._by_owner.get(owner.uid, {}).pop(rs.pod_hash, None)
        elif (rollout := self._rollouts.get(rs.metadata.namespace, owner.name)) and rollout.metadata.uid == owner.uid:
            self._by_owner.setdefault(owner.uid, {})[rs.pod_hash] = rs
            self.rollout_changed(rollout, rollout)

    def rollout_changed(self, old: Rollout | None, new: Rollout | None) -> None:
        """Drops the ReplicaSets that are no longer the Rollout's stable or current one."""
        if old is None or (deleted := self._by_owner.pop(old.metadata.uid, None)) is None:
            return
        if new and new.metadata.uid == old.metadata.uid:
            in_use = (new.status.stable_rs, new.status.current_pod_hash)
            if kept := {pod_hash: rs for pod_hash, rs in deleted.items() if pod_hash in in_use}:
                self._by_owner[new.metadata.uid] = kept
