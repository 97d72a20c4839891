"""Calls step plugins in the background. A failure in one is an Error for that Rollout's step, and affects nothing else.

Each call to a Python plugin gets its own thread: a plugin may block, and calls that never return would use up a pool.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Container, Hashable, Iterable, Mapping, Sequence
from datetime import timedelta
from functools import partial
from importlib.metadata import EntryPoint

import msgspec
from msgspec import structs

from rollwise.api import kinds
from rollwise.api.rollout import Rollout
from rollwise.api.wire import Opaque
from rollwise.isolation.threads import run_in_thread
from rollwise.kube.resources import Key
from rollwise.nesting import is_deeper
from rollwise.plan.rollout.plugin_calls import StepAnswer, StepCall
from rollwise.plan.rollout.step_plugins import RUN
from rollwise.runtime.background import BackgroundRequests, Reply
from rollwise.steps import Phase, StepContext, StepPlugin, StepResult

log = logging.getLogger(__name__)

GROUP = "rollwise.steps"

_LONGEST_MESSAGE = 1000
_LARGEST_STATUS = 64 * 1024
_DEEPEST_STATUS = 32

ExternalStep = Callable[[StepCall, Rollout], Awaitable[StepAnswer]]
"""Calls a Go step plugin. It raises nothing, and has its own deadline."""


class StepPluginRunner:
    """Makes the step plugin calls that plans ask for, and keeps their answers for the next snapshot."""

    def __init__(
        self,
        on_answer: Callable[[Key], None],
        entries: Iterable[EntryPoint],
        external: Mapping[str, ExternalStep] | None = None,
        *,
        timeout: float = 60.0,
    ) -> None:
        self._timeout = timeout
        self._entries = {entry.name: entry for entry in entries}
        self._external = external or {}
        self.installed: Container[str] = {*self._entries, *self._external}
        self.external_names = frozenset(self._external)
        # Serial, so that an Abort does not overtake the Run that it is to undo.
        self._requests: BackgroundRequests[Key, StepCall, StepAnswer] = BackgroundRequests(on_answer, serial=True)
        self._running_threads: set[Hashable] = set()

    def answers(self, key: Key) -> Mapping[StepCall, StepAnswer]:
        """Returns the answers that have come in for a Rollout's present calls."""
        return self._requests.answers(key)

    def set_calls(self, key: Key, rollout: Rollout | None, calls: Sequence[StepCall]) -> None:
        """Replaces a Rollout's calls with these. One that is under way is left to finish."""
        self._requests.replace(
            key, {call: partial(self._call, key, call, rollout) for call in calls} if rollout else {}
        )

    async def run(self) -> None:
        """Makes the calls until it is cancelled, at the end of a term of leadership."""
        await self._requests.run()

    async def _call(self, key: Key, call: StepCall, rollout: Rollout, reply: Reply[StepAnswer]) -> None:
        # If a Run was withdrawn before its answer could be stored, what ends it still learns what it had done.
        latest = self._requests.latest(key)
        if latest and latest[0] == structs.replace(call, operation=RUN) and latest[1].phase is not Phase.ERROR:
            call = structs.replace(call, status=msgspec.json.encode(latest[1].status or {}))
        with reply.uninterrupted():
            reply.send(await self._call_plugin(call, rollout))

    async def _call_plugin(self, call: StepCall, rollout: Rollout) -> StepAnswer:
        """Calls a Go or Python plugin and returns its answer, which is an Error if the call fails or times out."""
        if call.name in self._external:
            return await self._external[call.name](call, rollout)
        if (entry := self._entries.get(call.name)) is None:
            return StepAnswer(Phase.ERROR, "the plugin is not installed")
        # A thread cannot be stopped, so a Run that hangs would otherwise cost another at each try.
        work = (call.attempt, call.index, call.operation)
        if work in self._running_threads:
            return StepAnswer(Phase.ERROR, f"an earlier {call.operation.lower()}() has still not returned")

        def make_call() -> StepAnswer:
            answer = _call_python_plugin(entry, call, rollout)
            self._running_threads.discard(work)
            return answer

        self._running_threads.add(work)
        try:
            return await asyncio.wait_for(run_in_thread(make_call, name=f"step plugin {call.name}"), self._timeout)
        except TimeoutError:
            return StepAnswer(Phase.ERROR, f"{call.operation.lower()}() did not return within {self._timeout:g}s")


def _call_python_plugin(entry: EntryPoint, call: StepCall, rollout: Rollout) -> StepAnswer:
    """Loads the plugin and makes one call, in that call's thread. Any exception becomes an Error."""
    method, stage = call.operation.lower(), "the plugin cannot be loaded"
    try:
        plugin = entry.load()
        if not (isinstance(plugin, type) and issubclass(plugin, StepPlugin)):
            raise TypeError(f"{entry.value} is not a subclass of rollwise.steps.StepPlugin")
        stage = f"{method}() failed"
        result = getattr(plugin(), method)(_context(call, rollout))
        stage = f"{method}() gave a bad result"
        return validate_result(result)
    except BaseException as error:
        log.debug("Step plugin %s: %s", call.name, stage, exc_info=True)
        return error_result(f"{stage}: {type(error).__name__}: {error}")


def _context(call: StepCall, rollout: Rollout) -> StepContext:
    manifest = {"apiVersion": kinds.ROLLOUT.api_version, "kind": kinds.ROLLOUT.kind}
    return StepContext(
        plugin_name=call.name,
        rollout=manifest | msgspec.json.decode(msgspec.json.encode(rollout)),
        config=msgspec.json.decode(call.config),
        status=msgspec.json.decode(call.status),
    )


def validate_result(result: object) -> StepAnswer:
    """Checks what a plugin has returned, and returns a copy that can be stored. Raises an error that says why not."""
    if not isinstance(result, StepResult):
        raise TypeError(f"expected StepResult, got {type(result).__name__}")
    if not isinstance(result.message, str) or not isinstance(result.requeue_after, timedelta | None):
        raise TypeError("message must be a str, and requeue_after a timedelta")
    status = msgspec.json.encode(result.status)
    if len(status) > _LARGEST_STATUS or is_deeper(status, _DEEPEST_STATUS):
        raise ValueError(f"status is larger than {_LARGEST_STATUS} bytes, or deeper than {_DEEPEST_STATUS} levels")
    copied = msgspec.json.decode(status, type=Opaque | None)
    return StepAnswer(Phase(result.phase), one_line(result.message), copied, result.requeue_after)


def error_result(message: str) -> StepAnswer:
    """Returns an answer with the phase Error."""
    return StepAnswer(Phase.ERROR, one_line(message))


def one_line(text: str) -> str:
    """Returns the text as one line of valid UTF-8, short enough for a status message."""
    return " ".join(text[:_LONGEST_MESSAGE].encode(errors="replace").decode().split())
