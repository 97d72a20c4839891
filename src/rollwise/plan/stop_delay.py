"""Decides which ReplicaSets get the stop delay, and gives it up wherever the cluster will not have it.

The delay must never hold up an update. A cluster can turn it down in three ways:

- It refuses the ReplicaSet, by a policy or because it is older than 1.30 and finds the hook empty. The creation has a
  fallback without the delay.
- It drops the hook, by a mutating policy or because the gate `PodLifecycleSleepAction` is off. Nothing is left to do.
- It takes the ReplicaSet, but a policy denies its pods. `find_cause_of_denial` then tries them without the delay.

Each leaves a ReplicaSet with the record of a delay but no hook, which `warnings` reports.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import msgspec
from msgspec import structs

from rollwise.api.core import ReplicaSet
from rollwise.api.meta import ObjectMeta
from rollwise.api.rollout import Rollout
from rollwise.api.stop_delay import (
    ADDED_STOP_DELAY,
    STOP_DELAY,
    asked_seconds,
    has_stop_delay,
    recorded_stop_delay,
    stop_delay_for,
    with_stop_delay,
    without_stop_delay,
)
from rollwise.plan.draft import Draft
from rollwise.plan.replica_set_editor import ReplicaSetEditor
from rollwise.plan.writes import Json, Write, merge_patch, merged

HasService = Callable[[Collection[tuple[str, str]]], bool]
"""Tells whether some Service of the namespace selects pods with these labels, whatever their hash."""

# The API server's words for a webhook's denial, and for a ValidatingAdmissionPolicy's.
_DENIED = re.compile("denied (the )?request")
_NAMES_THE_DELAY = re.compile("pre.?stop|grace.?period", re.IGNORECASE)


def for_revision(creation: Write, rollout: Rollout, has_service: HasService) -> Write:
    """Returns the creation of a Rollout's ReplicaSet, with the stop delay if its pods are to get requests.

    The first revision is often created a moment before its Service is. So there it is enough that the pods look like
    servers.
    """
    spec, template = rollout.spec, _template_of(creation)
    canary, blue_green = spec.strategy.canary, spec.strategy.blue_green
    later = (canary and canary.stable_metadata) or (blue_green and blue_green.active_metadata)
    labels = {*template["metadata"]["labels"].items(), *(later.labels.items() if later else ())}
    is_served = spec.service_names or has_service(labels) or (not rollout.status.stable_rs and _is_server(template))
    return _with_delay(creation, asked_seconds(rollout.metadata)) if is_served else creation


def for_experiment(creation: Write, owner: ObjectMeta, has_service: HasService, *, has_own_service: bool) -> Write:
    """Returns the creation of an Experiment's ReplicaSet, with `owner`'s stop delay if it is to get requests."""
    is_served = has_own_service or has_service(creation.seen.labels.items())
    return _with_delay(creation, asked_seconds(owner)) if is_served else creation


def find_cause_of_denial(draft: Draft[Any], editor: ReplicaSetEditor, replica_sets: Iterable[ReplicaSet]) -> None:
    """Takes the delay out of each ReplicaSet to which a policy denies every pod, and puts it back if that is no help.

    A policy's message need not say what it objects to, and the controller may not create a pod to try. But the
    ReplicaSet controller tries again after each change of the template. A denial that outlasts the change has another
    cause, such as an image that is not signed yet, and the pods that come once that is over must have their delay.
    The trial is repeated only after the ReplicaSet has been scaled.
    """
    for rs in list(replica_sets):
        if not (denial := _denial_of_all_pods(rs)) or (delay := recorded_stop_delay(rs)) is None:
            continue
        is_unchanged_since_edit = delay.edited_generation == rs.metadata.generation
        template = msgspec.json.decode(rs.spec.template)
        if has_stop_delay(rs) and not is_unchanged_since_edit:
            template = without_stop_delay(template, rs)
        elif not has_stop_delay(rs) and is_unchanged_since_edit and not _NAMES_THE_DELAY.search(denial):
            template = with_stop_delay(template, delay)
        else:
            continue
        record = structs.replace(delay, edited_generation=rs.metadata.generation + 1)
        editor.edit(draft, rs, "the stop delay", {ADDED_STOP_DELAY: str(record)}, spec={"template": template})


def warnings(owner: ObjectMeta, replica_sets: Iterable[ReplicaSet]) -> Iterator[str]:
    """Yields a warning for each running ReplicaSet that should have had the delay, and lacks it."""
    for rs in replica_sets:
        is_running = rs.spec.replicas and rs.status.replicas
        if is_running and recorded_stop_delay(rs) and not has_stop_delay(rs) and asked_seconds(owner):
            yield (
                f"ReplicaSet {rs.metadata.name} has no stop delay, so requests can fail when its pods stop: the "
                "cluster refused or removed the preStop sleep, which needs Kubernetes 1.30 and admission policies that "
                f'allow it. Give the containers a preStop hook of your own, or set {STOP_DELAY}: "0s"'
            )


def _denial_of_all_pods(rs: ReplicaSet) -> str:
    """Returns the message with which a policy denies the present template, or "". One that has a pod is not denied."""
    if rs.status.replicas or not rs.spec.replicas or rs.status.observed_generation < rs.metadata.generation:
        return ""
    failures = (condition.message for condition in rs.status.conditions if condition.reason == "FailedCreate")
    return next(filter(_DENIED.search, failures), "")


def _with_delay(creation: Write, seconds: int) -> Write:
    assert isinstance(creation.body, dict)
    template = _template_of(creation)
    if (delay := stop_delay_for(template, seconds)) is None:
        return creation
    delayed = with_stop_delay(template, delay)
    body = merged(creation.body, {"metadata": {"annotations": {ADDED_STOP_DELAY: str(delay)}}})
    body["spec"] = body["spec"] | {"template": delayed}
    return structs.replace(creation, body=body, fallback={"spec": {"template": merge_patch(delayed, template)}})


def _template_of(creation: Write) -> Json:
    assert isinstance(creation.body, dict)
    template: Json = creation.body["spec"]["template"]
    return template


def _is_server(template: Json) -> bool:
    containers = (template.get("spec") or {}).get("containers") or ()
    return any(container.get("ports") or container.get("readinessProbe") for container in containers if container)
