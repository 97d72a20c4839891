"""Marks: the annotations in which a revision holds state that must outlive a restart or the Rollout's status.

This module has all their keys and formats, and later releases must go on reading them. Anyone may edit an annotation,
so a mark that cannot be read counts as absent.
"""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

import msgspec

from rollwise.api import names
from rollwise.api.meta import parse_time
from rollwise.api.wire import Time, clamp_time
from rollwise.nesting import decode_text

PREFIX = "rollwise.dev/"

STARTED_REVISION = "rollwise.dev/started-revision"
"""The revision number under which Rollwise, and not another controller, began the update to this revision."""
STANDING = "rollwise.dev/standing"
"""A `Standing`, as JSON."""
JOURNAL = "rollwise.dev/journal"
"""What has happened to its updates, for people. `journal_format.py` has the format."""
DRAINING = "rollwise.dev/draining"
"""A `Drain`: `<weight> <until>`, or only `<weight>`."""
BEST_PROGRESS = "rollwise.dev/best-progress"
"""A `BestProgress`: `<stage> <ready pods> <available pods>`. It is written only after a setback."""
RESTARTS = "rollwise.dev/restarts"
"""A `Restarts`, as JSON. It is written only if there is something to note."""
UNREADABLE_TEMPLATE = "rollwise.dev/unreadable-template"
"""The digest of a template that cannot be hashed, and for which Argo Rollouts made this revision."""
SHRUNK = "rollwise.dev/shrunk"
"""On a stable revision, from when it is scaled below `replicas` until it has all those pods again.

The spec cannot tell that: one revert may take back both the template and `dynamicStableScale`.
"""

_LONGEST_STANDING = 1024


class UpdateOutcome(StrEnum):
    """How the update to a revision has ended, if it has."""

    UPDATING = "updating"
    PROMOTED = "promoted"
    REJECTED = "rejected"


class Standing(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    """How far the update to a revision has got. `standing.py` writes it."""

    revision: int
    """The revision number of that update. A revision that is used again, as by an undo, gets a new number."""
    outcome: UpdateOutcome
    attempt: Time
    """When the update, or its latest retry, began. Each attempt has a later time than the one before."""
    step_hash: str = ""
    replaces: str = ""
    """The pod hash of the revision that was stable when the update began."""
    replaced_promoted_at: Time | None = None
    """When that revision became stable, if this is the first update since. Its own journal may lack the time."""
    has_all_pods: bool = False
    """Whether it has passed its steps and has been asked for all the pods, which stands for its promotion too."""
    was_stable: bool = False
    """Whether the revision had been stable before, and has not been rejected since."""
    paused_at_step: int | None = None
    workload_scaled_down: bool = False
    """Whether the Deployment of `workloadRef` has been scaled to 0 for this revision."""

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()


class Restarts(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    """What `max-restarts` must remember about the pods of one attempt. `restart_limit.py` writes it."""

    attempt: Time
    before: dict[str, int] = msgspec.field(default_factory=dict)
    """The restarts that containers had when the attempt began, by `<end of the pod's name>/<container>`."""
    paused_for: tuple[str, ...] = ()
    """The pods for which the update is paused."""
    limit: int | None = None
    """The limit that those pods have passed."""
    excused: tuple[str, ...] = ()
    """The pods for which a user has ended such a pause."""

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()


class Drain(NamedTuple):
    """A weight that a revision has lost, or is about to lose, and that proxies may go on sending it."""

    weight: int
    until: datetime | None = None
    """When the drain ends. It is None until a plan has seen that the weight has fallen."""

    def __str__(self) -> str:
        return f"{self.weight} {self.until.isoformat()}" if self.until else str(self.weight)


class BestProgress(NamedTuple):
    """The most ready and available pods that an update has had at one stage. `status/conditions.py` writes it."""

    stage: str
    ready: int
    available: int

    def __str__(self) -> str:
        return f"{self.stage} {self.ready} {self.available}"


class Marks(NamedTuple):
    """Reads the marks in a revision's annotations. Each is decoded only when it is asked for."""

    annotations: Mapping[str, str]

    @property
    def last_standing(self) -> Standing | None:
        """The latest standing, which may be that of an earlier revision number."""
        text = self.annotations.get(STANDING, "")
        return _decode_standing(text) if 0 < len(text) <= _LONGEST_STANDING else None

    @property
    def restarts(self) -> Restarts | None:
        """The record of restarts that `max-restarts` keeps, if there is one."""
        try:
            return decode_text(self.annotations[RESTARTS], Restarts)
        except (KeyError, msgspec.DecodeError):
            return None

    @property
    def drain(self) -> Drain | None:
        """The weight that it has lost and may still be getting, if that is marked."""
        if DRAINING not in self.annotations:
            return None
        try:
            drain = msgspec.convert(self.annotations[DRAINING].split(), Drain, strict=False)
        except msgspec.ValidationError:
            return None
        if drain.until is None:
            return drain
        return drain._replace(until=clamp_time(drain.until)) if drain.until.tzinfo else None

    @property
    def best_progress(self) -> BestProgress | None:
        """The best counts of pods before a setback, if there has been one."""
        if BEST_PROGRESS not in self.annotations:
            return None
        try:
            return msgspec.convert(self.annotations[BEST_PROGRESS].split(), BestProgress, strict=False)
        except msgspec.ValidationError:
            return None

    @property
    def scale_down_at(self) -> datetime | None:
        """When its scale-down delay ends, if one has begun."""
        text = self.annotations.get(names.SCALE_DOWN_DEADLINE)
        return parse_time(text) if text else None

    @property
    def sized_for(self) -> int | None:
        """The Rollout's `replicas` when the revision was last sized."""
        return _parse_number(self.annotations.get(names.DESIRED_REPLICAS, ""))

    @property
    def first_number(self) -> int | None:
        """The revision number with which it was created, if it has been given another since."""
        return _parse_number(self.annotations.get(names.REVISION_HISTORY, "").partition(",")[0])

    @property
    def previous_number(self) -> int | None:
        """The revision number that it had before its present one, if it has been used again."""
        return _parse_number(self.annotations.get(names.REVISION_HISTORY, "").rpartition(",")[2])

    @property
    def is_shrunk(self) -> bool:
        """Whether it has been scaled below `replicas` while stable, and has yet to get all those pods back."""
        return SHRUNK in self.annotations

    @property
    def is_of_experiment(self) -> bool:
        """Whether an Experiment made it, and not a Rollout."""
        return names.EXPERIMENT_NAME in self.annotations

    def was_started_as(self, number: int) -> bool:
        """Tells whether Rollwise itself began the update that has this revision number."""
        return self.annotations.get(STARTED_REVISION) == str(number)


@lru_cache(maxsize=1024)
def _decode_standing(text: str) -> Standing | None:
    try:
        standing = decode_text(text, Standing)
    except msgspec.DecodeError:
        return None
    return msgspec.structs.replace(standing, attempt=clamp_time(standing.attempt))


def _parse_number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 10 else None
