"""Checks `maxSurge` and `maxUnavailable`: of a canary without a router, and of every restart."""

from rollwise.offline.cluster.kubelet import is_ready, restart_count
from rollwise.offline.cluster.objects import Json, get_in, owner_uid
from rollwise.offline.cluster.store import Change
from tests.simulation.referee.facts import (
    Excuse,
    Facts,
    Rule,
    hash_of,
    is_basic,
    is_invalid,
    options,
    pause_reasons,
    size,
    status,
    surge_of,
    unavailable_of,
)


def check_surge(facts: Facts, write: Change, stable: str) -> None:
    """Checks that resizing a ReplicaSet of a basic canary keeps within `maxSurge` and `maxUnavailable`."""
    if write.plural != "replicasets" or size(write.before) == size(write.after):
        return

    def problem(rollout: Json) -> str:
        if not is_basic(rollout) or owner_uid(write.latest) != rollout["metadata"]["uid"]:
            return ""
        grows = size(write.after) > size(write.before)
        found = "replicas" in rollout["spec"] and (_surge_problem if grows else _availability_problem)(
            facts, write, rollout
        )
        if not found or facts.excused(Excuse.RESTORED, write.before is None and stable in ("", hash_of(write.latest))):
            return ""
        return "" if facts.excused(Excuse.IN_PROPORTION, _follows_replicas(facts, write, rollout)) else found

    facts.check(write, Rule.PACE, problem)


def check_eviction(facts: Facts, write: Change) -> None:
    """Checks that evicting a ready pod leaves as many as `maxUnavailable` demands."""
    if (
        write.plural != "pods"
        or not (write.before and is_ready(write.before))
        or (write.after and is_ready(write.after))
    ):
        return
    meanwhile = facts.store.since("pods", write.author.began_at)
    failed = sum(
        not change.author.is_in_charge and bool(change.before and is_ready(change.before)) for change in meanwhile
    )

    def problem(rollout: Json) -> str:
        owners = {rs["metadata"]["uid"] for rs in _with_orphans(facts, rollout)}
        left = sum(is_ready(pod) and owner_uid(pod) in owners for pod in facts.store.all("pods"))
        fewest = rollout["spec"].get("replicas", 0) - max(1, unavailable_of(rollout))
        if left >= fewest or facts.excused(Excuse.STALE_PODS, left + failed >= fewest):
            return ""
        return f"a restart leaves {left} ready pods, where {fewest} must stay"

    facts.check(write, Rule.PACE, problem)


def check_deletion(facts: Facts, write: Change) -> None:
    """Checks that a ReplicaSet is removed only after its pods.

    A disruption budget cannot count a pod whose ReplicaSet is gone, and then allows no eviction at all.
    """
    if write.plural == "replicasets" and write.after is None:
        has_pods = any(owner_uid(pod) == write.latest["metadata"]["uid"] for pod in facts.store.all("pods"))
        facts.require(not has_pods, Rule.PACE, f"{write.name} is removed before its pods have stopped")


def _with_orphans(facts: Facts, rollout: Json) -> list[Json]:
    """Returns the Rollout's ReplicaSets and those without an owner, whose pods serve even while adoption is refused."""
    return [rs for rs in facts.store.all("replicasets") if owner_uid(rs) in ("", rollout["metadata"]["uid"])]


def _follows_replicas(facts: Facts, write: Change, rollout: Json) -> bool:
    """Returns whether the write scales a held update in proportion, all at once, as a paused Deployment is scaled."""
    sized_for = get_in(write.before, "metadata", "annotations", "rollout.argoproj.io/desired-replicas")
    if sized_for in (None, str(rollout["spec"]["replicas"])) or status(rollout).get("abort"):
        return False
    # Its analysis or its ReplicaSet may be waiting to be created.
    lacks = "analysis" in options(rollout) or facts.image(status(rollout).get("currentPodHash")) != facts.wanted_image(
        rollout
    )
    undecided = any(reason.startswith("Inconclusive") for reason in pause_reasons(rollout))
    undecided |= any(map(restart_count, facts.store.all("pods")))
    runs = (status(run).get("phase") for plural in ("analysisruns", "experiments") for run in facts.store.all(plural))
    return bool(rollout["spec"].get("paused") or is_invalid(rollout) or lacks or undecided or "Inconclusive" in runs)


def _surge_problem(facts: Facts, write: Change, rollout: Json) -> str:
    """Returns how a scale-up exceeds `maxSurge`, or ""."""
    others = (rs["metadata"]["name"] for rs in facts.revisions(rollout) if rs is not write.after)
    total = size(write.after) + sum(
        min(map(size, facts.possible_states(write, "replicasets", name))) for name in others
    )
    most = rollout["spec"]["replicas"] + surge_of(rollout)
    return f"{total} pods are asked for, where {most} are allowed" if total > most else ""


def _availability_problem(facts: Facts, write: Change, rollout: Json) -> str:
    """Returns how a scale-down exceeds `maxUnavailable`, or ""."""
    if size(write.after) >= facts.pods(write, write.latest)[0]:
        return ""
    others = facts.last_known.keys() - facts.experiments - {hash_of(write.latest)}
    left = size(write.after) + sum(facts.pods_with(write, pod_hash)[1] for pod_hash in others)
    fewest = rollout["spec"]["replicas"] - max(unavailable_of(rollout), 0 if surge_of(rollout) else 1)
    return f"{left} available pods are left, where {fewest} must stay" if left < fewest else ""
