"""How demanding a command line is: as demanding as the worst command in it."""

import re
from typing import Literal, TypeAlias, get_args

from omk_agent_core.records import Record
from omk_coding_agent.tools.shell.parse import parse
from omk_coding_agent.tools.shell.wrappers import (
    Words,
    git_subcommand,
    has_option,
    past_launchers,
    program,
    skip_options,
    unwrap,
)

Kind: TypeAlias = Literal["light", "io", "cpu", "unknown", "memory", "heavy"]

_PROGRAMS: dict[Kind, str] = {
    "light": (
        ": [ awk base64 basename cat cd cmp column comm cut date df diff dirname du echo egrep "
        "exit expr false fd file find free grep head id jq kill ls md5sum nl nproc od paste pgrep "
        "pkill printenv printf ps pwd read readlink realpath rg sed seq set sha256sum sleep sort "
        "source stat tac tail tee test tr tree true type uname uniq wait wc which whoami"
    ),
    "io": "chmod chown cp curl gunzip install ln mkdir mktemp mv rm rmdir rsync touch unzip wget",
    "cpu": (
        "biome black clang-format eslint flake8 gofmt golangci-lint isort prettier pylint ruff "
        "rustfmt shellcheck"
    ),
    "memory": "7z bzip2 gzip xz zip zstd",
    "heavy": (
        "bazel cmake ctest cypress gmake gradle gradlew jest make meson mocha mvn mvnw mypy next "
        "ninja nox nx playwright py.test pyright pytest sphinx-build tox tsc turbo unittest vite "
        "vitest webpack"
    ),
}
_KIND_OF = {name: kind for kind, names in _PROGRAMS.items() for name in names.split()}
# Tools whose first operand decides: its heavy values, then those that are not worth a permit.
_NODE = ("add build ci i install run run-script t test", "cache config list ls pkg view why")
_PYTHON = ("add build create install lock sync update wheel", "cache clean freeze list show tree")
_CONTAINERS = ("build buildx compose run", "images logs ps rm rmi stop system")
_BY_SUBCOMMAND = {
    **dict.fromkeys(("bun", "npm", "pnpm", "yarn"), _NODE),
    **dict.fromkeys(("conda", "hatch", "pdm", "pip", "pip3", "poetry", "uv"), _PYTHON),
    **dict.fromkeys(("docker", "podman"), _CONTAINERS),
    "cargo": ("b bench build c check clippy doc install nextest r run t test", "clean tree"),
    "dotnet": ("build publish test", "clean"),
}
_VALUED_OPTIONS = "-C -w -F --prefix --workspace --filter --dir --cwd --directory --project"


class Workload(Record, frozen=True):
    kind: Kind
    weight: int = 1
    is_complex: bool = False
    """Several demanding commands, or constructs that the parse cannot follow."""

    @property
    def needs_permit(self) -> bool:
        return self.kind not in ("light", "io")

    @property
    def is_deferrable(self) -> bool:
        return self.kind in ("heavy", "memory") or (self.kind == "unknown" and self.is_complex)


def classify(source: str) -> Workload:
    script = parse(source)
    # A wrapper is followed by what it wraps, which is judged in its place.
    commands = (each.words for each in script.commands if not any(unwrap(each.words)))
    found = [_classify(tool) for words in commands if (tool := past_launchers(words))]
    demanding = [each for each in found if each.needs_permit]
    kinds: list[Kind] = ["unknown" if script.too_deep else "light", *(each.kind for each in found)]
    return Workload(
        max(kinds, key=get_args(Kind).index),
        max((each.weight for each in found), default=1),
        len(demanding) > 1 or not script.plain,
    )


def _classify(words: Words) -> Workload:
    name, arguments = program(words), words[1:]
    operands = skip_options(arguments, _VALUED_OPTIONS)
    verb = operands[0] if operands else ""
    if arguments in (("--version",), ("--help",)):
        return Workload("light")
    if name == "git":
        repacks = git_subcommand(words)[:1] in (("gc",), ("repack",), ("archive",))
        return Workload("memory" if repacks else "io")
    if name == "tar":
        creates = re.match(r"[a-zA-Z]*c", " ".join(arguments)) or has_option(words, "c", "--create")
        return Workload("memory" if creates else "io")
    if name == "go" and verb in ("build", "install", "test", "vet"):
        return Workload("heavy" if any("..." in word for word in operands) else "cpu")
    if (name, verb) == ("uv", "pip"):
        return _classify(operands)
    heavy, cheap = _BY_SUBCOMMAND.get(name, ("", ""))
    if verb in heavy.split():
        builds_image = _BY_SUBCOMMAND[name] is _CONTAINERS and "build" in operands
        return Workload("heavy", 2 if builds_image else 1)
    return Workload("io" if verb in cheap.split() else _KIND_OF.get(name, "unknown"))
