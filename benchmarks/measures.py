"""Measures a controller on a fleet, in the same way whichever controller it is, and prints the results.

Each table is printed as Markdown as soon as it is known, so that a run that fails late still yields some.
"""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass

from benchmarks.bench import Bench
from benchmarks.controller import UNTHROTTLED, ControllerUnderTest

Column = dict[str, float]
"""Values by the name of the measure, with its unit."""


def show(title: str, columns: Mapping[str, Column]) -> None:
    """Prints a table with these columns, and a row for each measure."""
    measures = dict.fromkeys(measure for column in columns.values() for measure in column)
    rows = [[title, *columns]]
    rows += [[measure, *(_format_number(column.get(measure)) for column in columns.values())] for measure in measures]
    widths = [max(3, *map(len, cells)) for cells in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    for row in rows:
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)), "|")
    print(flush=True)


def compare(title: str, ours: Column, peers: Column | None) -> None:
    """Prints Rollwise's results, beside the peer's and their ratios if there is a peer."""
    if peers is None:
        show(title, {"Rollwise": ours})
        return
    ratios = {measure: ours[measure] / value for measure, value in peers.items() if value > 0}
    show(title, {"Rollwise": ours, "Peer": peers, "Ratio": ratios})


def _format_number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.{0 if abs(value) >= 1000 or isinstance(value, int) else 1 if abs(value) >= 10 else 2}f}"


WAVE_REPLICAS = 4

CPU_PER_UPDATE = "CPU per update, ms"
RESIDENT = "Resident memory, MiB"

_SCRAPES = 3
# Long enough not to mistake the wait for a large list for the end of the start-up.
_QUIET_AFTER_START = 4


@dataclass(frozen=True)
class Procedure:
    """How to measure: which Rollouts to update at once, and for how long to watch the idle controller."""

    wave: Sequence[str]
    idle_seconds: float
    warmed_up: Callable[[], Awaitable[None]] | None = None
    """For a fleet that never lets a controller go quiet: waits until a new one has finished starting."""


async def measure_new_process(
    bench: Bench, command: Sequence[str], procedure: Procedure
) -> tuple[ControllerUnderTest, Column]:
    """Starts a controller and measures it, so that its memory owes nothing to an earlier fleet. It is left running."""
    controller = bench.start(command, *UNTHROTTLED)
    await controller.ready()
    await (procedure.warmed_up() if procedure.warmed_up else controller.quiet(_QUIET_AFTER_START))
    start = {"Start-up CPU, s": controller.cpu_seconds()}
    return controller, start | await measure(bench, controller, procedure)


async def measure(bench: Bench, controller: ControllerUnderTest, procedure: Procedure) -> Column:
    """Updates the wave and measures CPU and memory, then idle CPU, then scrapes."""
    began, cpu = time.monotonic(), controller.cpu_seconds()
    updated = bench.fleet.updated(procedure.wave)
    await bench.begin_updates(procedure.wave)
    await bench.fleet.until(procedure.wave, updated)
    took = time.monotonic() - began
    if not procedure.warmed_up:
        await controller.quiet(1)  # Events and clean-up trail the last status, and belong to the updates' cost.
    cpu, span = controller.cpu_seconds() - cpu, time.monotonic() - began
    memory = {RESIDENT: controller.resident_mib(), "Peak memory, MiB": controller.peak_mib()}
    memory["Worker processes, MiB"] = controller.children_mib()
    idle = await _share_of_a_core(controller, procedure.idle_seconds)
    column = {"Wave, s": took, CPU_PER_UPDATE: 1000 * cpu / len(procedure.wave)}
    if procedure.warmed_up:
        column["CPU per update less idle CPU, ms"] = 1000 * (cpu - idle * span) / len(procedure.wave)
    return column | memory | {"Idle CPU, % of a core": 100 * idle} | await _scraping(controller)


async def _share_of_a_core(controller: ControllerUnderTest, seconds: float) -> float:
    before = controller.cpu_seconds()
    await asyncio.sleep(seconds)
    return (controller.cpu_seconds() - before) / seconds


async def _scraping(controller: ControllerUnderTest) -> Column:
    """Times a few scrapes.

    The same event loop serves /healthz, so its worst latency shows how long a scrape blocks the loop.
    """

    async def scrapes() -> list[float]:
        return [await _milliseconds(controller.scrape()) for _ in range(_SCRAPES)]

    await controller.health()  # Connecting is not to be counted.
    scraping, worst = asyncio.create_task(scrapes()), 0.0
    while not scraping.done():
        worst = max(worst, await _milliseconds(controller.health()))
        await asyncio.sleep(0.005)
    return {
        "Scrape, median, ms": statistics.median(scraping.result()),
        "Worst /healthz during scrapes, ms": worst,
        "Peak memory after scrapes, MiB": controller.peak_mib(),
    }


async def _milliseconds(request: Awaitable[object]) -> float:
    began = time.monotonic()
    await request
    return 1000 * (time.monotonic() - began)
