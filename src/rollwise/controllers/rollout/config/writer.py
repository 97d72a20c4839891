"""Sends a plan's writes of copies. A creation gets its content here, straight from the source."""

import re
from typing import Any

from rollwise.api import kinds
from rollwise.api.meta import ObjectMeta
from rollwise.api.tracked_config import CONFIG_KINDS, ConfigRef, copy_name, source_name
from rollwise.controllers.rollout.config.objects import decode_with_content
from rollwise.controllers.rollout.config.tracker import PERMISSION_ADVICE, ConfigTracker
from rollwise.kube.cache import same_version
from rollwise.kube.client import Client
from rollwise.kube.errors import ApiError
from rollwise.kube.resources import key_of
from rollwise.plan.reconcile.alterations import unkept_in_response
from rollwise.plan.writes import Verb, Write
from rollwise.runtime.caches import Caches
from rollwise.runtime.writer import Stale

_WORDS = {kind: word for word, kind in CONFIG_KINDS.items()}
# The API server's own words for a missing permission and for a full quota. Neither can quote an object's content.
_NOT_PERMITTED = re.compile(r'\w+( "[^"]+")? is forbidden: User "[^"]+" cannot \w+ resource ')
_OVER_QUOTA = re.compile(r'\w+ "[^"]+" is forbidden: exceeded quota: ')


class CopyWriter:
    """Creates, adopts and deletes one Rollout's copies."""

    def __init__(self, client: Client, caches: Caches, tracker: ConfigTracker, rollout: ObjectMeta) -> None:
        self._client, self._caches, self._tracker, self._rollout = client, caches, tracker, rollout

    async def apply(self, write: Write) -> tuple[str, ...]:
        """Sends the write, caches the result, and returns the fields that were not kept. Raises Stale or KubeError."""
        copy = ConfigRef(_WORDS[write.kind], write.seen.name)
        try:
            if write.verb is Verb.CREATE:
                return await self._create(write, copy)
            return await (self._delete(write, copy) if write.verb is Verb.DELETE else self._adopt(write, copy))
        except ApiError as error:
            if error.code in (404, 409) and await self._was_stale(write, copy):
                raise Stale from None
            raise _for_the_status(error, copy) from None

    async def _create(self, write: Write, copy: ConfigRef) -> tuple[str, ...]:
        """Creates a copy, provided that the source still has the content that the copy's name stands for."""
        rollout, body = self._rollout, _body_of(write)
        source, content = await self._tracker.read(self._client, rollout.namespace, copy.named(source_name(copy.name)))
        if source is None or source.objection or source.copy_of is not None:
            raise Stale
        is_same_version = copy.name == copy_name(source.name, rollout.uid, source.uid, source.resource_version)
        if not (is_same_version or self._tracker.had_content(key_of(rollout), copy.name, source.digest)):
            raise Stale
        response = await self._client.create(write.kind, rollout.namespace, body | content)
        created, _ = decode_with_content(response)
        self._tracker.remember(copy.kind, created)
        checks = {"data": created.digest == source.digest, "immutable": created.is_immutable}
        altered = (field for field, is_kept in checks.items() if not is_kept)
        return *unkept_in_response(write, response), *altered

    async def _adopt(self, write: Write, copy: ConfigRef) -> tuple[str, ...]:
        """Makes the Rollout a copy's owner, unless it has gone. The garbage collector would then take the copy."""
        owner = await self._caches.read(self._client, kinds.ROLLOUT, key_of(self._rollout))
        if not owner or owner.uid != self._rollout.uid or owner.deletion_timestamp:
            raise Stale
        patch = {"metadata": _body_of(write)["metadata"] | {"resourceVersion": write.seen.resource_version}}
        response = await self._client.patch(write.kind, *key_of(write.seen), patch)
        self._tracker.remember(copy.kind, decode_with_content(response)[0])
        return unkept_in_response(write, response)

    async def _delete(self, write: Write, copy: ConfigRef) -> tuple[str, ...]:
        seen, informer = write.seen, self._tracker.informer(copy.kind)
        await self._client.delete(write.kind, *key_of(seen), uid=seen.uid, resource_version=seen.resource_version)
        if (cached := informer.get(*key_of(seen))) and cached.uid == seen.uid:
            informer.forget(cached)
        return ()

    async def _was_stale(self, write: Write, copy: ConfigRef) -> bool:
        """Reads the object that a conflict was about, and tells whether that gives the next plan something new."""
        informer, key = self._tracker.informer(copy.kind), key_of(write.seen)
        before = informer.get(*key)
        live, _ = await self._tracker.read(self._client, key[0], copy)
        if write.verb is Verb.CREATE:
            return live is None or (live.copy_of is not None and not same_version(before, live))
        return live is None or live.resource_version != write.seen.resource_version


def _body_of(write: Write) -> dict[str, Any]:
    assert isinstance(write.body, dict)
    return write.body


def _for_the_status(error: ApiError, copy: ConfigRef) -> ApiError:
    """Returns the error with what to do about it, and without any message that might quote a Secret."""
    message = error.message
    if error.reason == "AlreadyExists":
        message = f"{copy} exists, and is not a copy of it that this Rollout can use; delete that"
    elif _NOT_PERMITTED.match(message):
        message = f"{message}; {PERMISSION_ADVICE[copy.kind]}"
    elif copy.api_kind is kinds.SECRET and not _OVER_QUOTA.match(message):
        message = f"the API server responded with {error.code}; its message is left out, since it may quote the Secret"
    return ApiError(error.code, "", message)
