"""Programs that run another command, and how to find that command among their arguments."""

import os
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import TypeAlias

Words: TypeAlias = tuple[str, ...]

UNKNOWN = "\N{HORIZONTAL ELLIPSIS}"
"""Stands for the part of a word that is known only when the command runs."""

SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ksh", "ash"})

# The options that take a value, and how many operands come before the command.
_WRAPPERS = {
    "builtin": ("", 0),
    "busybox": ("", 0),
    "chroot": ("", 1),
    "chrt": ("", 1),
    "command": ("", 0),
    "coproc": ("", 0),
    "doas": ("-u -C", 0),
    "env": ("-u -C --unset --chdir", 0),
    "exec": ("-a", 0),
    "flock": ("-w -E --timeout", 1),
    "ionice": ("-c -n --class", 0),
    "nice": ("-n --adjustment", 0),
    "nohup": ("", 0),
    "pkexec": ("--user", 0),
    "run0": ("-u -g -D", 0),
    "setsid": ("", 0),
    "stdbuf": ("-i -o -e", 0),
    "strace": ("-o -e -s", 0),
    "sudo": ("-u -g -h -p -C -D -R -T -U --user --group --chdir", 0),
    "taskset": ("", 1),
    "time": ("-f -o", 0),
    "timeout": ("-s -k --signal --kill-after", 1),
    "xargs": ("-a -d -E -I -L -n -P -s --max-args --max-procs", 0),
}
_PROJECT_RUNNERS = ("uv", "poetry", "pipenv", "pdm", "bundle")
_SCRIPT_OPTION = re.compile(r"-[a-zA-Z]*c[a-zA-Z]*|--command")
_ASSIGNMENT = re.compile(r"\w+=")
_PYTHON = re.compile(r"(python|pypy)[\d.]*")


def program(words: Words) -> str:
    return os.path.basename(words[0])


def unwrap(words: Words) -> Iterator[Words | str]:
    """What `words` runs in turn: a command, or the source of a script."""
    name, arguments = program(words), words[1:]
    if name in SHELLS or name in ("su", "runuser", "script") or (name == "flock" and "-c" in words):
        for index, word in enumerate(arguments):
            if _SCRIPT_OPTION.fullmatch(word):
                yield from skip_options(arguments[index + 1 :], "-o -O")[:1]
                return
    elif name == "eval":
        yield " ".join(arguments)
    elif name == "watch":
        yield " ".join(skip_options(arguments, "-n --interval"))
    elif name == "trap":
        yield from skip_options(arguments, "")[:1]
    elif name == "find":
        for index, word in enumerate(arguments):
            if word in ("-exec", "-execdir", "-ok", "-okdir"):
                yield tuple(takewhile(lambda part: part not in (";", "+"), arguments[index + 1 :]))
    elif name in _PROJECT_RUNNERS and arguments[:1] in (("run",), ("exec",)):
        yield skip_options(arguments[1:], "--with --package --project --python -p")
    elif name == "env" and "-S" in arguments:
        yield " ".join(arguments[arguments.index("-S") + 1 :])
    elif name in _WRAPPERS and not (name == "command" and arguments[:1] in (("-v",), ("-V",))):
        valued, operands = _WRAPPERS[name]
        rest = skip_options(arguments, valued)[operands:]
        yield rest[sum(1 for _ in takewhile(_ASSIGNMENT.match, rest)) :]


def past_launchers(words: Words) -> Words:
    """The end of `words` that names a project's tool: `pytest -q` of `A=1 uv run pytest -q`."""
    while words:
        name, arguments = program(words), words[1:]
        if _ASSIGNMENT.match(words[0]) or (
            name == "env" and _ASSIGNMENT.match(" ".join(arguments))
        ):
            words = arguments
        elif name in _PROJECT_RUNNERS and (inner := next(unwrap(words), None)):
            words = tuple(inner)
        elif name in ("npx", "bunx", "uvx"):
            words = skip_options(arguments, "-p --package --from --with")
        elif name in ("npm", "pnpm", "yarn") and arguments[:1] == ("exec",):
            words = skip_options(arguments[1:], "--package")
        elif name in ("pnpm", "yarn") and arguments[:1] in (("jest",), ("vitest",), ("tsc",)):
            words = arguments
        elif _PYTHON.fullmatch(name) and (module := _python_module(arguments)):
            words = module
        else:
            break
    return words


def _python_module(arguments: Words) -> Words:
    operands = skip_options(arguments, "-W -X")
    return operands if "-m" in arguments[: len(arguments) - len(operands)] else ()


def skip_options(arguments: Words, valued: str) -> Words:
    """From the first operand on. `valued` lists the options that take the next word."""
    index = 0
    while index < len(arguments) and (word := arguments[index]).startswith("-"):
        last = word if word.startswith("--") else f"-{word[-1]}"
        is_cluster = word[1:].isalpha() and f"-{word[1]}" not in valued.split()
        takes_next = last in valued.split() and (word == last or is_cluster)
        index += 2 if takes_next else 1
        if word == "--":
            break
    return arguments[index:]


def git_subcommand(words: Words) -> Words:
    return skip_options(words[1:], "-C -c --git-dir --work-tree --namespace --config-env")


def has_option(arguments: Words, letters: str, *names: str) -> bool:
    """In a cluster such as `-rf`, or by a long name, which may be cut short."""
    for word in takewhile("--".__ne__, arguments):
        if word.startswith("--"):
            written = word.partition("=")[0]
            if any(name.startswith(written) for name in names):
                return True
        elif re.match(r"-\w+(=|$)", word) and any(letter in word for letter in letters):
            return True
    return False
