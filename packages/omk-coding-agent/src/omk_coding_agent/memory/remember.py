"""The `remember` tool: the model proposes, and evidence from this prompt decides."""

from collections.abc import Sequence

from omk_agent_core.records import JsonObject
from omk_agent_core.tools import ToolError, ToolResult
from omk_coding_agent.budget import content_hash
from omk_coding_agent.memory import admission
from omk_coding_agent.memory.admission import RefusedError, Source
from omk_coding_agent.memory.record import Draft, Memory
from omk_coding_agent.memory.store import Store
from omk_coding_agent.memory.witness import Witness
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.ports.verifier import Verifier
from omk_coding_agent.runner.ui import Ui

_DECLINE, _STORE, _BOTH, _REPLACE = "Do not store it", "Store it", "Keep both", "Replace"
_RIVALS_SHOWN = 3


async def remember(
    omk: Extension, store: Store, witness: Witness, days: int, args: JsonObject
) -> ToolResult:
    services = omk.services
    try:
        statement = admission.clean_statement(args["statement"], services.redactor, omk.cwd)
        admission.refuse_quoted_prompt(statement, witness.prompts)
        sources = admission.bind_sources(args["sources"], services.bounds)
        evidence = _sightings(sources, witness)
        if check := args.get("check"):
            evidence.append(await _receipt(omk.runtime.ports.get(Verifier), check))
    except RefusedError as error:
        raise ToolError(f"Not stored. {error}", {"verdict": "abstain"}) from None

    rivals = admission.rivals(statement, sources, store.memories())
    if same := admission.repeated(statement, rivals):
        return ToolResult.of(f"Already stored as {same.id}.", {"verdict": "accept", "id": same.id})
    needs_user = bool(rivals) or admission.is_risky(statement)
    choice = await _escalate(omk.ui, statement, rivals) if needs_user else _STORE
    draft = Draft(
        statement,
        [source.anchor for source in sources],
        args.get("kind", "semantic"),
        "by-user" if needs_user else "by-evidence",
        days,
        tuple(dict.fromkeys(evidence)),
    )
    id_ = store.add(draft)
    if choice == _REPLACE:
        store.forget(rivals)
    return ToolResult.of(f"Stored as {id_}.", {"verdict": "accept", "id": id_})


def _sightings(sources: Sequence[Source], witness: Witness) -> list[str]:
    evidence = []
    for source in sources:
        path = source.anchor.path
        for first, last in source.parts:
            results = witness.showing(source.real, path, first, source.file.text((first, last)))
            if results is None:
                raise RefusedError(
                    f"You have not seen {path}:{first}-{last} as it is now during this prompt. "
                    "Read it, and then propose the memory if it still holds."
                )
            evidence += [f"observation:{content_hash(result)[:24]}" for result in results]
    return evidence


async def _receipt(verifier: Verifier | None, command: str) -> str:
    """Only a check that the user set can run, so this tool is no second shell."""
    verdict = verifier.latest if verifier else None
    ran = [receipt.command for receipt in verdict.receipts] if verdict else []
    if verifier is None or command not in (*verifier.fixed.checks, *ran):
        known = ", ".join(verifier.fixed.checks if verifier else ()) or "there are none"
        raise RefusedError(f"`check` must be one of this run's checks: {known}.")
    if verdict is None or not await verifier.is_current(verdict):
        verdict = await verifier.verify()
    for receipt in verdict.receipts:
        is_proof = receipt.status == "passed" and receipt.describes(verdict.fingerprint)
        if receipt.command == command and is_proof:
            return f"receipt:{verdict.run_id}/{receipt.receipt_id}"
    raise RefusedError("That check does not pass on the files as they are.")


async def _escalate(ui: Ui, statement: str, rivals: Sequence[Memory]) -> str:
    """The user's choice, if it is to store. The model is told ids only: it can `recall` them."""
    if rivals:
        why = f"It may conflict with {', '.join(memory.id for memory in rivals)}."
        shown = "".join(f"\n  {m.id}: {m.statement}" for m in rivals[:_RIVALS_SHOWN])
        # Replacing deletes them, so it is offered only for what the user can see.
        options = [_DECLINE, *[_REPLACE] * (len(rivals) <= _RIVALS_SHOWN), _BOTH]
    else:
        why, shown, options = "It reads like a standing order.", "", [_DECLINE, _STORE]
    title = f"The model wants to remember: {statement}\n{why}{shown}"
    choice = await ui.select(title, options) if ui.interactive else None
    if choice is None or choice not in options[1:]:
        outcome = "The user declined." if choice else "The user must decide, and did not answer."
        raise ToolError(f"Not stored. {why} {outcome}", {"verdict": "escalate"})
    return choice
