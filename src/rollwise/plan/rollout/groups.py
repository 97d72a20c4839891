"""Releases the members of a group together. Each plan reads its peers' status, and writes only its own.

A *release* is all that the members carry under one token.

1. No member begins a step while another lacks the token.
2. A member with `rollwise.dev/after` begins once those that it names are promoted. The others are in lockstep: none
   begins a step until all have ended the one before, and none is promoted until all are ready for that.
3. A member that is aborted or rolled back has *failed*. That aborts every member that is not promoted.
4. Those are retried once no member is failed. They have not failed themselves, so they abort nobody.
5. A member that is retried while another is still failed waits for that one, and is not aborted again.
6. Once no member has anything left to do the release is over, and further updates under its token run alone.

Blue-green's one step is its preview, which lasts for as long as the canaries take theirs.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

from rollwise.api.release import (
    AFTER,
    MemberState,
    ReleaseRecord,
    StepProgress,
    group_of,
    predecessors_of,
    recorded_release,
    step_progress,
    token_of,
)
from rollwise.api.rollout import Rollout
from rollwise.plan.rollout import commands, holds
from rollwise.plan.rollout.holds import INVALID_SPEC, UPDATE_FAILED, Blocked, Hold
from rollwise.plan.rollout.snapshot import Snapshot
from rollwise.plan.rollout.state import RolloutState
from rollwise.plan.rollout.status.conditions import TIMED_OUT
from rollwise.plan.rollout.target import pods_to_proceed
from rollwise.plan.wait import Awaited, Topic, Wait
from rollwise.plan.writes import Event

GROUP_FAILED = "GroupFailed"

_MEMBERS_NAMED = 5
_TROUBLES = {
    INVALID_SPEC: " (its spec is invalid)",
    TIMED_OUT: " (it has timed out)",
    UPDATE_FAILED: " (it is held for a failure)",
}


class MemberStatus(NamedTuple):
    """All that a plan reads of a member's status. Its peers are planned again only if this changes."""

    name: str
    is_in_lockstep: bool
    steps: int | None
    """How many steps it has, or None for blue-green."""
    release: ReleaseRecord | None
    steps_ended: int
    is_aborted: bool
    trouble: str
    """Why it may not be getting on, to follow its name in a message."""

    @classmethod
    def of(cls, rollout: Rollout) -> Self:
        status, canary = rollout.status, rollout.spec.strategy.canary
        troubles = (_TROUBLES.get(condition.reason) for condition in status.conditions)
        return cls(
            name=rollout.metadata.name,
            is_in_lockstep=not predecessors_of(rollout),
            steps=len(canary.steps) if canary else None,
            release=recorded_release(status),
            steps_ended=0 if status.abort else (step_progress(status) or StepProgress()).ended,
            is_aborted=status.abort and status.stable_rs != status.current_pod_hash,
            trouble=next(filter(None, troubles), ""),
        )

    @property
    def state(self) -> MemberState | None:
        """Its recorded state, corrected for an abort or a retry that its controller has yet to take up."""
        recorded = self.release.state if self.release else None
        if recorded in (MemberState.UPDATING, MemberState.RETRIED, MemberState.FAILED):
            return MemberState.FAILED if self.is_aborted else MemberState.UPDATING
        return recorded


class Group(NamedTuple):
    """A Rollout's group, as one plan sees it."""

    name: str
    token: str
    before: ReleaseRecord | None
    """What the Rollout's stored status records, which may be for an earlier token."""
    members: Sequence[MemberStatus]
    """The other members that have taken up the token."""
    missing: Sequence[MemberStatus]
    """Those that have not."""

    @property
    def stored_state(self) -> MemberState | None:
        """Where the Rollout stood in this release before this plan, or None if it is new to it."""
        return self.before.state if self.before and self.before.token == self.token else None

    @property
    def failed(self) -> list[MemberStatus]:
        return self.members_in(MemberState.FAILED, MemberState.ROLLED_BACK)

    @property
    def release_name(self) -> str:
        return f"release {json.dumps(self.token)} of group {self.name}"

    def members_in(self, *states: MemberState) -> list[MemberStatus]:
        return [member for member in self.members if member.state in states]


def read_group(snapshot: Snapshot, state: RolloutState) -> Group | None:
    """Returns the group of a Rollout that is in one, or None if it has no token.

    A spec that is not taken up keeps its former token, or its peers would take its former template for the new one.
    """
    name, before = group_of(state.rollout), recorded_release(state.stored)
    former_token = before.token if before else ""
    token = former_token if state.is_held(Blocked.START) else token_of(snapshot.rollout, snapshot.workload)
    peers = [MemberStatus.of(peer) for peer in snapshot.peers]
    members = [peer for peer in peers if peer.release and peer.release.token == token]
    return Group(name, token, before, members, [peer for peer in peers if peer not in members]) if token else None


