"""The `bash` and `jobs` tools, and the user's own commands."""

from omk_coding_agent.tools.shell.result import ShellResult
from omk_coding_agent.tools.shell.shell import Shell

__all__ = ["Shell", "ShellResult"]
