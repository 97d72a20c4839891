"""What the client needs to know of a kind, and where its objects live on the API server."""

from functools import lru_cache
from typing import Protocol
from urllib.parse import quote

from rollwise.kube.errors import ApiError

Key = tuple[str, str]
"""An object's namespace and name."""


class ApiResource(Protocol):
    """A kind, as far as the client needs it to build paths."""

    @property
    def api_version(self) -> str: ...
    @property
    def kind(self) -> str: ...
    @property
    def plural(self) -> str: ...
    @property
    def namespaced(self) -> bool: ...


class Metadata(Protocol):
    """The fields of an object's metadata that a cache reads."""

    @property
    def name(self) -> str: ...
    @property
    def namespace(self) -> str: ...
    @property
    def uid(self) -> str: ...
    @property
    def resource_version(self) -> str: ...


class Object(Protocol):
    """Anything that an informer can cache."""

    @property
    def metadata(self) -> Metadata: ...


def collection_path(resource: ApiResource, namespace: str) -> str:
    """Returns the path of a kind's objects in one namespace, or in all if that is empty."""
    root = "apis" if "/" in resource.api_version else "api"
    scope = f"/namespaces/{_segment('namespace', namespace)}" if resource.namespaced and namespace else ""
    return f"/{root}/{resource.api_version}{scope}/{resource.plural}"


def object_path(resource: ApiResource, namespace: str, name: str, subresource: str = "") -> str:
    """Returns the path of one object, or of its subresource. Raises a 400 for a name that none can have."""
    path = f"{collection_path(resource, namespace)}/{_segment(f'{resource.kind} name', name)}"
    return f"{path}/{subresource}" if subresource else path


@lru_cache(maxsize=256)
def _segment(what: str, text: str) -> str:
    # The server unquotes a path before it splits it, so quoting cannot make these safe. No object has such a name.
    if text in ("", ".", "..") or "/" in text:
        raise ApiError(400, "BadRequest", f"{text!r} is not a valid {what}")
    return quote(text, safe="", errors="replace")


def key_of(metadata: Metadata) -> Key:
    """Returns an object's namespace and name."""
    return metadata.namespace, metadata.name