def is_over(state: RolloutState, group: Group) -> bool:
    """Tells whether the release was over before this plan (rule 6), so that the Rollout runs alone."""
    before = group.stored_state
    if before is MemberState.OVER:
        return True
    was_at_rest = before is not None and before.is_at_rest
    if (was_at_rest or state.is_recovered) and group.members_in(MemberState.OVER):
        return True
    return was_at_rest and _are_all_at_rest(group)


def _are_all_at_rest(group: Group) -> bool:
    return not group.missing and all(member.state and member.state.is_at_rest for member in group.members)


# Waiting.


def step_holds(state: RolloutState, group: Group, begun: int) -> Iterator[Hold]:
    """Yields the holds that the other members put on the steps to come. `begun` is how many have begun."""
    if group.missing:
        message = f"waiting for {_names(group.missing)} to carry {group.release_name}"
        yield holds.waiting_for_release(message, begun)
    if _awaits_retry(state, group):
        message = f"waiting for a retry of {_names(group.failed)}, which failed in {group.release_name}"
        yield holds.waiting_for_member(message, from_step=0, member=group.failed[0].name)
    if predecessors := predecessors_of(state.rollout):
        yield from _predecessor_holds(group, predecessors) if begun == 0 else ()
    else:
        yield from _lockstep_hold(MemberStatus.of(state.rollout), group, begun)


def _predecessor_holds(group: Group, predecessors: Sequence[str]) -> Iterator[Hold]:
    """Yields the holds on the start of a member with `after`."""
    known = {member.name for member in (*group.members, *group.missing)}
    if unknown := [name for name in predecessors if name not in known]:
        message = f"waiting for {unknown[0]}, which {AFTER} names, but which is no member of group {group.name}"
        yield holds.waiting_for_release(message, from_step=0)
    if awaited := [member for member in _unfinished(group) if member.name in predecessors]:
        message = f"waiting for {_names(awaited)} of group {group.name} to be promoted"
        yield holds.waiting_for_member(message, from_step=0, member=awaited[0].name)


def _lockstep_hold(own: MemberStatus, group: Group, begun: int) -> Iterator[Hold]:
    """Yields the hold that the slowest members in lockstep put on this one."""
    peers = (peer for peer in _unfinished(group) if peer.is_in_lockstep)
    limits = {peer: limit for peer in peers if (limit := _first_step_held_by(peer, own)) is not None}
    if not limits:
        return
    first = min(limits.values())
    slowest = [peer for peer, limit in limits.items() if limit == first]
    if first > _step_count(own):
        goal = "be ready for promotion"
    elif slowest[0].steps is None:
        goal = "end the preview"
    else:
        goal = f"end step {slowest[0].steps if own.steps is None else first}"
    message = f"waiting for {_names(slowest)} of group {group.name} to {goal}"
    yield holds.waiting_for_member(message, from_step=max(first, begun), member=slowest[0].name)


def _first_step_held_by(peer: MemberStatus, own: MemberStatus) -> int | None:
    """Returns the index of the first step that `own` may not begin for `peer`, or None if there is none.

    With 4 steps each, a peer that has ended 2 lets it take the indexes 0 to 2. Index 4 is the rest of the pods, and 5
    the promotion.
    """
    steps, beyond_last = _step_count(own), peer.steps_ended - _step_count(peer)
    if beyond_last >= 0:
        return None if beyond_last else steps + 1
    return steps if peer.steps is None else min(peer.steps_ended + 1, steps)


def _step_count(member: MemberStatus) -> int:
    return 1 if member.steps is None else member.steps


def _unfinished(group: Group) -> list[MemberStatus]:
    """Lists the members that have the token, and whose revision for it is not stable."""
    done = group.members_in(MemberState.UNCHANGED, MemberState.PROMOTED, MemberState.OVER)
    return [member for member in group.members if member not in done]


# Failure and retry.


def abort_for_failure(state: RolloutState, group: Group) -> RolloutState:
    """Aborts the update if another member has failed (rule 3), unless it has an abort of its own."""
    has_own_abort = state.status.abort and (state.stored.abort or state.abort_cause)
    if not group.failed or has_own_abort or _awaits_retry(state, group):
        return state
    return commands.abort(state, _failure(group))


def is_retry_due(state: RolloutState, group: Group) -> bool:
    """Tells whether the update was aborted for another member, which is now back in the release (rule 4).

    One that was deleted is not back. The others then stay aborted, or deleting it would release them without it.
    """
    before, stored = group.before, state.stored
    is_aborted = stored.abort and stored.aborted_at and not stored.promote_full and not commands.begins_update(state)
    if not (is_aborted and before and before.state is MemberState.ABORTED) or state.is_held(Blocked.START):
        return False
    return not group.failed and any(member.name == before.failed_member for member in group.members)


def retry_event(group: Group) -> Event:
    """Returns the Event for a retry by rule 4."""
    return Event("GroupRetried", f"Retrying the update, since no member is failed any more in {group.release_name}")


def _awaits_retry(state: RolloutState, group: Group) -> bool:
    """Tells whether it has been retried, or given a new template, since a failure that still stands (rule 5)."""
    is_retry = state.stored.aborted_at is not None and (not state.stored.abort or not state.status.abort)
    is_waiting = group.stored_state is MemberState.RETRIED and not state.stored.abort
    return bool(group.failed) and (is_retry or is_waiting)


