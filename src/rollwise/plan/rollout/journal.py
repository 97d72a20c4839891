"""Records on the new revision what happens to its update, for `rollwise history`. No decision reads it.

    Entry                            Is written
    the start                        not at all until another entry is, since the standing tells it
    undo, retry, abort, promotion    with the change of the standing that says the same
    a plain canary's promotion       with the next update's first scale-down of it. See `Standing.has_all_pods`
    a run's verdict                  with the next scale-up of the revision, or the next entry
    another tool's promote           likewise, or by itself in the plan after the one that ends the pause
    any other command                by itself, ahead of the status that takes the command up

So an update that needs no person has no write for its journal.

1. The process may die between the journal and the status, and the next plan then finds the same entries. `_is_news`
   leaves those out.
2. Nothing waits for the journal. If its write is refused the update goes on, and a command's entry is only logged.

To record something else, give it an `EntryKind` and yield it from `_commands`, with an `id` by which it is known again.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from msgspec import structs

from rollwise.api import names
from rollwise.api.analysis import AnalysisRun
from rollwise.api.command_record import Command, CommandRecord, record_in_annotations, record_in_status, record_of_pause
from rollwise.api.values import parse_int
from rollwise.plan.analysis.phases import INCONCLUSIVE, SUCCESSFUL, is_finished, was_cancelled
from rollwise.plan.rollout import commands, freezes, promotion, standing
from rollwise.plan.rollout.draft import RolloutDraft
from rollwise.plan.rollout.gates.gate import GateRun, run_of
from rollwise.plan.rollout.state import RolloutState
from rollwise.plan.rollout.strategies.canary import steps
from rollwise.plan.rollout.workloads import journal_format
from rollwise.plan.rollout.workloads.journal_format import MAX_TEXT_LENGTH, PAUSE_KINDS, Entry, EntryKind
from rollwise.plan.rollout.workloads.marks import JOURNAL, STANDING, Standing, UpdateOutcome
from rollwise.plan.rollout.workloads.revision import Revision
from rollwise.plan.writes import AnnotationChanges

_ASPECT = "the journal"


def record(draft: RolloutDraft, state: RolloutState, changed: Standing | None) -> tuple[str, ...]:
    """Stores this plan's entries, and the `changed` standing if there is one, in one write.

    Returns the lines to log with the status: users' commands that could not be stored, and a promotion that is not yet.
    """
    new = state.new
    beginning, ending = _transitions(draft, state, changed) if changed else ([], [])
    others = [*_passed_pause(state), *_commands(state), *ending]
    implied = []
    if new.standing and new.standing.has_all_pods and state.is_promoted and state.stored.stable_rs != new.pod_hash:
        implied, others = [] if ending else [_log_line(_promotion(state))], [*_verdicts(state), *others]
    if not (changed or others):
        return tuple(implied)
    known = _known(state, new)
    fresh = _news(known, [*beginning, *_verdicts(state), *others]) if changed or _news(known, others) else []
    start = changed or new.standing
    has_start = beginning and new.standing is None
    if start and not has_start and all(entry.revision != new.number for entry in known):
        known.append(journal_format.start_entry(start, new.marks))

    def write(marks: AnnotationChanges) -> None:
        # After a refusal the standing is tried alone, since a policy may object only to the journal.
        is_joint = changed is not None and not standing.is_outdated(draft, new)
        is_standing_planned = changed is None or standing.store(draft, new, changed, marks if is_joint else {})
        if marks and is_standing_planned and not is_joint:
            draft.mark(new, _ASPECT, marks)

    is_stored = _write(draft, state, known, fresh, write)
    return *(_log_line(entry) for entry in fresh if not is_stored and (entry.user or entry.reason)), *implied


def resize(draft: RolloutDraft, state: RolloutState, revision: Revision, size: int, marks: AnnotationChanges) -> bool:
    """Resizes a revision as `WorkloadDriver.resize` does, and has the write carry what is waiting to be recorded."""
    if revision is not state.new:
        return draft.driver.resize(draft, revision, size, {**marks, **_settled_marks(state, revision)})
    due = []
    if size > revision.desired and revision.standing:
        due = [*_verdicts(state), *_passed_pause(state)]
        if with_all_pods := standing.with_all_pods(state, size):
            marks = {**marks, STANDING: str(with_all_pods)}
    if not due:
        return draft.driver.resize(draft, revision, size, marks)

    def write(more: AnnotationChanges) -> None:
        draft.driver.resize(draft, revision, size, {**marks, **more})

    known = _known(state, revision)
    _write(draft, state, known, _news(known, due), write)
    return draft.driver.revisions()[revision.name].desired != revision.desired


def verdict_entries(runs: Iterable[GateRun], number: int, now: datetime | None = None) -> list[Entry]:
    """Returns an entry for each run or Experiment of that revision number that has a verdict, the earliest first.

    `now` is the time for one that does not say when it ended.
    """
    finished = [
        run
        for run in runs
        if is_finished(run.status.phase)
        and not was_cancelled(run.metadata)
        and run.metadata.annotations.get(names.REVISION) == str(number)
    ]
    finished.sort(key=lambda run: (str(run.metadata.creation_timestamp), run.metadata.name))
    return [
        Entry(
            revision=number,
            kind=EntryKind.VERDICT,
            time=_end_of(run) or now,
            message=_verdict_message(run)[:MAX_TEXT_LENGTH],
            verdict=run.status.phase,
            id=run.metadata.name,
        )
        for run in finished
    ]


# Writing.


def _known(state: RolloutState, revision: Revision) -> list[Entry]:
    """Returns the entries that a revision has so far, with a promotion that only `has_all_pods` stands for."""
    entries, last = journal_format.read(revision.marks), revision.marks.last_standing
    if last and last.has_all_pods and revision.pod_hash == state.stored.stable_rs:
        time = None if state.is_recovered else standing.promoted_at(state, revision)
        return journal_format.with_promotion(entries, last.revision, time)
    return entries


def _settled_marks(state: RolloutState, revision: Revision) -> AnnotationChanges:
    """Returns the marks that say how an earlier update has ended, if its standing has left that open."""
    if (settled := standing.settled(state, revision)) is None:
        return {}
    return {STANDING: str(settled), JOURNAL: journal_format.encode(_known(state, revision))}


def _write(
    draft: RolloutDraft,
    state: RolloutState,
    known: Sequence[Entry],
    fresh: Sequence[Entry],
    write: Callable[[AnnotationChanges], object],
) -> bool:
    """Passes the journal's mark to `write`, has the fresh entries logged with it, and tells whether it is planned."""
    text = journal_format.encode([*known, *fresh]) if fresh else ""
    write({JOURNAL: text} if text else {})
    is_planned = bool(text) and draft.driver.revisions()[state.new_name].marks.annotations.get(JOURNAL) == text
    if is_planned:
        draft.log_with_last_write(map(_log_line, fresh))
    return is_planned


