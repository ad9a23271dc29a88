"""From checks, globs and a task file to one `TaskSpec`, and what must be observed to judge it."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any

import omk_protocol as protocol
from omk_agent_core.records import Record
from omk_coding_agent.runner.ports.verifier import Requirements
from omk_coding_agent.settings.files import ConfigError, UsageError, convert, read_json
from omk_coding_agent.verification.protected import Protected

RECEIPT = "evidence_receipt.v3"
PROTECTED = "protected_files"
SUBJECT_FACT = {RECEIPT: "command", PROTECTED: "glob"}
"""The kinds of observation that omk makes, and the fact that says what each is about."""
_FACT_TYPES: dict[str, dict[str, Any]] = {
    RECEIPT: {
        **dict.fromkeys(("command", "claim", "executor", "fingerprint"), str),
        "exitCode": float | None,
        "durationMs": float,
        "timedOut": bool,
        "aborted": bool,
    },
    PROTECTED: {"glob": str, "changed": bool, "count": float, "fingerprint": str},
}
DEFAULT_MAX_ROUNDS = 8
DEFAULT_TIMEOUT_MS = 600_000
_GOAL_CHARS = 200


class TaskFile(Record, frozen=True):
    path: Path
    task: protocol.TaskSpec
    waivers: tuple[protocol.WaiverRecord, ...]


class Part(Record, frozen=True):
    """Requirements with their task file already read, so that a later edit of it has no effect."""

    requirements: Requirements
    task_file: TaskFile | None = None


class Plan:
    def __init__(self, parts: Sequence[Part], prompt: str, workspace: Path) -> None:
        given = [part.requirements for part in parts]
        files = [part.task_file for part in parts if part.task_file]
        if len(files) > 1:
            raise UsageError(f"This run already has a task file, {files[0].path}.")
        self.task_file = files[0] if files else None
        self.max_rounds = _last([each.max_rounds for each in given], DEFAULT_MAX_ROUNDS)
        self.timeout_ms = _last([each.timeout_ms for each in given], DEFAULT_TIMEOUT_MS)

        base = files[0].task if files else _task_for(prompt)
        claims = [c.model_copy(update={"condition": _narrowed(c.condition)}) for c in base.claims]
        for command in dict.fromkeys(command for each in given for command in each.checks):
            claims.append(_claim("check", claims, f"`{command}` passes", RECEIPT, command))
        for glob in dict.fromkeys(glob for each in given for glob in each.protect):
            statement = f"no file that matches `{glob}` is changed, removed or added"
            claims.append(_claim("protect", claims, statement, PROTECTED, glob))
        self.task = base.model_copy(update={"claims": tuple(claims)})
        self.commands = self._all_subjects(RECEIPT)
        self.protected = [Protected(glob, workspace) for glob in self._all_subjects(PROTECTED)]

    def waivers(self, attempt_id: str, at: str) -> list[protocol.WaiverRecord]:
        return _in_force(self.task_file.waivers if self.task_file else (), attempt_id, at)

    def _all_subjects(self, kind: str) -> list[str]:
        named = (name for claim in self.task.claims for name in subjects(claim.condition, kind))
        return list(dict.fromkeys(named))


def read_part(requirements: Requirements, workspace: Path) -> Part:
    """Raises `ConfigError` now for whatever would go wrong at the first verdict."""
    for text in (*requirements.checks, *requirements.protect):
        _require_text(text)
    path = workspace / Path(requirements.task).expanduser() if requirements.task else None
    part = Part(requirements, _read_task(path) if path else None)
    for command in Plan([part], "", workspace).commands:
        _require_text(command)
    return part


def subjects(condition: protocol.Condition, kind: str) -> Iterator[str]:
    """The commands, or the globs, that a condition names."""
    match condition:
        case protocol.AllCondition() | protocol.AnyCondition():
            for child in condition.conditions:
                yield from subjects(child, kind)
        case protocol.NotCondition():
            yield from subjects(condition.condition, kind)
        case protocol.SelectCondition() if condition.observation_kind == kind:
            if isinstance(subject := condition.where.get(SUBJECT_FACT[kind]), str):
                yield subject


def now() -> str:
    return protocol.timestamp(datetime.now(UTC))


def _narrowed(condition: protocol.Condition) -> protocol.Condition:
    """A condition that names a command is judged by that command alone, not by its neighbours."""
    match condition:
        case protocol.AllCondition() | protocol.AnyCondition():
            children = tuple(map(_narrowed, condition.conditions))
            return condition.model_copy(update={"conditions": children})
        case protocol.NotCondition():
            return protocol.NotCondition(condition=_narrowed(condition.condition))
    name = SUBJECT_FACT.get(condition.observation_kind)
    if name == "command" and name not in condition.facts:
        name = "claim"  # it picks out a check, but may be prose, and so is never run
    if name is None or name not in condition.facts:
        return condition
    where = condition.where if isinstance(condition, protocol.SelectCondition) else {}
    return protocol.SelectCondition(
        observation_kind=condition.observation_kind,
        scope=condition.scope,
        where={name: condition.facts[name], **where},
        fresh=True,
        match="every",
        facts=condition.facts,
    )


def _claim(
    prefix: str, others: Sequence[protocol.Claim], statement: str, kind: str, subject: str
) -> protocol.Claim:
    taken = {claim.claim_id for claim in others}
    return protocol.Claim(
        claim_id=next(name for n in count(1) if (name := f"{prefix}-{n}") not in taken),
        statement=statement,
        requirement="required",
        condition=protocol.SelectCondition(
            observation_kind=kind,
            scope="attempt",
            where={SUBJECT_FACT[kind]: subject},
            fresh=True,
            match="every",
            facts={"exitCode": 0} if kind == RECEIPT else {"changed": False},
        ),
    )


def _task_for(prompt: str) -> protocol.TaskSpec:
    goal = " ".join(prompt.encode(errors="replace").decode().split())
    if len(goal) > _GOAL_CHARS:  # at a space, since half a secret would escape the redactor
        goal = f"{goal[:_GOAL_CHARS].rpartition(' ')[0]} …"
    return protocol.TaskSpec(
        task_id="task", goal=goal or "Meet the claims", created_at=now(), claims=()
    )


def _read_task(path: Path) -> TaskFile:
    if not path.is_file():
        raise ConfigError(f"The task file {path} does not exist.")
    data = read_json(path)
    listed = data.pop("waivers", [])
    if not isinstance(listed, list):
        raise ConfigError(f"{path}: waivers must be a list.")
    try:
        task = protocol.parse_task_spec(data)
        waivers = tuple(map(protocol.parse_waiver_record, listed))
        at = now()
        for attempt_id in {waiver.scope.attempt_id or "any" for waiver in waivers}:
            protocol.evaluate_task(
                evaluation_id="trial",
                evaluated_at=at,
                task_spec=task,
                attempt=protocol.ExecutionAttempt(
                    attempt_id=attempt_id,
                    task_id=task.task_id,
                    sequence=1,
                    trigger="initial",
                    started_at=at,
                    finished_at=at,
                    executor=protocol.Executor(kind="omk"),
                    outcome=protocol.Completed(),
                ),
                observations=(),
                waivers=_in_force(waivers, attempt_id, at),
                fingerprint="none",
            )
    except protocol.ProtocolError as error:
        raise ConfigError(f"{path}: {error}.") from None
    for claim in task.claims:
        _check_types(claim.condition, f"{path}: claim {claim.claim_id}")
    return TaskFile(path, task, waivers)


def _check_types(condition: protocol.Condition, source: str) -> None:
    """`"exitCode": "1"` never matches, so its claim would always fail or, negated, always pass."""
    match condition:
        case protocol.AllCondition() | protocol.AnyCondition():
            for child in condition.conditions:
                _check_types(child, source)
        case protocol.NotCondition():
            _check_types(condition.condition, source)
        case _ if types := _FACT_TYPES.get(condition.observation_kind):
            where = condition.where if isinstance(condition, protocol.SelectCondition) else {}
            for name, value in (*where.items(), *condition.facts.items()):
                if name not in types:
                    raise ConfigError(f"{source}: {name} is none of the facts {', '.join(types)}.")
                convert(value, types[name], f"{source}: {name}")


def _in_force(
    waivers: Sequence[protocol.WaiverRecord], attempt_id: str, at: str
) -> list[protocol.WaiverRecord]:
    return [
        waiver
        for waiver in waivers
        if waiver.scope.attempt_id in (None, attempt_id)
        and (waiver.expires_at is None or waiver.expires_at > at)
    ]


def _require_text(text: str) -> None:
    if not text.strip():  # as from an unset variable; an empty command would pass
        raise UsageError("A check or a protected glob is empty.")
    if "\0" in text or text.encode(errors="replace").decode() != text:
        raise UsageError(f"{text!a} holds a NUL, or bytes that are not UTF-8.")


def _last(values: Sequence[int | None], default: int) -> int:
    return next(filter(None, reversed(values)), default)
