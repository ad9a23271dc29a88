"""Creating a workspace.

It is built whole in a hidden folder, and its entries then move up with the configuration last.
So a folder is either no workspace or a complete one, whenever `init` is killed.
"""

import json
import os
import re
import shutil
import tempfile
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from okf_harness_core.clock import timestamp
from okf_harness_core.config import CONFIG_FILE, find_root
from okf_harness_core.errors import OkfError
from okf_harness_core.files import TEMPORARY_SUFFIX, remove_empty_folders
from okf_harness_core.guidance.clients import CLIENTS
from okf_harness_core.guidance.install import Installation, Refresh, install_guidance, refresh_for
from okf_harness_core.guidance.render import BLOCK_END, BLOCK_START
from okf_harness_core.records import Issue, Notice, Record, Reply
from okf_harness_core.recovery.commits import make_baseline
from okf_harness_core.recovery.git import Git, enclosing_repository, find_git
from okf_harness_core.version import VERSION

_BUILDING, _BUILT = ".okfh-init-building-", ".okfh-init-built"
_KEPT_EMPTY = (".agents/skills", ".claude/skills", ".codex", ".okfh/cache", ".okfh/reports")
_RAW_FOLDERS = {
    "raw/assets": "# Assets\n\nImages and other files that pages use.\n",
    "raw/inbox": "# Inbox\n\nMaterial that is waiting for `okfh source add`.\n",
    "raw/sources": "# Sources\n\nRegistered copies. Pages rest on these bytes: never edit them.\n",
}
_SECTIONS = ("decisions", "entities", "projects", "questions", "references", "topics")
_IGNORED = (
    ".okfh/cache/",
    ".okfh/*.sqlite",
    ".okfh/backlinks.json",
    ".okfh/reports/graph.html",
    ".okfh/reports/*.tmp",
    ".okfh/source-add.lock",
    f".*{TEMPORARY_SUFFIX}",
    f"/{_BUILDING}*",  # The Git of a killed init can outlive it, and make this folder again.
    ".DS_Store",
    ".env",
    ".env.*",
    "!.env.example",
)
_CONFIG = """\
version: "0.1"
workspace:
  name: {name}
  created_at: {created_at}
runtime:
  version: {version}
okf:
  bundle_root: wiki
  profile: okf-harness-default
paths:
  raw_inbox: raw/inbox
  raw_sources: raw/sources
  wiki_root: wiki
  manifest: .okfh/manifest.jsonl
safety:
  max_files_changed_per_ingest: 20
"""


class Agents(Record, frozen=True):
    requested: str
    install: Installation | None = None


class FirstLint(Record, frozen=True):
    ok: bool
    issues: list[Issue]


class Scaffold(Record, frozen=True):
    name: str
    dry_run: bool
    agents: Agents
    files: list[str]
    planned_files: list[str]
    directories: list[str]
    lint: FirstLint
    refresh: Refresh | None = None


def init_workspace(root: Path, name: str, agents: str, dry_run: bool) -> Reply[Scaffold]:
    adapter, name = _adapter(agents), _checked_name(name)
    if not dry_run and (root / _BUILT).is_dir():
        _move_up(root)
    _require_free(root)
    created_at = timestamp()
    contents = _contents(name, created_at)
    if dry_run:
        with tempfile.TemporaryDirectory() as scratch:
            install, lint = _lay_out(Path(scratch), contents, adapter, dry_run=True)
    else:
        find_git()
        with _building(root) as folder:
            install, lint = _lay_out(folder, contents, adapter, dry_run=False)
            make_baseline(Git(folder, "RECOVERY_INIT_FAILED"), created_at)

    files = [path for path in contents if not Path(path).name.startswith(".git")]
    skills = [path for path in install.planned_files if path not in files] if install else []
    scaffold = Scaffold(
        name=name,
        dry_run=dry_run,
        agents=Agents(adapter, install),
        files=files if dry_run else files + skills,
        planned_files=files + skills if dry_run else [],
        directories=[*_KEPT_EMPTY, *_RAW_FOLDERS, *(f"wiki/{section}" for section in _SECTIONS)],
        lint=lint,
        refresh=None if dry_run else refresh_for(root, adapter),
    )
    warnings = []
    if outer := enclosing_repository(root):
        message = f"The workspace has its own Git repository, inside the one at {outer}."
        warnings.append(Notice("NESTED_REPOSITORY", message))
    return Reply(scaffold, warnings)


