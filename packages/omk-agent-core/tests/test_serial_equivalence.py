"""Under any scheduler, results and files are those of running the calls one by one."""

import asyncio
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omk_agent_core import Block, ToolError, reads, resolve_path, writes
from omk_agent_core.providers import call
from omk_agent_core.scheduling import SCHEDULERS
from scripted_agent import ScriptedAgent, fake, ticks

files = st.sampled_from(["a", "b", "@a", "hard", "link", "d/x", "d/y", "./d/../b"])
delays = st.integers(0, 12)
steps = st.fixed_dictionaries(
    {
        "tool": st.sampled_from(
            ["read", "read", "write", "write", "write", "grep", "copy", "bash", "misspelt"]
        ),
        "path": files,
        "source": files,
        "delay": delays,
        "hook_delay": delays,
        "fails": st.sampled_from([False] * 5 + [True]),
        "hook": st.sampled_from(["skip", "skip", "allow", "allow", "block", "raise"]) | files,
    }
)


def effect(args, cwd):
    """What a call does. It looks, yields to the other calls, and only then changes anything."""
    path, name = resolve_path(args["path"], cwd), args["tool"]
    if name == "grep":
        yield
        seen = "|".join(file.read_text() for file in sorted((cwd / "d").iterdir()))
    else:
        seen = (resolve_path(args["source"], cwd) if name == "copy" else path).read_text()
        yield
    if name in ("write", "copy"):
        path.write_text(f"{seen} {args['id']}")
    elif name == "bash":
        target = path.resolve()
        (cwd / "link").unlink()
        (cwd / "link").symlink_to(target)
    elif name == "read":
        seen += "=" + path.read_text()
    yield f"failed after {seen}" if args["fails"] else f"saw {seen}"


async def act(args, context):
    stages = effect(args, context.cwd)
    next(stages)
    await ticks(args["delay"])
    if args["fails"]:
        raise ToolError(next(stages))
    return next(stages)


TOOLS = [
    fake("read", act, side_effect_free=True),
    fake("write", act),
    fake("bash", act),
    fake("grep", act, side_effect_free=True, resource_claims=lambda args, cwd: [reads("d")]),
    fake("copy", act, resource_claims=lambda a, cwd: [reads(a["source"]), writes(a["path"])]),
]


def target_of(args):
    return args["path"] if args["hook"] in ("skip", "allow") else args["hook"]


async def before(pending):
    await ticks(pending.args["hook_delay"])
    if pending.args["hook"] == "raise":
        raise ToolError("refused")
    if pending.args["hook"] == "block":
        return Block("refused")
    return pending.args | {"path": target_of(pending.args)}


async def after(finished):
    await ticks(finished.args["hook_delay"])


def workspace(root):
    (root / "d").mkdir(parents=True)
    for name in ("a", "b", "c", "d/x", "d/y"):
        (root / name).write_text(name)
    os.link(root / "b", root / "hard")
    (root / "link").symlink_to("c")
    return root


def contents(root):
    return {str(p.relative_to(root)): p.read_text() for p in root.rglob("*") if p.is_file()}


@pytest.mark.parametrize("scheduler", SCHEDULERS)
@settings(max_examples=max(100, settings.default.max_examples))
@given(batch=st.lists(steps, min_size=2, max_size=12), cap=st.sampled_from([0, 1, 2, 16]))
def test_results_and_files_are_those_of_the_one_by_one_order(scheduler, batch, cap):
    batch = [args | {"id": index} for index, args in enumerate(batch)]
    with tempfile.TemporaryDirectory() as folder:
        actual, expected = workspace(Path(folder, "actual")), workspace(Path(folder, "expected"))
        agent = ScriptedAgent(
            [[call(args["tool"], **args) for args in batch], "done"],
            *TOOLS,
            cwd=actual,
            execution={"scheduler": scheduler, "max_concurrency": cap},
            hooks={
                "before_tool_call": before,
                "needs_authorization": lambda _, args: args["hook"] != "skip",
                "after_tool_call": after,
            },
        )
        assert asyncio.run(asyncio.wait_for(agent.prompt("go"), 20)).text == "done"

        ids = [made.id for made in agent.messages[1].tool_calls]
        assert [result.tool_call_id for result in agent.results] == ids
        assert sorted(e.tool_call_id for e in agent.events_of("tool_execution_end")) == sorted(ids)
        for args, result, envelope in zip(batch, agent.results, agent.envelopes, strict=True):
            if args["tool"] == "misspelt" or args["hook"] in ("block", "raise"):
                assert result.is_error
                assert not envelope.execution_started
            elif "out of order" in result.text:
                assert scheduler != "sequential"
                assert target_of(args) != args["path"]
                assert (envelope.disposition, envelope.execution_started) == ("failed", False)
            else:
                *_, text = effect(args | {"path": target_of(args)}, expected)
                assert (result.text, result.is_error) == (text, args["fails"])
        assert contents(actual) == contents(expected)
