"""Which calls plugin steps ask for, and what becomes of the answers."""

from datetime import timedelta

import pytest
from msgspec import structs

from rollwise.api.meta import format_time
from rollwise.plan.rollout.plugin_calls import StepAnswer
from rollwise.plan.wait import Awaited
from rollwise.steps import Phase
from tests.plan.world import World, canary

DONE = StepAnswer(Phase.SUCCESSFUL)
BUSY = StepAnswer(Phase.RUNNING, "halfway", {"job": 7})


class Update(World):
    """A canary of three plugin steps, `a`, `b` and `c`, which has just reached the first. Tests give the answers."""

    def __init__(self):
        steps = ({"plugin": {"name": name, "config": {"for": name}}} for name in "abc")
        super().__init__(canary(*steps), progressDeadlineSeconds=10**6)
        self.answers = {}
        self.settle().set_image("v2").settle()

    def answer(self, answer):
        """Answers the call that is due. Every answer stays in all later snapshots, as a late one would."""
        [call] = self.plan.calls
        self.answers[call] = answer
        return self.settle()

    @property
    def due(self):
        return [f"{call.operation} {call.name}" for call in self.plan.calls]

    @property
    def plugin_waits(self):
        return [wait for wait in self.plan.waits if "step plugin" in wait.message]

    @property
    def transitions(self):
        return [(event.message, event.warning) for event in self.events if event.reason == "StepPluginTransition"]

    @property
    def entries(self):
        return self.status["canary"]["stepPluginStatuses"]

    def _snapshot(self, *args, **kwargs):
        return structs.replace(super()._snapshot(*args, **kwargs), step_plugins=set("abc"), answers=self.answers)


def test_a_step_is_run_with_its_config_and_is_done_when_it_succeeds():
    update = Update()
    [call] = update.plan.calls
    assert (call.operation, call.name, call.config, call.status) == ("Run", "a", b'{"for":"a"}', b"{}")
    assert update.status["currentStepIndex"] == 0

    update.answer(DONE)
    assert (update.status["currentStepIndex"], update.due, update.transitions) == (1, ["Run b"], [])
    times = dict.fromkeys(("startedAt", "updatedAt", "finishedAt"), format_time(update.now))
    entry = {"index": 0, "name": "a", "operation": "Run", "phase": "Successful", "executions": 1}
    assert update.entries[0] == entry | times


@pytest.mark.parametrize(("asked", "seconds"), [(0, 30), (10, 30), (11, 11), (90, 90), (10**10, 86400)])
def test_a_running_step_is_polled_with_its_status_after_the_time_it_asks_for(asked, seconds):
    update = Update().answer(StepAnswer(Phase.RUNNING, "halfway", {"job": 7}, timedelta(seconds=asked)))
    [wait] = update.plugin_waits
    assert (wait.message, wait.until) == ("waiting for step plugin a: halfway", update.now + timedelta(seconds=seconds))
    assert update.settle(seconds - 1).due == []
    assert [call.status for call in update.settle(1).plan.calls] == [b'{"job":7}']
    assert update.answer(BUSY).transitions == [("Step plugin a (step 1) transitioned to Running", False)]


def test_an_error_shows_and_is_tried_again_with_the_last_good_status():
    update = Update().answer(BUSY).settle(30).answer(StepAnswer(Phase.ERROR, "no route", {"job": "garbage"}))
    [wait] = update.plugin_waits
    assert (wait.awaited, update.state[1].endswith("no route")) == (Awaited.RETRY, True)
    assert update.transitions[-1] == ("Step plugin a (step 1) transitioned to Error", True)
    assert (update.settle(29).due, update.state[0]) == ([], "Progressing")
    assert [call.status for call in update.settle(1).plan.calls] == [b'{"job":7}']


def test_a_failure_aborts_the_update():
    phase, message = Update().answer(StepAnswer(Phase.FAILED, "rejected")).state
    assert (phase, message.endswith("Step Plugin 1 (a) failed: rejected")) == ("Degraded", True)


def test_a_failure_does_not_abort_an_update_that_a_person_has_promoted_in_full():
    update = Update()
    update.entries[0] |= {"phase": "Failed", "message": "rejected"}
    assert (update.promote_full().settle().state, update.stable) == (("Healthy", ""), "v2")


def test_a_call_stays_due_until_its_answer_is_stored_and_that_answer_counts_once():
    update = Update()
    update.refused.add("update the status")
    assert update.answer(BUSY).due == ["Run a"]
    update.refused.clear()
    assert update.settle(30).entries[0]["executions"] == 1


def test_a_paused_rollout_makes_no_call():
    update = Update().edit(paused=True).settle()
    assert (update.due, update.plugin_waits) == ([], [])


def test_an_abort_undoes_each_step_once_the_last_first_even_one_that_has_not_answered():
    update = Update().answer(DONE).abort().settle()
    assert update.due == ["Abort b"]
    assert update.answer(StepAnswer(Phase.ERROR)).due == ["Abort a"]
    assert update.answer(BUSY).settle(1000).due == []
    assert update.transitions == [
        ("Step plugin b (step 2) aborted (Error)", True),
        ("Step plugin a (step 1) aborted (Failed)", True),
    ]


@pytest.mark.parametrize("phase", [Phase.FAILED, Phase.ERROR])
def test_an_abort_passes_over_a_step_that_failed_or_never_began(phase):
    assert Update().answer(DONE).answer(StepAnswer(phase)).abort().settle().due == ["Abort a"]


def test_an_abort_undoes_a_step_that_had_begun_before_its_error():
    assert Update().answer(BUSY).settle(30).answer(StepAnswer(Phase.ERROR)).abort().settle().due == ["Abort a"]


@pytest.mark.parametrize("is_stable_by_then", [False, True])
def test_a_full_promotion_terminates_only_the_running_step(is_stable_by_then):
    update = Update().answer(DONE).answer(BUSY)
    update.sick = set() if is_stable_by_then else {"v2"}
    assert update.promote_full().settle().due == ["Terminate b"]
    assert (update.stable == "v2") is is_stable_by_then
    assert update.answer(DONE).settle(1000).due == []
    assert update.transitions[-1] == ("Step plugin b (step 2) terminated (Successful)", False)


def test_a_skipped_step_is_terminated_before_the_next_is_run():
    update = Update().answer(BUSY).command(currentStepIndex=1).settle()
    assert (update.due, update.answer(DONE).due) == (["Terminate a"], ["Run b"])


@pytest.mark.parametrize(
    "begin_again",
    [lambda update: update.set_image("v3"), lambda update: update.abort().settle(5).retry()],
    ids=["revision", "attempt"],
)
def test_an_answer_for_an_earlier_revision_or_attempt_counts_for_nothing(begin_again):
    update = Update()
    late = dict.fromkeys(update.plan.calls, DONE)
    begin_again(update).settle().answers |= late
    assert (update.settle().status["currentStepIndex"], update.due) == (0, ["Run a"])


def test_a_step_that_argo_rollouts_recorded_as_disabled_is_done():
    entry = {"index": 0, "name": "a", "operation": "Run", "disabled": True}
    assert Update().command(canary={"stepPluginStatuses": [entry]}).settle().due == ["Run b"]
