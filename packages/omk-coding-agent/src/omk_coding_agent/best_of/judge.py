"""The advisory judge. It picks among candidates that have passed, and can do nothing else."""

import hashlib
import json
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, Literal, TypeAlias

import anyio
import msgspec
from msgspec import Meta
from msgspec.structs import replace

import omk_protocol as protocol
from omk_agent_core.records import JsonObject, Record, to_wire
from omk_coding_agent.redactor import Redactor

PROMPT_VERSION = "omk.advisory-judge.v1"
MAX_GOAL_CHARS, MAX_DESCRIPTION_CHARS, MAX_MATERIAL_CHARS = 2048, 512, 16_384
MAX_REPLY_CHARS = 65_536
DEFAULT_TIMEOUT_MS = 30_000

Id: TypeAlias = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9._:-]{0,127}\Z")]
Judge: TypeAlias = Callable[[JsonObject], Awaitable[str]]
"""Given the request, returns the text of the reply."""


class Criterion(Record, frozen=True):
    id: Id
    description: Annotated[str, Meta(pattern=r"\S")]
    weight: Annotated[int, Meta(ge=1, le=100)]


Rubric: TypeAlias = Annotated[tuple[Criterion, ...], Meta(min_length=1, max_length=8)]


class Candidate(Record, frozen=True):
    id: Id
    deterministic_rank: Annotated[int, Meta(ge=0)]
    """The lowest wins wherever the judge does not decide."""
    material: str
    evaluation: JsonObject
    """An `EvaluationResult` in its wire form."""


class CandidateScore(Record, frozen=True):
    candidate_id: str
    score: float
    """The weighted mean, from 0 to 4."""


class Choice(Record, frozen=True, kw_only=True):
    status: Literal["skipped", "fallback", "selected"]
    reason: Literal[
        "no-eligible",
        "single-eligible",
        "judge-unavailable",
        "judge-response-invalid",
        "judge-tied",
        "judge-ranked",
    ]
    source: Literal["none", "deterministic", "llm-judge"]
    judge_id: str
    task_id: str
    eligible_candidate_ids: tuple[str, ...]
    selected_candidate_id: str | None = None
    candidate_scores: tuple[CandidateScore, ...] = msgspec.field(default_factory=lambda: ())
    request_sha256: str | None = None


class _Inputs(Record, frozen=True):
    judge_id: Id
    rubric: Rubric
    candidates: Annotated[tuple[Candidate, ...], Meta(min_length=1, max_length=8)]


class _Mark(Record, frozen=True, forbid_unknown_fields=True):
    criterion_id: str
    score: Annotated[int, Meta(ge=0, le=4)]


class _Marks(Record, frozen=True, forbid_unknown_fields=True):
    candidate_id: str
    criteria: list[_Mark]


class _Reply(Record, frozen=True, forbid_unknown_fields=True):
    scores: list[_Marks]


async def choose_with_advisory_judge(
    *,
    task_goal: str,
    judge_id: str,
    judge: Judge,
    rubric: Sequence[Criterion],
    candidates: Sequence[Candidate],
    redactor: Redactor | None = None,
    timeout_ms: int = DEFAULT_TIMEOUT_MS,
) -> Choice:
    """Raises `ValueError` for inputs that break the rules, and never because of the judge."""
    task_id, passed = _eligible(judge_id, rubric, candidates)
    ranked = [each.id for each in sorted(passed, key=lambda each: each.deterministic_rank)]
    choice = Choice(
        status="skipped",
        reason="single-eligible" if ranked else "no-eligible",
        source="deterministic" if ranked else "none",
        judge_id=judge_id,
        task_id=task_id,
        eligible_candidate_ids=tuple(ranked),
        selected_candidate_id=ranked[0] if ranked else None,
    )
    if len(ranked) < 2:
        return choice
    request = _request(task_id, task_goal, rubric, passed, redactor or Redactor())
    choice = replace(choice, status="fallback", request_sha256=protocol.digest(request))
    try:
        with anyio.fail_after(timeout_ms / 1000):
            reply = await judge(request)
    except Exception:
        return replace(choice, reason="judge-unavailable")
    try:
        totals = _weighted_totals(reply, rubric, ranked)
    except (ValueError, RecursionError):
        return replace(choice, reason="judge-response-invalid")
    best = [name for name in ranked if totals[name] == max(totals.values())]
    weights = sum(criterion.weight for criterion in rubric)
    return replace(
        choice,
        status="selected",
        reason="judge-tied" if len(best) > 1 else "judge-ranked",
        source="deterministic" if len(best) > 1 else "llm-judge",
        selected_candidate_id=best[0],
        candidate_scores=tuple(CandidateScore(name, totals[name] / weights) for name in ranked),
    )


