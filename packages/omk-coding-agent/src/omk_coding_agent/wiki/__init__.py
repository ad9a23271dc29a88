"""In an OKF workspace, or beside a repository wiki: the wiki as tools, and its rules as code."""

import os
from pathlib import Path

from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.workspace.repository import repository_root

CONFIG_FILE = "okfh.config.yaml"
"""Spelt here so that a run outside a wiki imports nothing of okf_harness_core."""
REPOSITORY_WIKI = "openwiki"
LAST_UPDATE = ".last-update.json"


def setup(omk: Extension) -> None:
    workspace, generated = find_workspace(omk.cwd), repository_wiki(omk.cwd)
    if workspace or os.path.lexists(generated / LAST_UPDATE):
        from omk_coding_agent.wiki.attaching import attach

        attach(omk, workspace)


def find_workspace(cwd: Path) -> Path | None:
    folders = (cwd, *cwd.parents)
    return next((folder for folder in folders if os.path.lexists(folder / CONFIG_FILE)), None)


def repository_wiki(cwd: Path) -> Path:
    return repository_root(cwd) / REPOSITORY_WIKI
