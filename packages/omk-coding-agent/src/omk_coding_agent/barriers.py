"""Paths that a feature closes for a while. No rule, flag or approval opens one."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from omk_coding_agent.workspace.disk import real_path


class Barrier:
    def __init__(
        self,
        access: Literal["read", "write"],
        paths: Iterable[Path],
        reason: str,
        *,
        files: Literal["refuse", "ask", "allow"] = "refuse",
        commands: bool = True,
    ) -> None:
        """What cannot be read cannot be written either. `files` is what the file tools do, and
        only a write is asked about. While one holds for `commands`, none runs unconfined."""
        self.access = access
        self.paths = tuple(map(real_path, paths))
        self.reason = reason
        self.files = files
        self.commands = commands
        self._keys = {str(path).lower() for path in self.paths}

    def holds(self, real: Path) -> bool:
        """Ignores letter case, as many file systems do."""
        return any(str(path).lower() in self._keys for path in (real, *real.parents))
