"""Checks that a revision goes only as far as its own promotes, pauses and verdicts allow.

The referee keeps its own ledger of which revision is stable and what the update has been granted. It is built from
users' commands and from the decisions that have passed the check. So it outlasts the loss of the status, of owners, of
a ReplicaSet and of the Rollout itself, for as long as the stable revision's pods do.
"""

import json
from collections import Counter
from dataclasses import dataclass, field

from rollwise.offline.cluster.objects import HASH, Json, get_in, owner_uid
from rollwise.offline.cluster.store import RESTORE, Change
from tests.simulation.referee.facts import (
    Excuse,
    Facts,
    Rule,
    canary_scale,
    hash_of,
    is_basic,
    is_blue_green,
    options,
    pause_reasons,
    status,
)
from tests.simulation.referee.proxies import HEADER_ROUTE
from tests.simulation.referee.routing import RoutingTracker


@dataclass
class Attempt:
    """One try at one revision with one list of steps. An abort begins another, which has been granted nothing."""

    pod_hash: str = ""
    step_hash: str | None = None
    began: float = 0.0
    step: int = 0
    """The furthest step that it was allowed to reach."""
    is_aborted: bool = False
    in_full: bool = False
    returns_to_stable: bool = False
    is_fast_rollback: bool = False
    is_promotion_on_record: bool = False
    """Whether its ReplicaSet records a promotion that it has earned. That stands if the status is then lost."""
    promoted_at: set[int | None] = field(default_factory=set)
    skipped_to: set[int | None] = field(default_factory=set)
    """The steps to which a user has moved the index while ending a pause."""
    paused_since: dict[int | None, float] = field(default_factory=dict)
    """This and `promoted_at` are keyed by step index, which is None for blue-green."""


@dataclass
class Ledger:
    """The referee's own record of the stable revision and of the update under way."""

    stable: str = ""
    proven: set[str] = field(default_factory=set)
    """The revisions that were once stable, and have not been aborted since."""
    attempt: Attempt = field(default_factory=Attempt)

    @property
    def is_returning_to_stable(self) -> bool:
        """Whether the update is aborted, or its template is the stable one again."""
        return self.attempt.is_aborted or self.attempt.returns_to_stable


FAILING_IMAGE = "bad"
"""The image of which every measurement fails."""

_STANDING = "rollwise.dev/standing"


