"""A path under /tmp or $TMPDIR is the same file to the file tools as to a command."""

import os
import tempfile
import uuid

import pytest

from omk_agent_core.tools import ToolError
from shell_rig import every_backend, namespace_backends

pytestmark = pytest.mark.anyio


@namespace_backends
async def test_what_one_side_writes_to_tmp_the_other_finds(rig):
    folder = f"/tmp/omk-test-{uuid.uuid4().hex}"
    written = await rig.call("write", path=f"{folder}/a.sh", content=f"echo made > {folder}.out")
    assert "ends with the session" in written.content[-1].text
    await rig.ok(f"sh {folder}/a.sh")
    assert (await rig.call("read", path=f"{folder}.out")).content[0].text == "made\n"
    found = await rig.call("grep", pattern="echo", path=folder)
    assert found.content[0].text.startswith(f"{folder}/a.sh:1:")
    assert not os.path.exists(folder)


@namespace_backends
async def test_a_file_of_the_real_tmp_is_read_by_both_and_changed_by_neither(rig):
    with tempfile.NamedTemporaryFile("w", dir="/tmp") as theirs:
        print("theirs", file=theirs, flush=True)
        for _ in ("before a command has named it", "after"):
            assert (await rig.call("read", path=theirs.name)).content[0].text == "theirs\n"
            with pytest.raises(ToolError, match="outside the workspace"):
                await rig.call("write", path=theirs.name, content="mine")
            assert await rig.ok(f"cat {theirs.name}") == "theirs\n"


@every_backend
async def test_tmpdir_is_one_folder_for_the_file_tools_and_for_every_command(rig):
    rig.open(answer="once")
    await rig.call("write", path="$TMPDIR/a", content="a")
    await rig.ok("cp $TMPDIR/a $TMPDIR/b")
    await rig.ok("cp $TMPDIR/b $TMPDIR/c", unsandboxed=True)
    assert (await rig.call("read", path="${TMPDIR}/c")).content[0].text == "a"
    assert not os.listdir(rig.workspace)


async def test_without_a_sandbox_tmp_is_the_real_one(rig):
    with pytest.raises(ToolError, match="outside the workspace"):
        await rig.call("write", path=f"/tmp/omk-test-{uuid.uuid4().hex}", content="")
