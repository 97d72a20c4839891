"""Compares a write with what the API server stored, since a webhook or an old CRD may alter or drop any part of it.

Fields that the server adds do not count, and nor does an empty value that it leaves out.
"""

from collections.abc import Iterator
from typing import Any

import msgspec

from rollwise.plan.writes import Action, Json, RouterWrite, Verb, Write, merge_patch

_PARTS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_RESIZES = (Action.SCALE, Action.SCALE_UP, Action.SCALE_DOWN)
# The server rewrites much of a new object, such as its quantities. These are the parts that later plans go by.
_CHECKED_AT_CREATION = {"metadata": ("labels", "annotations", "ownerReferences"), "spec": ("replicas", "selector")}


def change_of(write: Write | RouterWrite) -> Json:
    """Returns the part of a write that matters, as a merge patch. For a resize, that is the size alone."""
    if isinstance(write, RouterWrite):
        return merge_patch(write.live or {}, write.wanted) if write.wanted else {}
    body = msgspec.json.decode(msgspec.json.encode(write.body)) or {}
    patch: Json = _as_merge_patch(body) if isinstance(body, list) else body
    if write.verb is Verb.CREATE:
        return _only(patch, _CHECKED_AT_CREATION)
    return _only(patch, {"spec": ("replicas",)}) if write.key.action in _RESIZES else patch


def unkept_fields(write: Write | RouterWrite, stored: Json) -> tuple[str, ...]:
    """Returns the paths, such as `spec.replicas`, at which the stored object differs from the write."""
    return _paths_of_differences(change_of(write), stored)


def unkept_in_response(write: Write, response: bytes) -> tuple[str, ...]:
    """Returns the `unkept_fields` of an encoded object. Of its top-level parts, only those written to are decoded."""
    change, parts = change_of(write), _PARTS.decode(response)
    return _paths_of_differences(change, {name: msgspec.json.decode(parts[name]) for name in change if name in parts})


def _paths_of_differences(wanted: Json, stored: Json) -> tuple[str, ...]:
    return tuple(path.removeprefix(".") for path in _differences(wanted, stored, ""))


def _differences(wanted: Any, stored: Any, path: str) -> Iterator[str]:
    """Yields the path of each value in `wanted` that `stored` does not have."""
    if wanted == stored:
        return
    if isinstance(wanted, dict):
        for field, value in wanted.items():
            yield from _differences(value, stored.get(field) if isinstance(stored, dict) else None, f"{path}.{field}")
    elif isinstance(wanted, list) and isinstance(stored, list) and len(wanted) == len(stored):
        for index, (value, other) in enumerate(zip(wanted, stored, strict=True)):
            yield from _differences(value, other, f"{path}[{index}]")
    elif wanted or stored:
        yield path


def _as_merge_patch(operations: list[Json]) -> Json:
    """Turns a JSON patch into a merge patch. It knows `add` and `remove` of a field, which is all planners use."""
    patch: Json = {}
    for operation in operations:
        *parents, field = (part.replace("~1", "/").replace("~0", "~") for part in operation["path"].split("/")[1:])
        node = patch
        for parent in parents:
            node = node.setdefault(parent, {})
        node[field] = operation.get("value")
    return patch


def _only(patch: Json, fields: dict[str, tuple[str, ...]]) -> Json:
    """Returns the patch with only these fields of these top-level parts."""
    return {
        part: {name: value for name, value in patch.get(part, {}).items() if name in names}
        for part, names in fields.items()
    }