def _news(known: Sequence[Entry], due: Iterable[Entry]) -> list[Entry]:
    """Returns those of the `due` entries that the journal does not have yet."""
    entries = list(known)
    for entry in due:
        if _is_news(entry, entries):
            entries.append(entry)
    return entries[len(known) :]


def _is_news(entry: Entry, entries: Sequence[Entry]) -> bool:
    if entry.id:
        return all(other.id != entry.id for other in entries)
    attempt = journal_format.of_attempt(entries, entry.revision)
    if entry.kind == EntryKind.APPROVED:
        # A step is promoted twice only where an inconclusive verdict has paused it again.
        since = max((index for index, other in enumerate(attempt) if other.verdict == INCONCLUSIVE), default=0)
        later = attempt[since:] if entry.step is None else attempt
        return not any(other.kind == entry.kind and other.step == entry.step for other in later)
    is_once = entry.kind in (EntryKind.APPROVED_IN_FULL, EntryKind.ABORTED, EntryKind.PROMOTED)
    return not (is_once and any(other.kind == entry.kind for other in attempt))


def _log_line(entry: Entry) -> str:
    return f"revision {entry.revision}: {entry}"


def _entry(
    state: RolloutState, kind: EntryKind, message: str, record: CommandRecord | None = None, **fields: Any
) -> Entry:
    """Returns an entry of the new revision for the present time, credited to the caller in `record`."""
    caller = {"user": record.user, "reason": record.reason, "id": record.id} if record else {}
    fields = {"time": state.timestamp} | caller | fields
    return Entry(revision=state.new.number, kind=kind, message=message[:MAX_TEXT_LENGTH], **fields)


# What a change of the standing says.


