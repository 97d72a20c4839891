"""What the journal records, what it costs, and that it never stands in an update's way."""

import itertools
import json
from collections import Counter

import msgspec
import pytest

from rollwise.api.analysis import decode_analysis_run
from rollwise.api.command_record import COMMAND, MAX_REASON_LENGTH, Command, CommandRecord
from rollwise.api.core import decode_replica_set
from rollwise.api.rollout import decode_rollout
from rollwise.client.history import KeptRevision, build_history
from rollwise.plan.rollout.workloads.journal_format import MAX_BYTES
from rollwise.plan.rollout.workloads.marks import JOURNAL
from tests.plan.world import CHECK, PAUSE, blue_green, canary, deployed

ANALYSIS = {"analysis": CHECK}
STATUS_PATCHES = {
    Command.PROMOTE: {"pauseConditions": None},
    Command.PROMOTE_FULL: {"promoteFull": True},
    Command.ABORT: {"abort": True},
    Command.RETRY: {"abort": False},
}
_ids = itertools.count()


def record(command, reason="", **fields):
    return CommandRecord(command=command, user="ana", reason=reason, id=str(next(_ids)), **fields)


def give(world, command, reason=""):
    """Gives a command as the client does."""
    if command in STATUS_PATCHES:
        message = record(command, reason, step=world.status.get("currentStepIndex")).as_message
        return world.command(message=message, **STATUS_PATCHES[command])
    metadata = world.edit(paused=command is Command.PAUSE).rollout["metadata"]
    metadata["annotations"][COMMAND] = str(record(command, reason, uid="rollout", generation=metadata["generation"]))
    return world


def undo(world, image, reason=""):
    annotations = world.rollout["metadata"]["annotations"]
    number, pod_hash = int(annotations["rollout.argoproj.io/revision"]) + 1, world.name_of(image).rpartition("-")[2]
    annotations[COMMAND] = str(record(Command.UNDO, reason, uid="rollout", revision=number, pod_hash=pod_hash))
    return world.set_image(image)


def history(world):
    """Returns each revision's history by its number."""
    encode = msgspec.json.encode
    replica_sets = (decode_replica_set(encode(rs)) for rs in world.replica_sets.values())
    kept = [KeptRevision(rs.metadata, rs.revision, rs.pod_hash, rs.spec.template) for rs in replica_sets]
    runs = [decode_analysis_run(encode(run)) for run in world.runs.values()]
    return {each.number: each for each in build_history(decode_rollout(encode(world.rollout)), kept, runs).revisions}


def story(world, number=2):
    return [
        " ".join(filter(None, (each.kind, each.verdict, each.user, each.reason)))
        for each in history(world)[number].entries
    ]


def logged(world):
    return [line for write in world.writes for line in write.log]


def paused(*steps):
    return deployed(canary(*steps or (25, PAUSE, 50, PAUSE))).set_image("v2").settle()


def at_its_last_pods(**options):
    """Returns an update that has passed its steps and has all but one of its pods. Stable has none left."""
    world = deployed(canary(25, 50, 75, PAUSE, **options)).set_image("v2").settle()
    world.node_room = 3
    world.promote().settle()
    assert (world.sizes, world.stable) == ({"v2": 4}, "v1")
    return world


def test_a_plain_update_has_no_write_for_its_standing_or_its_journal():
    world = deployed(canary(25, 50, 75))
    before = len(world.writes)
    world.set_image("v2").settle()
    kinds = Counter(" ".join(str(write.key).split()[:3]).split(" web")[0] for write in world.writes[before:])
    assert kinds == {
        "update the annotations": 1,
        "create ReplicaSet": 1,
        "scale up ReplicaSet": 4,
        "scale down ReplicaSet": 4,
        "update the status": 5,
    }
    assert logged(world).count("revision 2: became stable") == 1


@pytest.mark.parametrize("following", [None, "v3", "v1"])
def test_a_promotion_has_the_time_at_which_the_last_pod_was_available(following):
    world = at_its_last_pods().settle(60)
    assert (history(world)[2].outcome, story(world)) == ("Updating", ["Started", "Approved"])
    world.node_room, promoted_at = None, world.now
    world.settle(60)
    if following:
        world.set_image(following).settle(60).set_image("v2").settle()
    assert [(entry.kind, entry.time) for entry in history(world)[2].entries][2:] == [("Promoted", promoted_at)]


