"""Choose the parts of a body that answer a question, within an allowance."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from okf_harness_core.documents.offsets import Offsets
from okf_harness_core.documents.page import Page, Section, is_citations
from okf_harness_core.text.ranking import Ranker
from okf_harness_core.text.terms import terms

GAP = "[…]\n\n"
"""Stands for the text left out between two passages."""

PASSAGE_SIZE = 3000
"""A section up to this long is given whole; a longer one is divided."""
_MAX_PASSAGES = 8
_NEARLY_AS_GOOD = 0.8
_BRIDGED_GAP = 120

_LINK_TARGET = re.compile(r"\]\([^()\s]*\)")
_PARAGRAPH_END = re.compile(r"\n\s*\n")
_SENTENCE_END = re.compile(r"\n[\r\n]*|(?:[.!?](?=\s)|[。！？।؟])[ \t]*[\r\n]*")
_WORD_END = re.compile(r"\s+|[，、；]|[^\s，、；]{24}")


class Span(NamedTuple):
    start: int
    end: int


class Excerpt(NamedTuple):
    """`rest` is where to read on, if the allowance cut the passages short."""

    spans: list[Span]
    section: Section | None
    rest: int | None

    def text(self, body: str) -> str:
        return GAP.join(body[start:end] for start, end in self.spans)


class _Piece(NamedTuple):
    span: Span
    section: Section | None
    held: frozenset[int]
    score: float


class Excerpter:
    """Excerpts of one page. No passage needs to repeat the words of the page's title."""

    def __init__(self, page: Page, language: str, ranker: Ranker) -> None:
        self._page = page
        self._language = language
        self._ranker = ranker
        self._known = self._held(page.card.title)
        self.offsets = Offsets(page.body)

    def excerpt(self, allowance: int) -> Excerpt:
        pieces = self._choose(list(self._passages()))
        if not pieces:
            return Excerpt([Span(0, 0)], None, None)
        best = pieces[0].section
        tight = _merge([piece.span for piece in pieces], 0)
        for spans in (_merge(list(map(self._widen, pieces)), _BRIDGED_GAP), tight):
            if self.size(spans) <= allowance:
                return Excerpt(spans, best, None)
        spans, best = self._squeeze(pieces, allowance)
        ends = [end for _, end in spans if any(start <= end < stop for start, stop in tight)]
        left_out = [start for start, _ in tight if not any(a <= start < b for a, b in spans)]
        return Excerpt(spans, best, (ends + left_out)[0])

    def _passages(self) -> Iterator[_Piece]:
        """Each section's own text, and the text above the first heading."""
        body, sections = self._page.body, self._page.sections
        starts = [section.start for section in sections] + [len(body)]
        owned: list[tuple[Span, Section | None]] = [(Span(0, starts[0]), None)]
        owned += [(Span(s.start, end), s) for s, end in zip(sections, starts[1:], strict=True)]
        useful = [
            (span, section)
            for span, section in owned
            if body[section.text_start if section else 0 : span.end].strip()
            and not (section and any(map(_lists_sources, section.path)))
        ]
        for span, section in useful or [pair for pair in owned if pair[0].end > pair[0].start]:
            for part in _pack(_divide(body, span, (_PARAGRAPH_END, _SENTENCE_END, _WORD_END))):
                yield self._piece(part, section)

    def _piece(self, span: Span, section: Section | None) -> _Piece:
        own = self._held(_LINK_TARGET.sub("]", self._text(span)))
        held = own | self._held(" ".join(section.path)) if section else own
        weights = self._ranker.weights
        score = sum(
            weights[number] * (1 if number in own else 0.5) * (0.3 if number in self._known else 1)
            for number in sorted(held)
        )
        return _Piece(span, section, held, score)

    def _held(self, text: str) -> frozenset[int]:
        numbers = self._ranker.numbers
        return frozenset(numbers[t] for t in numbers.keys() & terms(text, self._language).split())

    def _choose(self, pieces: list[_Piece]) -> list[_Piece]:
        """The best piece, those that add a word of the question, and those nearly as good."""
        ranked = sorted(pieces, key=lambda piece: -piece.score)
        chosen = ranked[:1]
        asked = {number for number, term in enumerate(self._ranker.terms) if term.share}
        missing = asked.difference(self._known, *(piece.held for piece in chosen))
        for piece in ranked[1:]:
            if missing & piece.held:
                chosen.append(piece)
                missing -= piece.held
        chosen += [
            piece
            for piece in ranked[1:_MAX_PASSAGES]
            if piece.score > _NEARLY_AS_GOOD * ranked[0].score and piece not in chosen
        ]
        return chosen[:_MAX_PASSAGES]

    def _widen(self, piece: _Piece) -> Span:
        """A short section comes with its subsections."""
        section = piece.section
        if section and section.end - section.start <= PASSAGE_SIZE:
            return Span(section.start, section.end)
        return piece.span

    def _squeeze(self, pieces: list[_Piece], allowance: int) -> tuple[list[Span], Section | None]:
        """Keep the sentences that match, then as much around them as there is room for."""
        parts = self._parts(sorted(pieces, key=lambda piece: piece.span), _SENTENCE_END)
        prose = [p for p in parts if not p.section or p.span.start >= p.section.text_start]
        chosen = self._choose([p for p in prose if self._text(p.span).strip()] or parts)
        if self.size([chosen[0].span]) > allowance:
            parts = self._parts(chosen[:1], _WORD_END)
            chosen = self._choose(parts)[:1]
        best = chosen[0]
        if self.size([best.span]) > allowance:
            end = self.offsets.point(self.offsets.units(best.span.start) + allowance)
            return [Span(best.span.start, end)], best.section

        spans: list[Span] = []

        def take(span: Span | None) -> bool:
            wider = _merge([*spans, span], 0) if span else spans
            grows = wider != spans and self.size(wider) <= allowance
            if grows:
                spans[:] = wider
            return grows

        for piece in chosen:
            take(piece.span)
        after = {part.span.start: part.span for part in parts}
        before = {part.span.end: part.span for part in parts}
        while sum(take(after.get(end)) + take(before.get(start)) for start, end in [*spans]):
            pass
        return spans, best.section

    def _parts(self, pieces: list[_Piece], breaks: re.Pattern[str]) -> list[_Piece]:
        return [
            self._piece(span, piece.section)
            for piece in pieces
            for span in _split(self._page.body, piece.span, breaks)
        ]

    def _text(self, span: Span) -> str:
        return self._page.body[span.start : span.end]

    def size(self, spans: Sequence[Span]) -> int:
        return sum(self.offsets.between(*span) for span in spans) + len(GAP) * (len(spans) - 1)


