"""`Strategy`: what the planner asks of canary and of blue-green. Every answer is a pure function of the state."""

from typing import Protocol

from rollwise.api.rollout import CanaryStrategy, RolloutSpec
from rollwise.plan.rollout.gates.gate import Gate
from rollwise.plan.rollout.state import RolloutState
from rollwise.plan.rollout.strategies.canary.strategy import Canary
from rollwise.plan.rollout.target import Target
from rollwise.plan.rollout.workloads.driver import WorkloadDriver
from rollwise.plan.rollout.workloads.revision import Revision
from rollwise.plan.wait import Wait
from rollwise.routers.checks import Check


class Strategy(Protocol):
    """Decides where pods and traffic should be during an update, and when the update goes on.

    The methods are in the order in which a plan first calls them. None of them writes anything.
    """

    @property
    def step_count(self) -> int:
        """How many steps come before the new revision gets all the traffic."""

    def step_index(self, state: RolloutState) -> int:
        """Returns the index of the current step, or `step_count` after the last."""

    def has_step_begun(self, state: RolloutState) -> bool:
        """Tells by the pods and runs whether the current step is under way, for a hold that finds no record of it."""

    def normalize_status(self, state: RolloutState) -> RolloutState:
        """Brings the strategy's own status fields in line with the commands just taken."""

    def gates(self, state: RolloutState) -> list[Gate]:
        """Lists the analyses and Experiments whose verdict matters now."""

    def target(self, state: RolloutState) -> Target:
        """Returns where pods and traffic should be, by the decisions so far."""

    def record_traffic(self, state: RolloutState) -> RolloutState:
        """Records in the status where traffic goes after this plan's moves."""

    def advance(self, state: RolloutState) -> RolloutState:
        """Ends steps, begins pauses and promotes. The next plan acts on these decisions, once they are stored."""

    def active_revision(self, state: RolloutState) -> Revision | None:
        """Returns the one revision that takes all production traffic, in a strategy that has such a thing."""

    def is_healthy(self, state: RolloutState) -> bool:
        """Tells whether nothing is left to do, given that all wanted pods are updated and available."""

    def is_available(self, state: RolloutState) -> bool:
        """Tells whether enough pods serve for the `Available` condition."""

    def waits(self, state: RolloutState) -> list[Wait]:
        """Lists what the update waits for apart from holds, the most pressing first."""

    def is_fast_rollback(self, state: RolloutState) -> bool:
        """Tells whether this is a rollback to an older revision that goes without steps, pauses and analysis."""

    def checks(self, state: RolloutState) -> list[Check]:
        """Lists what a load balancer must confirm."""


def strategy_of(spec: RolloutSpec, driver: WorkloadDriver) -> Strategy:
    """Returns the spec's strategy. Of the driver, a canary asks only how a weight is rounded to pods."""
    if spec.strategy.blue_green:
        from rollwise.plan.rollout.strategies.blue_green import BlueGreen

        return BlueGreen(spec.strategy.blue_green)
    return Canary(spec.strategy.canary or CanaryStrategy(), driver.divide_pods)
