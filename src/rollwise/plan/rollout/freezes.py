"""Holds an update for the Freezes that apply to it, and outside its own `rollwise.dev/window`.

1. The step under way finishes, and no other begins. So there is no first pod, no higher weight and no switch.
2. A Freeze or a window that is invalid holds at all times, since a typo must not release.
3. `rollwise.dev/override-freeze` lets one revision pass them all.

`step_holds.py` says what is never held.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from msgspec import Struct

from rollwise.api.freeze import MAX_REASON_LENGTH, Freeze, freeze_errors
from rollwise.api.meta import format_time
from rollwise.api.release import OVERRIDE_FREEZE, WINDOW, revision_id
from rollwise.api.rollout import Rollout
from rollwise.api.validation.errors import format_value
from rollwise.api.window import parse_window
from rollwise.plan.rollout.workloads.revision import Revision
from rollwise.plan.wait import Awaited, Topic, Wait

_READ_AGAIN_AFTER = timedelta(seconds=5)
_NEVER = datetime.max.replace(tzinfo=UTC)


class Freezes(Struct, frozen=True):
    """What the controller knows of the cluster's Freezes."""

    items: Sequence[Freeze] = ()
    forbidden: str = ""
    """The API server's message if they may not be read. Only `items`, which were read before that, hold then.

    Argo Rollouts' role and a namespaced installation lack this permission, and their updates must not stop for it.
    """
    unknown: str = ""
    """Why a read that should work has not yet. Every update is held meanwhile, since there may be a Freeze."""


def applies(rollout: Rollout, freezes: Freezes, now: datetime) -> bool:
    """Tells whether a window or a Freeze holds the Rollout now, or is going to."""
    has_freeze = any(freeze.applies_to(rollout.metadata) and not freeze.has_expired(now) for freeze in freezes.items)
    return has_freeze or bool(freezes.unknown) or WINDOW in rollout.metadata.annotations


def is_overridden(rollout: Rollout, new: Revision) -> bool:
    """Tells whether a user has let this very revision pass."""
    return rollout.metadata.annotations.get(OVERRIDE_FREEZE) == revision_id(new.number, new.pod_hash)


def waits(rollout: Rollout, freezes: Freezes, now: datetime) -> list[Wait]:
    """Lists a wait for each Freeze or window that holds the Rollout now, the one that lasts longest first."""
    own = (freeze for freeze in freezes.items if freeze.applies_to(rollout.metadata))
    found = [*(wait for freeze in own for wait in _freeze_wait(freeze, now)), *window_wait(rollout, now)]
    found.sort(key=lambda wait: (wait.until or _NEVER, wait.subject), reverse=True)
    if freezes.unknown:
        message = f"held until the controller can tell whether there is a Freeze: {freezes.unknown}"
        found.append(Wait(Awaited.RETRY, message, now + _READ_AGAIN_AFTER, Topic.FREEZE))
    return found


def window_wait(rollout: Rollout, now: datetime) -> Iterator[Wait]:
    """Yields the wait for the Rollout's own window, unless that is open."""
    if (text := rollout.metadata.annotations.get(WINDOW)) is None:
        return
    try:
        opens_at = parse_window(text).opens_at(now)
    except ValueError as error:
        yield _wait(f"held until {WINDOW} is corrected: {format_value(text)}: {error}", cause=str(error))
        return
    if opens_at:
        yield _wait(f"held until its window ({text}) opens at {format_time(opens_at)}", opens_at)


def _freeze_wait(freeze: Freeze, now: datetime) -> Iterator[Wait]:
    """Yields the wait for a Freeze, unless it holds nothing at this time."""
    name, spec = freeze.metadata.name, freeze.spec
    reason = f": {spec.reason[:MAX_REASON_LENGTH]}" if spec.reason else ""
    if error := next(freeze_errors(freeze), None):
        yield _wait(f"held by Freeze {name} until that is corrected ({error}){reason}", freeze=name, cause=str(error))
        return
    if now < (spec.start or now) or now >= (spec.until or _NEVER):
        return
    opens_at = _NEVER if spec.window is None else parse_window(spec.window).opens_at(now)
    if opens_at is None:
        return
    if (end := min(opens_at, spec.until or _NEVER)) == _NEVER:
        yield _wait(f"held by Freeze {name} until that is deleted{reason}", freeze=name)
    else:
        yield _wait(f"held by Freeze {name} until {format_time(end)}{reason}", end, freeze=name)


def _wait(message: str, until: datetime | None = None, *, freeze: str = "", cause: str = "") -> Wait:
    return Wait(Awaited.FREEZE, message, until, Topic.FREEZE, subject=freeze, cause=cause)
