"""`ReplicaSetDriver`: the `WorkloadDriver` that gives each revision a ReplicaSet of its own.

`workloads/driver.py` says what each method promises. The work is done by the modules beside this one.
"""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

import msgspec

from rollwise.api import kinds
from rollwise.api.core import Pod, ReplicaSet
from rollwise.api.hashing import TemplateError, pod_template_hash
from rollwise.api.rollout import Rollout
from rollwise.api.stop_delay import without_stop_delay
from rollwise.api.tracked_config import asks_for_config
from rollwise.plan import stop_delay
from rollwise.plan.draft import Draft
from rollwise.plan.replica_set_editor import ReplicaSetEditor, replica_set_key
from rollwise.plan.rollout.snapshot import Snapshot
from rollwise.plan.rollout.state import RolloutState
from rollwise.plan.rollout.target import Target
from rollwise.plan.rollout.workloads import workload_ref
from rollwise.plan.rollout.workloads.driver import MarksForSize, PodSource, TemplateMatch
from rollwise.plan.rollout.workloads.replica_sets import (
    creation,
    ephemeral_metadata,
    finding,
    ownership,
    restart,
    surge,
)
from rollwise.plan.rollout.workloads.revision import Revision, oldest_first
from rollwise.plan.wait import Wait
from rollwise.plan.writes import Action, AnnotationChanges, Refusal, RequestKey, Verb, Write

if TYPE_CHECKING:
    from rollwise.plan.rollout.workloads.replica_sets.config_copies import ConfigMatch


