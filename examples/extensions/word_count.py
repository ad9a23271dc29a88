"""A tool that declares what it reads, so that its calls run side by side, yet after any earlier
call that writes the same file."""

from omk_agent_core import ReadPath
from omk_coding_agent import Extension


def setup(omk: Extension) -> None:
    @omk.register_tool
    async def word_count(path: ReadPath) -> str:
        """Count the words of a text file."""
        # An extension has the user's rights; this holds it to the bounds of the built-in tools.
        allowed = await omk.services.bounds.check_read(path)
        return f"{len(allowed.read_bytes().split())} words"
