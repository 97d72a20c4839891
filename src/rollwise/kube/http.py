"""The transport to a real API server, over aiohttp, and the choice of the address and proxy that lead there."""

import ipaddress
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]
from weakref import WeakSet

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from rollwise.kube.config import ResolvedConfig
from rollwise.kube.credentials import Credential, Credentials
from rollwise.kube.errors import ConfigError, Unreachable
from rollwise.kube.kubeconfig import User
from rollwise.kube.transport import Request, Response

_CONNECT_SECONDS = 10


@dataclass(slots=True)
class _Attempt:
    """One sending of a request. The connector notes in it whether the connection came from the pool."""

    request: Request
    reused_connection: bool = False


_attempt: ContextVar[_Attempt] = ContextVar("attempt")
"""The attempt that the present task is making. aiohttp passes nothing of ours on to the connector."""


class _Connector(aiohttp.TCPConnector):
    """Notes a connection's reuse, and calls the request's `before_write`. Trace hooks would cost more."""

    def __init__(self) -> None:
        super().__init__(limit=0)  # Each watch holds a connection, so any limit would let watches starve the rest.
        self._used: WeakSet[object] = WeakSet()

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        """Returns a connection, on which aiohttp sends the request at once. Making one can take seconds."""
        attempt = _attempt.get()
        attempt.reused_connection = False  # aiohttp itself tries some requests twice.
        connection = await super().connect(*args, **kwargs)
        attempt.reused_connection = connection.protocol in self._used
        self._used.add(connection.protocol)
        if check := attempt.request.before_write:
            try:
                check()
            except BaseException:
                connection.release()
                raise
        return connection


@dataclass(slots=True)
class _Response:
    """Makes a `Response` of aiohttp's."""

    _response: aiohttp.ClientResponse

    @property
    def status(self) -> int:
        return self._response.status

    @property
    def retry_after(self) -> float | None:
        seconds = self._response.headers.get("Retry-After", "")
        return float(seconds) if seconds.isdecimal() else None

    async def read(self) -> bytes:
        return await self._response.read()

    def chunks(self) -> AsyncIterator[bytes]:
        return self._response.content.iter_any()


class HttpTransport:
    """A `Transport` with a pool of connections, which authenticates each request."""

    def __init__(self, target: ResolvedConfig, credentials: Credentials, user_agent: str, *, alias: str = "") -> None:
        """Given an alias, messages call the server by that and name no host."""
        url = server_url(target)
        self._url, self._alias = str(url).rstrip("/"), alias
        self.server = alias or self._url
        self._secure = url.scheme == "https"
        self._proxy = proxy_for(url, target.cluster.proxy_url)
        self._server_name = target.cluster.tls_server_name or None
        self._credentials = credentials
        self._headers = [("User-Agent", user_agent), *_impersonation(target.user)]
        self._session = aiohttp.ClientSession(
            connector=_Connector(),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        """Closes all connections."""
        await self._session.close()

    async def credential(self) -> Credential | None:
        """Returns the current credential, or None for plain HTTP: like kubectl, we send no secret in the clear."""
        return await self._credentials.current() if self._secure else None

    @asynccontextmanager
    async def open(self, request: Request) -> AsyncIterator[Response]:
        """Sends the request, and yields the response. Raises Unreachable if the connection fails."""
        try:
            async with await self._send_authenticated(request) as response:
                yield _Response(response)
        except aiohttp.ClientError as error:
            route = f" through the proxy {self._proxy.origin()}" if self._proxy and not self._alias else ""
            cause = _describe(error, quoting=not self._alias)
            # Not chained: aiohttp's errors carry the request's headers.
            raise Unreachable(f"cannot reach {self.server}{route}: {cause}") from None

    async def _send_authenticated(self, request: Request) -> aiohttp.ClientResponse:
        """Sends the request, and once more after a 401 if there is a new credential by then."""
        credential = await self.credential()
        response = await self._send_on_live_connection(request, credential)
        if response.status != 401 or credential is None:
            return response
        await response.read()
        if await self._credentials.renew(credential):
            return await self._send_on_live_connection(request, await self.credential())
        return response

    async def _send_on_live_connection(self, request: Request, credential: Credential | None) -> aiohttp.ClientResponse:
        """Sends the request, and again if it is repeatable and a pooled connection turns out to be closed."""
        # Each failure takes one stale connection out of the pool, so this ends with a new connection at the latest.
        while True:
            attempt = _Attempt(request)
            try:
                return await self._send(attempt, credential)
            except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, aiohttp.ClientConnectionResetError):
                if not (attempt.reused_connection and request.repeatable):
                    raise

    async def _send(self, attempt: _Attempt, credential: Credential | None) -> aiohttp.ClientResponse:
        request, headers = attempt.request, [*self._headers, ("Accept", attempt.request.accept)]
        if request.body is not None:
            headers.append(("Content-Type", request.content_type))
        if credential and credential.authorization:
            headers.append(("Authorization", credential.authorization))
        _attempt.set(attempt)
        return await self._session.request(
            request.method,
            URL(self._url + request.path, encoded=True),
            data=request.body,
            headers=headers,
            ssl=credential.tls if credential else True,
            server_hostname=self._server_name if credential else None,
            proxy=self._proxy,
            allow_redirects=False,
        )


