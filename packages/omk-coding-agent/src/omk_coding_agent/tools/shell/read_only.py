"""Recognises commands that only read. The sandbox enforces the answer, so a wrong yes costs the
model a turn and a wrong no only some time: when in doubt, no."""

import re

from omk_coding_agent.tools.shell.parse import parse
from omk_coding_agent.tools.shell.wrappers import (
    UNKNOWN,
    Words,
    git_subcommand,
    has_option,
    skip_options,
)

_READERS = frozenset(
    ": [ base64 basename cat cd cksum cmp column comm cut df diff dirname du echo egrep expr false "
    "fgrep fold grep head hexdump id jq ls md5sum nl nproc od paste printenv printf ps pwd "
    "readlink realpath rev seq sha1sum sha256sum sha512sum sleep stat strings tac tail test tr "
    "true type uname wc which whoami "
    # The commands that these wrap are judged in turn.
    "command env nice timeout xargs".split()
)
# The letters and long options with which a reader writes, or runs another program.
_READERS_UNLESS = {
    "date": ("s", "--set"),
    "fd": ("xX", "--exec", "--exec-batch"),
    "file": ("C", "--compile"),
    "rg": ("", "--pre", "--hostname-bin"),
    "sort": ("o", "--output", "--compress-program"),
    "tree": ("oR",),
}
_GIT_READERS = frozenset(
    "blame cat-file check-ignore describe diff diff-tree for-each-ref grep log ls-files ls-tree "
    "merge-base rev-list rev-parse shortlog show show-ref status".split()
)
_GIT_LISTINGS = re.compile(
    r"branch( (-a|-r|-vv?|--all|--list|--show-current))*|tag( -l| --list)?|remote( -v)?"
    r"|(stash|worktree) list"
)
_FIND_ACTIONS = re.compile(r"-(delete|exec|execdir|ok|okdir|fls|fprint.*)")
_SED_ADDRESS = r"(\d+|\$|/[^/\\]*/)"
_SED_PRINTING = re.compile(rf"({_SED_ADDRESS}(,\+?{_SED_ADDRESS})?[pq];? ?)+")


def is_read_only(source: str) -> bool:
    script = parse(source)
    writes = any(target != "/dev/null" for target in script.written)
    return script.plain and not writes and all(_only_reads(each.words) for each in script.commands)


def _only_reads(words: Words) -> bool:
    name, arguments = words[0], words[1:]
    if name in _READERS:
        return True
    if any(word.startswith(UNKNOWN) for word in arguments):  # it could be any option
        return False
    if name in _READERS_UNLESS:
        return not has_option(arguments, *_READERS_UNLESS[name])
    if name == "git":
        return _git_only_reads(words)
    if name == "find":
        return not any(map(_FIND_ACTIONS.fullmatch, arguments))
    if name == "uniq":  # its second operand is the output
        return len(skip_options(arguments, "-f -s -w")) < 2
    if name == "sed":
        options = {word for word in arguments if word.startswith("-")}
        script = next((word for word in arguments if word not in options), "")
        return options <= {"-n", "-E"} and _SED_PRINTING.fullmatch(script) is not None
    return False


def _git_only_reads(words: Words) -> bool:
    subcommand = git_subcommand(words)
    if not subcommand or "-c" in words[: -len(subcommand)]:
        return False
    if subcommand[0] in _GIT_READERS:
        return not has_option(subcommand, "O", "--output", "--open-files-in-pager")
    return _GIT_LISTINGS.fullmatch(" ".join(subcommand)) is not None
