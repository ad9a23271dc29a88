"""The shorter forms of an item. Each is made of the item's own lines, and marks what is missing."""

import re
from collections.abc import Iterable, Iterator, MutableMapping
from html import escape
from typing import TypeAlias

from omk_coding_agent.budget.items import POLICY_VERSION, Form, Item, Kind, Source
from omk_coding_agent.budget.text import content_hash, count_tokens

Extracts: TypeAlias = MutableMapping[str, tuple[int, ...]]
"""A cache of the lines that a form keeps, by number. None at all means that there is no such form.
It holds no text, so it can neither leak a secret nor put words into a request."""

LARGE_TOKENS = 400
_SHARES: dict[Kind, float] = {"headroom-compressed": 0.35, "summary": 0.15}
_HISTORY_LIKE = ("history", "evidence", "scratch")
_GAP = "[…]\n"
_GAP_TOKENS = count_tokens(_GAP)
_LINE = r"[^\n]{1,240}\n?|\n"
_BINDING = r"\b(?:must|never|always|do not|don't|error|failed|exception|traceback|fatal)\b"
_OUTLINE = r"\s*(?:#+ |(?:export |pub |async )*(?:def|class|function|fn|func|interface) )"


def pointer(source: Source) -> str:
    attributes = {
        "uri": source.uri,
        "symbol": source.symbol,
        "lines": "{}-{}".format(*source.lines) if source.lines else None,
        "hash": source.content_hash[:12],
    }
    given = (f'{name}="{escape(value)}"' for name, value in attributes.items() if value)
    return f"<pointer {' '.join(given)} />"


def shorter_forms(item: Item, full_tokens: int, cache: Extracts | None) -> Iterator[Form]:
    """Shortest first. One is made only when it is asked for."""
    tag = pointer(item.source) if item.source and item.source.retrievable else ""
    if tag:
        yield Form("pointer", tag)
    is_large = full_tokens > LARGE_TOKENS
    offered: dict[Kind, bool] = {
        "summary": is_large or item.tier in _HISTORY_LIKE or (item.age_turns or 0) >= 4,
        "headroom-compressed": is_large and bool(tag),
    }
    for kind in filter(offered.get, offered):
        if text := _extract(item.text, kind, int(_SHARES[kind] * full_tokens), cache):
            yield Form(kind, text + tag)


def _extract(text: str, kind: Kind, target: int, cache: Extracts | None) -> str:
    lines: list[str] = re.findall(_LINE, text)
    if cache is None:
        kept = _choose(lines, kind, target)
    else:
        identity = f"{content_hash(text)} {kind} {target} {POLICY_VERSION}"
        key = f"context-representation-materialized:{content_hash(identity)}"
        kept = cache[key] = cache[key] if key in cache else _choose(lines, kind, target)
    if not kept:
        return ""
    parts, wanted = [""], set(kept)
    for number, line in enumerate(lines):
        if number in wanted:
            parts.append(line)
        elif line.strip() and not parts[-1].endswith(_GAP):
            parts.append(_GAP)
    return "".join(parts).rstrip("\n") + "\n"


def _choose(lines: list[str], kind: Kind, target: int) -> tuple[int, ...]:
    """Both forms drop blank and repeated lines. A summary then takes rules, errors and the outline
    first; the compressed form, unbroken text from both ends."""
    first_of_its_like: dict[str, int] = {}
    for number, line in enumerate(lines):
        if shape := re.sub(r"\d+", "0", line).strip():
            first_of_its_like.setdefault(shape, number)
    last = len(lines) - 1
    ranked = sorted(first_of_its_like.values(), key=lambda n: min(n, 2 * (last - n) + 0.5))
    if kind == "summary":
        ranked.sort(key=lambda n: _dullness(lines[n]) if 0 < n < last else 0)
    return tuple(sorted(_fitting(ranked, lines, target)))


def _dullness(line: str) -> int:
    return 1 if re.search(_BINDING, line.lower()) else 2 if re.match(_OUTLINE, line) else 3


def _fitting(ranked: Iterable[int], lines: list[str], room: int) -> set[int]:
    kept: set[int] = set()
    for number in ranked:
        is_apart = number - 1 not in kept and number + 1 not in kept
        if (room := room - count_tokens(lines[number]) - _GAP_TOKENS * is_apart) < 0:
            break
        kept.add(number)
    return kept
