"""The rules, and what the checks know of the cluster and of what a controller may have seen of it.

A controller is not blamed for what users, pods or other tools did while its watch had yet to deliver that. It is blamed
for overlooking what any controller did, itself or an earlier leader.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

from rollwise.offline.clock import Clock
from rollwise.offline.cluster.controllers import OVER_QUOTA
from rollwise.offline.cluster.kubelet import is_ready, is_scheduled
from rollwise.offline.cluster.objects import HASH, Json, get_in, image_of, owner_uid
from rollwise.offline.cluster.store import RESTORE, Change, Store

NAME = "web"
"""The name of the Rollout, and of the Deployment to which it may refer."""

_USUAL_PROXY_LAG = 1.5


class Rule(StrEnum):
    """The promises that a trial checks."""

    TRAFFIC = "traffic goes only where the pods are"
    REQUESTS = "requests fare no worse than if the controller had done nothing"
    PACE = "surge and availability limits hold"
    APPROVAL = "a revision goes only as far as its own approvals and verdicts"
    RESTARTS = "an update stops for pods that keep restarting"
    LEADER = "a deposed leader does no harm"
    COMMAND = "no command is lost"
    ABORT = "an abort gets through"
    NAMED = "a refused write is named in the status"
    BLOCKED = "refused housekeeping blocks nothing"
    LOOP = "a refused write starts no loop"
    REST = "the Rollout ends, or names a wait that a person can end"
    ERROR = "the controller raises no unexpected error"


class Excuse(StrEnum):
    """Why a write that would otherwise break a rule does not. A soak counts each, to show one that is too wide."""

    STALE_SPEC = "the Rollout had changed, and the watch had yet to deliver that"
    STALE_ROUTING = "someone else had changed a router or a Service, and the watch had yet to deliver that"
    STALE_PODS = "pods had failed or recovered, and the watch had yet to deliver that"
    STALE_RESTORE = "etcd had been restored, and the watch had yet to deliver that"
    REROUTED = "the proxy had yet to follow someone else's change"
    CLOCKS = "clocks disagreed during a drain"
    NO_BUSIER = "the receiver is no busier per pod than the giver"
    AT_ONCE = "traffic returns at once to a stable revision that was never shrunk"
    NO_ROOM = "stable has no room for its pods"
    FEW_PODS = "the spec asks for fewer pods than the traffic is worth"
    ONLY_POD = "a restart replaces a revision's only pod"
    IN_PROPORTION = "an update that may not go on follows `replicas` in proportion"
    EXPERIMENT_OVER = "an Experiment gives its share back, whatever state stable is in"
    EXPERIMENT_PODS = "an Experiment's pods go at its end, though a Service without a pod hash has no others"
    PUT_BACK = "a weight that someone else lowered is put back"
    RESTORED = "a stable revision that was deleted gets its pods back at once"
    NO_RECORD = "no ReplicaSet could record what was then lost"
    ROLLBACK = "a revision that was once stable skips its steps"


class Violation(Exception):
    """A rule was broken. It ends the trial."""

    def __init__(self, rule: StrEnum, detail: str) -> None:
        super().__init__(f"{rule}: {detail}")
        self.rule = rule


@dataclass
class SharedState:
    """What the referees of all namespaces share."""

    report: Callable[[Violation], None]
    excuses: Counter[Excuse] = field(default_factory=Counter)
    images: dict[str, str] = field(default_factory=dict)
    """The image of each pod hash, also of ReplicaSets that are gone."""
    clock_spread: float = 0.0
    """The most by which any two clocks have differed."""
    slowest_write: float = 0.0
    """The longest that writes have been held up."""
    may_lack_standing: bool = False
    """Whether a write that records a standing on a ReplicaSet may have failed, or the update's has been deleted."""


