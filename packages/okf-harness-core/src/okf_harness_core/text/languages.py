"""Which language a page is in, and the stem of a word in it."""

import unicodedata
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import Stemmer  # type: ignore[import-not-found]

from okf_harness_core.text.tokens import fold

STEMMER_VERSION: str = Stemmer.version()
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
    """Its grammar's words. With a + after its name, the words that a request is made of."""
    return frozenset(fold(_lines().get(language, "")).split())


@cache
def non_latin_function_words() -> frozenset[str]:
    """These cannot be mistaken for another language's words, so they always apply."""
    names = "russian ukrainian greek arabic hindi chinese japanese korean thai".split()
    return frozenset().union(*map(function_words, names))


def detect(words: Iterable[str], declared: str | None = None) -> str:
    """The language of a page's words in Latin script: as declared, or by its function words."""
    if declared and (language := _LATIN_LANGUAGES.get(declared.lower().partition("-")[0])):
        return language
    # Single letters are initials and variables as often as they are words.
    distinct = {word for word in words if len(word) > 1}
    counts = {name: len(distinct & function_words(name)) for name in _LATIN_LANGUAGES.values()}
    best = max(counts, key=counts.__getitem__)
    return best if counts[best] >= 2 and counts[best] * 25 >= len(distinct) else DEFAULT_LANGUAGE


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
    if algorithm not in _algorithms():
        return word
    # A stemmer holds state, so threads cannot share one; making one costs a microsecond.
    return str(Stemmer.Stemmer(algorithm, 0).stemWord(word)) or word


@cache
def _algorithms() -> frozenset[str]:
    return frozenset(Stemmer.algorithms())
