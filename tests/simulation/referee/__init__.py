"""Checks every write against the controller's promises, which `Rule` lists.

The referee reads plain JSON. import-linter keeps it from the controller's code, so that the two cannot share a bug.
"""

from rollwise.offline.cluster.store import Change
from tests.simulation.referee.approvals import ApprovalsCheck
from tests.simulation.referee.commands import CommandsCheck
from tests.simulation.referee.facts import Excuse, Facts, Rule, SharedState, Violation
from tests.simulation.referee.leadership import LeadershipCheck
from tests.simulation.referee.proxies import Proxies
from tests.simulation.referee.requests import RequestsCheck
from tests.simulation.referee.restarts import RestartsCheck
from tests.simulation.referee.routing import RoutingTracker
from tests.simulation.referee.surge import check_deletion, check_eviction, check_surge
from tests.simulation.referee.traffic import TrafficCheck

__all__ = ["Excuse", "Facts", "Referee", "Rule", "SharedState", "Violation"]


class Referee:
    """Passes each change in one namespace to the check of each rule."""

    def __init__(self, facts: Facts, proxies: Proxies) -> None:
        self.writes_checked = 0
        self.facts, self.leadership, self.commands = facts, LeadershipCheck(facts), CommandsCheck(facts)
        self.routing = RoutingTracker(facts, proxies)
        self.approvals = ApprovalsCheck(facts, self.routing)
        self.requests = RequestsCheck(facts, proxies, self.routing)
        self.restarts = RestartsCheck(facts)
        self._traffic = TrafficCheck(facts, self.routing, self.approvals)
        facts.store.listen("", self._changed)

    def _changed(self, change: Change) -> None:
        self.leadership.observe(change)
        if change.plural == "leases":
            return
        self.writes_checked += change.author.is_controller
        if change.author.is_in_charge:
            check_surge(self.facts, change, self.approvals.ledger.stable)
            check_eviction(self.facts, change)
            check_deletion(self.facts, change)
        for part in (self.routing, self.commands, self.approvals, self.restarts, self._traffic, self.requests):
            part.observe(change)
