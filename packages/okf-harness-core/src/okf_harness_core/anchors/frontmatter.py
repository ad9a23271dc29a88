"""Anchors as a page's frontmatter spells them."""

import json
import re
from collections.abc import Sequence

from okf_harness_core.anchors.model import ANCHORS_KEY, Anchor, Span, parse_lines
from okf_harness_core.documents.page import Page

_FORM = "path, then symbol or lines (as 10-25) if need be"


def stated_anchors(page: Page, data: bytes) -> list[Span]:
    """An entry that cannot be understood has its code already, so that it seals the page."""
    if page.problem("OKF_INVALID_FRONTMATTER") and ANCHORS_KEY.encode() in data:
        return [_invalid("Its anchors cannot be read until its frontmatter is valid.")]
    entries = (page.frontmatter or {}).get(ANCHORS_KEY)
    if entries is None:
        return []
    return [_span(entry) for entry in (entries if isinstance(entries, list) else [entries])]


def _span(entry: object) -> Span:
    keys = entry if isinstance(entry, dict) else {}
    path, symbol, digest = keys.get("path"), keys.get("symbol"), keys.get("digest")
    size, copies = keys.get("size"), keys.get("copies", 1)
    lines = parse_lines(str(keys.get("lines")))
    if (
        isinstance(path, str)
        and isinstance(symbol, str | None)
        and isinstance(digest, str | None)
        and isinstance(size, int | None)
        and isinstance(copies, int)
        and (lines or "lines" not in keys)
        and keys.keys() <= set(Anchor.__struct_fields__)
    ):
        return Span(Anchor(path, symbol, lines, digest, size and int(size), max(int(copies), 1)))
    return _invalid(f"Each entry of {ANCHORS_KEY} must have the keys {_FORM}.")


def _invalid(problem: str) -> Span:
    return Span(Anchor(""), None, "ANCHOR_INVALID", problem)


def anchors_block(anchors: Sequence[Anchor]) -> str:
    """The lines of frontmatter that state these anchors."""
    lines = [f"{ANCHORS_KEY}:"] if anchors else []
    for anchor in anchors:
        keys = {
            "symbol": anchor.symbol and _quoted(anchor.symbol),
            "lines": anchor.lines and f"{anchor.lines[0]}-{anchor.lines[1]}",
            "digest": anchor.digest and _quoted(anchor.digest),
            "size": anchor.size,
            "copies": anchor.copies > 1 and anchor.copies,
        }
        lines.append(f"  - path: {_quoted(anchor.path)}")
        lines += (f"    {key}: {value}" for key, value in keys.items() if value)
    return "".join(f"{line}\n" for line in lines)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())


def with_anchors(keys: bytes, anchors: Sequence[Anchor], newline: str) -> bytes:
    """The lines of a frontmatter, with these anchors in place of its own."""
    block = anchors_block(anchors).replace("\n", newline).encode()
    own = rb"""^["']?%s["']?[ \t]*:.*\n(?:(?:[ \t]*\r?\n|#.*\n)*[ \t\]-].*\n)*"""
    found = re.search(own % ANCHORS_KEY.encode(), keys, re.MULTILINE)
    return keys[: found.start()] + block + keys[found.end() :] if found else keys + block
