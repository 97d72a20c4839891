"""`Revision`: one version of a Rollout's pods, whatever kind of object runs them."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec import Struct

from rollwise.api.core import Pod
from rollwise.api.meta import LabelSelector
from rollwise.plan.rollout.workloads.marks import Marks, Standing, UpdateOutcome
from rollwise.plan.writes import Event

NOT_YET_CREATED = datetime.max.replace(tzinfo=UTC)
"""The `created_at` of a revision that does not exist yet, which makes it the youngest."""


class PodFailure(NamedTuple):
    """Why a revision's pods cannot be created or deleted, as the fields of a `ReplicaFailure` condition."""

    status: str
    reason: str
    message: str


class Revision(Struct, frozen=True, kw_only=True):
    """One version of a Rollout's pods, as it will be after the writes planned so far. A `WorkloadDriver` makes it.

    Within one `RolloutState`, revisions are compared with `is`, as in `revision is state.stable`.
    """

    # Which one it is.
    kind: str
    """The kind of the object that stands for it, for messages."""
    name: str
    """That object's name, which is the revision's key in a state and in a target."""
    pod_hash: str
    """What identifies it in the Rollout's status and in selectors."""
    number: int
    """The number that users see, or 0 if it has none. The template's revision has the highest."""
    created_at: datetime
    is_stored: bool
    """Whether the cluster has it already. If not, this plan creates it, or it is missing."""
    is_missing: bool
    """Whether it is only a placeholder without pods: it was deleted, or its creation is being refused."""
    is_being_deleted: bool

    # How many pods it has.
    desired: int
    """The pods that are asked for."""
    current: int
    """The pods that exist."""
    ready: int
    reported_available: int
    """The available pods by the workload's own count, which lags behind a scale-down or an eviction."""
    available: int
    """The pods that can take traffic and are not on their way out. Decisions go by this count."""
    pods: tuple[Pod, ...]
    """The pods themselves. It is empty unless they were listed for this plan: see `planner._needs_pods`."""
    failure: PodFailure | None
    lacks_room: bool
    """Whether one of its pods is kept out by a full quota or by full nodes, and so by other pods."""

    # How its pods are found.
    labels: Mapping[str, str]
    selector: LabelSelector

    marks: Marks
    """What earlier plans have recorded on it, such as its drain and its scale-down deadline."""

    is_promoted_by_workload: bool = False
    """Whether the workload makes it stable, and not the strategy: see `WorkloadDriver.stable_hash`."""
    has_pods_by_ordinal: bool = False
    """Whether its pods are named by their ordinals. If not, their names begin with the revision's."""

    @property
    def standing(self) -> Standing | None:
        """Its standing under its present number. There is none if another controller began that update."""
        standing = self.marks.last_standing
        return standing if standing and standing.revision == self.number else None

    @property
    def is_rejected(self) -> bool:
        """Whether its standing says that the update to it was aborted."""
        standing = self.standing
        return standing is not None and standing.outcome is UpdateOutcome.REJECTED

    @property
    def is_inherited(self) -> bool:
        """Whether another controller began the update to it.

        Where Rollwise would size it otherwise than Argo Rollouts did, it then keeps the size, so that a takeover
        removes no pod.
        """
        return not self.marks.was_started_as(self.number)


def available_pods(revision: Revision | None) -> int:
    """Returns the available pods of a revision, or 0 for none."""
    return revision.available if revision else 0


def runs_alone(revision: Revision, revisions: Iterable[Revision]) -> bool:
    """Tells whether no other revision is asked for pods."""
    return not any(other.desired for other in revisions if other is not revision)


def oldest_first(revisions: Iterable[Revision]) -> list[Revision]:
    """Sorts revisions by when they were created."""
    return sorted(revisions, key=lambda revision: (revision.created_at, revision.number))


def not_completed_event(number: int, pod_hash: str) -> Event:
    """Returns the Event that announces that an update to this revision has begun."""
    return Event("RolloutNotCompleted", f"Rollout not completed, started update to revision {number} ({pod_hash})")
