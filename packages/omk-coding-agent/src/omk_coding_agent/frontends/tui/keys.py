"""Keys by name, as `keybindings.json` writes them, and as terminals send them."""

import re
from collections.abc import Collection
from pathlib import Path

from prompt_toolkit.keys import ALL_KEYS

from omk_coding_agent.settings.files import ConfigError, convert, read_json

ACTIONS: dict[str, tuple[tuple[str, ...], str]] = {
    "tui.input.submit": (("enter",), "Send; during a run, steer it"),
    "tui.input.newLine": (("shift+enter", "ctrl+j"), "New line (also \\ and then enter)"),
    "app.message.followUp": (("alt+enter",), "Send when the run has finished"),
    "app.message.dequeue": (("alt+up",), "Take queued messages back"),
    "app.interrupt": (("escape",), "Stop the run; twice, open the session's tree"),
    "app.clear": (("ctrl+c",), "Clear the draft, or else stop the run; twice, quit"),
    "app.exit": (("ctrl+d",), "Quit, if the draft is empty"),
    "app.model.select": (("ctrl+l",), "Pick a model"),
    "app.model.cycleForward": (("ctrl+p",), "Next model"),
    "app.model.cycleBackward": (("shift+ctrl+p",), "Previous model"),
    "app.thinking.cycle": (("shift+tab",), "Next thinking level"),
    "app.thinking.toggle": (("ctrl+t",), "Unfold or fold thinking"),
    "app.tools.expand": (("ctrl+o",), "Unfold or fold output"),
    "app.editor.external": (("ctrl+g",), "Edit the draft in $VISUAL or $EDITOR"),
    "app.clipboard.pasteImage": (("ctrl+v",), "Paste an image"),
    "app.suspend": (("ctrl+z",), "Suspend"),
}
"""The default keys of each action, and what it does."""

_SHIFT, _ALT, _CTRL = 1, 2, 4
_MODIFIERS = {"shift": _SHIFT, "alt": _ALT, "ctrl": _CTRL}
_CHARACTERS = {"enter": 13, "return": 13, "tab": 9, "escape": 27, "esc": 27, "space": 32}
_CHARACTERS |= {"backspace": 127}
_STAND_INS = 0x10F000
"""Private characters from here on stand for chords that have no classic encoding."""
_KEYPAD = dict(enumerate("0123456789./*-+\r=,", 57399)) | {
    57417 + place: f"\x1b[{ending}"
    for place, ending in enumerate(("D", "C", "A", "B", "5~", "6~", "H", "F", "2~", "3~"))
}
_REPORT = re.compile(
    r"\x1b\[(?:27;(?P<held>\d{1,3});(?P<code>\d{1,6})~"  # xterm
    r"|(?P<key>\d{1,6})(?::\d*(?::(?P<latin>\d{1,3}))?)?(?:;(?P<mods>\d{1,3}))?u"  # kitty
    r"|(?P<number>\d{1,2});(?P<locked>\d{2,3})(?P<ending>[A-H~]))"  # kitty, with a lock key on
)


class Keymap:
    def __init__(self, file: Path) -> None:
        self._file = file
        self.names: dict[str, tuple[str, ...]] = {}
        self.load()

    def load(self) -> None:
        """Actions that omk does not have are passed by, so that OMK's and pi's files load."""
        written = read_json(self._file)
        for action, (defaults, _) in ACTIONS.items():
            where = f"{self._file}: {action}"
            given = written.get(action, defaults)
            names = convert([given] if isinstance(given, str) else given, tuple[str, ...], where)
            try:
                for name in names:
                    key_sequence(name)
            except ValueError as error:
                raise ConfigError(f"{where}: {error}") from None
            self.names[action] = names

    def hint(self, action: str) -> str:
        return next(iter(self.names[action]), "(no key)").replace("escape", "esc")


def key_sequence(name: str) -> tuple[str, ...]:
    """`alt+up` as prompt_toolkit binds it, or `ValueError`."""
    *modifiers, key = re.split(r"\+(?=.)", name.strip().lower())
    if set(modifiers) <= _MODIFIERS.keys():
        held = sum(_MODIFIERS[modifier] for modifier in set(modifiers))
        prefix = ("escape",) if held & _ALT else ()
        if key in _CHARACTERS or (len(key) == 1 and key.isascii()):
            code = _CHARACTERS.get(key) or ord(key)
            sent = _stand_in(code, held) or _classic(code, held & ~_ALT)
            named = {"\x1b": "escape", "\x1b[Z": "s-tab", "\x7f": "backspace"}.get(sent)
            return (*prefix, named or (f"c-{chr(ord(sent) + 64).lower()}" if sent < " " else sent))
        named = f"{'c-' if held & _CTRL else ''}{'s-' if held & _SHIFT else ''}{key}"
        if named in ALL_KEYS:
            return (*prefix, named)
    raise ValueError(f"{name!r} is not a key. Write one as ctrl+k, alt+enter or shift+tab.")


def translate(data: str, bound: Collection[str]) -> str:
    """Rewrite the key reports of kitty and xterm as what prompt_toolkit reads.

    A chord that nothing is `bound` to counts as the nearest classic key.
    """

    def rewrite(report: re.Match[str]) -> str:
        if report["ending"]:
            held = (int(report["locked"]) - 1) & 7
            number, ending = report["number"], report["ending"]
            plain = number if ending == "~" else ""
            return f"\x1b[{number};{held + 1}{ending}" if held else f"\x1b[{plain}{ending}"
        held = (int(report["held"] or report["mods"] or 1) - 1) & 63
        code = int(report["code"] or report["key"])
        if code > 127 and held & (_CTRL | _ALT) and report["latin"]:
            code = int(report["latin"])  # ctrl+c is ctrl+c on a Cyrillic layout too
        if held > 7 or 0xD800 <= code < 0xF900:  # super, or a key that types nothing
            return _KEYPAD.get(code, "")
        if held & _SHIFT and chr(code).isupper() and code < 128:
            code += 32
        if (stand_in := _stand_in(code, held)) in bound:
            return f"\x1b{stand_in}" if held & _ALT else stand_in
        return _classic(code, held)

    return _REPORT.sub(rewrite, data)


def _stand_in(code: int, held: int) -> str:
    """Empty if the classic encoding tells this chord from every other."""
    held &= ~_ALT
    is_classic = (
        not held
        or code > 127
        or (held == _SHIFT and (code == 9 or 32 < code < 127))
        or (held == _CTRL and (chr(code).isalpha() or chr(code) in " \\]^_"))
    )
    return "" if is_classic else chr(_STAND_INS + held * 128 + code)


def _classic(code: int, held: int) -> str:
    sent = chr(code)
    if held & _CTRL and (code == 32 or 64 <= code < 127):
        sent = chr(code & 31)
    elif held & _SHIFT:
        sent = "\x1b[Z" if code == 9 else sent.upper()
    return f"\x1b{sent}" if held & _ALT else sent