def require_unique(what: str, values: Sequence[object]) -> None:
    if len(set(values)) != len(values):
        raise ValueError(f"The {what} must all differ.")


def _eligible(
    judge_id: str, rubric: Sequence[Criterion], candidates: Sequence[Candidate]
) -> tuple[str, list[Candidate]]:
    """The parser works each verdict out again from its claims, so a label alone admits nobody."""
    msgspec.convert(to_wire(_Inputs(judge_id, tuple(rubric), tuple(candidates))), _Inputs)
    require_unique("ids of the criteria", [criterion.id for criterion in rubric])
    require_unique("ids of the candidates", [each.id for each in candidates])
    require_unique("ranks of the candidates", [each.deterministic_rank for each in candidates])
    results = [protocol.parse_evaluation_result(each.evaluation) for each in candidates]
    if len({result.task_id for result in results}) > 1:
        raise ValueError("The candidates must be evaluations of one task.")
    pairs = zip(candidates, results, strict=True)
    return results[0].task_id, [each for each, result in pairs if result.semantic_verdict == "pass"]


def _request(
    task_id: str,
    goal: str,
    rubric: Sequence[Criterion],
    candidates: Sequence[Candidate],
    redactor: Redactor,
) -> JsonObject:
    def shown(text: str, limit: int) -> str:
        """Cut last, since half a secret would escape the redactor."""
        return redactor.text(text.encode(errors="replace").decode())[:limit]

    return {
        "promptVersion": PROMPT_VERSION,
        "taskId": task_id,
        "taskGoal": shown(goal, MAX_GOAL_CHARS),
        "rubric": [
            to_wire(each) | {"description": shown(each.description, MAX_DESCRIPTION_CHARS)}
            for each in rubric
        ],
        "candidates": [
            {
                "id": each.id,
                "material": (material := shown(each.material, MAX_MATERIAL_CHARS)),
                "materialSha256": hashlib.sha256(material.encode()).hexdigest(),
                "evaluationSha256": protocol.digest(each.evaluation),
            }
            for each in candidates
        ],
    }


def _weighted_totals(text: str, rubric: Sequence[Criterion], ids: list[str]) -> dict[str, int]:
    """Whole numbers, so that a tie is exact."""
    if len(text) > MAX_REPLY_CHARS:
        raise ValueError("The reply is too long.")
    reply = msgspec.convert(json.loads(text, object_pairs_hook=_without_repeats), _Reply)
    weights = {criterion.id: criterion.weight for criterion in rubric}
    if sorted(marks.candidate_id for marks in reply.scores) != sorted(ids) or any(
        sorted(mark.criterion_id for mark in marks.criteria) != sorted(weights)
        for marks in reply.scores
    ):
        raise ValueError("Each pair of a candidate and a criterion must be scored once.")
    return {
        marks.candidate_id: sum(weights[mark.criterion_id] * mark.score for mark in marks.criteria)
        for marks in reply.scores
    }


def _without_repeats(members: list[tuple[str, object]]) -> dict[str, object]:
    require_unique("keys of an object", [key for key, _ in members])
    return dict(members)
