"""Plans one Rollout: from a snapshot and the time to ordered writes.

Every plan takes the same path, whatever set it off and whatever holds the update:

    read     complete and validate the Rollout                            `inputs`
    start    claim its objects, and give the template a revision          `workloads/`
    decide   take in users' commands, runs' verdicts and the holds        `commands`, `gates/`, `holds`
    target   say where pods and traffic should be, at the stored step     `strategies/`
    move     go as far toward that as is safe now                         `move`, `traffic/`
    advance  end steps, begin pauses and promote                          `strategies/`
    report   store the status, and say what the Rollout waits for         `status/`

Two rules hold throughout:

1. Pods and traffic move only for decisions that are already stored. What `advance` decides goes into the status, which
   is the last required write, and the next plan acts on it. So the process may die after any write.
2. A plan that takes traffic from pods ends with that write, so that the next plan can time their drain from it.
"""

from collections.abc import Collection, Mapping
from datetime import datetime

from msgspec import structs

from rollwise.api import names
from rollwise.api.hashing import same_steps
from rollwise.api.release import group_of
from rollwise.api.rollout import Rollout
from rollwise.plan.rollout import (
    commands,
    holds,
    promotion,
    restart_limit,
    standing,
    step_holds,
    tracked_config,
)
from rollwise.plan.rollout.draft import RolloutDraft
from rollwise.plan.rollout.gates import lifecycle, preflight
from rollwise.plan.rollout.holds import Blocked, Hold
from rollwise.plan.rollout.inputs import Inputs, initial_state, read_inputs
from rollwise.plan.rollout.move import move
from rollwise.plan.rollout.snapshot import LIST_PODS, Plan, Snapshot
from rollwise.plan.rollout.state import RolloutState
from rollwise.plan.rollout.status.report import report, report_unstarted, store_status
from rollwise.plan.rollout.strategies.strategy import Strategy, strategy_of
from rollwise.plan.rollout.target import Target, held_target
from rollwise.plan.rollout.traffic import drain, model
from rollwise.plan.rollout.workloads import workload_ref
from rollwise.plan.rollout.workloads.driver import TemplateMatch, WorkloadDriver
from rollwise.plan.rollout.workloads.owner import usable_selector
from rollwise.plan.rollout.workloads.revision import Revision
from rollwise.plan.validation import Stops, Validation
from rollwise.plan.wait import Topic
from rollwise.plan.writes import UPDATE_STATUS, Event


def plan_rollout(snapshot: Snapshot, now: datetime) -> Plan:
    """Returns the writes that take the Rollout as far as it can go now, and what it then waits for."""
    if snapshot.rollout.metadata.deletion_timestamp:
        return Plan()
    inputs = read_inputs(snapshot, now)
    draft = RolloutDraft(snapshot, inputs.driver)
    plan = _claim(draft, inputs) or _ask_for_pods(draft, inputs.rollout, now) or _start_and_update(draft, inputs, now)
    return _with_warnings(plan, inputs.validation, inputs.driver.warnings())


# Before the update.


def _claim(draft: RolloutDraft, inputs: Inputs) -> Plan | None:
    """Returns a plan that only claims or releases the Rollout's objects, if that is due."""
    if not inputs.validation.error(Stops.EVERYTHING):
        draft.driver.claim(draft, inputs.rollout)
    return Plan(draft.writes) if draft.writes else None


def _ask_for_pods(draft: RolloutDraft, rollout: Rollout, now: datetime) -> Plan | None:
    """Returns a plan that only asks for the pods to be listed, if they are needed and that is not being refused."""
    snapshot = draft.snapshot
    if snapshot.pods is not None or not _needs_pods(rollout, draft.driver, now, snapshot.default_max_restarts):
        return None
    selector = usable_selector(rollout)
    return Plan(wants_pods=str(selector)) if selector and not draft.report_refusal(LIST_PODS) else None


