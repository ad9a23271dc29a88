"""A question as filters and terms. No character in it is syntax, except in a filter."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from okf_harness_core.records import Record
from okf_harness_core.text.languages import (
    DEFAULT_LANGUAGE,
    function_words,
    non_latin_function_words,
    stem,
)
from okf_harness_core.text.terms import compound_term
from okf_harness_core.text.tokens import TokenKind, characters, fold, tokens

MAX_TERMS = 256
_FILTER = re.compile(r"""(?<!\S)(type|tag|path):(?:"([^"]*)"|'([^']*)'|(?!:)(\S+))""", re.I)
_LONGEST_FUNCTION_WORD = 8

_AS_HINT = 0.3
"""The weight of a term that may help the order but is no reason to return a page."""


class Term(Record, frozen=True):
    """One thing asked for, in the form it has in each language of the wiki.

    `share` is how much of a word it stands for: the pairs of an unspaced word overlap.
    A term with no share is only a hint.
    """

    forms: tuple[str, ...]
    weight: float = 1.0
    share: float = 1.0

    @property
    def selects(self) -> bool:
        """Whether holding it makes a page a match."""
        return self.weight > _AS_HINT


class Query(Record, frozen=True):
    filters: dict[str, str]
    phrase: str
    terms: tuple[Term, ...]


def parse_query(text: str, languages: Sequence[str]) -> Query:
    """Analyse a question for a wiki whose pages are in these languages."""
    text = text.encode(errors="replace").decode()
    filters = {
        match[1].lower(): value
        for match in _FILTER.finditer(text)
        if (value := match[2] or match[3] or match[4])
    }
    phrase = " ".join(_FILTER.sub(" ", text).split())
    found = list(islice(tokens(fold(phrase)), 4 * MAX_TERMS))
    languages = languages or [DEFAULT_LANGUAGE]
    skipped = _function_words(found, languages) - _acronyms(phrase)
    terms = _distinct(_terms(found, languages, skipped))
    if not any(term.share for term in terms):
        terms = _distinct(_terms(found, languages, frozenset()))
    return Query(filters, phrase, terms)


def _function_words(found: list[tuple[TokenKind, str]], languages: Sequence[str]) -> frozenset[str]:
    """Those of the language that the question seems to be in: `die` is a word in English."""
    words = {token for _, token in found}
    lists = [function_words(language) for language in (*languages, DEFAULT_LANGUAGE)]
    latin = max(lists, key=lambda listed: len(listed & words))
    return latin if all(map(str.isascii, words)) else latin | non_latin_function_words()


def _acronyms(phrase: str) -> set[str]:
    """WHO and IT are subjects, unless the whole question is shouted."""
    if phrase.isupper():
        return set()
    return {word.lower() for word in re.findall(r"\b[A-Z]{2,}\b", phrase)}


def _terms(
    found: list[tuple[TokenKind, str]], languages: Sequence[str], skipped: frozenset[str]
) -> Iterator[Term]:
    for kind, token in found:
        if kind == "word":
            if token not in skipped:
                yield Term(tuple(dict.fromkeys(stem(token, language) for language in languages)))
        elif kind == "compound":
            # on-call may be written on call, but OPS-2207 is a name that has to be there.
            is_name = any(map(str.isdigit, token)) or token[-1] in "+#"
            yield Term((compound_term(token),), *((1.0, 1.0) if is_name else (0.5, 0.0)))
        else:
            yield from _unspaced_terms(characters(token)[: 4 * MAX_TERMS], kind, skipped)


def _unspaced_terms(run: list[str], kind: TokenKind, skipped: frozenset[str]) -> Iterator[Term]:
    functional = _mark_function_words(run, skipped)
    # What is left of 서울에서 or 猫是 is a word, however short.
    padded = [True, *functional, True]
    for at, character in enumerate(run):
        alone = padded[at] and padded[at + 2]
        if not functional[at] and (kind == "ideographs" or len(run) == 1):
            yield Term((character,), *((1.0, 0.5) if alone else (_AS_HINT, 0.0)))
        if at + 1 == len(run) or (functional[at] and functional[at + 1]):
            continue
        pair = (character + run[at + 1],)
        if functional[at] or functional[at + 1]:
            yield Term(pair, _AS_HINT, 0.0)
        else:
            at_edges = padded[at] + padded[at + 3]
            yield Term(pair, 1.0, (2 + at_edges) / (4 if kind == "ideographs" else 6))


def _mark_function_words(run: list[str], skipped: frozenset[str]) -> list[bool]:
    marked = [False] * len(run)
    for start in range(len(run)):
        for end in range(start + 1, min(start + _LONGEST_FUNCTION_WORD, len(run)) + 1):
            if "".join(run[start:end]) in skipped:
                marked[start:end] = [True] * (end - start)
    return marked


def _distinct(terms: Iterator[Term]) -> tuple[Term, ...]:
    strongest: dict[tuple[str, ...], Term] = {}
    for term in terms:
        if term.forms not in strongest or term.share > strongest[term.forms].share:
            strongest[term.forms] = term
    return tuple(strongest.values())[:MAX_TERMS]
