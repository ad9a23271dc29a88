"""The part of the workspace that a child run may touch. A scope only ever narrows the bounds."""

from pathlib import Path

from omk_agent_core.records import Record
from omk_coding_agent.bounds import Bounds
from omk_coding_agent.permissions import DeniedError
from omk_coding_agent.workspace.disk import real_path


class Scope(Record, frozen=True):
    """Files and folders in the workspace, by their real paths."""

    read: tuple[Path, ...]
    """What is in `write` can be read too."""
    write: tuple[Path, ...]

    @property
    def readable(self) -> tuple[Path, ...]:
        return (*self.read, *self.write)

    def without_links(self) -> "Scope":
        """A path that has become a link since the scope was set leads somewhere else."""
        return Scope(
            tuple(path for path in self.read if real_path(path) == path),
            tuple(path for path in self.write if real_path(path) == path),
        )


class ScopedBounds(Bounds):
    def __init__(self, bounds: Bounds, scope: Scope) -> None:
        super().__init__(bounds.workspace, bounds.agent_dir, bounds.temp_dir, bounds.permissions)
        self.barriers = bounds.barriers
        self.scope = scope

    @classmethod
    async def checked(cls, bounds: Bounds, scope: Scope) -> "ScopedBounds":
        """Raises `DeniedError` if the scope names something that `bounds` would not allow."""
        for path in scope.readable:
            if not path.is_relative_to(bounds.workspace):
                raise DeniedError(f"[scope] {path} is outside the workspace.")
        for path in scope.read:
            await bounds.check_read(path)
        for path in scope.write:
            await bounds.check_write(path)
        return cls(bounds, scope)

    async def check_read(self, path: Path) -> Path:
        if self._is_out_of_view(real_path(path)):
            raise self._outside("read", path, self.scope.readable)
        return await super().check_read(path)

    async def check_write(self, path: Path) -> Path:
        if not any(map(real_path(path).is_relative_to, (*self.scope.write, self.temp_dir))):
            raise self._outside("write", path, self.scope.write)
        return await super().check_write(path)

    def hides(self, real: Path) -> bool:
        return self._is_out_of_view(real) or super().hides(real)

    def _is_out_of_view(self, real: Path) -> bool:
        """The folders on the way to the scope stay in view, so that a search can start there."""
        return real.is_relative_to(self.workspace) and not any(
            real.is_relative_to(root) or root.is_relative_to(real)
            for root in (*self.scope.readable, self.temp_dir)
        )

    def _outside(self, access: str, path: Path, roots: tuple[Path, ...]) -> DeniedError:
        names = ", ".join(str(root.relative_to(self.workspace)) for root in roots) or "nothing"
        return DeniedError(
            f"[scope] {path} is outside your {access} scope ({names}). "
            "If the task needs it, say so in your report."
        )
