"""Callers count a body in UTF-16 code units; Python counts code points."""

import re
from bisect import bisect_left


class Offsets:
    """Converts positions in one text. Only characters past U+FFFF make the two counts differ."""

    def __init__(self, text: str) -> None:
        plain = text.isascii() or len(text.encode("utf-16-le")) == 2 * len(text)
        found = () if plain else re.finditer("[\U00010000-\U0010ffff]", text)
        self._points = [match.start() for match in found]
        self._units = [point + before for before, point in enumerate(self._points)]
        self.length = len(text) + len(self._points)

    def units(self, point: int) -> int:
        return point + bisect_left(self._points, point)

    def point(self, units: int) -> int:
        """The position of the character that holds this unit, kept within the text."""
        units = min(max(units, 0), self.length)
        return units - bisect_left(self._units, units)

    def between(self, start: int, end: int) -> int:
        return self.units(end) - self.units(start)
