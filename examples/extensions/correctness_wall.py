"""Screens every `write` and `edit` with the Correctness Wall before it happens.

    omk -e correctness_wall.py --wall-scope 'src/**,tests/**' -p "Fix the parser."

It blocks a change outside the scope, and one that adds a secret. `/wall` screens what git shows as
changed, which includes the work of shell commands. Needs the package omk-adaptorch-wpl.
"""

import json
import os

import anyio

from omk_adaptorch_wpl import evaluate_correctness_wall
from omk_agent_core.paths import resolve_path
from omk_coding_agent import Extension, hook_events


def setup(omk: Extension) -> None:
    scope = str(omk.register_flag("wall-scope", "")).split(",")

    async def objections(diff: str) -> str | None:
        result = await evaluate_correctness_wall(
            kind="change", diff_text=diff, approved_write_scope=scope
        )
        card = result.verdict_card
        if result.receipt.can_apply:
            return None
        reasons = "; ".join(card.blocked_reasons or ())
        return f"[wall] {card.verdict}: {reasons}. {' '.join(card.repair_hints or ())}"

    @omk.on("tool_call")
    async def screen(call: hook_events.ToolCallEvent) -> None:
        if call.tool_name == "write":
            old, new = [], [call.input["content"]]
        elif call.tool_name == "edit":
            old = [edit["oldText"] for edit in call.input["edits"]]
            new = [edit["newText"] for edit in call.input["edits"]]
        else:
            return
        # The Wall judges paths as text, so it is given the file that would really change.
        path = os.path.relpath(resolve_path(call.input["path"], omk.cwd).resolve(), omk.cwd)
        call.reason = await objections(_diff(path, "\n".join(old), "\n".join(new)))
        call.block = call.reason is not None

    async def review(_arguments: str) -> str:
        # In the sandbox, since a repository's configuration can make git run programs.
        saved = omk.services.bounds.temp_dir / "wall.diff"
        done = await omk.services.shell.run(_CHANGES)
        if done.exit_code != 0:
            raise RuntimeError(done.output.strip())
        diff = await anyio.Path(saved).read_text(errors="replace")
        return (await objections(diff) or "[wall] PASS") if diff else "[wall] Nothing has changed."

    omk.register_command("wall", review, "Screen the uncommitted changes")


_CHANGES = """git diff --no-ext-diff --no-color --relative HEAD >"$TMPDIR/wall.diff" &&
git ls-files -z --others --exclude-standard | while IFS= read -r -d '' file; do
    git diff --no-ext-diff --no-color --no-index -- /dev/null "$file" || true
done >>"$TMPDIR/wall.diff"
"""


def _diff(path: str, old: str, new: str) -> str:
    kept = set(old.splitlines())
    added = [line for line in new.splitlines() if line not in kept] or [""]
    before, after = (json.dumps(f"{side}/{path}", ensure_ascii=False) for side in "ab")
    header = f"--- {before}\n+++ {after}\n@@ -0,0 +1,{len(added)} @@\n"
    return header + "".join(f"+{line}\n" for line in added)
