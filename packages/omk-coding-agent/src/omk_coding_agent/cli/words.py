"""Separates what click should parse from messages, files and extensions' flags.

A prompt may begin with a dash, and an extension's flag is not known until it has loaded.
"""

import os
import re
from collections.abc import Iterable, Sequence

import click

from omk_coding_agent.settings.options import WordAfterFlag

_OPTION = re.compile(r"--?[A-Za-z][\w-]*(=.*)?", re.DOTALL)


class Words:
    def __init__(self, arguments: Sequence[str], parameters: Iterable[click.Parameter]) -> None:
        self.options: list[str] = []
        self.messages: list[str] = []
        self.files: list[str] = []
        self.extension_flags: dict[str, str | bool] = {}
        self.wait_for_stdin = False
        known = {
            spelling: parameter
            for parameter in parameters
            if isinstance(parameter, click.Option)
            for spelling in (*parameter.opts, *parameter.secondary_opts)
        }
        pending = list(reversed(arguments))
        while pending:
            word = pending.pop()
            if word == "--":
                self.messages += reversed(pending)
                break
            if _OPTION.fullmatch(word):
                self._option(word, pending, known)
            elif word == "-":
                self.wait_for_stdin = True
            elif _is_file(word):
                self.files.append(word)
            else:
                self.messages.append(word)

    def _option(self, word: str, pending: list[str], known: dict[str, click.Option]) -> None:
        name, has_value, value = word.partition("=")
        if name.startswith("--") and name not in known:
            if not has_value and pending and not pending[-1].startswith(("-", "@")):
                pending[-1] = self.extension_flags[name[2:]] = WordAfterFlag(pending[-1])
            else:
                self.extension_flags[name[2:]] = value if has_value else True
            return
        self.options.append(word)
        if name in known and not known[name].is_flag and not has_value and pending:
            self.options.append(pending.pop())


def _is_file(word: str) -> bool:
    """`@notes.md` is a file; `@alice wants this fixed` is a prompt unless there is such a file."""
    if not word.startswith("@") or len(word) == 1:
        return False
    return len(word.split()) == 1 or os.path.exists(os.path.expanduser(word[1:]))
