"""Holds: the reasons for which an update stops where it is, and what each one blocks.

    Hold                  Blocks            Imposed by                   Ended by
    PAUSED                steps             `spec.paused`                a user
    INCONCLUSIVE_VERDICT  steps             `status.pauseConditions`     a promote or an abort
    update_failed         steps, promotion  `status.pauseConditions`     a promote, a retry or an abort
    invalid_spec          all               `planner._hold_on_start`     a corrected spec
    template_unknown      all               `planner._hold_on_start`     the workload's own controller
    config_pending        all               `planner._hold_on_start`     see `tracked_config`
    STATUS_REFUSED        all               `planner._hold_on_start`     a status write that succeeds
    NEW_MISSING           steps, promotion  `planner._with_holds`        a creation that succeeds
    ATTEMPT_REFUSED       steps, promotion  `planner._with_holds`        a mark that is stored
    stable_missing        steps, promotion  `planner._decide`            its template, or a full promotion
    metrics_missing       steps, promotion  `gates.preflight.check`      the metrics, or a promote
    pod_restarts          steps, promotion  `restart_limit.enforce`      a promote or an abort
    PODS_UNKNOWN          steps, promotion  `restart_limit.enforce`      a list of pods that succeeds
    frozen                the next step     `step_holds.impose`          its time, or an override
    waiting_for_release   the next step     `step_holds.impose`          every member having the token
    waiting_for_member    the next step     `step_holds.impose`          that member's progress or retry

After the last step, "the next step" is the promotion. No hold blocks an abort or scaling. None is stored: each plan
works them out again.

To add a reason to wait:

1. Define its `Hold` here: what it blocks, and a `Wait` that says what will end it. A wait with `until` wakes the
   Rollout at that time. Any other needs a watched object to change.
2. Impose it with `state.with_hold(...)` in `planner._decide`. A hold that blocks START is returned from
   `planner._hold_on_start` instead, since it must be known before the template's revision is created.
   One that is to let the step under way finish has a `from_step`, and is yielded in `step_holds.impose`. One that
   users' commands must take into account is added in `planner._with_holds`.
3. If it depends on another object, add that to `Snapshot`. `controllers/rollout/snapshot.py` gathers it, and
   `runtime/handlers.py` says which Rollouts a change to it wakes.

The strategies need no change: they ask `state.is_held(...)`, and never which hold it is. `status/report.py` puts the
wait into the plan, from where it reaches the message of a Progressing Rollout, the metrics and `rollwise explain`.

A step that is merely unfinished, such as a pause or pods that are starting, is no hold. `Strategy.waits` reports it.
Nor is a background analysis that has yet to be created, although `canary.steps.are_stopped` is true for it too.
"""

from enum import Flag, auto

from msgspec import Struct

from rollwise.api import release
from rollwise.api.rollout import RolloutSpec
from rollwise.api.status import RolloutStatus
from rollwise.plan.wait import Awaited, Topic, Wait


class Blocked(Flag):
    """The parts of an update that a hold can block."""

    START = auto()
    """The spec's template and steps are not taken up. The revision that the status names goes on running."""
    STEPS = auto()
    """No step ends, no run starts, and the new revision gets no more pods or traffic."""
    PROMOTION = auto()
    """No revision becomes stable."""
    ALL = START | STEPS | PROMOTION


class Hold(Struct, frozen=True):
    """One reason for which an update stops where it is."""

    reason: str
    blocks: Blocked
    wait: Wait | None = None
    """What will end it, and perhaps when. A hold for a refused write has none, since the refusal is reported itself."""
    suspends_deadline: bool = False
    """Whether `progressDeadlineSeconds` is not enforced meanwhile."""
    from_step: int | None = None
    """If it is set, the hold comes into force only when the update gets to the step with this index."""

    def is_on_step(self, index: int) -> bool:
        """Tells whether it has a `from_step`, and keeps the step with that index from beginning."""
        return self.from_step is not None and self.from_step <= index


# Reasons that also appear in conditions, pause conditions or Events.
INVALID_SPEC = "InvalidSpec"
STABLE_MISSING = "StableReplicaSetMissing"
METRICS_MISSING = "MetricsMissing"
POD_RESTARTS = "PodRestarts"
UPDATE_FAILED = "UpdateFailed"
INCONCLUSIVE_ANALYSIS = "InconclusiveAnalysisRun"
INCONCLUSIVE_EXPERIMENT = "InconclusiveExperiment"
INCONCLUSIVE = (INCONCLUSIVE_ANALYSIS, INCONCLUSIVE_EXPERIMENT)

