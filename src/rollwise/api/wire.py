"""Defines the base classes and field types that say how our objects look as JSON.

A field that holds its default is left out of the JSON, unless it is declared with `required` or `always`.
"""

from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Annotated, Any, TypeVar, cast

from msgspec import Meta, Raw, Struct, field, structs

T = TypeVar("T")

Time = Annotated[datetime, Meta(tz=True)]
Int32 = Annotated[int, Meta(ge=-(2**31), lt=2**31)]
Int64 = Annotated[int, Meta(extra_json_schema={"format": "int64"})]
Seconds64 = Annotated[Int64, Meta(ge=-(2**31), lt=2**31)]
"""A duration that the CRD gives 64 bits. One of more than 68 years is not read, since no time could take it."""
Opaque = dict[str, Any]
"""An object whose fields are someone else's business, such as a plugin's configuration."""

EPOCH = datetime.fromtimestamp(0, UTC)
NO_TEMPLATE = Raw()
"""The value of a pod template that is absent."""

_EARLIEST = datetime(1000, 1, 1, tzinfo=UTC)
_LATEST = datetime(9000, 1, 1, tzinfo=UTC)
_USUAL_YEARS = range(_EARLIEST.year + 1, _LATEST.year - 1)
"""The years that are within both limits in any time zone."""
_LONGEST_SHARED = 63


def clamp_time(time: datetime) -> datetime:
    """Moves `time` into the years 1000 to 9000. It stays long past or far off, and any duration can be added."""
    return time if time.year in _USUAL_YEARS else max(_EARLIEST, min(time, _LATEST))


class ApiStruct(Struct, frozen=True, gc=False, omit_defaults=True, rename="camel"):
    """An immutable object with camelCase fields in JSON. Unknown fields are skipped."""


class StrictStruct(ApiStruct, frozen=True, forbid_unknown_fields=True):
    """An object in which an unknown field is an error, because skipping it would skip what a user asked for."""


class ApiStructWithTimes(ApiStruct, frozen=True):
    """An object with times that users can write, which are clamped so that no arithmetic on them overflows."""

    def __post_init__(self) -> None:
        for name in _time_fields(type(self)):
            if (time := getattr(self, name)) and time.year not in _USUAL_YEARS:
                structs.force_setattr(self, name, clamp_time(time))


@cache
def _time_fields(cls: type) -> tuple[str, ...]:
    return tuple(member.name for member in structs.fields(cls) if member.type in (Time, Time | None))


def share_texts(decoded: ApiStruct, *fields: str) -> None:
    """Replaces these fields' short strings with equal ones that other objects hold, since thousands have the same."""
    for name in fields:
        if len(text := getattr(decoded, name)) <= _LONGEST_SHARED:
            structs.force_setattr(decoded, name, _first_equal(text))


@lru_cache(maxsize=1024)  # Python 3.12 never frees what `sys.intern` is given.
def _first_equal(text: str) -> str:
    return text


class RequiredDefault(Struct, frozen=True):
    """A default factory by which the CRD generator knows a required field."""

    zero: object

    def __call__(self) -> object:
        return self.zero


def required(zero: T) -> T:
    """Declares a field that the CRD demands. It is always written, and reads as `zero` if it is missing."""
    return cast(T, field(default_factory=RequiredDefault(zero)))


def always(zero: T) -> T:
    """Declares an optional field that is written even when it holds `zero`."""
    return field(default_factory=lambda: zero)
