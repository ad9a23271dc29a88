"""Where tools may read and write. The file tools and the OS sandbox both take it from here."""

import re
from pathlib import Path
from typing import Literal, TypeAlias

from omk_coding_agent.barriers import Barrier
from omk_coding_agent.permissions import Ask, DeniedError, Permissions
from omk_coding_agent.workspace.disk import real_path
from omk_coding_agent.workspace.path_rules import PathRules
from omk_coding_agent.workspace.repository import (
    git_controls,
    git_directories,
    owns_git_directory,
    repository_root,
)

Access: TypeAlias = Literal["read", "write"]

_CREDENTIALS_IN_HOME = (
    ".ssh .gnupg .aws .azure .kube .docker/config.json .config/gcloud .config/gh .config/op "
    ".netrc .git-credentials .config/git/credentials .pypirc .npmrc .pgpass .vault-token "
    ".cargo/credentials.toml .terraform.d/credentials.tfrc.json .password-store "
    ".local/share/keyrings Library/Keychains .omk/agent/auth.json .pi/agent/auth.json "
    ".claude/.credentials.json .codex/auth.json .cache/huggingface/token"
).split()
_SECRET_NAME = re.compile(
    r"(\.env([._-].*)?|.*\.env|\.envrc|\.dev\.vars|\.netrc|\.git-credentials|\.pypirc|\.pgpass"
    r"|id_(rsa|dsa|ecdsa|ed25519)(_sk)?)(?<!example)(?<!sample)(?<!template)(?<!\.dist)",
    re.IGNORECASE | re.DOTALL,
)
# A process's folder holds its environment and memory, and so the user's keys.
_PROCESS_FOLDER = re.compile(r"/proc/\d+(/|$)")


