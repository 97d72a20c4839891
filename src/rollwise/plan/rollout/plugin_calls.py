"""A call to a step plugin, and its answer. A plan asks for the call, and a later snapshot has the answer."""

from datetime import datetime, timedelta

from msgspec import Struct

from rollwise.api.wire import Opaque
from rollwise.steps import Phase


class StepCall(Struct, frozen=True):
    """One call to a step plugin. Plans that ask for equal calls mean the same one, which is made once."""

    operation: str
    """`Run`, `Terminate` or `Abort`."""
    name: str
    index: int
    """The index of the step."""
    attempt: tuple[str, int, str, datetime | None]
    """The Rollout's uid, the revision, the step hash, and when this Run began."""
    executions: int
    """How many answers this Run has had, so that each poll is a call of its own."""
    config: bytes
    """The step's `config`, as JSON."""
    status: bytes
    """The `status` of the plugin's last answer, as JSON."""


class StepAnswer(Struct, frozen=True):
    """What a step plugin has answered to a call."""

    phase: Phase
    message: str = ""
    status: Opaque | None = None
    requeue_after: timedelta | None = None
    disabled: bool = False
    """Whether the plugin is disabled, so that it was not called and its step is skipped."""
