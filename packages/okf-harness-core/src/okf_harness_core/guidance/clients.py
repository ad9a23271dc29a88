"""The agent clients, and where each looks for guidance."""

import os
from pathlib import Path

from okf_harness_core.records import Record

SKILL_NAME = "okf-harness"


class Client(Record, frozen=True):
    name: str
    """Also its executable."""
    label: str
    home_variable: str
    home_default: str
    root_file: str = "AGENTS.md"
    skills_folder: str = ".agents/skills"

    @property
    def portable(self) -> bool:
        """Whether its host skill is the single file that suits any client."""
        return self.name not in ("claude", "codex")

    @property
    def workspace_skill(self) -> str:
        return f"{self.skills_folder}/{SKILL_NAME}"

    def home(self) -> Path:
        """The folder in which the client keeps the user's state."""
        if chosen := os.environ.get(self.home_variable):
            return Path(os.path.abspath(os.path.expanduser(chosen)))
        if self.name == "opencode" and (config := os.environ.get("XDG_CONFIG_HOME")):
            return Path(os.path.abspath(config), "opencode")
        return Path.home() / self.home_default

    def host_folder(self) -> Path:
        """The folder whose `skills/` the client reads in every project."""
        return Path.home() / ".agents" if self.name == "codex" else self.home()


CLIENTS = {
    client.name: client
    for client in (
        Client(
            "claude", "Claude Code", "CLAUDE_CONFIG_DIR", ".claude", "CLAUDE.md", ".claude/skills"
        ),
        Client("codex", "Codex", "CODEX_HOME", ".codex"),
        Client("opencode", "OpenCode", "OPENCODE_CONFIG_DIR", ".config/opencode"),
        Client("pi", "pi", "PI_CODING_AGENT_DIR", ".pi/agent"),
        Client("hermes", "Hermes", "HERMES_HOME", ".hermes"),
        Client("openclaw", "OpenClaw", "OPENCLAW_STATE_DIR", ".openclaw"),
        Client("omk", "omk", "OMK_CODING_AGENT_DIR", ".omk/agent"),
    )
}


def adapter_clients(adapter: str) -> list[Client]:
    """Whose workspace guidance `adapter` stands for. Every client reads one of the two in `all`."""
    return [CLIENTS["claude"], CLIENTS["codex"]] if adapter == "all" else [CLIENTS[adapter]]
