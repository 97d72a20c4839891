"""The API server's verbs. Responses are bytes, so that each caller decodes only the fields that it reads."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cache
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

import msgspec

from rollwise import nesting
from rollwise.kube.errors import ApiError, Unreachable
from rollwise.kube.resources import ApiResource, collection_path, object_path
from rollwise.kube.throttling import LONGEST_WAIT, Address, RateLimiter, RetryAfter
from rollwise.kube.transport import Request, Transport

T = TypeVar("T")

Observer = Callable[[ApiResource, str, str, str, int], None]
"""Is called for each attempt with resource, namespace, name, verb (`Get`, `Patch`...) and status code, or 0."""

DEFAULT_TIMEOUT = 30.0

_PAGE_SIZE = 250
_LIST_RESTARTS = 2
# A dead connection looks like a quiet watch. The server is asked to end each watch early, so a longer silence is death.
_WATCH_SECONDS = 45
_WATCH_GRACE = 10
_RETRY_AFTER_ATTEMPTS = 5


class PatchType(StrEnum):
    """The content types of the kinds of patch."""

    MERGE = "application/merge-patch+json"
    JSON = "application/json-patch+json"
    STRATEGIC = "application/strategic-merge-patch+json"


@dataclass(frozen=True)
class ObjectList(Generic[T]):
    """The items of all pages of a list, and its resourceVersion."""

    items: list[T]
    resource_version: str


class WatchEvent(msgspec.Struct, gc=False):
    """One line of a watch."""

    type: str
    """ADDED, MODIFIED, DELETED or BOOKMARK."""
    object: msgspec.Raw


class _ListMeta(msgspec.Struct, rename={"resource_version": "resourceVersion", "next_page": "continue"}):
    """The metadata of one page of a list."""

    resource_version: str = ""
    next_page: str = ""


class _List(msgspec.Struct):
    """One page of a list, with its items still encoded."""

    metadata: _ListMeta
    items: list[msgspec.Raw] | None = None


_LISTS = msgspec.json.Decoder(_List)
_EVENTS = msgspec.json.Decoder(WatchEvent)


_Observed = tuple[ApiResource, str, str, str]


@dataclass(frozen=True)
class Client:
    """A client for one API server. Every method raises KubeError, and a write also whatever `before_write` does."""

    transport: Transport
    namespace: str = "default"
    """The connection's default namespace. Every request names its own."""
    timeout: float = DEFAULT_TIMEOUT
    limiter: RateLimiter | None = None
    before_write: Callable[[], None] | None = None
    """Is called just before each write leaves, and stops it by raising. The controller checks its Lease here."""
    field_manager: str = ""
    observer: Observer | None = None
    watch_seconds: int = _WATCH_SECONDS
    metadata_only: bool = False
    """Whether lists and watches bring only each object's metadata."""
    retry_after: RetryAfter = field(default_factory=RetryAfter, compare=False)

    def with_options(
        self,
        *,
        limiter: RateLimiter | None = None,
        before_write: Callable[[], None] | None = None,
        field_manager: str = "",
        observer: Observer | None = None,
    ) -> "Client":
        """Returns a client over the same connections, with these options changed."""
        return replace(
            self,
            limiter=limiter or self.limiter,
            before_write=before_write or self.before_write,
            field_manager=field_manager or self.field_manager,
            observer=observer or self.observer,
        )

    async def get(self, resource: ApiResource, namespace: str, name: str) -> bytes:
        """Gets one object."""
        request = Request("GET", object_path(resource, namespace, name))
        return await self._send(request, (resource, namespace, name, "Get"))

    async def list(
        self,
        resource: ApiResource,
        namespace: str,
        decode: Callable[[msgspec.Raw], T],
        *,
        labels: str = "",
        fields: str = "",
    ) -> ObjectList[T]:
        """Lists the latest state of all matching objects, page by page, from one consistent snapshot."""
        for _ in range(_LIST_RESTARTS):
            try:
                return await self._list_pages(resource, namespace, decode, labels, fields)
            except ApiError as error:
                if error.code != 410:  # The snapshot expired between two pages.
                    raise
        return await self._list_pages(resource, namespace, decode, labels, fields)

    async def latest_version(self, resource: ApiResource, namespace: str, *, fields: str = "") -> str:
        """Returns the resourceVersion that the server has reached, from a list of one item."""
        request = self._list_request(collection_path(resource, namespace) + _query(limit=1, fieldSelector=fields))
        body = await self._send(request, (resource, namespace, "", "List"), envelope=2)
        return self._decode(_LISTS.decode, body).metadata.resource_version

    async def watch(
        self,
        resource: ApiResource,
        namespace: str,
        resource_version: str,
        *,
        labels: str = "",
        fields: str = "",
        on_open: Callable[[], None] | None = None,
    ) -> AsyncGenerator[WatchEvent, None]:
        """Yields the changes and bookmarks after a version. It ends within a minute: resume from the last one seen.

        An ERROR event is raised as an ApiError; code 410 asks for a new list.
        """
        path = collection_path(resource, namespace) + _query(
            watch="true",
            allowWatchBookmarks="true",
            resourceVersion=resource_version,
            timeoutSeconds=self.watch_seconds,
            labelSelector=labels,
            fieldSelector=fields,
        )
        request = self._list_request(path, is_watch=True)
        await self.retry_after.wait(self._address(request))
        async with AsyncExitStack() as stack:
            response = await self._within(self.timeout, stack.enter_async_context(self.transport.open(request)))
            self._observe((resource, namespace, "", "Watch"), response.status)
            if response.status != 200:
                error = ApiError.from_response(response.status, await self._within(self.timeout, response.read()))
                self.retry_after.note(self._address(request), response.retry_after, error)
                raise error
            if on_open:
                on_open()
            chunks, unfinished = response.chunks(), b""
            while chunk := await self._within(self.watch_seconds + _WATCH_GRACE, anext(chunks, b"")):
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                for line in filter(None, lines):
                    event = self._decode(_EVENTS.decode, nesting.fold(line, envelope=1))
                    if event.type == "ERROR":
                        error = ApiError.from_response(500, bytes(event.object))
                        self.retry_after.note(self._address(request), error.retry_after, error)
                        raise error
                    yield event

    async def create(
        self, resource: ApiResource, namespace: str, body: Any, *, name: str = "", subresource: str = ""
    ) -> bytes:
        """Creates an object or, given a name and a subresource, something under one, such as a pod's eviction."""
        path = (
            object_path(resource, namespace, name, subresource) if subresource else collection_path(resource, namespace)
        )
        request = Request(
            "POST", self._with_field_manager(path), _encode(body), repeatable=False, before_write=self.before_write
        )
        return await self._send(request, (resource, namespace, name, "Create"))

    async def replace(self, resource: ApiResource, namespace: str, name: str, body: Any) -> bytes:
        """Updates a whole object."""
        request = Request(
            "PUT",
            self._with_field_manager(object_path(resource, namespace, name)),
            _encode(body),
            before_write=self.before_write,
        )
        return await self._send(request, (resource, namespace, name, "Update"))

    async def patch(
        self,
        resource: ApiResource,
        namespace: str,
        name: str,
        body: Any,
        *,
        subresource: str = "",
        type: PatchType = PatchType.MERGE,
    ) -> bytes:
        """Patches an object, or one of its subresources."""
        path = self._with_field_manager(object_path(resource, namespace, name, subresource))
        request = Request(
            "PATCH", path, _encode(body), type.value, repeatable=type != PatchType.JSON, before_write=self.before_write
        )
        return await self._send(request, (resource, namespace, name, "Patch"))

    async def apply(
        self, resource: ApiResource, namespace: str, name: str, body: Any, *, force: bool = False, dry_run: bool = False
    ) -> bytes:
        """Applies an object on the server's side, which needs a field manager."""
        query = _query(fieldManager=self.field_manager, force="true" if force else "", dryRun="All" if dry_run else "")
        path = object_path(resource, namespace, name) + query
        request = Request("PATCH", path, _encode(body), "application/apply-patch+yaml", before_write=self.before_write)
        return await self._send(request, (resource, namespace, name, "Patch"))

    async def delete(
        self,
        resource: ApiResource,
        namespace: str,
        name: str,
        *,
        uid: str = "",
        resource_version: str = "",
        grace_period: int | None = None,
        foreground: bool = False,
    ) -> bytes:
        """Deletes an object, and returns it or a Status. With `foreground`, it stays until its dependents are gone."""
        options = {
            "preconditions": {"uid": uid or None, "resourceVersion": resource_version or None},
            "gracePeriodSeconds": grace_period,
            # Background is the default for most kinds, but a Job's pods would be orphaned.
            "propagationPolicy": "Foreground" if foreground else "Background",
        }
        request = Request(
            "DELETE", object_path(resource, namespace, name), _encode(options), before_write=self.before_write
        )
        return await self._send(request, (resource, namespace, name, "Delete"))

    async def raw(self, method: str, path: str, body: Any = None) -> bytes:
        """Sends any other request. The path is sent as it is, so the caller quotes it."""
        reads = method == "GET"
        content_type = PatchType.MERGE.value if method == "PATCH" else "application/json"
        content = None if body is None else _encode(body)
        return await self._send(
            Request(method, path, content, content_type, reads, None if reads else self.before_write)
        )

    def _list_request(self, path: str, *, is_watch: bool = False) -> Request:
        """Returns the request for a list or a watch, which with `metadata_only` asks for no more than that."""
        if not self.metadata_only:
            return Request("GET", path)
        kind = "PartialObjectMetadata" if is_watch else "PartialObjectMetadataList"
        return Request("GET", path, accept=f"application/json;as={kind};g=meta.k8s.io;v=v1, application/json")

    async def _list_pages(
        self, resource: ApiResource, namespace: str, decode: Callable[[msgspec.Raw], T], labels: str, fields: str
    ) -> ObjectList[T]:
        items: list[T] = []
        position: dict[str, str] = {}
        while True:
            query = _query(limit=_PAGE_SIZE, labelSelector=labels, fieldSelector=fields, **position)
            request = self._list_request(collection_path(resource, namespace) + query)
            page = self._decode(_LISTS.decode, await self._send(request, (resource, namespace, "", "List"), envelope=2))
            # Without the copy, a Raw field of one decoded object would keep the whole page alive.
            items.extend(decode(item.copy()) for item in page.items or ())
            if not page.metadata.next_page:
                return ObjectList(items, page.metadata.resource_version)
            position = {"continue": page.metadata.next_page}

    async def _send(self, request: Request, observed: _Observed | None = None, *, envelope: int = 0) -> bytes:
        """Sends a request, again if Retry-After asks for a short wait, and returns the body. See `nesting.fold`."""
        address, attempts, waited = self._address(request), 0, 0.0
        while True:
            waited += await self.retry_after.wait(address, LONGEST_WAIT - waited)
            status, seconds, body = await self._attempt(request, observed)
            if status < 300:
                return nesting.fold(body, envelope=envelope)
            error, attempts = ApiError.from_response(status, body), attempts + 1
            if not self.retry_after.note(address, seconds, error) or attempts >= _RETRY_AFTER_ATTEMPTS:
                raise error

    def _address(self, request: Request) -> Address:
        return self.transport.server, request.method, request.path.partition("?")[0]

    async def _attempt(self, request: Request, observed: _Observed | None) -> tuple[int, float | None, bytes]:
        """Sends a request once, and returns the status code, the seconds of Retry-After, and the body."""
        if self.limiter:
            await self.limiter.wait()
        if request.before_write:
            request.before_write()
        try:
            result = await self._within(self.timeout, self._exchange(request))
        except Unreachable:
            self._observe(observed, 0)
            raise
        self._observe(observed, result[0])
        return result

    async def _exchange(self, request: Request) -> tuple[int, float | None, bytes]:
        async with self.transport.open(request) as response:
            return response.status, response.retry_after, await response.read()

    async def _within(self, seconds: float, pending: Awaitable[T]) -> T:
        """Awaits a part of a response, and raises Unreachable if it takes longer than `seconds`."""
        try:
            async with asyncio.timeout(seconds) as deadline:
                return await pending
        except TimeoutError:
            if not deadline.expired():  # The transport's own, which it explains better.
                raise
            raise Unreachable(f"no answer from {self.transport.server} within {seconds:g} s") from None

    def _decode(self, read: Callable[[bytes], T], body: bytes) -> T:
        try:
            return read(body)
        except msgspec.DecodeError as error:
            raise Unreachable(f"{self.transport.server} does not answer as a Kubernetes API server: {error}") from None

    def _observe(self, observed: _Observed | None, status: int) -> None:
        if self.observer and observed:
            self.observer(*observed, status)

    def _with_field_manager(self, path: str) -> str:
        return path + _field_manager_query(self.field_manager)


@cache
def _field_manager_query(name: str) -> str:
    return _query(fieldManager=name)


def _query(**parameters: str | int) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value})
    return f"?{query}" if query else ""


def _encode(body: Any) -> bytes:
    return nesting.unfold(body if isinstance(body, bytes) else msgspec.json.encode(body))
