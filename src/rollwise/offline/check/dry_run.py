"""Applies a plan's writes to its snapshot instead of the cluster, and plans again, as the controller would.

One plan is not the whole answer, since a decision is stored by one plan and acted on by the next.
"""

import dataclasses
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, Protocol, TypeVar

import jsonpatch
import msgspec
from msgspec import Raw, Struct, structs

from rollwise.api.meta import ObjectMeta
from rollwise.offline.check.report import FieldChange, PlannedWrite
from rollwise.plan.analysis import snapshot as analysis
from rollwise.plan.experiment import snapshot as experiment
from rollwise.plan.rollout import snapshot as rollout
from rollwise.plan.writes import RouterWrite, Verb, Write, merged

_MAX_PLANS = 16
_PATCHES = (Verb.PATCH, Verb.PATCH_STATUS, Verb.PATCH_SPEC, Verb.ADOPT)


class _Plan(Protocol):
    """The plan of a Rollout, an AnalysisRun or an Experiment."""

    @property
    def writes(self) -> Sequence[Write | RouterWrite]: ...


S = TypeVar("S", rollout.Snapshot, analysis.Snapshot, experiment.Snapshot)
P = TypeVar("P", bound=_Plan)


@dataclasses.dataclass(frozen=True)
class DryRunResult(Generic[S, P]):
    """The writes of all plans of a dry run, and where it ended."""

    changes: list[PlannedWrite]
    snapshot: S
    """With the changes made."""
    last_plan: P


async def dry_run(snapshot: S, planner: Callable[[S], Awaitable[tuple[S, P]]]) -> DryRunResult[S, P]:
    """Plans and applies the writes, until a plan has none, and returns them all.

    It also ends after a plan that creates or removes an object, since only the cluster can say what follows from that.
    """
    changes: list[PlannedWrite] = []
    for _ in range(_MAX_PLANS):
        snapshot, plan = await planner(snapshot)
        for write in plan.writes:
            snapshot, change = _apply_write(snapshot, write)
            changes.append(change)
        if not plan.writes or any(isinstance(write, Write) and write.verb not in _PATCHES for write in plan.writes):
            break
    return DryRunResult(changes, snapshot, plan)


def _apply_write(snapshot: S, write: Write | RouterWrite) -> tuple[S, PlannedWrite]:
    """Returns the snapshot after a write, and the write as the report shows it."""
    if isinstance(write, RouterWrite):
        assert isinstance(snapshot, rollout.Snapshot)
        objects = {ref: obj for ref, obj in {**snapshot.router_objects, write.ref: write.wanted}.items() if obj}
        fields = tuple(differences(write.live, write.wanted)) if write.live and write.wanted else ()
        change = PlannedWrite(str(write.key), write.ref.kind.kind, write.ref.name, fields)
        return structs.replace(snapshot, router_objects=objects), change
    if write.verb in _PATCHES and write.seen.uid:
        for field, value in structs.asdict(snapshot).items():
            if old := _find_by_uid(value, write.seen):
                new = _apply_patch(old, write.body)
                fields = tuple(differences(_to_json(old), _to_json(new)))
                change = PlannedWrite(str(write.key), write.kind.kind, write.seen.name, fields)
                return structs.replace(snapshot, **{field: _with_replaced(value, old, new)}), change
    return snapshot, PlannedWrite(str(write.key), write.kind.kind, write.seen.name)


def _find_by_uid(value: Any, wanted: ObjectMeta) -> Any:
    """Returns an object from a snapshot's field, which may hold one object, a list of them or a mapping to them."""
    candidates: Iterable[Any] = (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    )
    objects = (obj for obj in candidates if isinstance(getattr(obj, "metadata", None), ObjectMeta))
    return next((obj for obj in objects if obj.metadata.uid == wanted.uid), None)


def _with_replaced(value: Any, old: Struct, new: Struct) -> Any:
    """Returns the value of a snapshot's field with `new` in place of `old`."""
    if isinstance(value, dict):
        return {key: new if obj is old else obj for key, obj in value.items()}
    return [new if obj is old else obj for obj in value] if isinstance(value, list) else new


def _apply_patch(obj: Struct, body: Any) -> Struct:
    """Returns a decoded object with a JSON patch or a merge patch applied."""
    document = jsonpatch.apply_patch(_to_json(obj), body) if isinstance(body, list) else merged(_to_json(obj), body)
    patched: Struct = _keep_unchanged_parts(obj, msgspec.json.decode(msgspec.json.encode(document), type=type(obj)))
    return patched


def _keep_unchanged_parts(old: Any, new: Any) -> Any:
    """Returns `new`, but made of the very values of `old` wherever they are equal.

    Encoding leaves out a default only if it is that very value. One that `_to_json` wrote out and that was read back
    would be encoded, and a router's settings would then seem to have changed.
    """
    if old == new:
        return old
    if isinstance(old, Struct) and type(old) is type(new):
        pairs = zip(old.__struct_fields__, structs.astuple(old), structs.astuple(new), strict=True)
        return structs.replace(old, **{name: _keep_unchanged_parts(before, after) for name, before, after in pairs})
    return new


def _to_json(value: Any) -> Any:
    """Returns a decoded object as JSON, with the defaults that encoding leaves out: `replicas: 1` is not unset."""
    if isinstance(value, Struct):
        pairs = zip(value.__struct_encode_fields__, map(_to_json, structs.astuple(value)), strict=True)
        return {name: item for name, item in pairs if item is not None and item != ""}
    if isinstance(value, Mapping):
        return {key: _to_json(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_to_json(item) for item in value]
    if isinstance(value, Raw):
        return msgspec.json.decode(value) if len(value) else None
    return msgspec.to_builtins(value)


def differences(before: Any, after: Any, path: str = "") -> Iterator[FieldChange]:
    """Lists the fields in which two JSON values differ, each under its path."""
    if before == after:
        return
    if isinstance(before, dict | None) and isinstance(after, dict | None) and (before or after):
        old, new = before or {}, after or {}
        for key in old | new:
            yield from differences(old.get(key), new.get(key), f"{path}.{key}" if path else key)
    elif isinstance(before, list) and isinstance(after, list):
        old, new = _by_label(before), _by_label(after)
        # Conditions are read by their type, but routes by their order.
        if old.keys() == new.keys() and list(old) != list(new) and path != "status.conditions":
            yield FieldChange(path, before, after)
            return
        for label in old | new:
            yield from differences(old.get(label), new.get(label), f"{path}[{label}]")
    else:
        yield FieldChange(path, before, after)


def _by_label(items: list[Any]) -> dict[str, Any]:
    """Returns a list's items by their name or type, if that tells them all apart, and otherwise by their index."""
    for key in ("name", "type"):
        labelled = {str(item[key]): item for item in items if isinstance(item, dict) and key in item}
        if len(labelled) == len(items):
            return labelled
    return {str(index): item for index, item in enumerate(items)}