class Facts:
    """Answers the checks' questions about one namespace. `total` is the weight that stands for all traffic."""

    def __init__(self, store: Store, clock: Clock, total: int, record: SharedState) -> None:
        self.store, self.clock, self.total, self.record = store, clock, total, record
        self.experiments: set[str] = set()
        """The pod hashes of Experiments' ReplicaSets."""
        self.last_known: dict[str, Json] = {}
        """By pod hash, its latest ReplicaSet, even if that is gone."""
        self._restored_at, self._empty_until = 0, -math.inf
        store.listen("replicasets", self._note_replica_set)
        store.listen("rollouts", self._note_rollout)

    def require(self, holds: object, rule: Rule, detail: str) -> None:
        """Reports a violation of the rule unless `holds`."""
        if not holds:
            self.record.report(Violation(rule, detail))

    def excused(self, excuse: Excuse, applies: object) -> bool:
        """Returns whether an excuse applies, and counts it. Ask only once the rule itself is broken."""
        if applies:
            self.record.excuses[excuse] += 1
        return bool(applies)

    def _note_replica_set(self, change: Change) -> None:
        if change.before is None:
            self.last_known[hash_of(change.latest)] = change.latest
            self.record.images[hash_of(change.latest)] = image_of(change.latest)
            if any(owner["kind"] == "Experiment" for owner in change.latest["metadata"].get("ownerReferences", ())):
                self.experiments.add(hash_of(change.latest))

    def _note_rollout(self, change: Change) -> None:
        if change.author is RESTORE:
            self._restored_at = change.version
        if get_in(change.before, "spec", "replicas") == 0:
            self._empty_until = self.clock.now

    @property
    def is_just_scaled_from_zero(self) -> bool:
        """Whether a proxy may still follow routes from a time without `replicas`, whose changes needed no drain."""
        return self.clock.now < self._empty_until + _USUAL_PROXY_LAG

    @property
    def rollout(self) -> Json | None:
        """The Rollout as it is stored now, or None while it is deleted."""
        return self.store.get("rollouts", NAME)

    def possible_states(self, write: Change, plural: str, name: str) -> list[Json | None]:
        """Returns the states of an object that the author of `write` may have seen, the latest last."""
        author = write.author
        states: list[Json | None] = []
        for change in self.store.since(plural, author.seen_versions.get(plural, author.began_at)):
            if change.name == name and change is not write:
                is_since_plan = change.author.name == author.name and change.version > author.began_at
                states = [*states, change.before] if is_since_plan or not change.author.is_in_charge else []
        is_written = (write.plural, write.name) == (plural, name)
        return [*states, write.before if is_written else self.store.get(plural, name)]

    def check(self, write: Change, rule: Rule, problem: Callable[[Json], str]) -> None:
        """Reports a violation if `find_problem` finds one."""
        found = self.find_problem(write, problem)
        self.require(not found, rule, found)

    def find_problem(self, write: Change, problem: Callable[[Json], str]) -> str:
        """Returns `problem(rollout)`, or "" if there is none for some state of the Rollout that the author may have
        seen.
        """
        *earlier, present = self.possible_states(write, "rollouts", NAME)
        if present is None or not (found := problem(present)):
            return ""
        if write.plural == "rollouts":  # Such a write is conditional on the version that it changes.
            earlier = []
        if self.excused(Excuse.STALE_SPEC, any(rollout is None or not problem(rollout) for rollout in earlier)):
            return ""
        return "" if self.excused(Excuse.STALE_RESTORE, write.author.began_at < self._restored_at) else found

    def pods(self, write: Change, rs: Json | None) -> tuple[int, int]:
        """Returns the fewest and the most available pods that the author of `write` may have seen `rs` have."""
        if rs is None:
            return 0, 0
        counts = [available(state) for state in self.possible_states(write, "replicasets", rs["metadata"]["name"])]
        # Where it has listed the pods, it may know of failures that the ReplicaSet does not show yet.
        lately = {change.name for change in self.store.since("pods", write.author.began_at)}
        own = (pod for pod in self.store.all("pods") if owner_uid(pod) == rs["metadata"]["uid"])
        steady = sum(is_ready(pod) and pod["metadata"]["name"] not in lately for pod in own)
        return min(steady, *counts), max(counts)

    def pods_with(self, write: Change, pod_hash: str) -> tuple[int, int]:
        """Returns the same as `pods` by pod hash, also for a revision whose ReplicaSet has been deleted."""
        return self.pods(write, self.with_hash(pod_hash) or self.last_known.get(pod_hash))

    def with_hash(self, pod_hash: str | None) -> Json | None:
        """Returns the ReplicaSet with this pod hash.

        Each Experiment of a step gives its pods the same hash, so of several it returns the largest.
        """
        found = (rs for rs in self.store.all("replicasets") if hash_of(rs) == pod_hash)
        return max(found, key=lambda rs: (size(rs), available(rs)), default=None)

    def lacks_room(self, write: Change, rs: Json | None) -> bool:
        """Returns whether the author of `write` may have seen pods of `rs` kept out by a quota or by full nodes."""
        if rs is None:
            return False
        states = self.possible_states(write, "replicasets", rs["metadata"]["name"])
        if any(
            condition["message"] == OVER_QUOTA
            for state in states
            for condition in get_in(state, "status", "conditions", default=())
        ):
            return True
        pods = [*self.store.all("pods"), *(change.before for change in self.store.since("pods", write.author.began_at))]
        return any(pod and owner_uid(pod) == rs["metadata"]["uid"] and not is_scheduled(pod) for pod in pods)

    def revisions(self, rollout: Json) -> list[Json]:
        """Returns the ReplicaSets that the Rollout owns."""
        return [rs for rs in self.store.all("replicasets") if owner_uid(rs) == rollout["metadata"]["uid"]]

    def wanted_image(self, rollout: Json) -> str:
        """Returns the image in the Rollout's template, or in that of the Deployment to which it refers."""
        source = self.store.get("deployments", NAME) if "workloadRef" in rollout["spec"] else rollout
        return image_of(source) if source else ""

    def image(self, pod_hash: str | None) -> str:
        """Returns the image of a pod hash, which is how messages name a revision."""
        return self.record.images.get(pod_hash or "", pod_hash or "any")


