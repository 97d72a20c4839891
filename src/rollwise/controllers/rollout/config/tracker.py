"""Follows the ConfigMaps and Secrets that Rollouts track, and works out which copies are equal to their source.

A kind is watched from the first Rollout that needs it, for metadata only, and only sources and copies are cached.
Content is read when a source's version has moved. A copy is named after the version that it was made from, so a new
leader reads nothing for a source that has not been touched since.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from msgspec import structs

from rollwise.api import kinds
from rollwise.api.core import ReplicaSet
from rollwise.api.meta import ObjectMeta
from rollwise.api.names import fit_label_value
from rollwise.api.release import token_of
from rollwise.api.rollout import Rollout
from rollwise.api.tracked_config import (
    CONFIG_KINDS,
    CONFIG_UNDO,
    MAX_SOURCES,
    ConfigRef,
    CopyRecord,
    absent_name,
    copy_name,
    mentions,
    recorded_copies,
    requested_undo,
    source_name,
    tracking_of,
)
from rollwise.controllers.rollout.config.objects import ConfigHeader, decode_header, decode_with_content
from rollwise.kube.cache import same_version
from rollwise.kube.client import Client
from rollwise.kube.errors import ApiError
from rollwise.kube.resources import Key, key_of
from rollwise.kube.selective_informer import SelectiveInformer
from rollwise.plan.rollout.snapshot import Snapshot
from rollwise.plan.rollout.tracked_config import READ_CONFIG, ConfigState, SourceState
from rollwise.plan.validation import with_effective_template
from rollwise.runtime.caches import Caches, get_if_exists
from rollwise.runtime.reads import Reads

PERMISSION_ADVICE = {
    "configmap": "the chart's trackConfig.configMaps grants that",
    "secret": "the chart's trackConfig.secrets, or `rollwise install --track-secrets`, grants that",
}


@dataclass(slots=True)
class _Followed:
    """What is remembered of one Rollout."""

    sources: tuple[ConfigRef, ...] = ()
    absent: tuple[ConfigRef, ...] = ()
    """The sources that a live read has not found, and that the watch has not brought since."""
    deleted_copies: tuple[tuple[str, bytes], ...] = ()
    """The name and digest of each copy that has been deleted while a ReplicaSet names it."""
    fingerprint: int | None = None
    changed_at: datetime | None = None


class ConfigTracker:
    """The watches of ConfigMaps and Secrets, and the Rollouts that they are for."""

    def __init__(self, reader: Client, caches: Caches, namespace: str, now: Callable[[], datetime]) -> None:
        """`namespace` is the one to watch, or empty for all."""
        self._reader, self._caches, self._namespace, self._now = reader, caches, namespace, now
        self._informers: dict[str, SelectiveInformer[ConfigHeader]] = {}
        self._followed: dict[Key, _Followed] = {}
        self._cut_names: dict[Key, Key] = {}
        """The followed Rollouts whose name is too long for a label, by their namespace and the label's value."""
        self._readers: dict[str, dict[Key, tuple[str, ...]]] = {kind: {} for kind in CONFIG_KINDS}
        """By kind and source, the names of the Rollouts that track it."""

    def begin_term(self) -> None:
        """Drops the Rollouts that went while another process led, and lets the others' quiet time begin again."""
        for key, followed in list(self._followed.items()):
            followed.fingerprint = None
            if self._caches.rollouts.get(*key) is None:
                self.forget(key)

    def forget(self, key: Key) -> None:
        """Drops all that is kept for a Rollout."""
        if key in self._followed:
            self._follow(key, ())
            del self._followed[key]
            self._cut_names.pop((key[0], fit_label_value(key[1])), None)

    async def add_to_snapshot(self, snapshot: Snapshot, reads: Reads) -> Snapshot:
        """Returns the snapshot with the Rollout's sources and copies, or as it is if there are none."""
        rollout = with_effective_template(snapshot.rollout, snapshot.workload)
        key, sources = key_of(rollout.metadata), _sources_of(rollout)
        records = {rs.pod_hash: record for rs in snapshot.replica_sets if (record := recorded_copies(rs))}
        needed = {ref.kind for refs in (sources, *(record.by_source for record in records.values())) for ref in refs}
        needed |= {kind for kind in self._informers if self._copies(kind, rollout.metadata)}
        if not needed and CONFIG_UNDO not in rollout.metadata.annotations:
            self.forget(key)
            return snapshot
        followed, current = self._follow(key, sources), records.get(rollout.status.current_pod_hash)
        followed.deleted_copies = tuple(
            deleted for deleted in followed.deleted_copies if _is_named(deleted[0], snapshot.replica_sets)
        )
        states: dict[ConfigRef, SourceState] = {}
        copies: dict[ConfigRef, ObjectMeta] = {}
        for kind in sorted(kind for kind in needed if READ_CONFIG[kind] not in reads.refused):
            async with reads.refusable(READ_CONFIG[kind], is_harmless=True):
                await self._wait_for_watch(kind)
                of_kind = [source for source in sources if source.kind == kind]
                states |= {ref: await self._state_of(reads.client, rollout.metadata, ref, current) for ref in of_kind}
                copies |= {
                    ConfigRef(kind, copy.name): copy.as_object_meta() for copy in self._copies(kind, rollout.metadata)
                }
        config = ConfigState(
            changed_at=self._note_changes(followed, rollout, token_of(rollout, snapshot.workload)),
            kinds=[kind for kind in needed if READ_CONFIG[kind] not in reads.refused],
            sources=states,
            copies=copies,
            unused=[ref for ref in copies if not self._is_in_use(ref.name, key[0], snapshot.replica_sets)],
        )
        return structs.replace(snapshot, config=config, refusals={**snapshot.refusals, **reads.refused})

    # For the writer.

    def informer(self, kind: str) -> SelectiveInformer[ConfigHeader]:
        """Returns the informer of a kind, and starts it at its first use."""
        if kind not in self._informers:
            # Its first list keeps only what is wanted by then. Any other source would need a GET of its own.
            for rollout in self._caches.rollouts.values():
                if key_of(rollout.metadata) not in self._followed and (
                    sources := _sources_of(self._caches.with_template(rollout))
                ):
                    self._follow(key_of(rollout.metadata), sources)
            self._informers[kind] = SelectiveInformer(
                self._reader,
                CONFIG_KINDS[kind],
                decode_header,
                namespace=self._namespace,
                is_wanted=lambda header: header.copy_of is not None or key_of(header) in self._readers[kind],
                on_change=partial(self._on_change, kind),
                indexes={"copy of": _by_rollout_label},
            )
            self._caches.ensure_started(self._informers[kind])
        return self._informers[kind]

    async def read(
        self, client: Client, namespace: str, ref: ConfigRef
    ) -> tuple[ConfigHeader | None, dict[str, object]]:
        """Gets an object, brings the cache up to date, and returns its header and content, or None if it is gone."""
        informer = self.informer(ref.kind)
        before = informer.get(namespace, ref.name)
        if (response := await get_if_exists(client, ref.api_kind, (namespace, ref.name))) is None:
            if before and informer.forget(before):
                self._on_change(ref.kind, before, None)
            return None, {}
        header, content = decode_with_content(response)
        self.remember(ref.kind, header)
        return header, content

    def remember(self, kind: str, header: ConfigHeader) -> None:
        """Caches what a request has returned. If the cache has that version already, it gets the digest."""
        informer = self.informer(kind)
        before = informer.get(*key_of(header))
        informer.take_in(header)
        cached = informer.get(*key_of(header))
        if cached and same_version(cached, header):
            cached.digest, cached.is_immutable, cached.objection = header.digest, header.is_immutable, header.objection
        if cached is not before:  # The watch's event for this version is dropped, and other Rollouts may track it too.
            self._on_change(kind, before, cached)
        informer.drop(key_of(header))

    def had_content(self, rollout: Key, copy: str, digest: bytes) -> bool:
        """Tells whether one of the Rollout's copies is known to have had this content until it was deleted."""
        followed = self._followed.get(rollout)
        return followed is not None and (copy, digest) in followed.deleted_copies

    # Sources and their copies.

    async def _wait_for_watch(self, kind: str) -> None:
        """Returns once the kind's cache is filled. Raises KubeError while it cannot be, or may not be kept current."""
        informer = self.informer(kind)
        await informer.wait_for_first_attempt()
        await informer.wait_for_relist()
        if error := informer.forbidden:
            raise ApiError(error.code, error.reason, f"{error}; {PERMISSION_ADVICE[kind]}")
        if informer.error and not informer.is_synced:
            raise informer.error.with_traceback(None)

    async def _state_of(
        self, client: Client, rollout: ObjectMeta, source: ConfigRef, current: CopyRecord | None
    ) -> SourceState:
        """Compares a source with the Rollout's copies of it. `current` is the record of the current revision."""
        followed, namespace = self._followed[key_of(rollout)], rollout.namespace
        header = self.informer(source.kind).get(namespace, source.name)
        copies = [copy for copy in self._copies(source.kind, rollout) if source_name(copy.name) == source.name]
        if header and header.copy_of is None and current and (name := current.copies.get(source.entry)):
            # The current revision's copy was made from this very version, and has been checked before it was named.
            is_checked = any(copy.name == name and copy.uid in current.uids for copy in copies)
            if is_checked and name == _new_name(rollout, header) and not header.digest:
                return SourceState((name,), name)
        if not (header.digest if header else source in followed.absent):
            header, _ = await self.read(client, namespace, source)
        followed.absent = (*(ref for ref in followed.absent if ref != source), *([] if header else [source]))
        if header is None:
            return SourceState((absent_name(source.name),))
        name = _new_name(rollout, header)
        if header.copy_of is not None or header.objection:
            return SourceState((), name, is_copy=header.copy_of is not None, objection=header.objection)
        equal = [copy.name for copy in copies if await self._is_equal(client, source.kind, copy, header)]
        deleted = {name, *(copy for copy, digest in followed.deleted_copies if digest == header.digest)}
        deleted -= {copy.name for copy in copies}
        return SourceState((*equal, *sorted(copy for copy in deleted if source_name(copy) == source.name)), name)

    async def _is_equal(self, client: Client, kind: str, copy: ConfigHeader, source: ConfigHeader) -> bool:
        """Tells whether a copy has the source's content for good. Its name proves nothing: anyone may make it."""
        read = copy if copy.digest else (await self.read(client, copy.namespace, ConfigRef(kind, copy.name)))[0]
        return read is not None and read.uid == copy.uid and read.is_immutable and read.digest == source.digest

    def _copies(self, kind: str, rollout: ObjectMeta) -> list[ConfigHeader]:
        labelled = self.informer(kind).indexed("copy of", (rollout.namespace, fit_label_value(rollout.name)))
        return [copy for copy in labelled if copy.owner_uid in (rollout.uid, "")]

    def _is_in_use(self, copy: str, namespace: str, own: Sequence[ReplicaSet]) -> bool:
        """Tells whether any ReplicaSet names the copy. Only if none of its `own` does are all searched."""
        others = (rs for rs in self._caches.replica_sets.values() if rs.metadata.namespace == namespace)
        return _is_named(copy, own) or any(mentions(rs.spec.template, copy) for rs in others)

    def _note_changes(self, followed: _Followed, rollout: Rollout, token: str) -> datetime:
        """Returns when the template, a source's content, the undo or a group's token last changed."""
        namespace, undo = rollout.metadata.namespace, requested_undo(rollout.metadata)
        headers = (self.informer(source.kind).get(namespace, source.name) for source in followed.sources)
        contents = (header and (header.digest or header.resource_version) for header in headers)
        wanted = rollout.metadata.uid, bytes(rollout.spec.template), undo and undo.pod_hash, token
        fingerprint = hash((*wanted, *contents))
        if followed.changed_at is None or fingerprint != followed.fingerprint:
            followed.fingerprint, followed.changed_at = fingerprint, self._now()
        return followed.changed_at

    # Who needs what.

    def _follow(self, key: Key, sources: tuple[ConfigRef, ...]) -> _Followed:
        """Sets the sources that a Rollout tracks, and drops from the caches those that none does any more."""
        (namespace, name), followed = key, self._followed.setdefault(key, _Followed())
        if (label := fit_label_value(name)) != name:
            self._cut_names[namespace, label] = key
        if sources == followed.sources:
            return followed
        for source in {*sources} ^ {*followed.sources}:
            readers, source_key = self._readers[source.kind], (namespace, source.name)
            others = tuple(reader for reader in readers.pop(source_key, ()) if reader != name)
            if source in sources or others:
                readers[source_key] = (*others, name) if source in sources else others
            elif source.kind in self._informers:
                self._informers[source.kind].drop(source_key)
        followed.sources, followed.absent = sources, ()
        return followed

    def _on_change(self, kind: str, old: ConfigHeader | None, new: ConfigHeader | None) -> None:
        """Queues the Rollouts that track the object, or whose copy it is."""
        for header in filter(None, (old, new)):
            namespace, ref = header.namespace, ConfigRef(kind, header.name)
            for name in self._readers[kind].get(key_of(header), ()):
                followed = self._followed[namespace, name]
                followed.absent = tuple(absent for absent in followed.absent if absent != ref)
                self._caches.enqueue(kinds.ROLLOUT, (namespace, name))
            labelled = namespace, header.copy_of or ""
            if owner := self._followed.get(key := self._cut_names.get(labelled, labelled)):
                if new is None and header.is_immutable:
                    owner.deleted_copies = tuple({*owner.deleted_copies, (header.name, header.digest)})
                self._caches.enqueue(kinds.ROLLOUT, key)


def _sources_of(rollout: Rollout) -> tuple[ConfigRef, ...]:
    """Returns what the Rollout's template tracks. Too many is an InvalidSpec, and none of them is read."""
    sources = tracking_of(rollout.spec.template).sources
    return sources if len(sources) <= MAX_SOURCES else ()


def _new_name(rollout: ObjectMeta, source: ConfigHeader) -> str:
    return copy_name(source.name, rollout.uid, source.uid, source.resource_version)


def _is_named(copy: str, replica_sets: Sequence[ReplicaSet]) -> bool:
    return any(mentions(rs.spec.template, copy) for rs in replica_sets)


def _by_rollout_label(header: ConfigHeader) -> Iterator[Hashable]:
    if header.copy_of is not None:
        yield header.namespace, header.copy_of
