"""The blue-green strategy: all traffic moves at once, by a switch of the active Service.

    Stage      What is so                                        It ends when
    preview    The preview Service selects the new revision,     its pods are available, and
               which has `previewReplicaCount` pods              `prePromotionAnalysis` has passed
    paused     The pause condition is BlueGreenPause             a user promotes, or `autoPromotionSeconds` pass
    approved   The new revision is scaled to `replicas`          all its pods are available
    switched   The active Service selects it                     `postPromotionAnalysis` has passed
    promoted   It is stable. The former stable one stays up      `scaleDownDelaySeconds` have passed

1. With automatic promotion and no `autoPromotionSeconds`, there is no pause.
2. An approval is stored as `scaleUpPreviewCheckPoint`, with or without a preview size, so that it outlives a wait for
   pods. A new template or an abort takes it away.
3. An abort, at any stage before the last, puts the active Service back on stable.
4. A full promotion, a rollback within `rollbackWindow`, and a return to a former stable revision that is still up
   are approved at once, and run no analysis.
"""

from datetime import datetime

from msgspec import Struct

from rollwise.api.rollout import BlueGreenStrategy
from rollwise.api.status import CanaryStatus
from rollwise.plan.rollout import commands, promotion, standing
from rollwise.plan.rollout.gates.gate import Gate, GateKind, is_passed, wait_at
from rollwise.plan.rollout.holds import Blocked
from rollwise.plan.rollout.state import RolloutState
from rollwise.plan.rollout.strategies import scale_down_delay
from rollwise.plan.rollout.strategies.scale_down_delay import ScaleDown
from rollwise.plan.rollout.target import SelectorTarget, Target
from rollwise.plan.rollout.traffic import drain, model, room, verification
from rollwise.plan.rollout.workloads.revision import Revision
from rollwise.plan.wait import Wait
from rollwise.routers.checks import Check

_PAUSE = "BlueGreenPause"

# To a freeze or a group, the preview is the one step. These are the indexes of what follows it.
_SWITCH, _PROMOTION = 1, 2


