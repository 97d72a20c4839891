"""A router plugin's weights go through the guard, though it follows late, fails, and cannot be read back."""

import random
from datetime import timedelta

import msgspec
import pytest
from msgspec import structs

from rollwise.api.rollout import decode_rollout
from rollwise.plugins.go.router_adapter import Ack, GoRouter, SyncRecord, record_from_status, record_ref
from tests.plan.meshes import TRAEFIK, objects_of, traffic
from tests.plan.referee import DRAIN, Referee
from tests.plan.rollout.test_any_history import SEEDS, SIZES, assert_runs_only, draw_steps, play
from tests.plan.world import PAUSE, World, canary
from tests.plugins.fake_plugin import NAME

RECORD = record_ref("shop", NAME)
ROUTING = {"stableService": "stable", "canaryService": "canary", "trafficRouting": {"plugins": {NAME: {}}}}


class PluginWorld(World):
    """The plugin sets the weights of a TraefikService, which the referee sees and the planner does not.

    `behaviour` says what it does with a desired state: "take" it, "ignore" it, or "fail" after it has carried it out.
    """

    def __init__(self, *steps, replicas=4, **options):
        super().__init__(canary(*steps, **ROUTING, **options), replicas, objects=objects_of("traefik"))
        self.behaviour, self.call_takes = lambda: "take", timedelta()
        self.observers.append(Referee())
        self.settle()

    def restart(self):
        self.objects.pop(RECORD, None)
        return self

    def reconcile(self, die_after=None):
        if RECORD not in self.objects:
            self.objects[RECORD] = record_from_status(decode_rollout(msgspec.json.encode(self.rollout))).as_object()
        super().reconcile(die_after)
        if die_after:
            return self.restart()
        return self.reconcile() if self._deliver() else self

    def _deliver(self):
        record, behaviour = SyncRecord.of(self.objects[RECORD]), self.behaviour()
        if behaviour == "ignore" or (record.current_ack and record.current_ack.applied):
            return False
        stable, canary = self.objects[TRAEFIK]["spec"]["weighted"]["services"]
        stable["weight"], canary["weight"] = 100 - record.desired.canary, record.desired.canary
        self.now += self.call_takes
        ack = Ack(record.generation, applied=behaviour == "take", error="" if behaviour == "take" else "it is down")
        self.objects[RECORD] = structs.replace(record, ack=ack).as_object()
        return ack != record.ack

    def _route(self, write):
        self.objects[RECORD] = SyncRecord.of(write.live).with_desired(SyncRecord.of(write.wanted).desired).as_object()

    def _snapshot(self, *args, **kwargs):
        return structs.replace(super()._snapshot(*args, **kwargs), router_plugins={NAME: GoRouter})


def recorded_weight(world):
    return world.status["canary"]["weights"]["canary"]["weight"]


def test_a_step_ends_and_its_weight_is_recorded_only_once_the_plugin_has_taken_it():
    world = PluginWorld(50, PAUSE)
    world.behaviour = lambda: "fail" if SyncRecord.of(world.objects[RECORD]).desired.canary else "take"

    world.set_image("v2").settle(60)

    assert (world.status["currentStepIndex"], recorded_weight(world)) == (0, 0)
    assert world.state[1].endswith(f"waiting for router plugin {NAME} to set the weight 50: it is down")
    world.behaviour = lambda: "take"
    assert (world.settle().state[0], recorded_weight(world)) == ("Paused", 50)


def test_pods_stay_until_the_plugin_has_taken_their_traffic_away_and_it_has_drained():
    world = PluginWorld(50, PAUSE, abortScaleDownDelaySeconds=1).set_image("v2").settle()
    world.behaviour = lambda: "ignore"

    assert world.abort().settle(60).sizes == {"v1": 4, "v2": 2}
    assert world.behind("canary") == "v1"

    world.behaviour = lambda: "take"
    assert world.settle(1.5).sizes == {"v1": 4, "v2": 2}
    assert world.settle(1).sizes == {"v1": 4}


def test_a_weight_that_may_have_landed_before_a_crash_is_not_inherited_by_the_next_revision():
    world = PluginWorld(50, PAUSE)
    world.behaviour = lambda: "fail" if SyncRecord.of(world.objects[RECORD]).desired.canary else "take"
    world.set_image("v2").settle()
    world.behaviour = lambda: "ignore"

    world.restart().set_image("v3").settle(60)

    assert recorded_weight(world) == 0
    assert world.sizes["v2"] == 2
    assert "v3" not in traffic(world)


def test_a_service_that_may_still_have_its_weight_moves_only_to_pods_that_can_carry_it():
    world = PluginWorld(100, PAUSE).set_image("v2").settle()
    world.behaviour = lambda: "ignore"

    world.crash_pods("v1", 3).abort().settle(60)

    assert traffic(world) == {"v2": 100}


@pytest.mark.parametrize("then", [lambda world: world, World.abort, World.promote], ids=["paused", "aborted", "done"])
def test_a_restart_costs_no_write(then):
    world = then(PluginWorld(50, PAUSE).set_image("v2").settle(10)).settle(100)
    world.writes.clear()

    world.restart().settle(10)

    assert world.writes == []


@pytest.mark.parametrize("seed", SEEDS[::5])
def test_every_write_is_safe_whatever_the_plugin_does_and_the_update_ends(seed):
    dice = random.Random(seed)
    world = PluginWorld(*draw_steps(dice), replicas=dice.choice(SIZES[1:]), dynamicStableScale=dice.random() < 0.5)
    world.behaviour = lambda: dice.choice(["take", "take", "ignore", "fail"])
    world.call_takes = DRAIN  # As PluginRouterSync sees to after a weight that the status never showed.
    play(world, dice)

    world.behaviour = lambda: "take"
    world.set_image("v5").settle()
    if world.stable == "broken":
        world.promote_full()
    for _ in range(8):
        world.settle(300).promote().conclude("Successful")

    assert world.settle(100).state == ("Healthy", "")
    assert_runs_only(world, "v5")
