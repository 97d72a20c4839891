"""What the planner is told of tracked ConfigMaps and Secrets, and what it reports of them.

It sees no content and no digest, only which copies are equal to their source. `workloads/replica_sets/config_copies.py`
decides, and `api/tracked_config.py` has the words and the formats.

The condition `ConfigCurrent` is present, and False, only while there is something to say:

    Reason          The template's revision                                            Ended by
    ConfigSettling  waits for five quiet seconds, and then for its copies              time
    ConfigUnusable  waits, since a source is missing or must not be copied             a change of that source
    ConfigUnread    waits, since a source cannot be read                               a read that succeeds
    ConfigDiffers   runs, but not with what its sources hold now, or without a copy    the next update
"""

from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec import Struct, field, structs

from rollwise.api.meta import ObjectMeta
from rollwise.api.names import CONFIG_CURRENT, CONFIG_SETTLING, CONFIG_UNREAD, CONFIG_UNUSABLE
from rollwise.api.status import Condition, RolloutStatus
from rollwise.api.tracked_config import CONFIG_KINDS, ConfigRef
from rollwise.plan.wait import Awaited, Topic, Wait
from rollwise.plan.writes import Action, RequestKey

QUIET = timedelta(seconds=5)
"""How long the template and its sources must stay as they are, so that what is applied together is one revision."""

READ_CONFIG = {word: RequestKey(Action.READ, aspect=f"its tracked {kind.kind}s") for word, kind in CONFIG_KINDS.items()}
"""The keys in `Snapshot.refusals` of the reads of each kind."""

_AWAITED = {CONFIG_SETTLING: Awaited.TIME, CONFIG_UNUSABLE: Awaited.PERSON, CONFIG_UNREAD: Awaited.RETRY}


class SourceState(NamedTuple):
    """One source as it is now."""

    equal_copies: Collection[str]
    """The names of the Rollout's copies that have its content, or had it until they were deleted.

    For a source that does not exist, it is the name that stands for its absence.
    """
    new_copy: str = ""
    """The name that a new copy of it gets. It is empty if the source does not exist."""
    is_copy: bool = False
    """Whether it is itself a copy, of this Rollout or another."""
    objection: str = ""
    """Why it must not be copied, if so."""


class ConfigState(Struct, frozen=True):
    """A Rollout's sources and copies."""

    changed_at: datetime
    """When the template, a source's content, the undo or a group's token was last seen to change."""
    kinds: Collection[str] = ()
    """The kinds that could be read. The other fields have nothing of any other."""
    sources: Mapping[ConfigRef, SourceState] = field(default_factory=dict)
    copies: Mapping[ConfigRef, ObjectMeta] = field(default_factory=dict)
    """The objects that have the Rollout's label, and it or nothing as their owner."""
    unused: Collection[ConfigRef] = ()
    """The copies that no ReplicaSet of the namespace names."""


class ConfigOutcome(NamedTuple):
    """What the status is to say of a template that tracks config."""

    collision_count: int | None
    """The count that gives the template the pod hash of its revision. Argo Rollouts finds the revision by that."""
    reason: str = ""
    message: str = ""
    until: datetime | None = None

    @property
    def wait(self) -> Wait | None:
        """What the template's revision waits for, if it cannot start yet."""
        awaited = _AWAITED.get(self.reason)
        return Wait(awaited, self.message, self.until, Topic.CONFIG) if awaited else None


def reported_outcome(status: RolloutStatus) -> ConfigOutcome:
    """Returns the outcome that the status has."""
    condition = status.condition(CONFIG_CURRENT)
    return ConfigOutcome(status.collision_count, *((condition.reason, condition.message) if condition else ()))


def with_outcome(status: RolloutStatus, outcome: ConfigOutcome | None, now: datetime) -> RolloutStatus:
    """Returns the status with the outcome's count and condition. Without an outcome it has no such condition."""
    outcome, reported = outcome or ConfigOutcome(status.collision_count), reported_outcome(status)
    if outcome._replace(until=None) == reported:
        return status
    conditions = [condition for condition in status.conditions if condition.type != CONFIG_CURRENT]
    if outcome.reason:
        time = now.replace(microsecond=0)
        said = Condition(type=CONFIG_CURRENT, status="False", reason=outcome.reason, message=outcome.message)
        conditions.append(structs.replace(said, last_update_time=time, last_transition_time=time))
    return structs.replace(status, collision_count=outcome.collision_count, conditions=tuple(conditions))
