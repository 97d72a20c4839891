"""Reads ReplicaSets: each as a `Revision`, and which of them has the Rollout's template."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from hashlib import sha256
from typing import Any

import msgspec

from rollwise.api import kinds
from rollwise.api.core import Pod, ReplicaSet, Workload
from rollwise.api.hashing import legacy_pod_template_hash, pod_template_hash, upstream_pod_template_hash
from rollwise.api.pod_template import has_other_images, same_upstream_fields
from rollwise.api.rollout import Rollout
from rollwise.api.stop_delay import as_authored
from rollwise.api.tracked_config import with_sources
from rollwise.plan.draft import Draft
from rollwise.plan.replica_set_editor import ReplicaSetEditor
from rollwise.plan.rollout.traffic import room
from rollwise.plan.rollout.workloads.marks import UNREADABLE_TEMPLATE, Marks
from rollwise.plan.rollout.workloads.replica_sets import affinity, ephemeral_metadata, newer_fields
from rollwise.plan.rollout.workloads.revision import NOT_YET_CREATED, PodFailure, Revision


def as_revision(rs: ReplicaSet, pods: Sequence[Pod] | None = None, *, is_missing: bool = False) -> Revision:
    """Returns what the planner knows of a ReplicaSet. `pods` are its own, or None if pods were not listed."""
    metadata, status = rs.metadata, rs.status
    living = [pod for pod in pods or () if not pod.metadata.deletion_timestamp]
    available = min(status.available_replicas, rs.spec.replicas)
    if pods is not None:  # A ReplicaSet's own count lags behind an eviction.
        available = min(available, sum(1 for pod in living if pod.ready_since))
    failures = [condition for condition in status.conditions if condition.type == "ReplicaFailure"]
    is_quota_full = any(room.is_full_quota(failure.message) for failure in failures)
    return Revision(
        kind=kinds.REPLICA_SET.kind,
        name=metadata.name,
        pod_hash=rs.pod_hash,
        number=rs.revision,
        created_at=metadata.creation_timestamp or NOT_YET_CREATED,
        is_stored=bool(metadata.uid),
        is_missing=is_missing,
        is_being_deleted=bool(metadata.deletion_timestamp),
        desired=rs.spec.replicas,
        current=status.replicas,
        ready=status.ready_replicas,
        reported_available=status.available_replicas,
        available=available,
        pods=tuple(pods or ()),
        failure=PodFailure(failures[0].status, failures[0].reason, failures[0].message) if failures else None,
        lacks_room=is_quota_full or any(map(room.is_kept_out_by_full_nodes, living)),
        labels=metadata.labels,
        selector=rs.spec.selector,
        marks=Marks(metadata.annotations),
    )


def pods_by_owner(pods: Iterable[Pod]) -> defaultdict[str, list[Pod]]:
    """Groups pods by the uid of their controller."""
    grouped = defaultdict(list)
    for pod in pods:
        if owner := pod.metadata.controller:
            grouped[owner.uid].append(pod)
    return grouped


def find_by_template(rollout: Rollout, replica_sets: Iterable[ReplicaSet], *, is_observed: bool) -> ReplicaSet | None:
    """Returns the ReplicaSet of the Rollout's template, by its hash label or else by its content.

    Hashes differ between releases of Argo Rollouts, and after a collision. Of several with equal templates, the one in
    use stays in use. An old ReplicaSet that is being deleted can get no pods, and so is passed over.
    """
    status = rollout.status
    in_use = (status.current_pod_hash, status.stable_rs)
    usable = [
        rs
        for rs in replica_sets
        if (not rs.metadata.deletion_timestamp or rs.pod_hash in in_use)
        and newer_fields.can_stand_for(rs, rollout, is_observed=is_observed)
    ]
    if not usable:
        return None
    by_hash = {rs.pod_hash: rs for rs in usable}
    hashers = (pod_template_hash, upstream_pod_template_hash, legacy_pod_template_hash)
    hashes = (hasher(rollout.spec.template, status.collision_count) for hasher in hashers)
    labelled = next((by_hash[pod_hash] for pod_hash in hashes if pod_hash in by_hash), None)
    if labelled and labelled.pod_hash in in_use:
        return labelled
    if (current := by_hash.get(status.current_pod_hash)) and _has_template(current, rollout):
        return current
    oldest_first = sorted(usable, key=lambda rs: (rs.metadata.creation_timestamp or NOT_YET_CREATED, rs.revision))
    return labelled or next((rs for rs in oldest_first if _has_template(rs, rollout)), None)


def find_unreadable(
    draft: Draft[Any], editor: ReplicaSetEditor, rollout: Rollout, *, is_observed: bool
) -> ReplicaSet | None:
    """Returns the ReplicaSet of a template that cannot be hashed, if Argo Rollouts ran what it could read of it.

    Only the status that it left says so, and only until the next change of `replicas`. So the ReplicaSet is marked.
    """
    digest, status = sha256(rollout.spec.template).hexdigest()[:16], rollout.status
    is_at_rest = status.current_pod_hash == status.stable_rs and is_observed
    for rs in editor.by_name.values():
        is_marked = rs.metadata.annotations.get(UNREADABLE_TEMPLATE) == digest
        if is_marked or (is_at_rest and rs.pod_hash == status.stable_rs):
            editor.edit(draft, rs, "the mark of its template", {UNREADABLE_TEMPLATE: digest})
            return rs
    return None


def hash_to_create(rollout: Rollout, replica_sets: Collection[ReplicaSet], *, is_observed: bool) -> str:
    """Returns the pod hash for a template that has no ReplicaSet.

    That is the stable revision's hash if that revision had this template and was deleted, whichever release hashed it.
    """
    status, template = rollout.status, rollout.spec.template
    if status.stable_rs and all(rs.pod_hash != status.stable_rs for rs in replica_sets):
        is_unchanged = status.current_pod_hash == status.stable_rs and is_observed
        if is_unchanged or legacy_pod_template_hash(template, status.collision_count) == status.stable_rs:
            return status.stable_rs
    return pod_template_hash(template, status.collision_count)


def is_observed(rollout: Rollout, workload: Workload | None) -> bool:
    """Tells whether the status was written for the present template. `workload` is that of `workloadRef`."""
    status = rollout.status
    generations = str(rollout.metadata.generation), str(workload.metadata.generation) if workload else ""
    observed = status.observed_generation, status.workload_observed_generation
    return observed == generations and status.condition("InvalidSpec") is None


def _has_template(rs: ReplicaSet, rollout: Rollout) -> bool:
    """Tells whether the ReplicaSet's template is the Rollout's, apart from what a controller adds to it."""
    if has_other_images(rs.spec.template, rollout.spec.template):
        return False
    template = ephemeral_metadata.strip(msgspec.json.decode(rs.spec.template), rs, rollout.spec)
    template = with_sources(affinity.with_anti_affinity(template, rollout, ""), rs, rollout.spec.template)
    return same_upstream_fields(rollout.spec.template, as_authored(template, rs, rollout.spec.template))
