"""The two dialogs that take the editor's place: a searchable list, and a field."""

import textwrap
from collections.abc import Callable, Sequence
from functools import partial

import anyio
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import BufferControl, Dimension, HSplit, Window
from prompt_toolkit.layout.processors import (
    AfterInput,
    ConditionalProcessor,
    PasswordProcessor,
    Processor,
)

from omk_coding_agent.frontends.tui.keys import key_sequence
from omk_coding_agent.frontends.tui.rows import Choice, ChoiceList, Rows, matching, starting_with
from omk_coding_agent.frontends.tui.screen import Screen
from omk_coding_agent.frontends.tui.text import cut, one_line, safe

_PAGE = 10


class Field:
    """`answer` stays None if it is dismissed."""

    _MARK = "❯ "

    def __init__(
        self,
        screen: Screen,
        title: str,
        *,
        text: str = "",
        placeholder: str = "",
        secret: bool = False,
        multiline: bool = False,
    ) -> None:
        self.title = title
        self.answer: str | None = None
        self.closed = anyio.Event()
        self.buffer = Buffer(document=Document(text), multiline=multiline)
        self._screen = screen
        self._keys = KeyBindings()
        self._hints: dict[str, str] = {}
        self.on("enter", self.confirm, "confirm")
        self.on("escape", self.close, "cancel")
        self.on("ctrl+c", self.close)
        for name in screen.keymap.names["tui.input.newLine"]:
            self.on(name, lambda: self.buffer.insert_text("\n" * multiline))
        if not multiline:
            self._keys.add(Keys.BracketedPaste)(self._paste_as_one_line)
        empty = Condition(lambda: not self.buffer.text)
        looks: list[Processor] = [
            ConditionalProcessor(PasswordProcessor("•"), secret),
            ConditionalProcessor(AfterInput(one_line(placeholder), "dim"), empty),
        ]
        entry = Window(
            BufferControl(self.buffer, looks, key_bindings=self._keys),
            height=Dimension(min=1, max=max(1, screen.height // 3)),
            wrap_lines=True,
            dont_extend_height=True,
            get_line_prefix=lambda line, wraps: [
                ("ansicyan", "  " if line or wraps else self._MARK)
            ],
        )
        self.container = HSplit([Rows(self._title_rows), entry, Rows(self._rows_below)])

    def on(self, key: str, act: Callable[[], object], hint: str = "") -> None:
        def handle(_: KeyPressEvent) -> None:
            if not self.closed.is_set():
                act()

        self._keys.add(*key_sequence(key))(handle)
        if hint:
            self._hints[key.replace("escape", "esc")] = hint

    def confirm(self) -> None:
        self.close(self.buffer.text)

    def close(self, answer: str | None = None) -> None:
        self.answer = answer
        self.closed.set()

    def _paste_as_one_line(self, event: KeyPressEvent) -> None:
        self.buffer.insert_text(" ".join(event.data.split()))

    def _title_rows(self) -> list[StyleAndTextTuples]:
        lines = safe(self.title).split("\n")
        rows = [row for line in lines for row in textwrap.wrap(line, max(1, self._screen.width))]
        return [[("bold", row)] for row in rows]

    def _rows_below(self) -> list[StyleAndTextTuples]:
        hints = " · ".join(f"{key} {hint}" for key, hint in self._hints.items())
        return [[("dim", cut(f"  {hints}", self._screen.width))]]


class Picker(Field):
    """Typing narrows the list. The answer is a choice's value."""

    _MARK = "  "

    def __init__(
        self,
        screen: Screen,
        title: str,
        choices: Sequence[Choice],
        selected: str | None = None,
        *,
        is_question: bool = False,
    ) -> None:
        super().__init__(screen, title, placeholder="" if is_question else "Type to search")
        self._list = ChoiceList()
        self._narrow = starting_with if is_question else matching
        self.offer(choices, selected)
        self.buffer.on_text_changed += lambda _: self.offer(self._choices, None)
        self.on("enter", self.confirm, "choose")
        for key, step in {"up": -1, "down": 1, "pageup": -_PAGE, "pagedown": _PAGE}.items():
            self.on(key, partial(self._list.move, step))
        self.on("ctrl+p", partial(self._list.move, -1))
        self.on("ctrl+n", partial(self._list.move, 1))

    @property
    def selected(self) -> str | None:
        choice = self._list.selected
        return choice.value if choice else None

    def offer(self, choices: Sequence[Choice], selected: str | None) -> None:
        self._choices = choices
        self._list.show(self._narrow(choices, self.buffer.text), selected)
        self._screen.refresh()

    def confirm(self) -> None:
        if self.selected is not None:
            self.close(self.selected)

    def _rows_below(self) -> list[StyleAndTextTuples]:
        room = self._screen.height - len(self._title_rows()) - 8
        rows = self._list.rows(self._screen.width, room) or [[("dim", "  Nothing matches.")]]
        return [*rows, *super()._rows_below()]
