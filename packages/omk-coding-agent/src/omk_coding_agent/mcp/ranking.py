"""Which tools a few words ask for."""

import math
import re
from collections.abc import Mapping

_NAME_WEIGHT = 3
_STEM = 4
"""Words of at least this length also match by their start: `issue` finds `issues`."""
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[\u2e80-\ud7af]|[^\W\d_A-Za-z]+")


def rank(query: str, descriptions: Mapping[str, str]) -> list[str]:
    """The names that match, best first. A rare word counts more, and one in a name most."""
    exact = [name for name in descriptions if name == query or name.endswith(f"__{query}")]
    words = {
        name: (_words(name.removeprefix("mcp__")), _words(text[:2000]))
        for name, text in descriptions.items()
    }
    scores = dict.fromkeys(exact, math.inf)
    for wanted in sorted(_words(query)):
        hits = {
            name: weight
            for name, (in_name, in_text) in words.items()
            if (weight := _NAME_WEIGHT * _match(wanted, in_name) + _match(wanted, in_text))
        }
        for name, weight in hits.items():
            scores[name] = scores.get(name, 0) + weight * math.log(1 + len(words) / len(hits))
    return sorted(scores, key=lambda name: (-scores[name], len(name), name))


def _words(text: str) -> set[str]:
    return {word.casefold() for word in _WORD.findall(text)}


def _match(wanted: str, words: set[str]) -> float:
    if wanted in words:
        return 1
    if len(wanted) < _STEM:
        return 0
    stem = wanted[: max(_STEM, len(wanted) - 3)]
    return 0.6 if any(word.startswith(stem) for word in words) else 0
