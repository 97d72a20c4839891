"""Faults to plant in the controller, one at a time, to show that the simulator can fail.

Each wraps an interface, and knows nothing of the code behind it: what the planner is given and gives back, the
connection to the API server, the queue and its back-off, or the election.
"""

import dataclasses
import json
import re
import sys
from collections.abc import Callable

from msgspec import structs

from rollwise.kube.election import Elector
from rollwise.kube.queue import WorkQueue
from rollwise.offline.cluster.server import request_info
from rollwise.offline.transport import SimulatedTransport, WatchStream
from rollwise.plan.reconcile.refusals import RefusalMemory
from rollwise.plan.rollout.planner import plan_rollout
from rollwise.plan.rollout.snapshot import Plan
from tests.simulation.referee import Rule
from tests.simulation.referee.proxies import ROUTERS

DRAINING = "rollwise.dev/draining"


@dataclasses.dataclass(frozen=True)
class Fault:
    """A fault, with the rule that it must break."""

    breaks: Rule
    caught_by: int | str
    """One of CI's seeds, which only saves a search; or the name of a story in `regressions`."""
    plant: Callable
    """Takes pytest's `monkeypatch`."""


# Ways to plant a fault.


def with_planner(faulty):
    """Returns a plant that replaces the planner with `faulty(snapshot, now)`, wherever it is imported."""

    def plant(monkeypatch):
        for name, module in list(sys.modules.items()):
            if name.startswith("rollwise.") and vars(module).get("plan_rollout") is plan_rollout:
                monkeypatch.setattr(module, "plan_rollout", faulty)

    return plant


def with_changed_snapshot(change, when=lambda _: True):
    """Returns a plant that gives the planner `change(snapshot)` whenever `when(snapshot)`."""
    return with_planner(lambda snapshot, now: plan_rollout(change(snapshot) if when(snapshot) else snapshot, now))


def with_idle_planner(when):
    """Returns a plant that makes the planner do nothing whenever `when(snapshot)`."""
    return with_planner(lambda snapshot, now: Plan() if when(snapshot) else plan_rollout(snapshot, now))


def with_changed_patches(plural, change):
    """Returns a plant that sends `change(patch)` in place of each patch of that kind."""
    send = SimulatedTransport.open

    def faulty(transport, request):
        if request.method == "PATCH" and request_info(request.path).plural == plural:
            request = dataclasses.replace(request, body=json.dumps(change(json.loads(request.body))).encode())
        return send(transport, request)

    return with_method(SimulatedTransport, "open", faulty)


def with_method(owner, method, faulty):
    """Returns a plant that replaces a method of a class."""
    return lambda monkeypatch: monkeypatch.setattr(owner, method, faulty)


def drop_router_events(monkeypatch):
    """Keeps the watches from delivering changes to routers' objects."""
    send = WatchStream._send

    def unless_a_router(stream, type, *event):
        if type != "MODIFIED" or stream._plural not in ROUTERS:
            send(stream, type, *event)

    monkeypatch.setattr(WatchStream, "_send", unless_a_router)


def without_back_off(monkeypatch):
    """Makes every refused write due again after half a second."""
    record = RefusalMemory.record

    def faulty(memory, write, *rest):
        memory.forget([write.key])
        record(memory, write, *rest)
        memory.refused[write.key].due_at = rest[-1] + 0.5

    monkeypatch.setattr(RefusalMemory, "record", faulty)


# Changes to a snapshot.


def replace_at(value, path, new):
    """Returns a struct with `new` at a dotted path; unchanged if a part of the path is absent."""
    field, _, rest = path.partition(".")
    return value and structs.replace(value, **{field: replace_at(getattr(value, field), rest, new) if rest else new})


def set_field(path, value):
    """Returns a change to one field of the Rollout. `value` may be a function of the snapshot."""
    return lambda snapshot: structs.replace(
        snapshot, rollout=replace_at(snapshot.rollout, path, value(snapshot) if callable(value) else value)
    )


def change_each(field, change):
    """Returns a change to each of the snapshot's ReplicaSets or runs."""
    return lambda snapshot: structs.replace(snapshot, **{field: list(map(change, getattr(snapshot, field)))})


def all_available(rs):
    """Returns the ReplicaSet as if all its pods were available."""
    return replace_at(rs, "status.available_replicas", rs.spec.replicas)