class Bounds:
    """Every path that it holds or returns is absolute and free of symbolic links."""

    def __init__(
        self, workspace: Path, agent_dir: Path, temp_dir: Path, permissions: Permissions
    ) -> None:
        self.workspace = real_path(workspace)
        self.agent_dir = real_path(agent_dir)
        self.temp_dir = real_path(temp_dir)
        self.permissions = permissions
        self.barriers: list[Barrier] = []
        """Changed in place: bounds that are derived from these share the list."""
        self._rules = PathRules(permissions, self.workspace)
        self._home = real_path(Path.home())
        credentials = [real_path(self._home / name) for name in _CREDENTIALS_IN_HOME]
        self._hidden = [self.agent_dir, real_path(self.agent_dir / "auth.json"), *credentials]
        self._hidden_prefixes = tuple(map(_prefix, self._hidden))

    def writable_roots(self) -> list[Path]:
        """What may be changed without asking, apart from `protected_paths` and `hidden_paths`."""
        granted = self._rules.granted_roots("write")
        return list(dict.fromkeys([self.workspace, self.temp_dir, *granted]))

    def git_directories(self) -> list[Path]:
        """What `git commit` writes to. A linked worktree's are outside the workspace."""
        root = repository_root(self.workspace)
        return list(git_directories(root)) if owns_git_directory(root) else []

    def protected_paths(self) -> list[Path]:
        """What stays unchanged, or absent, even inside a writable root. Looks at the disk."""
        root = repository_root(self.workspace)
        defaults = [
            self.workspace / ".omk",
            self.agent_dir,
            self._home / ".gitconfig",
            self._home / ".config/git",
            *git_controls(root),
        ]
        granted = self._rules.granted_roots("write")
        kept = [path for path in map(real_path, defaults) if path not in granted]
        return list(dict.fromkeys(kept + self._rules.denied_roots("write")))

    def hidden_paths(self) -> list[Path]:
        """What can be neither read nor changed, apart from `visible_paths`. Some may be absent."""
        granted = self._rules.granted_roots("read")
        kept = [path for path in self._hidden if path not in granted]
        return list(dict.fromkeys(kept + self._rules.denied_roots("read")))

    def visible_paths(self) -> list[Path]:
        """What stays readable although it lies inside a hidden path."""
        granted = self._rules.granted_roots("read")
        return [self.agent_dir / "skills", self.workspace, self.temp_dir, *granted]

    async def check_read(self, path: Path) -> Path:
        """The real path of `path` if it may be read, asking if need be; else `DeniedError`."""
        real = real_path(path)
        self._refuse_denied("read", path, real)
        if barrier := self._barring(real, "read"):
            raise DeniedError(f"[read] {path}: {barrier.reason}")
        if holder := self._hiding(real):
            reason = f"{real} is among the credentials and private state that tools do not see."
            await self._require_by_name(Ask("read", str(real), reason), holder)
        elif _looks_secret(path) or _looks_secret(real):
            await self._require(Ask("read", str(real), f"{path} may hold secrets."))
        return real

    async def check_write(self, path: Path) -> Path:
        """The real path of `path` if it may be written, asking if need be; else `DeniedError`."""
        real = real_path(path)
        self._refuse_denied("write", path, real)
        self._refuse_denied("read", path, real)
        if barrier := self._barring(real, "read", "write"):
            raise DeniedError(f"[write] {path}: {barrier.reason}")
        if holder := self._protecting(real) or self._hiding(real):
            reason = f"{real} is protected: changing it can run code outside the sandbox."
            await self._require_by_name(Ask("write", str(real), reason), holder)
        elif barrier := self._barring(real, "write", files="ask"):
            await self._require(Ask("write", str(real), f"{path}: {barrier.reason}"))
        elif not any(real.is_relative_to(root) for root in self.writable_roots()):
            named = f"{path} leads to {real}, which" if path != real else str(real)
            await self._require(Ask("write", str(real), f"{named} is outside the workspace."))
        return real

    def reads_freely(self, real: Path) -> bool:
        """Whether `check_read` would pass without asking. A search shows only such files."""
        if self.hides(real):
            return False
        return not _looks_secret(real) or self._granted(Ask("read", str(real), ""))

    def hides(self, real: Path) -> bool:
        """Whether a search leaves out even its name."""
        return self._rules.denies("read", real) or bool(
            self._hiding(real) or self._barring(real, "read")
        )

    def _barring(self, real: Path, *kinds: Access, files: str = "refuse") -> Barrier | None:
        barriers = (each for each in self.barriers if each.access in kinds and each.files == files)
        return next((each for each in barriers if each.holds(real)), None)

    def _hiding(self, real: Path) -> Path | None:
        if not _prefix(real).startswith(self._hidden_prefixes):
            return None
        for hidden in self._hidden:
            if _within(real, hidden) and not any(
                _within(visible, hidden) and real.is_relative_to(visible)
                for visible in self._ways_into(hidden)
            ):
                return hidden
        return None

    def _ways_into(self, hidden: Path) -> list[Path]:
        """Starting omk in a hidden folder does not open it; a rule that names it does."""
        granted = self._rules.granted_roots("read")
        return [path for path in self.visible_paths() if path != hidden or path in granted]

    def _protecting(self, real: Path) -> Path | None:
        # By name too, which covers nested repositories and those that do not exist yet.
        for folder in (real, *real.parents):
            if folder == self.workspace:
                break
            if folder.name.lower() in (".git", ".omk") and not _within(self.temp_dir, folder):
                return folder
        own = [root for root in (self.workspace, self.temp_dir) if real.is_relative_to(root)]
        for path in (*self.protected_paths(), *self._hidden):
            if _within(real, path) and not any(path in root.parents for root in own):
                return path
        return None

    def _refuse_denied(self, access: Access, *paths: Path) -> None:
        if any(self._rules.denies(access, path) for path in paths):
            raise DeniedError(f"[{access}] The user's settings deny access to {paths[0]}.")

    def _granted(self, ask: Ask) -> bool:
        by_rule = self._rules.grants(ask.kind, Path(ask.subject))
        return by_rule or self.permissions.grants(ask)

    async def _require(self, ask: Ask) -> None:
        if not self._granted(ask):
            await self.permissions.require(ask)

    async def _require_by_name(self, ask: Ask, holder: Path) -> None:
        """A rule for a wider folder does not open `holder`: it takes one that names it."""
        path = Path(ask.subject)
        roots = self._rules.granted_roots(ask.kind)
        if any(root.is_relative_to(holder) and path.is_relative_to(root) for root in roots):
            return
        if any(rule.covers(ask) for rule in self.permissions.allow):
            raise DeniedError(
                f"[{ask.kind}] {ask.reason} The user can allow it with --allow {ask.rule!r}."
            )
        await self.permissions.require(ask)


def _within(path: Path, folder: Path) -> bool:
    return _prefix(path).startswith(_prefix(folder))


def _prefix(path: Path) -> str:
    """Ignores letter case, as many file systems do."""
    return f"{str(path).rstrip('/')}/".lower()


def _looks_secret(path: Path) -> bool:
    if _PROCESS_FOLDER.match(str(path)):
        return True
    return bool(_SECRET_NAME.fullmatch(path.name)) and not path.is_dir()
