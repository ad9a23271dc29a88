"""What the package raises."""

UNKNOWN_TOOL = -32601
BAD_ARGUMENTS = -32602
TOOL_FAILED = -32603


class TransitionError(ValueError):
    """A packet may not make the move that was asked of it."""


class AdaptOrchError(Exception):
    """The server could not be reached, or did not give what was asked."""


class ToolError(AdaptOrchError):
    """A tool call was refused or failed. `code` is the JSON-RPC error code."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class ReplyError(AdaptOrchError):
    """A reply does not have the documented shape."""