def _transitions(draft: RolloutDraft, state: RolloutState, changed: Standing) -> tuple[list[Entry], list[Entry]]:
    """Returns the entry for an attempt that begins with this standing, and the entry for one that ends with it."""
    before = state.new.standing
    if before is None:
        beginning = list(_reuse(draft, state))
    else:
        beginning = list(_new_attempt(state)) if changed.attempt != before.attempt else []
    if before and before.outcome is changed.outcome:
        return beginning, []
    if changed.outcome is UpdateOutcome.PROMOTED:
        return beginning, [_promotion(state)]
    if changed.outcome is UpdateOutcome.REJECTED:
        cause = commands.abort_cause_in(state.status)
        message = cause if cause.startswith(commands.ABORTED_BY_USER) else f"aborted{cause and f': {cause}'}"
        return beginning, [_entry(state, EntryKind.ABORTED, message, time=state.status.aborted_at)]
    return beginning, []


def _promotion(state: RolloutState) -> Entry:
    return _entry(state, EntryKind.PROMOTED, journal_format.BECAME_STABLE)


def _reuse(draft: RolloutDraft, state: RolloutState) -> Iterator[Entry]:
    """Yields the first entry of an update whose revision has been used before."""
    new, workload = state.new, draft.snapshot.workload
    last = new.marks.last_standing
    earlier = (None if new.is_inherited else new.marks.previous_number) or (last and last.revision)
    if not earlier:
        return
    record = record_in_annotations((workload or state.rollout).metadata, state.rollout.metadata.uid)
    if record and (record.command, record.revision, record.pod_hash) != (Command.UNDO, new.number, new.pod_hash):
        record = None
    replaced = state.revision_with(state.stored.current_pod_hash)
    if not record and replaced and replaced.created_at < new.created_at:
        cause = state.rollout.metadata.annotations.get(journal_format.CHANGE_CAUSE, "")[:MAX_TEXT_LENGTH]
        yield _entry(state, EntryKind.STARTED, f"started, with the template of revision {earlier}", change_cause=cause)
        return
    # An undo leaves the Rollout's change-cause as it is, which is that of the release that it undoes.
    cause = new.marks.annotations.get(journal_format.CHANGE_CAUSE, "")[:MAX_TEXT_LENGTH] if record else ""
    yield _entry(state, EntryKind.ROLLED_BACK, f"rolled back to revision {earlier}", record, change_cause=cause)


def _new_attempt(state: RolloutState) -> Iterator[Entry]:
    if commands.begins_update(state):
        yield _entry(state, EntryKind.STEPS_CHANGED, "started again, since the steps have changed")
    else:
        yield _entry(state, EntryKind.RETRIED, "retried", _record_of(state, Command.RETRY))


def _verdicts(state: RolloutState) -> list[Entry]:
    runs: list[GateRun] = [*state.runs.values(), *state.experiments.values()]
    return verdict_entries(runs, state.new.number, state.timestamp) if runs else []


def _verdict_message(run: GateRun) -> str:
    return ": ".join(filter(None, [f"{_title(run)} ended {run.status.phase}", run.status.message]))


def _end_of(run: GateRun) -> datetime | None:
    if isinstance(run, AnalysisRun):
        return run.status.completed_at
    return max((condition.last_update_time for condition in run.status.conditions), default=None)


def _title(run: GateRun) -> str:
    return f"{type(run).__name__} {run.metadata.name}"


# Users' commands.


def _commands(state: RolloutState) -> Iterator[Entry]:
    """Yields the entries of the commands that this plan takes up. It may yield those of earlier plans again."""
    if _is_same_update(state):
        if state.status.abort:
            if record := _record_of(state, Command.ABORT):
                yield _entry(state, EntryKind.ABORTED, "aborted", record)
        elif state.stored.promote_full:
            record, index = _record_of(state, Command.PROMOTE_FULL), state.stored.current_step_index
            yield _entry(state, EntryKind.APPROVED_IN_FULL, "promoted in full", record, step=index)
        else:
            yield from _promotes(state)
    yield from _pause_or_resume(state)
    yield from _override(state)


def _override(state: RolloutState) -> Iterator[Entry]:
    """Yields the entry for an override of freezes, for as long as its update lasts."""
    new, metadata = state.new, state.rollout.metadata
    if not (_is_same_update(state) and freezes.is_overridden(state.rollout, new)):
        return
    record = record_in_annotations(metadata, metadata.uid)
    if record and (record.command, record.revision) != (Command.OVERRIDE_FREEZE, new.number):
        record = None
    yield _entry(state, EntryKind.FREEZE_OVERRIDDEN, "allowed to pass freezes", record, id=f"override-{new.number}")


def _promotes(state: RolloutState) -> Iterator[Entry]:
    """Yields the entries for a promote that has ended a pause, or skipped a step."""
    stored, record = state.stored, _record_of(state, Command.PROMOTE)
    index = stored.current_step_index
    if record:
        yield _approval(state, record.step, record)
    elif commands.is_promote_given(stored) and (state.new.is_inherited or not _is_manual_pause(state, index)):
        yield _approval(state, index)
    if index and _skipped_run(state, index - 1):
        yield _approval(state, index - 1)