def with_drain_over(rs):
    """Returns the ReplicaSet with its drain dated a year earlier."""
    annotations = rs.metadata.annotations
    past = {DRAINING: re.sub(r"\b2030-", "2029-", annotations[DRAINING])} if DRAINING in annotations else {}
    return replace_at(rs, "metadata.annotations", annotations | past)


def without_annotation(key):
    """Returns a change that removes this annotation from a ReplicaSet."""
    return lambda rs: replace_at(
        rs, "metadata.annotations", {name: value for name, value in rs.metadata.annotations.items() if name != key}
    )


def without_causes(snapshot):
    """Returns the snapshot without the API server's messages for its refused writes."""
    refusals = {key: structs.replace(refusal, message="") for key, refusal in snapshot.refusals.items()}
    return structs.replace(snapshot, refusals=refusals)


def earlier_replicas(snapshot):
    """Returns the `replicas` for which the ReplicaSets were last sized."""
    sizes = (rs.metadata.annotations.get("rollout.argoproj.io/desired-replicas") for rs in snapshot.replica_sets)
    return next(map(int, filter(None, sizes)), snapshot.rollout.spec.replicas)


def one_more_surge(snapshot):
    """Returns `maxSurge` plus one, unless it is a percentage."""
    canary = snapshot.rollout.spec.strategy.canary
    return canary and (canary.max_surge + 1 if isinstance(canary.max_surge, int) else canary.max_surge)


def newest_hash(snapshot):
    return max(snapshot.replica_sets, key=lambda rs: rs.revision).pod_hash


def has_lost_its_status(snapshot):
    return snapshot.replica_sets[1:] and not snapshot.rollout.status.stable_rs


def is_updating(snapshot):
    return snapshot.rollout.status.stable_rs != snapshot.rollout.status.current_pod_hash


def is_third_revision(snapshot):
    return len(snapshot.replica_sets) > 2


def is_edited_during_a_pause(snapshot):
    status = snapshot.rollout.status
    return status.pause_conditions and status.observed_generation != str(snapshot.rollout.metadata.generation)


# Changes to a request.


def add_to_spec(spec):
    """Returns a change to the patch that fills in `replicas`."""
    return lambda patch: patch | {"spec": patch["spec"] | spec} if "spec" in patch else patch


def unconditional(patch):
    """Returns the patch without its precondition."""
    if isinstance(patch, list):
        return [operation for operation in patch if operation["op"] != "test"]
    return patch | {"metadata": patch["metadata"] | {"resourceVersion": None}}


