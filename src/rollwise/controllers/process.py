"""The process of `rollwise controller`: its connection, ports, plugins, clock and signals, around one `Manager`."""

import asyncio
import asyncio.sslproto
import gc
import logging
import os
import signal
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing, asynccontextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import version

from rollwise.controllers.setup import new_manager
from rollwise.isolation.worker import ProcessWorker
from rollwise.kube.client import Client
from rollwise.kube.config import ConnectionOptions
from rollwise.kube.connect import connect
from rollwise.kube.errors import ApiError
from rollwise.plugins import config_map as plugin_lists
from rollwise.plugins.extensions import Extensions, installed_extensions
from rollwise.runtime.identity import ProcessIdentity, acquire_identity
from rollwise.runtime.manager import Host, Manager
from rollwise.runtime.options import Options
from rollwise.runtime.server import serving

log = logging.getLogger(__name__)


# Nearly all that a plan makes is freed by its reference count, so frequent collections would find nothing.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 10_000
# asyncio fills a buffer of 256 KiB for each TLS connection, and a busy controller has forty. A TLS record has 16 KiB.
_TLS_BUFFER_BYTES = 32 * 2**10


def run(connection: ConnectionOptions, options: Options) -> None:
    """Runs the controller until SIGTERM or SIGINT. Raises KubeError or OSError if it cannot start."""
    gc.freeze()  # What has been imported stays for good.
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    gc.enable()
    asyncio.sslproto.SSLProtocol.max_size = _TLS_BUFFER_BYTES
    asyncio.run(_run_until_signalled(connection, options))


async def _run_until_signalled(connection: ConnectionOptions, options: Options) -> None:
    """Cancels the controller at a signal. If it fails, its first error is raised in place of the group."""
    with acquire_identity(f"{options.namespace}.{options.instance_id}") as identity:
        running = asyncio.create_task(_run(connection, options, identity))
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, running.cancel)
        try:
            with suppress(asyncio.CancelledError):
                await running
        except ExceptionGroup as group:
            raise _first_error(group) from None
    log.info("Stopped")


class _Probes:
    """What /readyz and /metrics show. The ports open before there is a manager, so that slow plugins fail no probe."""

    manager: Manager | None = None

    def is_ready(self) -> bool:
        return self.manager is not None and self.manager.is_ready

    def scrape(self) -> Iterable[str]:
        return self.manager.metrics.scrape() if self.manager else ()


async def _run(connection: ConnectionOptions, options: Options, identity: ProcessIdentity) -> None:
    """Connects, opens the ports, loads the plugins and runs the manager."""
    release, probes = version("rollwise"), _Probes()
    ports = {"metrics_port": options.metrics_port, "health_port": options.health_port}
    async with (
        connect(connection, f"rollwise/{release}") as connected,
        serving(probes, probes.is_ready, host=options.listen_address, **ports),
        _extensions(connected, connection, options) as extensions,
        aclosing(ProcessWorker()) as worker,
        asyncio.TaskGroup() as tasks,
    ):
        host = Host(release, identity.name, _now, worker, identity.predecessors)
        probes.manager = new_manager(connected, tasks, options, host, extensions)
        await probes.manager.run()


@asynccontextmanager
async def _extensions(client: Client, connection: ConnectionOptions, options: Options) -> AsyncIterator[Extensions]:
    """Yields the installed Python plugins, and the Go plugins that the ConfigMap lists, which stop with the block."""
    try:
        lists = await plugin_lists.read_plugin_lists(client, options.namespace)
    except ApiError as error:
        if error.code != 403:
            raise
        log.info("No Go plugins are loaded, for lack of permission to get the ConfigMap %s", plugin_lists.NAME)
        lists = {}
    if not lists:
        yield installed_extensions()
        return
    from rollwise.plugins.go.loading import with_go_plugins

    # A plugin makes its own connection, which must not be to another cluster.
    kubeconfig = {"KUBECONFIG": os.fspath(connection.kubeconfig)} if connection.kubeconfig else {}
    async with with_go_plugins(lists, client, options, os.environ | kubeconfig) as extensions:
        yield extensions


def _first_error(error: BaseException) -> BaseException:
    return _first_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _now() -> datetime:
    return datetime.now(UTC)
