"""The path that a call works on, and its failures in words for the model."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from omk_agent_core.records import Record
from omk_agent_core.tools import ToolError
from omk_coding_agent.permissions import DeniedError


class Target(Record, frozen=True):
    real: Path
    shown: str
    """Relative to the working folder if it lies inside."""

    @classmethod
    def of(cls, path: Path, real: Path, cwd: Path) -> "Target":
        return cls(real, "." if path == cwd else str(path).removeprefix(f"{cwd}/"))


@contextmanager
def explained(path: str) -> Iterator[None]:
    try:
        yield
    except DeniedError as error:
        raise ToolError(str(error)) from error
    except OSError as error:
        raise ToolError(f"{path}: {error.strerror or error}.") from error
    except ValueError as error:  # a NUL byte in a path or pattern, or text that is not Unicode
        raise ToolError(f"{path!r}: {error}.") from error
