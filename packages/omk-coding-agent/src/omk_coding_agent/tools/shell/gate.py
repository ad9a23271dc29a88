"""Stops the commands that destroy what cannot be had again, until the user has agreed.

It guards against mistakes. A program can hide what it does from any parse: that is for the sandbox.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from omk_agent_core.records import Record
from omk_coding_agent.permissions import Ask, DeniedError, Permissions
from omk_coding_agent.tools.shell.parse import MAX_NESTING, parse
from omk_coding_agent.tools.shell.wrappers import (
    UNKNOWN,
    Words,
    git_subcommand,
    has_option,
    program,
)

_ESCALATING = ("sudo", "sudoedit", "su", "doas", "pkexec", "run0", "runuser")
_FORMATTING = re.compile(r"mkfs(\..+)?|mke2fs|mkswap|mkdosfs|wipefs|newfs(_.+)?")
_DEVICE = re.compile(r"/dev/(?!(null|zero|full|u?random|std(out|err)|tty)$|(fd|shm|tcp|udp)/).+")
_HOME_OF_ANYONE = re.compile(r"/(home|Users)(/[^/]+)?|/root")
_ALL_ENTRIES = re.compile(r"(^|/)(\*+|\.\*|\.\[!\.\]\*|\{[^/]*\*[^/]*\})/*$")
_WHOLE_TREE = (".", "./", "..", ":/", "*")
_COMMIT_OPTIONS_WITH_TEXT = re.compile(r"-[a-z]*[mFC]|--message|--file")


class Finding(Record, frozen=True):
    level: Literal["block", "escalation", "confirm"]
    rule: str
    reason: str
    command: str
    """The simple command at fault."""


async def pass_gate(source: str, cwd: Path, permissions: Permissions, assume_yes: bool) -> None:
    """Return if the command may run, asking the user if need be; otherwise raise `DeniedError`."""
    findings = classify(source, cwd, Path.home())
    for finding in findings:
        if finding.level == "block":
            raise DeniedError(f"[{finding.rule}] {finding.reason} This is never allowed.")
    await refuse_denied(source, permissions)
    for finding in findings:
        if finding.level == "escalation" or not assume_yes:
            try:
                await permissions.require(Ask("command", finding.command, finding.reason))
            except DeniedError as denial:
                message = str(denial).replace("[command]", f"[{finding.rule}]", 1)
                raise DeniedError(message) from None


async def refuse_denied(source: str, permissions: Permissions) -> None:
    """Raise `DeniedError` if one of the user's rules denies a command in it."""
    for command in (_spell(each.words) for each in parse(source).commands):
        ask = Ask("command", command, f"`{command}` did not run.")
        if permissions.denies(ask):
            await permissions.require(ask)


def classify(source: str, cwd: Path, home: Path) -> list[Finding]:
    script = parse(source)
    findings = []
    if script.fork_bomb:
        findings.append(Finding("block", "process.fork_bomb", "It forks without end.", source))
    if script.too_deep:
        reason = f"It nests commands over {MAX_NESTING} deep, or expands to too much to check."
        findings.append(Finding("block", "shell.too_deep", reason, source))
    for target in filter(_is_device, script.written):
        findings.append(Finding("block", "fs.device_write", f"It overwrites {target}.", source))
    shells = {0: _Places(cwd, home, cwd)}
    for command in script.commands:
        shell = command.shell
        while shell not in shells:
            shell = script.parents[shell]
        places = shells[command.shell] = shells[shell]
        if program(command.words) in ("cd", "pushd"):
            folder = places.resolve(next(iter(_operands(command.words[1:])), "~"))
            shells[command.shell] = _Places(cwd, home, folder)
        findings += _judge(command.words, places)
    return list(dict.fromkeys(findings))


