"""Every registered tool, and the ones that the model is offered."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from omk_agent_core.records import JsonObject
from omk_agent_core.tools import Tool
from omk_coding_agent.settings.options import Options


class Toolbox:
    def __init__(self, options: Options) -> None:
        self.registered: dict[str, Tool] = {}
        self.active: tuple[Tool, ...] = ()
        """In the order of registration, so that the request's prefix stays the same."""
        self.users_own: list[Tool] = []
        """Those of extensions, which no built-in feature replaces."""
        self._options = options
        self._wanted: set[str] = set()

    def add(self, tool: Tool, *, active: bool = True) -> None:
        """A tool replaces an earlier one of its name. Naming it in `--tools` makes it active."""
        self.registered[tool.name] = tool
        named = _matches(tool.name, self._options.tools or ())
        self.set_active(self._wanted | {tool.name} if active or named else self._wanted)

    def set_active(self, names: Iterable[str]) -> None:
        """What the user's `--tools` and `--exclude-tools` leave out stays out."""
        self._wanted = set(names)
        self.active = tuple(
            tool
            for name, tool in self.registered.items()
            if name in self._wanted and self.allows(name)
        )

    def allows(self, name: str) -> bool:
        only, excluded = self._options.tools, self._options.exclude_tools
        return (only is None or _matches(name, only)) and not _matches(name, excluded)

    def is_side_effect_free(self, name: str, args: JsonObject) -> bool:
        declared = self.registered[name].side_effect_free if name in self.registered else False
        return declared(args) if callable(declared) else declared

    def may_write_files(self, name: str, args: JsonObject, cwd: Path) -> bool:
        """Anything may, unless its claims say otherwise."""
        if self.is_side_effect_free(name, args):
            return False
        declare = self.registered[name].resource_claims if name in self.registered else None
        try:
            claims = declare(args, cwd) if declare else "exclusive"
        except Exception:  # the executor, too, takes such a call as exclusive
            return True
        if isinstance(claims, str) or not claims:
            return True
        return any(
            claim.access == "exclusive" or (claim.kind == "path" and claim.access == "write")
            for claim in claims
        )


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
