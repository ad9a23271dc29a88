"""A session's rules: which are carried, what the user is told, and `/rules`."""

from collections.abc import Sequence

from msgspec.structs import replace

from omk_agent_core.providers.catalogue import context_window
from omk_agent_core.records import to_wire
from omk_coding_agent.compaction.rules import (
    HEADING,
    WITHDRAWAL,
    Rule,
    Stated,
    rules_block,
    stated_rules,
    without_rules_block,
)
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.sessions.context import live_entries
from omk_coding_agent.sessions.entries import Compaction, CustomEntry, Entry
from omk_coding_agent.sessions.messages import CustomMessage

_NONE = "There are no rules. A line of yours that starts with RULE:, MUST, NEVER or ALWAYS is one."
_MOST_NAMED = 5


class Rulebook:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def carried(self, kept: Sequence[Entry]) -> tuple[Rule, ...]:
        """The rules whose messages are not among those that the model still sees."""
        in_view = {entry.id for entry in kept}
        rules = (each.rule for each in self._stated() if not each.problem)
        return tuple(rule for rule in rules if rule.source_entry_id not in in_view)

    def standing(self) -> list[str]:
        return [each.rule.text for each in self._stated() if not each.problem]

    def report(self, summarised: Sequence[Entry]) -> None:
        """Say what became of the rules in these entries: a pasted line may have passed for one."""
        ids, notify = {entry.id for entry in summarised}, self._runtime.services.ui.notify
        stated = [each for each in self._stated() if each.rule.source_entry_id in ids]
        if count := sum(not each.problem for each in stated):
            notify(f"Compaction carries {count} new rule(s) word for word. /rules lists them.")
        lost = [each for each in stated if each.problem]
        for each in lost[:_MOST_NAMED]:
            notify(f"This rule is not carried, as {each.problem}: {each.rule.text[:80]}", "warning")
        if len(lost) > _MOST_NAMED:
            notify(f"Nor are {len(lost) - _MOST_NAMED} more. /rules lists them.", "warning")

    def command(self, words: str) -> str:
        stated = {str(number): each for number, each in enumerate(self._stated(), 1)}
        match words.split():
            case [] | ["list"]:
                return "\n".join(f"{n}. {_line(each)}" for n, each in stated.items()) or _NONE
            case ["drop" | "withdraw", *numbers] if numbers:
                if unknown := [number for number in numbers if number not in stated]:
                    raise ValueError(f"There is no rule {unknown[0]}. /rules lists them.")
                rules = [stated[number].rule for number in dict.fromkeys(numbers)]
                self._withdraw(rules)
                return "\n".join(f"Withdrawn: {rule.text[:200]}" for rule in rules)
        raise ValueError("Usage: /rules, or /rules drop NUMBER...")

    def _stated(self) -> list[Stated]:
        conversation = self._runtime.conversation
        branch = list(conversation.session.newest_first(shelved=False))[::-1]
        room = context_window(conversation.model)  # in characters, so a quarter of the window
        return stated_rules(branch, self._runtime.services.redactor, room)

    def _withdraw(self, rules: Sequence[Rule]) -> None:
        """It takes effect in the next request, not only after the next compaction."""
        conversation = self._runtime.conversation
        session = conversation.session
        live = live_entries(session, session.newest_first())
        in_view = {entry.id for entry in live}
        for rule in rules:
            session.append(CustomEntry(custom_type=WITHDRAWAL, data=rule.text))
        if isinstance(latest := live[0], Compaction) and HEADING in latest.summary:
            session.append(_with_rules(latest, self.carried(live)))
            conversation.reload()
        for rule in rules:
            if rule.source_entry_id in in_view:
                note = f"The user has withdrawn this rule, which no longer applies: {rule.text}"
                conversation.add(CustomMessage(WITHDRAWAL, note, display=False))
        session.sync()


def _line(stated: Stated) -> str:
    text, problem = stated.rule.text, stated.problem
    return f"{text[:200]} (not carried, as {problem})" if problem else text


def _with_rules(latest: Compaction, rules: Sequence[Rule]) -> Compaction:
    narrative, heading, rest = latest.summary.partition(HEADING)
    parts = (narrative.strip(), rules_block(rules), without_rules_block(heading + rest))
    details = latest.details
    if isinstance(details, dict) and "preservedRules" in details:
        details = details | {"preservedRules": [to_wire(rule) for rule in rules]}
    return replace(
        latest,
        summary="\n\n".join(filter(None, parts)),
        first_kept_entry_id=latest.first_kept_entry_id or latest.id,
        details=details,
    )
