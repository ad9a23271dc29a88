"""The size of a text in tokens, and how much of a query it covers."""

import hashlib
import math
import re
import string
import unicodedata
from collections.abc import Collection

_WORD_BYTES = (string.ascii_letters + string.digits + "_").encode()
_SPACE_BYTES = string.whitespace.encode()
_SCRIPTS = (
    (r"[\u1100-\u11ff\u3130-\u318f\uac00-\ud7af]+", 0.95),  # Hangul
    (r"[\u3040-\u30ff]+", 1.0),  # kana
    (r"[\u3400-\u9fff]+", 1.2),  # Han
)
_TERM = r"[\uac00-\ud7af]{2,}|[\u3040-\u30ff\u3400-\u9fff]{2}|[^\W_\u3040-\ud7af]{3,}"
_STOP_WORDS = frozenset(
    "about all and any are but can could does for from has have how into its not our please should "
    "that the their them then there these they this use was were what when where which who why "
    "will with would you your 그리고 하지만 에서 으로 해줘 해주세요".split()
)


def count_tokens(text: str) -> int:
    """An estimate by script. No provider's tokenizer is at hand."""
    plain = text.encode("ascii", "ignore")
    rest = plain.translate(None, _WORD_BYTES)
    words, marks = len(plain) - len(rest), len(rest.translate(None, _SPACE_BYTES))
    is_code = marks > 0.08 * len(plain)
    tokens = words / (3.2 if is_code else 4) + (len(rest) - marks) / 12 + marks / 2.1
    if others := len(text) - len(plain):
        for pattern, chars_per_token in _SCRIPTS:
            count = sum(map(len, re.findall(pattern, text)))
            tokens, others = tokens + count / chars_per_token, others - count
        tokens += others / 2
    return math.ceil(tokens)


def content_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def terms(text: str) -> frozenset[str]:
    folded = unicodedata.normalize("NFKC", text).casefold()
    return frozenset(re.findall(_TERM, folded)) - _STOP_WORDS


def coverage(query: Collection[str], *fields: tuple[str, float]) -> float:
    """From 0 to 1. Each query term counts with the weight of the heaviest text that holds it."""
    weights: dict[str, float] = {}
    for text, weight in sorted(fields, key=lambda field: field[1]) if query else ():
        weights |= dict.fromkeys(terms(text).intersection(query), weight)
    return min(1.0, math.fsum(weights.values()) / len(query)) if query else 0.0
