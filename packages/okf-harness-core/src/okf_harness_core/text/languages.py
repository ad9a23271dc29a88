"""Which language a page is in, and the stem of a word in it."""

import unicodedata
from collections import Counter
from collections.abc import Callable
from functools import cache
from itertools import chain
from pathlib import Path

import Stemmer  # type: ignore[import-not-found]

from okf_harness_core.text.tokens import fold

DEFAULT_LANGUAGE = "english"
_LATIN_LANGUAGES = {
    "en": "english",
    "cs": "czech",
    "da": "danish",
    "de": "german",
    "es": "spanish",
    "fi": "finnish",
    "fr": "french",
    "hu": "hungarian",
    "id": "indonesian",
    "it": "italian",
    "nl": "dutch",
    "no": "norwegian",
    "pl": "polish",
    "pt": "portuguese",
    "ro": "romanian",
    "sv": "swedish",
    "tr": "turkish",
    "vi": "vietnamese",
}
_LANGUAGE_OF_SCRIPT = {
    "ARABIC": "arabic",
    "ARMENIAN": "armenian",
    "CYRILLIC": "russian",
    "DEVANAGARI": "hindi",
    "GREEK": "greek",
    "TAMIL": "tamil",
}


@cache
def _lines() -> dict[str, str]:
    text = Path(__file__).with_name("function_words.txt").read_text(encoding="utf-8")
    return {name: words for line in text.splitlines() for name, words in [line.split(" ", 1)]}


@cache
def function_words(language: str) -> frozenset[str]:
    """Its grammar's words. After its name, + gives the words of asking, and * everyday words."""
    return frozenset(fold(_lines().get(language, "")).split())


@cache
def non_latin_function_words() -> frozenset[str]:
    """These cannot be mistaken for another language's words, so they always apply."""
    names = "russian ukrainian greek arabic hindi chinese japanese korean thai".split()
    return frozenset().union(*map(function_words, names))


def detect(text: str, declared: str | None = None) -> str:
    """The language of a page's words in Latin script: as declared, or by its function words."""
    if declared and (language := _LATIN_LANGUAGES.get(declared.lower().partition("-")[0])):
        return language
    words = set(fold(text).split())
    votes = Counter(chain.from_iterable(filter(None, map(_voters().get, words))))
    best = max(_LATIN_LANGUAGES.values(), key=lambda name: votes.get(name, 0))
    return best if votes[best] >= max(2, len(words) / 25) else DEFAULT_LANGUAGE


@cache
def _voters() -> dict[str, list[str]]:
    """Single letters have no vote: they are initials and variables as often as words."""
    voters: dict[str, list[str]] = {}
    for language in _LATIN_LANGUAGES.values():
        for word in function_words(language):
            if len(word) > 1:
                voters.setdefault(word, []).append(language)
    return voters


def stem(word: str, language: str) -> str:
    """A folded word's term. Its script decides the stemmer; for Latin, the page's language does.

    Latin stems outside the default language carry its name, so that a question stemmed for
    one language cannot meet another language's words by accident.
    """
    if not word.isalpha() and any(map(str.isdigit, word)):
        return word
    script = "LATIN" if word.isascii() else unicodedata.name(word[0], "").partition(" ")[0]
    if script != "LATIN":
        return _stem(word, _LANGUAGE_OF_SCRIPT.get(script, ""))
    root = _stem(word, language)
    return root if language == DEFAULT_LANGUAGE else f"{root}·{language[:3]}"


def _stem(word: str, algorithm: str) -> str:
    return _stemmer(algorithm)(word) or word


@cache
def _stemmer(algorithm: str) -> Callable[[str], str]:
    if algorithm not in Stemmer.algorithms():
        return str
    stem_word: Callable[[str], str] = Stemmer.Stemmer(algorithm, 0).stemWord
    return stem_word
