"""Finding a workspace and reading its `okfh.config.yaml`."""

import os
import posixpath
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

from okf_harness_core.documents.yaml12 import load_yaml
from okf_harness_core.documents.yaml_nodes import YamlError
from okf_harness_core.errors import OkfError
from okf_harness_core.files import is_plain_path
from okf_harness_core.records import Issue, Record
from okf_harness_core.version import compare_versions

CONFIG_FILE = "okfh.config.yaml"


class Config(Record, frozen=True):
    """A valid configuration. `root` is absolute; the other paths are POSIX and relative to it."""

    root: Path
    name: str
    created_at: str
    runtime_version: str | None
    wiki_root: str
    raw_inbox: str
    raw_sources: str
    manifest: str
    max_files_changed_per_ingest: int
    bare: Path | None = None
    """Set for a bare folder of pages, to where its `.okfh/` goes. `root` is then its repository."""

    def beside_manifest(self, name: str) -> str:
        return posixpath.join(posixpath.dirname(self.manifest), name)


Place: TypeAlias = Path | Config
"""What can be read: a workspace's root, or the settings that stand for a bare folder."""


class ConfigError(OkfError):
    """`CONFIG_INVALID`, with one issue for each problem."""

    def __init__(self, issues: list[Issue]) -> None:
        super().__init__(
            "CONFIG_INVALID",
            f"{CONFIG_FILE} is not valid. {issues[0].message}",
            {"issues": issues},
            f"Mend {CONFIG_FILE}; okfh check lists each problem.",
        )
        self.issues = issues
        self.args = (issues,)


def find_root(start: Path) -> Path | None:
    """The nearest folder at or above `start` that holds a configuration file."""
    start = Path(os.path.abspath(start))
    return next((folder for folder in (start, *start.parents) if is_workspace(folder)), None)


def is_workspace(folder: Path) -> bool:
    return os.path.lexists(folder / CONFIG_FILE)


def load_config(root: Path) -> Config:
    """Read the configuration of the workspace at `root`, or raise `ConfigError`."""
    try:
        text = (root / CONFIG_FILE).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError([_issue(CONFIG_FILE, "The file must be saved as UTF-8.")]) from None
    except OSError as error:
        message = f"The file cannot be read: {error.strerror}."
        raise ConfigError([_issue(CONFIG_FILE, message)]) from None
    return parse_config(root, text)


def parse_config(root: Path, text: str) -> Config:
    try:
        data: Any = load_yaml(text)
    except YamlError as error:
        message = f"Line {error.line} is not YAML: {error.problem}."
        if "\n\t" in text:
            message += " Indent with spaces, not tabs."
        raise ConfigError([_issue("<yaml>", message)]) from None
    if issues := list(_validate(data, _SCHEMA, "")):
        raise ConfigError(issues)
    paths = data["paths"]
    if paths["wiki_root"] != data["okf"]["bundle_root"]:
        message = "paths.wiki_root must equal okf.bundle_root."
        raise ConfigError([_issue("paths.wiki_root", message)])
    return Config(
        root=root,
        name=data["workspace"]["name"],
        created_at=data["workspace"]["created_at"],
        runtime_version=data.get("runtime", {}).get("version"),
        wiki_root=paths["wiki_root"],
        raw_inbox=paths["raw_inbox"],
        raw_sources=paths["raw_sources"],
        manifest=paths["manifest"],
        max_files_changed_per_ingest=data["safety"]["max_files_changed_per_ingest"],
    )


_Rule: TypeAlias = tuple[Callable[[object], bool], str]
_Schema: TypeAlias = dict[str, "_Rule | _Schema"]

_TEXT: _Rule = (
    lambda value: isinstance(value, str) and value != "",
    "text that is not empty (put a number in quotes)",
)
_PATH: _Rule = (
    lambda value: isinstance(value, str) and is_plain_path(value),
    "a relative path with forward slashes and no empty, . or .. part",
)
_FLAG: _Rule = (lambda value: isinstance(value, bool), "true or false")
_COUNT: _Rule = (lambda value: type(value) is int and value > 0, "a whole number above zero")
_PIN: _Rule = (
    lambda value: isinstance(value, str) and compare_versions(value) is not None,
    "one exact version, such as 1.2.3",
)

# A key that ends in "?" may be left out. Other implementations reject keys that they do not
# know, so this table never grows.
_SCHEMA: _Schema = {
    "version": (lambda value: value in ("0.1", 0.1), '"0.1"'),
    "workspace": {"name": _TEXT, "created_at": _TEXT},
    "runtime?": {"version": _PIN},
    "okf": {"bundle_root": _PATH, "profile": _TEXT},
    "paths": {"raw_inbox": _PATH, "raw_sources": _PATH, "wiki_root": _PATH, "manifest": _PATH},
    "safety": {
        "max_files_changed_per_ingest": _COUNT,
        "raw_sources_immutable?": _FLAG,
        "require_git_checkpoint_before_agent_write?": _FLAG,
    },
    "agents?": {
        "tier1": {"claude": _FLAG, "codex": _FLAG},
        "tier2": {"pi": _FLAG, "opencode": _FLAG},
    },
}


def _validate(value: object, schema: "_Rule | _Schema", path: str) -> Iterator[Issue]:
    if isinstance(schema, tuple):
        accepts, expectation = schema
        if not accepts(value):
            yield _issue(path, f"{path} must be {expectation}.")
        return
    if not isinstance(value, dict):
        yield _issue(path or "<root>", f"{path or 'The file'} must hold keys and values.")
        return
    prefix = f"{path}." if path else ""
    for key, rule in schema.items():
        name = key.removesuffix("?")
        if name in value:
            yield from _validate(value[name], rule, prefix + name)
        elif name == key:
            yield _issue(prefix + name, f"{prefix}{name} is missing.")
    known = {key.removesuffix("?") for key in schema}
    if unknown := [f"{prefix}{key}" for key in value if key not in known]:
        yield _issue(path or "<root>", f"Remove what is not a setting: {', '.join(unknown)}.")


def _issue(path: str, message: str) -> Issue:
    return Issue("CONFIG_INVALID", "error", message, path)