class ReplicaSetDriver:
    """One Rollout's ReplicaSets during one plan."""

    def __init__(self, snapshot: Snapshot, rollout: Rollout, now: datetime) -> None:
        """`rollout` has the template and selector of its `workloadRef` filled in."""
        self._snapshot, self._now = snapshot, now
        self._config: ConfigMatch | None = None
        self._found = ownership.replica_sets_of(snapshot, rollout)
        self._editor = ReplicaSetEditor(self._found)
        self._pods_by_owner = finding.pods_by_owner(snapshot.pods or ())
        self._converted: dict[str, tuple[ReplicaSet, Revision]] = {}
        """Each ReplicaSet with its revision, which is made again only once the ReplicaSet has been edited."""

    # Reading.

    def revisions(self) -> Mapping[str, Revision]:
        return {name: self._revision_of(name, rs) for name, rs in self._editor.by_name.items()}

    def replicas(self, rollout: Rollout) -> int:
        """Returns `spec.replicas` or else what is running, so that dropping the field for an HPA removes no pod."""
        if rollout.spec.replicas is not None and rollout.spec.replicas >= 0:
            return rollout.spec.replicas
        deleted = [finding.as_revision(rs) for rs in filter(None, [self._snapshot.deleted_stable])]
        running = surge.running_size(rollout, [*deleted, *self.revisions().values()])
        return workload_ref.first_size(rollout.spec, self._snapshot.workload) if running is None else running

    def needs_pods(self, rollout: Rollout) -> bool:
        return ephemeral_metadata.is_in_use(rollout.spec, self._editor.by_name.values())

    def is_first_deploy(self, rollout: Rollout) -> bool:
        """It is if the only revision has just been created, by a plan that did not get as far as the status."""
        only, *others = self.revisions().values()
        if not (others or only.reported_available or (only.standing and only.standing.replaces)):
            with suppress(TemplateError):
                return only.pod_hash == pod_template_hash(rollout.spec.template, rollout.status.collision_count)
        return False

    def serving_hash(self) -> str:
        return ""

    def stable_hash(self, state: RolloutState) -> str:
        return ""

    def waits(self, state: RolloutState) -> list[Wait]:
        return []

    def pod_source(self, revision: Revision) -> PodSource:
        rs = self._editor.by_name[revision.name]
        template = without_stop_delay(msgspec.json.decode(rs.spec.template), rs)
        return PodSource(template, rs.spec.min_ready_seconds)

    def warnings(self) -> list[str]:
        return list(stop_delay.warnings(self._snapshot.rollout.metadata, self._found))

    # Before an update can be planned.

    def claim(self, draft: Draft[Any], rollout: Rollout) -> None:
        """Adopts and releases ReplicaSets, and writes a missing `spec.replicas`, which any autoscaler needs."""
        ownership.claim(draft, self._editor, rollout)
        if self._snapshot.rollout.spec.replicas is None and not draft.writes:
            key, body = RequestKey(Action.UPDATE, aspect="`replicas`"), {"spec": {"replicas": rollout.spec.replicas}}
            draft.add(Write(key, Verb.PATCH, kinds.ROLLOUT, rollout.metadata, body))

    def repair(self, draft: Draft[Any], rollout: Rollout) -> None:
        creation.restore_stable(draft, self._editor, rollout, self._snapshot.deleted_stable)
        stop_delay.find_cause_of_denial(draft, self._editor, self._editor.by_name.values())

    def find_template(self, draft: Draft[Any], rollout: Rollout, *, is_readable: bool) -> TemplateMatch | None:
        replica_sets, is_observed = self._editor.by_name, finding.is_observed(rollout, self._snapshot.workload)
        if is_readable and (self._snapshot.config or asks_for_config(rollout.metadata, rollout.spec.template)):
            from rollwise.plan.rollout.workloads.replica_sets.config_copies import match_config

            self._config = match_config(draft, self._snapshot, rollout, replica_sets.values(), self._now)
        outcome = self._config.outcome if self._config else None
        if self._config and self._config.is_decided:
            found, is_observed = self._config.replica_set, False
        elif is_readable:
            found = finding.find_by_template(rollout, replica_sets.values(), is_observed=is_observed)
        elif (found := finding.find_unreadable(draft, self._editor, rollout, is_observed=is_observed)) is None:
            return None
        if found:
            return TemplateMatch(found.pod_hash, self.revisions()[found.metadata.name], config=outcome)
        key = creation.creation_key(creation.name_to_create(rollout))
        refusal, last_refusal = draft.refusal_of(key), draft.last_refusal_of(key)
        return TemplateMatch(
            finding.hash_to_create(rollout, replica_sets.values(), is_observed=is_observed),
            error=refusal.invalid_field if refusal else "",
            is_name_taken=last_refusal is not None and last_refusal.name_taken,
            config=outcome,
        )

    def start_revision(
        self,
        draft: Draft[Any],
        rollout: Rollout,
        match: TemplateMatch,
        *,
        number: int,
        annotations: Mapping[str, str],
        now: datetime,
    ) -> str:
        copied = creation.copied_annotations(annotations)
        if match.revision:
            creation.sync_with_rollout(draft, self._editor, rollout, match.revision.name, number, copied)
            return match.revision.name
        manifest = creation.new_manifest(rollout, match.pod_hash, number, copied, now)
        if self._config and self._config.record:
            manifest = creation.with_copies(manifest, self._config.record)
        return creation.create(draft, self._editor, rollout, manifest, self._snapshot.has_service)

    def name_of(self, rollout: Rollout, pod_hash: str) -> str:
        found = next((name for name, rs in self._editor.by_name.items() if rs.pod_hash == pod_hash), None)
        return found or creation.add_placeholder(self._editor, rollout, pod_hash)

    def creation_refusal(self, draft: Draft[Any], revision: Revision) -> Refusal | None:
        return draft.refused.get(creation.creation_key(revision.name))

    # Pods.

    def divide_pods(self, state: RolloutState, weight: int) -> tuple[int, int]:
        may_surge = surge.limits_of(state.spec, state.replicas).surge > 0
        return surge.divide_pods(state.replicas, weight, surge=may_surge, inherited=state.new.is_inherited)

    def prepare_pods(self, draft: Draft[Any], state: RolloutState) -> None:
        if self._snapshot.pods is not None:
            ephemeral_metadata.sync_templates(draft, self._editor, state)

    def next_size(self, state: RolloutState, target: Target, revision: Revision) -> int:
        return surge.next_size(state, target, revision)

    def resize(self, draft: Draft[Any], revision: Revision, size: int, marks: AnnotationChanges) -> bool:
        rs = self._editor.by_name[revision.name]
        return self._editor.resize(draft, rs, size, marks, detail=f" (revision {revision.number})")

    def remove_surplus(self, draft: Draft[Any], state: RolloutState, target: Target, marks: MarksForSize) -> bool:
        if not (target.is_rolling and state.is_updating):
            return False
        size = surge.new_size_within_surge(state)
        return size != state.new.desired and self.resize(draft, state.new, size, marks(state.new, size))

    def maintain(self, draft: Draft[Any], state: RolloutState) -> RolloutState:
        if self._snapshot.pods is not None:
            ephemeral_metadata.sync_pods(draft, self._editor.by_name, state)
            state = restart.restart_pods(draft, state)
        self._trim_history(draft, state.old, state.spec.revision_history_limit)
        return state

    # Marks.

    def mark(self, draft: Draft[Any], revision: Revision, aspect: str, changes: AnnotationChanges) -> None:
        self._editor.edit(draft, self._editor.by_name[revision.name], aspect, changes)

    def mark_key(self, revision: Revision, aspect: str) -> RequestKey:
        return replica_set_key(Action.UPDATE, revision.name, aspect)

    def _revision_of(self, name: str, rs: ReplicaSet) -> Revision:
        if name not in self._converted or self._converted[name][0] is not rs:
            pods: list[Pod] | None = None if self._snapshot.pods is None else self._pods_by_owner[rs.metadata.uid]
            self._converted[name] = rs, finding.as_revision(rs, pods, is_missing=name in self._editor.missing)
        return self._converted[name][1]

    def _trim_history(self, draft: Draft[Any], old: list[Revision], limit: int) -> None:
        """Deletes the oldest ReplicaSets beyond the limit, each once its last pod has stopped."""
        kept = oldest_first(revision for revision in old if not revision.is_being_deleted)
        for revision in kept[: max(0, len(kept) - limit)]:
            rs = self._editor.by_name[revision.name]
            if (
                not revision.desired
                and not revision.current
                and rs.status.observed_generation >= rs.metadata.generation
            ):
                key = replica_set_key(Action.DELETE, revision.name)
                draft.add(Write(key, Verb.DELETE, kinds.REPLICA_SET, rs.metadata, housekeeping=True))
