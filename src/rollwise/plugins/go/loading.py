"""Adds the configured plugins to a controller's extensions, for as long as the process runs."""

import asyncio
import fcntl
import logging
import os
import shutil
import tempfile
from collections import ChainMap
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

from rollwise.kube.client import Client
from rollwise.plugins.config_map import METRICS, NAME, ROUTERS, STEPS
from rollwise.plugins.extensions import Extensions, installed_extensions
from rollwise.plugins.go import config
from rollwise.plugins.go.fetch import fetch
from rollwise.plugins.go.metric import GoMetricProvider
from rollwise.plugins.go.process import PluginHost, PluginProcess
from rollwise.plugins.go.protocol.errors import PluginError
from rollwise.plugins.go.router_adapter import GoRouter
from rollwise.plugins.go.router_sync import PluginRouterSync
from rollwise.plugins.go.step import call_step
from rollwise.providers.registry import Providers
from rollwise.runtime.options import Options

log = logging.getLogger(__name__)

_PREFIX = "rollwise-plugins-"


@asynccontextmanager
async def with_go_plugins(
    lists: Mapping[str, str], client: Client, options: Options, environment: Mapping[str, str]
) -> AsyncIterator[Extensions]:
    """Yields extensions that include the Go plugins of `lists`, and stops those plugins at the end.

    Downloads go on in the background, so that a slow one does not delay the controller's start.
    """
    configured = config.parse({kind: lists[kind] for kind in lists if kind == METRICS or not options.analysis_only})
    for problem in configured.problems:
        log.error("ConfigMap %s: %s", NAME, problem)
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(_private_folder())
        except OSError as error:
            host = _unavailable_host(f"there is no folder to put it in, such as TMPDIR would name: {error}")
        else:
            environment = {**environment, "PLUGIN_UNIX_SOCKET_DIR": str(folder)}
            fetching = partial(fetch, client=client, namespace=options.namespace)
            host = PluginHost(folder, environment, options.plugin_timeout, fetching)
        processes = _plugin_processes(configured, host)
        all_processes = [process for of_kind in processes.values() for process in of_kind.values()]
        for process in all_processes:
            if not (process.entry.problem or process.entry.disabled):
                process.prefetch()
        try:
            yield _extensions(processes)
        finally:
            await asyncio.gather(*(process.close() for process in all_processes))


def for_planning(configured: config.ConfiguredPlugins) -> Extensions:
    """Returns extensions that know these plugins but cannot call them, for offline tools that only make plans."""
    return _extensions(_plugin_processes(configured, _unavailable_host("it is not run here")))


def _unavailable_host(why: str) -> PluginHost:
    """Returns a host on which every plugin fails with this message."""

    async def fail(*_: object) -> None:
        raise PluginError(why)

    return PluginHost(Path(os.devnull), {}, 1, fail)


def _plugin_processes(configured: config.ConfiguredPlugins, host: PluginHost) -> dict[str, dict[str, PluginProcess]]:
    return {
        kind: {name: PluginProcess(entry, host) for name, entry in of_kind.items()}
        for kind, of_kind in configured.plugins.items()
    }


def _extensions(processes: Mapping[str, Mapping[str, PluginProcess]]) -> Extensions:
    """Adds the Go plugins to the installed extensions. A Go plugin wins over anything else of the same name.

    The ChainMap keeps Python routers from being imported before they are used.
    """
    installed = installed_extensions()
    return Extensions(
        routers=ChainMap(dict.fromkeys(processes[ROUTERS], GoRouter), cast(Any, installed.routers)),
        own_providers=Providers(
            external={name: GoMetricProvider(process) for name, process in processes[METRICS].items()}
        ),
        steps=installed.steps,
        external_steps=lambda context: {
            name: partial(call_step, process, context.client.before_write) for name, process in processes[STEPS].items()
        },
        router_sync=partial(PluginRouterSync, processes[ROUTERS]),
    )


@contextmanager
def _private_folder() -> Iterator[Path]:
    """Yields a temporary folder for the programs, after removing those that killed controllers have left.

    A folder is locked while it is in use, so one that can be locked is a leftover.
    """
    for leftover in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            # An empty one may be about to be locked.
            if leftover.lstat().st_uid == os.getuid() and any(leftover.iterdir()):
                with _locked(leftover):
                    shutil.rmtree(leftover)
    with tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name, _locked(Path(name)):
        yield Path(name)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
