"""The routers, metric providers and steps that a controller can call on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING

from rollwise.plugins import step_runner
from rollwise.plugins.python_routers import installed_routers
from rollwise.routers.registry import Plugins

if TYPE_CHECKING:
    from rollwise.plugins.go.router_sync import PluginRouterSync
    from rollwise.providers.registry import Providers
    from rollwise.runtime.context import ControllerContext


@dataclass(frozen=True)
class Extensions:
    """The plugins of one controller, in Python and in Go."""

    routers: Plugins
    """The router plugins by name, without the built-in routers."""
    own_providers: "Providers | None"
    """The providers, or None for the built-in ones and those of installed Python packages."""
    steps: Sequence[EntryPoint]
    """The entry points of the Python step plugins."""
    external_steps: Callable[["ControllerContext"], Mapping[str, step_runner.ExternalStep]] = lambda _: {}
    """Returns the Go step plugins by name."""
    router_sync: Callable[["ControllerContext"], "PluginRouterSync | None"] = lambda _: None
    """Returns what syncs traffic to the Go router plugins, or None if no Go plugins are configured."""

    @cached_property
    def providers(self) -> "Providers":
        """The metric providers, whose code is imported at the first analysis."""
        from rollwise.providers.registry import Providers

        return self.own_providers or Providers()


def installed_extensions() -> Extensions:
    """Returns the built-in providers and the plugins of installed Python packages. No plugin is imported yet."""
    return Extensions(installed_routers(), None, tuple(entry_points(group=step_runner.GROUP)))
