"""What the model is told about the tools. It names no path, so it is the same in every session."""

from omk_agent_core.records import JsonObject
from omk_coding_agent.tools.output import MAX_BYTES, MAX_LINES

JOBS_DESCRIPTION = (
    "List the background jobs that bash commands left running, read what one has printed since "
    "it was last read, or stop one."
)
JOBS_PARAMETERS: JsonObject = {
    "type": "object",
    "properties": {
        "action": {"type": "string", "enum": ["list", "output", "stop"]},
        "id": {"type": "integer", "description": "The job, for output and stop"},
    },
    "required": ["action"],
}

_SANDBOX_ARGUMENTS: JsonObject = {
    "readOnly": {
        "type": "boolean",
        "description": "True if it writes no file: it then runs in parallel and cannot write",
    },
    "network": {"type": "boolean", "description": "Ask for the network, e.g. to install packages"},
    "ports": {
        "type": "array",
        "items": {"type": "integer", "minimum": 1, "maximum": 65535},
        "description": "Ask to reach these localhost ports of the host, e.g. a database",
    },
    "write": {
        "type": "array",
        "items": {"type": "string"},
        "description": "Ask to write in these other folders; end one with / to create it",
    },
    "gitConfig": {"type": "boolean", "description": "Ask to change .git/config"},
    "unsandboxed": {
        "type": "boolean",
        "description": "Ask to run with no sandbox: a last resort, e.g. for docker or ssh",
    },
}


def bash_description(*, sandboxed: bool) -> str:
    description = (
        "Run a command in a new shell in the working folder, with no input or terminal. Returns "
        f"stdout and stderr merged: the last {MAX_LINES} lines or {MAX_BYTES // 1024} KB, with "
        "the whole saved to a file. End a command with & to leave it running as a background job."
    )
    bounds = (
        " It runs in a sandbox: it can write only to the working folder and $TMPDIR, and reach "
        "only the servers that commands started. What you put in $TMPDIR or /tmp is private and "
        "ends with the session. Ask the user for more only when it is needed."
    )
    return description + bounds if sandboxed else description


def bash_parameters(default_timeout: float | None, *, sandboxed: bool) -> JsonObject:
    default = f"{default_timeout:g}" if default_timeout else "no limit"
    timeout = f"Seconds until it is stopped (default: {default}); raise it for long commands"
    return {
        "type": "object",
        "properties": {
            "command": {"type": "string"},
            "timeout": {"type": "number", "minimum": 0, "description": timeout},
            **(_SANDBOX_ARGUMENTS if sandboxed else {}),
        },
        "required": ["command"],
    }
