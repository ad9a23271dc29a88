"""A run that is for one `omk wiki` command: its tools are few, and code says when it is done."""

from collections.abc import Awaitable, Callable, Sequence

from omk_agent_core.records import JsonObject, Record
from omk_agent_core.tools import Tool, ToolResult
from omk_coding_agent.runner.events import Stop
from omk_coding_agent.runner.hook_events import BeforeSettle
from omk_coding_agent.runner.prompt_result import PromptResult
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.settings.files import ConfigError
from omk_coding_agent.tools.schema import arguments
from omk_coding_agent.wiki import CONFIG_FILE
from omk_coding_agent.wiki.host import Host
from omk_coding_agent.wiki.reading import wiki_tool

MAX_ROUNDS = 3
LOOKING = ("read", "grep", "find", "ls", "wiki_search", "wiki_read", "wiki_check")

_GO_ON = "The work is not accepted yet. Call wiki_check, and mend what it lists."
_ASKING = (
    "Answer this question from the wiki. If it has no answer, or withholds it, say so in one "
    "plain sentence."
)


class Answer(Record, frozen=True):
    text: str
    sources: dict[str, list[str]]
    """The pages that it cites, or else all that were served, with the IDs of their sources."""


def host_of(runtime: Runtime) -> Host:
    if host := runtime.ports.get(Host):
        return host
    raise ConfigError(
        f"There is no wiki here: no {CONFIG_FILE} in {runtime.services.places.cwd} or above it. "
        "Create one with okfh init, or one for this repository with omk wiki build."
    )


async def ask(runtime: Runtime, question: str) -> tuple[PromptResult, Answer | None]:
    """There is no answer unless its citations hold."""
    host = host_of(runtime)
    await host.refresh()
    if distrust := host.distrust:
        raise ConfigError(distrust)
    result = await _run(host, "ask", ["wiki_evidence", "wiki_read"], f"{_ASKING}\n\n{question}")
    if result.exit_code:
        return result, None
    served, named = host.served(), host.citations()[0]
    pages = [page for page in served if page in named] or served
    ids = {page: [name for name in served[page] if name.startswith("src_")] for page in pages}
    return result, Answer(result.text, ids)


async def work_until_accepted(
    host: Host,
    job: str,
    prompt: str,
    tools: Sequence[Tool | str],
    problems: Callable[[], Awaitable[list[str]]],
) -> PromptResult:
    """`problems` may quote pages, so the model gets them as a tool's result and not as a prompt."""
    rounds = 0

    async def check(_: JsonObject) -> ToolResult:
        return ToolResult.of("\n".join(await problems()) or "Nothing stands in the way.")

    async def judge(event: BeforeSettle) -> None:
        nonlocal rounds
        if found := await problems():
            rounds += 1
            if rounds < MAX_ROUNDS:
                event.continue_with = _GO_ON
            else:
                event.stop = Stop("verification", "\n  ".join(["Not accepted:", *found]))

    description = "List what keeps your work from being accepted."
    host.omk.register_tool(wiki_tool(host, "wiki_check", description, arguments({}), check))
    host.omk.on(BeforeSettle, judge)
    names = [each if isinstance(each, str) else host.omk.register_tool(each).name for each in tools]
    return await _run(host, job, [*LOOKING, *names], prompt)


async def _run(host: Host, job: str, tools: Sequence[str], prompt: str) -> PromptResult:
    runtime = host.omk.runtime
    host.job, host.job_tools = job, tools
    runtime.tools.set_active(tools)
    return await runtime.confirmed(await runtime.prompt(prompt))
