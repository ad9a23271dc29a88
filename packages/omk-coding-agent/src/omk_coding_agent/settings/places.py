"""The folders that omk reads and writes."""

import hashlib
import os
from pathlib import Path

from omk_agent_core.records import Record


class Places(Record, frozen=True):
    cwd: Path
    agent_dir: Path

    @classmethod
    def find(cls, cwd: Path | None = None, agent_dir: Path | None = None) -> "Places":
        chosen = agent_dir or Path(os.environ.get("OMK_CODING_AGENT_DIR") or "~/.omk/agent")
        return cls((cwd or Path.cwd()).resolve(), chosen.expanduser().resolve())

    @property
    def project_dir(self) -> Path:
        return self.cwd / ".omk"

    @property
    def sessions_dir(self) -> Path:
        """Holds one folder of sessions for each working folder."""
        return self.agent_dir / "sessions"

    @property
    def state_dir(self) -> Path:
        """What omk keeps about this working folder, out of reach of the commands it runs."""
        digest = hashlib.sha256(os.fsencode(self.cwd)).hexdigest()[:16]
        return self.agent_dir / "workspaces" / f"{self.cwd.name[:40]}-{digest}"

    def repository_folders(self) -> list[Path]:
        """The working folder and its parents up to the git root; only itself outside git."""
        folders = [self.cwd, *self.cwd.parents]
        for depth, folder in enumerate(folders):
            if (folder / ".git").exists():
                return folders[: depth + 1]
        return [self.cwd]
