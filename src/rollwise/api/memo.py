"""Memoizes pure functions whose arguments are API objects. A caller must not change a result, since it is shared.

Where many results are kept, arguments are remembered by a digest, so that a large one is not kept alive.
"""

import operator
from collections.abc import Callable, Hashable
from functools import wraps
from hashlib import sha256
from typing import Concatenate, ParamSpec, TypeVar, TypeVarTuple

import msgspec

from rollwise.api.meta import Resource

P = ParamSpec("P")
Arguments = TypeVarTuple("Arguments")
T = TypeVar("T")
R = TypeVar("R", bound=Resource)

_MAX_RESULTS = 512
_MAX_OBJECTS = 16_384


def by_content(function: Callable[P, T]) -> Callable[P, T]:
    """Memoizes a function by the content of its arguments, so that objects with equal content share a result."""
    results: dict[Hashable, T] = {}

    @wraps(function)
    def memoized(*args: P.args, **kwargs: P.kwargs) -> T:
        key = (*map(_cache_key, (*args, *kwargs.values())), *kwargs)
        result = results.pop(key) if key in results else function(*args, **kwargs)
        _store(results, key, result, _MAX_RESULTS)
        return result

    return memoized


def for_latest(function: Callable[[*Arguments], T]) -> Callable[[*Arguments], T]:
    """Memoizes the result for the latest arguments, by identity. It is for what one plan asks several times."""
    latest: tuple[tuple[object, ...], T] | None = None

    @wraps(function)
    def memoized(*arguments: *Arguments) -> T:
        nonlocal latest
        known = latest
        if known is None or not all(map(operator.is_, known[0], arguments)):
            known = latest = arguments, function(*arguments)
        return known[1]

    return memoized


def once_per_generation(function: Callable[Concatenate[R, P], T]) -> Callable[Concatenate[R, P], T]:
    """Memoizes one result for each object, until its spec, labels, annotations or another argument changes.

    The function must not read the object's status. The content is compared and not `metadata.generation`, which misses
    a change to the template of a `workloadRef`, and which a manifest does not have.
    """
    results: dict[Hashable, tuple[Hashable, T]] = {}

    @wraps(function)
    def memoized(obj: R, /, *args: P.args, **kwargs: P.kwargs) -> T:
        metadata = obj.metadata
        key = (metadata.namespace, metadata.name)
        inputs = (getattr(obj, "spec", None), obj.unread, metadata.uid, metadata.labels, metadata.annotations)
        version = hash((*map(_cache_key, (inputs, *args, *kwargs.values())), *kwargs))
        known = results.pop(key, None)
        if known is None or known[0] != version:
            known = version, function(obj, *args, **kwargs)
        _store(results, key, known, _MAX_OBJECTS)
        return known[1]

    return memoized


def _store(results: dict[Hashable, T], key: Hashable, result: T, limit: int) -> None:
    """Adds a result as the newest, and drops the oldest if there are more than `limit`."""
    results[key] = result
    if len(results) > limit:
        del results[next(iter(results))]


def _cache_key(argument: object) -> Hashable:
    """Returns a digest of a struct, a tuple or bytes, and any other argument as it is."""
    if isinstance(argument, (msgspec.Struct, tuple)):
        argument = msgspec.json.encode(argument)
    return sha256(argument).digest() if isinstance(argument, (bytes, msgspec.Raw)) else argument
