"""Reads one response body, whatever it turns out to be: a stream, an error or a web page."""

from collections.abc import Mapping

from omk_agent_core.providers.apis.base import Decoder, Finished, Unfinished
from omk_agent_core.providers.faults import Fault, http_fault
from omk_agent_core.providers.sse import SseDecoder

MAX_RESPONSE_BYTES = 512 * 1024 * 1024
_MAX_ERROR_BYTES = 64 * 1024
_STREAM_OPENINGS = (b":", b"data", b"event", b"id:", b"retry:")


class BodyReader:
    def __init__(self, decoder: Decoder, status: int, headers: Mapping[str, str]) -> None:
        self.decoder = decoder
        self.wants_more = True
        self._status = status
        self._headers = headers
        self._framing = SseDecoder()
        self._size = 0
        self._opening = bytearray()
        self._fault: Fault | None = None

    def feed(self, chunk: bytes) -> None:
        """Take the next bytes. An empty chunk is the end of the body."""
        self._size += len(chunk)
        self._opening += chunk[: _MAX_ERROR_BYTES - len(self._opening)]
        if self._status >= 300:
            self.wants_more = bool(chunk) and self._size < _MAX_ERROR_BYTES
            return
        try:
            if self._size > MAX_RESPONSE_BYTES:
                raise ValueError(f"the response is larger than {MAX_RESPONSE_BYTES >> 20} MiB")
            # Some servers close without the blank line that ends their last event.
            for event in self._framing.feed(chunk or b"\n\n"):
                self.decoder.feed(event)
        except ValueError as error:
            # At the end of the body, this is an event cut short: the reply is merely incomplete.
            if chunk:
                self._fault = Fault.of("protocol", f"Unreadable reply: {error}", retryable=True)
        self.wants_more = bool(chunk) and not self.decoder.done and not self._fault

    def interrupt(self, fault: Fault) -> None:
        """The rest of the body cannot be had."""
        # Only usage can follow a finish reason, and an error status speaks for itself.
        decided = self.decoder.stop or self.decoder.fault or self._status >= 300
        if not (decided and fault.failure.kind == "network"):
            self._fault = fault

    def outcome(self) -> Finished | Unfinished | Fault:
        ending = self._ending()
        # Groq checks calls against their schemas, before its stream starts or inside it.
        if isinstance(ending, Fault) and "tool_use_failed" in ending.codes:
            return Unfinished(malformed=ending)
        return ending

    def _ending(self) -> Finished | Unfinished | Fault:
        if self._fault:
            return self._fault
        opening = bytes(self._opening).removeprefix(b"\xef\xbb\xbf").lstrip()
        started = self.decoder.done or self.decoder.stop or self.decoder.builder.blocks
        is_stream = started or not opening or opening.startswith(_STREAM_OPENINGS)
        if self._status >= 300 or not is_stream:
            return http_fault(self._status, self._headers, opening)
        return self.decoder.outcome()