@pytest.mark.parametrize(
    ("act", "outcome", "entries"),
    [
        (lambda world: world.abort(), "Aborted", ["Aborted"]),
        (lambda world: world.set_image("v3"), "Superseded", []),
        (lambda world: world.edit(strategy=canary(50, PAUSE)), "Updating", ["StepsChanged"]),
        (lambda world: give(world, Command.PAUSE), "Updating", ["Paused ana"]),
    ],
)
def test_an_update_that_stops_short_of_its_last_pod_was_never_stable(act, outcome, entries):
    world = act(at_its_last_pods()).settle()
    assert (history(world)[2].outcome, story(world)) == (outcome, ["Started", "Approved", *entries])


def test_a_status_that_is_lost_at_the_last_pods_brings_no_old_pod_back():
    world = at_its_last_pods().lose_status().settle()
    assert (world.sizes, world.stable) == ({"v2": 4}, "v2")


def abort_with_its_standing_refused(world):
    world.refused = {"update the standing"}
    return world.abort().settle()


@pytest.mark.parametrize(
    "stop",
    [
        lambda world: world.crash_pods("v2", 3).settle(),
        lambda world: world.settle(700),
        lambda world: world.abort().reconcile(die_after=1),
        abort_with_its_standing_refused,
        lambda world: give(world, Command.PAUSE).settle(),
        lambda world: world.command(currentStepIndex=0).settle(),
    ],
)
def test_a_lost_status_promotes_no_update_that_was_stopped_at_its_last_pods(stop):
    assert stop(at_its_last_pods()).lose_status().settle().stable == "v1"


def test_a_lost_status_promotes_no_update_that_a_background_analysis_could_still_fail():
    assert at_its_last_pods(analysis=CHECK).conclude("Failed").lose_status().settle().stable == "v1"


@pytest.mark.parametrize("refused", [set(), {"update the standing", "scale down ReplicaSet web-569858f45d"}])
def test_a_revision_that_was_replaced_at_its_last_pods_is_no_fast_way_back(refused):
    world = at_its_last_pods()
    world.refused = refused
    world.set_image("v3").reconcile()
    world.refused, world.node_room = set(), None
    world.settle().promote().settle()
    assert (world.stable, history(world)[2].outcome) == ("v3", "Superseded")
    assert world.set_image("v2", rollbackWindow={"revisions": 3}).settle().state[0] == "Paused"


def test_a_promotion_is_never_given_the_time_at_which_a_lost_status_was_rebuilt():
    world = deployed(canary(50, 75)).set_image("v2").settle(600).lose_status().settle()
    assert (world.stable, history(world)[2].outcome, history(world)[2].finished) == ("v2", "Promoted", None)


def test_a_promotion_keeps_its_time_when_the_next_revision_is_gone():
    world = deployed(canary(25, 50, 75), revisionHistoryLimit=1).set_image("v2").settle()
    promoted_at = history(world)[2].finished
    for image in ("v3", "v4", "v5"):
        world.sick.add(image)
        world.set_image(image).settle(60).abort().settle()
    assert promoted_at
    assert (3 in history(world), history(world)[2].finished) == (False, promoted_at)


def test_an_update_is_told_from_its_start_to_its_promotion():
    world = deployed(canary(25, ANALYSIS, PAUSE, 50, PAUSE))
    world.rollout["metadata"]["annotations"]["kubernetes.io/change-cause"] = "release 2"
    world.set_image("v2").settle().conclude("Successful").settle()
    assert story(world) == ["Started", "Verdict Successful"]
    give(world, Command.PROMOTE, "looks good").settle(60).promote().settle()
    world.runs.clear()

    first, second = history(world).values()
    assert story(world) == ["Started", "Verdict Successful", "Approved ana looks good", "Approved", "Promoted"]
    assert (second.outcome, second.stable, second.images, second.change_cause) == (
        "Promoted",
        True,
        ("v2",),
        "release 2",
    )
    assert (second.finished - second.started).total_seconds() == 60
    assert (first.outcome, first.stable, story(world, 1)) == ("Promoted", False, ["Started", "Promoted"])
    assert "revision 2: promoted at step 3 (pause) by ana: looks good" in logged(world)
    assert len(logged(world)) == 4


