"""A bounded part of a long text. As in `read`, positions count UTF-16 code units."""

from okf_harness_core.documents.offsets import Offsets
from okf_harness_core.reading.results import Content

DEFAULT_LIMIT = 12_000
MAX_LIMIT = 100_000


def window(text: str, offset: int, limit: int | None) -> Content:
    """Whole characters, and at least one, so that paging on from `end_offset` always ends."""
    offsets = Offsets(text)
    start = offsets.point(offset)
    size = min(DEFAULT_LIMIT if limit is None else limit, MAX_LIMIT)
    end = min(max(offsets.point(offsets.units(start) + size), start + 1), len(text))
    return Content(
        "range",
        offsets.units(start),
        offsets.units(end),
        offsets.length,
        offsets.between(start, end),
        truncated=end < len(text),
        text=text[start:end],
    )
