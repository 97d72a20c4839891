"""`Wait`: what an unfinished object is waiting for, and what will end the wait.

One list of waits is behind the status message, the reconcile loop's timers, the metrics and `rollwise explain`. A wait
only reports. What stops a Rollout's update is a `Hold`, which carries its wait: see `rollout/holds.py`.
"""

from datetime import datetime
from enum import Enum, auto

from msgspec import Struct


class Awaited(Enum):
    """The kind of thing that ends a wait."""

    PODS = auto()  # Ended by a change in a revision's pods.
    TRAFFIC = auto()  # Traffic is not yet where it should be; ended by pods, a router's object or a load balancer.
    DRAIN = auto()  # Pods that have lost their traffic are given time; ended by `until`.
    PERSON = auto()  # Ended by a command or an edit of the spec.
    TIME = auto()  # Ended by `until`.
    RETRY = auto()  # Something was refused; ended by a later try that succeeds.
    VERDICT = auto()  # Ended by an AnalysisRun or an Experiment.
    FREEZE = auto()  # Ended by `until`, a change of the Freeze or the window, or an override.
    GROUP = auto()  # Ended by another member of the Rollout's group.


class Topic(Enum):
    """Tells apart waits that end in the same way, for the status message and `explain`. It changes no other write.

    A wait needs one only to be treated specially, as for a command of its own in `offline/explain/waits.py`.
    """

    INVALID_SPEC = auto()
    SPEC_PAUSED = auto()
    STABLE_MISSING = auto()
    ABORT = auto()
    PAUSE = auto()
    DEADLINE = auto()
    RESTART = auto()
    POD_RESTARTS = auto()
    UPDATE_FAILED = auto()
    CONFIG = auto()
    RECHECK = auto()
    FREEZE = auto()
    GROUP = auto()


class Wait(Struct, frozen=True):
    """One thing that an object waits for. Users read `message`, in the status or from `explain`."""

    awaited: Awaited
    message: str
    until: datetime | None = None
    """When to plan again even if no watched object changes."""
    topic: Topic | None = None
    subject: str = ""
    """The name of the revision that lacks pods, or of the AnalysisRun or Experiment whose verdict is awaited.

    For `Topic.FREEZE` it is that of the Freeze, and for `Topic.GROUP` that of a member.
    """
    cause: str = ""
    """For `Topic.INVALID_SPEC`, what is wrong with the spec. For `Topic.FREEZE`, with the Freeze or the window."""

    @property
    def is_timer(self) -> bool:
        """Whether it only says when to plan again, and holds nothing up."""
        return self.topic in (Topic.DEADLINE, Topic.RECHECK)
