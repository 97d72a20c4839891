"""A write that the cluster refuses shows in `status.message`, until it goes through."""

import pytest

from rollwise.api.kinds import REPLICA_SET, ROLLOUT
from tests.support.cluster import RESOURCE_QUOTA, until
from tests.support.controller import blue_green, canary
from tests.support.permissions import authorize, without


def limit(kube, resource, most):
    hard = {resource: str(most)}
    if kube.get(RESOURCE_QUOTA, "limit"):
        kube.patch(RESOURCE_QUOTA, "limit", {"spec": {"hard": hard}})
    else:
        kube.create(RESOURCE_QUOTA, {"metadata": {"name": "limit"}, "spec": {"hard": hard}})
    until(lambda: kube.get(RESOURCE_QUOTA, "limit")["status"].get("hard") == hard, "the quota to take effect")


@pytest.mark.parametrize("text", ["a > b & c", "two\u2028lines\b", 'say "\\"'])
def test_no_text_in_an_annotation_gets_its_change_refused(kube, app, text):
    app.deploy(replicas=1)
    for cause in (text, "another"):
        kube.patch(ROLLOUT, "web", {"metadata": {"annotations": {"example.com/cause": cause}}})
        until(lambda: causes(kube) == [cause], "the ReplicaSet to get the annotation")  # noqa: B023


def causes(kube):
    return [rs["metadata"]["annotations"].get("example.com/cause") for rs in kube.list(REPLICA_SET)]


@pytest.mark.parametrize("resource", ["pods", "count/replicasets.apps"])
def test_an_exceeded_quota_shows_until_it_is_raised(kube, app, resource):
    app.deploy(replicas=1)
    limit(kube, resource, 1)

    app.set_image("web:2")
    app.await_phase("Progressing", "exceeded quota: limit")
    assert app.sizes()["web:1"] == 1

    limit(kube, resource, 5)
    status = app.await_phase("Healthy")
    assert "message" not in status
    assert "ReplicaFailure" not in [condition["type"] for condition in status["conditions"]]
    assert app.sizes() == {"web:2": 1}


def test_a_service_that_may_not_be_switched_shows_and_keeps_its_pods_until_it_may(kube, app, controller):
    app.add_services("active", "preview")
    app.deploy(strategy=blue_green(scaleDownDelaySeconds=0))
    app.set_image("web:2")
    app.await_phase("Paused")
    authorize(kube, controller.user, without("services", "patch"))

    app.promote()
    app.await_phase("Progressing", 'cannot patch resource "services"')
    assert app.selected("active") == app.pod_hash("web:1")
    assert app.sizes() == {"web:1": 2, "web:2": 2}

    authorize(kube, controller.user)
    assert "message" not in app.await_phase("Healthy")
    assert app.selected("active") == app.pod_hash("web:2")
    app.await_sizes({"web:2": 2})


def test_a_refusal_shows_also_while_paused(kube, app, controller):
    app.deploy(strategy=canary())
    app.set_image("web:2")
    app.await_phase("Paused")
    authorize(kube, controller.user, without("replicasets", "patch", "update"))

    app.edit(replicas=4)
    app.await_phase("Paused", "forbidden")

    authorize(kube, controller.user)
    app.until(lambda: app.status()["message"] == "CanaryPauseStep", "the refusal to clear")
    app.await_sizes({"web:1": 2, "web:2": 2})


def test_refused_events_hold_nothing_up(kube, app, controller):
    authorize(kube, controller.user, without("events", "create"))

    assert "message" not in app.deploy()
    assert app.events() == []
