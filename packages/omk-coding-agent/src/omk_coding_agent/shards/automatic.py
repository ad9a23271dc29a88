"""One call of the `bash` tool as shards, with one result."""

from omk_agent_core.records import JsonObject, to_wire
from omk_agent_core.tools import Tool, ToolContext, ToolError, ToolResult
from omk_coding_agent.permissions import DeniedError
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.ports.permits import Permits
from omk_coding_agent.shards.sharder import COLLECTIONS_DIFFER, Finished, Sharder
from omk_coding_agent.shards.strategies import UnsupportedError, words_of
from omk_coding_agent.storage import LockedError
from omk_coding_agent.tools.output import MAX_BYTES, with_notes
from omk_coding_agent.tools.shell.gate import refuse_denied


async def run_sharded(
    omk: Extension, bash: Tool, args: JsonObject, context: ToolContext
) -> ToolResult | None:
    """None if the command is to run whole."""
    if any(value for name, value in args.items() if name not in ("command", "timeout")):
        return None  # each shard would ask the user again
    sections: dict[int, str] = {}
    exit_codes: list[int] = []

    def output() -> str:
        return "\n\n".join(sections[number] for number in sorted(sections))

    def note(number: int, count: int, finished: Finished) -> None:
        end = finished.text.encode()[-MAX_BYTES // count :].decode(errors="ignore")
        cut = ", the end of its output" if end != finished.text else ""
        sections[number] = f"--- shard {number} of {count}{cut} ---\n{end.strip()}"
        exit_codes.append(1 if finished.exit_code is None else finished.exit_code)
        context.update(ToolResult.of(output()))

    sharder = Sharder(
        places=omk.services.places,
        bash=bash,
        arguments=args,
        redactor=omk.services.redactor,
        permits=omk.runtime.ports.get(Permits),
        on_finished=note,
    )
    try:
        words = words_of(args["command"])
        await refuse_denied(args["command"], omk.services.permissions)
        # What the model changes outside the fingerprint, such as packages, must count too.
        result = await sharder.run(words, retry_failed=True, reuse_finished=False)
    except (UnsupportedError, DeniedError, LockedError):
        return None
    if COLLECTIONS_DIFFER in result.reason_codes:
        return None
    text = with_notes(output(), result.describe())
    exit_code = 0 if result.verdict == "passed" else max(exit_codes, default=1)
    details = {"exitCode": exit_code, "shards": to_wire(result)}
    if exit_code:
        raise ToolError(text, details)
    return ToolResult.of(text, details)
