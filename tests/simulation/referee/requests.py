"""Plays requests through the proxies, and holds the controller to what doing nothing would have given.

It knows none of the guard's rules. A steady stream of requests enters by each entry point, is split by the weights and
selectors that the proxies follow at that instant, and is spread over the pods that are really ready. Whenever a write
of the controller takes effect, as a proxy follows it or as a pod stops for it, two things must hold:

- No more requests reach no ready pod than just before.
- The busiest pod has at most twice the load that it would have had anyway, which is never less than 1 / `replicas`.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from rollwise.offline.cluster.kubelet import is_ready
from rollwise.offline.cluster.objects import HASH, Json, get_in, is_terminating, owner_uid
from rollwise.offline.cluster.store import KUBERNETES, RESTORE, Change
from tests.simulation.referee.facts import (
    NAME,
    Excuse,
    Facts,
    Rule,
    canary_scale,
    is_basic,
    options,
    size,
    status,
    unavailable_of,
)
from tests.simulation.referee.proxies import HEADER_ROUTE, Proxies, Shares
from tests.simulation.referee.routing import ROUTING, RoutingTracker

PER_SECOND = 100
"""Requests a second at each entry point."""

_MOST_LOAD = 2
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Harm:
    """Of an entry point's requests, the share that reaches no ready pod, and the share that the busiest pod gets."""

    lost: float = 0.0
    peak: float = 0.0


