"""The draft: its history, pastes, and the menu that completes commands and files."""

import re
import shlex
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from prompt_toolkit.application import get_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import BufferControl, Dimension, HSplit, Window
from prompt_toolkit.layout.processors import AfterInput, ConditionalProcessor, TabsProcessor
from prompt_toolkit.widgets import SearchToolbar

from omk_coding_agent.frontends.tui.rows import Choice, ChoiceList
from omk_coding_agent.settings.places import Places
from omk_coding_agent.storage import make_private_dir

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_MAX_HISTORY = 1000
_MAX_REMEMBERED_CHARS = 20_000
_LONG_LINE = re.compile(r"^.{4000,}", re.MULTILINE)
_FOLD = re.compile(r"\[line #\d+: [\d,]+ characters\]")
_PLACEHOLDER = "Ask for anything.  / commands  @ files  ! shell"


class History(FileHistory):
    """Of one working folder, and for its owner alone."""

    def __init__(self, file: Path) -> None:
        super().__init__(file)
        self._file = file
        self.redact: Callable[[str], str] | None = None
        """Nothing is stored while this is unset."""

    def append_string(self, string: str) -> None:
        if len(string) <= _MAX_REMEMBERED_CHARS:
            super().append_string(string)

    def load_history_strings(self) -> Iterable[str]:
        with suppress(OSError):
            return list(islice(super().load_history_strings(), _MAX_HISTORY))
        return ()

    def store_string(self, string: str) -> None:
        if self.redact:
            with suppress(OSError):  # a prompt matters more than the memory of it
                make_private_dir(self._file.parent)
                self._file.touch(0o600)
                super().store_string(self.redact(string))


class Editor:
    def __init__(self, places: Places) -> None:
        self.history = History(places.state_dir / "history")
        self.buffer = Buffer(history=self.history, on_text_changed=self._changed)
        self.buffer.on_cursor_position_changed += lambda _: self.menu.show(())
        self.buffer.on_text_insert += lambda _: self.complete()
        self.menu = ChoiceList()
        self.suggest: Callable[[str], tuple[int, Sequence[Choice]]] = lambda _: (0, ())
        """For the text before the cursor: how much of its end to replace, and with what."""
        self.last_edit = 0.0
        self.sent_early: list[str] = []
        """What was sent before the runtime had started."""
        self._folded: dict[str, str] = {}
        self._replaced = 0
        self._split_line_ending = False
        search = SearchToolbar(
            ignore_case=True, backward_search_prompt="history: ", forward_search_prompt="history: "
        )
        empty = Condition(lambda: not self.buffer.text)
        control = BufferControl(
            self.buffer,
            input_processors=[
                TabsProcessor(char1=" ", char2=" "),
                ConditionalProcessor(AfterInput(_PLACEHOLDER, "dim"), empty & ~is_searching),
            ],
            search_buffer_control=search.control,
            preview_search=True,
            key_bindings=self._bindings(),
        )
        window = Window(
            control,
            height=lambda: Dimension(min=1, max=max(1, get_app().output.get_size().rows * 2 // 5)),
            wrap_lines=True,
            dont_extend_height=True,
            get_line_prefix=self._prefix,
        )
        self.container = HSplit([window, search])

    @property
    def text(self) -> str:
        return _FOLD.sub(lambda mark: self._folded.get(mark[0], mark[0]), self.buffer.text)

    def set_text(self, text: str) -> None:
        self.buffer.document = Document(self._fold(text))

    def put_back(self, texts: Sequence[str]) -> None:
        """Before the draft, which stays."""
        self.set_text("\n\n".join(filter(None, [*texts, self.text])))

    def take(self) -> str:
        """Empty the editor, and remember what it held."""
        text = self.text
        if text.strip() and [text] != self.history.get_strings()[-1:]:
            self.history.append_string(text)
        self.buffer.reset()
        self._folded.clear()
        self.menu.show(())
        return text

    def send_later(self) -> None:
        self.sent_early.append(self.take())

    def complete(self) -> None:
        self._replaced, choices = self.suggest(self.buffer.document.text_before_cursor)
        self.menu.show(choices)

    def accept(self) -> None:
        if choice := self.menu.selected:
            self.buffer.delete_before_cursor(self._replaced)
            self.buffer.insert_text(choice.value)

    def paste(self, text: str) -> None:
        """An image that is dropped on the terminal arrives as its path, and becomes a mention."""
        if self._split_line_ending:
            text = text.removeprefix("\n")
        self._split_line_ending = text.endswith("\r")
        with suppress(ValueError, OSError):
            [path] = shlex.split(text[:4096])
            if path[:1] == "/" and path.lower().endswith(IMAGE_SUFFIXES) and Path(path).is_file():
                self.insert_mention(path)
                return
        self.buffer.insert_text(self._fold(re.sub(r"\r\n?", "\n", text)), fire_event=False)

    def insert_mention(self, path: str) -> None:
        before = self.buffer.document.text_before_cursor[-1:].strip()
        self.buffer.insert_text(" " * len(before) + mention(path), fire_event=False)

    def _fold(self, text: str) -> str:
        """Each key would take as long as the longest line, so a very long one is a short mark."""

        def mark(line: re.Match[str]) -> str:
            made = f"[line #{len(self._folded) + 1}: {len(line[0]):,} characters]"
            self._folded[made] = line[0]
            return made

        return _LONG_LINE.sub(mark, text)

    def _changed(self, _: Buffer) -> None:
        self.last_edit = time.monotonic()
        self.menu.show(())

    def _prefix(self, line: int, wraps: int) -> StyleAndTextTuples:
        colour = "ansimagenta" if self.buffer.text.startswith("!") else "ansicyan"
        return [(f"bold {colour}", "  " if line or wraps else "❯ ")]

    def _bindings(self) -> KeyBindings:
        keys = KeyBindings()
        menu_is_open = Condition(lambda: bool(self.menu.choices))
        keys.add("up", filter=menu_is_open)(lambda _: self.menu.move(-1))
        keys.add("down", filter=menu_is_open)(lambda _: self.menu.move(1))
        keys.add("tab")(lambda _: self.accept() if self.menu.choices else self.complete())
        keys.add(Keys.BracketedPaste)(lambda event: self.paste(event.data))

        @keys.add("backspace", save_before=lambda event: not event.is_repeat)
        def _(event: KeyPressEvent) -> None:
            self.buffer.delete_before_cursor()
            self.complete()

        return keys


def mention(path: str) -> str:
    return f'@"{path}" ' if " " in path else f"@{path} "
