import errno
import json
import os

import pytest

from file_desk import Desk
from omk_agent_core.messages import ToolResultMessage
from omk_agent_core.tools import ToolError
from omk_coding_agent.tools.files import SeenFiles
from omk_coding_agent.workspace.disk import replace_file

pytestmark = pytest.mark.anyio


async def test_write_creates_folders_and_reports_bytes(desk):
    assert await desk.call("write", path="@a/b/é.txt", content="é") == "Wrote 2 bytes to a/b/é.txt."
    assert (desk.root / "a/b/é.txt").stat().st_mode == desk.put("plain").stat().st_mode


async def test_write_keeps_crlf(desk):
    file = desk.put("f", "a\r\nb\r\n")
    assert "CRLF" in await desk.call("write", path="f", content="c\nd\n")
    assert file.read_bytes() == b"c\r\nd\r\n"


async def test_a_write_over_the_users_change_is_refused_until_it_is_read(desk):
    file = desk.put("f", "one\ntwo\n")
    await desk.call("read", path="f")
    file.write_text("ONE\ntwo\n")
    await desk.edit("f", "two", "2")
    with pytest.raises(ToolError, match="Read it again"):
        await desk.call("write", path="./f", content="mine")
    assert await desk.call("read", path="f") == "ONE\n2\n"
    await desk.edit("f", "ONE", "1")
    file.touch()
    await desk.call("write", path="f", content="mine")
    await desk.call("write", path="f", content="again")
    assert file.read_text() == "again"


async def test_a_stale_write_is_refused_after_a_resume(desk, tmp_path):
    file = desk.put("f", "old")
    result = await desk.result("read", path="f")
    file.write_text("new")
    seen = SeenFiles()
    details = json.loads(json.dumps(result.details))
    seen.restore([ToolResultMessage("1", "read", result.content, False, details)])
    with pytest.raises(ToolError, match="has changed"):
        await Desk(tmp_path, seen=seen).call("write", path="f", content="mine")


async def test_links_and_modes_survive(desk):
    script = desk.put("run.sh", "echo 1\n")
    script.chmod(0o751)
    (desk.root / "link").symlink_to("run.sh")
    await desk.edit("link", "1", "2")
    os.link(script, desk.root / "twin")
    await desk.edit("link", "echo 2", "3")
    assert (desk.root / "link").is_symlink()
    assert script.stat().st_mode & 0o777 == 0o751
    assert script.read_text() == (desk.root / "twin").read_text() == "3\n"


@pytest.mark.parametrize("hard_linked", [False, True])
async def test_a_write_that_fails_halfway_leaves_the_old_content(desk, monkeypatch, hard_linked):
    file = desk.put("f", "old content")
    if hard_linked:
        os.link(file, desk.root.parent / "twin")
    real_write = os.pwrite

    def disk_with_room_for_twenty_bytes(descriptor, data, offset):
        if offset >= 20:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real_write(descriptor, data[: 20 - offset], offset)

    monkeypatch.setattr(os, "pwrite", disk_with_room_for_twenty_bytes)
    with pytest.raises(ToolError, match="f: No space left"):
        await desk.call("write", path="f", content="x" * 100)
    assert file.read_text() == "old content"
    assert os.listdir(desk.root) == ["f"]


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write to any file")
async def test_a_read_only_file_is_not_replaced(desk):
    desk.put("f", "old").chmod(0o444)
    with pytest.raises(ToolError, match="Permission denied"):
        await desk.call("write", path="f", content="new")


def test_a_link_swapped_in_after_the_check_is_not_followed(desk, tmp_path):
    (desk.root / "checked").symlink_to(tmp_path)
    with pytest.raises(OSError, match="checked"):
        replace_file(desk.root / "checked/escaped", b"x")
    assert not (tmp_path / "escaped").exists()
