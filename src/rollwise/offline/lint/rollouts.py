"""Runs the controller's validator on a Rollout, together with the documents that it refers to."""

import re

import msgspec
from msgspec import structs

from rollwise.api import kinds
from rollwise.api.rollout import Rollout, decode_rollout
from rollwise.api.stateful_set import StatefulSet
from rollwise.api.validation.errors import FieldError
from rollwise.offline.autoscalers import find_runaway
from rollwise.offline.lint.analysis import inspect_metric
from rollwise.offline.lint.documents import CheckedDocument, DocumentIndex, ResolvedRollout
from rollwise.offline.lint.schemas import schemas
from rollwise.plan.validation import (
    Lookups,
    Problem,
    Stops,
    references,
    validate,
    with_effective_template,
    workload_reference,
)
from rollwise.plan.validation.routers import read_routers
from rollwise.routers.contract import Ref

_REFERENCE = ("spec", "workloadRef")
_TEMPLATE = ("spec", "template")
_SELECTOR = ("spec", "selector")
_PARTITION = ("spec", "updateStrategy", "rollingUpdate", "partition")
_DYNAMIC_STABLE_SCALE = ("spec", "strategy", "canary", "dynamicStableScale")
_TEMPLATE_KINDS = (kinds.ANALYSIS_TEMPLATE, kinds.CLUSTER_ANALYSIS_TEMPLATE)
_FAKE_UID = "uid"
# In JSON: a field `namespace`, or the second label of a host such as `web.shop` or `web.shop.svc.cluster.local`.
_NAMESPACE = re.compile(r'"namespace":"([-a-z0-9]+)"|"(?:host|service)":"[^".]*\.([-a-z0-9]+)')
_MAX_NAMESPACE_GUESSES = 8


def check_rollout(checked: CheckedDocument, index: DocumentIndex) -> ResolvedRollout:
    """Reports the Rollout's problems, and returns it with its objects. Templates must have been checked before."""
    stored = decode_rollout(checked.as_json())
    rollout = _as_applied(stored, stored.metadata.namespace or _likely_namespace(stored, checked, index))
    lookups, found = _find_references(rollout, checked, index)
    templates = {
        (not ref.kind.namespaced, ref.name): target for ref, target in found.items() if ref.kind in _TEMPLATE_KINDS
    }
    # A template's own error has been reported at its own line.
    valid_templates = {key: template for key, template in lookups.templates.items() if not templates[key].findings()}
    workload = found.get(reference) if (reference := workload_reference(rollout)) else None
    peers = [decode_rollout(peer.as_json()) for peer in index.peers_of(checked)]
    for problem in validate(rollout, structs.replace(lookups, templates=valid_templates, peers=peers)).problems:
        _report_problem(problem, rollout, checked, workload)
    if workload and isinstance(lookups.workload, StatefulSet) and workload.document.get(*_PARTITION) is not None:
        workload.warn(FieldError(_PARTITION, "leave it out: each apply would reset it, and let pods skip the steps"))
    autoscalers = index.autoscalers.get(checked, ())
    for autoscaler in autoscalers:
        if runaway := find_runaway(rollout, autoscaler):
            checked.warn(FieldError(_DYNAMIC_STABLE_SCALE, runaway.message))
    return ResolvedRollout(
        document=checked.document,
        rollout=with_effective_template(stored, lookups.workload),
        workload=workload.document if workload else None,
        services={ref.name: target.document for ref, target in found.items() if ref.kind == kinds.SERVICE},
        templates={key: target.document for key, target in templates.items()},
        router_objects={ref: found[ref].document for ref in lookups.router_objects},
        autoscalers=autoscalers,
        peers=peers,
        freezes=[freeze for freeze in index.freezes if freeze.applies_to(rollout.metadata)],
    )


def _find_references(
    rollout: Rollout, near: CheckedDocument, index: DocumentIndex
) -> tuple[Lookups, dict[Ref, CheckedDocument]]:
    """Returns the validator's lookups for a Rollout, and the document that each reference led to."""
    lookups = Lookups(complete=False, inspect_metric=inspect_metric)
    found: dict[Ref, CheckedDocument] = {}
    asked: set[Ref] = set()
    while refs := [ref for ref in references(rollout, lookups) if ref not in asked]:
        asked.update(refs)
        for ref in refs:
            namespace = "" if ref.namespace == rollout.metadata.namespace else ref.namespace
            target = index.find(ref.kind, ref.name, near.document, namespace)
            # An Ingress of the beta API has other fields, which the API server would translate.
            if target and (ref.kind.kind != "Ingress" or target.document.api_version == ref.kind.api_version):
                found[ref], lookups = target, lookups.with_object(ref, _as_stored(target))
    return lookups, found


def _report_problem(
    problem: Problem, rollout: Rollout, checked: CheckedDocument, workload: CheckedDocument | None
) -> None:
    """Adds a problem to the document that has its field: the Rollout's, or that of the workload that it refers to."""
    error, part = problem.error, problem.error.path[:2]
    is_pod_template = workload is not None and workload.document.kind == kinds.POD_TEMPLATE.kind
    in_selector = part == _SELECTOR and rollout.spec.selector is None and not is_pod_template
    if workload and (in_selector or (part == _TEMPLATE and not problem.wording)):
        moved = FieldError(error.path[is_pod_template:], error.problem)
        if problem.stops is Stops.NOTHING:
            workload.warn(moved)
        else:
            workload.report([moved])
    elif problem.stops is Stops.NOTHING and error.path != _TEMPLATE and part != _REFERENCE:
        checked.warn(error)
    else:
        checked.report([error])  # The controller overlooks a stray template or `scaleDown` only so as to degrade none.


def _likely_namespace(stored: Rollout, near: CheckedDocument, index: DocumentIndex) -> str:
    """Returns the namespace in which the routes of a Rollout that names none would lead to its Services.

    A route may name its backends' namespace, and `kubectl apply -n` may supply the same one. So each namespace that the
    routes mention is tried, and the one with the fewest problems is taken.
    """

    def router_problems(namespace: str) -> int:
        rollout = _as_applied(stored, namespace)
        return len(read_routers(rollout, _find_references(rollout, near, index)[0]).problems)

    routes = msgspec.json.encode(
        list(_find_references(_as_applied(stored, "default"), near, index)[0].router_objects.values())
    )
    mentioned = list(dict.fromkeys(field or host for field, host in _NAMESPACE.findall(routes.decode())))
    return min(["default", *mentioned[:_MAX_NAMESPACE_GUESSES]], key=router_problems) if mentioned else "default"


def _as_applied(rollout: Rollout, namespace: str) -> Rollout:
    """Returns the Rollout with the name, namespace and uid that it would get when applied. Arguments may read them."""
    given = rollout.metadata
    metadata = structs.replace(given, name=given.name or "name", namespace=namespace, uid=_FAKE_UID)
    return structs.replace(rollout, metadata=metadata)


def _as_stored(checked: CheckedDocument) -> bytes:
    """Returns a document's JSON as the cluster might hold it.

    Only the cluster knows who owns a router's object, so here the Rollout is assumed to.
    """
    if checked.document.kind in schemas():
        return checked.as_json()
    content, owner = checked.document.content, {"controller": True, "uid": _FAKE_UID}
    return msgspec.json.encode(content | {"metadata": content["metadata"] | {"ownerReferences": [owner]}})
