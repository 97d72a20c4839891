"""Records on the new revision how far its update has got, so that this outlives the status and the Rollout.

    From      To        When
    (none)    updating  the update begins. A first deploy is promoted at once
    updating  promoted  the revision becomes stable
    updating  rejected  the update is aborted
    rejected  updating  it is retried, which is a new *attempt*. So are new steps

An attempt is identified by the time at which it began. Runs and pod restarts count only for their own attempt.

The standing is written ahead of the status that says the same. `recovery` reads it when the status is lost.

A plain canary saves the write for its promotion. Its last scale-up sets `has_all_pods`, which is cleared if the update
stops short of those pods. If it is promoted instead, the outcome stays *updating* until the next update scales it down.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta

from msgspec import structs

from rollwise.api.rollout import CanaryStrategy
from rollwise.plan.rollout import commands
from rollwise.plan.rollout.draft import RolloutDraft
from rollwise.plan.rollout.state import RolloutState
from rollwise.plan.rollout.workloads.marks import STANDING, Marks, Standing, UpdateOutcome
from rollwise.plan.rollout.workloads.revision import Revision, runs_alone
from rollwise.plan.writes import AnnotationChanges

_ASPECT = "the standing"


def changed(state: RolloutState, *, workload_scaled_down: bool) -> Standing | None:
    """Returns the standing that goes with the status that is about to be stored, unless the new revision has it."""
    new, status = state.new, state.status
    # A takeover of a Rollout at rest writes nothing. Its one running revision is plainly the stable one.
    is_at_rest = state.is_promoted and state.stored.current_pod_hash == new.pod_hash
    if is_at_rest and new.marks.last_standing is None and not workload_scaled_down:
        return None
    standing = of_this_attempt(state)
    if standing.has_all_pods and not (_keeps_promotion_implied(state) or _waits_only_for_pods(state, new.desired)):
        standing = structs.replace(standing, has_all_pods=False)
    if state.is_promoted or state.stable is None:
        standing = standing if standing.has_all_pods else structs.replace(standing, outcome=UpdateOutcome.PROMOTED)
    elif status.abort:
        standing = structs.replace(standing, outcome=UpdateOutcome.REJECTED)
    elif _must_name_its_pause(state, standing):
        standing = structs.replace(standing, paused_at_step=status.current_step_index)
    if workload_scaled_down:
        standing = structs.replace(standing, workload_scaled_down=True)
    return standing if standing != new.marks.last_standing else None


def with_all_pods(state: RolloutState, size: int) -> Standing | None:
    """Returns the standing for a scale-up of the new revision to `size`, if that is the last step of a plain canary."""
    recorded = state.new.standing
    if recorded and recorded.outcome is UpdateOutcome.UPDATING and _waits_only_for_pods(state, size):
        return structs.replace(recorded, has_all_pods=True) if recorded == of_this_attempt(state) else None
    return None


def settled(state: RolloutState, revision: Revision) -> Standing | None:
    """Returns the standing in place of one that has `has_all_pods`, now that a later update has begun."""
    recorded = revision.marks.last_standing
    if not (recorded and recorded.has_all_pods):
        return None
    outcome = UpdateOutcome.PROMOTED if revision.pod_hash == state.stored.stable_rs else recorded.outcome
    return structs.replace(recorded, outcome=outcome, has_all_pods=False)


def promoted_at(state: RolloutState, stable: Revision) -> datetime | None:
    """Returns when the stable revision was promoted, as far as the status or a later update's standing tells."""
    if state.stored.current_pod_hash == stable.pod_hash:
        return state.stored.promoted_at
    return promoted_at_by_successors(stable.pod_hash, (other.marks for other in state.revisions.values()))


def promoted_at_by_successors(pod_hash: str, marks: Iterable[Marks]) -> datetime | None:
    """Returns the latest time at which that revision was promoted, by the standings of the updates from it."""
    standings = filter(None, (each.last_standing for each in marks))
    return max(
        filter(None, (each.replaced_promoted_at for each in standings if each.replaces == pod_hash)), default=None
    )


def store(draft: RolloutDraft, new: Revision, standing: Standing, more: AnnotationChanges) -> bool:
    """Writes the standing, along with `more` marks, and tells whether that is planned."""
    draft.mark(new, _ASPECT, {STANDING: str(standing), **more})
    return draft.refusal_of(draft.driver.mark_key(new, _ASPECT)) is None