@dataclass
class RequestCounts:
    """How many requests were played, and how many of them reached no ready pod."""

    played: float = 0.0
    lost: float = 0.0
    lost_by_controller: float = 0.0
    """Those of `lost` that doing nothing would have served. Each has an excuse."""

    def __add__(self, other: "RequestCounts") -> "RequestCounts":
        return RequestCounts(
            *(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )


@dataclass
class _ControllerWrite:
    """A write of the controller, with what its author could know as it was made."""

    write: Change
    replicas: int
    fewest: Counter[str] = field(default_factory=Counter)
    most: Counter[str] = field(default_factory=Counter)
    """With `fewest`, the range of available pods that the author may have seen, by pod hash."""
    uids: set[str] = field(default_factory=set)
    """Those of the ReplicaSets that there were."""
    load_excuse: Excuse | None = None
    loss_excuse: Excuse | None = None


def harm_of(weights: Counter[str], pods: Mapping[str, int]) -> Harm:
    """Returns what becomes of requests that are split by these weights. The hash "" reaches every pod."""
    total, everyone = sum(weights.values()) or 1, sum(pods.values())
    lost = sum(weight for pod_hash, weight in weights.items() if not (pods.get(pod_hash) if pod_hash else everyone))
    spread = weights[""] / everyone if everyone else 0
    peak = max((weights[pod_hash] / count + spread for pod_hash, count in pods.items() if count), default=0)
    return Harm(lost / total, peak / total)


class RequestsCheck:
    """Follows the weights and the ready pods, and checks each change of them that the controller has caused."""

    def __init__(self, facts: Facts, proxies: Proxies, routing: RoutingTracker) -> None:
        self.counts = RequestCounts()
        self._facts, self._routing = facts, routing
        self._shares: Shares = {}
        self._ready: Counter[str] = Counter()
        self._harm: dict[str, Harm] = {}
        self._baseline: dict[str, Harm] = {}
        """By entry point, the harm without the controller: others raise it, and it falls with `_harm`."""
        self._counted_at, self._is_counting = 0.0, False
        self._pending_writes: dict[int, _ControllerWrite] = {}
        """Writes that the proxies have yet to follow, by version."""
        self._scale_downs: dict[str, _ControllerWrite | None] = {}
        """By a ReplicaSet's uid, what last lowered its size or deleted it; None if that was not the controller."""
        proxies.on_follow.append(self._followed)

    def observe(self, change: Change) -> None:
        """Remembers a write of the controller until it takes effect, or plays a change of pods or of the spec."""
        if change.author is RESTORE:  # What the proxies have yet to follow was right for the pods that there were.
            self._pending_writes.clear()
        if change.plural in ROUTING and change.author.is_in_charge:
            self._pending_writes[change.version] = self._describe_write(change)
        elif change.plural == "replicasets" and _pods_asked(change.after) < _pods_asked(change.before):
            self._scale_downs[change.latest["metadata"]["uid"]] = (
                self._describe_write(change) if change.author.is_in_charge else None
            )
        elif change.plural == "pods":
            self._observe_pod(change)
        elif change.plural == "rollouts" and get_in(change.before, "spec") != get_in(change.after, "spec"):
            self._play(self._entry_points(), self._ready, None)
            self._baseline = dict(self._harm)

    def _observe_pod(self, change: Change) -> None:
        was, now = (bool(pod and is_ready(pod)) for pod in (change.before, change.after))
        if was == now:
            return
        origin = None
        if was and change.author.is_in_charge:
            origin = self._describe_write(change)
        elif was and change.author is KUBERNETES:
            origin = self._scale_downs.get(owner_uid(change.latest))
        ready = self._ready.copy()
        ready[change.latest["metadata"]["labels"][HASH]] += now - was
        self._play(self._shares, ready, origin)

    def _followed(self, change: Change) -> None:
        """Plays a routing change at the moment when the proxies follow it."""
        self._play(self._entry_points(), self._ready, self._pending_writes.pop(change.version, None))

    def _entry_points(self) -> Shares:
        """Returns the weights that the proxies follow now. Without a router, one Service selects every revision."""
        rollout = self._facts.rollout
        return {"its Service": Counter({"": 1})} if rollout and is_basic(rollout) else self._routing.followed

    def _play(self, shares: Shares, ready: Counter[str], origin: _ControllerWrite | None) -> None:
        """Moves on to these weights and pods. `origin` is the controller's write that caused them, if one did."""
        self.count()
        harms, baseline = {entry_point: harm_of(weights, ready) for entry_point, weights in shares.items()}, {}
        for entry_point, after in harms.items():
            before = self._harm.get(entry_point, Harm() if entry_point == HEADER_ROUTE else after)
            given = self._baseline.get(entry_point, before)
            if origin:
                self._check(origin, entry_point, shares[entry_point], ready, (given, before, after))
            # Once requests that were lost are served, the load that they bring is no fault of the controller.
            is_given = after.lost < before.lost or (origin is None and after.peak > before.peak)
            baseline[entry_point] = Harm(
                min(after.lost, given.lost + (0 if origin else max(0, after.lost - before.lost))),
                after.peak if is_given else min(given.peak, after.peak),
            )
        self._shares, self._ready, self._harm, self._baseline = shares, ready, harms, baseline
        self._is_counting = bool(get_in(self._facts.rollout, "spec", "replicas"))

    def count(self) -> None:
        """Adds the requests since the last change to `counts`."""
        requests, self._counted_at = PER_SECOND * (self._facts.clock.now - self._counted_at), self._facts.clock.now
        for entry_point, harm in self._harm.items() if self._is_counting else ():
            self.counts += RequestCounts(
                requests, requests * harm.lost, requests * (harm.lost - self._baseline[entry_point].lost)
            )

    def _check(
        self,
        origin: _ControllerWrite,
        entry_point: str,
        weights: Counter[str],
        ready: Counter[str],
        harms: tuple[Harm, Harm, Harm],
    ) -> None:
        """Reports a write that does harm at this entry point, unless an excuse applies.

        `harms` holds the harm without the controller, just before the write took effect, and after.
        """
        facts, (given, before, after) = self._facts, harms
        # A proxy may follow a write only after later ones have taken pods away, for a reason of their own.
        later = (each for each in self._scale_downs.values() if each and each.write.version > origin.write.version)
        origins = [origin, *later]
        # A user may have asked for fewer pods meanwhile, if only for a moment.
        replicas = min(get_in(facts.rollout, "spec", "replicas", default=0), *(each.replicas for each in origins))
        if not replicas or not (found := _harm_problem(entry_point, replicas, given, before, after)):
            return
        # Pods that have failed since it decided are counted back in, and those that have recovered are counted out.
        asked = Counter(
            {
                pod_hash: _pods_asked(rs) if (rs := facts.with_hash(pod_hash)) and _uid(rs) in origin.uids else most
                for pod_hash, most in origin.most.items()
            }
        )
        hoped = harm_of(weights, ready | (origin.most & asked))
        feared = harm_of(self._shares.get(entry_point, Counter()), self._ready & origin.fewest)
        given = feared if feared.peak > before.peak else given
        if facts.excused(Excuse.STALE_PODS, not _harm_problem(entry_point, replicas, given, feared, hoped)):
            return
        load_excuses = (candidate.load_excuse for candidate in origins if hoped.lost <= feared.lost + _ROUNDING)
        excuse = next(filter(None, [*(candidate.loss_excuse for candidate in origins), *load_excuses]), None)
        cause = f"a write to {origin.write.plural}/{origin.write.name}"
        facts.require(excuse and facts.excused(excuse, True), Rule.REQUESTS, f"through {cause}, {found}")

    def _describe_write(self, write: Change) -> _ControllerWrite:
        facts = self._facts
        rollouts = facts.possible_states(write, "rollouts", NAME)
        origin = _ControllerWrite(write, min(get_in(rollout, "spec", "replicas", default=0) for rollout in rollouts))
        origin.uids = {_uid(rs) for rs in facts.store.all("replicasets")}
        for pod_hash in facts.last_known:
            origin.fewest[pod_hash], origin.most[pod_hash] = facts.pods_with(write, pod_hash)
        if write.plural == "pods":  # It has listed them, and knows that this one is going.
            origin.most[write.latest["metadata"]["labels"][HASH]] = 0
            origin.fewest = self._ready & (origin.fewest + Counter([write.latest["metadata"]["labels"][HASH]]))
        known = [rollout for rollout in rollouts if rollout]
        origin.loss_excuse, origin.load_excuse = (
            self._loss_excuse(write, known),
            self._load_excuse(write, known),
        )
        return origin

    def _loss_excuse(self, write: Change, rollouts: list[Json]) -> Excuse | None:
        """Returns the excuse that this write would have for losing requests, if any."""
        facts, routing = self._facts, self._routing
        owner = facts.with_hash(write.latest["metadata"]["labels"][HASH]) if write.plural == "pods" else None
        lowered = {
            pod_hash
            for entry_point, share in routing.earlier.items()
            for pod_hash in share - routing.written.get(entry_point, Counter())
        }
        is_experiments = write.plural == "replicasets" and write.latest["metadata"]["labels"][HASH] in facts.experiments
        is_unpinned = any(share[""] for share in routing.followed.values())
        excuses = {
            Excuse.EXPERIMENT_OVER: write.plural in ROUTING and lowered and lowered <= facts.experiments,
            Excuse.EXPERIMENT_PODS: is_experiments and (is_unpinned or all(map(is_basic, rollouts))),
            Excuse.ONLY_POD: size(owner) == 1,
            Excuse.FEW_PODS: any(is_basic(rollout) and _may_all_be_unavailable(rollout) for rollout in rollouts)
            or (facts.is_just_scaled_from_zero and routing.written != routing.followed),
            Excuse.REROUTED: routing.is_rerouted and write.plural != "pods" and routing.written != routing.followed,
            Excuse.STALE_ROUTING: routing.has_unseen_changes(write),
            Excuse.CLOCKS: facts.record.clock_spread >= 0.5 and write.plural == "replicasets",
        }
        return next((excuse for excuse, applies in excuses.items() if applies), None)

    def _load_excuse(self, write: Change, rollouts: list[Json]) -> Excuse | None:
        """Returns the excuse that this write would have for overloading a pod, if any."""
        facts = self._facts
        if any(map(_asks_for_few_pods, rollouts)):
            return Excuse.FEW_PODS
        stables = (facts.with_hash(status(rollout).get("stableRS")) for rollout in rollouts)
        return Excuse.NO_ROOM if any(facts.lacks_room(write, stable) for stable in stables) else None


def _harm_problem(entry_point: str, replicas: int, baseline: Harm, before: Harm, after: Harm) -> str:
    """Returns which of the module's two rules the change from `before` to `after` breaks, or ""."""
    if after.lost > before.lost + _ROUNDING:
        return (
            f"{after.lost:.0%} of the requests by {entry_point} reach no ready pod, where {before.lost:.0%} would have"
        )
    usual = max(baseline.peak, 1 / replicas)
    is_worse = after.lost >= before.lost and after.peak > max(before.peak, _MOST_LOAD * usual) + _ROUNDING
    if is_worse and entry_point != HEADER_ROUTE:
        return f"one pod gets {after.peak:.0%} of the requests by {entry_point}, where it would have got {usual:.0%}"
    return ""


def _uid(rs: Json) -> str:
    return str(rs["metadata"]["uid"])


def _pods_asked(rs: Json | None) -> int:
    return 0 if rs is None or is_terminating(rs) else size(rs)


def _may_all_be_unavailable(rollout: Json) -> bool:
    allowed = max(unavailable_of(rollout), options(rollout).get("maxSurge") == 0)
    return bool(allowed >= rollout["spec"].get("replicas", 0))


def _asks_for_few_pods(rollout: Json) -> bool:
    """Returns whether the spec itself puts more than twice the usual load on a pod."""
    settings, state = options(rollout), status(rollout)
    if is_basic(rollout):
        return bool(_MOST_LOAD * max(1, unavailable_of(rollout)) > rollout["spec"].get("replicas", 0))
    is_updating = state.get("currentPodHash") != state.get("stableRS")
    has_experiment = get_in(state, "canary", "currentExperiment")
    return is_updating and bool(
        canary_scale(rollout) is not None or "replicaProgressThreshold" in settings or has_experiment
    )