class _Places(Record, frozen=True):
    workspace: Path
    home: Path
    folder: Path | None
    """Where the shell is, if that is known."""

    def resolve(self, written: str) -> Path | None:
        if written == "~" or written.startswith("~/"):
            written = f"{self.home}{written[1:]}"
        elif written.startswith("~"):
            written = f"/home/{written[1:]}"
        if UNKNOWN in written or not (self.folder or written.startswith("/")):
            return None
        return Path("/", os.path.normpath((self.folder or Path()) / written).lstrip("/"))


def _judge(words: Words, places: _Places) -> Iterator[Finding]:
    name, arguments, command = program(words), words[1:], _spell(words)
    if name in _ESCALATING:
        reason = f"`{command}` runs with another user's rights."
        yield Finding("escalation", "privilege.escalation", reason, command)
    elif _FORMATTING.fullmatch(name):
        yield Finding("block", "fs.mkfs", f"`{command}` erases a file system.", command)
    elif name == "dd" and any(word[:3] == "of=" and _is_device(word[3:]) for word in arguments):
        yield Finding("block", "fs.device_write", f"`{command}` overwrites a device.", command)
    elif name == "find" and "-delete" in arguments:
        yield Finding("confirm", "fs.find_delete", f"`{command}` deletes all it finds.", command)
    elif name == "rm" and has_option(arguments, "rR", "--recursive"):
        # With no terminal to ask on, rm is forced even without -f.
        for operand in _operands(arguments):
            if target := places.resolve(_ALL_ENTRIES.sub(r"\1.", operand)):
                yield from _judge_removal(target, places, command)
    elif name == "git" and (subcommand := git_subcommand(words)):
        for rule, effect in _judge_git(subcommand[0], subcommand[1:]):
            yield Finding("confirm", f"git.{rule}", f"`{command}` {effect}.", command)


def _judge_removal(target: Path, places: _Places, command: str) -> Iterator[Finding]:
    reason = f"`{command}` removes all of {target}."
    if places.home.is_relative_to(target):
        rule = "fs.rm_root" if target == Path("/") else "fs.rm_home"
        yield Finding("block", rule, reason, command)
    elif places.workspace.is_relative_to(target) or target == places.workspace / ".git":
        yield Finding("confirm", "fs.rm_workspace", reason, command)
    elif _HOME_OF_ANYONE.fullmatch(str(target)):
        yield Finding("confirm", "fs.rm_other_home", reason, command)


def _judge_git(action: str, arguments: Words) -> Iterator[tuple[str, str]]:
    if action == "commit":
        pairs = zip(("", *arguments), arguments, strict=False)
        arguments = tuple(
            word for before, word in pairs if not _COMMIT_OPTIONS_WITH_TEXT.fullmatch(before)
        )
    operands = _operands(arguments)

    def has(letters: str, *names: str) -> bool:
        return has_option(arguments, letters, *names)

    discards = {
        "reset": has("", "--hard"),
        "restore": not has("S", "--staged") or has("W", "--worktree"),
        "checkout": has("f", "--force") or any(word in _WHOLE_TREE for word in operands),
        "switch": has("f", "--force", "--discard-changes"),
        "clean": has("f", "--force") and not has("n", "--dry-run"),
    }
    if discards.get(action):
        yield action, "discards uncommitted work"
    if action == "stash" and (not operands or operands[0] == "clear"):
        yield "stash", "drops all stashes" if operands else "takes away all uncommitted work"
    forced = has("f", "--force", "--force-with-lease", "--mirror")
    if action == "push" and (forced or any(word.startswith("+") for word in operands)):
        yield "force_push", "overwrites history on the remote"
    clusters = (word for word in arguments if action == "commit")
    if "--no-verify" in arguments or any(re.match(r"-[aeiqsv]*n", word) for word in clusters):
        yield "no_verify", "skips the repository's checks"


def _operands(arguments: Words) -> list[str]:
    return [word for word in arguments if word and not word.startswith("-")]


def _is_device(path: str) -> bool:
    return _DEVICE.fullmatch(os.path.normpath(path)) is not None


def _spell(words: Words) -> str:
    return " ".join((program(words), *words[1:]))
