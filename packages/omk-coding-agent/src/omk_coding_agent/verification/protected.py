"""Which paths a protected glob stands for, and which count as tests or runner configuration."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path

from omk_agent_core.tools import ToolError
from omk_coding_agent.settings.files import UsageError
from omk_coding_agent.tools.files import ripgrep
from omk_coding_agent.tools.files.globs import Glob
from omk_coding_agent.workspace.disk import real_path

_WILDCARD = re.compile(r"[*?[{]")
_TESTS_AND_RUNNERS = re.compile(
    r"""(^|/)(
      (tests?|specs?|__tests__|__mocks__|__snapshots__|testdata|fixtures|e2e|\.cargo|\.github)/
    | (test_[^/]*|[^/]*[._-](tests?|spec)\.[^/]+|[^/]*(?-i:Tests?)\.\w+|tests?\.\w+|[^/]*\.snap
      | (conftest|noxfile|setup|sitecustomize|usercustomize|pytest|unittest)\.pyc?|[^/]*\.pth
      | \.?(pytest|tox|mypy|ruff)\.(ini|toml)|setup\.cfg|pyproject\.toml|\.coveragerc|\.flake8
      | package\.json|\.npmrc|tsconfig[^/]*\.json|\.(mocharc|eslintrc|babelrc)[^/]*
      | (jest|vitest|vite|playwright|cypress|karma|babel|eslint)\.(config|conf|setup)\.[^/]+
      | (gnu)?makefile|[^/]*\.mk|justfile|rakefile|taskfile\.ya?ml|cmakelists\.txt|\.rspec
      | cargo\.toml|build\.rs|go\.(mod|work)|pom\.xml|build\.gradle[^/]*|phpunit\.xml[^/]*
      | \.gitignore|\.gitlab-ci\.yml
      )$)""",
    re.IGNORECASE | re.VERBOSE,
)


class Protected:
    """It covers what it matches and all below. Without a slash it is a name, at any depth."""

    def __init__(self, written: str, workspace: Path) -> None:
        self.written = written
        patterns = {_through_links(written, workspace)}
        if not os.path.isabs(written):
            given = written.rstrip("/")
            patterns.add(f"./{given}" if "/" in given or given == "." else f"**/{given}")
        try:
            self._globs = [Glob(pattern + below) for pattern in patterns for below in ("", "/**")]
        except ToolError as error:
            raise UsageError(f"Cannot protect {written}: {error}") from None
        self._prefixes = [_WILDCARD.split(os.path.normpath(f"{p}/*"))[0] for p in patterns]

    def select(self, paths: Iterable[str]) -> list[str]:
        listed = list(paths)
        return sorted({path for each in self._globs for path in each.select(listed)})

    def may_reach(self, folder: str) -> bool:
        return any(folder.startswith(p) or p.startswith(folder) for p in self._prefixes)

    def names(self, folder: str) -> bool:
        """Whether it is about this folder, rather than about a name wherever that occurs."""
        return any(p.startswith(folder) for p in self._prefixes) or bool(self.select([folder]))


async def unmatched(protected: Iterable[Protected], workspace: Path) -> list[str]:
    """The globs that match nothing yet, which is also how a misspelt one looks."""
    doubtful = [each for each in protected if not os.path.lexists(workspace / each.written)]
    files = (
        await ripgrep.list_files(workspace, ["--files", "--no-ignore"], ["*"]) if doubtful else []
    )
    return [each.written for each in doubtful if not each.select(files)]


def is_test_or_runner(path: str) -> bool:
    return _TESTS_AND_RUNNERS.search(path) is not None


def _through_links(pattern: str, workspace: Path) -> str:
    """With the links before its first wildcard resolved, since snapshots do not follow links."""
    parts = Path(pattern).parts
    plain = next((i for i, part in enumerate(parts) if _WILDCARD.search(part)), len(parts))
    folder = real_path(workspace.joinpath(*parts[:plain]))
    if ".." in parts[plain:] or not folder.is_relative_to(workspace):
        raise UsageError(f"Cannot protect {pattern}: it leads outside the working folder.")
    if folder.is_relative_to(workspace / ".git") or folder.is_relative_to(workspace / ".omk"):
        raise UsageError(f"Cannot protect {pattern}: .git and .omk are not part of a fingerprint.")
    inside = glob.escape(str(folder.relative_to(workspace)))
    return "/".join((".", inside, *parts[plain:]))
