"""Sends a plan's writes, each with a precondition, and raises `Stale` where the plan's view was out of date.

Election is not fencing, and caches lag. The preconditions are what keeps a late or ill-informed write from landing. Any
other error is passed on, and becomes a refusal: see the top of `plan/reconcile/loop.py`.
"""

import logging
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import msgspec

from rollwise.api import kinds
from rollwise.api.core import Pod
from rollwise.api.kinds import Kind
from rollwise.api.meta import ObjectMeta
from rollwise.kube.client import Client, PatchType
from rollwise.kube.errors import ApiError, is_lasting
from rollwise.kube.resources import key_of
from rollwise.plan.reconcile.alterations import unkept_in_response
from rollwise.plan.writes import Json, Verb, Write, merged
from rollwise.runtime.caches import Caches

log = logging.getLogger(__name__)

# A JSON patch whose test fails is answered with 422.
_MAYBE_STALE = (404, 409, 422)
_ANNOTATIONS = "/metadata/annotations/"
_MAY_BE_ESCAPED = re.compile(r"[<>&]|[^ -~]")


class Stale(Exception):
    """The object has changed since the plan saw it. The cache has been brought up to date: plan again."""


def _annotation_tests(operations: list[Json], seen: ObjectMeta) -> Iterator[Json]:
    """Yields a test that each annotation to be changed is as it was seen, since no generation counts annotations.

    For the API server, a test for null holds where there is no such key. It compares strings as they are encoded, so
    a value that Go may escape otherwise than we do goes untested. Only free text is such a value, and never a mark
    that a decision reads.
    """
    for operation in operations:
        if (path := operation["path"]).startswith(_ANNOTATIONS):
            key = path.removeprefix(_ANNOTATIONS).replace("~1", "/").replace("~0", "~")
            value = seen.annotations.get(key)
            if value is None or not _MAY_BE_ESCAPED.search(value):
                yield {"op": "test", "path": path, "value": value}


