"""Where a spec is checked and how often."""

import json

from msgspec import structs

from rollwise.api.analysis import decode_analysis_run
from rollwise.plan.analysis.planner import plan_run
from rollwise.plan.analysis.snapshot import Snapshot
from rollwise.plan.rollout.planner import plan_rollout
from rollwise.providers.registry import Providers
from rollwise.runtime.memos import Memos
from tests.plan.analysis.world import START, web
from tests.plan.world import CHECK, canary, deployed
from tests.providers.harness import PicklingWorker

KEY = ("shop", "run")
COSTLY = [web(f"m{index}", successCondition=f"result in [{index}{', 1' * 300}]") for index in range(20)]


class CountingWorker(PicklingWorker):
    def __init__(self):
        self.tenants = []

    async def run(self, tenant, call, *, size=0):
        self.tenants.append(tenant)
        return await super().run(tenant, call)


def run_of(metrics, key=KEY, status=None, **spec):
    run = {"metadata": {"namespace": key[0], "name": key[1]}, "spec": {"metrics": metrics} | spec}
    return decode_analysis_run(json.dumps(run | {"status": status or {}}).encode())


async def test_an_ordinary_spec_needs_no_worker():
    worker, metrics = CountingWorker(), [web(f"m{n}", successCondition="result[0] >= 0.99") for n in range(12)]
    _, plan = await Memos(worker).plan(KEY, plan_run, Snapshot(run_of(metrics, dryRun=[{"metricName": "m1.*"}])), START)
    assert (len(plan.requests), worker.tenants) == (12, [])


async def test_a_costly_spec_is_checked_by_the_worker_and_again_only_when_it_changes():
    memos = Memos(worker := CountingWorker())
    for run in (run_of(COSTLY), run_of(COSTLY, status={"phase": "Running"}), run_of(COSTLY, terminate=True)):
        assert (await memos.plan(KEY, plan_run, Snapshot(run), START))[1] == plan_run(Snapshot(run), START)
    assert worker.tenants == [KEY]
    assert len((await memos.plan(KEY, plan_run, Snapshot(run_of(COSTLY[1:])), START))[1].requests) == 19
    assert worker.tenants == [KEY, KEY]


async def test_a_rollouts_costly_templates_are_checked_by_the_worker_once_for_all_plans_of_an_update():
    world, memos = deployed(canary(25, {"analysis": CHECK})), Memos(worker := CountingWorker())
    world.templates["check"] = {"metrics": COSTLY}
    world.set_image("v2")
    inspect = Providers(plugins=()).first_error
    for _ in range(3):
        snapshot = structs.replace(world._snapshot({}), inspect_metric=inspect)
        _, plan = await memos.plan(KEY, plan_rollout, snapshot, world.now)
        assert plan == plan_rollout(snapshot, world.now)
        world.settle()
    assert worker.tenants == [KEY] * 2  # The second is for the annotation of the new revision.


def test_a_rollout_whose_analyses_take_too_long_to_check_starts_no_update():
    world = deployed(canary(25, {"analysis": CHECK}))
    world.templates["check"] = {
        "metrics": [web(f"m{n}", successCondition=r"result matches `\pL{40}`") for n in range(99)]
    }
    assert "needs more than 4,000,000 steps to check" in world.set_image("v2").settle().state[1]
    assert world.sizes == {"v1": 4}
