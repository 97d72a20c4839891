"""Checks that what users ask for, in the spec or in the status, is carried out and never written over."""

from rollwise.offline.cluster.objects import Json, apply_merge_patch, get_in, owner_uid
from rollwise.offline.cluster.store import RESTORE, Change
from tests.simulation.referee.facts import NAME, Excuse, Facts, Rule, pause_reasons, size, status

_ENDED_FOR_GOOD = {"CanaryPauseStep", "BlueGreenPause"}


def _is_same_attempt(before: Json, after: Json) -> bool:
    old, new = status(before), status(after)
    same_plan = all(old.get(key) == new.get(key) for key in ("currentPodHash", "currentStepHash"))
    return same_plan and ("abortedAt" in old or "abortedAt" not in new)


class CommandsCheck:
    """Remembers what users have asked for, and checks the controller's writes to the Rollout and the Deployment."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._sizes: set[int] = set()
        """Each value that `replicas` has had."""
        self._deployment_sizes: set[int] = set()
        self._empty_for: tuple[str, str] | None = None
        """The Rollout's uid and the image that it wanted, when the Deployment was last at 0."""
        self._emptied_for: tuple[str, str] | None = None
        """The same pair, from when the controller last scaled the Deployment to 0."""
        self._is_emptying_stored = False
        self._has_adopted = False
        """Whether a Rollout has taken over an earlier one's ReplicaSets, with their record of the Deployment."""
        self._ended_pauses: set[tuple[object, str]] = set()

    @property
    def was_deployment_empty(self) -> bool:
        """Whether the Deployment has been at 0 during this revision.

        A person who has scaled it up since wants its pods.
        """
        uid, image = self._empty_for or ("", "")
        return image == self._revision[1] and (uid == self._revision[0] or self._has_adopted)

    @property
    def _revision(self) -> tuple[str, str]:
        rollout = self._facts.rollout
        return get_in(rollout, "metadata", "uid"), self._facts.wanted_image(rollout) if rollout else ""

    def observe(self, change: Change) -> None:
        """Records a user's change, or checks one of the controller."""
        if change.author is RESTORE:
            self._emptied_for = None
        if change.plural == "replicasets" and change.before and change.after:
            self._has_adopted |= owner_uid(change.after) not in ("", owner_uid(change.before))
        if change.plural == "deployments":
            self._observe_deployment(change)
        if change.plural != "rollouts" or change.after is None:
            return
        before, after = change.before, change.after
        if change.author is RESTORE:
            before = None
        if before is None or not _is_same_attempt(before, after):
            self._ended_pauses.clear()
        if before and change.author.is_controller:
            self._check_spec(before, after)
            if status(before).get("currentPodHash") != status(after).get("currentPodHash"):
                self._emptied_for = None
            self._is_emptying_stored |= status(before) != status(after) and not size(
                self._facts.store.get("deployments", NAME)
            )
            lost = self._lost(before, after) if _is_same_attempt(before, after) else ""
            self._facts.require(not lost, Rule.COMMAND, lost)
        elif before and "currentPodHash" in status(after):
            step = status(before).get("currentStepIndex")
            self._ended_pauses |= {(step, reason) for reason in pause_reasons(before) - pause_reasons(after)}
        self._sizes |= {after["spec"].get("replicas")} - {None}

    def _observe_deployment(self, change: Change) -> None:
        """Checks that the controller scales the Deployment to 0 only once for each revision."""
        self._deployment_sizes.add(size(change.after))
        if self._facts.rollout and not (size(change.before) and size(change.after)):
            self._empty_for = self._revision
        if change.author.is_controller and size(change.before) and not size(change.after):
            is_again = self._is_emptying_stored and self._emptied_for == self._revision
            if is_again and not self._facts.excused(Excuse.NO_RECORD, self._facts.record.may_lack_standing):
                self._facts.require(
                    False, Rule.COMMAND, "the Deployment is emptied again, after someone has scaled it up"
                )
            self._emptied_for, self._is_emptying_stored = self._revision, False

    def _check_spec(self, before: Json, after: Json) -> None:
        """Checks that the controller's only edit of the spec is to fill in `replicas`, with the right value."""
        if before["spec"] == after["spec"]:
            return
        only_replicas = before["spec"] == apply_merge_patch(after["spec"], {"replicas": None})
        self._facts.require(only_replicas, Rule.COMMAND, "the controller has edited the spec")
        filled_in, is_running = (
            after["spec"].get("replicas"),
            self._facts.with_hash(status(before).get("currentPodHash")),
        )
        takes_over = get_in(after, "spec", "workloadRef", "scaleDown") in ("onsuccess", "progressively")
        at_first = {max(1, replicas) for replicas in self._deployment_sizes} if takes_over else {1}
        is_right = filled_in in self._sizes or (filled_in in at_first and not (is_running and self._sizes))
        self._facts.require(is_right, Rule.COMMAND, f"a Rollout without `replicas` is given {filled_in}")

    def _lost(self, before: Json, after: Json) -> str:
        """Returns which of a user's commands this status write has undone, or ""."""
        old, new = status(before), status(after)
        if self._facts.with_hash(old.get("stableRS")) is None or old["stableRS"] == old["currentPodHash"]:
            return ""
        if old.get("abort") and not (new.get("abort") or old.get("promoteFull")):
            return "an abort is dropped"
        if new.get("abort"):
            return "a retry is dropped" if old.get("abortedAt") and not old.get("abort") else ""
        if old.get("promoteFull") and not (new.get("promoteFull") or new["stableRS"] == new["currentPodHash"]):
            return "a full promotion is dropped"
        step = new.get("currentStepIndex")
        if any((step, reason) in self._ended_pauses for reason in pause_reasons(after) & _ENDED_FOR_GOOD):
            return "it pauses again where it was promoted"
        return "it goes back a step" if (step or 0) < old.get("currentStepIndex", 0) else ""
