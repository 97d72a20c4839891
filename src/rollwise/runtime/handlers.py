"""Maps a changed object to the objects that must be reconciled. It goes by indexes, and scans no namespace."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from functools import partial
from typing import Any, Protocol

from msgspec import structs

from rollwise.api import kinds, names
from rollwise.api.analysis import AnalysisRun
from rollwise.api.core import ReplicaSet, Service
from rollwise.api.experiment import Experiment
from rollwise.api.kinds import Kind
from rollwise.api.meta import ObjectMeta
from rollwise.api.release import MAX_MEMBERS, group_of, predecessors_of, token_of
from rollwise.api.rollout import Rollout
from rollwise.api.stateful_set import StatefulSet, set_name_of
from rollwise.kube.cache import Indexes
from rollwise.kube.informer import Informer
from rollwise.kube.resources import Key
from rollwise.plan.analysis.phases import RUNNING

ObjectRef = tuple[Kind, Key]
"""An object to reconcile."""

_RECONCILED = {kind.kind: kind for kind in (kinds.ROLLOUT, kinds.ANALYSIS_RUN, kinds.EXPERIMENT)}
_TEMPLATES = (kinds.ANALYSIS_TEMPLATE, kinds.CLUSTER_ANALYSIS_TEMPLATE)
# Templates nest, so a change to one concerns all that use any. They change rarely.
_ANY_TEMPLATE = "templates"


class IndexedCaches(Protocol):
    """The caches in which the affected objects are looked up."""

    rollouts: Informer[Rollout]
    experiments: Informer[Experiment]
    replica_sets: Informer[ReplicaSet]


def affected_by_change(caches: IndexedCaches, kind: Kind, old: Any, new: Any) -> Iterator[ObjectRef]:
    """Yields the objects to reconcile when `old` has become `new`. Either may be None."""
    for obj in filter(None, (old, new)):
        yield from _affected_by(caches, kind, obj)
    yield from _affected_peers(caches, old, new)


def has_only_measured(old: object, new: object) -> bool:
    """Returns whether a running AnalysisRun has new measurements and no verdict, which no plan of its owner reads."""
    if not (isinstance(old, AnalysisRun) and isinstance(new, AnalysisRun)) or new.status.phase != RUNNING:
        return False
    version = {"resource_version": old.metadata.resource_version, "generation": old.metadata.generation}
    before = old.metadata, old.spec, old.status.phase, old.status.message
    return before == (structs.replace(new.metadata, **version), new.spec, new.status.phase, new.status.message)


def _affected_by(caches: IndexedCaches, kind: Kind, obj: Any) -> Iterator[ObjectRef]:
    """Yields the objects to reconcile when `obj` changes: itself, its owner, and those that use or may adopt it."""
    metadata: ObjectMeta = obj.metadata
    namespace, owner = metadata.namespace, metadata.controller
    if kind.kind in _RECONCILED or (isinstance(obj, Service | StatefulSet) and obj.managed_by):
        yield kind, (namespace, metadata.name)
    if owner and owner.kind in _RECONCILED:
        yield _RECONCILED[owner.kind], (namespace, owner.name)
    if kind is kinds.ROLLOUT:
        yield from _refs(kinds.EXPERIMENT, caches.experiments.indexed("owner", (namespace, metadata.uid)))
    elif kind in (kinds.SERVICE, kinds.DEPLOYMENT, kinds.STATEFUL_SET):
        yield from referrers(caches, kind, metadata)
    elif kind is kinds.CONTROLLER_REVISION:
        yield from referrers(caches, kinds.STATEFUL_SET, structs.replace(metadata, name=set_name_of(metadata)))
    elif kind in _TEMPLATES:
        yield from _refs(kinds.ROLLOUT, caches.rollouts.indexed("references", (_ANY_TEMPLATE, namespace)))
        yield from _refs(kinds.EXPERIMENT, caches.experiments.indexed("references", (_ANY_TEMPLATE, namespace)))
    elif isinstance(obj, ReplicaSet) and not owner:
        values = _label_values(namespace, metadata.labels)
        candidates = (rollout for value in values for rollout in caches.rollouts.indexed("selector", value))
        adopters = [rollout for rollout in candidates if _may_select(rollout, metadata.labels)]
        yield from _refs(kinds.ROLLOUT, adopters)


def peers_of(rollouts: Informer[Rollout], rollout: Rollout) -> list[Rollout]:
    """Lists the other members of the Rollout's group, but no more than it takes to see that there are too many."""
    if not (group := group_of(rollout)):
        return []
    members = rollouts.indexed("group", (rollout.metadata.namespace, group))
    return [member for member in members if member.metadata.name != rollout.metadata.name][:MAX_MEMBERS]


