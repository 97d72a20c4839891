"""The API server in memory: its verbs, preconditions and errors, on top of the namespaces' stores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import parse_qsl, unquote

import jsonpatch
import msgspec
from jsonpointer import JsonPointer, JsonPointerException

from rollwise.offline.cluster.budgets import is_eviction_allowed
from rollwise.offline.cluster.objects import Json, apply_merge_patch, get_in, selector
from rollwise.offline.cluster.store import NAMESPACE, Change, Store, Versions

_ALWAYS_SERVED = (
    *("rollouts", "analysisruns", "experiments", "analysistemplates", "clusteranalysistemplates"),
    *("replicasets", "deployments", "pods", "podtemplates", "jobs", "services", "ingresses"),
    *("statefulsets", "controllerrevisions", "poddisruptionbudgets"),
    *("events", "leases", "secrets", "configmaps"),
)
_DISCOVERED = {"rollwise.dev/v1alpha1": "freezes"}


class StatusError(Exception):
    """An error response, with the `Status` object that the API server would send."""

    def __init__(self, code: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.status: Json = {"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message}


@dataclass(frozen=True, slots=True)
class RequestInfo:
    """What a request's URL addresses."""

    plural: str
    name: str
    subresource: str
    query: dict[str, str]
    namespace: str = ""
    group_version: str = ""

    @property
    def is_watch(self) -> bool:
        return self.query.get("watch") == "true"

    @property
    def selects(self) -> Callable[[Json], bool]:
        """The predicate for the objects that the label and field selectors match."""
        return selector(self.query.get("labelSelector", ""), self.query.get("fieldSelector", ""))


@lru_cache(maxsize=1024)
def request_info(url: str) -> RequestInfo:
    """Parses the path and query of a request, such as `/apis/apps/v1/namespaces/shop/replicasets/web`."""
    path, _, query = url.partition("?")
    parts = [unquote(part) for part in path.split("/")[3 if path.startswith("/api/") else 4 :]]
    is_namespaced = parts[:1] == ["namespaces"]
    plural, name, subresource = [*(parts[2:] if is_namespaced else parts), "", "", ""][:3]
    namespace, group_version = parts[1] if is_namespaced else "", "/".join(path.split("/")[2:4])
    return RequestInfo(plural, name, subresource, dict(parse_qsl(query)), namespace, group_version)


Admission = Callable[[RequestInfo, Json | None, Json | None], Json | None]
"""Given an object as it is and as a write would leave it, returns what to store. Raises StatusError to refuse."""