def _lists_sources(heading: str) -> bool:
    return is_citations(heading) or heading.casefold() == "references"


def _split(body: str, span: Span, breaks: re.Pattern[str]) -> list[Span]:
    ends = [match.end() for match in breaks.finditer(body, *span)]
    return [
        Span(a, b) for a, b in zip([span.start, *ends], [*ends, span.end], strict=True) if a < b
    ]


def _divide(body: str, span: Span, breaks: Sequence[re.Pattern[str]]) -> Iterator[Span]:
    """Cut at ever finer breaks until no part is longer than a passage."""
    if span.end - span.start <= PASSAGE_SIZE or not breaks:
        yield span
    else:
        for part in _split(body, span, breaks[0]):
            yield from _divide(body, part, breaks[1:])


def _pack(parts: Iterator[Span]) -> Iterator[Span]:
    """Join neighbours for as long as they are no longer than a passage."""
    start, end = next(parts)
    for part in parts:
        if part.end - start > PASSAGE_SIZE:
            yield Span(start, end)
            start = part.start
        end = part.end
    yield Span(start, end)


def _merge(spans: list[Span], bridged: int) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and span.start <= merged[-1].end + bridged:
            merged[-1] = Span(merged[-1].start, max(span.end, merged[-1].end))
        else:
            merged.append(span)
    return merged
