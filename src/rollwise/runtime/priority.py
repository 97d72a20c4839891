"""Recognises a user's command and an abort among the changes to a Rollout, so that they can be queued first."""

from collections.abc import Callable
from typing import Any

from rollwise.api import kinds
from rollwise.api.command_record import record_in_status
from rollwise.api.kinds import Kind
from rollwise.api.release import frozen_condition
from rollwise.api.rollout import Rollout
from rollwise.kube.resources import Key
from rollwise.plan.analysis.phases import ERROR, FAILED
from rollwise.plan.rollout.gates.gate import GateKind, named_runs


def is_command(old: Rollout, new: Rollout) -> bool:
    """Returns whether the change is a promote, abort, retry or pause by a user.

    The controller's own decisions touch the same fields, but they also change the conditions or the message.
    """
    before, after = old.status, new.status
    has_record = record_in_status(after) is not None
    is_by_user = before.conditions == after.conditions and (before.message == after.message or has_record)
    return is_by_user and commands_of(old) != commands_of(new)


def has_pending_command(rollout: Rollout) -> bool:
    """Returns whether the Rollout has a command that no controller has acted on yet.

    Another tool's promote that only skips a step leaves no trace to go by.
    """
    status = rollout.status
    is_resumed = status.controller_pause and not status.pause_conditions
    is_abort_pending = status.abort != (status.aborted_at is not None)
    has_record = record_in_status(status) is not None
    return has_record or is_resumed or status.promote_full or is_abort_pending or _has_pending_pause(rollout)


def is_aborting(rollout: Rollout, cached: Callable[[Kind, Key], Any]) -> bool:
    """Returns whether the Rollout is aborted and its traffic is not yet back, or a run of its update has just failed.

    That goes ahead of other commands: a pipeline may promote hundreds at once, and an abort must not wait for that.
    """
    status = rollout.status
    if status.abort:
        return status.aborted_at is None or not _is_traffic_back(rollout)
    if status.stable_rs == status.current_pod_hash:
        return False
    runs = (cached(kind_of(gate), (rollout.metadata.namespace, name)) for gate, name in named_runs(status).items())
    return any(run and run.status.phase in (FAILED, ERROR) for run in runs)


def kind_of(gate: GateKind) -> Kind:
    """Returns the kind of object that a gate runs."""
    return kinds.EXPERIMENT if gate is GateKind.EXPERIMENT else kinds.ANALYSIS_RUN


def _is_traffic_back(rollout: Rollout) -> bool:
    """Returns whether the status shows all traffic on the stable revision."""
    status, weights = rollout.status, rollout.status.canary.weights
    if rollout.spec.strategy.blue_green:
        return status.blue_green.active_selector in ("", status.stable_rs)
    if weights:
        return not (weights.canary.weight or weights.additional) and weights.verified is not False
    return not status.updated_replicas  # Without a router, the pods are the traffic.


def _has_pending_pause(rollout: Rollout) -> bool:
    """Returns whether the Rollout has been paused or resumed since its Paused condition was written."""
    status = rollout.status
    if not status.observed_generation or status.abort:  # The condition is not kept then.
        return False
    condition = status.condition("Paused")
    is_reported_paused = condition is not None and condition.status == "True"
    return is_reported_paused != bool(rollout.spec.paused or status.pause_conditions or frozen_condition(status))


def commands_of(rollout: Rollout) -> object:
    """Returns the fields that users' commands set, as one value to compare."""
    status = rollout.status
    return rollout.spec.paused, status.abort, status.promote_full, status.pause_conditions, status.current_step_index
