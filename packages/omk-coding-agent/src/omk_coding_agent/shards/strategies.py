"""Splits a test command of a known family into commands that together run the same tests."""

import os
import re
import shlex
from collections.abc import Awaitable, Callable, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import TypeAlias

from omk_agent_core.records import Record
from omk_coding_agent.storage import decode_object
from omk_coding_agent.tools.shell.wrappers import Words, has_option, past_launchers, program

MAX_SHARDS = 16
Ask: TypeAlias = Callable[[str], Awaitable[str | None]]
"""Runs a command line, and gives its standard output if it succeeds."""

_PLUGIN_FOLDER = Path(__file__).parent / "pytest_plugin"
_SIMPLE = re.compile(r"""(?:[\w@%+=:,./ \t-]|'[^']*'|"[^"$`\\]*")+""")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_ADDOPTS = re.compile(r"^\s*addopts\s*[=:].*(?:\n[ \t]+.*)*", re.MULTILINE)
_PYTEST_FILES = (
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    "pyproject.toml",
    "tox.ini",
    "setup.cfg",
)

# With these, shards would overwrite each other's output, wait for a person, or pick other tests.
_PYTEST_REFUSES = (
    "-n* --numprocesses --dist --cov* --junit* --html --json-report* --basetemp --pdb --trace "
    "--co --collect-only --collectonly --lf --last-failed --sw* --stepwise* --testmon* -f "
    "--looponfail --splits --shard* --omk-shard --*snapshot* -h --help -V --version --fixtures* "
    "--no-summary"
)
_JS_REFUSES = (
    "--shard --coverage* --collectCoverage* --watch* -w -u --update* -i --runInBand --outputFile* "
    "--no-file-parallelism --ui --listTests --json --inspect* -h --help -v --version"
)
_VITEST_OTHER_COMMANDS = {"watch", "dev", "bench", "list", "init", "related"}
_NPM_REFUSES = "-w --workspace --include-workspace-root --prefix -C"
_GO_REFUSES = "-run -c -o -C -fuzz* -bench* -list -*profile -trace -outputdir"
_GO_BUILD_FLAGS = "-tags -mod -modfile -overlay".split()
_GO_VALUED = (
    _GO_BUILD_FLAGS
    + (
        "-asmflags -buildmode -compiler -count -covermode -coverpkg -cpu -exec -gccgoflags "
        "-gcflags -ldflags -p -parallel -pgo -pkgdir -shuffle -skip -timeout -toolexec -vet"
    ).split()
)


class UnsupportedError(Exception):
    """The command is left alone. The message says why."""


class Split(Record, frozen=True):
    strategy: str
    commands: list[str]


def words_of(source: str) -> Words:
    """Only plain words and quotes: what the shell would expand or connect cannot be split."""
    if not _SIMPLE.fullmatch(source.strip()):
        raise UnsupportedError("it is not one simple command")
    return tuple(shlex.split(source))


async def split(words: Words, count: int, cwd: Path, ask: Ask) -> Split:
    """Into at least 2 and at most `count` command lines, or `UnsupportedError`."""
    tool = past_launchers(words)
    head, arguments = words[: len(words) - len(tool) + 1], tool[1:]
    match program(tool) if tool else "":
        case "pytest" | "py.test":
            return _pytest(head, arguments, count, cwd)
        case "vitest":
            return await _vitest(head, arguments, count, ask)
        case "jest":
            _refuse(arguments, _JS_REFUSES.replace(" -w ", " "))  # Jest's -w is its worker count
            listed = await ask(_line(*head, "--listTests", "--shard=1/1", *arguments))
            return _by_shard_flag("jest", head, arguments, count, listed)
        case "npm":
            return await _npm(head, arguments, count, ask)
        case "go" if arguments[:1] == ("test",):
            return await _go(head, arguments[1:], count, ask)
    raise UnsupportedError("it is not pytest, vitest, jest, npm test --workspaces or go test")


def _pytest(head: Words, arguments: Words, count: int, cwd: Path) -> Split:
    if any(word.startswith("-") and has_option((word,), "IE") for word in head):
        raise UnsupportedError("with -I or -E, Python would not find the plugin that splits tests")
    settings = [os.environ.get("PYTEST_ADDOPTS", ""), *(w for w in head if "PYTEST_ADDOPTS=" in w)]
    for path in (folder / name for folder in (cwd, *cwd.parents) for name in _PYTEST_FILES):
        if os.path.isfile(path):
            settings += _ADDOPTS.findall(path.read_text(errors="replace"))
    configured = re.findall(r"(?<![\w-])-[\w-]+", re.sub("#.*", "", "\n".join(settings)))
    _refuse((*arguments, *configured), _PYTEST_REFUSES)
    # The last assignment wins, so the plugin's folder joins the command's own path if it sets one.
    plugin = f"PYTHONPATH={shlex.quote(str(_PLUGIN_FOLDER))}${{PYTHONPATH:+:$PYTHONPATH}}"
    head = tuple(f"{w}:{_PLUGIN_FOLDER}" if w.startswith("PYTHONPATH=") else w for w in head)
    if not os.environ.get("PYTHONHASHSEED", "").isdecimal():
        head = ("PYTHONHASHSEED=1", *head)  # or parameters from a set would differ in each shard
    commands = [
        f"{plugin} {_line(*head, '-p', 'omk_shard', f'--omk-shard={number}/{count}', *arguments)}"
        for number in range(1, count + 1)
    ]
    return Split("pytest-shard", commands)


