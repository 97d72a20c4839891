"""Starts a controller's process, and measures it from outside: through /proc and its two ports."""

import asyncio
import os
import re
import subprocess
import sys
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import aiohttp

from benchmarks.cluster import NAMESPACE, BenchmarkError
from rollwise.pdeathsig import with_pdeathsig
from rollwise.sandbox.processes import free_ports

ROLLWISE = (sys.executable, "-m", "rollwise", "controller", "--listen-address=127.0.0.1")
NO_ELECTION = "--leader-elect=false"
UNTHROTTLED = ("--qps=2000", "--burst=4000", NO_ELECTION)

_QUIET_SHARE = 0.05
_TIMEOUT_SECONDS = 900


class ControllerUnderTest:
    """A running controller, Rollwise or a peer that takes the same flags."""

    def __init__(self, command: Sequence[str], kubeconfig: Path, log: Path, http: aiohttp.ClientSession) -> None:
        self.log = log
        self._http = http
        self._metrics_port, self._health_port = free_ports(2)
        flags = [
            f"--kubeconfig={kubeconfig}",
            f"--metricsPort={self._metrics_port}",
            f"--healthzPort={self._health_port}",
        ]
        environment = os.environ | {"POD_NAMESPACE": NAMESPACE, "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        self.started = time.monotonic()
        with log.open("wb") as file:
            self._process = subprocess.Popen(
                with_pdeathsig([*command, *flags]), stdout=file, stderr=file, env=environment
            )
        self._proc = Path(f"/proc/{self._process.pid}")

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def check(self) -> None:
        """Raises BenchmarkError if the process has exited."""
        if (code := self._process.poll()) is not None:
            with self.log.open(errors="replace") as log:
                raise BenchmarkError(f"the controller exited with {code}. Its log ends:\n{''.join(deque(log, 12))}")

    def cpu_seconds(self) -> float:
        """Returns the user and system time that the process and its worker processes have used."""
        ticks = _cpu_ticks(self._read("stat"))
        for child in self._children():
            with suppress(OSError):  # It has ended meanwhile.
                ticks += _cpu_ticks(Path(f"/proc/{child}/stat").read_text())
        return ticks / os.sysconf("SC_CLK_TCK")

    def resident_mib(self) -> float:
        """Returns the resident memory now."""
        return self._mib("VmRSS")

    def peak_mib(self) -> float:
        """Returns the highest resident memory so far."""
        return self._mib("VmHWM")

    def children_mib(self) -> float:
        """Returns the resident memory of its worker processes. Shared libraries are counted again for each."""
        pages = 0
        for child in self._children():
            with suppress(OSError):  # It has ended meanwhile.
                # One that is being started still shares its parent's memory, and its command line.
                if Path(f"/proc/{child}/cmdline").read_text() != self._read("cmdline"):
                    pages += int(Path(f"/proc/{child}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 2**20

    def sockets(self) -> int:
        """Returns the number of open sockets."""
        count = 0
        for descriptor in (self._proc / "fd").iterdir():
            with suppress(FileNotFoundError):  # It was closed meanwhile.
                count += descriptor.readlink().name.startswith("socket:")
        return count

    async def ready(self) -> float:
        """Waits until it is ready, and returns the seconds since its start.

        A controller without /readyz counts as ready once the port responds.
        """
        while time.monotonic() < self.started + _TIMEOUT_SECONDS:
            self.check()
            with suppress(aiohttp.ClientError, TimeoutError):
                if await self.health("/readyz") in (200, 404):
                    return time.monotonic() - self.started
            await asyncio.sleep(0.05)
        raise BenchmarkError(f"the controller was not ready after {_TIMEOUT_SECONDS} s")

    async def quiet(self, seconds: int) -> None:
        """Waits until it has used next to no CPU for that long."""
        readings = deque([self.cpu_seconds()], seconds + 1)
        for _ in range(_TIMEOUT_SECONDS):
            await asyncio.sleep(1)
            readings.append(self.cpu_seconds())
            if len(readings) > seconds and readings[-1] - readings[0] < _QUIET_SHARE * seconds:
                return
        raise BenchmarkError(f"the controller was still busy after {_TIMEOUT_SECONDS} s")

    async def health(self, path: str = "/healthz") -> int:
        """Requests a path of the health port, and returns the HTTP status."""
        async with self._http.get(f"http://127.0.0.1:{self._health_port}{path}") as response:
            await response.read()
            return response.status

    async def scrape(self) -> bytes:
        """Returns /metrics still compressed, as Prometheus asks for it.

        Unpacking here would count as the controller's time.
        """
        url = f"http://127.0.0.1:{self._metrics_port}/metrics"
        async with self._http.get(url, headers={"Accept-Encoding": "gzip"}, auto_decompress=False) as response:
            response.raise_for_status()
            return await response.read()

    def _children(self) -> list[str]:
        return self._read(f"task/{self._process.pid}/children").split()

    def _mib(self, field: str) -> float:
        return int(re.findall(rf"{field}:\s+(\d+)", self._read("status"))[0]) / 1024

    def _read(self, file: str) -> str:
        self.check()
        return (self._proc / file).read_text()


def _cpu_ticks(stat: str) -> int:
    """Returns the user and system time in a process's `stat`, with those of its children that have ended."""
    return sum(map(int, stat.rpartition(")")[2].split()[11:15]))