def _needs_pods(rollout: Rollout, driver: WorkloadDriver, now: datetime, default_max_restarts: int | None) -> bool:
    """Tells whether the plan depends on single pods. They are not watched, to save memory, but listed when needed."""
    revisions = driver.revisions().values()
    return (
        driver.needs_pods(rollout)
        or commands.is_restart_due(rollout.spec, rollout.status, now)
        or restart_limit.needs_pods(rollout, revisions, default_max_restarts)
        or _stable_may_lack_room(rollout, revisions)
    )


def _stable_may_lack_room(rollout: Rollout, revisions: Collection[Revision]) -> bool:
    """Tells whether stable is short of pods while another revision, which may have to give traffic back, takes room."""
    canary, status = rollout.spec.strategy.canary, rollout.status
    is_traffic_elsewhere = status.abort or status.blue_green.active_selector not in ("", status.stable_rs)
    if not (canary.traffic_routing if canary else is_traffic_elsewhere):
        return False
    running = [revision for revision in revisions if revision.desired]
    short_of_pods = (revision.pod_hash for revision in running if revision.reported_available < revision.desired)
    return status.stable_rs in short_of_pods and len(running) > 1


def _start_and_update(draft: RolloutDraft, inputs: Inputs, now: datetime) -> Plan:
    """Settles which revision is the new one, and plans the update to it."""
    driver, rollout, validation = draft.driver, inputs.rollout, inputs.validation
    driver.repair(draft, rollout)
    match = None
    if not validation.error(Stops.EVERYTHING):
        match = driver.find_template(draft, rollout, is_readable=validation.is_template_readable)
    hold = _hold_on_start(draft, inputs, match)
    status = tracked_config.with_outcome(rollout.status, match.config if match else None, now)
    if hold and hold.wait and not rollout.status.current_pod_hash:
        return report_unstarted(draft, structs.replace(rollout, status=status), hold.wait, now)
    if hold or match is None:
        new_name = driver.name_of(rollout, rollout.status.current_pod_hash)
    elif match.is_name_taken:
        return _count_collision(draft)
    else:
        new_name = _start_revision(draft, rollout, match, now)
    state = _with_holds(draft, structs.replace(initial_state(draft, inputs, new_name, hold, now), status=status))
    return _retry_with_group(draft, state) or _plan_update(draft, state)


def _start_revision(draft: RolloutDraft, rollout: Rollout, match: TemplateMatch, now: datetime) -> str:
    """Gives the template a revision with the highest number, and returns its name.

    The Rollout is annotated first. That write is conditional on its version, so a stale snapshot creates nothing.
    """
    found = match.revision
    others = (revision for name, revision in draft.driver.revisions().items() if not (found and name == found.name))
    number = max(1 + max((other.number for other in others), default=0), found.number if found else 0)
    is_renumbered = rollout.metadata.annotations.get(names.REVISION) != str(number)
    events = [Event("RolloutUpdated", f"Rollout updated to revision {number}")] if is_renumbered else []
    generation = workload_ref.generation_annotation(draft.snapshot.workload)
    draft.annotate_rollout({**generation, names.REVISION: str(number)}, *events)
    annotations = draft.rollout_metadata.annotations
    return draft.driver.start_revision(draft, rollout, match, number=number, annotations=annotations, now=now)


def _count_collision(draft: RolloutDraft) -> Plan:
    """Returns a plan that raises `collisionCount`. That goes into the pod hash, so the next plan has another name."""
    stored = draft.snapshot.rollout.status
    store_status(draft, structs.replace(stored, collision_count=(stored.collision_count or 0) + 1))
    return Plan(draft.writes, tuple(draft.failures))


# Holds and decisions. `holds.py` lists the holds, and says how to add one.


