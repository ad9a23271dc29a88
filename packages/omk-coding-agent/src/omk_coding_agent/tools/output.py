"""The cap on what one tool result shows the model, and the notes that say what was cut."""

from omk_agent_core.records import Record

MAX_LINES = 2000
MAX_BYTES = 51_200


class Excerpt(Record, frozen=True):
    text: str
    """Valid Unicode, at most `MAX_BYTES` long as UTF-8."""
    lines: int
    """How many lines `text` holds, a partial one included."""
    size: int
    """How many bytes of the input `text` stands for."""
    cut: bool
    partial_line: bool = False
    """One line alone was over the cap, and `text` is a part of it."""


def head(data: bytes, max_lines: int = MAX_LINES) -> Excerpt:
    """The first whole lines that fit. Only the first `MAX_BYTES + 1` bytes are looked at."""
    kept = _fitting_lines(_split(data[: MAX_BYTES + 1], max_lines), max_lines)
    if data and not kept:
        part = _fitting_part(data[:MAX_BYTES], from_end=False)
        return Excerpt(_decode(part), 1, len(part), cut=True, partial_line=True)
    shown = b"".join(kept)
    return Excerpt(_decode(shown), len(kept), len(shown), cut=len(shown) < len(data))


def tail(data: bytes) -> Excerpt:
    """The last whole lines that fit. Only the last `MAX_BYTES + 1` bytes are looked at."""
    kept = _fitting_lines(_split(data[-MAX_BYTES - 1 :])[::-1], MAX_LINES)
    if data and not kept:
        part = _fitting_part(data[-MAX_BYTES:], from_end=True)
        return Excerpt(_decode(part), 1, len(part), cut=True, partial_line=True)
    shown = b"".join(reversed(kept))
    return Excerpt(_decode(shown), len(kept), len(shown), cut=len(shown) < len(data))


def with_notes(text: str, *notes: str) -> str:
    """`text`, ended by one bracketed note that holds the sentences which are not empty."""
    note = " ".join(filter(None, notes))
    if not note:
        return text
    body = text.removesuffix("\n")
    return f"{body}\n\n[{note}]" if body else f"[{note}]"


def format_size(size: int) -> str:
    for unit, scale in (("GB", 1 << 30), ("MB", 1 << 20), ("KB", 1 << 10)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} bytes"


def _split(data: bytes, at_most: int = -1) -> list[bytes]:
    """Only LF ends a line, as for grep and git."""
    *ended, rest = data.split(b"\n", at_most)
    lines = [line + b"\n" for line in ended]
    return [*lines, rest] if rest else lines


def _fitting_lines(lines: list[bytes], max_lines: int) -> list[bytes]:
    room = MAX_BYTES
    for count, line in enumerate(lines[:max_lines]):
        room -= _shown_size(line)
        if room < 0:
            return lines[:count]
    return lines[:max_lines]


def _fitting_part(line: bytes, *, from_end: bool) -> bytes:
    """The start or end of an overlong line, cut between characters."""
    text = line.decode("utf-8", "surrogateescape")
    if from_end:
        text = text[::-1]
    # A character that the cut went through has become up to three escapes at the far end.
    for _ in range(3):
        if "\udc80" <= text[-1] <= "\udcff":
            text = text[:-1]
    if (excess := len(text.encode("utf-8", "surrogatepass")) - MAX_BYTES) > 0:
        fitting = text.encode("utf-8", "surrogatepass")[:-excess]
        text = text[: sum(byte & 0xC0 != 0x80 for byte in fitting) - 1]
    return (text[::-1] if from_end else text).encode("utf-8", "surrogateescape")


def _shown_size(line: bytes) -> int:
    """An invalid byte is shown as U+FFFD, which takes three."""
    return len(line) if line.isascii() else len(_decode(line).encode())


def _decode(data: bytes) -> str:
    return data.decode("utf-8", "replace")
