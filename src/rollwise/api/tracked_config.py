"""`rollwise.dev/track-config`: which ConfigMaps and Secrets a pod template tracks, and how their copies are named.

A tracked object is a *source*. A revision's ReplicaSet names an immutable *copy* wherever the template names a source,
so its pods read the same content for as long as it exists. The ReplicaSet records which names were replaced.

A copy's name is its source's, and a digest of the source's uid and resourceVersion. No name says anything of content.
"""

import re
from collections.abc import Iterator, Mapping
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from rollwise.api import kinds
from rollwise.api.core import ReplicaSet
from rollwise.api.memo import by_content
from rollwise.api.meta import ObjectMeta
from rollwise.api.pod_codec import TemplateError, load_template
from rollwise.api.pod_template import template_metadata
from rollwise.api.wire import Int32
from rollwise.nesting import decode_text

TRACK_CONFIG = "rollwise.dev/track-config"
"""On a pod template: the setting."""
CONFIG_COPIES = "rollwise.dev/config-copies"
"""On a ReplicaSet: a `CopyRecord`, as JSON."""
CONFIG_UNDO = "rollwise.dev/config-undo"
"""On a Rollout: a `ConfigUndo`, as JSON."""
CONFIG_OF = "rollwise.dev/config-of"
"""The label of a copy. Its value is the Rollout's name, cut to fit."""

CONFIG_KINDS = {"configmap": kinds.CONFIG_MAP, "secret": kinds.SECRET}
"""By the word for each in the setting."""
MAX_SOURCES = 100

_ABSENT = "-was-absent"
MAX_SOURCE_NAME = 253 - len(_ABSENT)
"""Every copy's name is longer than its source's by as much as `_ABSENT`."""

_COPY_NAME = re.compile(rf".+-[0-9a-f]{{{len(_ABSENT) - 1}}}")
_NAME = r"[a-z0-9](?:[-a-z0-9.]{0,251}[a-z0-9])?"
_ENTRY = re.compile(rf"configmap/\*|(?:configmap|secret)/{_NAME}")
_ALL_CONFIG_MAPS = "configmap/*"

_CONTAINER_LISTS = ("initContainers", "containers", "ephemeralContainers")
# Where a pod's spec names config: the path to the reference, the kind, and the field that holds the name.
_REFERENCES = (
    *(
        ((containers, *path), kind, "name")
        for containers in _CONTAINER_LISTS
        for path, kind in (
            (("env", "valueFrom", "configMapKeyRef"), "configmap"),
            (("env", "valueFrom", "secretKeyRef"), "secret"),
            (("envFrom", "configMapRef"), "configmap"),
            (("envFrom", "secretRef"), "secret"),
        )
    ),
    (("volumes", "configMap"), "configmap", "name"),
    (("volumes", "secret"), "secret", "secretName"),
    (("volumes", "projected", "sources", "configMap"), "configmap", "name"),
    (("volumes", "projected", "sources", "secret"), "secret", "name"),
)

_Json = dict[str, Any]


class ConfigRef(NamedTuple):
    """A ConfigMap or a Secret in the Rollout's namespace. It prints as `ConfigMap app`."""

    kind: str
    """A key of `CONFIG_KINDS`."""
    name: str

    def __str__(self) -> str:
        return f"{self.api_kind.kind} {self.name}"

    @property
    def api_kind(self) -> kinds.Kind:
        return CONFIG_KINDS[self.kind]

    @property
    def entry(self) -> str:
        """How the setting spells it: `configmap/app`."""
        return f"{self.kind}/{self.name}"

    def named(self, name: str) -> "ConfigRef":
        """Returns the object of the same kind with that name."""
        return ConfigRef(self.kind, name)


class Tracking(NamedTuple):
    """What a pod template's setting comes to."""

    sources: tuple[ConfigRef, ...] = ()
    """The tracked objects that the pod reads, each once and sorted. There are none if the setting is malformed."""
    optional: tuple[ConfigRef, ...] = ()
    """The sources that the pod can start without, since every reference to them says so."""
    unread: tuple[str, ...] = ()
    """The entries that name something that the pod does not read."""
    is_malformed: bool = False


_NO_TRACKING = Tracking()


def tracking_of(template: Raw) -> Tracking:
    """Returns what a pod template tracks. One without the setting is not even decoded."""
    return _read_tracking(template) if b"track-config" in bytes(template) else _NO_TRACKING


@by_content
def _read_tracking(template: Raw) -> Tracking:
    if (setting := template_metadata(template).annotations.get(TRACK_CONFIG)) is None:
        return _NO_TRACKING
    entries = {entry.strip(" \t\r\n") for entry in setting.split(",")}
    if not all(map(_ENTRY.fullmatch, entries)):
        return Tracking(is_malformed=True)
    try:
        pod = load_template(template)
    except TemplateError:
        return _NO_TRACKING
    is_optional: dict[ConfigRef, bool] = {}
    for ref, reference, _ in _references(pod):
        if ref.entry in entries or (ref.kind == "configmap" and _ALL_CONFIG_MAPS in entries):
            is_optional[ref] = is_optional.get(ref, True) and reference.get("optional") is True
    sources = tuple(sorted(is_optional))
    unread = entries - {_ALL_CONFIG_MAPS} - {source.entry for source in sources}
    return Tracking(sources, tuple(source for source in sources if is_optional[source]), tuple(sorted(unread)))