def _hold_on_start(draft: RolloutDraft, inputs: Inputs, match: TemplateMatch | None) -> Hold | None:
    """Returns the hold that keeps the spec's template and steps from being taken up, if there is one."""
    rollout, validation = inputs.rollout, inputs.validation
    if match is None:
        return holds.invalid_spec(validation.error(Stops.EVERYTHING) or validation.error(Stops.NEW_REVISION))
    if match.wait:
        return holds.template_unknown(match.wait)
    # Checks that Argo Rollouts lacks stop only an update, so that they degrade no Rollout that is at rest.
    attempted = Stops.UPDATE if rollout.status.stable_rs else Stops.NEW_REVISION
    update_error = validation.error(attempted) if match.pod_hash != rollout.status.stable_rs else ""
    if error := update_error or match.error:
        return holds.invalid_spec(error)
    if match.config and match.config.wait:
        return holds.config_pending(match.config.wait)
    is_refused = rollout.status.current_pod_hash and draft.refusal_of(UPDATE_STATUS)
    if is_refused and (inputs.is_recovered or _begins_attempt(rollout, match.pod_hash)):
        return holds.STATUS_REFUSED
    return None


def _begins_attempt(rollout: Rollout, pod_hash: str) -> bool:
    """Tells whether a new template, new steps or a retry has yet to be taken up by the status."""
    stored, canary = rollout.status, rollout.spec.strategy.canary
    has_new_steps = canary is not None and not same_steps(stored.current_step_hash, canary.steps)
    is_retry = stored.aborted_at is not None and not stored.abort
    return pod_hash != stored.current_pod_hash or has_new_steps or is_retry


def _with_holds(draft: RolloutDraft, state: RolloutState) -> RolloutState:
    """Adds the holds that come from refused writes to the new revision. The commands must know of these."""
    if state.new.is_missing:
        return state.with_hold(holds.NEW_MISSING)
    return state.with_hold(holds.ATTEMPT_REFUSED) if standing.is_attempt_refused(draft, state) else state


def _decide(draft: RolloutDraft, state: RolloutState, strategy: Strategy) -> RolloutState:
    """Takes in what users have asked for, and then whatever holds or aborts the update. Nothing moves yet."""
    state = commands.take_commands(state, standing.paused_at_step(draft, state.new))
    if draft.last_refusal_of(UPDATE_STATUS):
        state = commands.with_unstored_abort(state)
    state = promotion.follow_workload(state, draft.driver.stable_hash(state))
    if state.is_updating and state.stable and state.stable.is_missing and not state.status.promote_full:
        state = state.with_hold(holds.stable_missing(state.stable.kind, state.status.stable_rs))
    if not state.is_held(Blocked.START):
        state = strategy.normalize_status(step_holds.with_progress(draft.snapshot, state, strategy))
        state = preflight.check(draft, step_holds.impose(draft.snapshot, state, strategy))
        return _check_for_failure(draft, state, strategy)
    # The spec may no longer say which gates there are, so only an abort is taken from them.
    checked = _check_for_failure(draft, state, strategy) if state.is_updating else state
    return checked if checked.status.abort else state


def _check_for_failure(draft: RolloutDraft, state: RolloutState, strategy: Strategy) -> RolloutState:
    """Aborts or pauses the update if its runs' verdicts, its pods' restarts or its group call for that."""
    if holds.ATTEMPT_REFUSED in state.holds and not state.status.abort:
        return state  # The failures are those of the attempt before the retry.
    state = restart_limit.enforce(draft, lifecycle.take_verdicts(state, strategy.gates(state)))
    return step_holds.without_holds_if_aborted(step_holds.abort_with_group(draft.snapshot, state, strategy))


def _retry_with_group(draft: RolloutDraft, state: RolloutState) -> Plan | None:
    """Returns a plan that retries as a user would, if the update was aborted for a member's failure that is over."""
    if not group_of(state.rollout):
        return None
    from rollwise.plan.rollout import groups

    group = groups.read_group(draft.snapshot, state)
    if not group or not groups.is_retry_due(state, group) or draft.refusal_of(UPDATE_STATUS):
        return None
    store_status(draft, structs.replace(state.stored, abort=False), groups.retry_event(group))
    return Plan(draft.writes)


