"""Turns what rich can print into rows with colour codes."""

from rich.color import ColorSystem
from rich.console import Console, RenderableType
from rich.segment import Segment
from rich.text import Text

from omk_coding_agent.frontends.tui.text import safe


class Painter:
    def __init__(self, *, colour: bool) -> None:
        self._colour = colour
        self._console = Console(markup=False, emoji=False, highlight=False, force_terminal=True)

    def row(self, text: Text) -> str:
        """Not wrapped: the terminal does that, and a copy of the line is then still one line."""
        return self._coded(list(text.render(self._console)), text)

    def cropped(self, text: Text, width: int) -> str:
        text.truncate(max(1, width), overflow="ellipsis")
        return self.row(text)

    def wrapped(
        self, text: Text, width: int, first: Text | str = "", rest: Text | str | None = None
    ) -> list[str]:
        """`first` leads the first row, and `rest` (or as many blanks) the others."""
        first = Text.assemble(first)
        rest = " " * first.cell_len if rest is None else rest
        lines = text.wrap(self._console, max(4, width - first.cell_len))
        for line in lines:
            line.rstrip()
        return [self.row(Text.assemble(rest if n else first, line)) for n, line in enumerate(lines)]

    def block(self, renderable: RenderableType, width: int) -> list[str]:
        options = self._console.options.update(width=max(4, width))
        return [*map(self._coded, self._console.render_lines(renderable, options, pad=False))]

    def _coded(self, segments: list[Segment], within: Text | None = None) -> str:
        base = self._console.get_style(within.style) if within and within.style else None
        parts = []
        for text, style, control in Segment.apply_style(segments, base):
            shown = "" if control else safe(text)  # an extension's renderable has not been through
            if style:
                style = style.update_link(None) if style.link else style
                style = style if self._colour else style.without_color
                shown = style.render(shown, color_system=ColorSystem.STANDARD)
            parts.append(shown)
        return "".join(parts)


def plain(text: str, style: str = "") -> Text:
    return Text(safe(text), style)
