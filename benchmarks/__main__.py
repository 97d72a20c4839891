"""The command line: `python -m benchmarks COMMAND`."""

import logging
import shlex
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import click

from benchmarks import bench, commands, endurance, growth, neighbours, routed, shapes, tracked_config
from benchmarks.cluster import BenchmarkError
from rollwise.kube.errors import KubeError
from rollwise.sandbox import SandboxError

_COUNT, _SOME, _POSITIVE = click.IntRange(min=0), click.IntRange(min=1), click.FloatRange(min=0, min_open=True)


def _sizes(text: str) -> list[int]:
    return sorted({int(size) for size in text.split(",")})


_wave = click.option("--wave", type=_SOME, default=100, help="Rollouts, of four pods each, that are updated at once.")
_replicas = click.option("--replicas", type=_COUNT, default=1, help="Pods of each other Rollout. 0 is much faster.")
_idle = click.option("--idle-seconds", type=_POSITIVE, default=15, help="For how long idle CPU is measured.")
_peer = click.option(
    "--peer",
    default="",
    callback=lambda _context, _option, text: shlex.split(text),
    help="The command line of a controller to compare with, which takes Argo Rollouts' flags. It may listen on all "
    "addresses: use a private network namespace.",
)


@click.group(context_settings={"show_default": True})
def main() -> None:
    """Measure the controller against a real control plane on loopback."""
    logging.getLogger("rollwise.kube").setLevel(logging.ERROR)  # Our own watch breaks at each restart, as it should.


@main.command("growth")
@click.option("--sizes", type=_sizes, default="1000,5000,10000", metavar="N,...", help="Sizes of the fleet.")
@_wave
@_replicas
@_idle
@_peer
@click.option("--peer-at", type=_sizes, default="1000,5000", metavar="N,...", help="Sizes at which the peer runs.")
def _growth(**options: Any) -> None:
    """CPU and memory as the fleet grows."""
    if options["sizes"][0] < options["wave"]:
        raise click.UsageError("--sizes include the wave, so none can be below --wave")
    if options["peer"] and not set(options["peer_at"]) & set(options["sizes"]):
        raise click.UsageError("--peer-at names none of --sizes")
    _run(growth.growth, options)


@main.command("shapes")
@click.option("--rollouts", type=_SOME, default=300, help="The size of the fleet.")
@_wave
@_replicas
@click.option("--revisions", type=_COUNT, default=10, help="Old revisions of each Rollout.")
@click.option("--unrelated", type=_COUNT, default=5000, help="Others' ReplicaSets, and as many Services.")
@click.option("--analyses", type=_COUNT, default=500, help="AnalysisRuns that measure every 10 s.")
@_idle
@_peer
def _shapes(**options: Any) -> None:
    """CPU and memory in a crowded namespace. A count of 0 leaves that shape out."""
    if options["rollouts"] < options["wave"]:
        raise click.UsageError("--rollouts includes the wave, so it cannot be below --wave")
    _run(shapes.shapes, options)


@main.command("routed")
@_wave
@_idle
@_peer
def _routed(**options: Any) -> None:
    """CPU and memory of updates behind NGINX, with an analysis step."""
    _run(routed.routed, options)


@main.command("commands")
@click.option("--backlog", type=_SOME, default=300, help="Undeployed Rollouts that the controller finds at its start.")
@_wave
@click.option("--probes", type=_SOME, default=4, help="Paused Rollouts that get the commands.")
@click.option("--seconds", type=_POSITIVE, default=15, help="For how long commands are sent under each load.")
def _commands(**options: Any) -> None:
    """The latency of promote and abort under load."""
    _run(commands.commands, options)


@main.command("neighbours")
@click.argument("loads", nargs=-1, type=click.Choice(list(neighbours.LOADS)))
@click.option("--namespaces", type=_SOME, default=10, help="How many namespaces make each load.")
@click.option("--seconds", type=_POSITIVE, default=20, help="For how long each load lasts.")
def _neighbours(**options: Any) -> None:
    """Memory, holds of the event loop and a quiet namespace's waits, beside costly analyses and notifications."""
    _run(neighbours.neighbours, options)


@main.command("endurance")
@click.option("--minutes", type=_POSITIVE, default=60, help="How long the churn lasts.")
@click.option("--rollouts", type=_SOME, default=32, help="The size of the fleet.")
@click.option("--pace", type=_POSITIVE, default=1.5, help="Seconds between two operations.")
@click.option("--restart-minutes", type=_POSITIVE, default=10, help="Between two restarts of the API server.")
@click.option("--sample-seconds", type=_POSITIVE, default=60, help="Between two samples.")
def _endurance(**options: Any) -> None:
    """Exits with 1 if memory, tasks, sockets or series grow."""
    _run(endurance.endurance, options)


@main.command("config")
@click.option("--rollouts", type=_SOME, default=1000, help="Rollouts without pods, which track three objects each.")
@click.option("--unrelated", type=_COUNT, default=10000, help="ConfigMaps that nothing tracks.")
@_idle
def _config(**options: Any) -> None:
    """The memory and the requests that tracked config costs."""
    _run(tracked_config.tracked_config, options)


def _run(benchmark: Callable[..., Awaitable[None]], options: dict[str, Any]) -> None:
    try:
        bench.run(partial(benchmark, **options))
    except (BenchmarkError, KubeError, SandboxError) as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
