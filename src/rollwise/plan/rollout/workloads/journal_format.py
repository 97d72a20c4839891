"""The format of a revision's journal: a JSON list of `Entry`, oldest first. `rollout/journal.py` writes it.

The start of an update needs no entry while the standing tells it. So a revision to which nothing else has happened has
no journal, and `read` supplies what the standing implies.
"""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from functools import lru_cache

import msgspec

from rollwise.api.command_record import attribution
from rollwise.api.wire import Time
from rollwise.nesting import decode_text
from rollwise.plan.rollout.workloads.marks import JOURNAL, Marks, Standing, UpdateOutcome
from rollwise.text import printable

CHANGE_CAUSE = "kubernetes.io/change-cause"
BECAME_STABLE = "became stable"

MAX_BYTES = 16 * 1024
MAX_ENTRIES = 64
MAX_TEXT_LENGTH = 500


class EntryKind(StrEnum):
    """What an entry records."""

    STARTED = "Started"
    ROLLED_BACK = "RolledBack"
    """The start of an update that returns to an earlier revision."""
    RETRIED = "Retried"
    STEPS_CHANGED = "StepsChanged"
    APPROVED = "Approved"
    """A user's promote. PROMOTED is the revision's becoming stable."""
    APPROVED_IN_FULL = "ApprovedInFull"
    FREEZE_OVERRIDDEN = "FreezeOverridden"
    PAUSED = "Paused"
    RESUMED = "Resumed"
    VERDICT = "Verdict"
    ABORTED = "Aborted"
    PROMOTED = "Promoted"


PAUSE_KINDS = (EntryKind.PAUSED, EntryKind.RESUMED)
_BEGINNINGS = (EntryKind.STARTED, EntryKind.ROLLED_BACK, EntryKind.RETRIED, EntryKind.STEPS_CHANGED)


class Entry(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    """One thing that has happened to an update."""

    revision: int
    """The update's revision number. A revision that is used again keeps the entries of its earlier numbers."""
    kind: str
    """An `EntryKind`, or a kind that a later release has added."""
    time: Time | None = None
    """None for an outcome that only the standing recorded."""
    message: str
    user: str = ""
    reason: str = ""
    step: int | None = None
    """The index of the step that a promote has ended, or from which a full promotion has skipped."""
    verdict: str = ""
    """The phase of a run or an Experiment."""
    change_cause: str = ""
    """On an update's first entry, since the revision's annotation is overwritten when it is used again."""
    id: str = ""
    """What it is about, so that it is recorded once: the `id` of a command's record, or a run's name."""

    def __str__(self) -> str:
        return printable(self.message) + attribution(self.user, self.reason)


def read(marks: Marks) -> list[Entry]:
    """Returns a revision's journal, with the start and the outcome that its standing implies."""
    entries, standing = list(_decode(marks.annotations.get(JOURNAL, ""))), marks.last_standing
    if standing is None:
        return entries
    if all(entry.revision != standing.revision for entry in entries):
        entries.append(start_entry(standing, marks))
    if standing.outcome is UpdateOutcome.PROMOTED:
        return with_promotion(entries, standing.revision, None if standing.replaces else standing.attempt)
    kinds = {entry.kind for entry in of_attempt(entries, standing.revision)}
    if standing.outcome is UpdateOutcome.REJECTED and EntryKind.ABORTED not in kinds:
        entries.append(Entry(revision=standing.revision, kind=EntryKind.ABORTED, message="aborted"))
    return entries


def with_promotion(entries: list[Entry], number: int, time: datetime | None) -> list[Entry]:
    """Returns the entries with one for the promotion of the update with that revision number, unless they have it."""
    if any(entry.kind == EntryKind.PROMOTED for entry in of_attempt(entries, number)):
        return entries
    return [*entries, Entry(revision=number, kind=EntryKind.PROMOTED, time=time, message=BECAME_STABLE)]


def start_entry(standing: Standing, marks: Marks) -> Entry:
    """Returns the entry with which the standing's update begins."""
    return Entry(
        revision=standing.revision,
        kind=EntryKind.STARTED,
        time=standing.attempt,
        message="started",
        change_cause=marks.annotations.get(CHANGE_CAUSE, "")[:MAX_TEXT_LENGTH],
    )


def of_attempt(entries: Sequence[Entry], number: int) -> list[Entry]:
    """Returns the entries of the latest attempt of the update with that revision number."""
    own = [entry for entry in entries if entry.revision == number]
    return own[max((index for index, entry in enumerate(own) if entry.kind in _BEGINNINGS), default=0) :]


def encode(entries: Sequence[Entry]) -> str:
    """Returns the journal's text, within its limits.

    The oldest entries go first, except that the latest attempt keeps its promotes and verdicts for longer, since a plan
    would find those again. The latest update's first entry and its last one always stay.
    """
    latest = entries[-1]
    first = next(entry for entry in entries if entry.revision == latest.revision)
    lasting = {id(entry) for entry in of_attempt(entries, latest.revision) if entry.kind not in PAUSE_KINDS}
    removable = (entry for entry in entries if entry is not first and entry is not latest)
    kept = list(entries)
    for surplus in sorted(removable, key=lambda entry: id(entry) in lasting):
        if len(kept) <= MAX_ENTRIES and len(msgspec.json.encode(kept)) <= MAX_BYTES:
            break
        kept = [entry for entry in kept if entry is not surplus]
    return msgspec.json.encode(kept).decode()


def _decode(text: str) -> tuple[Entry, ...]:
    return _decode_bounded(text) if 0 < len(text) <= MAX_BYTES else ()


@lru_cache(maxsize=64)
def _decode_bounded(text: str) -> tuple[Entry, ...]:
    try:
        return decode_text(text, tuple[Entry, ...])[-MAX_ENTRIES:]
    except msgspec.DecodeError:
        return ()