FAULTS = {
    # Those that Argo Rollouts had, and that the design is to rule out.
    "a leader that was frozen writes on": Fault(Rule.LEADER, 13, with_method(Elector, "check", lambda _: None)),
    "an edit during a pause starts nothing": Fault(Rule.REST, 5, with_idle_planner(is_edited_during_a_pause)),
    "the back-off has no bound": Fault(
        Rule.REST, 19, with_method(WorkQueue, "retry", lambda queue, key, *_, **__: None)
    ),
    "a Rollout without replicas runs no pod": Fault(
        Rule.COMMAND, 35, with_changed_patches("rollouts", add_to_spec({"replicas": 0}))
    ),
    "a default is written into the Rollout": Fault(
        Rule.COMMAND, 35, with_changed_patches("rollouts", add_to_spec({"revisionHistoryLimit": 10}))
    ),
    "a template beside a workloadRef goes unremarked": Fault(
        Rule.REST,
        7,
        with_changed_snapshot(
            set_field("spec.workload_ref", None), lambda snapshot: bytes(snapshot.rollout.spec.template)[4:]
        ),
    ),
    # Those that its users have reported.
    "a step ends before its pods' restarts are counted": Fault(
        Rule.RESTARTS,
        "containers-restart-as-a-pause-ends",
        with_changed_snapshot(
            change_each("pods", lambda pod: replace_at(pod, "status.container_statuses", ())),
            lambda snapshot: snapshot.pods,
        ),
    ),
    "a manual pause stops scaling": Fault(
        Rule.REST,
        16,
        with_changed_snapshot(
            set_field("spec.replicas", earlier_replicas), lambda snapshot: snapshot.rollout.spec.paused
        ),
    ),
    "only the first broken revision meets the deadline": Fault(
        Rule.REST, 5, with_changed_snapshot(set_field("spec.progress_deadline_seconds", 9000), is_third_revision)
    ),
    "an approval carries over to the next revision": Fault(
        Rule.APPROVAL,
        64,
        with_changed_snapshot(
            set_field("status.blue_green.scale_up_preview_check_point", True),
            lambda snapshot: is_third_revision(snapshot) and is_updating(snapshot),
        ),
    ),
    "an update that skips its steps does not wait for pods": Fault(
        Rule.TRAFFIC,
        188,
        with_changed_snapshot(
            change_each("replica_sets", all_available), lambda snapshot: snapshot.rollout.status.promote_full
        ),
    ),
    "an abort floods a stable that has no pods yet": Fault(
        Rule.TRAFFIC,
        48,
        with_changed_snapshot(
            change_each("replica_sets", all_available), lambda snapshot: snapshot.rollout.status.abort
        ),
    ),
    "an update of no replicas is never promoted": Fault(
        Rule.REST, 51, with_idle_planner(lambda snapshot: snapshot.rollout.spec.replicas == 0 and is_updating(snapshot))
    ),
    "an abort with nothing to abort stays": Fault(
        Rule.REST, 3, with_idle_planner(lambda snapshot: snapshot.rollout.status.abort and not is_updating(snapshot))
    ),
    "dropping replicas scales to one": Fault(
        Rule.COMMAND, 14, with_changed_patches("rollouts", add_to_spec({"replicas": 1}))
    ),
    "the Deployment is drained only at the first revision": Fault(
        Rule.REST,
        91,
        with_changed_snapshot(
            set_field("spec.workload_ref.scale_down", "never"), lambda snapshot: snapshot.replica_sets[1:]
        ),
    ),
    "a run that is under way counts as passed": Fault(
        Rule.APPROVAL,
        21,
        with_changed_snapshot(change_each("runs", lambda run: replace_at(run, "status.phase", "Successful"))),
    ),
    # Each of the things that keep the controller right.
    "a status patch has no precondition": Fault(Rule.LEADER, 20, with_changed_patches("rollouts", unconditional)),
    "a ReplicaSet patch has no precondition": Fault(
        Rule.LEADER, 111, with_changed_patches("replicasets", unconditional)
    ),
    "a timer is not set": Fault(
        Rule.REST, 5, with_planner(lambda snapshot, now: structs.replace(plan_rollout(snapshot, now), waits=()))
    ),
    "a reverted router wakes nothing": Fault(Rule.REST, 48, drop_router_events),
    "pods go before the proxy has followed": Fault(
        Rule.TRAFFIC, 5, with_changed_snapshot(change_each("replica_sets", with_drain_over))
    ),
    "the surge is one too many": Fault(
        Rule.PACE, 8, with_changed_snapshot(set_field("spec.strategy.canary.max_surge", one_more_surge))
    ),
    "a restart evicts nothing": Fault(Rule.REST, 2, with_changed_snapshot(set_field("spec.restart_at", None))),
    "a restart evicts all pods at once": Fault(
        Rule.PACE,
        2,
        with_changed_snapshot(
            set_field("spec.strategy.canary.max_unavailable", "100%"),
            lambda snapshot: snapshot.rollout.spec.restart_at and not is_updating(snapshot),
        ),
    ),
    # Those that show only in a hostile cluster.
    "a lost status makes the newest revision stable": Fault(
        Rule.APPROVAL,
        "status-lost-in-mid-update",
        with_changed_snapshot(set_field("status.stable_rs", newest_hash), has_lost_its_status),
    ),
    "a lost status forgets the abort": Fault(
        Rule.APPROVAL,
        "status-lost-after-an-abort",
        with_changed_snapshot(
            change_each("replica_sets", without_annotation("rollwise.dev/standing")), has_lost_its_status
        ),
    ),
    "a refusal is given no cause": Fault(
        Rule.NAMED,
        "surplus-replica-sets-cannot-be-deleted",
        with_changed_snapshot(without_causes),
    ),
    "a refusal holds the update": Fault(
        Rule.BLOCKED,
        "surplus-replica-sets-cannot-be-deleted",
        with_changed_snapshot(set_field("spec.paused", True), lambda snapshot: snapshot.refusals),
    ),
    "a refusal holds up an abort": Fault(
        Rule.ABORT,
        "surplus-replica-sets-cannot-be-deleted",
        with_idle_planner(lambda snapshot: snapshot.refusals and snapshot.rollout.status.abort),
    ),
    "a dropped write is tried again at once": Fault(
        Rule.LOOP, "webhook-undoes-a-write-and-changes-another-field", without_back_off
    ),
    "a Rollout's namesake is passed over": Fault(
        Rule.REST, 9, with_idle_planner(lambda snapshot: snapshot.rollout.metadata.namespace != "default")
    ),
}
