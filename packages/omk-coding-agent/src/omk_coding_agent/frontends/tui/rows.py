"""Rows of the live part: a window that shows them, and a list to choose from."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from prompt_toolkit.application import get_app
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.layout import UIContent, UIControl, Window
from prompt_toolkit.utils import get_cwidth

from omk_coding_agent.frontends.tui.text import cut, one_line, padded, safe


class Choice(NamedTuple):
    value: str
    label: str
    detail: str = ""
    style: str = ""


class Rows(Window):
    """As high as it has rows, which are asked for once in each frame."""

    def __init__(self, get: Callable[[], list[StyleAndTextTuples]]) -> None:
        super().__init__(_RowsControl(get), dont_extend_height=True)


class _RowsControl(UIControl):
    def __init__(self, get: Callable[[], list[StyleAndTextTuples]]) -> None:
        self._get = get
        self._frame = -1
        self._rows: list[StyleAndTextTuples] = []

    def create_content(self, width: int, height: int) -> UIContent:
        if (frame := get_app().render_counter) != self._frame:
            self._frame, self._rows = frame, self._get()
        return UIContent(self._rows.__getitem__, len(self._rows), show_cursor=False)

    def preferred_height(self, width: int, *_: object) -> int:
        return self.create_content(width, 0).line_count


class ChoiceList:
    def __init__(self) -> None:
        self.choices: Sequence[Choice] = ()
        self.index = 0

    @property
    def selected(self) -> Choice | None:
        return self.choices[self.index] if self.choices else None

    def show(self, choices: Sequence[Choice], selected: str | None = None) -> None:
        self.choices = choices
        self.index = next((n for n, each in enumerate(choices) if each.value == selected), 0)

    def move(self, step: int) -> None:
        """One step wraps around; a page stops at the end."""
        place, count = self.index + step, max(1, len(self.choices))
        self.index = place % count if abs(step) == 1 else max(0, min(place, count - 1))

    def rows(self, width: int, height: int) -> list[StyleAndTextTuples]:
        count, height = len(self.choices), max(1, min(height, 12))
        first = max(0, min(self.index - height // 2, count - height))
        shown = self.choices[first : first + height]
        labels = [safe(each.label[:400]).replace("\n", " ") for each in shown]
        details = [one_line(each.detail) for each in shown]
        longest_detail = max(map(get_cwidth, details), default=0)
        room = width - 2 - (min(longest_detail + 2, width // 2) if longest_detail else 0)
        column = min(room, max(map(get_cwidth, labels), default=0))
        rows: list[StyleAndTextTuples] = []
        for place, (label, detail) in enumerate(zip(labels, details, strict=True), first):
            own = self.choices[place].style
            style, mark = ("bold ansicyan", "› ") if place == self.index else (own, "  ")
            rest = cut(f"  {detail}", width - 2 - column)
            rows.append([(style, mark + padded(label, column)), ("dim", rest)])
        if count > height:
            rows.append([("dim", f"  {self.index + 1} of {count}")])
        return rows


def matching(choices: Sequence[Choice], query: str) -> list[Choice]:
    """Those that hold every word of the query, in their own order."""
    words = query.casefold().split()
    texts = (f"{each.label} {each.detail}".casefold() for each in choices)
    return [c for c, text in zip(choices, texts, strict=True) if all(w in text for w in words)]


def starting_with(choices: Sequence[Choice], query: str) -> list[Choice]:
    """For the answers to a question, where `n` must mean "No" and never "Allow once"."""
    return [each for each in choices if each.label.casefold().startswith(query.casefold())]
