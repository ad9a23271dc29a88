"""What goes into the next request, in which form, and why."""

from collections.abc import Iterator, Sequence

from omk_agent_core.messages import Message, ToolResultMessage
from omk_agent_core.providers.catalogue import context_window
from omk_agent_core.records import Record
from omk_coding_agent.budget import Choice, Plan, count_tokens
from omk_coding_agent.context.governor import Governor, base_prompt
from omk_coding_agent.context.prompt_items import MAX_SKILLS, Selection
from omk_coding_agent.context.results import uri
from omk_coding_agent.runner.ports.context_source import ContextItem
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.sessions.messages import CompactionSummaryMessage
from omk_coding_agent.sessions.stats import estimate_tokens
from omk_coding_agent.settings.models import reference
from omk_coding_agent.storage import encode_json

_OFF = "The budget is off."
_NEVER = "It is never shortened."


class Row(Record, frozen=True):
    id: str
    form: str
    tokens: int
    full_tokens: int
    why: str


class Report(Record, frozen=True):
    enabled: bool
    model: str
    context_window: int
    tokens: int
    items: list[Row]
    plan: Plan | None
    """For the context files and skills."""

    def describe(self) -> str:
        state = "on" if self.enabled else "off (the setting contextBudget.enabled turns it on)"
        lines = [
            f"About {self.tokens:,} of {self.context_window:,} tokens for {self.model}.",
            f"The context budget is {state}.",
            "",
            f"{'Tokens':>7} {'Of':>7}  {'Form':<19}  Item",
        ]
        lines += [
            f"{row.tokens:>7,} {row.full_tokens:>7,}  {row.form:<19}  {row.id}  ({row.why})"
            for row in self.items
        ]
        if self.plan and self.plan.emergency:
            lines.append("\nWhat is pinned exceeds the budget.")
        return "\n".join(lines)


def explain(runtime: Runtime, governor: Governor | None, prompt: str) -> Report:
    model, offered = runtime.conversation.model, runtime.context_sources.items()
    selection = governor.selection(offered, prompt) if governor else None
    tools = [(tool.name, tool.description, tool.parameters) for tool in runtime.tools.active]
    messages = runtime.conversation.messages
    view = governor.view(messages) if governor else None
    rows = [
        _whole("system prompt", count_tokens(base_prompt(runtime)), _NEVER),
        _whole(f"{len(tools)} tools", count_tokens(encode_json(tools).decode()), _NEVER),
        *(_offered_row(each, selection) for each in offered),
        *_message_rows(messages, view.choices if view else {}),
    ]
    total, plan = sum(row.tokens for row in rows), selection.plan if selection else None
    return Report(bool(governor), reference(model), context_window(model), total, rows, plan)


def _offered_row(offered: ContextItem, selection: Selection | None) -> Row:
    if selection and (choice := selection.choices.get(offered.id)):
        return _chosen(offered.id, choice)
    tokens = count_tokens(offered.render())
    if selection:
        return Row(offered.id, "omit", 0, tokens, f"It is not among the best {MAX_SKILLS}.")
    return _whole(offered.id, tokens, _OFF)


def _message_rows(messages: Sequence[Message], choices: dict[int, Choice]) -> Iterator[Row]:
    others = []
    for index, message in enumerate(messages):
        if isinstance(message, ToolResultMessage) and index in choices:
            yield _chosen(f"{uri(message)} of {message.tool_name}", choices[index])
        elif isinstance(message, CompactionSummaryMessage):
            why = "It stands for the messages that were compacted."
            yield Row("earlier", "summary", estimate_tokens([message]), message.tokens_before, why)
        else:
            others.append(message)
    if others:
        why = "They stay until they are compacted."
        yield _whole(f"{len(others)} messages", estimate_tokens(others), why)


def _whole(name: str, tokens: int, why: str) -> Row:
    return Row(name, "full", tokens, tokens, why)


def _chosen(name: str, choice: Choice) -> Row:
    return Row(name, choice.kind, choice.tokens, choice.full_tokens, choice.why)