# The update.


def _plan_update(draft: RolloutDraft, state: RolloutState) -> Plan:
    """Decides, moves, advances and reports."""
    strategy = strategy_of(state.spec, draft.driver)
    state = _decide(draft, state, strategy)

    depends_on_freezes = step_holds.takes_steps(state, strategy)
    sizes_before, must_store_first = _sizes(state.revisions), _must_store_first(draft, state)
    if must_store_first:
        state = move(draft, state, _target_until_stored(state, strategy))
    elif state.is_held(Blocked.START):
        state = _move_while_held(draft, state, strategy)
    else:
        state = step_holds.with_step_begun(_move_and_maintain(draft, state, strategy), strategy)
    if draft.lowers_weight:
        return Plan(draft.writes, depends_on_freezes=depends_on_freezes)

    if not drain.relies_on_status(state):
        state = strategy.record_traffic(state)
    if not must_store_first and not state.is_held(Blocked.START):
        state = strategy.advance(state)
    plan = report(draft, state, strategy, resized=_sizes(state.revisions) != sizes_before)
    return structs.replace(plan, depends_on_freezes=True) if depends_on_freezes else plan


def _must_store_first(draft: RolloutDraft, state: RolloutState) -> bool:
    """Tells whether the plan changes course: by a new update, a retry, an abort of its own or a rebuilt status.

    While the status is being refused nothing can be stored first. Then the abort goes ahead all the same, and
    `STATUS_REFUSED` holds the others.
    """
    if draft.refusal_of(UPDATE_STATUS):
        return False
    is_retry = commands.is_retry(state.stored, state.status) and holds.ATTEMPT_REFUSED not in state.holds
    is_update = state.stored.current_pod_hash and commands.begins_update(state)
    return bool(is_update or is_retry or state.abort_cause or state.is_recovered)


def _target_until_stored(state: RolloutState, strategy: Strategy) -> Target:
    """Returns a target with only the Services that have no traffic and are pointed ahead of their pods."""
    if state.status.abort or state.is_held(Blocked.START):
        return Target({})
    traffic, selectors = model.traffic_of(state), strategy.target(state).selectors
    return Target({}, tuple(idle for idle in selectors if not idle.needs and not traffic.through(idle.selector)))


def _move_while_held(draft: RolloutDraft, state: RolloutState, strategy: Strategy) -> RolloutState:
    """Carries out only what no hold blocks: scaling, and an abort."""
    if not state.status.abort:
        return move(draft, state, held_target(state))
    state = move(draft, state, strategy.target(state))
    lifecycle.clean_up(draft, state, gates=())
    return state


def _move_and_maintain(draft: RolloutDraft, state: RolloutState, strategy: Strategy) -> RolloutState:
    """Starts the runs that are due, moves pods and traffic toward the target, and then cleans up."""
    draft.driver.prepare_pods(draft, state)
    state = lifecycle.start_runs(draft, draft.apply_to(state), strategy.gates(state))
    state = move(draft, state, strategy.target(state))
    if draft.lowers_weight:
        return state
    lifecycle.clean_up(draft, state, strategy.gates(state))
    return draft.driver.maintain(draft, state)


def _sizes(revisions: Mapping[str, Revision]) -> list[int]:
    return [revision.desired for revision in revisions.values()]


def _with_warnings(plan: Plan, validation: Validation, of_driver: list[str]) -> Plan:
    """Adds the problems that the validator and the driver have found, and that do not stop the Rollout now."""
    if not validation.problems and not of_driver:
        return plan
    is_invalid = any(wait.topic is Topic.INVALID_SPEC for wait in plan.waits)
    upcoming = () if is_invalid else (validation.next_update_error,)
    return structs.replace(plan, warnings=tuple(filter(None, (*upcoming, *validation.warnings, *of_driver))))