# References in a pod template.


def config_read_by(template: _Json) -> set[ConfigRef]:
    """Returns the ConfigMaps and Secrets that the template's pods read through variables or volumes."""
    return {ref for ref, _, _ in _references(template)}


def with_renamed_config(template: _Json, new_names: Mapping[ConfigRef, str]) -> _Json:
    """Returns the template with each reference to one of these objects changed to its new name."""
    if not new_names:
        return template
    renamed: _Json = msgspec.json.decode(msgspec.json.encode(template))
    for ref, reference, field in _references(renamed):
        reference[field] = new_names.get(ref, ref.name)
    return renamed


def mentions(template: Raw, name: str) -> bool:
    """Tells whether any string in the template is this name. That will do for a copy's, and needs no decoding."""
    return f'"{name}"'.encode() in bytes(template)


def _references(template: Any) -> Iterator[tuple[ConfigRef, _Json, str]]:
    """Yields each reference to config: what it names, the reference itself, and its field that holds the name."""
    for path, kind, field in _REFERENCES:
        for reference in _objects_at(template, ("spec", *path)):
            if isinstance(name := reference.get(field), str) and name:
                yield ConfigRef(kind, name), reference, field


def _objects_at(node: Any, path: tuple[str, ...]) -> Iterator[_Json]:
    """Yields the objects at a path, going through every item of each list on the way. Other values are skipped."""
    for item in node if isinstance(node, list) else [node]:
        if isinstance(item, dict):
            yield from _objects_at(item.get(path[0]), path[1:]) if path else [item]


# The names of copies.


def copy_name(source: str, rollout_uid: str, source_uid: str, source_version: str) -> str:
    """Returns the name for one Rollout's copy of one version of a source."""
    digest = sha256(f"{rollout_uid} {source_uid} {source_version}".encode()).hexdigest()
    return f"{source}-{digest[: len(_ABSENT) - 1]}"


def is_copy_name(name: str) -> bool:
    """Tells whether the name has the form that `copy_name` gives."""
    return _COPY_NAME.fullmatch(name) is not None


def absent_name(source: str) -> str:
    """Returns the name that stands for an optional source's absence. Nothing of that name is ever created."""
    return source + _ABSENT


def is_absent(copy: str) -> bool:
    """Tells whether the name stands for an absence, and not for a copy."""
    return copy.endswith(_ABSENT)


def source_name(copy: str) -> str:
    """Returns the name of the source that a copy is named after."""
    return copy[: -len(_ABSENT)]


# What a ReplicaSet records.


class CopyRecord(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    """The copies that a ReplicaSet's template names in place of their sources."""

    copies: dict[str, str]
    """The names, by the source's entry, such as `configmap/app`."""
    uids: tuple[str, ...] = ()
    """The copies' uids, by which one is told from a later object of its name."""
    collision_count: Int32 | None = None
    """The `status.collisionCount` that went into the ReplicaSet's pod hash."""

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()

    @property
    def by_source(self) -> dict[ConfigRef, str]:
        """The names of the copies. An entry that is not well formed is left out."""
        refs = ((ConfigRef(*entry.partition("/")[::2]), copy) for entry, copy in self.copies.items())
        return {ref: copy for ref, copy in refs if ref.kind in CONFIG_KINDS and source_name(copy) == ref.name}


def recorded_copies(rs: ReplicaSet) -> CopyRecord | None:
    """Returns the ReplicaSet's record, or None if it has none that can be read."""
    text = rs.metadata.annotations.get(CONFIG_COPIES)
    try:
        return decode_text(text, CopyRecord) if text else None
    except msgspec.DecodeError:
        return None


def with_sources(template: _Json, rs: ReplicaSet, present: Raw) -> _Json:
    """Returns the template of `rs` with sources in place of copies, except those that the `present` template names.

    The `undo` of Argo Rollouts' kubectl plugin puts the copies' names into the spec, and still means this ReplicaSet.
    """
    record = recorded_copies(rs)
    copies = record.by_source.items() if record else ()
    sources = {source.named(copy): source.name for source, copy in copies if not mentions(present, copy)}
    return with_renamed_config(template, sources)


def changed_sources(before: ReplicaSet, after: ReplicaSet) -> list[ConfigRef]:
    """Lists the sources that both revisions track, and of which they have different content."""
    old, new = (record.by_source if record else {} for record in map(recorded_copies, (before, after)))
    return [source for source, copy in new.items() if old.get(source, copy) != copy]


# What `undo` asks for.


class ConfigUndo(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    """Asks for a kept revision although the sources have other content, until a source or the template changes."""

    pod_hash: str
    sources: dict[str, str] | None = None
    """For each source's entry, a copy of what it held at the time. The controller fills that in."""

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()


def asks_for_config(rollout: ObjectMeta, template: Raw) -> bool:
    """Tells whether a Rollout's template tracks any source, or the Rollout asks for an undo."""
    return bool(tracking_of(template).sources) or CONFIG_UNDO in rollout.annotations


def requested_undo(rollout: ObjectMeta) -> ConfigUndo | None:
    """Returns the Rollout's undo, or None if it has none that can be read."""
    text = rollout.annotations.get(CONFIG_UNDO)
    try:
        return decode_text(text, ConfigUndo) if text else None
    except msgspec.DecodeError:
        return None