class Server:
    """Answers requests at once. Delays and lost messages are the transport's job."""

    def __init__(self, stores: Mapping[str, Store], versions: Versions) -> None:
        self.served = set(_ALWAYS_SERVED)
        """The plurals that exist. Add one to install its CRD."""
        self.is_down = False
        self.admission: Admission = lambda _request, _old, new: new
        self.events: list[Json] = []
        """The bodies of all writes of Events."""
        self._stores, self._versions = stores, versions

    def handle(self, method: str, request: RequestInfo, body: bytes | None, content_type: str) -> tuple[int, Json]:
        """Carries out a request that is not a watch, and returns the HTTP status and the body."""
        try:
            self._require_kind(request)
            return 201 if method == "POST" else 200, self._perform(method, request, body, content_type)
        except StatusError as error:
            return error.code, error.status

    def watch(self, request: RequestInfo, send: Callable[[str, Json], None]) -> Callable[[], None]:
        """Starts a watch that calls `send` with each event's type and object, and returns a function that stops it.

        Raises StatusError if the kind is not served.
        """
        self._require_kind(request)
        stores, plural, selects, versions = self._stores_for(request), request.plural, request.selects, self._versions
        asked = request.query.get("resourceVersion", "0")
        # A watch that begins at a resourceVersion that is yet to come stays silent until then.
        start = versions.latest if asked == "0" else versions.of(asked)

        def changed(change: Change) -> None:
            if change.version > start and (event := _watch_event(change, selects, versions)):
                send(*event)

        def stop() -> None:
            for store in stores:
                store.unlisten(plural, changed)

        if asked == "0":
            for obj in self._list(request)["items"]:
                send("ADDED", obj)
        elif start < versions.compacted:
            send("ERROR", StatusError(410, "Expired", f"too old resource version: {asked}").status)
            return stop
        for change in sorted((past for store in stores for past in store.since(plural, start)), key=_version):
            changed(change)
        for store in stores:
            store.listen(plural, changed)
        return stop

    def _stores_for(self, request: RequestInfo) -> list[Store]:
        """Returns the store of the request's namespace, or all stores. An unknown namespace counts as `default`."""
        return (
            [self._stores.get(request.namespace, self._stores[NAMESPACE])]
            if request.namespace
            else [*self._stores.values()]
        )

    def _require_kind(self, request: RequestInfo) -> None:
        # Of the discovery API, whose requests name no kind, it has only the group of Freezes.
        if (request.plural or _DISCOVERED.get(request.group_version)) not in self.served:
            raise StatusError(404, "NotFound", "the server could not find the requested resource")

    def _perform(self, method: str, request: RequestInfo, body: bytes | None, content_type: str) -> Json:
        store, plural = self._stores_for(request)[0], request.plural
        sent = msgspec.json.decode(body) if body else {}
        if not plural:
            return {"kind": "APIResourceList"}
        if plural == "events" and method != "GET":
            self.events.append(sent)
            return {}
        if not request.name:
            return self._list(request) if method == "GET" else self._create(store, request, apply_merge_patch({}, sent))
        if (old := store.get(plural, request.name)) is None:
            raise StatusError(404, "NotFound", f'{plural} "{request.name}" not found')
        if method == "GET":
            return old
        if method == "DELETE" or request.subresource == "eviction":
            return self._delete(store, request, old, sent.get("deleteOptions", sent))
        new = apply_merge_patch({}, sent) if method == "PUT" else _with_patch(old, sent, content_type)
        _check_preconditions(old, new["metadata"])
        return store.update(
            plural, old, self.admission(request, old, new) or new, status=request.subresource == "status"
        )

    def _list(self, request: RequestInfo) -> Json:
        """Returns all matching objects in one page, which a server may do whatever the `limit`."""
        found = (obj for store in self._stores_for(request) for obj in store.all(request.plural))
        items = sorted(filter(request.selects, found), key=lambda obj: obj["metadata"]["name"])
        return {"metadata": {"resourceVersion": self._versions.resource_version}, "items": items}

    def _create(self, store: Store, request: RequestInfo, new: Json) -> Json:
        if store.get(request.plural, name := new["metadata"]["name"]):
            raise StatusError(409, "AlreadyExists", f'{request.plural} "{name}" already exists')
        return store.create(request.plural, self.admission(request, None, new) or new)

    def _delete(self, store: Store, request: RequestInfo, old: Json, options: Json) -> Json:
        _check_preconditions(old, get_in(options, "preconditions", default={}))
        self.admission(request, old, None)
        if request.subresource == "eviction" and not is_eviction_allowed(store, old):
            raise StatusError(
                429, "TooManyRequests", "Cannot evict pod as it would violate the pod's disruption budget."
            )
        if options.get("dryRun"):
            return {"kind": "Status", "status": "Success", "metadata": {}}
        store.delete(request.plural, request.name, foreground=options.get("propagationPolicy") == "Foreground")
        terminating = None if request.subresource else store.get(request.plural, request.name)
        return terminating or {"kind": "Status", "status": "Success", "metadata": {}}


def _watch_event(change: Change, selects: Callable[[Json], bool], versions: Versions) -> tuple[str, Json] | None:
    """Returns the event that a watch gets for a change, if any. An object that stops matching counts as deleted."""
    before, after = (obj if obj and selects(obj) else None for obj in (change.before, change.after))
    if after:
        return "MODIFIED" if before else "ADDED", after
    deleted_at = {"metadata": {"resourceVersion": str(change.version - versions.lost)}}
    return ("DELETED", apply_merge_patch(before, deleted_at)) if before else None


def _version(change: Change) -> int:
    return change.version


def _with_patch(old: Json, patch: Json | list[Json], content_type: str) -> Json:
    """Returns the object with a merge patch or a JSON patch applied. Raises StatusError if that fails."""
    if "json-patch" not in content_type or not isinstance(patch, list):
        return dict(apply_merge_patch(old, patch))
    try:
        return dict(jsonpatch.apply_patch(old, [each for each in patch if not _tests_for_absent_key(each, old)]))
    except (jsonpatch.JsonPatchException, JsonPointerException) as error:
        raise StatusError(422, "Invalid", f"the server rejected our request: {error}") from None


def _tests_for_absent_key(operation: Json, obj: Json) -> bool:
    """Returns whether it is a test for null, of a key that an existing map lacks. In Kubernetes such a test holds."""
    if operation.get("op") != "test" or operation.get("value", "") is not None:
        return False
    parent, key = JsonPointer(operation["path"]).to_last(obj)
    return isinstance(parent, dict) and key not in parent


def _check_preconditions(live: Json, preconditions: Json) -> None:
    """Raises a conflict if the request names another uid or resourceVersion than the object has."""
    for key in ("uid", "resourceVersion"):
        if preconditions.get(key) not in (None, live["metadata"][key]):
            raise StatusError(409, "Conflict", "the object has been modified; please apply your changes and try again")
