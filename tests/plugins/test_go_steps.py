"""Where a Go plugin's step shows otherwise than a Python plugin's."""

from msgspec import structs

from rollwise.plan.rollout.plugin_calls import StepAnswer
from rollwise.steps import Phase
from tests.plan.world import World, canary
from tests.plugins.fake_plugin import NAME

STEP = {"plugin": {"name": NAME}}


class StepWorld(World):
    def __init__(self, *steps, **spec):
        super().__init__(canary(*steps), **spec)
        self.answers = {}
        self.settle().set_image("v2").settle()

    def answer(self, operation, phase):
        (call,) = self.plan.calls
        assert call.operation == operation
        self.answers = {call: StepAnswer(phase)}
        return self.settle()

    def _snapshot(self, *args, **kwargs):
        plugins = {"step_plugins": {NAME}, "go_steps": frozenset({NAME}), "answers": self.answers}
        return structs.replace(super()._snapshot(*args, **kwargs), **plugins)


def test_a_step_has_no_phase_before_its_first_answer_but_is_undone_all_the_same():
    world = StepWorld(STEP)

    assert "phase" not in world.status["canary"]["stepPluginStatuses"][0]
    assert world.abort().settle().answer("Abort", Phase.SUCCESSFUL).state[0] == "Degraded"


def test_an_aborted_rollout_is_degraded_only_once_its_steps_are_undone():
    world, phases = StepWorld(50, STEP, STEP).answer("Run", Phase.SUCCESSFUL), set()
    world.observers.append(lambda _: lambda _: phases.add(world.state[0]))

    world.answer("Run", Phase.FAILED)

    assert phases == {"Progressing"}
    assert world.sizes == {"v1": 4}
    assert world.state[1].endswith(f"waiting for step plugin {NAME} to abort")
    assert world.answer("Abort", Phase.ERROR).state[0] == "Degraded"


def test_a_promoted_rollout_is_healthy_only_once_its_step_is_terminated():
    world = StepWorld(STEP).answer("Run", Phase.RUNNING).promote_full().settle()

    assert world.state == ("Progressing", f"waiting for step plugin {NAME} to terminate")
    assert world.answer("Terminate", Phase.SUCCESSFUL).state == ("Healthy", "")


def test_a_plugin_that_is_not_listed_stops_the_update_at_its_step_and_is_named_once():
    world = StepWorld(50, {"plugin": {"name": "test/typo"}}, progressDeadlineSeconds=30).settle(60)

    assert (world.state[0], world.status["currentStepIndex"], world.plan.calls) == ("Degraded", 1, ())
    assert "step plugin test/typo is neither listed in argo-rollouts-config nor installed" in world.state[1]
    assert [event.reason for event in world.events].count("ReconciliationError") == 1
