"""Writes objects to the sandbox, and waits for the states of its Rollouts. Both outlast an API server's restart."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from typing import TypeVar

import msgspec

from benchmarks.manifests import Json, image
from rollwise.api.kinds import ROLLOUT, Kind
from rollwise.kube.client import Client, PatchType
from rollwise.kube.errors import ApiError, KubeError
from rollwise.kube.informer import Identity, Informer


class BenchmarkError(Exception):
    """The run cannot give a result."""


T = TypeVar("T")

NAMESPACE = "default"

_AT_ONCE = 8
_RETRY_SECONDS = 120
_INVALID = (400, 422)


class ClusterWriter:
    """Sends many writes, a few at a time, and retries those that fail."""

    def __init__(self, client: Client) -> None:
        self._client = client

    async def create(self, kind: Kind, bodies: Iterable[Json]) -> None:
        """Creates these objects. One that exists already counts as created."""
        typed = {"apiVersion": kind.api_version, "kind": kind.kind}
        await _send_each(bodies, lambda body: self._client.create(kind, NAMESPACE, typed | body), done_already=409)

    async def delete(self, kind: Kind, names: Iterable[str]) -> None:
        """Deletes these objects. One that is gone already counts as deleted."""
        await _send_each(names, lambda name: self._client.delete(kind, NAMESPACE, name), done_already=404)

    async def set_version(self, names: Iterable[str], version: int) -> None:
        """Sets each Rollout's image to this version."""

        def send(name: str) -> Awaitable[bytes]:
            patch = [{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image(name, version)}]
            return self._client.patch(ROLLOUT, NAMESPACE, name, patch, type=PatchType.JSON)

        await _send_each(names, send)

    async def edit(self, specs: Mapping[str, Json]) -> None:
        """Applies a merge patch to the spec of each of these Rollouts."""
        await _send_each(specs, lambda name: self._client.patch(ROLLOUT, NAMESPACE, name, {"spec": specs[name]}))

    async def command(self, name: str, status: Json) -> None:
        """Patches a Rollout's status, as a promote or an abort does."""
        await self._client.patch(ROLLOUT, NAMESPACE, name, {"status": status}, subresource="status")


async def _send_each(items: Iterable[T], send: Callable[[T], Awaitable[bytes]], done_already: int = 0) -> None:
    remaining = iter(items)

    async def work() -> None:
        for item in remaining:
            await _send_with_retries(item, send, done_already)

    await asyncio.gather(*(work() for _ in range(_AT_ONCE)))


async def _send_with_retries(item: T, send: Callable[[T], Awaitable[bytes]], done_already: int) -> None:
    """Sends one write until it succeeds.

    The HTTP status `done_already` counts as success, since it shows that an attempt whose response was lost has taken
    effect.
    """
    deadline = time.monotonic() + _RETRY_SECONDS
    while True:
        try:
            await send(item)
            return
        except KubeError as error:
            code = error.code if isinstance(error, ApiError) else None
            if code == done_already:
                return
            if code in _INVALID or time.monotonic() > deadline:
                raise
        await asyncio.sleep(0.5)


_STALL_SECONDS = 300


class Metadata(Identity):
    """The fields of a Rollout's metadata that benchmarks read."""

    generation: int = 0


class Status(msgspec.Struct, rename="camel", gc=False):
    """The fields of a Rollout's status that benchmarks read."""

    observed_generation: str = ""
    phase: str = ""
    message: str = ""
    replicas: int = 0
    updated_replicas: int = 0
    current_pod_hash: str = ""
    stable: str = msgspec.field(default="", name="stableRS")
    current_step_index: int | None = None
    pause_conditions: list[object] | None = None
    aborted_at: str | None = None


class WatchedRollout(msgspec.Struct, gc=False):
    """A Rollout as the watch last delivered it."""

    metadata: Metadata
    status: Status = msgspec.field(default_factory=Status)

    def is_settled(self) -> bool:
        """Returns whether the latest spec is observed, Healthy and stable."""
        status = self.status
        observed = status.observed_generation == str(self.metadata.generation)
        return observed and status.phase == "Healthy" and status.stable == status.current_pod_hash

    def is_paused_at(self, step: int) -> bool:
        """Returns whether it is paused at this step, and not aborted."""
        status = self.status
        return status.current_step_index == step and bool(status.pause_conditions) and not status.aborted_at


class Fleet:
    """The state of every Rollout, kept by one watch so that waiting costs the API server little.

    `check` raises if waiting has become pointless, as when the controller has died.
    """

    def __init__(self, client: Client, check: Callable[[], None]) -> None:
        decode = msgspec.json.Decoder(WatchedRollout).decode
        self.informer = Informer(client, ROLLOUT, decode, namespace=NAMESPACE, on_change=self._changed)
        self._check = check
        self._changes: dict[str, asyncio.Event] = {}

    def __getitem__(self, name: str) -> WatchedRollout:
        if watched := self.informer.get(NAMESPACE, name):
            return watched
        raise KeyError(name)

    def holds(self, name: str, condition: Callable[[WatchedRollout], bool]) -> bool:
        """Returns whether the Rollout exists and meets the condition."""
        watched = self.informer.get(NAMESPACE, name)
        return watched is not None and condition(watched)

    async def until(
        self, names: Iterable[str], condition: Callable[[WatchedRollout], bool] = WatchedRollout.is_settled
    ) -> None:
        """Waits until each Rollout in turn meets the condition. Raises BenchmarkError if one stalls."""
        for name in names:
            deadline = time.monotonic() + _STALL_SECONDS
            while not self.holds(name, condition):
                self._check()
                if time.monotonic() > deadline:
                    raise BenchmarkError(f"waited {_STALL_SECONDS} s for {name}: {self.informer.get(NAMESPACE, name)}")
                with suppress(TimeoutError):
                    async with asyncio.timeout(1):
                        await self._changes.setdefault(name, asyncio.Event()).wait()

    def updated(self, names: Iterable[str]) -> Callable[[WatchedRollout], bool]:
        """Returns the condition that a Rollout has settled on another revision, and has no old pod left."""
        before = {name: self[name].status.stable for name in names}

        def is_updated(watched: WatchedRollout) -> bool:
            status = watched.status
            is_alone = status.replicas == status.updated_replicas
            return watched.is_settled() and is_alone and status.stable != before[watched.metadata.name]

        return is_updated

    def _changed(self, _old: WatchedRollout | None, new: WatchedRollout | None) -> None:
        if new and (event := self._changes.pop(new.metadata.name, None)):
            event.set()
