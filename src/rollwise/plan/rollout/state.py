"""`RolloutState`: where one Rollout stands. Each decision of a plan takes one, and returns a changed copy."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Self

from msgspec import Struct, field, structs
from propcache.api import cached_property  # That of functools takes a lock in Python 3.11.

from rollwise.api.analysis import AnalysisRun
from rollwise.api.core import Service
from rollwise.api.experiment import Experiment
from rollwise.api.release import StepProgress
from rollwise.api.rollout import CanaryStrategy, Rollout, RolloutSpec
from rollwise.api.status import RolloutStatus
from rollwise.plan.analysis.templates import Templates
from rollwise.plan.rollout.holds import INVALID_SPEC, Blocked, Hold, stated_in
from rollwise.plan.rollout.plugin_calls import StepAnswer, StepCall
from rollwise.plan.rollout.traffic.routers import RouterState, Selector, SubsetSelector
from rollwise.plan.rollout.workloads.marks import Drain
from rollwise.plan.rollout.workloads.revision import Revision
from rollwise.plan.wait import Wait
from rollwise.plan.writes import Event
from rollwise.routers.checks import Check, CheckResult


class RolloutState(Struct, frozen=True, dict=True):
    """A Rollout and its objects, as decided so far. It is a Struct because a plan makes dozens of copies."""

    rollout: Rollout
    """With `replicas`, and a referenced workload's template and selector, filled in."""
    now: datetime
    revisions: Mapping[str, Revision]
    """By name."""
    new_name: str
    services: Mapping[str, Service]

    # What this plan has decided.
    status: RolloutStatus
    """The status that the plan will store. `stored` is the one that it began with."""
    events: tuple[Event, ...] = ()
    """To be recorded once `status` is stored."""
    imposed_holds: tuple[Hold, ...] = ()
    """The holds that cannot be read from the Rollout itself."""
    upcoming_holds: tuple[Hold, ...] = ()
    """The holds on later steps, which are not in force yet. See `step_holds.py`."""
    progress: StepProgress | None = None
    """How many steps have begun and ended. It is kept only while a freeze, a window or a group applies."""
    abort_cause: str = ""
    """Why this plan aborts the update, if it does so of its own accord."""
    is_recovered: bool = False
    """Whether the cluster has lost the status, so that `stored` is one that this plan has rebuilt."""

    # Analysis and step plugins.
    runs: Mapping[str, AnalysisRun] = field(default_factory=dict)
    experiments: Mapping[str, Experiment] = field(default_factory=dict)
    """Like `runs`, those that the Rollout owns, by name."""
    templates: Templates = field(default_factory=dict)
    step_answers: Mapping[StepCall, StepAnswer] = field(default_factory=dict)
    go_steps: frozenset[str] = frozenset()
    """The step plugins that are Go programs."""
    missing_steps: frozenset[str] = frozenset()
    """The step plugins that the steps name, and that the controller does not have."""

    # Traffic.
    routers: tuple[RouterState, ...] = ()
    sees_all_entry_points: bool = True
    """False if a router or the active Service cannot be read, so that it may be sending traffic as last recorded."""
    recorded_weights: Mapping[str, int] = field(default_factory=dict)
    """The weights in the stored status, by pod hash. One that is above the present weight has yet to be drained."""
    unstored_drains: Mapping[str, Drain] = field(default_factory=dict)
    """The drains whose mark is being refused, by revision name."""
    refused_scale_downs: frozenset[str] = frozenset()
    """The names of the revisions whose scale-down has failed, and is to be tried again."""
    verifies_targets: bool = False
    """Whether the controller runs with `--aws-verify-target-group`."""
    check_results: Mapping[Check, CheckResult] = field(default_factory=dict)
    """What load balancers have answered to the checks of earlier plans."""

    # The Rollout.

    @property
    def spec(self) -> RolloutSpec:
        return self.rollout.spec

    @property
    def stored(self) -> RolloutStatus:
        """The status before this plan's decisions."""
        return self.rollout.status

    @property
    def replicas(self) -> int:
        return self.rollout.spec.replicas or 0

    @property
    def total_weight(self) -> int:
        return total_weight(self.spec.strategy.canary)

    @property
    def timestamp(self) -> datetime:
        """The time as objects store it, in whole seconds."""
        return self.now.replace(microsecond=0)

    def with_status(self, *events: Event, **fields: Any) -> Self:
        """Returns the state with these fields of the status changed, and with the Events that announce that."""
        status = structs.replace(self.status, **fields)
        if status == self.status and not events:
            return self
        return structs.replace(self, status=status, events=self.events + events)

    def with_canary_status(self, *events: Event, **fields: Any) -> Self:
        return self.with_status(*events, canary=structs.replace(self.status.canary, **fields))

    def with_blue_green_status(self, **fields: Any) -> Self:
        return self.with_status(blue_green=structs.replace(self.status.blue_green, **fields))

    # Holds.

    @cached_property
    def holds(self) -> tuple[Hold, ...]:
        return self.imposed_holds + stated_in(self.spec, self.status)

    def with_hold(self, hold: Hold) -> Self:
        return structs.replace(self, imposed_holds=(*self.imposed_holds, hold))

    def is_held(self, part: Blocked) -> bool:
        """Tells whether any hold blocks that part of the update."""
        return bool(self.holds) and any(part in hold.blocks for hold in self.holds)

    def is_step_held(self, index: int) -> bool:
        """Tells whether a freeze or the group keeps the step with that index from beginning."""
        return any(hold.is_on_step(index) for hold in (*self.imposed_holds, *self.upcoming_holds))

    def with_holds_on_step(self, index: int) -> Self:
        """Imposes those of the upcoming holds that keep the step with that index from beginning."""
        reached = tuple(hold for hold in self.upcoming_holds if hold.is_on_step(index))
        later = tuple(hold for hold in self.upcoming_holds if hold not in reached)
        return structs.replace(self, imposed_holds=self.imposed_holds + reached, upcoming_holds=later)

    def with_steps_ended(self, count: int) -> Self:
        """Notes that so many steps have ended, whether or not the next may begin."""
        return structs.replace(self, progress=self.progress._replace(ended=count)) if self.progress else self

    @property
    def is_between_steps(self) -> bool:
        """Whether a freeze or the group has stopped the update, with no step under way."""
        return any(hold.from_step is not None for hold in self.imposed_holds)

    @property
    def waits_for_first_step(self) -> bool:
        """Whether only a freeze or the group holds the update, and no step has begun. Stable then has all the pods."""
        blocking = [hold for hold in self.holds if Blocked.STEPS in hold.blocks]
        is_first = self.progress is not None and not self.progress.begun
        return is_first and bool(blocking) and all(hold.from_step is not None for hold in blocking)

    def wait_of(self, reason: str) -> Wait | None:
        """Returns the wait of the imposed hold with that reason, if there is one."""
        return next((hold.wait for hold in self.imposed_holds if hold.reason == reason), None)

    @property
    def spec_error(self) -> str:
        """What is wrong with the spec, if that holds the update."""
        wait = self.wait_of(INVALID_SPEC)
        return wait.cause if wait else ""

    # Revisions.

    @cached_property
    def new(self) -> Revision:
        """The revision of the template: the canary or the preview during an update, and the stable one at rest."""
        return self.revisions[self.new_name]

    @cached_property
    def stable(self) -> Revision | None:
        """The revision that was promoted last. It is None only until the first one is."""
        return self.revision_with(self.status.stable_rs)

    @cached_property
    def old(self) -> list[Revision]:
        """The revisions that are neither new nor stable, the highest number first."""
        new, stable = self.new, self.stable
        others = (revision for revision in self.revisions.values() if revision is not new and revision is not stable)
        return sorted(others, key=lambda revision: revision.number, reverse=True)

    @cached_property
    def is_promoted(self) -> bool:
        """Whether the new revision is the stable one."""
        return self.status.stable_rs == self.new.pod_hash

    @cached_property
    def is_updating(self) -> bool:
        """Whether there is a stable revision that the new one is to replace. An aborted update counts too."""
        return not self.is_promoted and self.stable is not None

    def revision_with(self, pod_hash: str) -> Revision | None:
        """Returns the revision with that pod hash. Of two with one hash, that is the new one, or else the first."""
        return self._by_hash.get(pod_hash)

    @cached_property
    def _by_hash(self) -> dict[str, Revision]:
        last_first = reversed([*self.revisions.values()])
        found = {revision.pod_hash: revision for revision in last_first if revision.pod_hash}
        return found | {self.new.pod_hash: self.new}

    # Selectors and routers.

    def selected_hash(self, selector: Selector) -> str:
        """Returns the pod hash that a Service or a subset selects, or "" if it has none or does not exist."""
        if isinstance(selector, SubsetSelector):
            pins = self.routers[selector.router].seen.pins
            return pins[selector.side] if pins else ""
        service = self.services.get(selector)
        return service.pod_hash if service else ""

    def selected_by(self, selector: Selector) -> Revision | None:
        """Returns the revision that a Service or a subset selects."""
        return self.revision_with(self.selected_hash(selector))

    @property
    def has_unknown_weights(self) -> bool:
        """Whether a router that cannot be read back has yet to take its weights, so that any may be in force."""
        return any(router.seen.weights_unknown for router in self.routers)


def total_weight(canary: CanaryStrategy | None) -> int:
    """Returns the weight that stands for all of the traffic: `maxTrafficWeight`, or 100."""
    return max(1, canary.traffic_routing.total_weight) if canary and canary.traffic_routing else 100