def _impersonation(user: User) -> list[tuple[str, str]]:
    """Returns the headers for `--as` and its relatives."""
    headers = [("Impersonate-User", user.as_user), ("Impersonate-Uid", user.as_uid)]
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    headers = [(name, value) for name, value in headers if value]
    if headers and not user.as_user:
        raise ConfigError("impersonating a group or a UID also needs a user: pass --as")
    if not all(value.isprintable() for _, value in headers):
        raise ConfigError("the user or group to impersonate holds a control character")
    return headers


def _describe(error: aiohttp.ClientError, *, quoting: bool) -> str:
    """Says in plain words why a connection failed. Without `quoting`, it leaves out what could name the host."""
    match error:
        case aiohttp.ClientConnectorCertificateError() if not quoting:
            return "its certificate is not trusted"
        case aiohttp.ClientConnectorCertificateError():
            return f"its certificate is not trusted ({getattr(error.certificate_error, 'verify_message', '')})"
        case aiohttp.ClientSSLError() | aiohttp.ClientConnectorDNSError():
            return error.strerror or "the handshake failed"
        case aiohttp.ClientConnectorError() if error.errno:
            return os.strerror(error.errno)
        case aiohttp.ClientConnectorError():  # Its own text has the repr of the TLS context.
            return "the connection was cut" if isinstance(error.os_error, ConnectionError) else "no connection was made"
        case aiohttp.ClientHttpProxyError():
            return f"the proxy answered {error.status} {error.message}"
        case aiohttp.ClientResponseError():
            return "its answer is not HTTP"
        case aiohttp.ConnectionTimeoutError():
            return f"no connection within {_CONNECT_SECONDS} s"
        case aiohttp.ClientPayloadError() | aiohttp.ServerDisconnectedError():
            return "the connection was cut"
        case _:
            return str(error) if quoting else type(error).__name__


def server_url(target: ResolvedConfig) -> URL:
    """Returns the API server's URL, without any user or password in it."""
    cluster, user = target.cluster, target.user
    # A bare host:port is HTTPS if anything about TLS is configured, as it is for kubectl.
    secure = (
        cluster.certificate_authority
        or cluster.certificate_authority_data
        or cluster.insecure_skip_tls_verify
        or user.client_certificate
        or user.client_certificate_data
    )
    return _url("server address", cluster.server, "https" if secure else "http").with_user(None)


def proxy_for(server: URL, configured: str) -> URL | None:
    """Returns the kubeconfig's proxy, or else the environment's unless NO_PROXY exempts the server."""
    if configured:
        return _url("proxy-url", configured, "http")
    variable = f"{server.scheme.upper()}_PROXY"
    if (proxy := _setting(variable)) and not _is_exempt(server):
        return _url(variable, proxy, "http")
    return None


def _is_exempt(server: URL) -> bool:
    """Returns whether the server is on loopback, or matches NO_PROXY by name or address range."""
    host = server.host or ""
    rules = [rule.strip() for rule in _setting("NO_PROXY").split(",")]
    if host == "localhost" or "*" in rules or any(_in_range(host, rule) for rule in ("127.0.0.0/8", "::1", *rules)):
        return True
    names = ",".join(rule.removeprefix("*") for rule in rules)
    return bool(proxy_bypass_environment(f"{host}:{server.port}", {"no": names}))


def _in_range(host: str, rule: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(rule, strict=False)
    except ValueError:
        return False


def _setting(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _url(what: str, text: str, default_scheme: str) -> URL:
    # The text stays out of the errors, since a URL may hold a password.
    try:
        url = URL(text if "://" in text else f"{default_scheme}://{text}")
    except ValueError:
        url = URL()
    if not url.host:
        raise ConfigError(f"the {what} is not a valid URL")
    if url.scheme not in ("http", "https"):
        raise ConfigError(f"the {what} uses {url.scheme}; only http and https are supported")
    return url