def _failure(group: Group) -> str:
    first = group.failed[0]
    what = "was rolled back" if first.state is MemberState.ROLLED_BACK else "failed"
    return f"{first.name} {what} in {group.release_name}"


# The record.


def release_of(state: RolloutState, group: Group, *, is_fast_rollback: bool) -> ReleaseRecord:
    """Returns where the Rollout stands in the release, once this plan's status is stored."""
    if is_over(state, group):
        return ReleaseRecord(group.token, MemberState.OVER)
    if state.status.abort:
        return _aborted_release(state, group)
    member_state = _state_of(state, group, is_fast_rollback=is_fast_rollback)
    return ReleaseRecord(
        group.token, MemberState.OVER if member_state.is_at_rest and _are_all_at_rest(group) else member_state
    )


def _aborted_release(state: RolloutState, group: Group) -> ReleaseRecord:
    """Tells an abort for another member from one of the Rollout's own."""
    before, failed = group.before, [member.name for member in group.failed]
    if failed and state.abort_cause == _failure(group):
        return ReleaseRecord(group.token, MemberState.ABORTED, failed[0])
    if before and before.state is MemberState.ABORTED and not state.abort_cause:
        return ReleaseRecord(group.token, MemberState.ABORTED, before.failed_member)
    return ReleaseRecord(group.token, MemberState.FAILED)


def _state_of(state: RolloutState, group: Group, *, is_fast_rollback: bool) -> MemberState:
    """Returns the state of a member that is not aborted. The first rule that applies decides."""
    before, has_new_template = group.stored_state, commands.has_new_template(state)
    goes_back = state.stored.stable_rs == state.new.pod_hash or is_fast_rollback
    stays_back = _was_rolled_back(state, group) and not has_new_template
    # A first deploy is stable before it has pods, and the members that come after it need those.
    has_pods = state.status.condition("Healthy") or state.new.available >= pods_to_proceed(state.spec, state.replicas)
    is_unchanged = before in (None, MemberState.UNCHANGED) and state.stored.stable_rs == state.new.pod_hash
    rules = (
        (stays_back or (before and has_new_template and goes_back), MemberState.ROLLED_BACK),
        (state.is_promoted and has_pods, MemberState.UNCHANGED if is_unchanged else MemberState.PROMOTED),
        (state.is_updating and _awaits_retry(state, group), MemberState.RETRIED),
    )
    return next((member_state for applies, member_state in rules if applies), MemberState.UPDATING)


def _was_rolled_back(state: RolloutState, group: Group) -> bool:
    """Tells whether the member was rolled back. If its status was lost, those that it aborted still name it."""
    if not state.is_recovered:
        return group.stored_state is MemberState.ROLLED_BACK
    named = {member.release.failed_member for member in group.members if member.release}
    return state.is_promoted and state.rollout.metadata.name in named


def failure_events(group: Group, release: ReleaseRecord, own_name: str) -> list[Event]:
    """Returns the Warning for a member that has just failed, or has just been aborted for one, if it has peers."""
    is_news = release.state is not (group.before.state if group.before else None) and (group.members or group.missing)
    causes = {
        MemberState.FAILED: f"{own_name} failed in {group.release_name}",
        MemberState.ROLLED_BACK: f"{own_name} was rolled back in {group.release_name}",
        MemberState.ABORTED: _failure(group) if group.failed else "",
    }
    if not (is_news and (cause := causes.get(release.state))):
        return []
    return [Event(GROUP_FAILED, "; ".join([cause, *(wait.message for wait in _partial_wait(group))]), warning=True)]


def abort_waits(group: Group, release: ReleaseRecord) -> list[Wait]:
    """Lists what an aborted member waits for in its group, and says if the release is partial."""
    if release.state is not MemberState.ABORTED:
        return list(_partial_wait(group)) if release.state is MemberState.FAILED else []
    name = group.failed[0].name if group.failed else release.failed_member
    if all(member.name != name for member in (*group.members, *group.missing)):
        return [Wait(Awaited.PERSON, f"{name} has left the group since", topic=Topic.GROUP), *_partial_wait(group)]
    message = f"it is retried once {name} is retried or has a new template"
    return [Wait(Awaited.GROUP, message, topic=Topic.GROUP, subject=name), *_partial_wait(group)]


def _partial_wait(group: Group) -> Iterator[Wait]:
    if promoted := group.members_in(MemberState.PROMOTED):
        message = f"the release is partial: {_names(promoted)} had been promoted, and will stay so"
        yield Wait(Awaited.PERSON, message, topic=Topic.GROUP)


def _names(members: Iterable[MemberStatus]) -> str:
    names = [member.name + member.trouble for member in members]
    more = len(names) - _MEMBERS_NAMED
    return ", ".join(names[:_MEMBERS_NAMED]) + (f" and {more} more" if more > 0 else "")
