"""Checks the traffic guard as docs/traffic.md states it. This finds races; `requests` is there to find a wrong rule."""

from collections import Counter
from functools import partial

from rollwise.offline.cluster.objects import Json, get_in, owner_uid
from rollwise.offline.cluster.store import Change
from tests.simulation.referee.approvals import ApprovalsCheck
from tests.simulation.referee.facts import (
    Excuse,
    Facts,
    Rule,
    available,
    canary_scale,
    hash_of,
    options,
    size,
    status,
    unavailable_of,
)
from tests.simulation.referee.proxies import HEADER_ROUTE, Shares
from tests.simulation.referee.routing import ROUTING, RoutingTracker


class TrafficCheck:
    """Checks that weight moves only to approved revisions with pods, and that pods go only after their weight."""

    def __init__(self, facts: Facts, routing: RoutingTracker, approvals: ApprovalsCheck) -> None:
        self._facts, self._routing, self._approvals = facts, routing, approvals
        self._taken: dict[tuple[str, str], int] = {}
        """By entry point and pod hash, a weight that others have lowered and the controller has not raised since."""
        self._shrunk: set[str] = set()
        """Revisions that were scaled below `replicas`, and have not had all their pods since."""

    def observe(self, change: Change) -> None:
        """Checks a change of weights or a scale-down by the controller, and records those of others."""
        facts, routing = self._facts, self._routing
        if change.plural in ROUTING and routing.earlier != routing.written:
            for rule, check in ((Rule.APPROVAL, self._unapproved_weight), (Rule.TRAFFIC, self._overload)):
                found = routing.find_problem(change, partial(check, change)) if change.author.is_in_charge else ""
                facts.require(not found, rule, found)
            self._note_taken(change)
        elif change.plural == "replicasets":
            self._note_size(change)
            if change.author.is_in_charge and size(change.after) < size(change.before):
                self._check_scale_down(change)

    def _note_taken(self, change: Change) -> None:
        earlier, written = self._routing.earlier, self._routing.written
        for entry_point in earlier.keys() | written.keys():
            before, after = earlier.get(entry_point, Counter()), written.get(entry_point, Counter())
            if change.author.is_in_charge:
                for receiver in after - before:
                    self._taken.pop((entry_point, receiver), None)
            else:
                self._taken |= {(entry_point, giver): before[giver] for giver in before - after}

    def _note_size(self, change: Change) -> None:
        pod_hash = hash_of(change.latest)
        sized_for = get_in(change.after, "metadata", "annotations", "rollout.argoproj.io/desired-replicas")
        replicas = min(int(sized_for or 0), get_in(self._facts.rollout, "spec", "replicas", default=0))
        if available(change.after) >= replicas:
            self._shrunk.discard(pod_hash)
        elif pod_hash == self._approvals.ledger.stable and size(change.after) < min(size(change.before), replicas):
            self._shrunk.add(pod_hash)

    # Moves of load.

    def _unapproved_weight(self, write: Change, shares: Shares, earlier: Shares) -> str:
        """Returns which revision gains weight that it has no approval for, or ""."""
        stable = self._facts.with_hash(self._approvals.ledger.stable)
        for entry_point, after in shares.items():
            if entry_point not in earlier and not self._facts.pods(write, stable)[0]:
                continue  # Without a router's object, all requests have reached the other revision already.
            for receiver in filter(None, after - earlier.get(entry_point, Counter())):
                is_put_back = after[receiver] <= self._taken.get((entry_point, receiver), 0)
                unapproved_weight = partial(
                    self._approvals.unapproved_weight, pod_hash=receiver, load=after[receiver], is_put_back=is_put_back
                )
                if found := self._facts.find_problem(write, unapproved_weight):
                    return found
        return ""

    def _overload(self, write: Change, shares: Shares, earlier: Shares) -> str:
        """Returns which entry point has a wrong total, or gives weight to a revision with too few pods, or ""."""
        for entry_point, after in shares.items():
            if entry_point != HEADER_ROUTE and (total := sum(after.values())) != self._facts.total:
                return f"{entry_point} sums to {total}"
            before = earlier.get(entry_point, Counter())
            givers = list(before - after)
            # A selector without a hash reaches every pod, so what it had cannot be compared.
            for receiver in filter(None, after - before) if givers and all(givers) else ():
                if found := self._facts.find_problem(write, partial(self._too_few, write, after, receiver, givers)):
                    return f"{entry_point} {found}"
        return ""

    def _too_few(self, write: Change, shares: Counter[str], receiver: str, givers: list[str], rollout: Json) -> str:
        """Returns how `receiver` lacks pods for its new weight, or "" if it has enough or an excuse applies.

        With 10 replicas, the weight 25 of 100 needs 2 available pods. `givers` are the revisions that lose weight.
        """
        facts, load, replicas = self._facts, shares[receiver], rollout["spec"].get("replicas", 0)
        pods, needed = facts.pods_with(write, receiver)[1], max(1, replicas * load // facts.total)
        if not replicas or pods >= needed:
            return ""
        theirs = {giver: facts.pods_with(write, giver)[0] for giver in givers}
        no_busier = any(load * has <= shares[giver] * pods if pods else not has for giver, has in theirs.items())
        is_stable = receiver == self._approvals.ledger.stable
        asked_for = min(self._cap(rollout, facts.with_hash(receiver)), _enough(rollout, replicas))
        has_enough_for_abort = 2 * pods >= replicas or pods >= min(theirs.values())
        excuses = {  # The first that applies is counted.
            Excuse.EXPERIMENT_OVER: facts.experiments.issuperset(givers),
            Excuse.NO_BUSIER: no_busier,
            Excuse.FEW_PODS: pods and not is_stable and pods >= asked_for,
            Excuse.AT_ONCE: pods and is_stable and has_enough_for_abort and self._may_return_at_once(rollout),
            Excuse.NO_ROOM: pods and is_stable and pods >= needed - self._slack(write, rollout),
        }
        if any(facts.excused(excuse, applies) for excuse, applies in excuses.items()):
            return ""
        return f"gives {facts.image(receiver)} the weight {load} on {pods} available pods of {needed} needed"

    def _may_return_at_once(self, rollout: Json) -> bool:
        """Returns whether traffic is on its way back to a stable revision that was never scaled down for the update."""
        ledger = self._approvals.ledger
        is_whole = ledger.stable not in self._shrunk and not options(rollout).get("dynamicStableScale")
        return bool(is_whole and (ledger.is_returning_to_stable or status(rollout).get("abort")))

    # Scale-downs.

    def _check_scale_down(self, write: Change) -> None:
        """Checks a scale-down against the weights as written, and as the proxies still follow them."""
        facts, routing = self._facts, self._routing

        def lack_of_pods(shares: Shares, _: object = None) -> str:
            return facts.find_problem(write, partial(self._lack_of_pods, write, shares))

        found = routing.find_problem(write, lack_of_pods)
        if not found and available(write.before) and (undrained := lack_of_pods(routing.followed)):
            # A drain is timed by the wall clock, and is only of what the controller itself has moved.
            is_excused = (
                facts.excused(Excuse.REROUTED, routing.is_rerouted)
                or facts.excused(Excuse.STALE_ROUTING, routing.has_unseen_changes(write))
                or facts.excused(Excuse.FEW_PODS, facts.is_just_scaled_from_zero)
                or facts.excused(Excuse.CLOCKS, facts.record.clock_spread >= 0.5)
            )
            found = "" if is_excused else undrained
        facts.require(not found, Rule.TRAFFIC, found)

    def _lack_of_pods(self, write: Change, shares: Shares, rollout: Json) -> str:
        """Returns how a scale-down leaves too few pods for these weights, or ""."""
        own, shared = (max((share[key] for share in shares.values()), default=0) for key in (hash_of(write.latest), ""))
        if not rollout["spec"].get("replicas"):
            return ""
        return (self._lack_of_own_pods(write, own, rollout) if own else "") or self._lack_of_shared_pods(
            write, shared, rollout
        )

    def _lack_of_own_pods(self, write: Change, load: int, rollout: Json) -> str:
        """Returns how a scale-down leaves a revision too few pods for its own weight, or "".

        With 10 replicas, the weight 25 of 100 keeps 3 pods.
        """
        facts, rs, left = self._facts, write.latest, size(write.after)
        keep = -(-rollout["spec"]["replicas"] * load // facts.total)
        if left >= min(size(write.before), keep):
            return ""
        keep = max(1, min(keep, self._cap(rollout, write.before)))
        if facts.excused(Excuse.FEW_PODS, left >= keep):
            return ""
        if slack := self._slack(write, rollout):
            keep = max(1, keep - slack)
            keep = keep if hash_of(rs) == self._approvals.ledger.stable else min(keep, facts.pods(write, rs)[0])
        if facts.excused(Excuse.NO_ROOM, left >= keep):
            return ""
        return f"{facts.image(hash_of(rs))} has the weight {load} and is scaled to {left}, not {keep}"

    def _lack_of_shared_pods(self, write: Change, load: int, rollout: Json) -> str:
        """Returns how a scale-down leaves too few pods behind a selector without a hash, or ""."""
        facts = self._facts
        if not load or owner_uid(write.latest) != rollout["metadata"]["uid"]:
            return ""
        revisions = (rs for rs in facts.store.all("replicasets") if owner_uid(rs) in ("", rollout["metadata"]["uid"]))
        left = size(write.after) + sum(facts.pods(write, rs)[1] for rs in revisions if rs is not write.after)
        keep = rollout["spec"]["replicas"] * load // facts.total
        if left >= keep or size(write.after) >= facts.pods(write, write.latest)[0]:
            return ""
        if facts.excused(Excuse.NO_ROOM, left >= keep - self._slack(write, rollout)):
            return ""
        return f"the weight {load} reaches all pods, and {left} are left of {keep} needed"

    def _slack(self, write: Change, rollout: Json) -> int:
        """Returns how many pods may be spared, since stable has no room for its own."""
        facts = self._facts
        if not facts.lacks_room(write, facts.with_hash(self._approvals.ledger.stable)):
            return 0
        return max(1, unavailable_of(rollout), -(-rollout["spec"].get("replicas", 0) // facts.total))

    def _cap(self, rollout: Json, rs: Json | None) -> int:
        """Returns the size that the user has asked for in place of one that matches the weight."""
        ledger = self._approvals.ledger
        if rs and hash_of(rs) in self._facts.experiments:
            return size(rs)
        is_canary = rs and hash_of(rs) == ledger.attempt.pod_hash != ledger.stable
        scale = canary_scale(rollout) if is_canary else None
        return int(rollout["spec"].get("replicas", 0) if scale is None else scale)


def _enough(rollout: Json, replicas: int) -> int:
    """Returns how many pods let a step go on: `replicaProgressThreshold`, or else all."""
    return int(get_in(options(rollout), "replicaProgressThreshold", "value", default=replicas))
