"""Builds a Rollout's history from the journals of its revisions, with what its status and its runs add to them."""

import asyncio
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec

from rollwise.api import kinds
from rollwise.api.analysis import decode_analysis_run
from rollwise.api.core import ReplicaSet, decode_replica_set
from rollwise.api.experiment import decode_experiment
from rollwise.api.meta import ObjectMeta
from rollwise.api.names import HASH_LABEL
from rollwise.api.rollout import Rollout
from rollwise.api.stateful_set import decode_controller_revision
from rollwise.api.tracked_config import changed_sources
from rollwise.api.validation.syntax import selector_errors
from rollwise.client.models import History, HistoryEntry, RevisionHistory
from rollwise.client.pods import pod_spec
from rollwise.kube.client import Client
from rollwise.kube.informer import list_readable
from rollwise.offline.reader import TolerantReader
from rollwise.plan.rollout.commands import abort_cause_in
from rollwise.plan.rollout.gates.gate import GateRun
from rollwise.plan.rollout.gates.preflight import is_preflight
from rollwise.plan.rollout.journal import verdict_entries
from rollwise.plan.rollout.standing import promoted_at_by_successors
from rollwise.plan.rollout.workloads import journal_format
from rollwise.plan.rollout.workloads.journal_format import CHANGE_CAUSE, Entry, EntryKind
from rollwise.plan.rollout.workloads.marks import Marks


class KeptRevision(NamedTuple):
    """A ReplicaSet or a ControllerRevision."""

    metadata: ObjectMeta
    number: int
    pod_hash: str
    template: msgspec.Raw
    replica_set: ReplicaSet | None = None


class _Update(NamedTuple):
    """One use of a revision, under one revision number."""

    number: int
    revision: KeptRevision
    entries: list[Entry]


class _Ending(NamedTuple):
    """How an update has ended, if it has."""

    outcome: str
    cause: str = ""
    time: datetime | None = None


async def read_history(kube: Client, rollout: Rollout) -> History:
    """Reads the Rollout's revisions and runs, and returns its history."""
    revisions, runs = await asyncio.gather(read_revisions(kube, rollout), _read_runs(kube, rollout))
    return build_history(rollout, revisions, runs)


async def read_revisions(kube: Client, rollout: Rollout) -> list[KeptRevision]:
    """Lists the revisions that the cluster still has."""
    namespace, reference, selector = rollout.metadata.namespace, rollout.spec.workload_ref, rollout.spec.selector
    if reference and reference.kind == kinds.STATEFUL_SET.kind:
        return [
            KeptRevision(
                each.metadata, each.revision, each.metadata.name, msgspec.Raw(msgspec.json.encode(each.template))
            )
            for each in await list_readable(kube, kinds.CONTROLLER_REVISION, namespace, decode_controller_revision)
            if (owner := each.metadata.controller) and (owner.kind, owner.name) == (reference.kind, reference.name)
        ]
    is_usable = selector and not selector.empty and not any(selector_errors((), selector))
    labels = str(selector) if is_usable else HASH_LABEL
    return [
        KeptRevision(each.metadata, each.revision, each.pod_hash, each.spec.template, each)
        for each in await list_readable(kube, kinds.REPLICA_SET, namespace, decode_replica_set, labels=labels)
        if _is_owned(each.metadata, rollout)
    ]


def build_history(rollout: Rollout, revisions: Sequence[KeptRevision], runs: Sequence[GateRun]) -> History:
    """Returns the history of these objects. `runs` supply the verdicts that no journal has yet."""
    updates = sorted((update for each in revisions for update in _updates_of(each)), key=lambda update: update.number)
    updates = [_with_implied_promotion(rollout, update, revisions) for update in updates]
    by_number = {update.number: update for update in updates}
    return History(
        name=rollout.metadata.name,
        namespace=rollout.metadata.namespace,
        revisions=tuple(_describe(rollout, update, by_number, runs) for update in updates),
    )


async def _read_runs(kube: Client, rollout: Rollout) -> list[GateRun]:
    """Lists the Rollout's runs and Experiments, as far as the user may."""
    reader, namespace, canary = TolerantReader(kube), rollout.metadata.namespace, rollout.spec.strategy.canary
    found: list[GateRun] = []
    if rollout.spec.template_refs:
        runs = await reader.list(kinds.ANALYSIS_RUN, namespace, decode_analysis_run)
        found += [run for run in runs if not is_preflight(run)]
    if canary and any(step.experiment for step in canary.steps):
        found += await reader.list(kinds.EXPERIMENT, namespace, decode_experiment)
    return [run for run in found if _is_owned(run.metadata, rollout)]


def _is_owned(metadata: ObjectMeta, rollout: Rollout) -> bool:
    return metadata.controller is not None and metadata.controller.uid == rollout.metadata.uid


def _updates_of(revision: KeptRevision) -> list[_Update]:
    """Returns the revision's present update, and each earlier one that its journal still has."""
    by_number: dict[int, list[Entry]] = {revision.number: []}
    for entry in journal_format.read(Marks(revision.metadata.annotations)):
        by_number.setdefault(entry.revision, []).append(entry)
    return [_Update(number, revision, entries) for number, entries in by_number.items()]


