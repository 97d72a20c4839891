"""A wave of updates as production runs them: behind a router, and with an analysis among the steps."""

from collections.abc import Sequence

from benchmarks import manifests
from benchmarks.bench import Bench, metric_server
from benchmarks.cluster import BenchmarkError
from benchmarks.controller import ROLLWISE, UNTHROTTLED
from benchmarks.manifests import INGRESS, Json, names
from benchmarks.measures import WAVE_REPLICAS, Column, Procedure, compare, measure_new_process
from rollwise.api.kinds import ANALYSIS_TEMPLATE, ROLLOUT, SERVICE

_MEASUREMENTS = 3


async def routed(bench: Bench, *, wave: int, idle_seconds: float, peer: Sequence[str]) -> None:
    """Has each controller update the same Rollouts, until the old pods are gone, and prints both."""
    procedure = Procedure(names("wave", wave), idle_seconds)
    async with metric_server() as server:

        async def measure(command: Sequence[str]) -> Column:
            server.calls.clear()
            _, column = await measure_new_process(bench, command, procedure)
            if server.calls.total() < _MEASUREMENTS * wave:
                raise BenchmarkError(f"{command[0]} has taken only {server.calls.total()} measurements")
            return column

        await _deploy(bench, procedure.wave, server.url)
        peers = await measure(peer) if peer else None
        compare(f"{wave} routed updates", await measure(ROLLWISE), peers)


async def _deploy(bench: Bench, apps: Sequence[str], url: str) -> None:
    create = bench.cluster.create
    await create(ANALYSIS_TEMPLATE, [manifests.analysis("check", f"{url}check", interval="2s", count=_MEASUREMENTS)])
    await create(SERVICE, (manifests.service(f"{app}-{side}", app) for app in apps for side in ("stable", "canary")))
    await create(INGRESS, (manifests.ingress(app, f"{app}-stable") for app in apps))
    await create(ROLLOUT, (manifests.rollout(app, WAVE_REPLICAS, _strategy(app)) for app in apps))
    controller = bench.start(ROLLWISE, *UNTHROTTLED)
    await bench.fleet.until(apps)
    await controller.quiet(1)


def _strategy(app: str) -> Json:
    check = {"analysis": {"templates": [{"templateName": "check"}]}}
    canary = {
        "stableService": f"{app}-stable",
        "canaryService": f"{app}-canary",
        "trafficRouting": {"nginx": {"stableIngress": app}},
        "scaleDownDelaySeconds": 5,
        "steps": [{"setWeight": 25}, check, {"setWeight": 50}, {"setWeight": 75}],
    }
    return {"canary": canary}
