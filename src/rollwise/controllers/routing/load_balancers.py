"""Runs the planner's checks of AWS load balancers in the background, so that no plan waits for AWS."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from rollwise.kube.client import Client
from rollwise.kube.resources import Key
from rollwise.routers.checks import Check, CheckResult
from rollwise.routers.contract import Flags
from rollwise.runtime.background import BackgroundRequests, Reply

if TYPE_CHECKING:
    from rollwise.controllers.routing.elb_checks import ElbChecker


class LoadBalancers:
    """Repeats each Rollout's checks until they succeed, and calls `on_result` whenever a result changes."""

    def __init__(
        self, client: Client, flags: Flags, on_result: Callable[[Key], None], *, retry_after: float = 10.0
    ) -> None:
        self._client, self._flags, self._retry_after = client, flags, retry_after
        self._requests: BackgroundRequests[Key, Check, CheckResult] = BackgroundRequests(on_result)

    def results(self, key: Key) -> Mapping[Check, CheckResult]:
        """Returns the latest result of each of the Rollout's checks that has one."""
        return self._requests.answers(key)

    def set_checks(self, key: Key, checks: Sequence[Check]) -> None:
        """Replaces a Rollout's checks. One that has succeeded is not run again for as long as it stays listed."""
        self._requests.replace(key, {check: partial(self._repeat_until_verified, check) for check in checks})

    async def run(self) -> None:
        """Runs the checks until cancelled."""
        await self._requests.run()

    async def _repeat_until_verified(self, check: Check, reply: Reply[CheckResult]) -> None:
        while True:
            result = await self._checker.run(check)
            reply.send(result)
            if result.verified:
                return
            await asyncio.sleep(self._retry_after)

    @cached_property
    def _checker(self) -> "ElbChecker":
        from rollwise.controllers.routing.elb_checks import ElbChecker

        return ElbChecker(self._client, self._flags)