PAUSED = Hold(
    "Paused",
    Blocked.STEPS,
    Wait(Awaited.PERSON, "waiting for `spec.paused` to be cleared", topic=Topic.SPEC_PAUSED),
    suspends_deadline=True,
)
INCONCLUSIVE_VERDICT = Hold(
    "Inconclusive",
    Blocked.STEPS,
    Wait(Awaited.PERSON, "waiting for a promote or an abort", topic=Topic.PAUSE),
    suspends_deadline=True,
)
STATUS_REFUSED = Hold("StatusRefused", Blocked.ALL)
"""A new template, new steps, a retry or a rebuilt status cannot be stored, and nothing moves for what is not stored."""
NEW_MISSING = Hold("NewReplicaSetMissing", Blocked.STEPS | Blocked.PROMOTION)
"""The template's revision cannot be created."""
ATTEMPT_REFUSED = Hold("AttemptRefused", Blocked.STEPS | Blocked.PROMOTION)
"""A retry cannot be recorded on the revision, so the runs of the aborted attempt would count for it."""
PODS_UNKNOWN = Hold("PodsUnknown", Blocked.STEPS | Blocked.PROMOTION)
"""`max-restarts` cannot be checked, because listing the pods is refused."""


def invalid_spec(error: str) -> Hold:
    """Returns the hold for a spec that cannot be taken up."""
    return Hold(INVALID_SPEC, Blocked.ALL, spec_wait(error), suspends_deadline=True)


def spec_wait(error: str) -> Wait:
    """Returns the wait for someone to correct `error`."""
    message = "waiting for the spec, or an object that it names, to be corrected"
    return Wait(Awaited.PERSON, message, topic=Topic.INVALID_SPEC, cause=error)


def template_unknown(wait: Wait) -> Hold:
    """Returns the hold for a template to which the workload's own controller has yet to give a revision."""
    return Hold("TemplateUnknown", Blocked.ALL, wait)


def update_failed(cause: str) -> Hold:
    """Returns the hold that takes the place of an abort under `rollwise.dev/on-failure: hold`."""
    message = f"{cause}; abort to return the pods to the stable revision, or promote to try again from here"
    wait = Wait(Awaited.PERSON, message, topic=Topic.UPDATE_FAILED)
    return Hold(UPDATE_FAILED, Blocked.STEPS | Blocked.PROMOTION, wait, suspends_deadline=True)


def config_pending(wait: Wait) -> Hold:
    """Returns the hold for a template whose tracked ConfigMaps and Secrets have not been copied yet."""
    return Hold("ConfigPending", Blocked.ALL, wait, suspends_deadline=True)


def stable_missing(kind: str, pod_hash: str) -> Hold:
    """Returns the hold for a stable revision that is gone and cannot be made again.

    Its loss approves no other revision, so a person decides.
    """
    message = (
        f"the stable {kind} ({pod_hash}) is gone and its template is not known; "
        "apply that template again, or promote in full to go on without it"
    )
    wait = Wait(Awaited.PERSON, message, topic=Topic.STABLE_MISSING)
    return Hold(STABLE_MISSING, Blocked.STEPS | Blocked.PROMOTION, wait, suspends_deadline=True)


def metrics_missing(wait: Wait) -> Hold:
    """Returns the hold for a preset whose series have not been found for the stable revision yet."""
    return Hold(METRICS_MISSING, Blocked.STEPS | Blocked.PROMOTION, wait, suspends_deadline=True)


def pod_restarts(cause: str, revision_name: str) -> Hold:
    """Returns the hold for pods that restart too often, where that may not be their revision's fault."""
    wait = Wait(Awaited.PERSON, f"{cause}; promote to go on, or abort", topic=Topic.POD_RESTARTS, subject=revision_name)
    return Hold(POD_RESTARTS, Blocked.STEPS | Blocked.PROMOTION, wait, suspends_deadline=True)


def frozen(wait: Wait, from_step: int) -> Hold:
    """Returns the hold for a Freeze, or for a window that is closed."""
    return Hold(release.FROZEN, Blocked.STEPS | Blocked.PROMOTION, wait, suspends_deadline=True, from_step=from_step)


def waiting_for_release(message: str, from_step: int) -> Hold:
    """Returns the hold for a release that lacks a member. The deadline runs, since that one may never come."""
    wait = Wait(Awaited.GROUP, message, topic=Topic.GROUP)
    return Hold(release.WAITING_FOR_RELEASE, Blocked.STEPS | Blocked.PROMOTION, wait, from_step=from_step)


def waiting_for_member(message: str, from_step: int, member: str) -> Hold:
    """Returns the hold for a member of the group that is behind, and has a deadline of its own."""
    wait, blocks = Wait(Awaited.GROUP, message, topic=Topic.GROUP, subject=member), Blocked.STEPS | Blocked.PROMOTION
    return Hold(release.WAITING_FOR_MEMBER, blocks, wait, suspends_deadline=True, from_step=from_step)


def stated_in(spec: RolloutSpec, status: RolloutStatus) -> tuple[Hold, ...]:
    """Returns the holds that can be read from the Rollout itself."""
    if not (spec.paused or status.pause_conditions):
        return ()
    is_inconclusive = any(condition.reason in INCONCLUSIVE for condition in status.pause_conditions)
    stated = (*([PAUSED] if spec.paused else []), *([INCONCLUSIVE_VERDICT] if is_inconclusive else []))
    if has_failed(status):
        failure = status.condition(UPDATE_FAILED)
        return update_failed(failure.message if failure else "the update has failed"), *stated
    return stated


def has_failed(status: RolloutStatus) -> bool:
    """Tells whether the update is paused for a failure that would otherwise have aborted it."""
    return any(condition.reason == UPDATE_FAILED for condition in status.pause_conditions)
