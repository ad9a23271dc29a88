"""Canonical JSON: one spelling for each value, so that equal values have equal digests."""

import hashlib
import math
from collections.abc import Mapping
from decimal import Decimal
from json.encoder import encode_basestring


def canonical_json(value: object) -> bytes:
    """Plain data as compact UTF-8 JSON with sorted keys, in the form of RFC 8785.

    Raises `TypeError` for what JSON cannot hold and `ValueError` for NaN or an infinity.
    """
    # The trip through UTF-16 joins surrogates that form a pair, as any JSON reader would.
    # Those left over have no UTF-8 form and become `\udXXX` escapes.
    text = _utf16(_spell(value)).decode("utf-16-be", "surrogatepass")
    return text.encode("utf-8", "backslashreplace")


def digest(value: object, *, domain: str | None = None) -> str:
    """The SHA-256 of a value's canonical JSON, in lowercase hex.

    A `domain` is hashed first, with a NUL after it, so that a digest made for one purpose
    cannot stand in for another.
    """
    prefix = b"" if domain is None else domain.encode() + b"\0"
    return hashlib.sha256(prefix + canonical_json(value)).hexdigest()


def _spell(value: object) -> str:
    if isinstance(value, str):
        return encode_basestring(value)
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return int.__repr__(value)
    if isinstance(value, float):
        return _spell_float(value)
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_spell, value))}]"
    if isinstance(value, Mapping):
        keys = sorted(value, key=_utf16)
        return "{" + ",".join([f"{encode_basestring(k)}:{_spell(value[k])}" for k in keys]) + "}"
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form")


def _utf16(text: object) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"a JSON key must be a string, not {text!r}")
    return text.encode("utf-16-be", "surrogatepass")


def _spell_float(number: float) -> str:
    """The shortest digits that read back as `number`, laid out as ECMAScript does."""
    if not math.isfinite(number):
        raise ValueError(f"{number} has no JSON form")
    if number == 0:
        return "0"
    digits = Decimal(float.__repr__(number).removesuffix(".0"))
    return format(digits, "f" if 1e-6 <= abs(number) < 1e21 else "e")