def _affected_peers(caches: IndexedCaches, old: object, new: object) -> Iterator[ObjectRef]:
    """Yields the other members of a Rollout's group, before and after a change, if they read what has changed."""
    members = [rollout for rollout in (old, new) if isinstance(rollout, Rollout) and group_of(rollout)]
    if len(members) < 2 or _as_peers_see(members[0]) != _as_peers_see(members[1]):
        for member in members:
            yield from _refs(kinds.ROLLOUT, peers_of(caches.rollouts, member))


def _as_peers_see(rollout: Rollout) -> object:
    from rollwise.plan.rollout.groups import MemberStatus

    return [*_by_group(rollout)], MemberStatus.of(rollout), token_of(rollout, None), predecessors_of(rollout)


def is_irrelevant_change(old: object, new: object) -> bool:
    """Returns whether only the `observedGeneration` of a Rollout's ReplicaSet has changed.

    Kubernetes acknowledges each scaling in this way before any pod comes or goes. That matters only to a ReplicaSet
    that is scaled to zero, and to one that has failed to create pods once more, so the others save a reconcile.
    """
    if (
        not (isinstance(old, ReplicaSet) and isinstance(new, ReplicaSet))
        or not new.spec.replicas
        or new.status.conditions
    ):
        return False
    owner = new.metadata.controller
    status = structs.replace(new.status, observed_generation=old.status.observed_generation)
    is_same = status == old.status and _differs_only_in_status(old, new)
    return is_same and owner is not None and owner.kind == kinds.ROLLOUT.kind


def owner_that_can_wait(caches: IndexedCaches, old: object, new: object) -> Key | None:
    """Returns the Rollout of a changed ReplicaSet, if another change is about to follow and one plan can take in both.

    That is so while Kubernetes has pods of the Rollout to create or delete, and when pods have only been created.
    Nothing waits in an abort, and nor does a pod that stable gains, since traffic may be waiting to return to it.
    """
    if not (isinstance(old, ReplicaSet) and isinstance(new, ReplicaSet) and _follows_its_size(old, new)):
        return None
    namespace, owner = new.metadata.namespace, new.metadata.controller
    rollout = caches.rollouts.get(namespace, owner.name) if owner else None
    if not (owner and rollout and rollout.metadata.uid == owner.uid) or rollout.status.abort:
        return None
    has_gained = new.status.available_replicas > old.status.available_replicas
    if has_gained and new.pod_hash == rollout.status.stable_rs:
        return None
    has_only_created = new.status.replicas > old.status.replicas and not has_gained
    owned = caches.replica_sets.indexed("owner", (namespace, owner.uid))
    return (namespace, owner.name) if has_only_created or any(map(_is_being_resized, owned)) else None


def _follows_its_size(old: ReplicaSet, new: ReplicaSet) -> bool:
    """Returns whether only its status has changed, and that shows no failure and no loss of a pod that was to stay."""
    before, after, size = old.status, new.status, new.spec.replicas
    return (
        _differs_only_in_status(old, new)
        and not after.conditions
        and after.replicas >= min(before.replicas, size)
        and after.ready_replicas >= min(before.ready_replicas, size)
        and after.available_replicas >= min(before.available_replicas, size)
    )


def _differs_only_in_status(old: ReplicaSet, new: ReplicaSet) -> bool:
    metadata = structs.replace(new.metadata, resource_version=old.metadata.resource_version)
    return (metadata, new.spec) == (old.metadata, old.spec)


def _is_being_resized(rs: ReplicaSet) -> bool:
    return rs.status.replicas != rs.spec.replicas and not rs.status.conditions


def orphans_for(replica_sets: Informer[ReplicaSet], rollout: Rollout) -> list[ReplicaSet]:
    """Lists the ownerless ReplicaSets that have the rarest label of the Rollout's selector, or one of its names."""
    namespace, selector = rollout.metadata.namespace, rollout.spec.selector
    values: list[Hashable] = [(namespace, rollout.metadata.name)]
    if selector is not None:
        values.append(min(_label_values(namespace, selector.match_labels), key=partial(replica_sets.count, "orphans")))
    return [*{rs.metadata.name: rs for value in values for rs in replica_sets.indexed("orphans", value)}.values()]


def has_service(services: Informer[Service], namespace: str, labels: Collection[tuple[str, str]]) -> bool:
    """Tells whether a Service selects pods with these labels, or would if they had the hash that it is pinned to."""
    candidates = (service for label in labels for service in services.indexed("selector", (namespace, *label)))
    return any(all(label in labels for label in _unpinned_selector(service)) for service in candidates)


