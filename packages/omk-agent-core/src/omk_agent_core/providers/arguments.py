"""A tool call's arguments, which arrive as fragments of JSON text."""

import json
import math
import re

from omk_agent_core.records import JsonObject

MAX_DEPTH = 100
"""Deeper arguments are refused: whatever stores or validates them recurses."""

_STRUCTURE = r'\\.?|["{}\[\]]'


class ArgumentScanner:
    """Finds where the outermost JSON value closes, looking at each character once."""

    def __init__(self) -> None:
        self.complete = False
        self.too_deep = False
        self._depth = 0
        self._in_string = False
        self._escaped = False

    def feed(self, fragment: str) -> None:
        if self._escaped and fragment:
            fragment, self._escaped = fragment[1:], False
        for token in re.findall(_STRUCTURE, fragment, re.DOTALL):
            if token == '"':
                self._in_string = not self._in_string
            elif token == "\\":
                self._escaped = True
            elif not self._in_string and token in "{[":
                self._depth += 1
                self.too_deep |= self._depth > MAX_DEPTH
            elif not self._in_string and token in "}]":
                self._depth -= 1
                self.complete |= self._depth == 0

    def parse(self, text: str) -> JsonObject:
        """The object in `text`, which is everything fed. Raises `ValueError` with the reason."""
        if self.too_deep:
            raise ValueError(f"The arguments are nested more than {MAX_DEPTH} levels deep.")
        try:
            # Models do write raw line breaks inside strings, and those have only one meaning.
            value = json.loads(
                text.strip() or "null", strict=False, parse_constant=_finite, parse_float=_finite
            )
        except ValueError as error:
            raise ValueError(f"The arguments are not valid JSON: {error}.") from None
        if value is None:
            return {}
        if not isinstance(value, dict):
            raise ValueError("The arguments must be a JSON object.")
        return value


def _finite(literal: str) -> float:
    if not math.isfinite(number := float(literal)):
        raise ValueError(f"{literal} is not a finite number")
    return number
