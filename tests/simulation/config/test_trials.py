"""Seeded trials with config changes, and planted faults that show that each of their rules can fail."""

import dataclasses
import json

import pytest
from msgspec import structs

from rollwise.offline.cluster.server import request_info
from rollwise.offline.transport import SimulatedTransport
from rollwise.plan.rollout.planner import plan_rollout
from rollwise.plan.writes import Verb
from tests.simulation.config.trial import play_config
from tests.simulation.planted import with_changed_patches, with_method, with_planner


@pytest.mark.parametrize("seed", range(8))
def test_every_rule_holds(seed):
    result = play_config(seed)
    assert result.violation == "", "\n".join(result.history)


def with_changed_creations(plural, change):
    send = SimulatedTransport.open

    def faulty(transport, request):
        if request.method == "POST" and request_info(request.path).plural == plural:
            request = dataclasses.replace(request, body=json.dumps(change(json.loads(request.body))).encode())
        return send(transport, request)

    return with_method(SimulatedTransport, "open", faulty)


def reading_the_source(rs):
    rs["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"configMapRef": {"name": "app"}}]
    return rs


def with_content_as_annotations(secret):
    return secret | {"metadata": secret["metadata"] | {"annotations": secret["data"]}}


def never_deleting_a_copy(snapshot, now):
    plan = plan_rollout(snapshot, now)
    kept = (write for write in plan.writes if not (write.verb is Verb.DELETE and write.kind.api_version == "v1"))
    return structs.replace(plan, writes=tuple(kept))


@pytest.mark.parametrize(
    ("plant", "violation"),
    [
        (with_changed_creations("replicasets", reading_the_source), "has changed from"),
        (with_changed_creations("secrets", with_content_as_annotations), "a Secret has leaked"),
        (
            with_changed_patches(
                "rollouts", lambda patch: patch | {"spec": {"minReadySeconds": 1}} if isinstance(patch, dict) else patch
            ),
            "the spec of",
        ),
        (with_planner(never_deleting_a_copy), "no ReplicaSet names"),
    ],
    ids=["pods read the source", "a copy's metadata has its content", "a spec is written", "copies stay for ever"],
)
def test_a_planted_fault_is_caught(monkeypatch, plant, violation):
    plant(monkeypatch)
    assert any(violation in play_config(seed).violation for seed in range(8))
