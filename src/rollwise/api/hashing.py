"""Computes the pod-template hash and the step hash, byte for byte as Argo Rollouts does.

A different pod hash would replace running pods at a takeover, and a different step hash would restart an update.
"""

from hashlib import sha256

import msgspec
from msgspec import Raw

from rollwise.api import go_json
from rollwise.api.memo import by_content, for_latest
from rollwise.api.pod_codec import Object, TemplateError, load_template, newer_fields, normal_form, normalise
from rollwise.api.pod_fields import upstream_pod_types
from rollwise.api.steps import CanaryStep

__all__ = [
    "TemplateError",
    "legacy_pod_template_hash",
    "legacy_step_hash",
    "newer_fields_digest",
    "pod_template_hash",
    "same_steps",
    "step_hash",
    "upstream_pod_template_hash",
]

_SAFE_DIGITS = str.maketrans("0123456789", "456789bcdf")


def pod_template_hash(template: bytes | Raw, collision_count: int | None) -> str:
    """Returns the hash that names a revision. Raises TemplateError if a value has the wrong type.

    It is Argo Rollouts' hash, unless the template has newer fields. Argo Rollouts would ignore those; here they count.
    """
    return _template_hash(bytes(template), collision_count, newer_fields_digest(template), legacy=False)


def upstream_pod_template_hash(template: bytes | Raw, collision_count: int | None) -> str:
    """Returns the hash that Argo Rollouts gives the template from version 1.9 on, in which no newer field counts."""
    return _template_hash(bytes(template), collision_count, "", legacy=False)


def legacy_pod_template_hash(template: bytes | Raw, collision_count: int | None) -> str:
    """Returns the hash that Argo Rollouts gave the template up to version 1.8."""
    return _template_hash(bytes(template), collision_count, "", legacy=True)


@by_content
def newer_fields_digest(template: bytes | Raw) -> str:
    """Returns a digest of the fields that Kubernetes 1.34 does not have, or "" if the template sets none."""
    found = newer_fields(load_template(template))
    return sha256(msgspec.json.encode(found, order="sorted")).hexdigest()[:16] if found else ""


@for_latest
def step_hash(steps: tuple[CanaryStep, ...]) -> str:
    """Returns the hash that `status.currentStepHash` holds for these steps."""
    return _step_hash(msgspec.json.encode(steps or None, order="deterministic"))


def legacy_step_hash(steps: tuple[CanaryStep, ...]) -> str:
    """Returns the hash that Argo Rollouts gave these steps up to version 1.8."""
    return _legacy_step_hash(msgspec.json.encode(steps or None, order="deterministic"))


def same_steps(stored_hash: str, steps: tuple[CanaryStep, ...]) -> bool:
    """Returns whether any release of Argo Rollouts gives these steps that hash."""
    return stored_hash == step_hash(steps) or stored_hash == legacy_step_hash(steps)


@by_content
def _template_hash(template: bytes, collision_count: int | None, newer_digest: str, *, legacy: bool) -> str:
    pod = normalise(load_template(template), _with_creation_timestamp) if legacy else normal_form(template)
    text = go_json.encode(pod)
    if collision_count is not None:
        text += (collision_count % 2**32).to_bytes(8, "little")
    return _digest(text + newer_digest.encode())


def _with_creation_timestamp(type_name: str, value: Object) -> Object:
    """Adds `creationTimestamp: null` to metadata, as Go's types wrote it before Kubernetes 1.34."""
    if type_name != "ObjectMeta":
        return value
    names = (field.name for field in upstream_pod_types()[type_name])
    return {name: value.get(name) for name in names if name in value or name == "creationTimestamp"}


@by_content
def _step_hash(steps: bytes) -> str:
    return _digest(go_json.encode(go_json.respell_numbers(msgspec.json.decode(steps))))


@by_content
def _legacy_step_hash(encoded: bytes) -> str:
    """Returns the step hash of Argo Rollouts up to version 1.8.

    There an analysis step always has `analysisRunMetadata`, and `clusterScope: false` is left out.
    """
    steps = msgspec.json.decode(encoded)
    for step in steps or ():
        analysis = step.get("analysis", {})
        for reference in (*analysis.get("templates", ()), *step.get("experiment", {}).get("analyses", ())):
            if reference.get("clusterScope") is False:
                del reference["clusterScope"]
        analysis.setdefault("analysisRunMetadata", {})
    return _digest(go_json.encode(go_json.respell_numbers(steps)))


def _digest(data: bytes) -> str:
    """Returns the 32-bit FNV-1a hash of `data`, with its decimal digits swapped for characters that spell no words."""
    state = 0x811C9DC5
    for byte in data:
        state = (state ^ byte) * 0x01000193 & 0xFFFFFFFF
    return str(state).translate(_SAFE_DIGITS)
