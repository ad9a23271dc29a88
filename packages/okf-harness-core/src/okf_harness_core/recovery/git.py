"""Running Git so that the user's settings, hooks and environment cannot change the outcome."""

import copy
import os
import shutil
import subprocess
import sys
from pathlib import Path

from okf_harness_core.errors import OkfError

_SETTINGS = {
    "commit.gpgSign": "false",
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,
    "core.quotePath": "false",
    "i18n.commitEncoding": "UTF-8",
    "log.showSignature": "false",
    # Housekeeping that ran on in the background would keep the write lock.
    "gc.autoDetach": "false",
    "maintenance.autoDetach": "false",
}
_NAME, _EMAIL = "OKF Harness", "workspace@okf-harness.local"


class GitKilledError(OkfError):
    """Git had no chance to remove its lock files, as when memory or a quota ran out."""


def find_git() -> str:
    executable = shutil.which("git")
    if not executable:
        raise OkfError(
            "RECOVERY_UNAVAILABLE",
            "Checkpoints are kept in Git, and there is no git on PATH.",
            hint="Install Git, then run this command again.",
        )
    return executable


class Git:
    """The repository at `root`, never one above it. A failure is raised as `failure_code`.

    Git inherits `lock`, so no other writer starts while a Git of ours outlives us.
    """

    def __init__(self, root: Path, failure_code: str, lock: int | None = None) -> None:
        self.root = root
        self._failure_code = failure_code
        self._inherited = () if lock is None or sys.platform == "win32" else (lock,)
        self._command = [find_git()]
        for name, value in _SETTINGS.items():
            self._command += ["-c", f"{name}={value}"]
        self._environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith("GIT_")},
            "GIT_CEILING_DIRECTORIES": str(root.resolve().parent),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_OPTIONAL_LOCKS": "0",
            "GIT_AUTHOR_NAME": _NAME,
            "GIT_AUTHOR_EMAIL": _EMAIL,
            "GIT_COMMITTER_NAME": _NAME,
            "GIT_COMMITTER_EMAIL": _EMAIL,
        }

    def with_variables(self, **variables: str) -> "Git":
        other = copy.copy(self)
        other._environment = self._environment | variables
        return other

    def run(
        self,
        *arguments: str,
        stdin: bytes = b"",
        date: str | None = None,
        may_decline: bool = False,
    ) -> bytes:
        """Git's output. With `may_decline`, exit status 1 means "no" and is not a failure."""
        dates = {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date} if date else {}
        done = subprocess.run(
            [*self._command, *arguments],
            input=stdin,
            capture_output=True,
            cwd=self.root,
            env=self._environment | dates,
            pass_fds=self._inherited,
        )
        if done.returncode < 0:
            message = f"git {arguments[0]} was ended by signal {-done.returncode}."
            raise GitKilledError(self._failure_code, message)
        if done.returncode not in ((0, 1) if may_decline else (0,)):
            reason = (done.stderr or done.stdout).decode(errors="replace").strip()
            raise OkfError(self._failure_code, f"git {arguments[0]} failed: {reason}")
        return done.stdout

    def line(self, *arguments: str) -> str:
        return os.fsdecode(self.run(*arguments)).rstrip("\r\n")

    def fields(self, *arguments: str) -> list[str]:
        """The output of a command that was given `-z`."""
        return os.fsdecode(self.run(*arguments)).split("\0")[:-1]

    def head(self) -> str | None:
        """The current commit; None without a repository or before its first commit."""
        if not has_repository(self.root):
            return None
        found = self.run("rev-parse", "--quiet", "--verify", "HEAD", may_decline=True)
        return found.decode().strip() or None

    def commit(self, message: str, date: str | None = None) -> None:
        """Commit what is staged, with exactly this message."""
        self.run(
            *(
                "commit",
                "--quiet",
                "--no-verify",
                "--allow-empty",
                "--cleanup=verbatim",
                "--file=-",
            ),
            stdin=f"{message}\n".encode(errors="replace"),
            date=date,
        )


def has_repository(folder: Path) -> bool:
    return os.path.lexists(folder / ".git")


def enclosing_repository(root: Path) -> Path | None:
    """The repository above `root` that would track its files, if there is one."""
    root = root.resolve()
    outer = next(filter(has_repository, root.parents), None)
    if outer is None:
        return None
    inner = f"./{root.relative_to(outer).as_posix()}/"
    try:
        ignored = Git(outer, "RECOVERY_READ_FAILED").run("check-ignore", inner, may_decline=True)
    except OkfError:
        return outer
    return None if ignored else outer