def hash_of(rs: Json) -> str:
    """Returns a ReplicaSet's pod hash."""
    return str(rs["metadata"]["labels"][HASH])


def size(rs: Json | None) -> int:
    """Returns `spec.replicas`, or 0 for an object that does not exist."""
    return int(rs["spec"]["replicas"]) if rs else 0


def available(rs: Json | None) -> int:
    """Returns a ReplicaSet's available pods, less those that a scale-down is about to remove."""
    return min(size(rs), int(get_in(rs, "status", "availableReplicas", default=0)))


def options(rollout: Json) -> Json:
    """Returns the `canary` or `blueGreen` block of the strategy."""
    return dict(next(iter(rollout["spec"]["strategy"].values())))


def status(rollout: Json | None) -> Json:
    """Returns an object's status, or an empty one."""
    return get_in(rollout, "status", default={})  # type: ignore[no-any-return]


def is_basic(rollout: Json) -> bool:
    """Returns whether it is a canary without traffic routing."""
    return "canary" in rollout["spec"]["strategy"] and "trafficRouting" not in options(rollout)


def is_blue_green(rollout: Json) -> bool:
    return "blueGreen" in rollout["spec"]["strategy"]


def steps_so_far(rollout: Json) -> list[Json]:
    """Returns the steps up to the present one, with that."""
    return list(options(rollout).get("steps", [])[: status(rollout).get("currentStepIndex", 0) + 1])


def canary_scale(rollout: Json) -> int | None:
    """Returns the size that the `setCanaryScale` in force asks for, if there is one."""
    if status(rollout).get("currentStepIndex", 0) >= len(options(rollout).get("steps", ())):
        return None
    scales = [step["setCanaryScale"] for step in steps_so_far(rollout) if "setCanaryScale" in step]
    return scales[-1].get("replicas") if scales else None


def is_invalid(rollout: Json) -> bool:
    """Returns whether the spec is invalid in one of the two ways that `Users.set_invalid` has."""
    spec = rollout["spec"]
    return ("workloadRef" in spec and "template" in spec) or spec.get("minReadySeconds", 0) > 10_000


def pause_reasons(rollout: Json | None) -> set[str]:
    """Returns the reasons of the Rollout's pause conditions."""
    return {pause["reason"] for pause in status(rollout).get("pauseConditions", ())}


def surge_of(rollout: Json) -> int:
    """Returns `maxSurge` in pods, rounded up."""
    return _count(options(rollout).get("maxSurge", "25%"), rollout, math.ceil)


def unavailable_of(rollout: Json) -> int:
    """Returns `maxUnavailable` in pods, rounded down."""
    return _count(options(rollout).get("maxUnavailable", "25%"), rollout, math.floor)


def _count(value: int | str, rollout: Json, rounded: Callable[[float], int]) -> int:
    return rounded(int(value[:-1]) * rollout["spec"].get("replicas", 0) / 100) if isinstance(value, str) else value