def _passed_pause(state: RolloutState) -> Iterator[Entry]:
    """Yields the entry for the latest pause step that the update has passed, and that only a person can end.

    Reading it from the step index lets the status come first, so that a promote takes no longer for its record.
    """
    index = state.stored.current_step_index or 0
    passed = next((step for step in reversed(range(_step_count(state, index))) if _is_manual_pause(state, step)), None)
    if passed is None or state.new.is_inherited or not _is_same_update(state):
        return
    is_skipping = state.stored.promote_full or promotion.is_within_rollback_window(state)
    if not is_skipping and not _record_of(state, Command.PROMOTE):
        yield _approval(state, passed)


def _approval(state: RolloutState, index: int | None, record: CommandRecord | None = None) -> Entry:
    canary = state.spec.strategy.canary
    if canary is None or index is None or not 0 <= index < len(canary.steps):
        return _entry(state, EntryKind.APPROVED, "promoted", record)
    run = _skipped_run(state, index)
    what = f"skipping {_title(run)}" if run else canary.steps[index]
    return _entry(state, EntryKind.APPROVED, f"promoted at step {index + 1} ({what})", record, step=index)


def _skipped_run(state: RolloutState, index: int) -> GateRun | None:
    """Returns the run of the step at `index`, if a user has moved the update past it before it succeeded."""
    canary, stored = state.spec.strategy.canary, state.stored
    names_a_run = stored.canary.current_step_analysis_run_status or stored.canary.current_experiment
    if canary is None or not names_a_run or index >= (stored.current_step_index or 0):
        return None
    at_step = structs.replace(state, status=structs.replace(stored, current_step_index=index))
    run = run_of(at_step, gate) if (gate := steps.gate(at_step, canary)) else None
    return run if run and run.status.phase != SUCCESSFUL else None


def _pause_or_resume(state: RolloutState) -> Iterator[Entry]:
    """Yields the entry for a change of `spec.paused` that no status has shown yet."""
    metadata, stored, is_paused = state.rollout.metadata, state.stored, state.spec.paused
    if (observed := parse_int(stored.observed_generation)) is None or observed == metadata.generation:
        return
    kind, record = EntryKind.PAUSED if is_paused else EntryKind.RESUMED, record_of_pause(state.rollout)
    if record and record.generation > observed:
        yield _entry(state, kind, kind.lower(), record)
    elif is_paused != _was_paused(state) and _last_pause_kind(state) != kind:
        yield _entry(state, kind, kind.lower())


def _was_paused(state: RolloutState) -> bool:
    """Tells whether the stored status was written under `spec.paused`. Where it cannot show that, the journals do."""
    stored = state.stored
    if stored.phase == "Degraded" or record_in_status(stored):
        return _last_pause_kind(state) == EntryKind.PAUSED
    return stored.message.startswith(commands.MANUALLY_PAUSED)


def _last_pause_kind(state: RolloutState) -> str:
    """Returns whether the journals' latest word on `spec.paused` is a pause or a resume, or "" if they have none."""
    entries = (entry for revision in state.revisions.values() for entry in journal_format.read(revision.marks))
    of_pauses = sorted((entry for entry in entries if entry.kind in PAUSE_KINDS), key=lambda entry: entry.revision)
    return of_pauses[-1].kind if of_pauses else ""


def _record_of(state: RolloutState, command: Command) -> CommandRecord | None:
    """Returns the record in the stored status, if it is that of this command."""
    record = record_in_status(state.stored)
    return record if record and record.command is command else None


def _is_same_update(state: RolloutState) -> bool:
    """Tells whether the stored status is that of an unfinished update, and this plan begins no other."""
    stored = state.stored
    is_unfinished = stored.stable_rs not in ("", stored.current_pod_hash)
    return is_unfinished and not commands.has_new_template(state) and not commands.begins_update(state)


def _step_count(state: RolloutState, at_most: int) -> int:
    canary = state.spec.strategy.canary
    return min(at_most, len(canary.steps)) if canary else 0


def _is_manual_pause(state: RolloutState, index: int | None) -> bool:
    """Tells whether the step at `index` is a pause without a duration."""
    canary = state.spec.strategy.canary
    pause = canary.steps[index].pause if canary and index is not None and 0 <= index < len(canary.steps) else None
    return pause is not None and pause.duration is None
