"""Calls the provider that a metric names, and makes sure that whatever comes back is safe to store in a status."""

import asyncio
from collections.abc import Iterable, Mapping
from functools import partial
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from pkgutil import resolve_name
from types import ModuleType

from rollwise.api.analysis import Metric
from rollwise.providers.capacity import run_in_worker
from rollwise.providers.contract import Context, MetricPlugin, Outcome
from rollwise.providers.errors import ProviderError
from rollwise.providers.external import ExternalMetric, RunContext
from rollwise.providers.outcomes import (
    Conditions,
    UnparsedResponse,
    attribute_errors,
    finalize_outcome,
    mask_message,
    validate_outcome,
)

GROUP = "rollwise.metrics"
PLUGIN_SECONDS = 300
"""How long a Python plugin may take for one call."""
_SEARCHED_ON_THE_LOOP = 8192

_COMPARE = EntryPoint("rollwise/compare", "rollwise.providers.compare:Compare", GROUP)


class Providers:
    """All providers but `job`, which needs the cluster. Each is imported when it is first used."""

    def __init__(
        self, plugins: Iterable[EntryPoint] | None = None, external: Mapping[str, ExternalMetric] | None = None
    ) -> None:
        """`plugins` defaults to those that are installed. An external provider wins over a plugin of its name."""
        self._external = external or {}
        installed = entry_points(group=GROUP) if plugins is None else plugins
        self._plugins = {entry.name: entry for entry in (*installed, _COMPARE)}

    def __reduce__(self) -> tuple[object, ...]:
        """Pickles the registry for the worker process, with only the names of plugins other than `rollwise/compare`.

        The copy does not validate their settings. That happens when they measure.
        """
        return Providers, ((), dict.fromkeys([*(self._plugins.keys() - {_COMPARE.name}), *self._external]))

    def first_error(self, metric: Metric) -> str:
        """Returns what is wrong with the provider's settings, as far as is known without measuring, or "".

        The metric's arguments must have been filled in, and none may be a secret.
        """
        if metric.provider.plugin or (field := metric.provider.set_field) in ("", "job"):
            return self.plugin_error(metric, ())
        try:
            with attribute_errors(f"provider {metric.provider.type_label}", ()):
                if check := getattr(_module(field), "check", None):
                    check(getattr(metric.provider, field))
        except ProviderError as error:
            return mask_message(str(error), ())
        return ""

    def plugin_error(self, metric: Metric, secrets: Iterable[str]) -> str:
        """Returns what `validate` finds wrong with a Python plugin's settings, or "". Other providers give ""."""
        try:
            for name, config in metric.provider.plugin.items():
                if name in self._external:
                    continue
                with attribute_errors(f'metric plugin "{name}"', secrets):
                    self._plugin(name).validate(config)
                    if name == _COMPARE.name:
                        resolve_name(f"{_COMPARE.module}.plugin:check_metric")(metric)
        except ProviderError as error:
            return mask_message(str(error)[:_SEARCHED_ON_THE_LOOP], secrets)
        return ""

    async def measure(self, context: Context) -> Outcome:
        """Takes one measurement. Raises only ProviderError.

        Secrets are masked in everything but a reading's `result`. The response is parsed, evaluated and masked in one
        job of the worker process.
        """
        name = next(iter(context.metric.provider.plugin), None)
        provider = f"provider {context.metric.provider.type_label}" if name is None else f'metric plugin "{name}"'
        result: Outcome | UnparsedResponse | ProviderError
        try:
            with attribute_errors(provider, context.secrets):
                result = validate_outcome(
                    await (_built_in(context) if name is None else self._by_plugin(name, context))
                )
        except ProviderError as error:
            result = ProviderError(str(error), metric_metadata=dict(error.metric_metadata))
        size = len(result.response.body) if isinstance(result, UnparsedResponse) else 0
        return await run_in_worker(
            partial(finalize_outcome, result, provider, context.secrets, _conditions(context)), size=size
        )

    def abandon(self, context: RunContext) -> None:
        """Tells an external provider that its measurement in flight is no longer wanted. Others need not know."""
        if external := self._external.get(next(iter(context.metric.provider.plugin), "")):
            external.abandon(context)

    async def _by_plugin(self, name: str, context: Context) -> Outcome:
        """Measures with the external provider or the Python plugin of this name."""
        if name in self._external and isinstance(context, RunContext):
            return await self._external[name].measure(context)
        plugin = self._plugin(name)
        try:
            async with asyncio.timeout(PLUGIN_SECONDS) as deadline:
                return await plugin.measure(context)
        except TimeoutError:
            if not deadline.expired():
                raise
            raise ProviderError(f'metric plugin "{name}" did not answer within {PLUGIN_SECONDS}s') from None

    def _plugin(self, name: str) -> MetricPlugin:
        """Returns a new instance of a Python plugin, or raises ProviderError if it is not installed."""
        if name not in self._plugins:
            installed = ", ".join(f'"{known}"' for known in sorted({*self._plugins, *self._external}))
            raise ProviderError(f'metric plugin "{name}" is not installed; installed are {installed}')
        plugin = self._plugins[name].load()()
        if not isinstance(plugin, MetricPlugin):
            raise TypeError(f"{self._plugins[name].value} is not a subclass of rollwise.providers.MetricPlugin")
        return plugin


def _conditions(context: Context) -> Conditions | None:
    """Returns the metric's conditions, or None if the caller wants the Reading itself."""
    if not isinstance(context, RunContext) or context.evaluate_conditions is None:
        return None
    return Conditions(context.evaluate_conditions, context.clock() if context.clock else context.now)


async def _built_in(context: Context) -> Outcome | UnparsedResponse:
    """Measures with a built-in provider."""
    field = context.metric.provider.set_field
    outcome: Outcome | UnparsedResponse = await _module(field).measure(getattr(context.metric.provider, field), context)
    return outcome


def _module(field: str) -> ModuleType:
    """Imports the module of a built-in provider."""
    return import_module(f"{__package__}.{field.replace('_', '')}")
