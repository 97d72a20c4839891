"""The routers' part in a Rollout's reconcile: reads their objects for the snapshot, and sends the writes to them."""

import dataclasses
from typing import TYPE_CHECKING

from msgspec import structs

from rollwise.api.rollout import Rollout
from rollwise.controllers.routing.load_balancers import LoadBalancers
from rollwise.controllers.routing.objects import LoadedObjects, RouterObjects
from rollwise.controllers.routing.versions import ServedVersions
from rollwise.kube.client import Client
from rollwise.kube.errors import Unreachable
from rollwise.kube.resources import Key, key_of
from rollwise.plan.reconcile.alterations import unkept_fields
from rollwise.plan.rollout.snapshot import Snapshot
from rollwise.plan.writes import RouterWrite
from rollwise.routers.contract import Flags, Ref, RouteError
from rollwise.routers.kinds import versions_of
from rollwise.routers.registry import Plugins, valid_routers

if TYPE_CHECKING:
    from rollwise.plugins.go.router_sync import PluginRouterSync


@dataclasses.dataclass(frozen=True)
class Routers:
    """What the Rollout controller has for reading, writing and verifying routers."""

    versions: ServedVersions
    plugins: Plugins
    objects: RouterObjects
    load_balancers: LoadBalancers
    router_sync: "PluginRouterSync | None"

    async def add_to_snapshot(self, snapshot: Snapshot) -> Snapshot:
        """Returns the snapshot with the routers' objects, their errors, and the load balancers' answers."""
        key = key_of(snapshot.rollout.metadata)
        flags, reading = await self._read(key, snapshot.rollout)
        if await self._finds_other_versions(key, reading, flags):
            flags, reading = await self._read(key, snapshot.rollout)
        records = self.router_sync.records(snapshot.rollout) if self.router_sync else {}
        return structs.replace(
            snapshot,
            router_flags=flags,
            router_plugins=self.plugins,
            router_objects=reading.objects | records,
            router_errors=reading.errors,
            verdicts=self.load_balancers.results(key),
        )

    async def _read(self, key: Key, rollout: Rollout) -> tuple[Flags, LoadedObjects]:
        flags = self.versions.flags
        routers, _ = valid_routers(rollout, flags, self.plugins)  # The planner reports the others.
        return flags, await self.objects.read(key, routers)

    async def _finds_other_versions(self, key: Key, reading: LoadedObjects, flags: Flags) -> bool:
        """Looks for other API versions of the kinds that were not found, and returns whether the flags have changed."""
        for kind in sorted(filter(versions_of, reading.absent), key=str):
            try:
                is_served = await self.versions.find(kind)
            except (RouteError, Unreachable):  # The objects count as missing meanwhile, and the status says so.
                is_served = False
            if not is_served:
                self.objects.read_again_later(key)
        return self.versions.flags != flags

    def deliver(self, key: Key) -> None:
        """Passes on to router plugins the state that the Rollout's plans want of them."""
        if self.router_sync:
            self.router_sync.sync(key)


class RouterWriter:
    """Sends the router writes of one plan, as `Writer` does for other kinds."""

    def __init__(self, client: Client, routers: Routers, snapshot: Snapshot) -> None:
        self._client, self._objects, self._router_sync, self._snapshot = (
            client,
            routers.objects,
            routers.router_sync,
            snapshot,
        )
        self._written: set[Ref] = set()

    async def apply(self, write: RouterWrite) -> tuple[str, ...]:
        """Sends the write, and returns the fields that were not kept. Raises Stale, KubeError or RouteError."""
        key = key_of(self._snapshot.rollout.metadata)
        if self._router_sync and self._router_sync.apply_write(key, write):
            return ()
        live, is_second = self._snapshot.router_objects.get(write.ref), write.ref in self._written
        stored = await self._objects.replace(
            self._client, write.ref, live, write.wanted, after_own_write=is_second, writer=key
        )
        self._written.add(write.ref)
        if write.wanted is None:
            return ("the deletion, which waits for a finalizer",) if stored else ()
        return unkept_fields(write, stored or {})