def of_this_attempt(state: RolloutState) -> Standing:
    """Returns the recorded standing, or a fresh one for a new revision, new steps or a retry."""
    new, stored = state.new, state.stored
    recorded, step_hash = new.standing, state.status.current_step_hash
    if recorded and not (state.is_updating and (recorded.step_hash != step_hash or _is_retried(state, recorded))):
        return recorded
    # An update that another controller or an earlier release began goes on as the attempt that its runs name.
    goes_on = not recorded and stored.current_pod_hash == new.pod_hash and not stored.aborted_at
    began = stored.duration.rollout_started_at if stored.duration and goes_on else None
    return Standing(
        revision=new.number,
        outcome=UpdateOutcome.UPDATING,
        attempt=began or _time_after(state.timestamp, (recorded.attempt if recorded else None, stored.aborted_at)),
        step_hash=step_hash,
        replaces=state.status.stable_rs if state.is_updating else "",
        replaced_promoted_at=stored.promoted_at if stored.current_pod_hash != new.pod_hash else None,
        was_stable=was_stable(new, state.revisions.values()),
        workload_scaled_down=recorded is not None and recorded.workload_scaled_down,
    )


def recorded_attempt(new: Revision, revisions: Iterable[Revision]) -> datetime | None:
    """Returns when the present attempt began, if that is on record.

    A revision that is used again but could not be given its new number still has the attempt of its last use.
    """
    is_latest = all(revision.number <= new.number for revision in revisions)
    return new.standing.attempt if new.standing and is_latest else None


def was_stable(revision: Revision, revisions: Iterable[Revision]) -> bool:
    """Tells whether the revision is known to have been stable, with no update to it rejected since."""
    standing = revision.marks.last_standing
    if standing is None or (standing.has_all_pods and not standing.was_stable):
        standings = (other.marks.last_standing for other in revisions)
        return any(other and other.replaces == revision.pod_hash for other in standings)
    if standing.outcome is UpdateOutcome.REJECTED and standing.revision != revision.number:
        return False
    return standing.was_stable or standing.outcome is UpdateOutcome.PROMOTED


def is_attempt_refused(draft: RolloutDraft, state: RolloutState) -> bool:
    """Tells whether a retry cannot be told from the aborted attempt, because recording it is being refused."""
    stored, standing = state.stored, state.new.standing
    is_retry = stored.aborted_at is not None and not stored.abort and not stored.promote_full
    is_due = is_retry and standing is not None and _is_retried(state, standing)
    return is_due and draft.refusal_of(draft.driver.mark_key(state.new, _ASPECT)) is not None


def paused_at_step(draft: RolloutDraft, new: Revision) -> int | None:
    """Returns the step of the update's latest pause, if that is known."""
    return new.standing.paused_at_step if new.standing and not is_outdated(draft, new) else None


def is_outdated(draft: RolloutDraft, revision: Revision) -> bool:
    """Tells whether the latest change of the revision's standing has been refused."""
    return draft.last_refusal_of(draft.driver.mark_key(revision, _ASPECT)) is not None


def _waits_only_for_pods(state: RolloutState, size: int) -> bool:
    """Tells whether the new revision, at `size`, has passed all its steps and serves alone, with nothing to stop it.

    A router, a background analysis or a group still has a say in the promotion, and `rollbackWindow` relies on a
    record of it.
    """
    new, canary, status = state.new, state.spec.strategy.canary, state.status
    if canary is None or canary.traffic_routing or canary.analysis or state.progress or state.spec.rollback_window:
        return False
    has_passed = state.is_updating and (status.current_step_index or 0) >= len(canary.steps)
    is_alone = runs_alone(new, state.revisions.values())
    progressing = status.condition("Progressing")
    is_stopped = status.abort or state.holds or (progressing and progressing.status == "False")
    is_serving = size >= state.replicas and new.available > 0 and not new.is_promoted_by_workload
    return has_passed and is_alone and is_serving and not is_stopped


def _keeps_promotion_implied(state: RolloutState) -> bool:
    """Tells whether the revision is promoted, and the status still has the time of that."""
    return state.is_promoted and not state.is_recovered


def _is_retried(state: RolloutState, standing: Standing) -> bool:
    """Tells whether the recorded attempt was aborted, and the update goes on all the same."""
    aborted_at = state.stored.aborted_at
    began_before_abort = aborted_at is not None and standing.attempt <= aborted_at
    return (standing.outcome is UpdateOutcome.REJECTED or began_before_abort) and not state.status.abort


def _time_after(now: datetime, earlier: Iterable[datetime | None]) -> datetime:
    """Returns the present second, or the first after all of `earlier` if that is later.

    Two attempts may begin within one second, and leaders' clocks differ.
    """
    return max([now, *(time + timedelta(seconds=1) for time in earlier if time)])


def _must_name_its_pause(state: RolloutState, standing: Standing) -> bool:
    """Tells whether the standing is to record the step at which the update is paused.

    It is not while the stored status has the end of an earlier pause, which would pass for a promote of this one.
    """
    if not state.status.pause_conditions or commands.is_promote_given(state.stored):
        return False
    canary, index = state.spec.strategy.canary, state.status.current_step_index
    return standing.paused_at_step is not None or _has_pause_after(canary, index)


def _has_pause_after(canary: CanaryStrategy | None, index: int | None) -> bool:
    """Tells whether a later step is a pause. Only then could a promote for this pause be taken for another's."""
    return canary is not None and any(step.pause for step in canary.steps[(index or 0) + 1 :])