def referrers(caches: IndexedCaches, kind: Kind, metadata: ObjectMeta) -> Iterator[ObjectRef]:
    """Yields the Rollouts whose spec names this Service or workload."""
    return _refs(kinds.ROLLOUT, caches.rollouts.indexed("references", (kind.kind, metadata.namespace, metadata.name)))


def _refs(kind: Kind, objects: list[Any]) -> Iterator[ObjectRef]:
    return ((kind, (obj.metadata.namespace, obj.metadata.name)) for obj in objects)


def _may_select(rollout: Rollout, labels: Mapping[str, str]) -> bool:
    """Returns whether its selector matches. One without a selector takes that of its workload, and so may match."""
    return not rollout.spec.selector or rollout.spec.selector.matches(labels)


def _label_values(namespace: str, labels: Mapping[str, str]) -> list[Hashable]:
    """Returns the index values of a set of labels: one for the namespace, and one for each label.

    An object that a selector matches has all of the selector's values, so any one of them finds it.
    """
    return [namespace, *((namespace, *label) for label in labels.items())]


def _by_selector(rollout: Rollout) -> Iterator[Hashable]:
    """Indexes a Rollout under one label of its selector, or under its namespace if that has none."""
    selector = rollout.spec.selector
    yield _label_values(rollout.metadata.namespace, selector.match_labels if selector else {})[-1]


def _by_group(rollout: Rollout) -> Iterator[Hashable]:
    if (group := group_of(rollout)) and not rollout.metadata.deletion_timestamp:
        yield rollout.metadata.namespace, group


def _by_orphan_labels(rs: ReplicaSet) -> Iterator[Hashable]:
    """Indexes an ownerless ReplicaSet under each label, and under its name without the hash."""
    metadata = rs.metadata
    if not metadata.controller:
        yield from _label_values(metadata.namespace, metadata.labels)
        yield metadata.namespace, metadata.name.rpartition("-")[0]


def _by_owner_name(rs: ReplicaSet) -> Iterator[Hashable]:
    if (owner := rs.metadata.controller) and owner.kind == kinds.ROLLOUT.kind:
        yield rs.metadata.namespace, owner.name


def _rollout_references(rollout: Rollout) -> Iterator[Hashable]:
    namespace = rollout.metadata.namespace
    for name in rollout.spec.service_names:
        yield kinds.SERVICE.kind, namespace, name
    if reference := rollout.spec.workload_ref:
        yield reference.kind, namespace, reference.name
    if rollout.spec.template_refs:
        yield from ((_ANY_TEMPLATE, namespace), (_ANY_TEMPLATE, ""))


def _experiment_references(experiment: Experiment) -> Iterator[Hashable]:
    if experiment.spec.analyses:
        yield from ((_ANY_TEMPLATE, experiment.metadata.namespace), (_ANY_TEMPLATE, ""))


def _by_owner(obj: Any) -> Iterator[Hashable]:
    if owner := obj.metadata.controller:
        yield obj.metadata.namespace, owner.uid


def _by_managing_rollout(obj: Service | StatefulSet) -> Iterator[Hashable]:
    if obj.managed_by:
        yield obj.metadata.namespace, obj.managed_by


def _by_stateful_set(revision: Any) -> Iterator[Hashable]:
    yield revision.metadata.namespace, set_name_of(revision.metadata)


def _unpinned_selector(service: Service) -> list[tuple[str, str]]:
    return [label for label in service.spec.selector.items() if label[0] != names.HASH_LABEL]


def _service_selector(service: Service) -> Iterator[Hashable]:
    """Indexes a Service under one label of its selector. That is enough, since a pod that it selects has them all."""
    for label in _unpinned_selector(service)[-1:]:
        yield service.metadata.namespace, *label


INDEXES: dict[Kind, Indexes[Any]] = {
    kinds.ROLLOUT: {"references": _rollout_references, "selector": _by_selector, "group": _by_group},
    kinds.EXPERIMENT: {"owner": _by_owner, "references": _experiment_references},
    kinds.ANALYSIS_RUN: {"owner": _by_owner},
    kinds.REPLICA_SET: {"owner": _by_owner, "owner name": _by_owner_name, "orphans": _by_orphan_labels},
    kinds.SERVICE: {"owner": _by_owner, "manager": _by_managing_rollout, "selector": _service_selector},
    kinds.STATEFUL_SET: {"manager": _by_managing_rollout},
    kinds.CONTROLLER_REVISION: {"set": _by_stateful_set},
}
"""The indexes of each kind's informer, by name."""
