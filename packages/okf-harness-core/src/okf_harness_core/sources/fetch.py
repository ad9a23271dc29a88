"""Fetching a URL, within limits, and never from a private address on a public server's word.

Each host is resolved once, and the connection goes to an address that was judged, so a name that
changes its answer gains nothing. For the same reason no proxy is used.
"""

import gzip
import http.client
import ipaddress
import socket
import ssl
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

from ada_url import URL, join_url

from okf_harness_core.errors import OkfError
from okf_harness_core.records import Record
from okf_harness_core.sources.credentials import without_credentials
from okf_harness_core.sources.inputs import FetchLimits, Input
from okf_harness_core.sources.names import extension_for, mime_type, slug, split_extension
from okf_harness_core.version import VERSION

_REDIRECTS = (301, 302, 303, 307, 308)
_CHUNK = 1 << 16
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class _Body(Record, frozen=True):
    url: str
    """Where the redirects ended."""
    mime: str
    """With the character set, if the server named one; empty if it named no type."""


def fetched(item: Input, target: Path, limits: FetchLimits) -> Input:
    """A URL's input once its body is at `target`. A fragment is no part of what is fetched."""
    address = item.original.partition("#")[0]
    reply = _download(item.request, target, limits)
    name = unquote(address.partition("?")[0].split("/", 3)[3].rstrip("/").rpartition("/")[2])
    extension = extension_for(reply.mime, name)
    stem, written = split_extension(name)
    host = address.split("/")[2]
    title = (stem if written == extension else name).strip() or host
    return Input(
        address,
        title,
        slug(host if title == host else f"{host} {title}"),
        extension,
        reply.mime or mime_type(extension),
        target,
        target.stat().st_size,
        without_credentials(reply.url.partition("#")[0], []),
    )


def _download(address: str, target: Path, limits: FetchLimits) -> _Body:
    """Write the body of a 200 reply to `target`. Raises `SOURCE_FETCH_*`."""
    deadline = time.monotonic() + limits.seconds
    url, been_public = URL(address), False
    try:
        for _ in range(limits.redirects + 1):
            addresses = resolve(url.hostname.strip("[]"))
            if been_public and not all(map(is_public, addresses)):
                message = f"A public server redirected to {url.host}, which is a private address."
                raise OkfError("SOURCE_FETCH_REFUSED", message, {"url": url.href})
            been_public = been_public or any(map(is_public, addresses))
            with _get(url, addresses, deadline) as reply:
                if reply.status not in _REDIRECTS or "Location" not in reply.headers:
                    return _save(url, reply, target, limits.bytes)
                url = _redirected(url, reply.headers["Location"])
    except (OSError, EOFError, ValueError, zlib.error, http.client.HTTPException) as error:
        if isinstance(error, TimeoutError) or time.monotonic() >= deadline:
            raise OkfError(
                "SOURCE_FETCH_TIMEOUT",
                f"{address} did not arrive within {limits.seconds:g} seconds.",
                hint="Allow longer with --timeout.",
            ) from None
        raise OkfError("SOURCE_FETCH_FAILED", f"{url.href} cannot be fetched: {error}") from None
    raise OkfError("SOURCE_FETCH_FAILED", f"{address} redirects over {limits.redirects} times.")


def resolve(host: str) -> list[str]:
    found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


def dial(address: str, port: int, seconds: float) -> socket.socket:
    return socket.create_connection((address, port), seconds)


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        if ip.is_site_local:
            return False
        # Several kinds of IPv6 address are only an IPv4 address in another spelling.
        tail = ipaddress.IPv4Address(int(ip) & 0xFFFFFFFF)
        ip = tail if ip in _NAT64 or int(ip) >> 32 == 0 else ip.ipv4_mapped or ip.sixtofour or ip
    return ip.is_global and not ip.is_multicast


def _redirected(url: URL, location: str) -> URL:
    # Header bytes arrive as Latin-1, and servers send UTF-8.
    target = URL(join_url(url.href, location.encode("latin-1").decode(errors="replace")))
    if target.protocol not in ("http:", "https:"):
        message = f"{url.href} redirects to a {target.protocol} address."
        raise OkfError("SOURCE_FETCH_REFUSED", message)
    target.username = target.password = ""
    return target


def _connect(addresses: list[str], port: int, deadline: float) -> socket.socket:
    for left, address in zip(range(len(addresses), 1, -1), addresses, strict=False):
        with suppress(OSError):
            return dial(address, port, _remaining(deadline) / left)
    return dial(addresses[-1], port, _remaining(deadline))


def _remaining(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return seconds


@contextmanager
def _get(url: URL, addresses: list[str], deadline: float) -> Iterator[http.client.HTTPResponse]:
    host, secure = url.hostname.strip("[]"), url.protocol == "https:"
    port = int(url.port or (443 if secure else 80))
    with (
        _connect(addresses, port, deadline) as link,
        _cut_off(link, deadline),
        closing(http.client.HTTPConnection(host, port)) as connection,
    ):
        link.settimeout(_remaining(deadline))
        context = ssl.create_default_context() if secure else None
        connection.sock = context.wrap_socket(link, server_hostname=host) if context else link
        headers = {
            "Host": url.host,
            "User-Agent": f"okfh/{VERSION}",
            "Accept": "*/*",
            "Accept-Encoding": "gzip",
        }
        connection.request("GET", url.pathname + url.search, headers=headers)
        with connection.getresponse() as reply:
            yield reply
        _remaining(deadline)  # A body that was cut off can look like one that ended.


@contextmanager
def _cut_off(link: socket.socket, deadline: float) -> Iterator[None]:
    """A socket's own timeout starts again with every byte, so a trickle would never end."""

    def cut() -> None:
        with suppress(OSError):
            twin.shutdown(socket.SHUT_RDWR)

    with link.dup() as twin:
        timer = threading.Timer(_remaining(deadline), cut)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()


def _save(url: URL, reply: http.client.HTTPResponse, target: Path, max_bytes: int) -> _Body:
    if reply.status != 200:
        message = f"{url.href} answered {reply.status} {reply.reason}."
        raise OkfError("SOURCE_FETCH_FAILED", message, {"status": reply.status})
    coding = reply.headers.get("Content-Encoding", "identity").strip().lower()
    if coding not in ("identity", "gzip", "x-gzip", ""):
        raise ValueError(f"it came in the encoding {coding}, which was not asked for")
    body = gzip.GzipFile(fileobj=reply) if "gzip" in coding else reply
    size = reply.length or 0
    with target.open("wb") as file:
        while size <= max_bytes and (chunk := body.read(_CHUNK)):
            file.write(chunk)
            size = file.tell()
    if size > max_bytes:
        raise OkfError(
            "SOURCE_FETCH_TOO_LARGE",
            f"{url.href} is larger than {max_bytes:,} bytes.",
            hint="Allow more with --max-bytes, or download it and add the file.",
        )
    if reply.length:
        raise EOFError("the connection ended before the body did")
    mime = reply.headers.get_content_type() if "Content-Type" in reply.headers else ""
    charset = reply.headers.get_content_charset()
    return _Body(url.href, f"{mime}; charset={charset}" if charset else mime)
