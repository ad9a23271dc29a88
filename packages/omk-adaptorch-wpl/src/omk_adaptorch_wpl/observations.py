"""Hand an adjudication to omk-protocol as facts, so that local claims decide what it is worth."""

from omk_adaptorch_wpl.verdicts import Adjudication, AdjudicationRequest
from omk_protocol import Observation, Source, digest

OBSERVATION_KIND = "adaptorch.adjudication.v1"


def adjudication_to_observation(
    request: AdjudicationRequest,
    result: Adjudication,
    *,
    task_id: str,
    attempt_id: str,
    observed_at: str,
) -> Observation:
    """The codes of `result` as facts. Free text and the retry payload are left out.

    `settled` is false when the runs could not be judged. Select on it, and such an adjudication
    leaves a claim inconclusive instead of violating it.
    """
    if result.per_run and {run.run_id for run in result.per_run} != set(request.run_ids):
        raise ValueError("the adjudication is of other runs than the request names")
    result_digest = digest(result.to_wire())
    # The same runs may be judged again, and observations used together must differ in their ids.
    identity = digest([request.to_wire(), result_digest, attempt_id, observed_at])
    references = (ref for run in result.per_run for ref in run.evidence_refs if ref.strip())
    return Observation(
        observation_id=f"adaptorch-adjudication:{identity[:32]}",
        task_id=task_id,
        attempt_id=attempt_id,
        observed_at=observed_at,
        kind=OBSERVATION_KIND,
        source=Source(kind="adaptorch_dispatch", id=request.dispatch_record_id),
        facts={
            "packetKind": request.kind,
            "settled": result.verdict not in ("INDETERMINATE", "VERIFIER-ERROR"),
            "adjudication": result.verdict,
            "reasonCode": result.reason_code,
            "runs": [
                {"runId": run.run_id, "adjudication": run.verdict, "reasonCode": run.reason_code}
                for run in result.per_run
            ],
        },
        evidence_refs=(
            f"adaptorch-adjudication#sha256:{result_digest}",
            *dict.fromkeys(references),
        ),
    )