class Writer:
    """Sends the writes of one plan. A second write to an object is conditional on the result of the first."""

    def __init__(
        self,
        client: Client,
        caches: Caches,
        owner_kind: Kind,
        owner: ObjectMeta,
        *,
        seen: Collection[str] = (),
        pods: Sequence[Pod] = (),
    ) -> None:
        """The owner is the object being reconciled, and `seen` has the uids of the children in its snapshot."""
        self._client, self._caches, self._owner_kind, self._owner = client, caches, owner_kind, owner
        self._seen, self._pods = seen, pods
        self._written: dict[tuple[Kind, str], ObjectMeta] = {}

    async def apply(self, write: Write) -> tuple[str, ...]:
        """Sends the write, caches the response, and returns the fields that were not kept.

        Raises Stale or KubeError.
        """
        seen = self._written.get((write.kind, write.seen.name), write.seen)
        if write.disrupts:
            await self._try_eviction(write.disrupts)
        try:
            response = await self._send(write, seen)
        except ApiError as error:
            if error.code in _MAYBE_STALE and await self._was_stale(write, seen, error):
                raise Stale from error
            raise
        if write.verb is Verb.DELETE and write.kind is not kinds.POD:
            self._caches.forget(write.kind, seen)
        if write.verb in (Verb.DELETE, Verb.EVICT):
            return ()
        if write.kind is not kinds.POD:
            self._written[write.kind, seen.name] = self._remember(write.kind, response)
        return unkept_in_response(write, response)

    async def _send(self, write: Write, seen: ObjectMeta) -> bytes:
        """Makes the request for the write's verb, conditional on the object still being as `seen`."""
        client, kind, (namespace, name) = self._client, write.kind, key_of(seen)
        body: Any = write.body
        match write.verb:
            case Verb.CREATE:
                return await self._create(write, namespace)
            case Verb.PATCH | Verb.PATCH_STATUS | Verb.ADOPT:
                if write.verb is Verb.ADOPT:
                    await self._confirm_owner()
                # Not `merged`, which would drop the patch's own nulls.
                body = body | {"metadata": body.get("metadata", {}) | {"resourceVersion": seen.resource_version}}
                subresource = "status" if write.verb is Verb.PATCH_STATUS else ""
                return await client.patch(kind, namespace, name, body, subresource=subresource)
            case Verb.PATCH_SPEC:
                tests = [
                    {"op": "test", "path": "/metadata/uid", "value": seen.uid},
                    {"op": "test", "path": "/metadata/generation", "value": seen.generation},
                ]
                return await client.patch(
                    kind, namespace, name, [*tests, *_annotation_tests(body, seen), *body], type=PatchType.JSON
                )
            case Verb.UPDATE:
                return await client.replace(kind, namespace, name, merged(await self._whole_object(kind, seen), body))
            case Verb.EVICT:
                return await self._evict(seen, resource_version=seen.resource_version or None)
            case Verb.DELETE:
                # A disruption budget cannot be computed while a pod that is still stopping has lost its ReplicaSet.
                foreground, version = kind is kinds.REPLICA_SET, seen.resource_version
                return await client.delete(
                    kind, namespace, name, uid=seen.uid, resource_version=version, foreground=foreground
                )

    async def _evict(self, pod: ObjectMeta, *, resource_version: str | None = None, dry_run: bool = False) -> bytes:
        options: dict[str, Any] = {"preconditions": {"uid": pod.uid, "resourceVersion": resource_version}}
        options |= {"dryRun": ["All"]} if dry_run else {}
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}, "deleteOptions": options}
        return await self._client.create(kinds.POD, pod.namespace, body, name=pod.name, subresource="eviction")

    async def _try_eviction(self, pod: ObjectMeta) -> None:
        """Raises what evicting the pod would, as for its disruption budget, or Stale if it is gone. Nothing goes."""
        try:
            await self._evict(pod, dry_run=True)
        except ApiError as error:
            if error.code in (404, 409):
                raise Stale from error
            raise

    async def _create(self, write: Write, namespace: str) -> bytes:
        """Creates the object, or else its fallback. Only a rejection gives up the optional part, never an outage."""
        body: Any = write.body
        try:
            return await self._client.create(write.kind, namespace, body)
        except ApiError as error:
            if write.fallback is None or error.code == 409 or not is_lasting(error):
                raise
            response = await self._client.create(write.kind, namespace, merged(body, write.fallback))
            log.warning("Created %s %s without what was rejected: %s", write.kind.kind, write.seen.name, error)
            return response

    async def _whole_object(self, kind: Kind, seen: ObjectMeta) -> Any:
        """Returns the object with all its fields, which the caches lack and an update must send. Raises Stale."""
        if kind is kinds.POD:  # The stock role may list pods, but not get one.
            return msgspec.json.decode(next(pod.raw for pod in self._pods if pod.metadata.uid == seen.uid))
        response = await self._client.get(kind, *key_of(seen))
        live = self._remember(kind, response)
        if (live.uid, live.generation) != (seen.uid, seen.generation):
            raise Stale
        return msgspec.json.decode(response)

    async def _confirm_owner(self) -> None:
        """Raises Stale unless the API server still has the owner.

        If a Rollout that was deleted with `--cascade=orphan` adopted a ReplicaSet, its pods would be collected after
        all.
        """
        owner = self._owner
        live = await self._refresh(self._owner_kind, owner)
        if not live or live.uid != owner.uid or live.deletion_timestamp:
            raise Stale

    async def _was_stale(self, write: Write, seen: ObjectMeta, error: ApiError) -> bool:
        """Returns whether a 404, 409 or 422 came from a stale view. It reads the object again to find out."""
        if write.kind is kinds.POD:
            return error.code != 422  # Pods are listed afresh for every plan.
        if write.verb is Verb.CREATE:
            if error.reason != "AlreadyExists":
                return False
            # The name is taken for good only by an object that the planner has seen and passed over, or never will.
            live = await self._refresh(write.kind, seen)
            return live is None or (
                self._caches.contains(write.kind, live) and self._is_unseen_candidate(write.kind, live)
            )
        live = await self._refresh(write.kind, seen)
        return live is None or live.resource_version != seen.resource_version

    def _is_unseen_candidate(self, kind: Kind, existing: ObjectMeta) -> bool:
        """Returns whether the object that holds the name could be the owner's, but was not in its snapshot."""
        owner = existing.controller
        could_be_ours = (
            owner.uid == self._owner.uid if owner else kind is kinds.REPLICA_SET and self._owner_kind is kinds.ROLLOUT
        )
        return could_be_ours and existing.uid not in self._seen

    def _remember(self, kind: Kind, response: bytes) -> ObjectMeta:
        return self._caches.remember(kind, response, by=(self._owner_kind, key_of(self._owner)))

    async def _refresh(self, kind: Kind, seen: ObjectMeta) -> ObjectMeta | None:
        return await self._caches.read(self._client, kind, key_of(seen), by=(self._owner_kind, key_of(self._owner)))
