"""Checks that an undisturbed Rollout comes to one of a few steady states, and that its status is true of it."""

from collections import Counter
from enum import StrEnum

from rollwise.offline.cluster.objects import HASH, Json, get_in, image_of, is_terminating, owner_uid
from tests.simulation.referee import Referee
from tests.simulation.referee.facts import (
    NAME,
    available,
    hash_of,
    is_basic,
    is_invalid,
    options,
    pause_reasons,
    size,
    status,
    unavailable_of,
)
from tests.simulation.referee.proxies import Shares

BROKEN_IMAGE = "broken"
"""The prefix of the images whose pods never get ready, such as `broken2`."""


class SteadyState(StrEnum):
    """The states in which a Rollout may stay for ever."""

    DONE = "done"
    INVALID = "invalid"
    HELD = "held by `spec.paused`"
    ABORTED = "aborted"
    PAUSED = "waiting for a promote"
    NO_STABLE = "without its stable ReplicaSet"
    TIMED_OUT = "past its deadline"


class NotSteady(Exception):
    """The Rollout may not stay in its present state. The message says why."""


def _expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise NotSteady(otherwise)


class SteadyStateCheck:
    """Compares one state of the Rollout with the objects in the cluster."""

    def __init__(self, referee: Referee, rollout: Json) -> None:
        self.facts, self.rollout, self._referee = referee.facts, rollout, referee

    def steady_state(self, *, has_lasting_policy: bool = False) -> SteadyState:
        """Returns the Rollout's steady state, or raises NotSteady.

        Only with `has_lasting_policy` may the status name a write that fails.
        """
        state, spec = status(self.rollout), self.rollout["spec"]
        _expect(state.get("observedGeneration") == str(self.rollout["metadata"]["generation"]), "the spec is not seen")
        _expect(is_invalid(self.rollout) == ("InvalidSpec" in self._conditions), f"the status says {self._message!r}")
        if is_invalid(self.rollout):
            return self._invalid()
        self._expect_up_to_date(has_lasting_policy)
        if self._stable is None and not (state.get("promoteFull") and self._has_broken_pods):
            return self._without_stable()
        _expect(state["phase"] != "Progressing", f"it is still Progressing: {self._message}")
        overlooked = self._referee.restarts.overlooked_pods()
        _expect(not overlooked, "its pods have restarted too often, and it does not say so")
        checks = (  # The first that applies decides.
            (state.get("abort"), self._aborted),
            (spec.get("paused"), self._held),
            (pause_reasons(self.rollout), self._paused),
            (state["phase"] == "Degraded", self._timed_out),
        )
        return next((check for applies, check in checks if applies), self._done)()

    def expect_abort_through(self) -> None:
        """Raises Unrest unless all traffic is back on the stable revision, provided that its pods can start."""
        pod_hash = self._referee.approvals.ledger.stable
        stable, image = self.facts.with_hash(pod_hash), self.facts.image(pod_hash)
        if stable is None or image.startswith(BROKEN_IMAGE) or not self.rollout["spec"].get("replicas"):
            return
        with_pods = {hash_of(rs) for rs in self.facts.revisions(self.rollout) if size(rs)}
        for entry_point, share in (
            {"its Service": Counter(with_pods)} if is_basic(self.rollout) else self._shares()
        ).items():
            reached = with_pods if share[""] else set(+share)
            _expect(reached <= {pod_hash}, f"after an abort, {entry_point} does not lead to {image} alone")

    @property
    def _message(self) -> str:
        return str(status(self.rollout).get("message", ""))

    @property
    def _replicas(self) -> int:
        return int(self.rollout["spec"]["replicas"])

    @property
    def _conditions(self) -> set[str]:
        return {condition["type"] for condition in status(self.rollout).get("conditions", ())}

    @property
    def _new(self) -> Json | None:
        return self.facts.with_hash(status(self.rollout).get("currentPodHash"))

    @property
    def _stable(self) -> Json | None:
        return self.facts.with_hash(status(self.rollout).get("stableRS"))

    @property
    def _held_preview(self) -> Json | None:
        """The earlier revision at which `spec.paused` has kept the preview Service, if there is one."""
        name = options(self.rollout).get("previewService")
        if not name or not self.rollout["spec"].get("paused"):
            return None
        previewed = self.facts.with_hash(get_in(self.facts.store.get("services", name), "spec", "selector", HASH))
        return None if previewed is self._new else previewed

    @property
    def _has_broken_pods(self) -> bool:
        return any(rs and image_of(rs).startswith(BROKEN_IMAGE) for rs in (self._new, self._stable))

    def _expect_up_to_date(self, has_lasting_policy: bool) -> None:
        """Raises NotSteady unless the status has the wanted template, the right stable revision and no old error."""
        state, message = status(self.rollout), self._message
        # An abort goes on naming its cause, which may have been a refusal.
        aborts = [condition for condition in state.get("conditions", ()) if condition["reason"] == "RolloutAborted"]
        present = message.replace(aborts[0]["message"], "") if aborts else message
        _expect(has_lasting_policy or "cannot " not in present, f"the status still says {message!r}")
        _expect(self._new and image_of(self._new) == self.facts.wanted_image(self.rollout), "the template is not seen")
        _expect("replicas" in self.rollout["spec"], "`replicas` is not filled in")
        stable = self._referee.approvals.ledger.stable
        _expect(state.get("stableRS") == stable, f"{self.facts.image(stable)} is stable, and the status says otherwise")

    def _invalid(self) -> SteadyState:
        state = status(self.rollout)
        _expect(state["phase"] == "Degraded", "an invalid Rollout is not Degraded")
        if state.get("abort"):
            self.expect_abort_through()
        return SteadyState.INVALID

    def _without_stable(self) -> SteadyState:
        state = status(self.rollout)
        reasons = {condition["reason"] for condition in state["conditions"]}
        is_reported = (state["phase"] == "Degraded" and "StableReplicaSetMissing" in reasons) or state.get("abort")
        _expect(is_reported, f"the stable ReplicaSet is gone, and the status says {self._message!r}")
        return SteadyState.NO_STABLE

    def _timed_out(self) -> SteadyState:
        _expect(self._has_broken_pods, f"all its pods can start, yet it says {self._message!r}")
        _expect(self._new is self._stable or not self.rollout["spec"].get("progressDeadlineAbort"), "it is not aborted")
        return SteadyState.TIMED_OUT

    def _aborted(self) -> SteadyState:
        _expect(status(self.rollout)["phase"] == "Degraded", "an aborted Rollout is not Degraded")
        _expect(self._new is not self._stable, "an abort stands with no update")
        if self._stable and not image_of(self._stable).startswith(BROKEN_IMAGE):
            stays_up = options(self.rollout).get("abortScaleDownDelaySeconds") == 0
            self._expect_only(self._stable, beside=(self._new if stays_up else None, self._held_preview))
            self._expect_no_running_analysis()
        return SteadyState.ABORTED

    def _held(self) -> SteadyState:
        """Checks a Rollout under `spec.paused`. It may be halfway through a step, and must still follow `replicas`."""
        if "Healthy" in self._conditions and not self._has_broken_pods:
            replicas, pods = self._replicas, sum(map(size, self.facts.revisions(self.rollout)))
            _expect(pods >= replicas - max(1, unavailable_of(self.rollout)), f"it has {pods} of {replicas} pods")
            _expect(size(self._stable) <= replicas, f"stable has {size(self._stable)} pods for {replicas} replicas")
        return SteadyState.HELD

    def _paused(self) -> SteadyState:
        """Checks that the pause needs a person, and that pods and weights are those of its step."""
        settings, reasons = options(self.rollout), pause_reasons(self.rollout)
        _expect(status(self.rollout)["phase"] == "Paused" or self._has_broken_pods, "a paused Rollout is not Paused")
        if reasons == {"BlueGreenPause"}:
            _expect(not settings.get("autoPromotionEnabled", True), "a timed pause has not ended")
            preview = settings.get("previewReplicaCount", self._replicas)
            _expect(size(self._new) == preview, f"the preview has {size(self._new)} pods, not {preview}")
            _expect(size(self._stable) == self._replicas, f"stable has {size(self._stable)} of {self._replicas} pods")
        elif reasons == {"CanaryPauseStep"}:
            so_far = settings["steps"][: status(self.rollout)["currentStepIndex"] + 1]
            _expect(so_far[-1] == {"pause": {}}, "it is paused at a step that needs no person")
            if not self._has_broken_pods:
                self._expect_step(so_far)
        return SteadyState.PAUSED

    def _expect_step(self, so_far: list[Json]) -> None:
        """Raises NotSteady unless sizes and weights suit the last `setWeight` of the steps so far."""
        weight = next((step["setWeight"] for step in reversed(so_far) if "setWeight" in step), 0)
        new, stable, replicas = size(self._new), size(self._stable), self._replicas
        sizes = f"{new} new and {stable} stable pods do not suit the weight {weight} on {replicas} replicas"
        if is_basic(self.rollout):
            _expect(new + stable in (replicas, replicas + 1) and abs(new - replicas * weight / 100) <= 1, sizes)
        elif replicas and not any("setCanaryScale" in step for step in so_far):
            total = self.facts.total
            _expect(new * total >= replicas * weight and stable * total >= replicas * (total - weight), sizes)
            for entry_point, share in self._shares().items():
                has = share[hash_of(self._new or {})]
                _expect(
                    has == weight or sum(share.values()) != total, f"{entry_point} gives the canary {has}, not {weight}"
                )

    def _done(self) -> SteadyState:
        state, spec = status(self.rollout), self.rollout["spec"]
        _expect(state["phase"] == "Healthy" and self._new is self._stable, f"it is {state['phase']} for no reason")
        self._expect_only(self._new or {})
        self._expect_no_running_analysis()
        self._expect_restarted()
        if get_in(spec, "workloadRef", "scaleDown") in ("onsuccess", "progressively"):
            is_empty = not size(self.facts.store.get("deployments", NAME))
            _expect(is_empty or self._referee.commands.was_deployment_empty, "the Deployment still has pods")
        return SteadyState.DONE

    def _expect_restarted(self) -> None:
        """Raises NotSteady if a pod is older than `restartAt`.

        A new template takes the place of a restart, even one that goes back to pods that are still running.
        """
        asked = self.rollout["spec"].get("restartAt", "")
        for change in self.facts.store.since("rollouts", 0):
            is_new = status(change.before).get("currentPodHash") != status(change.after).get("currentPodHash")
            if is_new and get_in(change.after, "spec", "restartAt") == asked:
                return
        owner = (self._new or {})["metadata"]["uid"]
        own = (pod for pod in self.facts.store.all("pods") if owner_uid(pod) == owner and not is_terminating(pod))
        born = (pod["metadata"]["creationTimestamp"] for pod in own)
        _expect(all(moment >= asked for moment in born), "a pod has not been restarted")

    def _expect_only(self, serving: Json, beside: tuple[Json | None, ...] = ()) -> None:
        """Raises NotSteady unless `serving` has all the traffic and all its pods, and only `beside` have pods too."""
        image = image_of(serving)
        _expect(
            size(serving) == available(serving) == self._replicas,
            f"{image} has {available(serving)} of {self._replicas} pods",
        )
        for rs in self.facts.store.all("replicasets"):
            _expect(
                rs is serving or rs in beside or not size(rs),
                f"{rs['metadata']['name']} ({image_of(rs)}) still has pods",
            )
        for entry_point, share in self._shares().items():
            _expect(
                not self._replicas or set(+share) == {hash_of(serving)}, f"{entry_point} does not lead to {image} alone"
            )

    def _expect_no_running_analysis(self) -> None:
        for plural in ("analysisruns", "experiments"):
            for run in self.facts.store.all(plural):
                under_way = status(run).get("phase", "Pending") in ("Pending", "Running")
                _expect(not under_way, f"{run['metadata']['name']} is still running")
        _expect(all(map(status, self.facts.store.all("jobs"))), "a Job is still running")

    def _shares(self) -> Shares:
        return self._referee.routing.written