def _adapter(agents: str) -> str:
    names = {name.strip() for name in agents.split(",")}
    if len(names) == 1 and names <= {*CLIENTS, "all", "none"}:
        return names.pop()
    if names <= set(CLIENTS):
        # Every client but Claude Code reads the files that Codex does.
        return "all" if "claude" in names else min(names)
    raise OkfError(
        "INVALID_AGENT_TARGET" if agents.strip() else "AGENT_TARGET_REQUIRED",
        f"Guidance cannot be installed for {agents}."
        if agents.strip()
        else "Say which agent client will use the workspace.",
        hint=f"Give --agents one of {', '.join(CLIENTS)}, all or none.",
    )


def _checked_name(name: str) -> str:
    name = name.strip()
    unusable = ("Cc", "Cs", "Zl", "Zp")
    if not name or any(unicodedata.category(c) in unusable or c in "\ufffe\uffff" for c in name):
        raise OkfError("INVALID_WORKSPACE_NAME", "The name must be one line of text, not blank.")
    return name


def _require_free(root: Path) -> None:
    nearest = next(path for path in (root, *root.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise OkfError("INIT_NOT_DIRECTORY", f"{nearest} is not a folder.")
    if nearest == root and any(not name.startswith(_BUILDING) for name in os.listdir(root)):
        raise OkfError(
            "INIT_NOT_EMPTY",
            f"{root} is {'a workspace already' if find_root(root) == root else 'not empty'}.",
            hint="Choose a new or empty folder.",
        )
    if outer := find_root(root) or find_root(root.resolve()):
        raise OkfError(
            "INIT_NESTED_WORKSPACE",
            f"{root} is inside the workspace at {outer}.",
            hint="Use that workspace, or choose a folder outside it.",
        )


def _contents(name: str, created_at: str) -> dict[str, str]:
    title = re.sub(r"[\\`*_\[\]<>#&~|]", r"\\\g<0>", name)
    quoted = json.dumps(name, ensure_ascii=False)
    return {
        "README.md": f"# {title}\n\nPages are in `wiki/`, and their sources in `raw/sources/`.\n",
        "AGENTS.md": (
            f"{BLOCK_START}\nThis folder is a wiki kept by okfh. "
            f"`okfh agent install <client>` installs the guidance for it.\n{BLOCK_END}\n"
        ),
        "CLAUDE.md": "@AGENTS.md\n",
        ".gitignore": "".join(f"{pattern}\n" for pattern in _IGNORED),
        ".gitattributes": "# Sources are known by their hashes: keep every byte.\nraw/** -text\n",
        **{f"{folder}/.gitkeep": "" for folder in _KEPT_EMPTY},
        ".okfh/manifest.jsonl": "",
        CONFIG_FILE: _CONFIG.format(name=quoted, created_at=created_at, version=VERSION),
        **{f"{folder}/README.md": text for folder, text in _RAW_FOLDERS.items()},
        "wiki/index.md": (
            f'---\nokf_version: "0.3"\n---\n\n# {title}\n\n'
            "- [Topics](/topics/index.md)\n- [References](/references/index.md)\n"
        ),
        **{f"wiki/{section}/index.md": f"# {section.title()}\n" for section in _SECTIONS},
    }


def _lay_out(
    folder: Path, contents: dict[str, str], adapter: str, dry_run: bool
) -> tuple[Installation | None, FirstLint]:
    from okf_harness_core.reading.check import check

    for path, text in contents.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(text.encode())
    install = None if adapter == "none" else install_guidance(folder, adapter, False, dry_run)
    report = check(folder, progress=None)
    found = report.harness_lint.findings
    issues = [*report.okf_conformance.findings, *found.high, *found.medium, *found.low]
    return install, FirstLint(not issues, issues)


@contextmanager
def _building(root: Path) -> Iterator[Path]:
    existing = next(path for path in (root, *root.parents) if path.exists())
    for abandoned in root.glob(f"{_BUILDING}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    folder = root / f"{_BUILDING}{os.getpid()}"
    try:
        folder.mkdir(parents=True)
        yield folder
        folder.rename(root / _BUILT)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        remove_empty_folders(root, existing)
        raise
    _move_up(root)


def _move_up(root: Path) -> None:
    built = root / _BUILT
    for name in sorted(os.listdir(built), key=lambda name: name == CONFIG_FILE):
        if os.path.lexists(root / name):
            raise OkfError("INIT_NOT_EMPTY", f"{root / name} is in the way of the new workspace.")
        (built / name).rename(root / name)
    built.rmdir()
