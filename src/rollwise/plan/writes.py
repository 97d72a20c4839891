"""`Write`, a request that a planner wants sent, and `Refusal`, what it is told when that request has failed.

Planners do no I/O. They collect writes in a `Draft`, and `draft.py` tells what happens when one is refused.
"""

from collections.abc import Mapping
from datetime import datetime
from enum import Enum, StrEnum, auto
from typing import Any, NamedTuple

from msgspec import Struct

from rollwise.api.kinds import Kind
from rollwise.api.meta import ObjectMeta
from rollwise.routers.contract import Ref

Json = dict[str, Any]
AnnotationChanges = Mapping[str, str | None]
"""New values by annotation key. None removes the key."""


class Action(StrEnum):
    """What a request is for, in the words of a status message."""

    CREATE = "create"
    UPDATE = "update"
    DELETE = "delete"
    SCALE = "scale"
    SCALE_UP = "scale up"
    SCALE_DOWN = "scale down"
    RAISE = "raise"
    LOWER = "lower"
    SWITCH = "switch"
    ADOPT = "adopt"
    RELEASE = "release"
    CANCEL = "cancel"
    EVICT = "evict"
    READ = "read"
    LIST = "list"
    WATCH = "watch"


class RequestKey(NamedTuple):
    """Identifies a request from plan to plan, so that a refusal stops that request and no other.

    Without a kind, it is about the object that is being reconciled. Its text completes the sentence "cannot ...".
    """

    action: Action
    kind: str = ""
    name: str = ""
    aspect: str = ""
    """The part of the object that it concerns, such as `the scale-down deadline`."""

    def __str__(self) -> str:
        subject = f"{self.kind} {self.name}".strip()
        return f"{self.action} {' of '.join(filter(None, [self.aspect, subject]))}"


REFUSED_REQUEST = "rollwise.dev/refused-request"
"""On the Event of a refusal: the fields of its `RequestKey`, as JSON."""

UPDATE_STATUS = RequestKey(Action.UPDATE, aspect="the status")


class Verb(Enum):
    """How a write is sent. Each has a precondition, so that no write lands on a state that its plan did not see."""

    CREATE = auto()
    PATCH = auto()  # A merge patch, if the resourceVersion is unchanged.
    PATCH_STATUS = auto()  # The same, to the status subresource.
    PATCH_SPEC = auto()  # A JSON patch, if the generation and those annotations are unchanged. The status may differ.
    ADOPT = auto()  # PATCH, once a live read shows that the new owner is still there.
    UPDATE = auto()  # A merge patch applied by us and sent whole, for kinds that the stock role may not patch.
    EVICT = auto()  # If the uid is unchanged, and the resourceVersion if one is given.
    DELETE = auto()


class Event(Struct, frozen=True):
    """A Kubernetes Event about the reconciled object. One on a write is recorded only if that write succeeds."""

    reason: str
    message: str
    warning: bool = False
    refused: RequestKey | None = None
    """The refused request that the Event reports, if it reports one."""


class Write(Struct, frozen=True):
    """One request that changes an object."""

    key: RequestKey
    verb: Verb
    kind: Kind
    seen: ObjectMeta
    """The object's metadata as the plan saw it, which gives its name and the precondition."""
    body: Json | list[Json] | None = None
    events: tuple[Event, ...] = ()
    housekeeping: bool = False
    """True if nothing depends on the write, so that it comes after the status and blocks nothing.

    Any other write is *required*: those after it are sent only once it has succeeded.
    """
    fallback: Json | None = None
    """For a creation: a merge patch that takes an optional part out of `body`, if the server rejects it as it is."""
    disrupts: ObjectMeta | None = None
    """A pod that Kubernetes deletes because of this write. It is sent only if that pod's eviction would be allowed."""
    log: tuple[str, ...] = ()
    """Lines for the controller's log, which it gets only if the write succeeds."""


class RouterWrite(Struct, frozen=True):
    """A change to a router's object, which is sent whole if its resourceVersion is unchanged.

    `live` is None for an object to create, and `wanted` is None for one to delete.
    """

    key: RequestKey
    ref: Ref
    live: Json | None
    wanted: Json | None
    events: tuple[Event, ...] = ()
    housekeeping: bool = False


class Refusal(Struct, frozen=True):
    """Why a request failed, or had no effect."""

    message: str
    name_taken: bool = False
    """Whether a creation failed because an object of that name exists."""
    invalid_field: str = ""
    """Kubernetes' own validation error, as `<path>: <detail>`."""
    since: datetime | None = None
    """When the request was first refused, with no success since."""
    retry_due: bool = False
    """Whether its back-off is over, so that a plan that still wants the write includes it again."""


Refusals = Mapping[RequestKey, Refusal]


def merge_patch(before: Mapping[str, Any], after: Mapping[str, Any]) -> Json:
    """Returns the smallest JSON merge patch that turns `before` into `after`."""
    patch: Json = dict.fromkeys(key for key in before if key not in after)
    for key, value in after.items():
        previous = before.get(key)
        if value != previous:
            both_objects = isinstance(value, dict) and isinstance(previous, dict)
            patch[key] = merge_patch(before[key], value) if both_objects else value
    return patch


def merged(document: Mapping[str, Any], patch: Mapping[str, Any]) -> Json:
    """Returns a copy of `document` with a JSON merge patch (RFC 7386) applied."""
    result = dict(document)
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict):
            result[key] = merged(result.get(key) or {}, value)
        else:
            result[key] = value
    return result