async def _vitest(head: Words, arguments: Words, count: int, ask: Ask) -> Split:
    _refuse(arguments, _JS_REFUSES)
    if other := _VITEST_OTHER_COMMANDS.intersection(arguments):
        raise UnsupportedError(f"vitest {min(other)} is not a test run")
    if "run" in arguments:
        arguments = (*arguments[: arguments.index("run")], *arguments[arguments.index("run") + 1 :])
    listed = await ask(_line(*head, "list", "--filesOnly", *arguments))
    return _by_shard_flag("vitest", (*head, "run"), arguments, count, listed)


def _by_shard_flag(name: str, head: Words, rest: Words, count: int, listed: str | None) -> Split:
    """Both tools fail a shard that gets no file, so there are never more shards than files."""
    if listed is None:
        raise UnsupportedError(f"{name} could not list its tests (it takes Vitest 2.1 or Jest 28)")
    files = re.findall(r"\.(?:[cm]?[jt]sx?|vue|svelte)$", listed, re.MULTILINE)
    count = len(_deal(files, count, "test files"))
    commands = [_line(*head, f"--shard={n}/{count}", *rest) for n in range(1, count + 1)]
    return Split(f"{name}-shard", commands)


async def _npm(head: Words, arguments: Words, count: int, ask: Ask) -> Split:
    own = tuple(takewhile("--".__ne__, arguments))
    _refuse(own, _NPM_REFUSES)
    kept = tuple(word for word in own if word not in ("--workspaces", "-ws", "--ws"))
    script = " ".join(word for word in kept if not word.startswith("-"))
    if kept == own or not re.match(r"(t|(run |run-script )?test)( |$)", script):
        raise UnsupportedError("of npm's commands, only npm test --workspaces is split")
    listed = await ask(_line(*head, "pkg", "get", "name", "--workspaces", "--json"))
    names = sorted(decode_object((listed or "").encode()) or ())
    commands = [
        _line(*head, *kept, *(f"--workspace={name}" for name in hand), *arguments[len(own) :])
        for hand in _deal(names, count, "workspaces")
    ]
    return Split("npm-workspace-test", commands)


async def _go(head: Words, arguments: Words, count: int, ask: Ask) -> Split:
    flags = tuple(re.sub(r"^--?(test\.)?", "-", word) for word in arguments)
    _refuse(flags, _GO_REFUSES)
    start = 0
    while start < len(flags) and flags[start].startswith("-"):
        start += 2 if flags[start] in _GO_VALUED else 1
    patterns = tuple(takewhile(lambda word: not word.startswith("-"), arguments[start:]))
    if "-args" in flags[:start] or not any("..." in pattern for pattern in patterns):
        raise UnsupportedError("it names no packages with ...")
    build: list[str] = []  # these decide which packages there are
    for index, flag in enumerate(takewhile("-args".__ne__, flags)):
        if flag.partition("=")[0] in (*_GO_BUILD_FLAGS, "-race"):
            build += arguments[index : index + (2 if flag in _GO_BUILD_FLAGS else 1)]
    listed = await ask(_line(*head, "list", *build, *patterns))
    if listed is None:
        raise UnsupportedError("go list failed")
    before, after = arguments[:start], arguments[start + len(patterns) :]
    hands = _deal(sorted(listed.split()), count, "packages")
    return Split("go-package-chunks", [_line(*head, "test", *before, *h, *after) for h in hands])


def _refuse(arguments: Sequence[str], patterns: str) -> None:
    for option in (word.partition("=")[0] for word in arguments):
        if any(fnmatchcase(option, pattern) for pattern in patterns.split()):
            raise UnsupportedError(f"{option} does not work across shards")


def _deal(items: list[str], count: int, what: str) -> list[list[str]]:
    if len(items) < 2:
        raise UnsupportedError(f"there are fewer than 2 {what}")
    return [items[start::count] for start in range(min(count, len(items)))]


def _line(*words: str) -> str:
    """A leading assignment is quoted after its `=`, or it would be taken for a program."""
    leading = [word.partition("=") for word in takewhile(_ASSIGNMENT.match, words)]
    assignments = (f"{name}={shlex.quote(value)}" for name, _, value in leading)
    return " ".join((*assignments, *map(shlex.quote, words[len(leading) :])))
