"""The flags of a run, and how they become `Options`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

import click
from click import Option

from omk_agent_core.models import ThinkingLevel
from omk_agent_core.records import JsonObject
from omk_coding_agent.permissions import Rule
from omk_coding_agent.settings.files import merge
from omk_coding_agent.settings.options import Options


def _flag(*names: str, help: str) -> Option:
    return Option(names, is_flag=True, help=help)


def _value(*names: str, metavar: str, help: str, **more: Any) -> Option:
    return Option(names, metavar=metavar, help=help, **more)


def _paths(*names: str, help: str) -> Option:
    kind = click.Path(exists=True, path_type=Path, resolve_path=True)
    return Option(names, type=kind, multiple=True, help=f"{help} Repeatable.")


def _comma_list(_context: object, _option: object, text: str | None) -> list[str] | None:
    return None if text is None else [item.strip() for item in text.split(",") if item.strip()]


def _rules(_context: object, _option: object, rules: tuple[str, ...]) -> tuple[str, ...]:
    try:
        for rule in rules:
            Rule.parse(rule)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    return rules


_LEVELS = get_args(ThinkingLevel)

# fmt: off
GROUPS: dict[str, list[Option]] = {
    "Mode": [
        _flag("-p", "--print", "print_mode", help="Run the prompts and print the last reply."),
        Option(["--mode"], type=click.Choice(["text", "json", "rpc"]),
               help="json: one event a line. rpc: commands on stdin, events on stdout."),
        _flag("--deltas", help="In json and rpc, leave the reply so far out of each update."),
        _flag("--verbose", help="Show tool calls on stderr."),
        _flag("--offline", help="Accepted for scripts: omk uses no network at start-up."),
        _flag("--list-models", help="List the usable models that match MESSAGE, and exit."),
        _value("--export", metavar="SESSION", help="Write a session as HTML, to MESSAGE."),
    ],
    "Model": [
        _value("--model", metavar="NAME", help="id, provider/id or part of a name[:LEVEL]."),
        _value("--provider", metavar="NAME", help="Look for the model here."),
        _value("--api-key", metavar="KEY", help="The provider's key, for this run."),
        _value("--thinking", metavar="LEVEL", type=click.Choice([*_LEVELS, "auto"]),
               help=f"{', '.join(_LEVELS)} or auto. Default: medium."),
        _value("--models", metavar="A,B", callback=_comma_list, help="Globs of models to cycle."),
    ],
    "Session": [
        _flag("-c", "--continue", "continue_latest", help="Go on with this folder's last session."),
        _flag("-r", "--resume", help="Pick a session to go on with."),
        _value("--session", metavar="PATH|ID", help="Go on with this session."),
        _value("--session-id", metavar="ID", help="Go on with, or create, exactly this id."),
        _value("--fork", metavar="PATH|ID", help="Go on in a copy of this session."),
        _value("--session-dir", metavar="DIR", help="Keep sessions here."),
        _flag("--no-session", help="Save no session."),
        _value("-n", "--name", metavar="NAME", help="Name the session."),
    ],
    "Bounds": [
        _value("--allow", metavar="RULE", multiple=True, callback=_rules,
               help="Allow without asking: network, port:5432, write:PATH, read:PATH, fetch:HOST, "
                    "git-config, command:GLOB. Repeatable."),
        _value("--deny", metavar="RULE", multiple=True, callback=_rules,
               help="Refuse without asking. Repeatable."),
        _flag("--plan", help="Start in plan mode, in which nothing can be written."),
        _value("--max-cost", metavar="USD", type=click.FloatRange(0, min_open=True),
               help="Start no request once the run has cost this much (exit 4)."),
        _value("--max-turns", metavar="N", type=click.IntRange(1),
               help="Start no request after this many replies (exit 4)."),
        Option(["-a/-na", "--approve/--no-approve", "trust_project"], default=None,
               help="Load, or ignore, this folder's settings and resources for this run."),
    ],
    "Verification": [
        _value("--verify", metavar="COMMAND", multiple=True,
               help="Exit 0 only if this passes on the final files (else 3). Repeatable."),
        _value("--protect", metavar="GLOB", multiple=True,
               help="Require that no such file is changed, removed or added. Repeatable."),
        _value("--task", metavar="FILE", type=click.Path(exists=True, dir_okay=False),
               help="Take the goal and its claims from a TaskSpec."),
        _value("--max-rounds", metavar="N", type=click.IntRange(1),
               help="Send failed checks back to the model for up to N rounds. Default: 8."),
        _value("--best-of", metavar="N", type=click.IntRange(1, 8),
               help="Make N attempts in copies of the workspace, and apply the best that passed."),
    ],
    "Tools": [
        _value("-t", "--tools", metavar="A,B", callback=_comma_list, help="Offer only these."),
        _value("-xt", "--exclude-tools", metavar="A,B", callback=_comma_list, help="Not these."),
        _flag("-nbt", "--no-builtin-tools", help="Offer only extensions' tools."),
        _flag("-nt", "--no-tools", help="Offer none."),
    ],
    "Resources": [
        _paths("-e", "--extension", "extensions", help="Load this extension."),
        _paths("--skill", "skills", help="Load this skill."),
        _paths("--prompt-template", "prompt_templates", help="Load this template."),
        _flag("-ne", "--no-extensions", help="Discover no extensions."),
        _flag("-ns", "--no-skills", help="Discover no skills."),
        _flag("-np", "--no-prompt-templates", help="Discover no templates."),
        _flag("-nc", "--no-context-files", help="Read no AGENTS.md or CLAUDE.md."),
        _value("--system-prompt", metavar="TEXT", help="Replace the base system prompt."),
        _value("--append-system-prompt", metavar="TEXT", multiple=True,
               help="Add to the system prompt. Repeatable."),
        # omk has no themes; scripts written for OMK and pi pass these.
        Option(["--theme"], multiple=True, hidden=True),
        Option(["--no-themes"], is_flag=True, hidden=True),
    ],
}
# fmt: on

_SETTINGS = {
    "allow": "permissions.allow",
    "best_of": "verification.bestOf",
    "deny": "permissions.deny",
    "max_cost": "limits.maxCost",
    "max_turns": "limits.maxTurns",
    "max_rounds": "verification.maxRounds",
    "models": "enabledModels",
    "protect": "verification.protect",
    "task": "verification.task",
    "verify": "verification.checks",
    "session_dir": "sessionDir",
}
"""The flags that stand for a setting."""
_SESSION_CHOICES = ("continue_latest", "resume", "session", "session_id", "fork")


def options_from(flags: Mapping[str, Any], extension_flags: Mapping[str, str | bool]) -> Options:
    if sum(bool(flags[name]) for name in _SESSION_CHOICES) > 1:
        raise click.UsageError(
            "Give only one of --continue, --resume, --session, --session-id and --fork."
        )
    if "" in (flags[name] for name in _SESSION_CHOICES):  # a script's variable that was not set
        raise click.UsageError("The session's id or path is empty.")
    given = {name: value for name, value in flags.items() if value not in (None, ())}
    settings: JsonObject = {}
    for name in given.keys() & _SETTINGS.keys():
        value = given[name]
        for key in reversed(_SETTINGS[name].split(".")):
            value = {key: value}
        settings = merge(settings, value)
    fields = {name: given[name] for name in given.keys() & set(Options.__struct_fields__)}
    if flags["no_tools"]:
        fields.setdefault("tools", ())
    return Options(**fields, settings=settings, extension_flags=extension_flags)
