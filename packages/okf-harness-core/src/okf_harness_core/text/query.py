"""A question as filters and terms. No character in it is syntax, except in a filter."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, islice

from okf_harness_core.records import Record
from okf_harness_core.text.languages import (
    DEFAULT_LANGUAGE,
    detect,
    function_words,
    non_latin_function_words,
    stem,
)
from okf_harness_core.text.terms import compound_term
from okf_harness_core.text.tokens import TokenKind, characters, fold, tokens

MAX_TERMS = 256

_FILTER = re.compile(r"""(?<!\S)(type|tag|path):(?:"([^"]*)"|'([^']*)'|(?!:)(\S+))""", re.I)
_SENTENCE_END = re.compile(r"(?<=\w{3})[.!?;] |[。！？；]")
_LONGEST_FUNCTION_WORD = 8
_HINT = 0.3
_EVERYDAY_SHARE = 0.5


class Term(Record, frozen=True):
    """One thing asked for, in the form it has in each language of the wiki.

    `weight` counts in the order of pages. `share` is how much of a word the term stands for
    when a page is judged to cover the question: none, if it is only a hint. `characters` are
    given for a piece of unspaced text, which overlaps its neighbours.
    """

    forms: tuple[str, ...]
    weight: float = 1.0
    share: float = 1.0
    is_identifier: bool = False
    characters: tuple[str, ...] = ()

    @property
    def selects(self) -> bool:
        """Whether holding it makes a page a match."""
        return self.weight > _HINT


class Query(Record, frozen=True):
    """`sentences` gives the numbers of the terms in each sentence."""

    filters: dict[str, str]
    phrase: str
    terms: tuple[Term, ...]
    sentences: tuple[frozenset[int], ...]


def parse_query(text: str, languages: Sequence[str]) -> Query:
    """Analyse a question for a wiki whose pages are in these languages."""
    text = text.encode(errors="replace").decode()
    filters = {
        match[1].lower(): value
        for match in _FILTER.finditer(text)
        if (value := match[2] or match[3] or match[4])
    }
    phrase = " ".join(_FILTER.sub(" ", text).split())
    languages = languages or [DEFAULT_LANGUAGE]
    sentences = [list(tokens(fold(part))) for part in _SENTENCE_END.split(phrase)]
    skipped, light, everyday = _function_words(phrase, sentences, languages)

    # "What is Go?" and "to be or not to be" are made of such words, and ask for them.
    none: frozenset[str] = frozenset()
    for lists in ((skipped, light), (skipped, none), (none, none)):
        found = [list(_terms(sentence, languages, *lists, everyday)) for sentence in sentences]
        if any(term.share for sentence in found for term in sentence):
            break
    strongest: dict[tuple[str, ...], Term] = {}
    for term in (term for sentence in found for term in sentence):
        if term.forms not in strongest or term.share > strongest[term.forms].share:
            strongest[term.forms] = term
    terms = tuple(islice(strongest.values(), MAX_TERMS))
    numbers = {term.forms: number for number, term in enumerate(terms)}
    groups = (frozenset(numbers[t.forms] for t in group if t.forms in numbers) for group in found)
    return Query(filters, phrase, terms, tuple(dict.fromkeys(groups)))


def _function_words(
    phrase: str, sentences: list[list[tuple[TokenKind, str]]], languages: Sequence[str]
) -> tuple[frozenset[str], frozenset[str], frozenset[str]]:
    """The words to skip, to take as hints and to trust less, in the language of the question."""
    words = {token for sentence in sentences for _, token in sentence}
    # Short pages may not have shown their language, so the question's own counts as well.
    likely = (*languages, DEFAULT_LANGUAGE, detect(" ".join(words)))
    language = max(likely, key=lambda name: len(function_words(name) & words))
    skipped = function_words(language)
    if not phrase.isascii():
        skipped |= non_latin_function_words()
    # WHO and IT are subjects, unless the whole question is shouted.
    acronyms = [] if phrase.isupper() else re.findall(r"\b[A-Z]{2,}\b", phrase)
    subjects = set(map(str.lower, acronyms))
    light, everyday = (function_words(language + mark) - subjects for mark in "+*")
    return skipped - subjects, light, everyday


def _terms(
    found: list[tuple[TokenKind, str]],
    languages: Sequence[str],
    skipped: frozenset[str],
    light: frozenset[str],
    everyday: frozenset[str],
) -> Iterator[Term]:
    for kind, token in found:
        if kind in ("ideographs", "letters"):
            yield from _unspaced_terms(characters(token)[:MAX_TERMS], kind, skipped)
            continue
        if token in skipped:
            continue
        analyse = stem if kind == "word" else compound_term
        forms = tuple(dict.fromkeys(analyse(token, language) for language in languages))
        has_digit = any(map(str.isdigit, token))
        if token in light:
            yield Term(forms, _HINT, 0.0)
        elif token in everyday:  # A few pages can make "days" look rare.
            yield Term(forms, share=_EVERYDAY_SHARE)
        elif kind == "word":
            yield Term(forms, is_identifier=has_digit and token[0].isalpha())
        elif has_digit or token[-1] in "+#":
            yield Term(forms, is_identifier=token[0].isalpha() or token.count(".") > 1)
        else:  # on-call may as well be written on call
            yield Term(forms, 0.5, 0.0)


def _unspaced_terms(run: list[str], kind: TokenKind, skipped: frozenset[str]) -> Iterator[Term]:
    """Function words cut the run into stretches, which are asked for in overlapping pieces."""
    # A word is about two ideographs long, or four letters.
    piece_size, word_size = (2, 2) if kind == "ideographs" else (3, 4)
    functional = _mark_function_words(run, skipped)
    for is_functional, group in groupby(range(len(run)), functional.__getitem__):
        places = list(group)
        start, end = places[0], places[-1] + 1
        if start:  # The function word may have been part of a longer word after all.
            yield Term((run[start - 1] + run[start],), _HINT, 0.0)
        if is_functional:
            continue
        if kind == "ideographs":
            yield from (Term((character,), _HINT, 0.0) for character in run[start:end])
        size = min(piece_size, end - start)
        pieces = [tuple(run[at : at + size]) for at in range(start, end - size + 1)]
        share = (end - start) / word_size / len(pieces)
        if size > 1 or kind == "ideographs" or len(run) == 1:
            yield from (Term(("".join(piece),), 1.0, share, characters=piece) for piece in pieces)


def _mark_function_words(run: list[str], skipped: frozenset[str]) -> list[bool]:
    marked = [False] * len(run)
    for start in range(len(run)):
        for end in range(start + 1, min(start + _LONGEST_FUNCTION_WORD, len(run)) + 1):
            word = "".join(run[start:end])
            # Two characters are one word (请假, 회의), and a Korean particle ends its word.
            is_inside_word = len(run) == 2 or (end < len(run) and "가" <= word <= "힣")
            if word in skipped and not (end - start == 1 and is_inside_word):
                marked[start:end] = [True] * (end - start)
    return marked
