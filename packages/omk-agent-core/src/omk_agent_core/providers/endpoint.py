"""Where a request goes and with which key, and how its failures are worded without that key."""

import os
import re
from urllib.parse import SplitResult, quote, urlsplit

from omk_agent_core.models import Credentials, Model
from omk_agent_core.providers.apis.base import Wire
from omk_agent_core.providers.faults import MAX_MESSAGE_CHARS, Fault
from omk_agent_core.providers.registry import PROVIDERS, origin

_COMMON_HEADERS = {
    "content-type": "application/json",
    "accept": "text/event-stream",
    "accept-encoding": "identity",
    "user-agent": "omk",
}
_SHORTEST_SECRET = 8
"""Shorter values are placeholders for local servers, and hiding them would garble messages."""


class Endpoint:
    def __init__(self, model: Model, credentials: Credentials | None) -> None:
        self._model = model
        provider = PROVIDERS.get(model.provider)
        at_home = provider is not None and origin(provider.url) == origin(model.base_url)
        # A provider's variable holds a key for that provider's own server, and for no other.
        self._variable = provider.key_variable if provider and at_home else None
        if credentials is None:
            key = os.environ.get(self._variable) if self._variable else None
            credentials = Credentials(key, source=self._variable)
        self._credentials = credentials
        self._key = (credentials.api_key or "").strip()

    def url(self, wire: Wire) -> SplitResult:
        try:
            base = urlsplit(self._model.base_url.strip())
            usable = base.scheme in ("http", "https") and base.hostname and base.port != 0
            host = base.netloc.encode("idna").decode() if not base.netloc.isascii() else base.netloc
        except ValueError:
            usable = False
        if not usable:
            provider = PROVIDERS.get(self._model.provider)
            place = (provider and provider.url_variable) or "The base URL"
            raise Fault.of("invalid_request", f"{place} must be an http:// or https:// address.")
        if "@" in host:
            raise Fault.of("invalid_request", "Move the login from the base URL into a header.")
        path, _, query = wire.target(quote(base.path.rstrip("/"), "/%:@")).partition("?")
        query = "&".join(filter(None, (quote(base.query, "=&%+:/,"), query)))
        return SplitResult(base.scheme, host, path, query, "")

    def headers(self, wire: Wire) -> dict[str, str]:
        extra = {name.lower(): value.strip() for name, value in self._credentials.headers.items()}
        if self._variable and not self._key and not extra:
            raise Fault.of("auth", f"No API key. Set {self._variable}.")
        if not (self._key.isascii() and self._key.isprintable()):
            raise Fault.of("auth", "The API key holds a character that no key has.")
        headers = _COMMON_HEADERS | wire.headers(self._key)
        if "anthropic-beta" in headers and "anthropic-beta" in extra:
            extra["anthropic-beta"] += "," + headers["anthropic-beta"]
        for name, value in extra.items():
            if not re.fullmatch(r"[\w.-]+:[ -~]*", f"{name}:{value}", re.ASCII):
                raise Fault.of("invalid_request", f"The header {name!r} is not printable ASCII.")
        return headers | extra

    def explain(self, fault: Fault) -> str:
        """The message for the user. A server may echo the key, so it is taken out."""
        failure, text = fault.failure, fault.message
        values = (self._key, *self._credentials.headers.values())
        for secret in (word for value in values for word in value.split()):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[hidden]")
        if len(text) > MAX_MESSAGE_CHARS:
            text = text[:MAX_MESSAGE_CHARS] + "…"
        if failure.kind == "auth" and self._key and self._credentials.source:
            text += f" (The key came from {self._credentials.source}.)"
        elif failure.kind == "auth" and failure.status and not any(values):
            text += " (No key was sent.)"
        if failure.retry_after_ms:
            text += f" (Retry after {failure.retry_after_ms / 1000:g} s.)"
        status = f" (HTTP {failure.status})" if failure.status else ""
        return f"{self._model.provider}{status}: {text}"
