"""The terms under which a text is indexed."""

import re
from collections.abc import Iterator
from functools import cache, partial
from itertools import pairwise

from okf_harness_core.text.languages import stem
from okf_harness_core.text.tokens import MAX_WORD, Memo, characters, fold, tokens

_HYPHEN = re.compile(r"(?<!\d)[-_]+|[-_]+(?!\d)")
# FTS5 would cut a term at ASCII punctuation.
_JOINERS = str.maketrans({**dict.fromkeys("-_./:@", "‧"), "+": "⁺", "#": "♯"})


def terms(text: str, language: str) -> str:
    """A text's terms in order, with spaces between them."""
    return " ".join(map(_memo(language).__getitem__, fold(text).split()))


def compound_term(compound: str, language: str) -> str:
    """One term for a whole compound. e-mail is email and IL-6 is IL6, but 1-2 is not 12."""
    closed = _HYPHEN.sub("", compound)
    return _stems(language)[closed] if closed.isalnum() else closed.translate(_JOINERS)


@cache
def _memo(language: str) -> Memo[str]:
    return Memo(partial(_chunk_terms, language))


@cache
def _stems(language: str) -> Memo[str]:
    return Memo(partial(stem, language=language))


def _chunk_terms(language: str, chunk: str) -> str:
    word = chunk.strip(".,:;!?()")
    if word.isascii() and word.isalpha() and len(word) <= MAX_WORD:
        return _stems(language)[word]
    return " ".join(_each_term(language, chunk))


def _each_term(language: str, chunk: str) -> Iterator[str]:
    for kind, token in tokens(chunk):
        if kind == "word":
            yield _stems(language)[token]
        elif kind == "compound":
            yield compound_term(token, language)
        else:
            # Without a dictionary, overlapping pieces find any word inside unspaced text.
            run = characters(token)
            yield from map("".join, pairwise(run))
            if kind == "ideographs" or len(run) == 1:
                yield from run
            else:
                yield from map("".join, zip(run, run[1:], run[2:], strict=False))
