"""Has each traffic router read its settings and its objects, and turns its errors into problems."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from rollwise.api.rollout import Rollout
from rollwise.api.validation.errors import FieldError, Path
from rollwise.plan.validation.lookups import Lookups
from rollwise.plan.validation.problems import Problem, Stops, stopping
from rollwise.routers.common.settings import TRAFFIC_ROUTING, ObjectNotFound
from rollwise.routers.contract import InvalidSpec, Observed, RouteError, Router
from rollwise.routers.observation import observe_all
from rollwise.routers.registry import PluginNotInstalled, valid_routers

_MUST_EXIST = ("Ingress", "VirtualService", "VirtualRouter", "Mapping")
"""The kinds that Argo Rollouts' validation looks for. It misses any other only when it sets a weight."""
_OWN_FIELD = re.compile(rf"{re.escape('.'.join(TRAFFIC_ROUTING))}(\S*): (.*)", re.DOTALL)
_PATH_PART = re.compile(r"\[(\d+)\]|\[([^\]]*)\]|([^.\[]+)")


class RouterReading(NamedTuple):
    """What a Rollout's routers have read."""

    observed: list[tuple[Router, Observed]]
    """Each router, or as much of it as can be read, with the traffic that it shows."""
    is_whole: bool
    """Whether every router could be read without an error."""
    problems: list[Problem]


def read_routers(rollout: Rollout, lookups: Lookups) -> RouterReading:
    """Builds the Rollout's routers, and returns what they observe and what is wrong with them."""
    routers, invalid = valid_routers(rollout, lookups.router_flags, lookups.router_plugins)
    observed, broken = observe_all(routers, lookups.router_objects, lookups.router_errors)
    errors = [*invalid, *broken]
    ignored: list[FieldError] = []
    for router in routers:
        with suppress(RouteError):  # A plugin's failure to give warnings stops nothing either.
            ignored += router.ignored_fields()
    problems = [*_problems(errors, complete=lookups.complete), *stopping(Stops.NOTHING, ignored)]
    return RouterReading(observed, not errors, problems)


def _problems(errors: list[RouteError], *, complete: bool) -> Iterator[Problem]:
    """Yields a problem for each error. Offline, a missing object or plugin is none.

    Each stops at least a new revision: without a working router no first deploy is Healthy under Argo Rollouts either.
    """
    for error in errors:
        if complete or not isinstance(error, ObjectNotFound | PluginNotInstalled):
            is_missing = isinstance(error, ObjectNotFound) and error.ref.kind.kind in _MUST_EXIST
            stops = Stops.EVERYTHING if is_missing or isinstance(error, InvalidSpec) else Stops.NEW_REVISION
            yield Problem(stops, _as_field_error(str(error)), str(error))


def _as_field_error(message: str) -> FieldError:
    """Splits a router's message into a field path and a text. It begins with a path if the fault is in the Rollout."""
    if not (match := _OWN_FIELD.fullmatch(message)):
        return FieldError(TRAFFIC_ROUTING, message)
    parts: Path = tuple(int(index) if index else key or name for index, key, name in _PATH_PART.findall(match[1]))
    return FieldError((*TRAFFIC_ROUTING, *parts), match[2])
