"""The only module that touches the network.

It uses httpcore2, the connection pool under httpx2, to spare each run the import of the rest. That
follows no redirect and keeps no cookie, so a header goes only to the URL it was given for.
"""

import os
import ssl
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from urllib.parse import SplitResult, unquote, urlsplit

import anyio
import anyio.lowlevel
import httpcore2

from omk_agent_core.providers.faults import Fault

_CONNECT_TIMEOUT_S = 30
_KEEP_ALIVE_S = 90
_DRAIN_S = 0.25
_BROKEN = (
    httpcore2.NetworkError,
    httpcore2.ProtocolError,
    httpcore2.ProxyError,
    httpcore2.TimeoutException,
    OSError,
)


class _Watch:
    """The time limits of one request. No scope outlives one wait, so callers may yield."""

    def __init__(self, host: str, idle_ms: float | None, total_ms: float | None) -> None:
        self._host = host
        self._idle_s = idle_s = idle_ms / 1000 if idle_ms else None
        self._total_s = total_ms / 1000 if total_ms else None
        self._deadline = anyio.current_time() + self._total_s if self._total_s else None
        connect_s = min(idle_s or _CONNECT_TIMEOUT_S, _CONNECT_TIMEOUT_S)
        self.timeouts = {"connect": connect_s, "read": idle_s, "write": idle_s}
        """For the pool, which times each use of its socket."""

    @contextmanager
    def waiting(self) -> Iterator[None]:
        scope = anyio.CancelScope(deadline=self._deadline) if self._deadline else None
        try:
            with scope or nullcontext():
                yield
        except (httpcore2.ReadTimeout, httpcore2.WriteTimeout):
            silence = f"for {self._idle_s:g} s" if self._idle_s else "for too long"
            raise Fault.of("network", f"Timed out: {self._host} was silent {silence}.") from None
        except _BROKEN as error:
            reason = str(error) or type(error).__name__
            if "CERTIFICATE_VERIFY_FAILED" in reason:
                message = f"{self._host} is not trusted (see SSL_CERT_FILE): {reason}"
                raise Fault.of("invalid_request", message) from None
            raise Fault.of("network", f"The connection to {self._host} failed: {reason}") from None
        if scope and scope.cancelled_caught:
            raise Fault.of("network", f"The request timed out after {self._total_s:g} s.")


class Response:
    """Its methods raise `Fault` when the connection fails or a time limit passes."""

    def __init__(self, response: httpcore2.Response, watch: _Watch) -> None:
        self.status = response.status
        self.headers = {k.decode().lower(): v.decode("latin-1") for k, v in response.headers}
        self._response = response
        self._chunks = response.aiter_stream()
        self._watch = watch

    async def read(self) -> bytes:
        """The next bytes of the body, or none at its end."""
        with self._watch.waiting():
            async for chunk in self._chunks:
                if chunk:
                    return chunk
        return b""

    async def drain(self) -> None:
        """Read the end of a finished reply: only then can its connection be used again."""
        with anyio.move_on_after(_DRAIN_S):
            try:
                while await self.read():
                    pass
            except Fault:
                return

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            await self._chunks.aclose()
            await self._response.aclose()


class Transport:
    """Keeps one pool of connections for each server."""

    def __init__(self, idle_timeout_ms: float | None, timeout_ms: float | None) -> None:
        self._limits = idle_timeout_ms, timeout_ms
        self._pools: dict[tuple[str, str], httpcore2.AsyncConnectionPool] = {}
        self._loop: object = None

    async def post(
        self, url: SplitResult, headers: Mapping[str, str], body: bytes, on_sent: Callable[[], None]
    ) -> Response:
        async def content() -> AsyncIterator[bytes]:
            yield body
            on_sent()

        fields = {"host": url.netloc, **headers, "content-length": str(len(body))}
        watch = _Watch(url.netloc, *self._limits)
        request = httpcore2.Request(
            "POST",
            url.geturl(),
            headers=list(fields.items()),
            content=content(),
            extensions={"timeout": watch.timeouts},
        )
        with watch.waiting():
            response = await self._pool(url).handle_async_request(request)
        return Response(response, watch)

    async def aclose(self) -> None:
        self._forget_other_loops()
        pools, self._pools = self._pools, {}
        with anyio.CancelScope(shield=True):
            for pool in pools.values():
                await pool.aclose()

    def _forget_other_loops(self) -> None:
        """A connection dies with the event loop that opened it."""
        if (loop := anyio.lowlevel.current_token()) != self._loop:
            self._loop, self._pools = loop, {}

    def _pool(self, url: SplitResult) -> httpcore2.AsyncConnectionPool:
        self._forget_other_loops()
        key = url.scheme, url.netloc
        if key not in self._pools:
            # Building a TLS context reads every trusted certificate.
            tls: ssl.SSLContext | None = None
            if url.scheme == "https":
                tls = httpcore2.default_ssl_context()
            self._pools[key] = httpcore2.AsyncConnectionPool(
                ssl_context=tls,
                proxy=_proxy_for(url),
                max_connections=None,
                keepalive_expiry=_KEEP_ALIVE_S,
            )
        return self._pools[key]


def _proxy_for(url: SplitResult) -> httpcore2.Proxy | None:
    """The proxy that the usual environment variables name. This machine is reached directly."""
    local = url.hostname in ("localhost", "127.0.0.1", "::1")
    if local or not any(name.lower().endswith("_proxy") for name in os.environ):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    address = proxies.get(url.scheme) or proxies.get("all")
    if not address or proxy_bypass(url.netloc):
        return None
    proxy = urlsplit(address if "://" in address else f"http://{address}")
    if proxy.scheme not in ("http", "https"):
        message = f"A {proxy.scheme} proxy is not supported. Set HTTPS_PROXY to an HTTP proxy."
        raise Fault.of("invalid_request", message)
    login = (unquote(proxy.username), unquote(proxy.password or "")) if proxy.username else None
    return httpcore2.Proxy(f"{proxy.scheme}://{proxy.netloc.rpartition('@')[2]}", auth=login)
