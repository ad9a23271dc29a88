"""Short plain texts: safe to show, cut to a width, and numbers as people read them."""

import re
from pathlib import Path

from prompt_toolkit.utils import get_cwidth

from omk_coding_agent.frontends.stderr import printable

# These make a command read in another order than it runs in.
_REORDERING = re.compile("[\u202a-\u202e\u2066-\u2069\u2028\u2029]")


def safe(text: str) -> str:
    """Everything that omk did not write itself passes through here on its way to the screen."""
    return _REORDERING.sub(lambda found: f"\\u{ord(found[0]):04x}", printable(text)).expandtabs(4)


def one_line(text: str, limit: int = 400) -> str:
    return " ".join(safe(text[:limit]).split()) + ("…" if len(text) > limit else "")


def cut(text: str, width: int) -> str:
    if get_cwidth(text) <= width:
        return text
    used = 0
    for place, character in enumerate(text):
        used += get_cwidth(character)
        if used >= width:
            return f"{text[:place]}…" if width > 0 else ""
    return text


def padded(text: str, width: int) -> str:
    text = cut(text, width)
    return text + " " * (width - get_cwidth(text))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def rounded(number: int) -> str:
    """1.2k, 128k, 1M."""
    for unit, size in (("M", 1e6), ("k", 1e3)):
        if number >= size:
            return f"{number / size:.{1 if number < 10 * size else 0}f}".removesuffix(".0") + unit
    return str(number)


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}s" if seconds < 10 else f"{seconds:.0f}s"
    return f"{seconds // 60:.0f}m {int(seconds % 60)}s"


def from_home(path: Path | str) -> str:
    path, home = Path(path), Path.home()
    return str("~" / path.relative_to(home) if path.is_relative_to(home) else path)
