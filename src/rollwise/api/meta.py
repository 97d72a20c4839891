"""Defines object metadata, owner references, label selectors, and the base class of the five kinds."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TypeVar

import msgspec
from msgspec import Raw, field
from msgspec.structs import replace

from rollwise.api.decoding import FieldDecodeError, UnreadField, decode_readable
from rollwise.api.kinds import Kind
from rollwise.api.names import LAST_APPLIED
from rollwise.api.wire import ApiStruct, StrictStruct, Time, clamp_time, required, share_texts


class OwnerReference(ApiStruct, frozen=True, kw_only=True):
    """An object's reference to the object that owns it."""

    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False
    block_owner_deletion: bool = False


def controller_reference(kind: Kind, name: str, uid: str) -> dict[str, object]:
    """Returns the entry of `ownerReferences` that makes the named object another's controller."""
    return {
        "apiVersion": kind.api_version,
        "kind": kind.kind,
        "name": name,
        "uid": uid,
        "controller": True,
        "blockOwnerDeletion": True,
    }


class ObjectMeta(ApiStruct, frozen=True, kw_only=True):
    """The parts of an object's metadata that Rollwise reads."""

    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    owner_references: tuple[OwnerReference, ...] = ()
    creation_timestamp: Time | None = None
    deletion_timestamp: Time | None = None

    @property
    def controller(self) -> OwnerReference | None:
        """Returns the reference to the owner that controls the object, or None."""
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None


def shrink(decoded: ObjectMeta) -> None:
    """Drops the copy of the object that `kubectl apply` keeps in an annotation, and shares the strings that recur."""
    decoded.annotations.pop(LAST_APPLIED, None)
    share_texts(decoded, "namespace")
    for owner in decoded.owner_references:
        share_texts(owner, "api_version", "kind")


class PodMetadata(StrictStruct, frozen=True, kw_only=True):
    """Labels and annotations to put on other objects."""

    labels: dict[str, str] = field(default_factory=dict)
    """The labels to add."""
    annotations: dict[str, str] = field(default_factory=dict)
    """The annotations to add."""


class LabelRequirement(ApiStruct, frozen=True, kw_only=True):
    """A condition on one label."""

    key: str = required("")
    """The label's key."""
    operator: str = required("")
    """`In`, `NotIn`, `Exists` or `DoesNotExist`."""
    values: tuple[str, ...] = ()
    """The values for `In` and `NotIn`. The other operators take none."""

    @property
    def well_formed(self) -> bool:
        """Returns whether the operator is known, and has values exactly if it takes them."""
        return self.operator in (("In", "NotIn") if self.values else ("Exists", "DoesNotExist"))

    def matches(self, labels: Mapping[str, str]) -> bool:
        """Returns whether the labels meet the condition. None meet one that is not well formed."""
        found = labels.get(self.key) in self.values if self.values else self.key in labels
        return self.well_formed and found == (self.operator in ("In", "Exists"))

    def __str__(self) -> str:
        if self.values:
            return f"{self.key} {self.operator.lower()} ({','.join(sorted(self.values))})"
        return self.key if self.operator == "Exists" else f"!{self.key}"


class LabelSelector(ApiStruct, frozen=True, kw_only=True):
    """Selects the objects whose labels meet all of its conditions."""

    match_labels: dict[str, str] = field(default_factory=dict)
    """The labels that an object must have, with these values."""
    match_expressions: tuple[LabelRequirement, ...] = ()

    @property
    def empty(self) -> bool:
        """Returns whether it has no condition, and so selects everything."""
        return not self.match_labels and not self.match_expressions

    def matches(self, labels: Mapping[str, str]) -> bool:
        """Returns whether the labels meet all of its conditions."""
        has_labels = self.match_labels.items() <= labels.items()
        return has_labels and all(expression.matches(labels) for expression in self.match_expressions)

    def __str__(self) -> str:
        """Returns the selector as kubectl takes it, and as an autoscaler reads it from `status.selector`."""
        if not all(expression.well_formed for expression in self.match_expressions):
            return "<error>"
        terms = [(key, f"{key}={value}") for key, value in self.match_labels.items()]
        terms += [(expression.key, str(expression)) for expression in self.match_expressions]
        return ",".join(text for _, text in sorted(terms, key=lambda term: term[0])) or "<none>"


def parse_time(text: str) -> datetime | None:
    """Parses an RFC 3339 time, as from an annotation, and clamps it. Returns None if the text is not one."""
    try:
        return clamp_time(msgspec.convert(text, Time))
    except msgspec.ValidationError:
        return None


def format_time(time: datetime) -> str:
    """Formats a time as RFC 3339 in UTC, to the whole second."""
    return time.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


class Resource(ApiStruct, frozen=True, kw_only=True):
    """The base class of the five kinds. One bad value does not stop the rest of such an object from being read."""

    metadata: ObjectMeta
    unread: tuple[UnreadField, ...] = ()
    """The parts of `spec` that could not be read and were left out. It is not stored in the cluster."""

    @property
    def decode_error(self) -> str:
        """Returns the first part of `spec` that could not be read and why, or "" if all of it could."""
        return str(self.unread[0]) if self.unread else ""


R = TypeVar("R", bound=Resource)


def decode_resource(decoder: msgspec.json.Decoder[R], data: bytes | Raw, *, limited: bool = False) -> R:
    """Decodes an object, leaving out each bad value of its spec and status. Only bad metadata raises.

    With `limited`, the lists and maps of its spec are cut to the limits of `decoding`.
    """
    resource, unread = decode_readable(decoder, data, limited="spec" if limited else "")
    shrink(resource.metadata)
    for part in unread:
        if part.path[0] == "metadata":
            raise FieldDecodeError(part)
    return replace(resource, unread=tuple(part for part in unread if part.path[0] == "spec")) if unread else resource