@pytest.mark.parametrize("steps", [(25, 50, 75), (25, ANALYSIS, 50), (25, PAUSE, 50), (PAUSE, PAUSE), (25, ANALYSIS)])
def test_an_update_without_named_commands_has_no_write_for_its_journal(steps):
    world = paused(*steps)
    while world.state[0] != "Healthy":
        (world.promote() if world.state[0] == "Paused" else world.conclude("Successful")).settle()
    world.runs.clear()
    assert len(story(world)) == 2 + sum(isinstance(step, dict) for step in steps)
    assert [write.key for write in world.writes if write.key.aspect == "the journal"] == []


def test_a_first_deploy_has_a_history_and_no_journal():
    world = deployed(canary(25))
    assert story(world, 1) == ["Started", "Promoted"]
    assert JOURNAL not in world.replica_sets[world.name_of("v1")]["metadata"]["annotations"]


def test_the_cause_of_an_abort_outlives_the_run_the_status_and_later_releases():
    world = paused(25, ANALYSIS).conclude("Failed", message="too slow").settle()
    world.set_image("v3").settle().promote_full().settle().recreate().settle()
    aborted = history(world)[2]
    assert (aborted.outcome, aborted.cause) == ("Aborted", "Step-based analysis phase error/failed: too slow")
    assert story(world) == ["Started", "Verdict Failed", "Aborted"]
    assert story(world, 3) == ["Started", "ApprovedInFull", "Promoted"]


def test_an_abort_shows_its_reason_and_is_argo_rollouts_message_without_one():
    message = "RolloutAborted: Rollout aborted update to revision 2"
    assert give(paused(), Command.ABORT).settle().state == ("Degraded", message)
    world = give(paused(), Command.ABORT, "5xx\n\x1b[2J").settle()
    assert world.state == ("Degraded", f"{message}: aborted by ana: 5xx\\n\\x1b[2J")
    assert history(world)[2].entries[-1].reason == "5xx\n\x1b[2J"
    assert all(line.isprintable() for line in logged(world))


def test_an_undo_is_told_on_both_revisions_and_the_earlier_number_stays():
    world = deployed(canary(25, PAUSE), annotations={"kubernetes.io/change-cause": "one"})
    world.rollout["metadata"]["annotations"]["kubernetes.io/change-cause"] = "two"
    undo(world.set_image("v2").settle(), "v1", "bad release").settle()
    found = history(world)
    assert [(each.outcome, each.change_cause) for each in found.values()] == [
        ("Promoted", "one"),
        ("Undone", "two"),
        ("Promoted", "one"),
    ]
    assert found[2].cause == "rolled back to revision 1 by ana: bad release"


def test_applying_an_undone_template_again_is_a_release_and_not_a_rollback():
    world = paused().set_image("v1").settle().set_image("v2").settle()
    assert [each.outcome for each in history(world).values()] == ["Promoted", "Undone", "Promoted", "Updating"]
    assert [entry.message for entry in history(world)[4].entries] == ["started, with the template of revision 2"]


def test_a_revision_that_a_new_template_interrupts_is_superseded():
    assert [each.outcome for each in history(paused().set_image("v3").settle()).values()] == [
        "Promoted",
        "Superseded",
        "Updating",
    ]


def test_another_tools_skip_of_a_running_analysis_is_recorded():
    world = paused(25, ANALYSIS, PAUSE).command(currentStepIndex=2).settle()
    assert story(world) == ["Started", "Approved"]
    assert "skipping AnalysisRun" in history(world)[2].entries[1].message


def test_a_blue_green_approval_is_recorded_once():
    world = deployed(blue_green(autoPromotionEnabled=False)).set_image("v2").settle()
    assert story(give(world, Command.PROMOTE, "ok").settle()) == ["Started", "Approved ana ok", "Promoted"]


def test_a_resume_skips_no_step():
    world = give(give(paused(), Command.PAUSE, "incident").settle(), Command.RESUME, "over").settle()
    assert (world.state, world.status["currentStepIndex"]) == (("Paused", "CanaryPauseStep"), 1)
    assert story(world) == ["Started", "Paused ana incident", "Resumed ana over"]


# A record counts for its own command and no other.


def test_another_tools_abort_and_retry_get_no_earlier_name():
    world = give(paused(), Command.ABORT, "mine").settle().retry().settle().abort().settle()
    assert story(world) == ["Started", "Aborted ana mine", "Retried", "Aborted"]
    assert history(world)[2].cause == "aborted"


