"""Groups of three keep every rule under windows, Freezes and faults, and each of those rules can fail."""

import re

import pytest
from msgspec import structs

from rollwise.plan.rollout.freezes import Freezes
from rollwise.plan.rollout.planner import plan_rollout
from tests.simulation.groups.referee import GroupRule
from tests.simulation.groups.story import GroupStory, Member, draw
from tests.simulation.groups.trial import play
from tests.simulation.planted import with_changed_snapshot, with_planner
from tests.simulation.stateful_sets import trial as sets
from tests.simulation.stateful_sets.story import SetStory
from tests.simulation.trial.story import Move

STEPS = ({"setWeight": 25}, {"pause": {}}, {"setWeight": 50}, {"pause": {}})


def story(*moves, **api):
    members = Member(name="api", kind="basic", steps=STEPS, **api), Member(name="web", kind="basic", steps=STEPS)
    return GroupStory(seed=0, members=members, moves=tuple(Move(5, what, arguments) for what, *arguments in moves))


API, WEB = ("apply", "api", "2", "v2"), ("apply", "web", "2", "v2")
WITHOUT_PEERS = with_changed_snapshot(lambda snapshot: structs.replace(snapshot, peers=()))


def with_aborts_unseen(snapshot):
    peers = [structs.replace(peer, status=structs.replace(peer.status, abort=False)) for peer in snapshot.peers]
    return structs.replace(snapshot, peers=peers)


def never_waking(snapshot, now):
    plan = plan_rollout(snapshot, now)
    return structs.replace(plan, waits=tuple(wait for wait in plan.waits if "window" not in wait.message))


FAULTS = {
    "Freezes are not seen": (
        GroupRule.HOLD,
        with_changed_snapshot(lambda snapshot: structs.replace(snapshot, freezes=Freezes())),
        story(("freeze",), API, WEB),
    ),
    "nothing wakes when the window opens": (
        GroupRule.END,
        with_planner(never_waking),
        story(API, WEB, window="00:02-00:00", closed=(0, 120)),
    ),
    "the token is not awaited": (GroupRule.START, WITHOUT_PEERS, story(API, WEB)),
    "peers' steps are not awaited": (
        GroupRule.DRIFT,
        with_changed_snapshot(
            lambda snapshot: structs.replace(snapshot, peers=()),
            lambda snapshot: snapshot.rollout.status.current_step_index,
        ),
        story(API, WEB, ("promote", "api"), ("promote", "api")),
    ),
    "a failure is not seen": (
        GroupRule.END,
        with_changed_snapshot(with_aborts_unseen),
        story(API, WEB, ("abort", "api")),
    ),
}


@pytest.mark.parametrize("seed", range(8))
def test_every_rule_holds(seed):
    result = play(draw(seed))
    assert result.broken is None, "\n".join([*result.history, result.detail])


@pytest.mark.parametrize(("rule", "plant", "told"), FAULTS.values(), ids=FAULTS)
def test_a_planted_fault_is_caught_by_the_rule_that_it_breaks(rule, plant, told, monkeypatch):
    assert play(told).broken is None
    plant(monkeypatch)
    assert play(told).broken is rule


def test_a_stateful_set_waits_for_its_window_between_steps_too():
    steps, window = (
        ({"setWeight": 50}, {"pause": {"duration": 70}}),
        {"rollwise.dev/window": "00:01-00:02; 00:04-24:00"},
    )
    moves = Move(5, "release", ("db:2",)), Move(250, "promote")
    result = sets.play(SetStory(seed=0, set_spec={"replicas": 4}, steps=steps, annotations=window, moves=moves))
    lowered = (re.match(r" *([0-9]+)\S* +controller.* partition ([0-3]),", line) for line in result.history)
    assert result.violation is None
    first_minutes = {found[2]: int(found[1]) // 60 for found in reversed([*lowered]) if found}
    assert first_minutes == {"3": 1, "2": 1, "1": 4, "0": 4}