class BlueGreen(Struct, frozen=True):
    """The `Strategy` for `spec.strategy.blueGreen`. That protocol says what each public method is for."""

    spec: BlueGreenStrategy

    @property
    def step_count(self) -> int:
        return _SWITCH

    def step_index(self, state: RolloutState) -> int:
        return _SWITCH if self.active_revision(state) is state.new else 0

    def has_step_begun(self, state: RolloutState) -> bool:
        return state.new.desired > 0

    def normalize_status(self, state: RolloutState) -> RolloutState:
        state = state.with_status(current_step_hash="", current_step_index=None, canary=CanaryStatus())
        if promotion.pause_condition(state.status, promotion.STEP_PAUSE):  # It was a canary until now.
            state = promotion.without_pause(state, promotion.STEP_PAUSE)
        # Decided once, as the template changes: a deadline that a later abort sets must not pass for an approval.
        deadline = state.new.marks.scale_down_at
        is_still_up = deadline is not None and deadline > state.now
        if commands.has_new_template(state) and state.is_updating and is_still_up and _was_on_standby(state):
            return state.with_blue_green_status(scale_up_preview_check_point=True)
        return commands.clear_pauses(state) if _skip_reason(state) else state

    def gates(self, state: RolloutState) -> list[Gate]:
        return [gate for gate in (self._pre_promotion_gate(state), self._post_promotion_gate(state)) if gate]

    def target(self, state: RolloutState) -> Target:
        sizes = {state.new_name: self._new_size(state)}
        # During a return to a standby revision its deadline stays, as the record of why no analysis is due.
        deadlines: dict[str, datetime | None] = {} if _returns_to_standby(state) else {state.new_name: None}
        if state.stable:
            sizes[state.stable.name], deadlines[state.stable.name] = state.replicas, None
        for name, scale_down in self._scale_downs(state).items():
            sizes[name], deadlines[name] = scale_down.size, scale_down.deadline
        if active := self.active_revision(state):
            sizes[active.name] = state.replicas
            if active is not state.new:
                deadlines[active.name] = None
        return room.make_room(state, Target(sizes, self._selectors(state), scale_down_at=deadlines))

    def record_traffic(self, state: RolloutState) -> RolloutState:
        # The last known hash stays while the Service has none, or cannot be read: that revision may still have traffic.
        remembers = state.is_updating or not state.sees_all_entry_points
        remembered = state.stored.blue_green.active_selector if remembers else ""
        return state.with_blue_green_status(
            active_selector=state.selected_hash(self.spec.active_service) or remembered,
            preview_selector=state.selected_hash(self.spec.preview_service),
        )

    def advance(self, state: RolloutState) -> RolloutState:
        if state.is_promoted or state.status.abort or state.is_held(Blocked.PROMOTION):
            return state
        if state.stable is None:
            return promotion.promote(state, promotion.INITIAL_DEPLOY)
        if self.active_revision(state) is state.new:
            return self._promote_if_confirmed(state)
        if self._is_approved(state):
            state = state.with_steps_ended(_SWITCH) if self._has_preview_pods(state) else state
            return promotion.resume(state) if state.status.controller_pause else state
        return self._seek_approval(state)

    def active_revision(self, state: RolloutState) -> Revision | None:
        return state.selected_by(self.spec.active_service)

    def is_healthy(self, state: RolloutState) -> bool:
        return all(state.selected_by(name) is state.new for name in state.spec.service_names)

    def is_available(self, state: RolloutState) -> bool:
        active = self.active_revision(state)
        return active is not None and active.available >= state.replicas

    def waits(self, state: RolloutState) -> list[Wait]:
        wait = self._stage_wait(state)
        delays = scale_down_delay.waits(state.revisions.values(), state.now)
        return ([wait] if wait else []) + delays + drain.waits(state)

    def is_fast_rollback(self, state: RolloutState) -> bool:
        return promotion.is_within_rollback_window(state) or _returns_to_standby(state)

    def checks(self, state: RolloutState) -> list[Check]:
        return verification.targets_checks(state, self.spec.active_service) if self._has_switched(state) else []

    # Approval and promotion.

    @property
    def _pause_seconds(self) -> int | None:
        """The length of the pause before the switch, or None where only a person ends it."""
        return max(0, self.spec.auto_promotion_seconds) if self.spec.auto_promotion_enabled else None

    def _is_approved(self, state: RolloutState) -> bool:
        """Tells whether the new revision may have all its pods, and then the traffic."""
        if state.status.abort:
            return False
        if not state.is_updating or self.active_revision(state) is state.new or _skip_reason(state):
            return True
        analysis = self.spec.pre_promotion_analysis
        has_preview = self.spec.preview_replica_count is not None or bool(analysis and analysis.templates)
        return state.status.blue_green.scale_up_preview_check_point or (self._pause_seconds == 0 and not has_preview)

    def _seek_approval(self, state: RolloutState) -> RolloutState:
        """Takes an update that is not approved from preview to paused, and from there to approved."""
        has_passed, is_held = is_passed(state, self._pre_promotion_gate(state)), state.is_held(Blocked.STEPS)
        if commands.is_promote_given(state.status) and has_passed:
            return _approve(state)
        if condition := promotion.pause_condition(state.status, _PAUSE):
            end = promotion.pause_end(condition, self._pause_seconds)
            return _approve(state) if end and end <= state.now and not is_held else state
        if state.status.pause_conditions:
            return state
        if is_held or state.new.available < self._new_size(state) or not has_passed:
            return commands.clear_pauses(state)  # A promote that comes this early approves nothing.
        return _approve(state) if self._pause_seconds == 0 else promotion.pause(state, _PAUSE)

    def _has_preview_pods(self, state: RolloutState) -> bool:
        preview = self.spec.preview_replica_count
        return state.new.available >= (state.replicas if preview is None else min(preview, state.replicas))

    def _has_switched(self, state: RolloutState) -> bool:
        return state.is_updating and not state.status.abort and self.active_revision(state) is state.new

    def _promote_if_confirmed(self, state: RolloutState) -> RolloutState:
        """Promotes a switched update once the load balancer and the post-promotion analysis have confirmed it."""
        is_unverified = verification.targets_wait(state, self.checks(state))
        if is_unverified or not is_passed(state, self._post_promotion_gate(state)):
            return state if state.status.pause_conditions else commands.clear_pauses(state)
        state = state.with_steps_ended(_PROMOTION)
        if state.is_step_held(_PROMOTION):
            return state
        return promotion.promote(state, _skip_reason(state) or "Completed blue-green update")

    # Pods and Services.

    def _new_size(self, state: RolloutState) -> int:
        """Returns the new revision's size: `previewReplicaCount` until the approval, and then `replicas`."""
        preview = self.spec.preview_replica_count
        if state.is_step_held(0):
            return min(state.new.desired, state.replicas)
        if preview is None or not state.is_updating:
            return state.replicas
        if not self._is_approved(state):
            return max(0, preview)
        return state.replicas if _may_switch(state) else max(preview, min(state.new.desired, state.replicas))

    def _scale_downs(self, state: RolloutState) -> dict[str, ScaleDown]:
        """Returns the scale-downs of the old revisions that neither Service selects, and of an aborted one."""
        spec, weights = self.spec, model.traffic_of(state).weights
        previewed = state.selected_hash(spec.preview_service)
        idle = [old for old in state.old if old.desired and not weights[old.pod_hash] and old.pod_hash != previewed]
        scale_downs = scale_down_delay.for_old(
            state, idle, spec.scale_down_delay_seconds, spec.scale_down_delay_revision_limit
        )
        if state.status.abort and (aborted := scale_down_delay.for_aborted(state, spec.abort_scale_down_delay_seconds)):
            scale_downs[state.new_name] = aborted
        return scale_downs

    def _selectors(self, state: RolloutState) -> tuple[SelectorTarget, ...]:
        revision, needs = self._wanted_active(state)
        active = SelectorTarget(self.spec.active_service, revision.name, min(needs, state.replicas))
        if not self.spec.preview_service or state.is_held(Blocked.STEPS):
            return (active,)
        # It is pointed before the pods exist, as load balancers with readiness gates need.
        return SelectorTarget(self.spec.preview_service, state.new_name, needs=0), active

    def _wanted_active(self, state: RolloutState) -> tuple[Revision, int]:
        """Returns the revision that the active Service should select, and the available pods that it needs first."""
        active, new, stable = self.active_revision(state), state.new, state.stable or state.new
        if state.status.abort:
            # A Service without a pod hash reaches all pods, and so the guard has no giver to compare stable with.
            return stable, 1 if state.selected_hash(self.spec.active_service) else -(-state.replicas // 2)
        if active and state.is_held(Blocked.STEPS):
            return active, 0
        if state.stable is None:
            # It is not taken from another revision before the status names a stable one, for an abort to return to.
            return (active, 0) if active else (new, state.replicas)
        if state.is_updating and self._is_approved(state) and _may_switch(state) and new.available >= state.replicas:
            return new, state.replicas
        if active and state.is_updating:
            return active, 0
        # In a first deploy the Service may have other pods, such as a Deployment's, so it waits for all ours.
        return stable, 1 if active or state.stored.condition("Healthy") else state.replicas

    def _stage_wait(self, state: RolloutState) -> Wait | None:
        """Returns what will end the present stage: the pause, pods, the load balancer or an analysis."""
        if condition := promotion.pause_condition(state.status, _PAUSE):
            return promotion.pause_wait(promotion.pause_end(condition, self._pause_seconds))
        revision, wanted = (state.stable, state.replicas) if state.status.abort else (state.new, self._new_size(state))
        if revision and revision.available < wanted:
            is_stranded = state.status.abort and self.active_revision(state) is not revision
            return promotion.return_wait(state) if is_stranded else promotion.pods_wait(revision, wanted)
        if unverified := verification.targets_wait(state, self.checks(state)):
            return unverified
        return next((wait_at(state, gate) for gate in self.gates(state) if not is_passed(state, gate)), None)

    # Analysis. A run that has started stays in force, whatever then happens to the pods.

    def _pre_promotion_gate(self, state: RolloutState) -> Gate | None:
        analysis = self.spec.pre_promotion_analysis
        if not analysis or not analysis.templates or state.status.abort or self._is_approved(state):
            return None
        has_pods = state.new.available >= self._new_size(state)
        return Gate(GateKind.PRE, analysis, may_start=has_pods and not state.is_held(Blocked.PROMOTION))

    def _post_promotion_gate(self, state: RolloutState) -> Gate | None:
        analysis = self.spec.post_promotion_analysis
        if not analysis or not analysis.templates or not self._has_switched(state) or _skip_reason(state):
            return None
        return Gate(GateKind.POST, analysis, may_start=verification.targets_wait(state, self.checks(state)) is None)


def _may_switch(state: RolloutState) -> bool:
    return not state.is_held(Blocked.STEPS) and not state.is_step_held(_SWITCH)


def _approve(state: RolloutState) -> RolloutState:
    return promotion.resume(state).with_blue_green_status(scale_up_preview_check_point=True)


def _skip_reason(state: RolloutState) -> str:
    """Returns why this update skips its pause and analysis (rule 4), or "" if it does not."""
    return promotion.skip_reason(state) or ("Fast rollback" if _returns_to_standby(state) else "")


def _returns_to_standby(state: RolloutState) -> bool:
    """Tells whether the update was approved because its revision was still up when the template went back to it."""
    return state.status.blue_green.scale_up_preview_check_point and _was_on_standby(state)


def _was_on_standby(state: RolloutState) -> bool:
    """Tells whether the template has gone back to a former stable revision that has a scale-down deadline."""
    has_deadline = state.new.marks.scale_down_at is not None
    return has_deadline and promotion.is_rollback(state) and standing.was_stable(state.new, state.revisions.values())
