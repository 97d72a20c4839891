"""Decides how long the loop waits for the response to a write.

An admission webhook that hangs keeps a write open for 10 to 30 s. That must not hold up an abort or the object's other
writes, and yet a write that is merely slow has to get through in the end.
"""

from msgspec import Struct

from rollwise.plan.reconcile.refusals import RefusedWrite
from rollwise.plan.writes import UPDATE_STATUS, RouterWrite, Write

# All in seconds.
_USUAL = 12.0  # Longer than a webhook's default timeout, so that the response gives the server's own reason.
_HOUSEKEEPING = 5.0
_HURRIED = 2.0  # In an abort, or once another write has hung. With both, it is halved.
_LEAST_FOR_STATUS = 5.0  # If a status lands after we have given it up, its Events and notifications are lost.
_LONGEST = 30.0
_YIELDS_AFTER, _YIELDS_AFTER_AT_MOST = 0.5, 10.0


class WriteTimeout(Struct, frozen=True):
    """When one attempt at a write is given up. All times are seconds from its start."""

    seconds: float
    """The write is given up after so long. An abort interrupts it sooner."""
    yields_after: float | None = None
    """From then on, any change to the object interrupts it too."""
    next_change: float | None = None
    """When the object's next timer ends, which counts as such a change."""


def timeout_for(
    write: Write | RouterWrite,
    last: RefusedWrite | None,
    *,
    is_aborting: bool,
    any_has_hung: bool,
    next_change: float | None,
) -> WriteTimeout:
    """Returns the timeout for the next attempt at a write. `last` is its last failure, if it has one.

    A write that has hung gets four times as long as before: 2 s, then 8 s, then 30 s. It yields to changes meanwhile.
    """
    if last and last.is_slow:
        # It yields later each time, or an object that never stops changing would keep it from ever getting through.
        doublings = 0 if write.housekeeping else min(max(0, last.interruptions - 1), 8)
        yields_after = min(_YIELDS_AFTER * 2**doublings, _YIELDS_AFTER_AT_MOST)
        return WriteTimeout(min(4 * last.timeout, _LONGEST), yields_after, next_change)
    reasons_to_hurry = is_aborting + any_has_hung
    usual = _HOUSEKEEPING if write.housekeeping else _USUAL
    seconds = _HURRIED / reasons_to_hurry if reasons_to_hurry else usual
    if write.housekeeping:
        return WriteTimeout(seconds, _YIELDS_AFTER, next_change)
    return WriteTimeout(max(seconds, _LEAST_FOR_STATUS) if write.key == UPDATE_STATUS else seconds)
