"""`/goal`."""

import re
import shlex
from collections.abc import Callable

from omk_coding_agent.goals import transitions
from omk_coding_agent.goals.records import GoalError
from omk_coding_agent.goals.rounds import Rounds
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.prompt_result import PromptResult

_OPTIONS = re.compile(r"(?:^|\s)(?=--(?:verify|max-rounds)\b)")
_USAGE = 'Usage: /goal OBJECTIVE --verify "COMMAND" --max-rounds N.'


async def goal_command(omk: Extension, rounds: Rounds, arguments: str) -> PromptResult | str:
    goals = rounds.goals
    simple: dict[str, Callable[[], str]] = {
        "": goals.show,
        "pause": lambda: goals.change(transitions.Pause()).headline,
        "resume": lambda: goals.change(transitions.Resume()).headline,
        "clear": goals.clear,
        "trust": lambda: goals.store.trust().describe(),
        "history": goals.history,
    }
    # What was piped in follows on a line of its own, and must not make an objective of a verb.
    line = arguments.partition("\n")[0].strip().lower()
    if line in simple:
        return simple[line]()
    if line == "run":
        return await rounds.run()
    if line in ("verify", "complete"):
        return await _prove(omk, rounds, complete=line == "complete")
    verb, *rest = arguments.split(maxsplit=1)
    text = "".join(rest)
    if verb == "block":
        return goals.block(text).headline
    if verb == "checkpoint":
        return _checkpoint(omk, rounds, text)
    goal = goals.set(_edit(text if verb == "set" else arguments), rounds.verifier.fixed.checks)
    starts = goal.wants_a_round and not omk.runtime.busy
    return goal.describe() + ("\nYour next message starts it, as does /goal run." if starts else "")


async def _prove(omk: Extension, rounds: Rounds, *, complete: bool) -> PromptResult | str:
    async with omk.runtime.exclusive():
        goal, verdict = await rounds.goals.prove(rounds.verifier, complete=complete)
        stop = verdict.stop
        return PromptResult("failed", stop=stop, error=stop.message) if stop else goal.describe()
    return PromptResult("aborted", error="The checks were aborted.")


def _checkpoint(omk: Extension, rounds: Rounds, text: str) -> str:
    goal = rounds.goals.checkpoint(text)
    assert goal.checkpoint
    digest = goal.checkpoint.digest
    rounds.typed_checkpoints.add(digest)
    entry = {"goalId": goal.ref.id, "goalRevision": goal.ref.revision, "checkpointDigest": digest}
    omk.append_entry("goal_checkpoint", entry)
    return goal.describe()


def _edit(text: str) -> transitions.Edit:
    """The objective is taken as typed; only the options after it are split as a shell would."""
    objective, *options = _OPTIONS.split(text, maxsplit=1)
    given: dict[str, list[str]] = {"--verify": [], "--max-rounds": []}
    try:
        words = iter(shlex.split("".join(options)))
        for word in words:
            name, equals, value = word.partition("=")
            given[name].append(value if equals else next(words))
        max_rounds = int(given["--max-rounds"][-1]) if given["--max-rounds"] else None
    except (KeyError, StopIteration, ValueError):
        raise GoalError("invalid-input", _USAGE) from None
    return transitions.Edit(objective.strip() or None, max_rounds, tuple(given["--verify"]) or None)