@pytest.mark.parametrize("command", list(STATUS_PATCHES))
def test_a_command_that_had_nothing_to_do_is_not_credited_later(command):
    world = give(deployed(canary(25, PAUSE, PAUSE)), command, "stale").settle().set_image("v2").settle()
    world.promote().settle().abort().settle().retry().settle().promote_full().settle()
    assert story(world) == ["Started", "Approved", "Aborted", "Retried", "ApprovedInFull", "Promoted"]


def test_another_tools_pause_gets_no_earlier_name():
    world = give(paused(), Command.PAUSE, "mine").settle().edit(paused=False).settle().edit(paused=True).settle()
    assert story(world.edit(replicas=5).settle()) == ["Started", "Paused ana mine", "Resumed", "Paused"]
    unseen = give(paused(), Command.PAUSE, "mine").edit(paused=False).edit(paused=True).settle()
    assert story(unseen) == ["Started", "Paused"]


def test_another_tools_undo_gets_no_earlier_name():
    world = undo(paused(), "v1", "mine").settle().set_image("v2").settle().set_image("v1").settle()
    assert (story(world, 3)[0], story(world, 5)[0]) == ("RolledBack ana mine", "RolledBack")


# A hostile cluster.


@pytest.mark.parametrize("writes", [1, 2])
def test_a_leader_that_dies_between_the_writes_repeats_no_entry(writes):
    world = paused(25, PAUSE, 50, PAUSE, 75, PAUSE)
    commands = (Command.PROMOTE, Command.PAUSE, Command.RESUME, Command.ABORT, Command.RETRY)
    for act in (*(lambda each=each: give(world, each) for each in commands), world.promote, world.promote_full):
        act().reconcile(die_after=writes)
        world.settle(1)
    named = [f"{kind} ana" for kind in ("Approved", "Paused", "Resumed", "Aborted", "Retried")]
    assert story(world) == ["Started", *named, "Approved", "ApprovedInFull", "Promoted"]
    assert len(logged(world)) == len(story(world)) - 1


@pytest.mark.parametrize("refused", ["update the journal", "update the standing", "update the"])
def test_commands_work_and_are_logged_while_the_journal_is_refused(refused):
    world = paused()
    world.refused |= {"update the journal", "update the standing"} if refused == "update the" else {refused}
    assert give(world, Command.PROMOTE, "go").settle().status["currentStepIndex"] == 3
    assert give(world, Command.ABORT, "stop").settle().sizes == {"v1": 4}
    assert {"revision 2: promoted at step 2 (pause) by ana: go", "revision 2: aborted by ana: stop"} <= {*logged(world)}
    assert (history(world)[2].outcome, history(world)[2].cause) == ("Aborted", "aborted by ana: stop")


def test_a_users_abort_moves_pods_before_its_record_is_written():
    world = paused()
    world.writes.clear()
    assert give(world, Command.ABORT, "now").reconcile(die_after=1).writes[0].key.action.startswith("scale")


def test_the_journal_is_bounded_and_keeps_the_start_the_approvals_and_the_latest():
    world = give(paused(), Command.PROMOTE).settle()
    for number in range(8):
        for command in (Command.PAUSE, Command.RESUME):
            give(world, command, f"{number}" + "\x1b" * 2000).reconcile()
    entries = history(world)[2].entries
    assert len(world.replica_sets[world.name_of("v2")]["metadata"]["annotations"][JOURNAL].encode()) <= MAX_BYTES
    assert (entries[0].kind, entries[-1].kind, entries[-1].reason[0]) == ("Started", "Resumed", "7")
    assert [entry.user for entry in entries if entry.kind == "Approved"] == ["ana"]
    assert len(entries[-1].reason) == MAX_REASON_LENGTH


@pytest.mark.parametrize("text", ["", "{", "[1]", "[" * 5000, json.dumps([{"revision": "x"}]), "x" * 100_000], ids=len)
def test_a_journal_or_a_record_that_cannot_be_read_counts_as_absent(text):
    world = paused()
    world.replica_sets[world.name_of("v2")]["metadata"]["annotations"][JOURNAL] = text
    world.rollout["metadata"]["annotations"][COMMAND] = text
    prefix = record(Command.ABORT).as_message.partition("{")[0]
    world.edit(replicas=5).command(abort=True, message=prefix + text).settle()
    assert (story(world), world.sizes) == (["Started", "Aborted"], {"v1": 5})
