"""Finds the revision of a template that tracks config, and plans the copies that a new one needs.

A revision is then a template together with its sources' content. The first of these that applies decides:

1. An undo names a kept revision, and nothing has changed since. That is the one.
2. The current revision has the template and the content. A source that is missing or unreadable changes nothing.
3. Something has changed within the last five seconds. It waits.
4. A kept revision has the template and the content. That one returns.
5. A source is missing or unreadable. It waits.
6. A new revision is made, with a plan for each part: the copies, then a `collisionCount` that gives the template a pod
   hash of its own, and then the ReplicaSet. So the process may die after any write, and Argo Rollouts, which goes by
   the hash, would take up no revision that lacks its copies.
"""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from msgspec import structs

from rollwise.api import kinds
from rollwise.api.core import ReplicaSet
from rollwise.api.hashing import pod_template_hash
from rollwise.api.meta import ObjectMeta
from rollwise.api.names import CONFIG_DIFFERS, CONFIG_SETTLING, CONFIG_UNREAD, CONFIG_UNUSABLE, fit_label_value
from rollwise.api.release import group_of, recorded_release, token_of
from rollwise.api.rollout import Rollout
from rollwise.api.tracked_config import (
    CONFIG_OF,
    CONFIG_UNDO,
    ConfigRef,
    ConfigUndo,
    CopyRecord,
    config_read_by,
    is_absent,
    mentions,
    recorded_copies,
    requested_undo,
    source_name,
    tracking_of,
)
from rollwise.plan.draft import Draft
from rollwise.plan.rollout.snapshot import Snapshot
from rollwise.plan.rollout.tracked_config import (
    QUIET,
    READ_CONFIG,
    ConfigOutcome,
    ConfigState,
    reported_outcome,
)
from rollwise.plan.rollout.workloads.owner import owner_reference
from rollwise.plan.rollout.workloads.replica_sets import creation, finding
from rollwise.plan.writes import Action, Event, RequestKey, Verb, Write

_MOST_NAMED = 3


class ConfigMatch(NamedTuple):
    """What becomes of a template that has the setting."""

    outcome: ConfigOutcome
    replica_set: ReplicaSet | None = None
    record: CopyRecord | None = None
    """For a revision that is ready to be created, the copies that it is to name."""

    @property
    def is_decided(self) -> bool:
        """False if no source is left to track, so that the template alone says which revision it has."""
        return bool(self.replica_set or self.record or self.outcome.wait)


def match_config(
    draft: Draft[Any], snapshot: Snapshot, rollout: Rollout, replica_sets: Iterable[ReplicaSet], now: datetime
) -> ConfigMatch:
    """Matches the template and its sources with a revision, and plans the writes of copies."""
    matcher = _Matcher(draft, snapshot, rollout, replica_sets, now)
    return matcher.match() if snapshot.config else matcher.match_as_reported()


class _Kept(NamedTuple):
    """A ReplicaSet that names copies."""

    rs: ReplicaSet
    copies: Mapping[ConfigRef, str]
    collision_count: int | None