class ApprovalsCheck:
    """Keeps the ledger, and checks each status that the controller writes against it."""

    def __init__(self, facts: Facts, routing: RoutingTracker) -> None:
        self.ledger = Ledger()
        self._facts, self._routing = facts, routing
        self._passed: dict[tuple[str, str, str], float] = {}
        """When the run that passed was made: by the pod hash, the kind of gate, and its step."""
        self._made_at: dict[str, float] = {}

    def observe(self, change: Change) -> None:
        """Updates the ledger from one change, and checks the change if it is a decision of the controller."""
        if change.author is RESTORE:  # The ledger is restored with it.
            return
        if change.plural in ("rollouts", "replicasets") and self._has_lost_all_state():
            self.ledger = Ledger()
        if change.plural == "replicasets" and change.after is None:
            self._facts.record.may_lack_standing |= hash_of(change.latest) == self.ledger.attempt.pod_hash
        if change.plural == "replicasets" and change.after and change.author.is_controller:
            self._observe_standing(change, change.after)
        if change.plural in ("analysisruns", "experiments") and change.after:
            self._observe_run(change.plural, change.after)
        elif change.plural != "rollouts" or change.before is None:
            return
        elif change.after is None:
            self._observe_deletion(change.before)
        elif not change.author.is_controller:
            self._observe_command(change.before, change.after)
        elif "currentPodHash" in status(change.after) and status(change.before) != status(change.after):
            self._observe_decision(change, change.before, change.after)

    def unapproved_weight(self, rollout: Json, pod_hash: str, load: int, is_put_back: bool) -> str:
        """Returns why a revision may not have the weight `load`, or "" if it may."""
        facts, attempt = self._facts, self.ledger.attempt
        if pod_hash == self.ledger.stable or pod_hash in facts.experiments or facts.with_hash(pod_hash) is None:
            return ""
        if pod_hash != attempt.pod_hash:
            lack = f"is neither stable nor the update, and gets the weight {load}"
        elif attempt.is_aborted:
            lack = f"is aborted, and gets the weight {load}"
        elif is_blue_green(rollout):
            lack = self._lacks_before_switch(rollout)
        else:
            steps = options(rollout).get("steps", [])
            most = max([1, *(step.get("setWeight", 0) for step in steps[: attempt.step + 1])])
            lack = f"gets the weight {load} at step {attempt.step}" * (attempt.step < len(steps) and load > most)
            # A pause holds the weight that was earned, even if the steps have been edited since.
            if lack and facts.excused(Excuse.PUT_BACK, is_put_back and rollout["spec"].get("paused")):
                return ""
        return f"{facts.image(pod_hash)} {lack}" if lack and not self._may_skip(rollout, pod_hash) else ""

    # What others do.

    def _observe_run(self, plural: str, run: Json) -> None:
        """Records an AnalysisRun or an Experiment that has passed."""
        metadata = run["metadata"]
        labels, made_at = metadata.get("labels", {}), self._made_at.setdefault(metadata["uid"], self._facts.clock.now)
        if status(run).get("phase") != "Successful" or run["spec"].get("terminate") or HASH not in labels:
            return
        if plural == "experiments":
            gate = "Experiment", metadata["name"].split("-")[3]
        else:
            gate = labels.get("rollout-type", ""), labels.get("step-index", "")
            is_bad = gate[0] and self._facts.image(labels[HASH]) == FAILING_IMAGE
            self._facts.require(not is_bad, Rule.APPROVAL, f"{metadata['name']} passes though its metric fails")
        key = labels[HASH], *gate
        self._passed[key] = max(made_at, self._passed.get(key, 0))

    def _has_lost_all_state(self) -> bool:
        """Returns whether the status is gone, and with it the pods of both the stable revision and the update."""
        facts, ledger = self._facts, self.ledger
        if "stableRS" in status(facts.rollout):
            return False
        return not (facts.with_hash(ledger.stable) or facts.with_hash(ledger.attempt.pod_hash))

    def _observe_deletion(self, rollout: Json) -> None:
        """Begins a new ledger if the stable revision goes with the Rollout."""
        stable = self._facts.with_hash(self.ledger.stable)
        if stable is None or owner_uid(stable) == rollout["metadata"]["uid"]:
            self.ledger = Ledger()

    def _observe_command(self, before: Json, after: Json) -> None:
        """Records a user's promote, full promotion, retry or skipped step."""
        attempt, old, new = self.ledger.attempt, status(before), status(after)
        attempt.in_full |= bool(new.get("promoteFull"))
        if new.get("abort") is False or new.get("promoteFull"):
            attempt.is_aborted = False
        if "currentPodHash" not in new:  # To lose the status is not to end its pause.
            return
        if pause_reasons(before) - pause_reasons(after):
            attempt.promoted_at.add(old.get("currentStepIndex") if "steps" in options(after) else None)
        if new.get("currentStepIndex") != old.get("currentStepIndex"):
            attempt.step = max(attempt.step, new["currentStepIndex"])
            attempt.skipped_to |= {new["currentStepIndex"]} if pause_reasons(before) else set()

    # What the controller decides.

    def _observe_standing(self, write: Change, rs: Json) -> None:
        """Notes whether the update's ReplicaSet records a promotion ahead of the status, and has earned it."""
        attempt, rollout = self.ledger.attempt, self._facts.rollout
        standing, before = (get_in(each, "metadata", "annotations", _STANDING) for each in (rs, write.before))
        if rollout is None or standing == before or hash_of(rs) != attempt.pod_hash:
            return
        recorded = json.loads(standing or "{}")
        promoted = rollout | {"status": status(rollout) | {"stableRS": attempt.pod_hash}}
        is_claimed = recorded.get("outcome") == "promoted" or recorded.get("hasAllPods", False)
        attempt.is_promotion_on_record = is_claimed and (attempt.in_full or not self._lacks(write, promoted))

    def _observe_decision(self, write: Change, before: Json, after: Json) -> None:
        """Checks a status that the controller wrote, and then takes its step and stable revision into the ledger."""
        ledger, old, new = self.ledger, status(before), status(after)
        is_rebuilt_as_stable = "stableRS" not in old and new.get("stableRS") == ledger.attempt.pod_hash
        if is_rebuilt_as_stable and ledger.attempt.is_promotion_on_record and not ledger.attempt.is_aborted:
            ledger.stable = ledger.attempt.pod_hash
            ledger.proven.add(ledger.stable)
        is_same = (new["currentPodHash"], new.get("currentStepHash")) == (
            ledger.attempt.pod_hash,
            ledger.attempt.step_hash,
        )
        was_aborted = is_same and ledger.attempt.is_aborted
        if not is_same or ("abortedAt" in new and "abortedAt" not in old):
            ledger.attempt = self._new_attempt(after)
        attempt = ledger.attempt
        attempt.is_aborted = bool(new.get("abort") and "abortedAt" in new)
        if attempt.is_aborted:
            ledger.proven.discard(attempt.pod_hash)
        if pause_reasons(after):
            attempt.paused_since.setdefault(new.get("currentStepIndex"), self._facts.clock.now)

        def problem(_: Json) -> str:
            is_revived = was_aborted and not attempt.is_aborted
            is_forgotten = "currentPodHash" not in old and (is_revived or new.get("stableRS") != ledger.stable)
            if self._facts.excused(Excuse.NO_RECORD, is_forgotten and self._facts.record.may_lack_standing):
                return ""
            lack = "is no longer aborted, though nobody has retried it" if is_revived else self._lacks(write, after)
            is_allowed = not lack or self._may_skip(
                before | {"spec": after["spec"]}, new.get("stableRS"), attempt.pod_hash
            )
            return "" if is_allowed else f"{self._facts.image(attempt.pod_hash)} {lack}"

        self._facts.check(write, Rule.APPROVAL, problem)
        attempt.step = max(attempt.step, new.get("currentStepIndex", 0))
        if (stable := new.get("stableRS")) and stable != ledger.stable:
            ledger.stable = stable
            ledger.proven.add(stable)

    def _new_attempt(self, rollout: Json) -> Attempt:
        state, earlier = status(rollout), self.ledger.attempt
        pod_hash = state["currentPodHash"]
        attempt = Attempt(pod_hash, state.get("currentStepHash"), self._facts.clock.now)
        attempt.returns_to_stable = pod_hash == self.ledger.stable
        # Blue-green goes straight back to an older revision whose pods are still waiting to be scaled down.
        waits = get_in(self._facts.with_hash(pod_hash), "metadata", "annotations", "scale-down-deadline")
        is_older = pod_hash != earlier.pod_hash and self._revisions_back(rollout, pod_hash) > 0
        attempt.is_fast_rollback = bool(is_blue_green(rollout) and is_older and waits)
        return attempt

    def _lacks(self, write: Change, after: Json) -> str:
        """Returns what the update lacks for the step, and for the stable revision, that a new status gives."""
        ledger, new, steps = self.ledger, status(after), options(after).get("steps", [])
        attempt, stable = ledger.attempt, new.get("stableRS") or ledger.stable
        if stable not in (ledger.stable, attempt.pod_hash):
            return f"takes {self._facts.image(stable)} for stable, which {self._facts.image(ledger.stable)} is"
        if attempt.pod_hash == ledger.stable:
            return ""
        is_promoted = stable == attempt.pod_hash
        last = len(steps) if is_promoted else min(new.get("currentStepIndex", 0), len(steps))
        for index in range(attempt.step, last):
            if not self._has_ended(write, after, index):
                return f"passes step {index} ({next(iter(steps[index]))}) without leave"
        return self._lacks_for_promotion(write, after) if is_promoted else ""

    def _lacks_for_promotion(self, write: Change, after: Json) -> str:
        """Returns what the update lacks to become stable, or ""."""
        is_active = any(share[self.ledger.attempt.pod_hash] for share in self._routing.written.values())
        if is_blue_green(after) and not is_active and (lack := self._lacks_before_switch(after)):
            return lack.replace("gets the active Service", "becomes stable")
        if "postPromotionAnalysis" in options(after) and not self._has_passed("PostPromotion"):
            return "becomes stable without its post-promotion verdict"
        background_run = get_in(write.before, "status", "canary", "currentBackgroundAnalysisRunStatus", "name")
        if background_run and all(
            status(run).get("phase") == "Failed"
            for run in self._facts.possible_states(write, "analysisruns", background_run)
        ):
            return "becomes stable though its background analysis has failed"
        return ""

    def _has_ended(self, write: Change, rollout: Json, index: int) -> bool:
        """Returns whether a step has had what ends it: its time, a promote, a verdict or its weight."""
        step = options(rollout)["steps"][index]
        if "pause" in step:
            return self._has_waited(index, step["pause"].get("duration"))
        if "analysis" in step or "experiment" in step:
            return self._has_passed("Step" if "analysis" in step else "Experiment", str(index))
        at_step = rollout | {"status": status(rollout) | {"currentStepIndex": index}}
        return "setWeight" not in step or self._has_weight(write, at_step, step["setWeight"])

    def _has_weight(self, write: Change, rollout: Json, weight: int) -> bool:
        """Returns whether the update has had a step's share: of the pods, or behind routers of the traffic."""
        facts, pod_hash, replicas = self._facts, self.ledger.attempt.pod_hash, rollout["spec"].get("replicas", 0)
        if is_basic(rollout):
            wanted = min(
                replicas * weight // 100,
                get_in(options(rollout), "replicaProgressThreshold", "value", default=replicas),
            )
            return bool(facts.pods_with(write, pod_hash)[1] >= wanted)

        def lack(shares: dict[str, Counter[str]], _: object) -> str:
            return "lacks it" * any(
                share[pod_hash] < weight for entry_point, share in shares.items() if entry_point != HEADER_ROUTE
            )

        has_no_pods = not replicas or canary_scale(rollout) == 0
        return not self._routing.find_problem(write, lack) or facts.excused(Excuse.FEW_PODS, has_no_pods)

    def _lacks_before_switch(self, rollout: Json) -> str:
        """Returns what a blue-green update lacks to get the active Service, or ""."""
        settings = options(rollout)
        if "prePromotionAnalysis" in settings and not self._has_passed("PrePromotion"):
            return "gets the active Service without its pre-promotion verdict"
        seconds = settings.get("autoPromotionSeconds", 0) if settings.get("autoPromotionEnabled", True) else None
        return "" if seconds == 0 or self._has_waited(None, seconds) else "gets the active Service without approval"

    def _has_waited(self, step: int | None, seconds: int | None) -> bool:
        """Returns whether the pause at this step was promoted, or has lasted its `seconds`."""
        attempt, record = self.ledger.attempt, self._facts.record
        if step in attempt.promoted_at:
            return True
        # Only the standing tells such a skip from a promote of the next pause.
        if self._facts.excused(Excuse.NO_RECORD, step in attempt.skipped_to and record.may_lack_standing):
            return True
        if seconds is None or step not in attempt.paused_since:
            return False
        # A pause's start is stored in whole seconds, and a write takes time to land.
        waited = self._facts.clock.now - attempt.paused_since[step]
        return waited >= seconds - 2 - record.clock_spread - record.slowest_write

    def _has_passed(self, gate: str, step: str = "") -> bool:
        """Returns whether a run that was made during this attempt has passed at this gate."""
        attempt, record = self.ledger.attempt, self._facts.record
        made_at = self._passed.get((attempt.pod_hash, gate, step))
        # Attempts are told apart by the second in which they begin.
        return made_at is not None and made_at >= attempt.began - 1 - record.clock_spread - record.slowest_write

    # What needs no approval.

    def _may_skip(self, rollout: Json, *pod_hashes: str | None) -> bool:
        """Returns whether these revisions, unless stable already, may go ahead without steps, pauses and verdicts."""
        facts, ledger, attempt = self._facts, self.ledger, self.ledger.attempt
        if set(pod_hashes) <= {None, ledger.stable, attempt.pod_hash} and not attempt.is_aborted:
            window = get_in(rollout, "spec", "rollbackWindow", "revisions", default=0)
            goes_back = attempt.is_fast_rollback or 0 < self._revisions_back(rollout, attempt.pod_hash) <= window
            if attempt.in_full or facts.excused(Excuse.ROLLBACK, goes_back and attempt.pod_hash in ledger.proven):
                return True
        return not ledger.stable

    def _revisions_back(self, rollout: Json, pod_hash: str) -> int:
        """Returns how far a revision lies before the stable one; 0 if it is not older."""
        known = self._facts.last_known
        new, stable = (
            get_in(known.get(key), "metadata", "creationTimestamp") for key in (pod_hash, self.ledger.stable)
        )
        if not (new and stable) or new >= stable:
            return 0
        return 1 + sum(new < rs["metadata"]["creationTimestamp"] < stable for rs in self._facts.revisions(rollout))