def _with_implied_promotion(rollout: Rollout, update: _Update, revisions: Sequence[KeptRevision]) -> _Update:
    """Adds the promotion of an update whose standing has `has_all_pods`, if it has come to that.

    It has if the revision is stable. If another controller has replaced it since, nothing says otherwise.
    """
    status, pod_hash = rollout.status, update.revision.pod_hash
    last = Marks(update.revision.metadata.annotations).last_standing
    if not (last and last.has_all_pods and last.revision == update.number):
        return update
    marks = [Marks(each.metadata.annotations) for each in revisions]
    later = [standing for each in marks if (standing := each.last_standing) and standing.revision > update.number]
    is_current, is_passed_over = pod_hash == status.current_pod_hash, bool(later)
    is_promoted = pod_hash == status.stable_rs or any(standing.replaces == pod_hash for standing in later)
    if not is_promoted and (is_current or is_passed_over):
        return update
    time = status.promoted_at if is_current else promoted_at_by_successors(pod_hash, marks)
    return update._replace(entries=journal_format.with_promotion(update.entries, update.number, time))


def _describe(
    rollout: Rollout, update: _Update, by_number: Mapping[int, _Update], runs: Sequence[GateRun]
) -> RevisionHistory:
    revision, first = update.revision, next(iter(update.entries), None)
    is_latest_use, ending = update.number == revision.number, _ending(rollout, update, by_number.get(update.number + 1))
    recorded_cause, annotated_cause = (
        first.change_cause if first else "",
        revision.metadata.annotations.get(CHANGE_CAUSE, ""),
    )
    was_undo = first is not None and first.kind == EntryKind.ROLLED_BACK and bool(first.id)
    is_first_use = Marks(revision.metadata.annotations).previous_number is None
    pods = pod_spec(revision.template)
    return RevisionHistory(
        number=update.number,
        name=revision.metadata.name,
        images=tuple(container.image for container in (*pods.containers, *pods.init_containers)),
        change_cause=annotated_cause if is_latest_use and not was_undo else recorded_cause,
        changed_config=_changed_config(by_number.get(update.number - 1), update),
        started=first.time if first else revision.metadata.creation_timestamp if is_first_use else None,
        finished=ending.time,
        outcome=ending.outcome,
        cause=ending.cause,
        stable=is_latest_use and revision.pod_hash == rollout.status.stable_rs,
        entries=tuple(map(_public_entry, _with_verdicts(update, runs))),
    )


def _changed_config(previous: _Update | None, update: _Update) -> tuple[str, ...]:
    before, after = previous.revision.replica_set if previous else None, update.revision.replica_set
    return tuple(map(str, changed_sources(before, after))) if before and after else ()


def _with_verdicts(update: _Update, runs: Sequence[GateRun]) -> list[Entry]:
    """Returns the update's entries with the verdicts that it lacks, each ahead of the first entry that is later."""
    entries = list(update.entries)
    for verdict in verdict_entries(runs, update.number):
        if all(entry.id != verdict.id for entry in entries):
            later = (
                at for at, entry in enumerate(entries) if entry.time and verdict.time and entry.time > verdict.time
            )
            entries.insert(next(later, len(entries)), verdict)
    return entries


def _ending(rollout: Rollout, update: _Update, following: _Update | None) -> _Ending:
    """Returns how the update has ended. The status decides for the latest, whose journal may be behind or missing."""
    status, attempt = rollout.status, journal_format.of_attempt(update.entries, update.number)
    aborted = next((entry for entry in attempt if entry.kind == EntryKind.ABORTED), None)
    promoted = next((entry for entry in attempt if entry.kind == EntryKind.PROMOTED), None)
    pod_hash = update.revision.pod_hash if update.number == update.revision.number else None
    is_latest, successor = pod_hash == status.current_pod_hash, next(iter(following.entries if following else ()), None)

    if is_latest and pod_hash != status.stable_rs:
        if not status.abort:
            return _Ending("Updating")
        if not (aborted and aborted.time):
            return _Ending("Aborted", abort_cause_in(status), status.aborted_at)
    if aborted and pod_hash != status.stable_rs:
        return _Ending("Aborted", _text_of(aborted).removeprefix("aborted: "), aborted.time)
    if successor and successor.kind == EntryKind.ROLLED_BACK and not is_latest:
        return _Ending("Undone", _text_of(successor), successor.time)
    if promoted or pod_hash == status.stable_rs:
        return _Ending("Promoted", time=promoted.time if promoted else None)
    if update.entries:
        cause = f"replaced by revision {update.number + 1} before it was stable"
        return _Ending("Superseded", cause, successor.time if successor else None)
    return _Ending("Unknown")


def _text_of(entry: Entry) -> str:
    """Returns the entry as one sentence, with the user's text as it was given."""
    return f"{entry.message}{entry.user and f' by {entry.user}'}{entry.reason and f': {entry.reason}'}"


def _public_entry(entry: Entry) -> HistoryEntry:
    return HistoryEntry(
        time=entry.time,
        kind=entry.kind,
        message=entry.message,
        user=entry.user,
        reason=entry.reason,
        verdict=entry.verdict,
    )
