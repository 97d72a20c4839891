"""Runs all the rules, in the order in which their problems are reported."""

from collections.abc import Iterator

from msgspec import Struct

from rollwise.api.rollout import Rollout
from rollwise.plan.validation.analysis import analysis_problems
from rollwise.plan.validation.groups import group_problems, window_problems
from rollwise.plan.validation.lookups import Lookups, with_effective_template
from rollwise.plan.validation.objects import (
    experiment_port_problems,
    read_problems,
    selector_problems,
    service_problems,
    step_plugin_problems,
    workload_problems,
)
from rollwise.plan.validation.problems import Problem, Stops
from rollwise.plan.validation.routers import RouterReading, read_routers
from rollwise.plan.validation.spec import TEMPLATE, spec_problems, with_usable_settings
from rollwise.plan.validation.stateful_sets import stateful_set_problems


class Validation(Struct, frozen=True):
    """The result of validating a Rollout."""

    rollout: Rollout
    """The Rollout to plan with: it has its effective template, and defaults in place of unusable settings."""
    problems: tuple[Problem, ...]
    routers: RouterReading
    """What the routers read while they were checked, so that the planner need not read them again."""

    def error(self, stops: Stops) -> str:
        """Returns the message of the worst problem if that stops at least so much, or ""."""
        worst = max(self.problems, key=lambda problem: problem.stops, default=None)
        return str(worst) if worst and worst.stops >= stops else ""

    @property
    def next_update_error(self) -> str:
        """What will stop the next update of a Rollout that is not an InvalidSpec now, in a sentence, or ""."""
        if error := self.error(Stops.UPDATE):
            return f"its next update would be an InvalidSpec: {error}"
        return (error := self.error(Stops.ITS_STEP)) and f"its next update would wait at a step: {error}"

    @property
    def warnings(self) -> list[str]:
        """The problems that stop nothing."""
        return [str(problem) for problem in self.problems if problem.stops is Stops.NOTHING]

    @property
    def is_template_readable(self) -> bool:
        """Whether the pod template could be decoded, so that a ReplicaSet can be made from it."""
        return not any(
            problem.stops is Stops.NEW_REVISION and problem.error.path[:2] == TEMPLATE for problem in self.problems
        )


def validate(rollout: Rollout, lookups: Lookups) -> Validation:
    """Returns everything that is wrong with a Rollout, as it is stored, or with the objects that it refers to."""
    effective = with_effective_template(rollout, lookups.workload)
    in_spec = spec_problems(effective)
    usable = with_usable_settings(effective, in_spec)
    routers = read_routers(usable, lookups)

    def problems() -> Iterator[Problem]:
        yield from read_problems(lookups)
        yield from stateful_set_problems(rollout, lookups)
        yield from workload_problems(rollout, lookups)
        yield from in_spec
        yield from selector_problems(effective, lookups)
        yield from service_problems(effective, lookups)
        yield from routers.problems
        yield from step_plugin_problems(effective, lookups)
        yield from analysis_problems(effective, lookups)
        yield from experiment_port_problems(effective, lookups)
        yield from window_problems(rollout)
        yield from group_problems(rollout, lookups)

    return Validation(usable, tuple(problems()), routers)
