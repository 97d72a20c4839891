"""Frees room for the stable revision's pods, where other pods are what keeps them out.

At a full quota, or on full nodes, stable gets a pod only after another revision has given one up. Where its pods are
refused for any other reason, such as a policy or a taint, giving up pods frees nothing and none is given up.
"""

import re

from msgspec import structs

from rollwise.api.core import Pod
from rollwise.api.values import parse_quantity
from rollwise.plan.rollout.holds import Blocked
from rollwise.plan.rollout.state import RolloutState
from rollwise.plan.rollout.target import Target
from rollwise.plan.rollout.traffic import model
from rollwise.plan.rollout.workloads.revision import Revision

# Those of kube-scheduler's reasons that depend on the pods which a node has already.
_FULL_NODE = re.compile(
    "Insufficient |Too many pods|free ports|anti-affinity|topology spread constraints(?! \\(missing)"
    "|max volume count|no available disk|ReadWriteOncePod|cannot allocate all claims"
)
# The quota admission plugin ends with `used: pods=8,cpu=4, limited: pods=8,cpu=4`.
_QUOTA_FIGURES = re.compile(r"used: (\S+), limited: (\S+)$")


def is_needed_by(stable: Revision | None) -> bool:
    """Tells whether the stable revision is short of pods that it could have if other pods went."""
    return stable is not None and stable.available < stable.desired and stable.lacks_room


def make_room(state: RolloutState, target: Target) -> Target:
    """Returns the target with no pods for the revisions that are on their way out, if stable needs their room.

    That is only the goal: the guard keeps what their traffic cannot spare.
    """
    if not is_needed_by(state.stable):
        return target
    weights, sizes, deadlines = model.traffic_of(state).weights, dict(target.sizes), dict(target.scale_down_at)
    # Blue-green's active Service stays on a superseded revision until the update has been approved or given up.
    takes_traffic_back = bool(state.routers) or state.status.abort or state.is_promoted
    for revision in (*state.old, *([state.new] if state.status.abort else [])):
        # Pods without traffic only wait for a rollback. They are kept for that once the update is over.
        if revision.name in sizes and (takes_traffic_back if weights[revision.pod_hash] else state.is_updating):
            sizes[revision.name], deadlines[revision.name] = 0, None
    old_has_traffic = any(weights[revision.pod_hash] for revision in state.old)
    if state.routers and state.is_updating and not state.is_held(Blocked.STEPS) and old_has_traffic:
        # Whatever room the previous canary frees is for stable, which has to take its traffic.
        sizes[state.new_name] = min(sizes[state.new_name], state.new.available)
    return structs.replace(target, sizes=sizes, scale_down_at=deadlines)


# From these two, a driver tells `Revision.lacks_room`.


def is_kept_out_by_full_nodes(pod: Pod) -> bool:
    """Tells whether a pod is unschedulable because the nodes are full. That is assumed if no reason is given."""
    return any(
        condition.reason == "Unschedulable" and (not condition.message or _FULL_NODE.search(condition.message))
        for condition in pod.status.conditions
    )


def is_full_quota(refusal: str) -> bool:
    """Tells whether the API server's message says that a pod was refused by a quota that is full.

    One that is overdrawn does not count, since it would still refuse the pod after another has gone.
    """
    if "exceeded quota" not in refusal:
        return False
    if not (figures := _QUOTA_FIGURES.search(refusal)):
        return True
    try:
        used, limited = (
            [parse_quantity(item.partition("=")[2]).value for item in part.split(",")] for part in figures.groups()
        )
    except ValueError:
        return True
    return all(limit > 0 and use <= limit for use, limit in zip(used, limited, strict=False))
