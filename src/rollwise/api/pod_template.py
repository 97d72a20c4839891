"""Reads parts of a pod template and compares templates. A template otherwise stays the JSON that its author wrote."""

from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw, field

from rollwise.api.decoding import FieldDecodeError, decode_readable
from rollwise.api.memo import by_content
from rollwise.api.meta import PodMetadata
from rollwise.api.names import HASH_LABEL
from rollwise.api.pod_codec import Object, TemplateError, load_template, newer_fields, normal_form, normalise
from rollwise.api.pod_fields import upstream_pod_types
from rollwise.api.values import parse_quantity
from rollwise.api.wire import ApiStruct

_FILE_MODE = {"defaultMode": 0o644}
_DEFAULTS: dict[str, Object] = {
    "PodSpec": {
        "dnsPolicy": "ClusterFirst",
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "terminationGracePeriodSeconds": 30,
    },
    "Container": {"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"},
    "ContainerPort": {"protocol": "TCP"},
    "Probe": {"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3},
    "HTTPGetAction": {"path": "/", "scheme": "HTTP"},
    "GRPCAction": {"service": ""},
    "ObjectFieldSelector": {"apiVersion": "v1"},
    "FileKeySelector": {"optional": False},
    "SecretVolumeSource": _FILE_MODE,
    "ConfigMapVolumeSource": _FILE_MODE,
    "DownwardAPIVolumeSource": _FILE_MODE,
    "ProjectedVolumeSource": _FILE_MODE,
    "ServiceAccountTokenProjection": {"expirationSeconds": 3600},
    "HostPathVolumeSource": {"type": ""},
    "PersistentVolumeClaimSpec": {"volumeMode": "Filesystem"},
    "ISCSIVolumeSource": {"iscsiInterface": "default"},
    "RBDVolumeSource": {"pool": "rbd", "user": "admin", "keyring": "/etc/ceph/keyring"},
    "AzureDiskVolumeSource": {"cachingMode": "ReadWrite", "fsType": "ext4", "readOnly": False, "kind": "Shared"},
    "ScaleIOVolumeSource": {"storageMode": "ThinProvisioned", "fsType": "xfs"},
}
"""What the API server fills into a ReplicaSet's pod template, by Go type."""


def _with_defaults(type_name: str, value: Object) -> Object:
    """Returns a normalised object with the API server's defaults, except those that are empty objects."""
    value = _DEFAULTS.get(type_name, {}) | {name: item for name, item in value.items() if item is not None}
    match type_name:
        case "Container":
            value.setdefault("imagePullPolicy", _pull_policy(value.get("image", "")))
        case "ImageVolumeSource":
            value.setdefault("pullPolicy", _pull_policy(value.get("reference", "")))
        case "PodSpec" if "serviceAccount" in value:
            value.setdefault("serviceAccountName", value.pop("serviceAccount"))
    return value


def _pull_policy(image: str) -> str:
    """Returns the default pull policy of an image: Always for `latest` or no tag, otherwise IfNotPresent."""
    name, _, digest = image.partition("@")
    repository, _, tag = name.rpartition("/")[2].partition(":")
    # A name that does not parse, as with capitals in it, has no tag, not even the implied one.
    parses = bool(repository) and repository == repository.lower()
    return "Always" if parses and (tag == "latest" or not (tag or digest)) else "IfNotPresent"


class _Metadata(ApiStruct, frozen=True, kw_only=True):
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)


class _Template(ApiStruct, frozen=True, kw_only=True):
    metadata: _Metadata = field(default_factory=_Metadata)


class _Image(ApiStruct, frozen=True, kw_only=True):
    image: str = ""


class _Containers(ApiStruct, frozen=True, kw_only=True):
    containers: tuple[_Image, ...] = ()


class _Images(ApiStruct, frozen=True, kw_only=True):
    spec: _Containers = _Containers()


_TEMPLATE = msgspec.json.Decoder(_Template)
_IMAGES = msgspec.json.Decoder(_Images)


def template_metadata(template: bytes | Raw) -> PodMetadata:
    """Returns the labels and annotations of the template's pods.

    Those that cannot be read are left out; validation reports them.
    """
    try:
        metadata = decode_readable(_TEMPLATE, template or b"{}")[0].metadata
    except FieldDecodeError:
        return PodMetadata()
    return PodMetadata(labels=metadata.labels, annotations=metadata.annotations)


def has_other_images(template: bytes | Raw, other: bytes | Raw) -> bool:
    """Returns whether the containers' images differ. That tells most templates apart at a fraction of the cost."""
    try:
        return _IMAGES.decode(template) != _IMAGES.decode(other)
    except msgspec.DecodeError:
        return False


def container_ports(template: bytes | Raw) -> list[Object]:
    """Lists the ports that the template's containers declare. Raises TemplateError."""
    containers = normal_form(bytes(template))["spec"]["containers"] or ()
    return [port for container in containers for port in container.get("ports", ())]


@by_content
def declares_no_port(template: Raw) -> bool:
    """Returns whether no container declares a port. False for a template that is absent or cannot be read."""
    try:
        return bool(template) and not container_ports(template)
    except TemplateError:
        return False


def is_empty_template(template: bytes | Raw) -> bool:
    """Returns whether the template is absent, or only the skeleton that Go clients write for an absent one."""
    try:
        return _is_blank(load_template(template))
    except TemplateError:
        return False


def _is_blank(value: Any) -> bool:
    return all(map(_is_blank, value.values())) if isinstance(value, dict) else value in (None, [])


def same_template(wanted: bytes | Raw, live: Object) -> bool:
    """Returns whether the API server would store `wanted` as `live`, the hash label aside.

    Newer fields must be equal as written, since their defaults are not known.
    """
    return same_upstream_fields(wanted, live) and newer_fields(load_template(wanted)) == newer_fields(live)


def same_upstream_fields(wanted: bytes | Raw, live: Object) -> bool:
    """Returns whether the two templates mean the same in the fields that Argo Rollouts knows."""
    try:
        return _comparable_template(bytes(wanted)) == normalise(live, _comparable)
    except TemplateError:
        return False


@lru_cache(maxsize=16)
def _comparable_template(template: bytes) -> Object:
    return normalise(load_template(template), _comparable)


def _comparable(type_name: str, value: Object) -> Object:
    """Returns a normalised object in a form that is equal for all the ways of saying the same thing."""
    value = _with_defaults(type_name, value)
    if type_name == "ObjectMeta":
        value.get("labels", {}).pop(HASH_LABEL, None)
    for name, field_type, *_ in upstream_pod_types()[type_name]:
        if name not in value:
            continue
        if field_type == "{}Quantity":
            value[name] = {key: parse_quantity(text).thousandths for key, text in value[name].items()}
        elif field_type.endswith("Quantity"):
            value[name] = parse_quantity(value[name]).value
        # An empty selector matches everything and an absent one nothing, so those two are not alike.
        elif value[name] in ({}, []) and field_type != "*LabelSelector":
            del value[name]
    return value