class _Matcher:
    """One Rollout's sources, copies and revisions during one plan."""

    def __init__(
        self, draft: Draft[Any], snapshot: Snapshot, rollout: Rollout, replica_sets: Iterable[ReplicaSet], now: datetime
    ) -> None:
        self._draft, self._snapshot, self._rollout, self._status = draft, snapshot, rollout, rollout.status
        self._config = config = snapshot.config or ConfigState(now)
        self._quiet_at = config.changed_at + QUIET if now < config.changed_at + QUIET else None
        tracking = tracking_of(rollout.spec.template)
        self._optional = tracking.optional
        self._named_copies = [ref for ref in tracking.sources if self._is_copy(ref)]
        self._sources = [ref for ref in tracking.sources if ref not in self._named_copies]
        self._in_use = (self._status.current_pod_hash, self._status.stable_rs)
        ordered = sorted(replica_sets, key=self._preference)
        self._hashes = {rs.pod_hash for rs in ordered}
        self._kept = [kept for rs in ordered if (kept := self._as_kept(rs))]
        self._current = next((kept for kept in self._kept if kept.rs.pod_hash == self._status.current_pod_hash), None)

    def match(self) -> ConfigMatch:
        """Applies the rules at the top of this module, and looks after the copies that exist."""
        for key in READ_CONFIG.values():
            self._draft.report_refusal(key)
        self._restore_copies()
        self._adopt_and_delete_copies()
        if undone := self._undone_revision():
            return self._running(undone)
        if not self._sources:
            return ConfigMatch(self._with_notes(self._status.collision_count, ()))
        kept = next((kept for kept in self._kept if self._has_content(kept) and self._has_template(kept)), None)
        if kept is None:
            return self._new_revision()
        is_news = kept is not self._current or self._has_new_token()
        return self._settling() if is_news and self._quiet_at else self._running(kept)

    def match_as_reported(self) -> ConfigMatch:
        """Goes by the status, for `explain`, whose user need not be allowed to read the sources."""
        outcome = reported_outcome(self._status)
        if outcome.wait or not self._sources:
            return ConfigMatch(outcome)
        if self._current and self._has_template(self._current):
            return ConfigMatch(outcome, self._current.rs)
        names_only_copies = all(map(self._is_recorded_copy, self._sources))
        return ConfigMatch(outcome) if names_only_copies else self._settling()

    def _has_new_token(self) -> bool:
        """Tells whether a group's release has just reached this member. Its config may be a moment behind the token."""
        token, release = token_of(self._rollout, self._snapshot.workload), recorded_release(self._status)
        return bool(group_of(self._rollout) and token) and (release is None or release.token != token)

    # Sources.

    def _is_copy(self, ref: ConfigRef) -> bool:
        """Tells whether something that the template names is a copy, and so must not be copied again."""
        state = self._config.sources.get(ref)
        return state is not None and (state.is_copy or (not state.new_copy and is_absent(ref.name)))

    def _is_recorded_copy(self, ref: ConfigRef) -> bool:
        return any(ref.name in kept.copies.values() for kept in self._kept)

    def _is_usable(self, source: ConfigRef) -> bool:
        """Tells whether the source has content that a revision can get. An optional one's absence counts as that."""
        state = self._config.sources.get(source)
        return state is not None and not state.objection and (bool(state.new_copy) or source in self._optional)

    def _differing(self, copies: Mapping[ConfigRef, str]) -> list[ConfigRef]:
        """Lists the usable sources whose content is not that of their copy among `copies`."""
        usable = filter(self._is_usable, self._sources)
        return [source for source in usable if copies.get(source) not in self._config.sources[source].equal_copies]

    def _present_copies(self) -> dict[ConfigRef, str]:
        """Returns a copy of what each source holds now, where one exists. The current revision's comes first."""
        present, in_use = {}, self._current.copies if self._current else {}
        for source in self._sources:
            state = self._config.sources.get(source)
            existing = sorted(name for name in state.equal_copies if self._exists(source, name)) if state else []
            if existing:
                present[source] = in_use[source] if in_use.get(source) in existing else existing[0]
        return present

    def _exists(self, source: ConfigRef, copy: str) -> bool:
        return is_absent(copy) or source.named(copy) in self._config.copies

    # Revisions that are kept.

    def _preference(self, rs: ReplicaSet) -> tuple[bool, bool, int]:
        """Returns a sort key: the current revision, then the stable one, then the others from the newest."""
        return rs.pod_hash != self._in_use[0], rs.pod_hash != self._in_use[1], -rs.revision

    def _as_kept(self, rs: ReplicaSet) -> _Kept | None:
        """Reads a ReplicaSet's record.

        If a webhook has stripped that, the template of the ReplicaSet that was last created still tells. It would
        otherwise count as untracked, and another be created for ever.
        """
        if record := recorded_copies(rs):
            return _Kept(rs, record.by_source, record.collision_count)
        count = self._status.collision_count
        if not self._sources or rs.pod_hash != self._hash(count):
            return None
        read = config_read_by(msgspec.json.decode(rs.spec.template))
        added = {ref.named(source_name(ref.name)): ref.name for ref in sorted(read - {*self._sources})}
        copies = {source: added[source] for source in self._sources if source in added and source not in read}
        return _Kept(rs, copies, count) if copies else None

    def _hash(self, collision_count: int | None) -> str:
        return pod_template_hash(self._rollout.spec.template, collision_count)

    def _has_template(self, kept: _Kept) -> bool:
        status = structs.replace(self._status, collision_count=kept.collision_count)
        # A status that is written while a template waits here is no sign that the template has been taken up.
        return bool(
            finding.find_by_template(structs.replace(self._rollout, status=status), [kept.rs], is_observed=False)
        )

    def _has_content(self, kept: _Kept) -> bool:
        """Tells whether the revision has the sources' content. For one in use, unusable sources are skipped."""
        is_comparable = kept.rs.pod_hash in self._in_use or all(map(self._is_usable, self._sources))
        return is_comparable and not self._differing(kept.copies)

    def _running(self, kept: _Kept) -> ConfigMatch:
        """Returns the match with a kept revision, which says how that differs from the sources."""
        notes = [*self._objections()]
        if differing := self._differing(kept.copies):
            notes.append(
                f"{_listed(differing)} now {'differ' if differing[1:] else 'differs'} from what the undo brought back; "
                "the next change to a tracked source or the template starts an update with the sources as they are"
            )
        return ConfigMatch(self._with_notes(kept.collision_count, notes), kept.rs)

    def _with_notes(self, collision_count: int | None, notes: Iterable[str]) -> ConfigOutcome:
        """Returns the outcome for a template that is not held up, with these notes and those about copies."""
        said = [*notes]
        if self._named_copies:
            sources = _listed([ref.named(source_name(ref.name)) for ref in self._named_copies])
            said.append(f"the pod template names a copy of {sources}, so it is not followed where the source differs")
        if lost := sorted({source.named(copy) for source, copy in self._deleted_copies()}):
            said.append(f"the copy {_listed(lost)} has been deleted, so pods that read it cannot start")
        return ConfigOutcome(collision_count, CONFIG_DIFFERS if said else "", "; ".join(said))

    def _objections(self) -> Iterator[str]:
        """Yields a sentence for the sources that are missing, and one for each that must not be copied."""
        states = {source: self._config.sources[source] for source in self._sources if source in self._config.sources}
        if missing := [source for source, state in states.items() if not (state.new_copy or source in self._optional)]:
            yield f"the tracked {_listed(missing)} {'are' if missing[1:] else 'is'} missing"
        yield from [f"{source} {state.objection}" for source, state in states.items() if state.objection][:_MOST_NAMED]

    # Undo.

    def _undone_revision(self) -> _Kept | None:
        """Returns the revision that an undo asks for while that lasts, and removes the request once it is over.

        The first plan to see the request notes the sources' content as copies, so that any leader can tell a change.
        """
        if CONFIG_UNDO not in self._rollout.metadata.annotations:
            return None
        undo = requested_undo(self._rollout.metadata) or ConfigUndo(pod_hash="")
        kept = next((kept for kept in self._kept if kept.rs.pod_hash == undo.pod_hash), None)
        noted = CopyRecord(copies=undo.sources or {}).by_source
        if kept is None or not self._has_template(kept) or (undo.sources is not None and self._differing(noted)):
            # Under `workloadRef` the template may arrive after a new request.
            if undo.sources is not None or not self._quiet_at:
                self._store_undo(None)
            return None
        if all(map(self._is_usable, self._sources)) and not self._differing(kept.copies):
            self._store_undo(None)
        elif undo.sources is None:
            self._note_sources(undo)
        return kept

    def _note_sources(self, undo: ConfigUndo) -> None:
        present = self._present_copies()
        self._create_copies(source for source in self._sources if source not in present and self._is_usable(source))
        if len(present) == len(self._sources):
            self._store_undo(structs.replace(undo, sources={source.entry: copy for source, copy in present.items()}))

    def _store_undo(self, undo: ConfigUndo | None) -> None:
        key = RequestKey(Action.UPDATE, aspect=f"the annotation {CONFIG_UNDO}")
        body = {"metadata": {"annotations": {CONFIG_UNDO: str(undo) if undo else None}}}
        self._draft.add(Write(key, Verb.PATCH, kinds.ROLLOUT, self._rollout.metadata, body))

    # A new revision.

    def _new_revision(self) -> ConfigMatch:
        """Takes the next step toward a revision for the template and the present content."""
        if objection := "; ".join(self._objections()):
            return self._waiting(CONFIG_UNUSABLE, f"no new revision can start: {objection}")
        if unread := [source for source in self._sources if source not in self._config.sources]:
            return self._waiting(CONFIG_UNREAD, f"no new revision can start until {_listed(unread)} can be read")
        present, pod_hash = self._present_copies(), self._hash(self._status.collision_count)
        lacking = [source for source in self._sources if source not in present]
        is_deleted = self._is_deleted(pod_hash)
        if is_deleted and (lacking or self._has_stray_copy(present)):
            return self._settling(self._next_count())  # The hash has approvals, which other content must not inherit.
        if self._quiet_at and not is_deleted:
            return self._settling()
        if lacking:
            self._create_copies(lacking)
            return self._settling()
        if pod_hash in self._hashes:
            return self._settling(self._next_count())
        copies = (self._config.copies.get(source.named(copy)) for source, copy in present.items())
        record = CopyRecord(
            copies={source.entry: copy for source, copy in present.items()},
            uids=tuple(copy.uid for copy in copies if copy),
            collision_count=self._status.collision_count,
        )
        return ConfigMatch(self._with_notes(record.collision_count, ()), record=record)

    def _is_deleted(self, pod_hash: str) -> bool:
        """Tells whether the hash is the current or the stable revision's, and has no ReplicaSet."""
        return bool(pod_hash) and pod_hash in self._in_use and pod_hash not in self._hashes

    def _has_stray_copy(self, present: Mapping[ConfigRef, str]) -> bool:
        """Tells whether a deleted ReplicaSet has left a copy with other content than its source has now.

        A ReplicaSet whose creation is being refused has left nothing.
        """
        if self._draft.last_refusal_of(creation.creation_key(creation.name_to_create(self._rollout))):
            return False
        return any(present.get(ref.named(source_name(ref.name)), ref.name) != ref.name for ref in self._config.unused)

    def _next_count(self) -> int:
        """Returns a count that no kept revision has had. The status's is lower after a return to an earlier one."""
        counts = (self._status.collision_count, *(kept.collision_count for kept in self._kept))
        return 1 + max(count or 0 for count in counts)

    def _settling(self, collision_count: int | None = None) -> ConfigMatch:
        """Returns the match for a revision that is on its way. With `collision_count`, the status is to get that."""
        changed = self._differing(self._current.copies) if self._current else []
        tracked = [source for source in changed if self._current and source in self._current.copies]
        subject = f"the change to {_listed(tracked)}" if tracked else "the template"
        message = f"a revision for {subject} starts once its config has been quiet for {QUIET.seconds}s, and is copied"
        if collision_count is not None:
            return ConfigMatch(ConfigOutcome(collision_count, CONFIG_SETTLING, message))
        return self._waiting(CONFIG_SETTLING, message, self._quiet_at)

    def _waiting(self, reason: str, message: str, until: datetime | None = None) -> ConfigMatch:
        """Returns the match for a template that waits. The count stays that of the revision that goes on running."""
        current, count = self._current, self._status.collision_count
        if current and not self._is_deleted(self._hash(current.collision_count)):
            count = current.collision_count
        return ConfigMatch(ConfigOutcome(count, reason, message, until))

    # Copies.

    def _create_copies(self, sources: Iterable[ConfigRef]) -> None:
        for source in sources:
            self._create_copy(source, self._config.sources[source].new_copy)

    def _create_copy(self, source: ConfigRef, name: str) -> None:
        """Plans the creation of a copy. The controller puts the content in as it sends that, so no plan holds any."""
        rollout, kind = self._rollout.metadata, source.api_kind
        key = RequestKey(Action.CREATE, kind.kind, source.name, "a copy")
        if any(write.key == key for write in self._draft.writes):
            return
        metadata = {
            "name": name,
            "namespace": rollout.namespace,
            "labels": {CONFIG_OF: fit_label_value(rollout.name)},
            "ownerReferences": [owner_reference(rollout)],
        }
        body = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "immutable": True}
        event = Event("ConfigCopied", f"Copied {source} to {name}")
        self._draft.add(
            Write(key, Verb.CREATE, kind, ObjectMeta(name=name, namespace=rollout.namespace), body, (event,))
        )

    def _deleted_copies(self) -> Iterator[tuple[ConfigRef, str]]:
        """Yields the source and the name of each copy that a revision in use names, and that is gone."""
        for kept in self._kept:
            for source, copy in kept.copies.items() if kept.rs.pod_hash in self._in_use else ():
                if source.kind in self._config.kinds and not self._exists(source, copy):
                    yield source, copy

    def _restore_copies(self) -> None:
        """Creates a deleted copy again, if its source is known to have the same content still."""
        for source, copy in self._deleted_copies():
            if source in self._config.sources and copy in self._config.sources[source].equal_copies:
                self._create_copy(source, copy)

    def _adopt_and_delete_copies(self) -> None:
        """Adopts the copies that have lost their owner, and deletes those that nothing needs."""
        for ref, copy in self._config.copies.items():
            kind = ref.api_kind
            if copy.deletion_timestamp:
                continue
            if not copy.controller:
                body = {"metadata": {"ownerReferences": [owner_reference(self._rollout.metadata)]}}
                key = RequestKey(Action.ADOPT, kind.kind, ref.name)
                self._draft.add(Write(key, Verb.ADOPT, kind, copy, body, housekeeping=True))
            elif ref in self._config.unused and not self._is_needed(ref):
                key = RequestKey(Action.DELETE, kind.kind, ref.name)
                self._draft.add(Write(key, Verb.DELETE, kind, copy, housekeeping=True))

    def _is_needed(self, copy: ConfigRef) -> bool:
        """Tells whether a copy that no ReplicaSet names may be named by one yet, or notes a source for an undo."""
        source = self._config.sources.get(copy.named(source_name(copy.name)))
        undo = requested_undo(self._rollout.metadata)
        experiments = (template.template for each in self._snapshot.experiments for template in each.spec.templates)
        return (
            any(map(self._is_deleted, self._in_use))
            or (source is not None and copy.name in source.equal_copies)
            or (undo is not None and copy.name in (undo.sources or {}).values())
            or any(mentions(template, copy.name) for template in (self._rollout.spec.template, *experiments))
        )


def _listed(refs: list[ConfigRef]) -> str:
    """Returns a few of the objects for a message: `ConfigMap a, Secret b and 2 more`."""
    more = f" and {len(refs) - _MOST_NAMED} more" if len(refs) > _MOST_NAMED else ""
    return ", ".join(map(str, refs[:_MOST_NAMED])) + more
